"""Aims a few large cases at the parts of a target's domain that the search is too small for.

Each round takes one set of options. It learns from small cases how the launches grow, and then runs the sizes at which
a grid passes the chip's limit, at which a split launch needs a third part, and at which an offset passes 32 bits.
"""

import math
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import cast

from fuzzer.backends.front_ends import MOST_PROGRAMS
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.edits import TOO_LARGE, Edit, Outline
from fuzzer.engine.common.messages import BatchReport, Failure, Outcome
from fuzzer.engine.common.traits import bucket_of, dtypes_of, integers
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.run.growth import PROGRAMS, Growth, Sizes, measured
from fuzzer.steps import STEPS
from fuzzer.targets.model import is_seed

SEARCHED_ELEMENTS = 1 << 20  # The search's own cases seldom have more.
NOT_TRIED = "the run ended before it had tried sizes of more than about a million elements"

_FIRST_ROUND, _ROUNDS_APART = 48, 8  # After so many cases, and then each after so many times as many.
_MOST_EARLY_ROUNDS, _EARLY_SHARE = 6, 0.25  # For other options, in a run that has time.
_PROBES = 1 << 11, 1 << 17  # The range of the larger of a size's two small cases.
_PAST_FLOAT32 = (1 << 24) + (1 << 20)  # Where it stops counting by ones.
_PAST_INT32, _PAST_UINT32 = 3 << 30, 5 << 30
_MULTIPLES = (1, 16, 128, 4096)  # For an `assume` that wants one.

Round = Generator[Case, Outcome, None]


