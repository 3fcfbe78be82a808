"""A worker's turn of search: which case comes next, and what is learnt from it.

Every choice here follows from counts and seeds, never from the clock or a cache, so that a seed gives the same cases.
"""

import random
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace

from fuzzer.backends.seam import Execution
from fuzzer.cases import drawing
from fuzzer.cases.assembly import Rejected
from fuzzer.cases.case import Case
from fuzzer.cases.encoding import portable, portable_case
from fuzzer.cases.expansion import expand
from fuzzer.cases.fitting import outline
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.recipe import Recipe
from fuzzer.engine.heartbeat import Heartbeat, Phase
from fuzzer.engine.messages import Outcome, Sighting, Symptom, Turn, TurnReport
from fuzzer.engine.traits import bucket_of
from fuzzer.engine.trial import Trials
from fuzzer.errors import TargetError
from fuzzer.faults import Fault
from fuzzer.limits import Limits
from fuzzer.targets.model import Target

# The first cases each get a shape of their own. Later ones share theirs, which spreads the cost of drawing it.
_CASES_PER_EXTRA_REPEAT = 40
_MOST_REPEATS = 16
_LARGE = 1 << 15  # Elements at which a case costs so much more than its drawing that it is not worth repeating.
# A target with more variants than this has constexpr sizes. A compile costs as much as a hundred cases.
_FEW_VARIANTS = 16
_REPEATS_PER_COMPILE = 48
_MUTATION_CHANCE = 0.3
# A target is refused once this many recipes were rejected and fewer than one in so many made a case.
_PATIENCE = 2000
_REJECTIONS_PER_CASE = 200

Check = Future[Fault | None]


class Search:
    def __init__(self, trials: Trials, heartbeat: Heartbeat, limits: Limits) -> None:
        self.trials, self.heartbeat, self.limits = trials, heartbeat, limits
        # The background checks still running, each with the first case that waits for it.
        self.unsettled: dict[Target, dict[Check, Recipe]] = defaultdict(dict)

    def take_turn(self, target: Target, turn: Turn) -> TurnReport:
        report = _Turn(self, target, turn).take()
        self._collect(target, report, [check for check in self.unsettled[target] if check.done()])
        return report

    def settle(self, target: Target) -> TurnReport:
        report = TurnReport()
        self._collect(target, report, list(self.unsettled[target]))
        return report

    def _collect(self, target: Target, report: TurnReport, checks: list[Check]) -> None:
        for check in checks:
            self.heartbeat.enter(Phase.WAITING)
            recipe = self.unsettled[target].pop(check)
            if fault := check.result():
                case = portable_case(expand(target, recipe, Landmarks(), self.limits.case_bytes)[0])
                bucket = bucket_of(fault, case, outline(target), ())
                if not report.hits[bucket]:
                    report.sightings.append(Sighting(bucket, fault, case))
                report.hits[bucket] += 1


