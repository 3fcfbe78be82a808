"""Draws a kernel's inputs, from the same patterns as any target's."""

import random
from typing import Any

import numpy as np

from fuzzer.cases.domain import domain_of
from fuzzer.cases.values import PATTERN_ODDS, fill
from fuzzer.dtypes import Array
from fuzzer.generator.evaluation import Inputs
from fuzzer.generator.tree import FLOATS, Expr, Kernel

# The range of the data. "distinct" shows where a value came from, "full" has the whole dtype, and on "small" nearly
# all arithmetic is exact.
PROFILES = ("distinct", "full", "full", "distinct", "small", "small")
UNWRITTEN = 99
_ROWS = (25, 8)
_FULL_FLOAT_CHANCE = 0.6  # Most sums of full-range floats are inexact, and then the output gets small inputs.


def draw_inputs(kernel: Kernel, profile: str, rng: random.Random) -> Inputs:
    numbers = np.random.default_rng(rng.getrandbits(64))
    return {
        each.name: _pattern(each, profile, rng, numbers) if each.op == "buffer" else _number(each, rng)
        for each in kernel.parameters()
    }


def plain_pattern(buffer: Expr) -> Array:
    """The one that is easiest to read."""
    _, holds, bound = buffer.attrs
    if holds == "output":
        return np.array([0 if buffer.dtype == "bool" else UNWRITTEN])
    if holds == "data":
        return np.array([1, 0, 0]) if buffer.dtype == "bool" else np.arange(1, UNWRITTEN - 1)
    return np.arange(bound + (holds == "indices"))[::-1]


def _number(scalar: Expr, rng: random.Random) -> Any:
    _, low, high, _ = scalar.attrs
    number = rng.choice((low, high, rng.randint(low, high), rng.randint(low, high)))
    if scalar.dtype in FLOATS:
        return float(number)
    return 2 if number == 1 < high else number  # The JIT would compile the kernel again for a 1.


def _pattern(buffer: Expr, profile: str, rng: random.Random, numbers: np.random.Generator) -> Array:
    _, holds, bound = buffer.attrs
    dtype, pattern = buffer.dtype, rng.choice(PATTERN_ODDS)
    if holds == "output":
        return plain_pattern(buffer)
    if holds == "permutations":
        return numbers.permutation(bound)
    low, high = (0, bound) if holds == "indices" else (-100, 100) if profile == "distinct" else (-4, 4)
    if holds == "data" and profile == "full" and (dtype not in FLOATS or rng.random() < _FULL_FLOAT_CHANCE):
        values = fill(_ROWS, domain_of(dtype, None, None, (), ()), pattern, numbers).ravel()
        if dtype not in FLOATS:
            return values
        with np.errstate(invalid="ignore"):
            wide = values.astype(np.float64)
        return np.where(np.abs(wide) < (2.0**-14 if dtype == "float16" else 2.0**-126), 0, wide)  # A device may flush.
    domain = domain_of("bool" if dtype == "bool" else "int32", *((0, 1) if dtype == "bool" else (low, high)), (), ())
    values = fill(_ROWS, domain, "shuffled" if profile == "distinct" else pattern, numbers).ravel()
    return values / 2 if dtype in FLOATS and rng.random() < 0.25 else values
