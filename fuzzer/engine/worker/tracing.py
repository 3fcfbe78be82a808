"""The turns in which the search follows the kernels' own decisions. Traced launches are not judged, and are cheap."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fuzzer.backends.interface import Execution
from fuzzer.cases.expansion import Drawn
from fuzzer.cases.fitting import outline
from fuzzer.cases.recipe import Recipe
from fuzzer.engine.worker.boundaries import RECORDS, Move
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.samples import WIDE
from fuzzer.targets.model import Target

_CASES_BETWEEN_TURNS, _TURNS_TO_DOUBLE_THAT = 48, 16
_SMALL, _LARGEST = 1 << 12, 1 << 15  # Elements of the case that a turn starts from. It waits a while for a small one.
_MOVES = 4
_BARREN_TURN = 4  # What one counts for in which no operand moved.
# No input steers a hash, so seeds are tried in bulk. A turn meets one value in 2**24 four times in ten.
_SCANNED_ELEMENTS, _MOST_SCANS, _SCAN_SIZE = 1 << 23, 256, 1 << 16
_MOST_TRIES_OF_A_SIDE = 4


class Tracer:
    def __init__(
        self, target: Target, executor: Executor, draw: Callable[[Recipe], Drawn | None], rng: random.Random
    ) -> None:
        self._target, self._executor, self._draw, self._rng = target, executor, draw, rng
        self._failing: list[Drawn] = []
        self.cost = 0  # Of the last turn, in turns.

    def is_due(self, drawn: Drawn, cases: int, turns: int) -> bool:
        due = _CASES_BETWEEN_TURNS * (turns + 1) * (1 + turns / _TURNS_TO_DOUBLE_THAT)
        most = _LARGEST if cases > due + _CASES_BETWEEN_TURNS else _SMALL
        is_fit = drawn.case.elements <= most and not (drawn.case.broken or drawn.case.unsupported)
        return cases >= due and is_fit and not self._executor.backend.settings.spec.card

    def turn(self, drawn: Drawn) -> Iterator[Drawn]:
        """The cases that are worth judging."""
        self.cost, recipe = _BARREN_TURN, drawn.recipe
        if self._rng.random() < 0.7:
            recipe = replace(recipe, patterns=dict.fromkeys(recipe.patterns, "ordinary"))
        if not ((traced := self._trace(recipe, RECORDS)) and traced[1].decisions):
            return
        start, before = traced
        self._failing.clear()
        move = Move(self._target.for_inputs(start.case.inputs), start, self._trace, self._rng)
        for _ in range(_MOVES if move.names else 0):
            yield from filter(None, map(self._draw, move.recipes(before)))
            self.cost = 1 if move.has_moved else self.cost
        yield from self._scan(start, before)
        yield from self._failing[:1] if not before.faults else ()

    def _trace(self, recipe: Recipe, records: int) -> tuple[Drawn, Execution] | None:
        if self._executor.is_spoilt or not (drawn := self._draw(recipe)) or drawn.case.broken:
            return None
        self._executor.heartbeat.note(drawn.recipe)
        execution = self._executor.trace(self._target, drawn.case, records)
        self._failing += [drawn] * bool(execution.faults)
        return drawn, execution

    def _scan(self, start: Drawn, before: Execution) -> Iterator[Drawn]:
        """Yields the cases in which some operand fell on a side of zero that it seldom does."""
        specs = outline(self._target)
        highs = {name: high for name, high in specs.highs.items() if name in start.case.inputs}
        seeds = {name: high for name, high in highs.items() if high >= WIDE - 1 and name not in specs.sizes}
        if not (before.draws_numbers or self._follows(start, before, seeds)):
            return
        self.cost, room, sizes = 1, _SCAN_SIZE, {}
        for name in sorted(
            highs.keys() & specs.sizes, key=lambda name: (-highs[name], name)
        ):  # One long row shrinks best.
            sizes[name] = min(highs[name], room)
            room = max(room // sizes[name] // 4, 1)
        seen, usual, elements = Counter[object](), None, 0
        for _ in range(_MOST_SCANS):
            settled = start.recipe.settled | sizes | {name: self._rng.randint(0, high) for name, high in seeds.items()}
            recipe = replace(start.recipe.reseeded(self._rng), settled=settled, is_moved=True)
            if elements >= _SCANNED_ELEMENTS or not (traced := self._trace(recipe, 0)) or traced[1].faults:
                return
            drawn, sides = traced[0], traced[1].sides
            seen.update(rare := sides - usual if usual is not None else set())
            if usual is None or any(seen[side] <= _MOST_TRIES_OF_A_SIDE for side in rare):
                yield drawn
            usual, elements = sides if usual is None else usual, elements + max(drawn.case.elements, *sizes.values(), 1)

    def _follows(self, start: Drawn, before: Execution, seeds: dict[str, int]) -> bool:
        """Whether some operand changes with the seeds."""
        other = {name: self._rng.randint(0, high) for name, high in seeds.items()}
        traced = seeds and self._trace(replace(start.recipe, settled=start.recipe.settled | other), RECORDS)
        operands = traced[1].decisions.items() if traced else ()
        return any(not np.array_equal(each, before.decisions.get(key, each), equal_nan=True) for key, each in operands)
