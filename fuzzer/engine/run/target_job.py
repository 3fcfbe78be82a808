"""The job of one target: asks workers for its batches, keeps what they learnt, and passes their failures on."""

import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from fuzzer.backends.front_ends import ASCEND
from fuzzer.cases.case import Case
from fuzzer.cases.recipe import Recipe
from fuzzer.corpus.records import MOST_KEPT_CASES, Ending, TargetResult
from fuzzer.engine.common.messages import Address, AwaitChecks, Batch, BatchReport, Description, Knowledge
from fuzzer.engine.common.traits import dtypes_of
from fuzzer.engine.investigation.reproduce import KNOWN_HANG_SPEEDUP
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import WorkerGroup, load
from fuzzer.engine.pool.process import Died
from fuzzer.engine.run.batches import compare_stages, run_batch
from fuzzer.engine.run.dedup import Deduplicator
from fuzzer.engine.run.job import Job
from fuzzer.engine.run.newer_language import what_is_lacking
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.reach import Reach
from fuzzer.engine.run.recorder import Recorder
from fuzzer.engine.run.resume import resume
from fuzzer.engine.run.shortfall import is_hopeless, least_cases, shortfall
from fuzzer.faults import RAISED_KINDS, Fault
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot

# A batch's length doubles with the cases so far: what early cases teach is soon used, and later messages are few.
_FIRST_BATCH_CASES = 24
_LARGEST_BATCH_CASES = 4096
_MOST_COVERAGE = 1 << 15  # With constexpr sizes every shape is a new variant, without end.
# A target whose batches keep reaching something new gets up to this many times the time of one that is exhausted.
_NOVELTY_BONUS = 4
# A lost worker costs every target a start and its warm caches. Each loss in a row doubles what is charged for it.
_RESTART_SECONDS = 1.0
_MOST_DOUBLINGS = 6
_LOSSES_TO_MENTION = 4
_LAST_STAGE_SHARE = 0.25  # Of the run's time, which includes its start.
_START_SECONDS = 4.0


