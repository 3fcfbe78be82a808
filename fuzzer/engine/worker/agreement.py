"""With no reference: whether two runs of a launcher agree within rounding.

Nothing says how far rounding may move a result. So the launcher runs again on slightly changed inputs, which move an
element at least as far as another order of roundings can.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import ml_dtypes
import numpy as np

from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.layouts import Arrangement
from fuzzer.dtypes import Array, bits, is_float, widened
from fuzzer.faults import Fault, Kind, Manner
from fuzzer.oracle.verdict import Wrong

Results = dict[str, Array]

_MOST_SHAKES = 24  # A tie that one shake in two would break stays hidden once in millions.
_SHAKE = 2.0**-13  # Of a value. A long float32 sum can lose that much.
_SWINGS = 4
_LEAST_SHARE, _LEAST_SHARE_OF_PEAK = 2.0**-10, 2.0**-20
_MAY_OVERFLOW = 2.0**30  # Products and sums of larger inputs are finite in some orders and not in others.


class Agreement:
    def __init__(self, case: Case, run: Callable[[Case], Results]) -> None:
        """`run` gives nothing where the launcher fails."""
        self._case, self._run = case, run
        self._plain: Results = {}
        self._swings: Results = {}
        self._shakes = 0

    def compare(self, got: Results, other: Results, what: str, where: str) -> tuple[Fault, Wrong] | None:
        """`what` starts the signature, and `where` tells a reader which run gave `other`."""
        for name, ours in got.items() if other else ():
            theirs = other.get(name)
            if theirs is None or (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
                summary = f"{name} has another shape or dtype {where}"
                return Fault(Kind.MISMATCH, f"{what}: {name}: {Manner.STRUCTURE}", summary), Wrong((), np.zeros(1, int))
            if (bits(ours) != bits(theirs)).any() and (found := self._beyond_rounding(name, ours, theirs)):
                wrong, allowance = found
                index = [int(part) for part in np.unravel_index(wrong[0], ours.shape)]
                one, rival = (
                    (widened(each) if is_float(each.dtype) else each).flat[wrong[0]].item() for each in (ours, theirs)
                )
                summary = f"{name}{index or ''} is {ours.flat[wrong[0]]!s}, but {theirs.flat[wrong[0]]!s} {where}"
                summary += f" ({wrong.size} of {ours.size} elements differ)" * (ours.size > 1)
                details: dict[str, object] = {
                    "output": name,
                    "index": index,
                    "allowance": allowance,
                    "wrong": wrong.size,
                }
                details |= {key: n if math.isfinite(n) else str(n) for key, n in (("got", one), ("expected", rival))}
                fault = Fault(Kind.MISMATCH, f"{what}: {name}: {Manner.VALUES}", summary, details=details)
                return fault, Wrong(ours.shape, wrong)
        return None

    @np.errstate(all="ignore")
    def _beyond_rounding(self, name: str, ours: Array, theirs: Array) -> tuple[Array, float] | None:
        """The places, and the allowance at the first."""
        gap, least = _distance(ours, theirs), np.zeros(ours.shape)
        if is_float(ours.dtype):
            info, sizes = ml_dtypes.finfo(ours.dtype), np.abs(np.nan_to_num(widened(theirs), posinf=0, neginf=0))
            least = (
                sizes * max(_LEAST_SHARE, 4 * float(info.eps)) + sizes.max() * _LEAST_SHARE_OF_PEAK + float(info.tiny)
            )
            if self._may_overflow(float(info.max)):
                gap = np.where(np.isfinite(gap), gap, 0)
        while True:
            allowance = np.asarray(least + _SWINGS * self._swings.get(name, 0))
            if not (wrong := np.flatnonzero(gap > allowance)).size:
                return None
            if self._shakes == _MOST_SHAKES:
                return wrong, float(allowance.flat[wrong[0]])
            self._shake()

    def _may_overflow(self, most: float) -> bool:
        floats = (widened(each.values) for each in self._case.tensors.values() if is_float(each.values.dtype))
        return any(not (np.abs(each) < min(_MAY_OVERFLOW, math.sqrt(most))).all() for each in floats)

    def _shake(self) -> None:
        self._plain, rng = self._plain or self._run(self._case), np.random.default_rng(self._shakes)
        floats = {name: _shaken(each, rng) for name, each in self._case.tensors.items() if is_float(each.values.dtype)}
        self._shakes += 1
        # Under another seed too, since a random result may follow the layout or the tile.
        shaken = replace(self._case, inputs=self._case.inputs | floats, seed=self._case.seed + self._shakes)
        for name, values in self._run(shaken).items():
            if name in self._plain and values.shape == self._plain[name].shape:
                self._swings[name] = np.maximum(self._swings.get(name, 0), _distance(values, self._plain[name]))


def _distance(one: Array, other: Array) -> Array:
    """Infinite where only one is finite, and at least 1 between integers that differ."""
    if not is_float(one.dtype):
        return np.asarray(np.maximum(np.abs(one.astype(np.float64) - other), one != other))
    one, other = widened(one), widened(other)
    is_same = (one == other) | (np.isnan(one) & np.isnan(other))
    return np.where(is_same, 0, np.nan_to_num(np.abs(one - other), nan=np.inf, posinf=np.inf))


def _shaken(data: TensorData, rng: np.random.Generator) -> TensorData:
    info, numbers = ml_dtypes.finfo(data.values.dtype), widened(data.values)
    step = np.nan_to_num(np.abs(numbers), posinf=0) * max(_SHAKE, 2 * float(info.eps)) + 4 * float(info.tiny)
    moved = numbers + step * rng.uniform(-1, 1, data.shape)
    moved = np.where(np.isfinite(numbers), np.clip(moved, float(info.min), float(info.max)), numbers)
    # A zero stays at or above zero, since a square root or a logarithm may follow.
    moved = np.where(numbers == 0, np.abs(moved), moved)
    return Arrangement.of(data).arrange(moved.astype(data.values.dtype))
