"""Where a target's cases come from. The search, the shrinker and `replay` reach them only through `Source`."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from fuzzer.cases import drawing, expansion, fitting
from fuzzer.cases.assembly import Rejected
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.cases.expansion import Drawn
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.recipe import Pick, Recipe
from fuzzer.targets.model import FORM, ChoiceInput, Forms, Target

_SMALL_BUDGET = 1 << 11
_MOST_REJECTIONS = 50
_IN_ORDER = 8
_LARGEST_SEED = 1 << 20  # The product of its sizes.
_FIRST_DTYPE_CHANCE = 0.5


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
    return _Forms(target.forms, limit_bytes) if target.forms else _Specs(target, limit_bytes)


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
        """The calls that are known to be valid take turns with the first drawn ones."""
        drawn = drawing.draw_recipes(self.target, rng, done)
        for call in list(filter(self._is_small, self.target.seen))[done // 2 : _IN_ORDER]:
            yield _like(self.target, call, rng)
            yield next(drawn)
        yield from drawn

    def _is_small(self, call: Mapping[str, Any]) -> bool:
        sizes = (value for name, value in call.items() if name in self.target.sizes)
        numbers = (part for value in sizes for part in (value if isinstance(value, tuple) else [value]))
        return math.prod(each for each in numbers if type(each) is int and each > 0) <= _LARGEST_SEED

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


class _Forms:
    """The calls of an operator. A recipe holds its form, whose own specs make the case."""

    def __init__(self, forms: Forms, limit_bytes: int) -> None:
        self.forms, self.limit_bytes = forms, limit_bytes

    def recipes(self, rng: random.Random, done: int) -> Iterator[Recipe]:
        """The plainest forms come first, each with its own sizes and then with others."""
        seeds = self.forms.seeds()
        for turn in itertools.count(done):
            seed = seeds[turn // 2] if turn < min(2 * len(seeds), _IN_ORDER) else rng.choice(seeds)
            yield self._recipe(seed, rng, as_seen=turn % 2 == 0 if turn < _IN_ORDER else rng.random() < 0.2)

    def vary(self, recipe: Recipe | None, rng: random.Random, same_sizes: bool = False) -> Recipe:
        if recipe is None:
            return self._recipe(rng.choice(self.forms.seeds()), rng, as_seen=rng.random() < 0.3)
        varied = self._specs(recipe.settled).vary(recipe, rng, same_sizes)
        return replace(varied, settled={**varied.settled, FORM: recipe.settled[FORM]})

    def draw(self, recipe: Recipe, landmarks: Landmarks) -> Drawn:
        case, settled = self._specs(recipe.settled).draw(recipe, landmarks)
        return Drawn(case, replace(settled, settled={**settled.settled, FORM: recipe.settled[FORM]}))

    def fit(self, case: Case, edit: Edit) -> Case:
        fitted = self._specs(case.inputs).fit(replace(case, earlier=()), edit)
        return replace(fitted, earlier=tuple(self.fit(call, Edit()) for call in case.earlier))

    def _specs(self, inputs: Mapping[str, object]) -> _Specs:
        if FORM not in inputs:
            raise Rejected("it is no call of an operator")
        return _Specs(self.forms.target(str(inputs[FORM])), self.limit_bytes)

    def _recipe(self, seed: Mapping[str, Any], rng: random.Random, as_seen: bool) -> Recipe:
        """Each dtype costs compiles, and most bugs show in the first."""
        dtype = seed["T"][0] if rng.random() < _FIRST_DTYPE_CHANCE else rng.choice(seed["T"])
        given = {name: value for name, value in seed.items() if as_seen or name == FORM}
        recipe = _like(self._specs(seed).target, {**given, "T": dtype}, rng)
        return replace(recipe, settled={**recipe.settled, FORM: seed[FORM]})


def _like(target: Target, call: Mapping[str, object], rng: random.Random) -> Recipe:
    """With the call's numbers and options, and all else drawn."""
    recipe = drawing.quick_recipe(target, rng)
    for name, value in call.items():
        if not isinstance(spec := target.inputs[name], ChoiceInput):
            recipe.settled[name] = value
        elif repr(value) in (options := list(map(repr, spec.options))):
            recipe.picks[name] = Pick("option", options.index(repr(value)))
    return recipe