class TargetJob(Job[BatchReport]):
    def __init__(
        self, recorder: Recorder, plan: Plan, file: TargetFile, snapshot: Snapshot, described: Description, peers: int
    ) -> None:
        """`peers` is the number of the run's targets."""
        super().__init__(recorder, plan, file.label, described.name)
        self.source_file, self.address, self._peers = file, Address(file.path, self.name), peers
        self._rng = random.Random(f"{plan.seed} {self.name}")
        self._inherited = recorder.corpus.kept_recipes(file.label, self.name)  # From earlier runs, and not yet rerun.
        self._is_backed_off = False
        self._modules: set[str] = set()
        self.lacking = ""  # What the front end at hand lacks for it. It then runs on upstream Triton's IR.
        self._begin(snapshot, described)

    def _begin(self, snapshot: Snapshot, described: Description) -> None:
        self._loaded = snapshot, described
        self.outline, self.knowledge = described.outline, Knowledge(described.landmarks)
        self.dedup, self._reach = self._deduplicator(snapshot, described), Reach(self.outline, self.plan.seed % 2**31)
        self._awaited: defaultdict[WorkerGroup, dict[int, Recipe]] = defaultdict(dict)  # Owed a background check.
        self.unchecked = self.coverage = 0
        self._has_resumed, self._losses = False, 0  # The losses are of workers, in a row.

    def _deduplicator(self, snapshot: Snapshot, described: Description) -> Deduplicator:
        return Deduplicator(self.recorder, self.source_file, snapshot, described, self._peers)

    def renew(self, snapshot: Snapshot, described: Description | None, charge: float) -> None:
        """Starts on the file's new source, with the cases that were kept for the old."""
        self.error, self.ended_by = None, "" if described else Ending.REMOVED
        if described:
            self._inherited, self.charge = self._kept(), charge
            self.tally.refused.clear()
            self.tally.caveats.clear()
            self._begin(snapshot, described)

    @property
    def is_investigating(self) -> bool:
        return self.dedup.is_investigating

    @property
    def is_occupied(self) -> bool:
        return not self._has_resumed or self.is_investigating

    @property
    def lacks_cases(self) -> bool:
        is_short = self.tally.attempts < least_cases(self.tally) and self.wants_a_batch and not self.has_alarmed
        return self.share == 1 and is_short

    @property
    def is_owed_a_batch(self) -> bool:
        return super().is_owed_a_batch or (not self.ended_by and self.dedup.has_work_left)

    @property
    def compile_seconds(self) -> float | None:
        """In place of the usual limit. A compile that takes longer is then no finding."""
        return None

    @property
    def _credit(self) -> float:
        return _LAST_STAGE_SHARE * (self.seconds + _START_SECONDS / self._peers) - self.sampling.seconds

    def reserve(self, wanted: int = _FIRST_BATCH_CASES) -> int:
        return super().reserve(min(max(self.tally.attempts, wanted), _LARGEST_BATCH_CASES))

    def prepare(self, group: WorkerGroup) -> None:
        with self._lock:
            if not (self._has_resumed or self.lacking):
                load(group.main, self.source_file)
                self.lacking = what_is_lacking(group, self.source_file, self.name, self._stored_refusals(group))
            load((group := self._own(group)).main, self.source_file)
            if not self._has_resumed:
                if self.lacking:
                    self.recorder.observer.note(f"{self.label} is {self._caveat}")
                for _, fault, case in resume(self.dedup, Runner(group, self.address)):
                    self.tally.cells[dtypes_of(case, self.outline)].count({fault.kind})
                self._has_resumed = True
            if self.dedup.has_work_left:
                self.dedup.finish_interrupted(Runner(group, self.address))

    def search(self, group: WorkerGroup, cases: int, seconds: float) -> BatchReport:
        report = self._search(own := self._own(group), cases, seconds)
        if lacking := what_is_lacking(own, self.source_file, self.name, (each[1:] for each in report.failures)):
            with self._lock:
                if not self.lacking:
                    self.lacking = lacking
                    self._begin(*self._loaded)
        if own is not self._own(group):
            self.prepare(group)
            return self._search(self._own(group), cases, seconds)
        return report

    def _search(self, group: WorkerGroup, cases: int, seconds: float) -> BatchReport:
        if large := self._reach.take_turn(Runner(group, self.address), self.tally.attempts, self.seconds, seconds):
            return large
        with self._lock:
            known = (deepcopy(self.tally), self.knowledge, self.dedup.hits.copy(), self._inherited[:cases])
            symptoms = (self.dedup.transparent, self.dedup.masked)
            batch = Batch(
                self.address,
                self._rng.getrandbits(64),
                cases,
                seconds,
                *known,
                *symptoms,
                self._credit,
                *[self.compile_seconds] * 2,
            )
            del self._inherited[:cases]  # Or every group would run the same ones.
            timeout = group.main.limits.case_seconds / KNOWN_HANG_SPEEDUP if self.dedup.has_timed_out else None
        report = BatchReport()
        try:
            report = run_batch(group.main, batch, self.outline, timeout)
            if report.tally.unreferenced and not report.fatal:
                compare_stages(Runner(group, self.address), report, self.outline)
        finally:
            self._inherited[:0] = batch.inherited[report.inherited_used :]
        return report

    def investigate(self, group: WorkerGroup, report: BatchReport, seconds: float) -> None:
        with self._lock:  # Held while its failures are investigated, so that each is only once.
            group = self._own(group)
            self._back_off(report, seconds)
            self._name_modules(report.tally.modules)
            learnt, knowledge = report.learnt, self.knowledge
            self.charge += seconds / (_NOVELTY_BONUS if len(learnt.kept) > learnt.variants else 1)
            if learnt.kept:
                coverage = knowledge.coverage | learnt.coverage if len(knowledge.coverage) < _MOST_COVERAGE else set()
                kept, self.coverage = [*knowledge.kept, *learnt.kept][-MOST_KEPT_CASES:], len(coverage)
                self.knowledge = Knowledge(learnt.landmarks, coverage, kept, knowledge.variants + learnt.variants)
            sampled = knowledge.sampled | learnt.sampled if len(knowledge.sampled) < _MOST_COVERAGE else set()
            self.knowledge = replace(self.knowledge, sampled=sampled)
            self.sampling.add(report.sampling)
            awaited = self._awaited[group] | report.awaited
            self._awaited[group] = {seed: recipe for seed, recipe in awaited.items() if seed not in report.answered}
            self.unchecked = sum(map(len, list(self._awaited.values())))
            self.dedup.add_batch(Runner(group, self.address), report, self.seconds)
            if is_hopeless(self.tally):
                self.ended_by = Ending.NO_CASE
            self.save(self._kept() if learnt.kept else [])

    def await_checks(self, group: WorkerGroup, deadline: float) -> None:
        if self._awaited[group := self._own(group)]:
            load(group.main, self.source_file)
            with suppress(Died):  # The checks stay owed, and the run says so.
                report = group.main.ask(AwaitChecks(self.address, self._awaited[group], deadline, self._credit))
                self.count(report.tally, 0, 0)
                self.investigate(group, report, 0)

    def finish(self, cut_short: Ending | None) -> None:
        is_judged = self.share == 1 and not (self.error or self.not_covered or (cut_short and self.lacks_cases))
        if is_judged and cut_short is not Ending.FAIL_FAST and (lack := shortfall(self.tally, self.findings())):
            self.fail(lack)
        super().finish(cut_short)

    def result(self) -> TargetResult:
        result = replace(super().result(), out_of_reach=self._reach.out_of_reach())
        return replace(result, advice=[self._caveat, *result.advice]) if self.lacking else result

    @property
    def _caveat(self) -> str:
        return f"checked at the triton-ir stage only, since the front end at hand lacks what it needs: {self.lacking}"

    def _own(self, group: WorkerGroup) -> WorkerGroup:
        return group.on_upstream() if self.lacking else group

    def _stored_refusals(self, group: WorkerGroup) -> Iterator[tuple[Fault, Case]]:
        """What the front end says of the stored findings that were made without it, or that it refused."""
        for finding, stored in self.recorder.corpus.known(self.file, self.name):
            if ASCEND not in stored.environment or finding.kind in RAISED_KINDS:
                faults = Runner(group, self.address).run(stored.case).faults
                yield from ((fault, stored.case) for fault in faults)

    def _name_modules(self, modules: set[str]) -> None:
        """A library's generic kernels may have the same names as its Ascend ones."""
        for module in sorted(modules - self._modules):
            self._modules.add(module)
            if "." in module and not module.endswith(f".{self.address.path.stem}"):
                self.recorder.observer.note(f"{self.label} launches kernels from {module}")

    def _back_off(self, report: BatchReport, seconds: float) -> None:
        self._losses = self._losses + 1 if report.fatal else 0
        if self._losses:
            self.charge += (seconds + _RESTART_SECONDS) * (2 ** min(self._losses - 1, _MOST_DOUBLINGS) - 1)
        if self._losses == _LOSSES_TO_MENTION and not self._is_backed_off:
            self._is_backed_off = True
            self.recorder.observer.note(f"{self.label} keeps costing its worker, so other targets come first")

    def _kept(self) -> list[Recipe]:
        return [*self._inherited, *self.knowledge.kept][-MOST_KEPT_CASES:]
