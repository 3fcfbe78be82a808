"""Reductions, scans, sorts and matrix products of arrays. A reduction keeps its axes, with size 1."""

from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm.numbers import DType
from fuzzer.backends.emulator.hivm.questions import ACCUMULATION, NAN_ORDER, TIES, Ask
from fuzzer.dtypes import Array, is_float
from fuzzer.errors import Unsupported

_COMBINE: dict[str, np.ufunc] = {
    "sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum, "any": np.logical_or,
    "all": np.logical_and, "xori": np.bitwise_xor, "ori": np.bitwise_or, "andi": np.bitwise_and,
}  # fmt: skip
_HF32_MASK = np.uint32(0xFFFFE000)


def reduce(ask: Ask, kind: str, values: Array, axes: tuple[int, ...]) -> Any:
    if kind not in _COMBINE or not values.size:
        raise Unsupported(f"the executor of the later passes cannot run this reduction: {kind}")
    combine = _COMBINE[kind]
    if not is_float(values.dtype):
        return combine.reduce(values, axes, None if kind in ("any", "all") else values.dtype, keepdims=True)
    if kind in ("max", "min"):
        result = combine.reduce(values, axes, keepdims=True)
        if not np.isnan(result).any() or not (answer := ask(NAN_ORDER)):
            return result
        start = np.nan if answer == 1 else -np.inf if kind == "max" else np.inf
        return (np.fmax if kind == "max" else np.fmin).reduce(values, axes, keepdims=True, initial=start)
    if not ask(ACCUMULATION):
        return combine.reduce(values.astype(np.float64), axes, keepdims=True)
    for axis in axes:
        values = np.moveaxis(_by_halves(combine, np.moveaxis(values, axis, 0).copy()), 0, axis)
    return values


def _by_halves(combine: np.ufunc, values: Array) -> Array:
    while len(values) > 1:
        kept = (len(values) + 1) // 2
        values[: len(values) - kept] = combine(values[: len(values) - kept], values[kept:])
        values = values[:kept]
    return values


def extreme(
    ask: Ask, values: Array, axis: int, labels: Array | None = None, *, is_max: bool, takes_last: bool
) -> list[Any]:
    """The greatest or least values and their positions, or their labels."""
    keys = values
    if is_float(values.dtype) and np.isnan(values).any() and ask(NAN_ORDER):
        keys = np.where(np.isnan(values), values.dtype.type(-np.inf if is_max else np.inf), values)
    find = np.argmax if is_max else np.argmin
    first = find(keys, axis, keepdims=True)
    last = values.shape[axis] - 1 - find(np.flip(keys, axis), axis, keepdims=True)
    if (first != last).any() and ask(TIES):
        takes_last = not takes_last
    places = last if takes_last else first
    chosen = places if labels is None else np.take_along_axis(np.broadcast_to(labels, values.shape), places, axis)
    return [np.take_along_axis(values, places, axis), chosen]


def scan(values: Array, axis: int, is_sum: bool, is_reversed: bool) -> Array:
    """The library goes row by row, in the values' own type."""
    accumulate = (np.add if is_sum else np.multiply).accumulate
    if is_reversed:
        return np.flip(accumulate(np.flip(values, axis), axis, values.dtype), axis)
    return np.asarray(accumulate(values, axis, values.dtype))


def sort(ask: Ask, values: Array, axis: int, descends: bool) -> list[Any]:
    """The values in order, and where each came from."""
    keys = values.astype(np.float64) if is_float(values.dtype) else values
    if is_float(values.dtype) and np.isnan(keys).any() and ask(NAN_ORDER):
        keys = np.where(np.isnan(keys), -np.inf, keys)
    if descends:
        order = values.shape[axis] - 1 - np.flip(np.argsort(np.flip(keys, axis), axis, "stable"), axis)
    else:
        order = np.argsort(keys, axis, "stable")
    return [np.take_along_axis(values, order, axis), order]


def product(ask: Ask, a: Array, b: Array, start: Any, dtype: DType, is_hf32: bool = False) -> Any:
    """`start + a @ b`. The cube's integers are too narrow for float64 to round a sum of their products."""
    if not is_float(dtype):
        wide = np.float64 if a.itemsize <= 2 else np.int64
        return (a.astype(wide) @ b.astype(wide)).astype(np.int64) + start
    if not ask(ACCUMULATION):
        return a.astype(np.float64) @ b.astype(np.float64) + np.asarray(start, np.float64)
    a, b = a.astype(np.float32), b.astype(np.float32)
    if is_hf32:
        a, b = ((each.view(np.uint32) & _HF32_MASK).view(np.float32) for each in (a, b))
    return a @ b + np.asarray(start, np.float32)
