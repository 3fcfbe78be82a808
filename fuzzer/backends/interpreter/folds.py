"""Reductions and scans. A combining function runs on all lanes at once, in as many rounds as a tree has levels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fuzzer.backends.interpreter.dialect import Handle, handle, unsigned
from fuzzer.dtypes import Array, widened

Lanes = list[Array]  # One array for each operand, all of one shape.


class Divergence(BaseException):
    """A combining function branches, and its lanes disagree."""


class Fold:
    """Stands for the IR's reduce or scan operation, and for the region and block that the language builds in it."""

    def __init__(self, operands: Sequence[Handle], axis: int, scan: bool, reverse: bool = False) -> None:
        self._operands, self._axis, self._scan, self._reverse = operands, axis, scan, reverse
        self._results: list[Handle] = []

    def get_region(self, index: int) -> "Fold":
        return self

    def arg(self, index: int) -> Handle:
        return self._operands[index % len(self._operands)]

    def verify(self) -> bool:
        return True

    def get_result(self, index: int) -> Handle:
        return self._results[index]

    def compute(self, name: str, is_signed: bool, combine: Callable[[Lanes], Lanes]) -> None:
        """`name` is that of the combining function if it is Triton's own. `combine` takes left then right operands."""
        lanes = [np.moveaxis(each.data, self._axis, -1) for each in self._operands]
        if self._reverse:
            lanes = [np.flip(each, -1) for each in lanes]
        if self._scan:
            results = _scan(lanes, name, functools.partial(_apply, combine))
            results = [np.moveaxis(np.flip(each, -1) if self._reverse else each, -1, self._axis) for each in results]
        else:
            results = _shortcut(lanes, name, is_signed) or _reduce(lanes, functools.partial(_apply, combine))
        self._results = [
            handle(np.atleast_1d(data), operand.dtype) for data, operand in zip(results, self._operands, strict=True)
        ]


def _apply(combine: Callable[[Lanes], Lanes], left: Lanes, right: Lanes) -> Lanes:
    shape = left[0].shape
    operands = [each.reshape(-1) for each in left + right]
    try:
        results = [np.broadcast_to(each, operands[0].shape) for each in combine(operands)]
    except Divergence:
        singly = [combine([each[lane : lane + 1] for each in operands]) for lane in range(operands[0].size)]
        results = [np.concatenate(parts) for parts in zip(*singly, strict=True)]
    return [each.reshape(shape) for each in results]


def _reduce(lanes: Lanes, combine: Callable[[Lanes, Lanes], Lanes]) -> Lanes:
    """Joins neighbours, so that a function which does not commute still sees its operands in order."""
    while (length := lanes[0].shape[-1]) > 1:
        paired = length - length % 2
        joined = combine([each[..., 0:paired:2] for each in lanes], [each[..., 1:paired:2] for each in lanes])
        lanes = [np.concatenate([new, old[..., paired:]], -1) for new, old in zip(joined, lanes, strict=True)]
    return [each[..., 0] for each in lanes]


def _scan(lanes: Lanes, name: str, combine: Callable[[Lanes, Lanes], Lanes]) -> Lanes:
    if name in ("_sum_combine", "_prod_combine") and lanes[0].dtype != bool:
        running = np.cumsum if name == "_sum_combine" else np.cumprod
        return [running(_accumulator(lanes[0]), -1)]
    # In order: kernels pass functions that are not quite associative, and compiled scans forgive that.
    steps = [[each[..., :1] for each in lanes]]
    for position in range(1, lanes[0].shape[-1]):
        steps.append(combine(steps[-1], [each[..., position : position + 1] for each in lanes]))
    return [np.concatenate(parts, -1) for parts in zip(*steps, strict=True)]


def _accumulator(values: Array) -> Array:
    return values if values.dtype.kind == "i" else widened(values)


def _shortcut(lanes: Lanes, name: str, is_signed: bool) -> Lanes | None:
    if lanes[0].dtype == bool:
        return None
    values = _accumulator(lanes[0]) if is_signed else unsigned(lanes[0])
    if name == "_sum_combine":
        return [values.sum(-1)]
    extreme: Any = np.fmax if "max" in name else np.fmin
    if name in ("_elementwise_max", "_elementwise_max_default", "_elementwise_min"):
        return [extreme.reduce(values, -1)]
    if name in ("_argmax_combine_tie_break_left", "_argmin_combine_tie_break_left"):
        # Whether a NaN wins depends on the order of combining, which is open. Here, as in compiled code, it never does.
        best = extreme.reduce(values, -1, keepdims=True)
        return [best[..., 0], np.take_along_axis(lanes[1], (values == best).argmax(-1, keepdims=True), -1)[..., 0]]
    return None
