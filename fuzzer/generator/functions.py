"""The math functions and the random numbers, in NumPy, and where every sound implementation agrees on them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fuzzer.dtypes import Array

# Beyond this, float64 could round a sum of two floats unseen, and a device's `%` or `sin` loses its digits.
MODERATE = 2.0**12
_LOW_WORD = 2**32 - 1


def _is_moderate(x: Array, y: Array | float = 0) -> Any:
    return (np.abs(x) < 64) & ((x == 0) | (np.abs(x) > 1 / MODERATE)) & (np.abs(y) < MODERATE)


def _is_number(x: Array) -> Any:
    return x == x


def _has_power(x: Array, y: Array) -> Any:
    if x.dtype.kind == "f":
        return _is_moderate(x) & (np.abs(y) <= 8)
    return (y >= 0) & (np.abs(x.astype(np.float64)) ** y < np.iinfo(x.dtype).max)


class Function(NamedTuple):
    meaning: Callable[..., Any]
    is_defined: Callable[..., Any] = _is_moderate


FUNCTIONS = {
    **{name: Function(getattr(np, name)) for name in ("log", "log2", "log1p", "sin", "cos", "sqrt", "reciprocal")},
    **{name: Function(getattr(np, name), lambda x: x < 64) for name in ("exp", "exp2")},
    **{name: Function(getattr(np, name), lambda x: True) for name in ("isnan", "isinf")},
    "rsqrt": Function(lambda x: x**-0.5),
    "sigmoid": Function(lambda x: 1 / (1 + np.exp(-x))),
    "erf": Function(np.vectorize(math.erf, otypes=[float]), _is_number),
    "fdiv": Function(np.divide),
    "tan": Function(np.tan, lambda x: _is_moderate(x) & (np.abs(np.cos(x)) > 1 / 16)),
    "atan": Function(np.arctan, _is_number),
    "tanh": Function(np.tanh, _is_number),
    "pow": Function(np.power, _has_power),
    "relu": Function(lambda x: np.maximum(x, 0), _is_number),
    "round": Function(lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x), _is_number),
    "ilogb": Function(lambda x: np.frexp(x)[1] - 1, lambda x: np.isfinite(x) & (x != 0)),
}


def random_bits(seed: int, offsets: Array) -> Array:
    """The first word of Philox-4x32 with ten rounds (Salmon and others, 2011), on the counter (offset, 0, 0, 0)."""
    first: Array = offsets.astype(np.uint32).astype(np.uint64)
    second, third, fourth = (np.zeros_like(first),) * 3
    for step in range(10):
        low_key, high_key = (seed + step * 0x9E3779B9) & _LOW_WORD, ((seed >> 32) + step * 0xBB67AE85) & _LOW_WORD
        one, other = first * np.uint64(0xD2511F53), third * np.uint64(0xCD9E8D57)
        first, third = (other >> 32) ^ second ^ low_key, (one >> 32) ^ fourth ^ high_key
        second, fourth = other & _LOW_WORD, one & _LOW_WORD
    return np.asarray(first).astype(np.uint32)


def uniform(bits: Array) -> Array:
    """Triton folds the upper half of the words onto the lower."""
    return np.asarray(np.minimum(bits, ~bits) / 2**31)