class Reach:
    def __init__(self, outline: Outline, seed: int) -> None:
        self._outline, self._seed = outline, seed
        highs = outline.highs
        is_wide = any(high > MOST_PROGRAMS for name, high in highs.items() if not is_seed(name))
        programs = math.prod(high for name, high in highs.items() if name in outline.sizes)
        is_large = outline.most_elements > SEARCHED_ELEMENTS or programs > MOST_PROGRAMS or is_wide
        self._is_needed = is_large and not outline.is_inferred
        self._rounds, self._seconds, self._has_finished = 0, 0.0, False
        self._round: Round | None = None
        self._next: Case | None = None
        self._runner: Runner
        self._obstacles: dict[str, Sizes] = {}  # Each with the first sizes that met it.
        self._lock = threading.Lock()

    def out_of_reach(self) -> list[str]:
        said = [f"with {_described(sizes)}, {obstacle}" for obstacle, sizes in self._obstacles.items()]
        is_untried = self._is_needed and not self._has_finished and self._outline.most_elements > SEARCHED_ELEMENTS
        return said + [NOT_TRIED] * is_untried

    def take_turn(self, runner: Runner, so_far: int, searched: float, seconds: float) -> BatchReport | None:
        """In place of a batch, if a round is due. `so_far` and `searched` are the target's cases and seconds.

        Its cases are not counted among those, so that `--cases` never ends a round half way.
        """
        if not (self._is_needed and self._lock.acquire(blocking=False)):
            return None
        started, self._runner = time.monotonic(), runner
        try:
            if not self._round and self._is_due(so_far, searched if math.isfinite(seconds) else 0):
                self._rounds += 1
                self._round, self._next = self._cases(self._seed + self._rounds), None
            return self._go_on(self._round, started + seconds) if self._round else None
        finally:
            self._seconds += time.monotonic() - started
            self._lock.release()

    def _is_due(self, so_far: int, searched: float) -> bool:
        has_options = any(len(options) > 1 for options in self._outline.choices.values())
        has_time = 0 < self._rounds < _MOST_EARLY_ROUNDS and self._seconds < _EARLY_SHARE * searched
        return so_far >= _FIRST_ROUND * _ROUNDS_APART**self._rounds or (has_options and has_time)

    def _go_on(self, cases: Round, deadline: float) -> BatchReport:
        report = BatchReport()
        try:
            self._next = self._next or next(cases)
            while not report.failures and time.monotonic() < deadline:
                self._next = cases.send(self._run(self._next, report))
        except StopIteration:
            self._round, self._has_finished = None, True
        return report

    def _run(self, case: Case, report: BatchReport) -> Outcome:
        outcome = self._runner.run(case)
        if outcome.skipped and not (outcome.refused or case.unsupported):
            self._note(case.inputs, f"nothing was checked: {outcome.skipped}")
        elif outcome.out_of_reach and not outcome.faults:
            checked = "memory accesses were checked but not values" if outcome.launches else "nothing was checked"
            self._note(case.inputs, f"{checked}: {outcome.out_of_reach}")
        if outcome.faults:
            report.tally.cells[dtypes_of(case, self._outline)].count({fault.kind for fault in outcome.faults})
        for fault in outcome.faults:
            report.failures.append(Failure(bucket := bucket_of(fault, case, self._outline, ()), fault, case))
            report.hits[bucket] += 1
        return outcome

    def _note(self, inputs: dict[str, object] | Sizes, obstacle: str) -> None:
        named = (name for name in inputs if name in self._outline.sizes)
        sizes = {
            name: _size(inputs[name]) for name in named if type(inputs[name]) is int or name in self._outline.highs
        }
        self._obstacles.setdefault(obstacle, sizes)

    def _cases(self, seed: int) -> Round:
        if not (base := self._smallest(seed)):
            return
        least = {name: _size(base.inputs[name]) for name in self._highs(base)}
        highs = {name: high for name, high in self._highs(base).items() if high > least[name]}
        outcome = yield base
        growth = Growth(least, measured(outcome.launches, base))
        for name, size in self._probes(base, highs):
            if case := self._sized(base, {name: size}):
                outcome = yield case
                if outcome.launches:
                    growth.add(name, _size(case.inputs[name]), measured(outcome.launches, case))
        tried = []
        for sizes in self._aims(growth, highs):
            if sizes not in tried and (case := self._sized(base, sizes)):
                tried.append(sizes)
                yield case
        for sizes in (highs, growth.largest_within(_PAST_UINT32, highs)) if growth.extent(highs) > _PAST_INT32 else ():
            if (case := self._sized(base, sizes)) and (yield case).launches:
                break

    def _highs(self, case: Case) -> Sizes:
        options = {name: each for name, each in self._outline.choices.items() if name in self._outline.sizes}
        highs = {
            name: max(cast(tuple[int, ...], each)) for name, each in options.items() if {*map(type, each)} == {int}
        }
        return {name: high for name, high in (self._outline.highs | highs).items() if case.inputs.get(name) is not None}

    def _smallest(self, seed: int) -> Case | None:
        if not (drawn := self._runner.draw(seed)) or drawn.broken:
            return None
        drawn = replace(drawn, is_large=True)
        drawn = (STEPS in drawn.inputs and self._runner.fit(drawn, Edit({STEPS: 2}))) or drawn
        lows: dict[str, object] = {name: 1 for name in integers(drawn, self._outline) if name in self._outline.sizes}
        lows |= {name: 1 for name in self._highs(drawn) if name in drawn.tensors}
        for name in self._highs(drawn).keys() & self._outline.choices.keys():
            lows[name] = min(cast(tuple[int, ...], self._outline.choices[name]))
        fitted = (self._runner.fit(drawn, Edit(each, refill=True)) for each in (lows, {}))
        return next((case for case in fitted if case and not case.broken), None)

    def _probes(self, base: Case, highs: Sizes) -> Iterator[tuple[str, int]]:
        room = min(max(SEARCHED_ELEMENTS // max(base.elements, 1), _PROBES[0]), _PROBES[1])
        larger = 1 << room.bit_length() - 1
        for name, high in highs.items():
            is_short = high <= larger or name in self._outline.choices
            yield from [(name, high)] if is_short else [(name, larger // 2), (name, larger)]

    def _aims(self, growth: Growth, highs: Sizes) -> Iterator[Sizes]:
        """The cheapest first."""
        for launches in (1, 2):
            for measure in (each for each in growth.measures if each[1] == PROGRAMS):
                yield from filter(None, [growth.cheapest_beyond(measure, launches * MOST_PROGRAMS, highs)])
        for name, high in highs.items():
            if high > _PROBES[0] and growth.extent({name: high}) > _PROBES[1]:
                yield growth.largest_within(_PAST_FLOAT32, {name: high})
        for elements in (_PAST_FLOAT32, _PAST_INT32) if growth.extent(highs) > SEARCHED_ELEMENTS else ():
            yield growth.largest_within(elements, highs)

    def _sized(self, base: Case, sizes: Sizes) -> Case | None:
        """None if the specs allow no such case, or it cannot be made."""
        for multiple in _MULTIPLES:
            edit = Edit({name: self._rounded(name, size, multiple) for name, size in sizes.items()}, refill=True)
            case = self._runner.fit_or_reason(base, edit)
            if isinstance(case, Case) and not case.broken:
                return case
            if isinstance(case, str) and case.startswith(TOO_LARGE):
                self._note(
                    {name: base.inputs[name] for name in self._highs(base)} | sizes,
                    f"nothing was checked: {case.removeprefix(TOO_LARGE)}",
                )
                break
        return None

    def _rounded(self, name: str, size: int, multiple: int) -> int:
        if name in self._outline.choices:
            options = cast(tuple[int, ...], self._outline.choices[name])
            return min((each for each in options if each >= size), default=max(options))
        up = -(-size // multiple) * multiple
        return size if size < multiple else up if up <= self._outline.highs[name] else up - multiple


def _size(value: object) -> int:
    """A tensor of lengths counts as its longest."""
    return int(value.values.max(initial=0)) if isinstance(value, TensorData) else cast(int, value or 0)


def _described(sizes: Sizes) -> str:
    return " and ".join(f"{name}={size:,}" for name, size in sizes.items()) or "its largest sizes"
