"""Moves one input at a time until an operand of a kernel's decision is on its boundary, or just to either side."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from fuzzer.backends.interface import Decision, Execution
from fuzzer.cases.case import is_upstream
from fuzzer.cases.expansion import Drawn
from fuzzer.cases.recipe import Recipe
from fuzzer.dtypes import DTYPES, finite_range, is_float
from fuzzer.steps import STEPS
from fuzzer.targets.model import NumberInput, Target

RECORDS = 1 << 13
_SECANT_STEPS = 8
_FURTHEST = 1 << 30  # In ulp, from the boundary to the first input that gives another operand.
_NARROW = {"f16": DTYPES["float16"], "bf16": DTYPES["bfloat16"]}
# Where narrow integers end, and where floats lose their fractions.
_EDGES = [1 << power for power in (7, 8, 10, 11, 15, 16, 22, 23, 24, 31)]

Trace = Callable[[Recipe, int], tuple[Drawn, Execution] | None]


class _Point(NamedTuple):
    input: Any
    operand: float


class Move:
    """One number or one element of a case, and one operand that depends on it."""

    def __init__(self, target: Target, start: Drawn, trace: Trace, rng: random.Random) -> None:
        self._start, self._trace, self._rng = start, trace, rng
        case = start.case
        tensors = [
            name for name, each in case.tensors.items() if each.size and not (name in case.derived or is_upstream(name))
        ]
        numbers = [name for name in case.inputs if isinstance(target.inputs.get(name), NumberInput)]
        self.names = tensors * 2 + [name for name in numbers if name not in (*target.sizes, STEPS)]
        self.has_moved = False  # Some operand.

    def recipes(self, before: Execution) -> Iterator[Recipe]:
        """`before` is the trace of the start."""
        self._name = name = self._rng.choice(self.names)
        tensor = self._start.case.tensors.get(name)
        self._place = self._rng.randrange(tensor.size) if tensor else None
        first = self._input_of(self._start)
        self._dtype = tensor.values.dtype if tensor else DTYPES["float32" if isinstance(first, float) else "int64"]
        step = max(abs(first), 1) * self._rng.choice((1, -1)) * self._rng.choice((2.0**-6, 0.3))
        step = step if is_float(self._dtype) else math.copysign(max(abs(step), 1), step)
        for value in (first + step, first - step) if math.isfinite(first) else ():
            if (traced := self._trace(self._with(value), RECORDS)) and (second := self._input_of(traced[0])) != first:
                if self._choose_operand(before, traced[1]):
                    self.has_moved = True
                    points = _Point(first, self._operand(before)), _Point(second, self._operand(traced[1]))
                    yield from map(self._with, self._around(self._boundary(points[0].operand), *points))
                return

    def _input_of(self, drawn: Drawn) -> Any:
        if self._place is None:
            return drawn.case.inputs[self._name]
        value = drawn.case.tensors[self._name].values.flat[self._place]
        return float(value) if is_float(value.dtype) else int(value)

    def _with(self, value: float) -> Recipe:
        low, high = finite_range(self._dtype)
        value, recipe = min(max(value, low), high), replace(self._start.recipe, is_moved=True)
        value = float(self._dtype.type(value)) if is_float(self._dtype) else round(value)
        if self._place is None:
            return replace(recipe, settled={**recipe.settled, self._name: value})
        return replace(recipe, planted={self._name: (self._place, value)})

    def _choose_operand(self, before: Execution, after: Execution) -> bool:
        moved: dict[Decision, Any] = {}
        for decision, old in before.decisions.items():
            if (new := after.decisions.get(decision)) is not None:
                old, new = old[: len(new)], new[: len(old)]
                if (lanes := np.flatnonzero((old != new) & np.isfinite(old) & np.isfinite(new))).size:
                    moved[decision] = lanes
        if moved:
            self._decision = self._rng.choice(list(moved))
            self._lane = int(self._rng.choice(moved[self._decision]))
        return bool(moved)

    def _operand(self, execution: Execution) -> float:
        operands = execution.decisions.get(self._decision)
        return float(operands[self._lane]) if operands is not None and self._lane < len(operands) else math.nan

    def _at(self, value: float) -> _Point:
        traced = self._trace(self._with(value), RECORDS)
        return _Point(self._input_of(traced[0]), self._operand(traced[1])) if traced else _Point(value, math.nan)

    def _boundary(self, operand: float) -> float:
        jumps_at = self._decision.jumps_at
        if jumps_at == "zero":
            return 0.0
        if jumps_at in _NARROW:
            unit = 2.0 ** (math.frexp(operand)[1] - 1) * float(ml_dtypes.finfo(_NARROW[jumps_at]).eps)
            return (math.floor(operand / unit) + 0.5) * unit if unit else 0.0
        edge = self._rng.choice(_EDGES[: self._rng.choice((2, len(_EDGES)))]) - self._rng.choice((0, 1))
        whole = self._rng.choice((round(abs(operand)), round(abs(operand)), 0, 1, 1, edge))
        return math.copysign(whole + 0.5 * (jumps_at == "half"), operand)

    def _around(self, boundary: float, one: _Point, other: _Point) -> list[Any]:
        """The input that comes nearest, its neighbours, and on each side the nearest that gives another operand."""
        seen = [one, other]
        for _ in range(_SECANT_STEPS):
            if other.operand in (boundary, one.operand) or math.isnan(other.operand):
                break
            guess = other.input + (boundary - other.operand) * (other.input - one.input) / (other.operand - one.operand)
            if not math.isfinite(guess):
                break
            seen.append(self._at(guess))
            one, other = seen[-2:]
        best = min(
            (each for each in seen if math.isfinite(each.operand)), key=lambda each: abs(each.operand - boundary)
        )
        ends = [self._first_other(best, direction) for direction in (-1, 1)]
        operands = [each.operand for each in (best, *ends) if not math.isnan(each.operand)]
        if not min(operands) <= boundary <= max(operands):
            return []
        beside = [self._stepped(best.input, ulps) for ulps in (0, -1, 1)]
        return list(dict.fromkeys([*beside, *(each.input for each in ends)]))

    def _first_other(self, point: _Point, direction: int) -> _Point:
        ulps, found = 1, point
        while found.operand == point.operand and ulps <= _FURTHEST:
            before, found, ulps = (
                found,
                self._at(self._stepped(point.input, direction * ulps)),
                ulps * (2 if ulps < 8 else 16),
            )
            if found.input == before.input:  # The end of its range.
                break
        return found

    def _stepped(self, value: Any, ulps: int) -> Any:
        if not is_float(self._dtype):
            return value + ulps
        unsigned = f"u{self._dtype.itemsize}"
        size, largest = (
            int(np.array(abs(each), self._dtype).view(unsigned)) for each in (value, finite_range(self._dtype)[1])
        )
        place = (size if value >= 0 else -size) + ulps
        return math.copysign(float(np.array(min(abs(place), largest), unsigned).view(self._dtype)), place)
