"""Looks around a reproducer: where its output is wrong, and which sizes pass and fail.

It only describes. Nothing that it sees goes into a finding's identity, or into the probe's answers.
"""

import itertools
import math
import time
from collections.abc import Iterator, Mapping

from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit, Outline
from fuzzer.corpus.records import Picture, SizeGrid, Survey
from fuzzer.engine.common import traits
from fuzzer.engine.common.messages import Outcome, Run, Symptom
from fuzzer.engine.investigation.reproduce import BACKGROUND_KINDS, Probe
from fuzzer.engine.pool.process import Died
from fuzzer.errors import TargetError
from fuzzer.faults import Kind

SECONDS = 1.0  # No case starts after this.
FAILS, PASSES, UNKNOWN = "x", ".", "?"

_TIMEOUT = 2.0  # Seconds for one launcher: a neighbour may hang where the reproducer does not.
_MOST_ELEMENTS = 1 << 18  # A larger case takes too much of the time by itself.
_TILES = range(4, 4097)  # A smaller constexpr is a flag or an axis, and a larger one a limit.
_USUAL_TILE = 16  # For a kernel whose tile follows its size.
_PICTURED = (*traits.VALUE_KINDS, Kind.UNINITIALIZED)
_DEADLY = (Kind.HANG, Kind.CRASH)


def survey(probe: Probe, outline: Outline, shrunk: Case, seen_first: Case) -> Survey:
    """Empty where each case would cost a worker or a whole compile, and for a reproducer too large to vary."""
    if (
        probe.symptom.kind in (*_DEADLY, *BACKGROUND_KINDS)
        or probe.is_cold
        or shrunk.is_large
        or shrunk.elements > _MOST_ELEMENTS
    ):
        return Survey()
    return _Surveyor(probe, outline, shrunk).survey(seen_first)


