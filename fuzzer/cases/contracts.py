"""Aims at the edge of a `rejects` contract: cases that break exactly one rule, and the valid ones next to them.

A missing check shows only when no other check refuses the call, and an off-by-one only right at the edge.
"""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace

from fuzzer.cases.drawing import mutated
from fuzzer.cases.expansion import Drawn
from fuzzer.cases.recipe import Recipe
from fuzzer.targets.model import Target

_STEPS = 60  # A step changes one input, and a contract has a dozen.

Make = Callable[[Recipe], Drawn | None]


def around_the_edge(start: Drawn, target: Target, make: Make, rng: random.Random) -> Iterator[Drawn]:
    """A valid case near `start`, then for each rule that one step can break alone, the two cases astride it."""
    valid = start
    for _ in range(_STEPS):
        if not valid.case.broken:
            break
        step = make(mutated(valid.recipe, target, rng))
        if step and len(step.case.broken) <= len(valid.case.broken):
            valid = step
    yield valid
    unbroken = set() if valid.case.broken else set(target.rules)
    for _ in range(_STEPS):
        if not unbroken:
            break
        step = make(mutated(valid.recipe, target, rng))
        if step and len(step.case.broken) == 1 and step.case.broken[0] in unbroken:
            unbroken.remove(step.case.broken[0])
            yield from _closed_in(valid, step, make)


def _closed_in(valid: Drawn, broken: Drawn, make: Make) -> tuple[Drawn, Drawn]:
    """Bisects each integer in which the two differ."""
    for name in valid.recipe.settled:
        while True:
            inside, outside = valid.recipe.settled[name], broken.recipe.settled[name]
            if not isinstance(inside, int) or abs(inside - outside) < 2:
                break
            middle = (inside + outside) // 2
            between = make(replace(broken.recipe, settled={**broken.recipe.settled, name: middle}))
            if not between or between.recipe.settled[name] != middle:
                break
            if not between.case.broken:
                valid = between
            elif between.case.broken == broken.case.broken:
                broken = between
            else:
                break
    return broken, valid
