"""Tells an output that has only lost low digits, which is advice, from a mismatch.

Worst-case bounds are enough for that in float32. A few roundings to half precision add up to several per cent, and
after a subtraction to the whole value. So what only those explain must also behave as rounding does.
"""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzer.dtypes import Array
from fuzzer.oracle.ball import Ball, widen
from fuzzer.oracle.call import tensors_in
from fuzzer.oracle.comparison import Expectation, Places, flat, still_wrong
from fuzzer.oracle.dither import dither_in
from fuzzer.oracle.evaluation import Evaluation, evaluate, with_floats
from fuzzer.oracle.precision import LEADING_SHARE, Rigour, format_of
from fuzzer.oracle.verdict import Question, ReferenceFailed

# Extra roundings to half precision are only imprecise while they stay within this many of the largest value about.
HALF_ROUNDINGS = 4
# The runs on inputs that are changed in their last digits: by about how many roundings to half precision, each way.
SHAKES = (32, 8, 32, 16, 32, 4, 32, 16, 32, 8, 32, 16)
# A bias is not rounding's if it is this many times the greatest that any of the dithered runs shows.
BIAS_MARGIN, DITHERED_RUNS = 1.5, 24


def beyond_low_digits(wrong: Places, runs: list[Evaluation]) -> Places:
    """The wrong elements that a careless but ordinary way of computing the same thing does not explain.

    `runs` are the evaluations that found them wrong: the first, and perhaps one with subnormal inputs flushed.
    """
    first, half = runs[0], runs[0].trace.precision.half

    def unexplained(places: Places, rigour: Rigour) -> Places:
        places = {name: each for name, each in places.items() if each.size}
        for run in runs:
            places = places and still_wrong(places, run.again(rigour).outputs)
        return places

    gross = {name: places for name, places in wrong.items() if not first.is_inexact(name)}
    left = unexplained({name: places for name, places in wrong.items() if name not in gross}, Rigour.LENIENT)
    if half is None or not left:
        return gross | left
    bounds = first.again(Rigour.LENIENT_HALF).outputs
    beyond = still_wrong(left, bounds)
    if beyond and len(runs) > 1:
        beyond = still_wrong(beyond, runs[1].again(Rigour.LENIENT_HALF).outputs)
    for name, places in left.items():
        got, expected = first.outputs[name]
        value = flat(expected.centre, places)
        error = np.abs(flat(got, places) - value)
        far = places[~(error <= HALF_ROUNDINGS * format_of(half).unit * _largest_float(first.question, expected))]
        if name in beyond or far.size:
            gross[name] = np.union1d(beyond.get(name, far), far)
            continue
        # A sum may lose its leading digit, since it is accurate only against its terms.
        lost = unexplained({name: places[error > LEADING_SHARE * np.abs(value)]}, Rigour.HALF_TERMS).get(name)
        if lost is not None and (lost := _out_of_reach(first, name, lost, half)).size:
            gross[name] = lost
        elif name in bounds and _is_biased(first, name, bounds[name][1], half):
            gross[name] = places
    return gross


def _largest_float(question: Question, expected: Expectation) -> float:
    floats = [tensor for tensor in tensors_in([question.inputs(), expected.centre]) if tensor.is_floating_point()]
    return max((Ball(widen(tensor.detach())).peak for tensor in floats), default=0.0)


def _out_of_reach(run: Evaluation, name: str, places: Array, half: torch.dtype) -> Array:
    """Those of `places` to which no inputs close by give the kernel's value, or the other sign.

    Where terms cancel by chance, as in `x * y + z`, the inputs' last digits decide the result's first. Where a formula
    makes them cancel, as in `softmax(x) - 1`, the inputs determine the digits that the kernel has lost.
    """
    question, (got, expected) = run.question, run.outputs[name]
    for (seed, roundings), sign in product(enumerate(SHAKES), (1, -1)):
        shake = partial(_shaken, np.random.default_rng(seed), sign * roundings * format_of(half).unit)
        # Each use of an input may differ, as in `logsumexp(x) - x[label]`, but both passes must see the same point.
        if name in question.gradients:
            other = _expected(with_floats(question, shake), name)
        else:
            other = _expected(question, name, shake=shake)
        if other is None:
            return places[:0]
        ours, value, moved = (flat(each, places) for each in (got, expected.centre, other.centre))
        reached = (moved - ours) * np.sign(ours - value) >= 0
        places = places[~reached & ~(np.sign(moved) * np.sign(value) < 0)]
        if not places.size:
            break
    return places


def _shaken(rng: np.random.Generator, share: float, values: Tensor) -> Tensor:
    """Zeros and ones alone are labels or a mask, which have no last digits."""
    array = values.numpy()
    noise = 0.0 if ((array == 0) | (array == 1)).all() else rng.standard_normal(array.shape)
    return torch.as_tensor(np.asarray(array * (1 + share * noise)))


def _is_biased(run: Evaluation, name: str, bound: Expectation, half: torch.dtype) -> bool:
    """Whether the output as a whole is too large, too small or shifted, by more than roundings would leave it.

    Their errors average out, except as far as elements share them, as a row does its mean. Dithered runs show how far.
    """
    (got, expected), (unit, underflow, _) = run.outputs[name], format_of(half)
    value = flat(expected.centre).astype(np.float64)
    last_digit = np.abs(value) * unit + underflow
    reach = last_digit if bound.allowance is None else last_digit + flat(bound.allowance)

    def shares(errors: Array) -> Array:
        """Of each element's worst case, so that none outweighs the others."""
        return np.nan_to_num(errors / reach).clip(-1, 1)

    def bias(result: Tensor) -> Array:
        errors = shares(flat(result) - value)
        return np.abs([errors @ np.sign(np.nan_to_num(value)), errors.sum()])

    # One rounding may be common to all elements, as a constant's is, and it costs only their last digit.
    seen, common = bias(got), shares(last_digit).sum()
    unexplained, rng = seen > common, np.random.default_rng(0)
    for dither in (dither_in(half), *[dither_in(half, rng)] * DITHERED_RUNS):
        other = _expected(with_floats(run.question, dither), name, dither=dither) if unexplained.any() else None
        if other is None:
            return False
        allowed = 0.0 if other.allowance is None else shares(flat(other.allowance)).sum()
        unexplained &= seen > max(common, allowed) + BIAS_MARGIN * bias(other.centre)
    return bool(unexplained.any())


def _expected(question: Question, name: str, **noise: Any) -> Expectation | None:
    """None if the changed values make the reference raise, or change the output's shape."""
    try:
        output = evaluate(question, Rigour.LENIENT, **noise).outputs.get(name)
    except ReferenceFailed:
        return None
    return output and output[1]