class _Turn:
    def __init__(self, search: Search, target: Target, turn: Turn) -> None:
        self.search, self.target, self.turn = search, target, turn
        self.outline = outline(target)
        self.rng = random.Random(turn.seed)
        self.report = TurnReport()
        self.tally, self.learnt = self.report.tally, self.report.learnt
        self.learnt.landmarks = turn.knowledge.landmarks
        self.deadline = time.monotonic() + turn.seconds
        self.is_over = False

    def take(self) -> TurnReport:
        for recipe in self._recipes():
            variants = self.learnt.variants
            case, recipe = self._valid_case(recipe)
            self._try(case, recipe)
            for _ in range(self._repeats(case, compiled=self.learnt.variants > variants)):
                if not self.is_over and (made := self._case(drawing.with_new_values(recipe, self.target, self.rng))):
                    self._try(*made)
            if self.is_over:
                break
        return self.report

    def _recipes(self) -> Iterator[Recipe]:
        fresh = drawing.draw_recipes(self.target, self.rng)
        for recipe in self.turn.inherited:
            self.report.inherited_used += 1
            yield drawing.with_new_values(recipe, self.target, self.rng)
            yield next(fresh)
        kept = self.turn.knowledge.kept
        while True:
            warm = self.turn.so_far.cases > _CASES_PER_EXTRA_REPEAT
            if warm and kept and self.rng.random() < _MUTATION_CHANCE:
                yield drawing.mutated(self.rng.choice(kept), self.target, self.rng)
            else:
                yield next(fresh)

    def _repeats(self, case: Case, compiled: bool) -> int:
        if compiled and self.turn.knowledge.variants + self.learnt.variants > _FEW_VARIANTS:
            return _REPEATS_PER_COMPILE if case.elements < _LARGE else _MOST_REPEATS
        most = _MOST_REPEATS if case.elements < _LARGE else 1
        return min((self.turn.so_far.cases + self.tally.cases) // _CASES_PER_EXTRA_REPEAT, most)

    def _valid_case(self, recipe: Recipe) -> tuple[Case, Recipe]:
        while not (made := self._case(recipe)):
            rejected = self.turn.so_far.rejected + self.tally.rejected
            cases = self.turn.so_far.attempts + self.tally.attempts
            if rejected.total() > max(_PATIENCE, _REJECTIONS_PER_CASE * cases):
                raise TargetError(_nearly_all_rejected(rejected, cases))
            recipe = drawing.quick_recipe(self.target, self.rng)
        return made

    def _case(self, recipe: Recipe) -> tuple[Case, Recipe] | None:
        self.search.heartbeat.enter(Phase.DRAWING)
        try:
            return expand(self.target, recipe, self.learnt.landmarks, self.search.limits.case_bytes)
        except Rejected as reason:
            self.tally.rejected[str(reason)] += 1
            return None

    def _try(self, case: Case, recipe: Recipe) -> None:
        self.search.heartbeat.note(recipe)
        outcome, execution = self.search.trials.run(self.target, case)
        if outcome.skipped:
            self.tally.skipped[outcome.skipped] += 1
        else:
            self.tally.cases += 1
            self.tally.elements += case.elements
            self.tally.outputs += outcome.outputs
            self.tally.judged += outcome.judged
            self.search.heartbeat.count(self.tally.cases, self.tally.elements)
        self._learn(case, recipe, outcome, execution)
        for check in execution.deferred:
            if not check.done():
                self.search.unsettled[self.target].setdefault(check, recipe)
        late = [check.result() for check in execution.deferred if check.done()]
        self._count(case, outcome, [fault for fault in late if fault])
        self.is_over |= self.tally.attempts >= self.turn.cases or time.monotonic() > self.deadline

    def _learn(self, case: Case, recipe: Recipe, outcome: Outcome, execution: Execution) -> None:
        learnt, known = self.learnt, self.turn.knowledge
        dtypes = [portable(case.inputs[name]) for name in sorted(self.outline.dtype_choices)]
        variants = {zlib.crc32(repr((each.kernel, each.constants, dtypes)).encode()) for each in execution.launches}
        if not (new := (execution.coverage | variants) - known.coverage - learnt.coverage):
            return
        learnt.coverage |= new
        learnt.variants += len(new & variants)
        learnt.kept.append(replace(recipe, constants=()))
        # A constexpr that only repeats a size is no landmark.
        learnt.landmarks = learnt.landmarks.with_tiles(
            tile for tile in outcome.tiles if tile not in recipe.settled.values() or not tile & (tile - 1)
        )
        for launch in execution.launches:
            if launch.kernel not in self.tally.kernels | self.turn.so_far.kernels:
                self.tally.kernels.add(launch.kernel)
                learnt.landmarks = learnt.landmarks.with_source(launch.source)

    def _count(self, case: Case, outcome: Outcome, late: list[Fault]) -> None:
        faults = outcome.faults
        if outcome.shadowed and all(Symptom.of(fault) in self.turn.transparent for fault in faults):
            faults = [*faults, *outcome.shadowed]
        for fault in (*faults, *late):
            bucket = bucket_of(fault, case, self.outline, outcome.tiles)
            self.report.hits[bucket] += 1
            if _is_worth_a_look(self.turn.hits[bucket] + self.report.hits[bucket]):
                self.report.sightings.append(Sighting(bucket, fault, portable_case(case)))
                # When a background check finishes is a matter of timing, so it must not move the turn's end.
                self.is_over |= fault not in late
            self.report.fatal |= fault.fatal
        self.is_over |= self.report.fatal


def _is_worth_a_look(hits: int) -> bool:
    """The 1st, 4th, 16th ... failure of a bucket: a second bug may hide among the hits of the first."""
    return hits.bit_count() == 1 and hits.bit_length() % 2 == 1


def _nearly_all_rejected(rejected: Counter[str], cases: int) -> str:
    reason = rejected.most_common(1)[0][0]
    advice = "; describe the valid inputs with bounds or Derived instead" if "assume" in reason else ""
    return f"{rejected.total()} of {rejected.total() + cases} drawn cases were rejected: {reason}{advice}"
