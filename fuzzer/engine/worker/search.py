"""Runs one batch of the planner's cases, and reports what they showed."""

import resource
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import replace
from functools import cache, partial

import psutil

from fuzzer.backends.cache_bounds import HOUR
from fuzzer.backends.interface import Check, Execution
from fuzzer.cases.case import Case
from fuzzer.cases.describing import describe_case
from fuzzer.cases.encoding import portable_case
from fuzzer.cases.expansion import Drawn
from fuzzer.cases.fitting import outline
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.recipe import Recipe
from fuzzer.cases.sources import source_of
from fuzzer.engine.common.effort import NO_EFFORT
from fuzzer.engine.common.heartbeat import Heartbeat, Phase
from fuzzer.engine.common.messages import (
    FELL_BACK,
    LATER,
    REFUSED_CALL,
    Batch,
    BatchReport,
    Bucket,
    Failure,
    Outcome,
    Symptom,
    Tally,
)
from fuzzer.engine.common.traits import bucket_of, dtypes_of
from fuzzer.engine.worker import last_stage
from fuzzer.engine.worker.chunks import Attempt, Chunks
from fuzzer.engine.worker.efforts import caveats_of, effort_for
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.first_tier import FirstTier
from fuzzer.engine.worker.planner import Planner
from fuzzer.engine.worker.sampling import Sampler
from fuzzer.faults import LAST_STAGE, Fault, Kind, Manner
from fuzzer.limits import MIB, Limits
from fuzzer.targets.model import Target

MOST_BYTES = 800 * MIB
# A card's runtime can take more than that before any case has run.
_LEAST_GROWTH_BYTES = 400 * MIB
_SECONDS_BETWEEN_LOOKS = 0.05
# After a dtype's first cases, only some are measured: for their error in ulp, and in both of the oracle's tiers.
_ALWAYS_MEASURED = 32
_MEASURED_ONE_IN = 32
_COMPARED_ONE_IN = 16  # With the first stage, where there is no reference. So is each case that reaches something new.
_NOTHING_JUDGED = (
    "no wrong value would have shown in the result: bound the inputs that drown it in overflow or rounding"
)
_NO_OUTPUT = "there was no output to judge: return the result, or list the tensors that hold it in writes"
# Of a target's calls in this process, the first and the last are kept, in case a failure needs one of them.
_FIRST_CALLS, _MOST_CALLS = 8, 64
_OF_CHECKS = (Kind.COMPILE_ERROR, Kind.LIMIT)
_LAST_STAGE_SECONDS_PER_SECOND = 1 / 3  # Of search, which makes a quarter of the whole.


class RestartPolicy:
    def __init__(self) -> None:
        self._process = psutil.Process()
        self._born = self._looked = time.monotonic()
        self._most_bytes = 0

    def is_due(self) -> bool:
        """Asked after each case."""
        now = time.monotonic()
        if self._most_bytes and now < self._looked + _SECONDS_BETWEEN_LOOKS:
            return False
        self._looked = now
        # The peak is much quicker to read than what is held now.
        may_be_over = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 > self._most_bytes
        held = self._process.memory_info().rss if may_be_over else 0
        self._most_bytes = self._most_bytes or max(MOST_BYTES, held + _LEAST_GROWTH_BYTES)
        return held > self._most_bytes or now > self._born + HOUR


