"""Draws recipes with Hypothesis, and varies them."""

import random
from collections.abc import Iterator, Sequence
from functools import lru_cache

from hypothesis import strategies

from fuzzer.cases.episodes import episode
from fuzzer.cases.layouts import STYLE_ODDS
from fuzzer.cases.numbers import AIM_ODDS
from fuzzer.cases.recipe import Pick, Recipe
from fuzzer.cases.values import PATTERN_ODDS
from fuzzer.targets.model import ChoiceInput, Function, Input, Target, TensorInput

# A case has a fixed cost of about that of 2**15 elements, so smaller ones save little and try fewer rows of values.
# The rare large ones are for long loops and long sums.
BUDGET_ODDS = (*[1 << 12] * 20, *[1 << 15] * 50, *[1 << 17] * 29, 1 << 20)
# Hypothesis starts each episode with its simplest example and takes some milliseconds to set up.
_EPISODE = 24
# An example costs as much as several cases, so after a target's early cases most recipes are drawn without it.
_EARLY_CASES, _QUICK_PER_EXAMPLE = 1024, 3
_SEEDS = 1 << 24  # Hypothesis draws from wider ranges unevenly.
# Exact arithmetic, for one, needs every tensor to hold small whole numbers at once.
_SHARED_PATTERN_CHANCE = 0.4


def draw_recipes(target: Target, rng: random.Random, done: int = 0) -> Iterator[Recipe]:
    """Endless. Hypothesis decides sizes, options and layouts; it is too slow to be asked for values."""
    while True:
        for picks in _episode(target, rng.getrandbits(64)):
            yield _recipe(target, picks, rng)
            for _ in range(_QUICK_PER_EXAMPLE if done >= _EARLY_CASES else 0):
                yield quick_recipe(target, rng)


def quick_recipe(target: Target, rng: random.Random) -> Recipe:
    """One from the same odds without Hypothesis. `assume` may reject hundreds in a row."""
    return _recipe(target, {name: _pick(spec, rng) for name, spec in _drawn(target).items()}, rng)


def with_new_values(recipe: Recipe, target: Target, rng: random.Random) -> Recipe:
    """The same sizes and options, and so as a rule the same compiled kernel. Sometimes one layout changes too."""
    picks, patterns = recipe.picks, _patterns(target, rng)
    if patterns and rng.random() < 0.25:
        name = rng.choice(list(patterns))
        picks = {**picks, name: _pick(target.inputs[name], rng)}
    return Recipe(picks, patterns, recipe.budget, rng.getrandbits(32), recipe.settled, recipe.constants)


def mutated(recipe: Recipe, target: Target, rng: random.Random) -> Recipe:
    """A neighbour: one input picked anew, or one integer nudged, and new values."""
    drawn, settled, picks = _drawn(target), dict(recipe.settled), dict(recipe.picks)
    for name in rng.sample(list(drawn), min(len(drawn), 1)):
        old = settled.pop(name, None)
        if isinstance(old, int) and rng.random() < 0.5:
            settled[name] = rng.choice((old + 1, old - 1, old * 2, old * 2 - 1, old // 2))
        picks[name] = _pick(drawn[name], rng)
    return Recipe(picks, _patterns(target, rng), recipe.budget, rng.getrandbits(32), settled, recipe.constants)


def _episode(target: Target, seed: int) -> list[dict[str, Pick]]:
    examples = episode(_strategy(target), _EPISODE, seed)
    # Hypothesis follows an example with near copies of it, which would crowd the first few cases.
    random.Random(seed).shuffle(examples)
    return examples


@lru_cache(maxsize=256)
def _strategy(target: Target) -> strategies.SearchStrategy[dict[str, Pick]]:
    drawn = _drawn(target)
    odds = [_odds(spec) for spec in drawn.values()]
    # One draw an input: the quotient is its seed and the remainder its aim.
    numbers = strategies.tuples(*(strategies.integers(0, min(len(aims) * seeds, _SEEDS) - 1) for aims, seeds in odds))
    return numbers.map(
        lambda values: {
            name: Pick(aims[value % len(aims)], value // len(aims))
            for name, (aims, _), value in zip(drawn, odds, values, strict=True)
        }
    )


def _drawn(target: Target) -> dict[str, Input]:
    return {name: spec for name, spec in target.inputs.items() if not isinstance(spec, Function)}


def _odds(spec: Input) -> tuple[Sequence[str], int]:
    """The aims that an input's pick may have, and the number of its seeds."""
    if isinstance(spec, ChoiceInput):
        return ("option",), len(spec.options)
    if isinstance(spec, TensorInput):
        return (("dense",), 1 + 3 * spec.optional) if spec.layout == "contiguous" else (STYLE_ODDS, _SEEDS)
    return AIM_ODDS, _SEEDS


def _pick(spec: Input, rng: random.Random) -> Pick:
    aims, seeds = _odds(spec)
    return Pick(rng.choice(aims), rng.randrange(seeds))


def _recipe(target: Target, picks: dict[str, Pick], rng: random.Random) -> Recipe:
    return Recipe(picks, _patterns(target, rng), rng.choice(BUDGET_ODDS), rng.getrandbits(32))


def _patterns(target: Target, rng: random.Random) -> dict[str, str]:
    shared = rng.choice(PATTERN_ODDS) if rng.random() < _SHARED_PATTERN_CHANCE else None
    tensors = [name for name, spec in target.inputs.items() if isinstance(spec, TensorInput)]
    return {name: shared or rng.choice(PATTERN_ODDS) for name in tensors}
