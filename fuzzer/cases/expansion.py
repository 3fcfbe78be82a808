"""Expands a recipe into a case, bringing its sizes down to the recipe's budget."""

import math
import random
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from fuzzer.cases.assembly import Oversized, Rejected, Shape, assemble
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.domain import Domain
from fuzzer.cases.layouts import draw_arrangement
from fuzzer.cases.numbers import Landmarks, pick_float, pick_integer
from fuzzer.cases.recipe import Recipe
from fuzzer.cases.storage import as_float16
from fuzzer.cases.values import fill
from fuzzer.layout import Layout, draw_layout
from fuzzer.steps import STEPS, split_step
from fuzzer.targets.model import UPSTREAM, LayoutInput, Target, TensorInput, UpstreamInput

# One size keeps the length that was picked for it while the case stays within this many budgets.
_LONG_AXIS_ALLOWANCE = 8
_SHORT = 4  # Sizes are cut to this before the long axis gives way, so that it is seldom alone.

# A step's integer, such as a slot, is one that an earlier step had about this often, however wide its range.
_RETURNS_ONE_IN = 2
# Making a generator costs as much as filling a small tensor, so each seed takes its own stretch of one long stream.
_STREAM = np.random.PCG64DXSM(0)
_VALUES, _ORIGIN = np.random.Generator(_STREAM), _STREAM.state


class Drawn(NamedTuple):
    case: Case
    recipe: Recipe  # With its numbers settled, so that it gives the same case whatever the landmarks.


def expand(target: Target, recipe: Recipe, landmarks: Landmarks, limit_bytes: int) -> Drawn:
    if not recipe.constants and landmarks.constants:
        recipe = replace(recipe, constants=landmarks.constants)
    supplier = _RecipeSupplier(target, recipe, landmarks, limit_bytes)
    while True:
        try:
            case = assemble(target, supplier, recipe.seed)
        except _Resized:
            supplier.restart()
        except Rejected:  # A sequence ends before a step that is not valid, or few would be long.
            if (steps := cast(int, supplier.numbers.get(STEPS, 1))) == 1:
                raise
            supplier.recipe = recipe = replace(recipe, settled={**recipe.settled, STEPS: steps - 1})
            supplier.restart()
        else:
            is_settled = recipe.settled == supplier.numbers
            return Drawn(case, recipe if is_settled else replace(recipe, settled=supplier.numbers))


class _Resized(Exception):
    """A size was capped, so the case must be put together again."""


@dataclass
class _FreeSize:
    length: int
    least: int


class _RecipeSupplier:
    def __init__(self, target: Target, recipe: Recipe, landmarks: Landmarks, limit_bytes: int) -> None:
        self.target, self.recipe, self.landmarks, self.limit_bytes = target, recipe, landmarks, limit_bytes
        self.budget = recipe.budget
        self.caps: dict[str, int] = {}
        self.restart()

    def restart(self) -> None:
        _STREAM.state = _ORIGIN
        _STREAM.advance(self.recipe.seed << 64)
        self.numbers: dict[str, object] = {}
        self.free: dict[str, _FreeSize] = {}

    def integer(self, name: str, low: int, high: int) -> int:
        if isinstance(settled := self.recipe.settled.get(name), int):
            value = min(max(settled, low), high)
        else:
            (aim, seed), earlier = self.recipe.pick(name), self.numbers
            if split_step(name)[0] > 1 and name not in self.target.sizes and seed % _RETURNS_ONE_IN == 0:
                aim, earlier = "same", {key: n for key, n in earlier.items() if self._is_a_steps_own(key)}
            high = max(low, min(high, self.caps.get(name, high)))
            numbers = [number for number in earlier.values() if isinstance(number, int)]
            value = pick_integer(aim, seed, low, high, self.landmarks, numbers)
            if name in self.target.sizes:
                self.free[name] = _FreeSize(value, max(low, 1))
        self.numbers[name] = value
        return value

    def _is_a_steps_own(self, one: str) -> bool:
        return bool(split_step(one)[0]) and one not in self.target.sizes

    def real(self, name: str, low: float, high: float) -> float:
        value = self.recipe.settled.get(name)
        if not isinstance(value, float):
            value = pick_float(*self.recipe.pick(name), low, high, self.landmarks)
        self.numbers[name] = value = min(max(value, low), high)
        return value

    def choice(self, name: str, options: tuple[object, ...]) -> object:
        return options[self.recipe.pick(name).seed % len(options)]

    def batch(self, name: str) -> Shape:
        sizes = self.recipe.settled.get(name)
        if not isinstance(sizes, tuple | list):
            rng = random.Random(self.recipe.pick(name).seed)
            sizes = [
                rng.choice((1, 2, 2, 3, 4, 5, rng.randint(6, 70))) for _ in range(rng.choice((0, 1, 1, 2, 2, 3, 4)))
            ]
            while math.prod(sizes) > self.caps.get(name, math.inf):
                sizes[sizes.index(max(sizes))] = (max(sizes) + 1) // 2
            self.free[name] = _FreeSize(math.prod(sizes), 1)
        self.numbers[name] = tuple(sizes)
        return tuple(sizes)

    def layout(self, name: str, spec: LayoutInput) -> Layout:
        return draw_layout(random.Random(self.recipe.pick(name).seed), spec.max_size, spec.overlapping)

    def weigh(self, elements: int, size_in_bytes: int) -> None:
        fits = size_in_bytes <= self.limit_bytes
        if fits and (elements <= self.budget or not self.free):
            return
        names = list(self.free)
        long_axis = names[self.recipe.seed % len(names)] if names else None
        excess = max(elements / self.budget, size_in_bytes / self.limit_bytes)
        self._cap_longest([name for name in names if name != long_axis], _SHORT, excess)
        if fits and excess <= _LONG_AXIS_ALLOWANCE:
            return
        self._cap_longest(names, 1, excess / _LONG_AXIS_ALLOWANCE)
        if not fits:
            raise Oversized(self.limit_bytes)
        if self.caps and self.budget == self.recipe.budget:
            # Even the smallest case is over budget. Budget from there up, or only that one would ever be drawn.
            self.budget, self.caps = elements * self.budget.bit_length() // 8, {}
            raise _Resized

    def _cap_longest(self, names: list[str], floor: int, excess: float) -> None:
        """Shortens one of these sizes and starts again, if any can be shortened."""
        if longer := [name for name in names if self.free[name].length > max(floor, self.free[name].least)]:
            name = max(longer, key=lambda name: self.free[name].length)
            self.caps[name] = max(floor, int(self.free[name].length / max(2, excess ** (1 / len(longer)))))
            raise _Resized

    def tensor(
        self, name: str, spec: TensorInput, shape: Shape, domain: Domain, may_overlap: bool
    ) -> TensorData | None:
        name = UPSTREAM if isinstance(spec, UpstreamInput) else name
        style, seed = self.recipe.pick(name)
        if spec.optional and seed % 4 == 0:
            return None
        pattern = self.recipe.patterns.get(name, "ordinary")
        values = fill(shape, domain, pattern, _VALUES, self.recipe.constants, as_float16)
        if name in self.recipe.planted and values.size:
            place, value = self.recipe.planted[name]
            values.flat[place % values.size] = domain.nearest(np.array(value))
        if style == "dense":
            return TensorData.dense(values)
        arrangement = draw_arrangement(style, spec.layout, shape, may_overlap, seed)
        # Autograd hands over a broadcast after `sum`, a transpose, or a slice after `cat`, but no huge stride.
        is_near = name == UPSTREAM or self.target.is_inferred
        return (replace(arrangement, far=None) if is_near else arrangement).arrange(values)
