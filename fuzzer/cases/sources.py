"""Where a target's cases come from. The search, the shrinker and `replay` reach them only through `Source`."""

import itertools
import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from fuzzer.cases import drawing, expansion, fitting
from fuzzer.cases.assembly import Rejected
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.edits import Edit
from fuzzer.cases.expansion import Drawn
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.recipe import Recipe
from fuzzer.targets.model import Target

_SMALL_BUDGET = 1 << 11
_MOST_REJECTIONS = 50


class Source(Protocol):
    """`draw` and `fit` raise Rejected where there is no valid case."""

    def recipes(self, rng: random.Random, done: int) -> Iterator[Recipe]:
        """Endless. `done` is the number of cases that the target has had."""

    def vary(self, recipe: Recipe | None, rng: random.Random, same_sizes: bool = False) -> Recipe:
        """A neighbour of the recipe, or quickly any other."""

    def draw(self, recipe: Recipe, landmarks: Landmarks) -> Drawn: ...

    def fit(self, case: Case, edit: Edit) -> Case:
        """The valid case that is nearest to the edited one."""


def source_of(target: Target, limit_bytes: int) -> Source:
    return _Samples(target) if target.samples else _Specs(target, limit_bytes)


def draw_small(source: Source, seed: int) -> Case:
    rng = random.Random(seed)
    for _ in range(_MOST_REJECTIONS):
        with suppress(Rejected):
            return source.draw(replace(source.vary(None, rng), budget=_SMALL_BUDGET), Landmarks()).case
    raise Rejected("no valid case was drawn")


class _Specs:
    def __init__(self, target: Target, limit_bytes: int) -> None:
        self.target, self.limit_bytes = target, limit_bytes

    def recipes(self, rng: random.Random, done: int) -> Iterator[Recipe]:
        return drawing.draw_recipes(self.target, rng)

    def vary(self, recipe: Recipe | None, rng: random.Random, same_sizes: bool = False) -> Recipe:
        if recipe is None:
            return drawing.quick_recipe(self.target, rng)
        return (drawing.with_new_values if same_sizes else drawing.mutated)(recipe, self.target, rng)

    def draw(self, recipe: Recipe, landmarks: Landmarks) -> Drawn:
        return expansion.expand(self.target, recipe, landmarks, self.limit_bytes)

    def fit(self, case: Case, edit: Edit) -> Case:
        fitted = fitting.fit(self.target, case, edit, self.limit_bytes)
        return replace(fitted, earlier=tuple(self.fit(call, _shared(edit, case, call)) for call in case.earlier))


def _shared(edit: Edit, case: Case, earlier: Case) -> Edit:
    """An earlier call follows the sizes and options that it shares with the case, since a cache's key may hold them."""
    names = (name for name in edit.inputs if name not in case.tensors)
    shared = {
        name: edit.inputs[name] for name in names if repr(earlier.inputs.get(name)) == repr(case.inputs.get(name))
    }
    return Edit(shared, edit.cut if shared else None)


class _Samples:
    """A list of calls. A recipe's seed says which, and nothing else is known to be valid."""

    def __init__(self, target: Target) -> None:
        self.samples = target.samples

    def recipes(self, rng: random.Random, done: int) -> Iterator[Recipe]:
        return (Recipe({}, {}, 0, seed) for seed in itertools.count(done))

    def vary(self, recipe: Recipe | None, rng: random.Random, same_sizes: bool = False) -> Recipe:
        return Recipe({}, {}, 0, rng.getrandbits(32))

    def draw(self, recipe: Recipe, landmarks: Landmarks) -> Drawn:
        inputs = dict(self.samples[recipe.seed % len(self.samples)])
        fixed = frozenset(name for name, value in inputs.items() if isinstance(value, TensorData))
        return Drawn(Case(inputs, recipe.seed // len(self.samples), derived=fixed), recipe)

    def fit(self, case: Case, edit: Edit) -> Case:
        if edit.inputs:
            raise Rejected("a sample cannot be edited")
        return case