class Search:
    def __init__(self, executor: Executor, heartbeat: Heartbeat, limits: Limits) -> None:
        self.executor, self.heartbeat, self.limits = executor, heartbeat, limits
        self.restart = RestartPolicy()
        # The background checks still running, each with the first case that waits for it.
        self.unsettled: dict[Target, dict[Check, Recipe]] = defaultdict(dict)
        self.calls: dict[Target, list[Recipe]] = defaultdict(list)
        self._samplers: dict[Target, Sampler] = {}
        self.chunks = cache(partial(Chunks, executor))

    def sampler(self, target: Target) -> Sampler:
        if target not in self._samplers:
            self._samplers[target] = Sampler(self.executor, target, partial(self.case, target))
        return self._samplers[target]

    def sample(self, target: Target, report: BatchReport, hits: Counter[Bucket], credit: float) -> None:
        """Runs some of the cases so far at the last stage. `hits` are those of earlier batches."""
        sampler, done = self.sampler(target), set(self.sampler(target).done)
        for case, outcome, execution, has_bad_read in sampler.run(report.sampling, credit):
            faults = [fault for fault in outcome.faults if not (has_bad_read and _is_bad_read(fault))]
            # Where the front end's output loses digits already, the last stage loses them in other cases too.
            seen = {LAST_STAGE + bucket.symptom.signature for bucket in hits + report.hits}
            faults = [fault for fault in faults if not (fault.kind is Kind.IMPRECISE and fault.signature in seen)]
            for fault in faults:
                _hit(report, hits, target, case, fault, outcome, partial(last_stage.texts, execution))
            if faults:
                report.tally.cells[dtypes_of(case, outline(target))].count({fault.kind for fault in faults})
        report.learnt.sampled = sampler.done - done

    def run_batch(self, target: Target, batch: Batch) -> BatchReport:
        report = self._collect(target, _BatchRun(self, target, batch).run())
        report.tally.spent = self.heartbeat.take_spent()
        return report

    def await_checks(self, target: Target, awaited: dict[int, Recipe], deadline: float, credit: float) -> BatchReport:
        report, unsettled = BatchReport(), self.unsettled[target]
        for seed in awaited.keys() - {recipe.seed for recipe in unsettled.values()}:
            if time.time() < deadline:
                report.answered.add(seed)
                outcome, execution = self.executor.run(target, case := self.case(target, awaited[seed]))
                for check in execution.deferred:
                    unsettled.setdefault(check, awaited[seed])  # A later case may wait for the same kernel.
                if not (outcome.faults or outcome.skipped):
                    self.sampler(target).offer(awaited[seed], case, execution, is_masked=False, has_bad_read=False)
        while (waiting := [check for check in self.unsettled[target] if not check.done()]) and time.time() < deadline:
            self.heartbeat.enter(Phase.WAITING)
            wait(waiting, timeout=min(deadline - time.time(), 1))
        if not waiting:
            self.sample(target, report, Counter(), credit)
        return self._collect(target, report)

    def case(self, target: Target, recipe: Recipe) -> Case:
        self.heartbeat.enter(Phase.DRAWING)
        return source_of(target, self.limits.case_bytes).draw(recipe, Landmarks()).case

    def _collect(self, target: Target, report: BatchReport) -> BatchReport:
        unsettled = self.unsettled[target]
        for check in [check for check in unsettled if check.done()]:
            recipe = unsettled.pop(check)
            report.answered.add(recipe.seed)
            if fault := check.result():
                case = portable_case(self.case(target, recipe))
                bucket = bucket_of(fault, case, outline(target), ())
                report.failures += [Failure(bucket, fault, case)] * (not report.hits[bucket])
                report.hits[bucket] += 1
                report.tally.cells[dtypes_of(case, outline(target))].refused += 1
            elif check.advice:
                report.sampling.advice.setdefault(check.advice, describe_case(self.case(target, recipe)))
        report.answered -= {recipe.seed for recipe in unsettled.values()}
        return report


class _BatchRun:
    def __init__(self, search: Search, target: Target, batch: Batch) -> None:
        self.search, self.target, self.batch = search, target, batch
        self.outline, self.sampler = outline(target), search.sampler(target)
        self.report = BatchReport()
        self.tally, self.learnt = self.report.tally, self.report.learnt
        self.learnt.landmarks = batch.knowledge.landmarks
        self._first_tier = FirstTier(batch.so_far, self.tally)
        self._pooled = Tally(pooled=batch.so_far.pooled)
        self._has_bad_samples = any(each.symptom.signature.endswith(f": {Manner.SAMPLE}") for each in batch.hits)

    def run(self) -> BatchReport:
        search, started = self.search, time.monotonic()
        self.sampler.done = self.sampler.done | self.batch.knowledge.sampled
        earlier_calls = self._search(started)
        # A new bug is stored at once, and a worker that must go may not be sound.
        known = {bucket.symptom for bucket in self.batch.hits}
        is_new = (
            each.bucket.symptom not in known for each in self.report.failures if each.fault.kind is not Kind.IMPRECISE
        )
        if not (self.report.fatal or any(is_new)):
            credit = self.batch.credit + _LAST_STAGE_SECONDS_PER_SECOND * (time.monotonic() - started)
            search.sample(self.target, self.report, self.batch.hits, credit)
        self.report.earlier_calls = earlier_calls if self.report.failures else []
        return self.report

    def _search(self, started: float) -> list[Recipe]:
        """Returns the calls that came before the last case."""
        search, report, deadline = self.search, self.report, started + self.batch.seconds
        planner = Planner(self.target, self.batch, report, search.executor, search.limits.case_bytes)
        calls, chunks = search.calls[self.target], search.chunks(self.target)
        earlier_hits = _own_hits(self.batch.hits)

        def must_end() -> bool:
            report.fatal |= search.executor.is_spoilt or search.restart.is_due()
            return report.fatal or time.monotonic() > deadline

        for chunk in planner.chunks():
            cases, hits = self.batch.so_far.cases + self.tally.cases, earlier_hits + _own_hits(report.hits)
            # All that is launched is judged, so at the pace so far the whole chunk must end in time.
            now = time.monotonic()
            is_in_time = now + (now - started) * len(chunk) / max(self.tally.attempts, 1) < deadline
            for part in [chunk] if is_in_time and chunks.pays(cases, hits) else ([each] for each in chunk):
                del calls[_FIRST_CALLS : _FIRST_CALLS - _MOST_CALLS]
                attempts = self._attempts(part[: max(self._cases_left(), 1)])
                for attempt, outcome, execution in chunks.run(attempts, calls, must_end):
                    if self._account(attempt, outcome, execution):
                        must_end()
                        return _before(calls, attempt.recipe)
                if must_end() or self._cases_left() <= 0:
                    return calls[:-1]
        raise AssertionError("the planner's cases are endless")

    def _cases_left(self) -> int:
        return self.batch.cases - max(self.tally.attempts, self.tally.untested.total())

    def _attempts(self, chunk: list[Drawn]) -> list[Attempt]:
        """Each is planned as if those before it had passed."""
        so_far, tally, attempts = self.batch.so_far, self.tally, []
        pooled, samples = None if self._has_bad_samples else self._pooled.pooled, so_far.samples + tally.samples
        passes: dict[str, int] = {}
        is_quick: dict[str, bool] = {}
        for number, (case, recipe) in enumerate(chunk, so_far.attempts + tally.attempts):
            if (dtypes := dtypes_of(case, self.outline)) not in passes:
                passes[dtypes] = tally.sound[dtypes] + so_far.sound[dtypes]
                is_quick[dtypes] = self._first_tier.is_worth_trying(dtypes)
            measure = passes[dtypes] < _ALWAYS_MEASURED or passes[dtypes] % _MEASURED_ONE_IN == 0
            passes[dtypes] += 1
            # Cases at a decision point share their seed, and so would draw the same samples.
            effort = NO_EFFORT if recipe.is_moved else effort_for(number, pooled, samples)
            attempts.append(Attempt(case, recipe, dtypes, measure, effort._replace(quick=is_quick[dtypes])))
        return attempts

    def _account(self, attempt: Attempt, outcome: Outcome, execution: Execution) -> bool:
        """True if the batch must end, so that a failure is reported at once."""
        case, recipe, dtypes = attempt.case, attempt.recipe, attempt.dtypes
        self._pool(outcome)
        self.search.heartbeat.enter(Phase.DRAWING)
        late: dict[Symptom, Fault] = {}
        for check in execution.deferred:
            if not check.done():
                first = self.search.unsettled[self.target].setdefault(check, recipe)
                self.report.awaited[first.seed] = first
            elif fault := check.result():
                late[Symptom.of(fault)] = fault
            elif check.advice and check.advice not in self.report.sampling.advice:
                self.report.sampling.advice[check.advice] = describe_case(case)
        self._count(attempt, outcome, [*outcome.faults, *late.values()], execution.has_launched)
        kept = len(self.learnt.kept)
        self._learn(recipe, dtypes, outcome, execution)
        is_due = len(self.learnt.kept) > kept or self.tally.cases % _COMPARED_ONE_IN == 0
        self.report.to_compare += [recipe] * (is_due and bool(outcome.results) and not outcome.faults)
        faults = outcome.faults
        if outcome.shadowed and all(Symptom.of(fault) in self.batch.transparent for fault in faults):
            faults = [*faults, *(each for each in outcome.shadowed if LATER not in each.details)]
        self._offer(case, recipe, outcome, execution, faults)
        if not (faults or late):
            return False
        hit = partial(_hit, self.report, self.batch.hits, self.target, case)
        reported = [fault for fault in faults if hit(fault, outcome, execution.artifacts)]
        # When a background check finishes is a matter of timing, so it must not move the batch's end.
        for fault in late.values():
            hit(fault, outcome, execution.artifacts)
        return any(fault.kind is not Kind.IMPRECISE for fault in reported)  # Advice can wait for the batch's end.

    def _pool(self, outcome: Outcome) -> None:
        if outcome.pooled is not None:
            self.tally.samples += outcome.samples
            for tally in (self.tally, self._pooled):
                tally.pool(outcome.pooled)
            assert self._pooled.pooled is not None
            self.tally.caveats |= set() if self._has_bad_samples else caveats_of(self._pooled.pooled)

    def _offer(self, case: Case, recipe: Recipe, outcome: Outcome, execution: Execution, faults: list[Fault]) -> None:
        self.report.sampling.variants.update(execution.variants)
        masked = [fault for fault in faults if Symptom.of(fault) in self.batch.masked]
        reads = [fault for fault in faults if _is_bad_read(fault) and fault not in masked]
        is_clear = all(fault.kind is Kind.IMPRECISE or fault in masked or fault in reads for fault in faults)
        if is_clear and not (outcome.skipped or case.broken or (reads and outcome.shadowed)):
            self.sampler.offer(recipe, case, execution, bool(masked), bool(reads))

    def _count(self, attempt: Attempt, outcome: Outcome, faults: list[Fault], has_launched: bool) -> None:
        case, dtypes = attempt.case, attempt.dtypes
        tally, cell, kinds = self.tally, self.tally.cells[dtypes], {fault.kind for fault in faults}
        tally.tuner_configs.add(outcome.tuner_configs)
        tally.excused += bool(outcome.skipped and case.unsupported)
        has_failed = bool(kinds - {Kind.IMPRECISE})
        if outcome.refused or (outcome.skipped and case.unsupported):
            tally.refused[dtypes, outcome.skipped] += 1
            cell.refused, cell.unrunnable = cell.refused + outcome.refused, cell.unrunnable + (not outcome.refused)
            return
        if outcome.skipped.startswith(REFUSED_CALL):
            tally.untested[outcome.skipped] += 1
            return
        if skipped := outcome.skipped or FELL_BACK * (outcome.is_idle and not has_failed):
            tally.skipped[skipped] += 1
            cell.unrunnable += 1
            return
        self._first_tier.count(dtypes, outcome, attempt.measure)
        tally.caveats |= outcome.caveats
        has_run = has_launched or self.target.is_operator
        if not (has_failed or case.broken or (has_run and (outcome.judged or outcome.results))):
            tally.untested[_NOTHING_JUDGED if has_run and outcome.outputs else _NO_OUTPUT] += 1
            return
        tally.unreferenced += outcome.lacks_reference
        tally.cases, tally.elements = tally.cases + 1, tally.elements + case.elements
        self.search.heartbeat.count(tally.cases, tally.elements)
        if kinds or not case.broken:
            cell.count(kinds)
            tally.sound[dtypes] += all(fault.kind is Kind.IMPRECISE for fault in outcome.faults)
            cell.worst_ulp = max(cell.worst_ulp, outcome.worst_ulp)

    def _learn(self, recipe: Recipe, dtypes: str, outcome: Outcome, execution: Execution) -> None:
        learnt, known = self.learnt, self.batch.knowledge
        variants = {zlib.crc32(repr((each.kernel, each.constants, dtypes)).encode()) for each in execution.launches}
        if not (new := (execution.coverage | variants) - known.coverage - learnt.coverage):
            return
        learnt.coverage |= new
        learnt.variants += len(new & variants)
        learnt.kept.append(replace(recipe, constants=(), is_moved=False))
        # A constexpr that only repeats a size is no landmark.
        learnt.landmarks = learnt.landmarks.with_tiles(
            tile for tile in outcome.tiles if tile not in recipe.settled.values() or tile.bit_count() == 1
        )
        for launch in execution.launches:
            self.tally.modules.add(launch.module)
            if launch.kernel not in self.tally.kernels | self.batch.so_far.kernels:
                self.tally.kernels.add(launch.kernel)
                learnt.landmarks = learnt.landmarks.with_source(launch.source)


def _own_hits(hits: Counter[Bucket]) -> int:
    """Without those of background checks and of the last stage, whose number so far is a matter of timing."""
    return sum(
        count
        for bucket, count in hits.items()
        if not (bucket.symptom.kind in _OF_CHECKS or bucket.symptom.signature.startswith(LAST_STAGE))
    )


def _before(calls: list[Recipe], recipe: Recipe) -> list[Recipe]:
    return calls[: max(place for place, each in enumerate(calls) if each is recipe)]


def _is_bad_read(fault: Fault) -> bool:
    return fault.kind is Kind.OUT_OF_BOUNDS and fault.details.get("access") == "read"


def _hit(
    report: BatchReport,
    earlier: Counter[Bucket],
    target: Target,
    case: Case,
    fault: Fault,
    outcome: Outcome,
    texts: Callable[[], dict[str, str]],
) -> bool:
    """Counts a fault, and reports the 1st, 4th, 16th ... of its bucket: a second bug may hide among the hits."""
    bucket = bucket_of(fault, case, outline(target), outcome.tiles)
    report.hits[bucket] += 1
    hits = earlier[bucket] + report.hits[bucket]
    if is_reported := hits.bit_count() == 1 and hits.bit_length() % 2 == 1:
        # The failing binary is taken now, since another compile may give another.
        fault = replace(fault, artifacts=texts() | fault.artifacts)
        report.failures.append(Failure(bucket, fault, portable_case(case)))
    return is_reported