class _Surveyor:
    def __init__(self, probe: Probe, outline: Outline, shrunk: Case) -> None:
        self.probe, self.runner, self.outline, self.shrunk = probe, probe.runner, outline, shrunk
        self.sizes = traits.integers(shrunk, outline)
        self.tiles = [_USUAL_TILE]
        self.extents: list[str] = []  # Those of the sizes on which an input's shape depends.
        self._deadline = time.monotonic() + SECONDS
        self._marks = {tuple(self.sizes.values()): FAILS}

    def survey(self, seen_first: Case) -> Survey:
        outcome = self._run(self.shrunk, picture=True)
        if self._mark_of(outcome) != FAILS or any(fault.fatal for fault in outcome.faults):
            return Survey()
        self.tiles = sorted({tile for tile in outcome.tiles if tile in _TILES})[-2:] or self.tiles
        self.extents = [name for name in self.sizes if self._is_extent(name)]
        picture = None
        if self.probe.symptom.kind in _PICTURED and outcome.picture:
            picture = self._larger_picture(seen_first) or outcome.picture
        return Survey(picture, self._grid())

    def _is_extent(self, name: str) -> bool:
        neighbours = (self._resized({name: self.sizes[name] + step}) for step in (1, -1))
        return any(case and case.elements != self.shrunk.elements for case in neighbours)

    def _larger_picture(self, seen_first: Case) -> Picture | None:
        for case in self._larger_cases(seen_first):
            if not self._has_time():
                break
            if case and self.shrunk.elements < case.elements <= _MOST_ELEMENTS:
                outcome = self._run(case, picture=True)
                if self._mark_of(outcome) == FAILS and outcome.picture:
                    return outcome.picture
        return None

    def _larger_cases(self, seen_first: Case) -> Iterator[Case | None]:
        """Best first. The case first seen needs no new compile, but shows an edge only if it is longer than a tile."""
        tile = self.tiles[-1]
        crosses_an_edge = any(size > tile for size in traits.integers(seen_first, self.outline).values())
        if crosses_an_edge:
            yield seen_first
        # Whole tiles are added, so that the ragged end stays as it is.
        short = [name for name in self.extents or self.sizes if self.sizes[name] <= 2 * tile]
        longer = {name: self.sizes[name] + 2 * tile for name in short}
        for sizes in [longer, *({name: longer[name]} for name in reversed(longer) if len(longer) > 1)]:
            if grown := self._resized(sizes):
                # Shrunk values are mostly zeros, on which a wrong kernel is often right.
                yield self.runner.fit(grown, Edit(traits.perturbed(grown)))
                yield grown
        if not crosses_an_edge:
            yield seen_first

    def _grid(self) -> SizeGrid | None:
        telling = sorted(reversed(self.sizes), key=self._weight, reverse=True)[:2]
        axes = {name: self._lengths(name) for name in reversed(self.sizes) if name in telling}
        points = [dict(zip(axes, lengths, strict=True)) for lengths in itertools.product(*axes.values())]
        # The reproducer's own row and column come first, in case the time runs out.
        points.sort(key=lambda point: sum(size != self.sizes[name] for name, size in point.items()))
        known = [point for point in points if self._mark(point) != UNKNOWN]
        if len(known) < 2:
            return None
        axes = {name: lengths for name in axes if len(lengths := sorted({point[name] for point in known})) > 1}
        across, *down = axes
        starts = [{name: length} for name in down for length in axes[name]] or [{}]
        return SizeGrid(axes, ["".join(self._mark({**start, across: n}) for n in axes[across]) for start in starts])

    def _weight(self, name: str) -> tuple[bool, bool]:
        """Whether the failure turns on this integer, and whether it is a tensor's size. With two, both are shown."""
        others = (self.sizes[name] - 1, self.tiles[-1]) if len(self.sizes) > 2 else ()
        return any(self._mark({name: other}) == PASSES for other in others), name in self.extents

    def _lengths(self, name: str) -> list[int]:
        size, widest = self.sizes[name], self.tiles[-1]
        around = {edge + step for edge in (size, *self.tiles) for step in (-1, 0, 1)}
        return sorted(around | {1, 2 * widest, 2 * widest + 1})

    def _mark(self, sizes: Mapping[str, int]) -> str:
        key = tuple({**self.sizes, **sizes}.values())
        if key not in self._marks and self._has_time():
            case = self._resized(sizes)
            is_exact = case and all(case.inputs[name] == size for name, size in sizes.items())
            self._marks[key] = self._mark_case(case) if case and is_exact else UNKNOWN
        return self._marks.get(key, UNKNOWN)

    def _mark_case(self, case: Case) -> str:
        """A wrong kernel is often right on zeros, so a size passes only if it does without them too."""
        mark = self._mark_of(self._run(case))
        has_zeros = not all(tensor.values.all() for tensor in traits.drawn_tensors(case).values())
        if mark != PASSES or not has_zeros or self.probe.symptom.kind not in _PICTURED:
            return mark
        varied = self.runner.fit(case, Edit(traits.perturbed(case)))
        return self._mark_of(self._run(varied)) if varied else mark

    def _resized(self, sizes: Mapping[str, int]) -> Case | None:
        growth = math.prod(
            max(size, 1) / max(self.sizes[name], 1) for name, size in sizes.items() if name in self.extents
        )
        if not self._has_time() or self.shrunk.elements * growth > 4 * _MOST_ELEMENTS:  # Too large even to build.
            return None
        case = self.runner.fit(self.shrunk, Edit({**sizes}))
        return case if case and case.elements <= _MOST_ELEMENTS else None

    def _mark_of(self, outcome: Outcome) -> str:
        faults = [*outcome.faults, *outcome.shadowed]
        if self.probe.symptom in map(Symptom.of, faults):
            return FAILS
        return UNKNOWN if outcome.skipped or any(fault.kind is not Kind.IMPRECISE for fault in faults) else PASSES

    def _run(self, case: Case, picture: bool = False) -> Outcome:
        """A pass counts only after as many tries as the fault needs to show."""
        for attempt in range(self.probe.tries):
            if attempt and not self._has_time():
                return Outcome(skipped="the survey ran out of time")
            outcome = self._run_once(case, picture)
            if self._mark_of(outcome) != PASSES:
                break
        return outcome

    def _run_once(self, case: Case, picture: bool) -> Outcome:
        """A lost worker ends the survey."""
        worker = self.runner.group.main
        try:
            outcome = worker.ask(
                Run(
                    self.runner.target,
                    case,
                    last_stage=self.runner.last_stage,
                    picture=picture,
                    effort=self.runner.effort,
                ),
                _TIMEOUT,
            )
        except TargetError as error:
            return Outcome(skipped=str(error))
        except Died as death:
            self._deadline = -math.inf
            return Outcome(skipped=death.cause)
        if any(fault.fatal for fault in outcome.faults):
            self._deadline = -math.inf
            worker.retire()
        return outcome

    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline
