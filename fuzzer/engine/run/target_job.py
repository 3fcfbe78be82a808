"""The search for one target's bugs, as the supervisor sees it: its batches, what they taught, and when it is over."""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy

from fuzzer.cases.recipe import Recipe
from fuzzer.corpus.records import MOST_KEPT_CASES, Finding, TargetResult
from fuzzer.engine.common.messages import Address, AwaitChecks, Batch, BatchReport, Description, Knowledge, Tally
from fuzzer.engine.common.traits import dtypes_of
from fuzzer.engine.investigation.reproduce import KNOWN_HANG_SPEEDUP
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import Lost, Unhealthy, WorkerGroup, check_health, load
from fuzzer.engine.pool.process import Died, Stopped
from fuzzer.engine.run.batches import is_hopeless, run_batch, shortfall
from fuzzer.engine.run.dedup import Deduplicator
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.recorder import Recorder
from fuzzer.errors import TargetError
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot

# A batch's length doubles with the cases so far: what early cases teach is soon used, and later messages are few.
_FIRST_BATCH_CASES = 24
_LARGEST_BATCH_CASES = 4096
_MOST_COVERAGE = 1 << 15  # With constexpr sizes every shape is a new variant, without end.
# A target whose batches keep reaching something new gets up to this many times the time of one that is exhausted.
_FAVOUR = 4
# A lost worker costs every target a start and its warm caches. Each loss in a row doubles what is charged for it.
_RESTART_SECONDS = 1.0
_MOST_DOUBLINGS = 6
_LOSSES_WORTH_A_WORD = 4
_MOST_CARDS_BROKEN = 2


class TargetJob:
    def __init__(
        self,
        recorder: Recorder,
        file: TargetFile,
        snapshot: Snapshot,
        description: Description,
        plan: Plan,
        charge: float = 0,
    ) -> None:
        self.recorder, self.file, self.name, self.outline = recorder, file, description.name, description.outline
        self.label = f"{file.label}::{self.name}"
        self.address = Address(file.path, self.name)
        self.dedup = Deduplicator(recorder, file, snapshot, self.name, self.outline)
        self.tally, self.knowledge = Tally(), Knowledge(description.landmarks)
        self.seconds = 0.0
        self.ended_by = ""
        self.error: str | None = None
        self.batches = 0
        self.charge = charge  # The time that it has had, discounted by what that yielded.
        self._rng = random.Random(f"{plan.seed} {self.name}")
        self._inherited = recorder.corpus.kept_recipes(file.label, self.name)  # From earlier runs, and not yet rerun.
        self._cases_left = plan.cases
        self._awaited: defaultdict[WorkerGroup, dict[int, Recipe]] = defaultdict(dict)  # Cases owed a background check.
        self._has_resumed = False
        self._losses = 0  # Of workers, in a row.
        self._is_backed_off = False
        self._cards_broken = 0
        self._earlier: list[Deduplicator] = []  # Of the file as it was before each edit.
        self._lock = threading.RLock()  # Held while its failures are investigated, so that each is only once.

    @property
    def wants_a_batch(self) -> bool:
        return not self.ended_by and self._cases_left > 0

    @property
    def is_occupied(self) -> bool:
        """Whether a second worker group would only wait for the first."""
        return not self._has_resumed or self.dedup.is_investigating

    @property
    def coverage(self) -> int:
        return len(self.knowledge.coverage)

    def is_owed_a_batch(self, needs_a_case: bool) -> bool:
        """However little is left of the budget."""
        return not self.ended_by and (self.dedup.has_work_left or (needs_a_case and not self.batches))

    def findings(self) -> list[Finding]:
        found = (finding for dedup in (*self._earlier, self.dedup) for finding in dedup.findings())
        return list({finding.id: finding for finding in found}.values())

    def renew(self, snapshot: Snapshot, description: Description | None, charge: float) -> None:
        """Starts on the file's new source, with the cases that were kept for the old."""
        self.error, self.ended_by = None, "" if description else "an edit that removed it"
        if description:
            self.outline, self.charge = description.outline, charge
            self._earlier += [self.dedup] * bool(self.dedup.findings())
            self.dedup = Deduplicator(self.recorder, self.file, snapshot, self.name, self.outline)
            self._inherited = self._kept()
            self.knowledge = Knowledge(description.landmarks)
            self.tally.refused.clear()
            self._awaited.clear()
            self._has_resumed, self._losses = False, 0

    def release(self, cases: int) -> None:
        """Takes back a batch whose worker group was lost."""
        self._cases_left += cases
        if not self.error:  # A target with no batch counts as not reached, which would hide its error.
            self.batches -= 1

    def reserve(self) -> int:
        """The number of cases for a batch, which no other thread will be given."""
        cases = int(min(max(self.tally.attempts, _FIRST_BATCH_CASES), _LARGEST_BATCH_CASES, self._cases_left))
        self._cases_left -= cases
        self.batches += 1
        return cases

    def prepare(self, group: WorkerGroup) -> None:
        """What comes before a batch, off the clock: the known findings, and investigations that were cut short."""
        load(group.main, self.file)
        with self._lock:
            if not self._has_resumed:
                for _, fault, case in self.dedup.resume(Runner(group, self.address)):
                    self.tally.cells[dtypes_of(case, self.outline)].count({fault.kind})
                self._has_resumed = True
            if self.dedup.has_work_left:
                self.dedup.finish_interrupted(Runner(group, self.address))

    def search(self, group: WorkerGroup, cases: int, seconds: float) -> tuple[BatchReport, float]:
        """One batch, and how long it took."""
        if not cases:
            return BatchReport(), 0
        with self._lock:
            batch = self._turn(cases, seconds)
            del self._inherited[:cases]  # Or every worker group would run the same ones.
            timeout = group.main.limits.case_seconds / KNOWN_HANG_SPEEDUP if self.dedup.has_timed_out else None
        started, report = time.monotonic(), BatchReport()
        try:
            report = run_batch(group.main, batch, self.outline, timeout)
        finally:
            self._inherited[:0] = batch.inherited[report.inherited_used :]
        return report, time.monotonic() - started

    def check_card(self, group: WorkerGroup) -> None:
        """After a batch with failures. Raises SetAside if the card is broken, so that no kernel gets the blame."""
        try:
            check_health(group)
        except Unhealthy as loss:
            self._cards_broken += 1
            if self._cards_broken == _MOST_CARDS_BROKEN:
                self._fail(f"{_MOST_CARDS_BROKEN} cards broke while they ran it, so it gets no other")
                self.recorder.note(f"error: {self.error}")
            raise Unhealthy(f"{loss}. It had last run {self.label}") from None
        except (Stopped, Lost):
            pass  # The failures are stored first, and the next request raises it again.

    def absorb(self, group: WorkerGroup, report: BatchReport, reserved: int, seconds: float) -> None:
        unused = reserved - report.tally.attempts
        with self._lock:
            self._cases_left += unused
            self._back_off(report, seconds)
            self._remark_on(report.tally)
            self.tally.add(report.tally)
            self.seconds += seconds
            learnt, knowledge = report.learnt, self.knowledge
            self.charge += seconds / (_FAVOUR if len(learnt.kept) > learnt.variants else 1)
            if learnt.kept:
                coverage = knowledge.coverage | learnt.coverage if len(knowledge.coverage) < _MOST_COVERAGE else set()
                kept = [*knowledge.kept, *learnt.kept][-MOST_KEPT_CASES:]
                self.knowledge = Knowledge(learnt.landmarks, coverage, kept, knowledge.variants + learnt.variants)
            awaited = self._awaited[group] | report.awaited
            self._awaited[group] = {seed: recipe for seed, recipe in awaited.items() if seed not in report.answered}
            self.dedup.enter(Runner(group, self.address), report, self.seconds)
            if is_hopeless(self.tally):
                self.ended_by = "no case could be run"
            self._save(with_kept=bool(learnt.kept))

    def _remark_on(self, batch: Tally) -> None:
        for caveat in sorted(batch.caveats - self.tally.caveats):
            self.recorder.note(f"warning: {self.label}: {caveat}")
        # A library's generic kernels may have the same names as its Ascend ones.
        for module in sorted(batch.modules - self.tally.modules):
            if "." in module and not module.endswith(f".{self.file.path.stem}"):
                self.recorder.note(f"{self.label} launches kernels from {module}")

    def _back_off(self, report: BatchReport, seconds: float) -> None:
        self._losses = self._losses + 1 if report.fatal else 0
        if self._losses:
            self.charge += (seconds + _RESTART_SECONDS) * (2 ** min(self._losses - 1, _MOST_DOUBLINGS) - 1)
        if self._losses == _LOSSES_WORTH_A_WORD and not self._is_backed_off:
            self._is_backed_off = True
            self.recorder.note(f"{self.label} keeps costing its worker, so other targets come first")

    def settle(self, group: WorkerGroup, deadline: float) -> None:
        """Takes in the background checks that this worker group's worker still owes."""
        if self._awaited[group]:
            load(group.main, self.file)
            with suppress(Died):  # The checks stay owed, and the run says so.
                self.absorb(group, group.main.ask(AwaitChecks(self.address, self._awaited[group], deadline)), 0, 0)

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        """A broken target ends its own search, and the others go on."""
        try:
            yield
        except TargetError as error:
            self._fail(str(error))
            self.recorder.note(f"error: {self.error}")

    def _fail(self, error: str) -> None:
        self.error, self.ended_by = f"{self.file.label}: target '{self.name}': {error}", "an error"

    def finish(self, ended_by: str, must_have_run: bool) -> None:
        had_all_its_cases = self._cases_left <= 0
        if must_have_run and not self.error and (lack := shortfall(self.tally, self.findings(), had_all_its_cases)):
            self._fail(lack)
        self.ended_by = self.ended_by or ("--cases" if had_all_its_cases and must_have_run else ended_by)
        self._save(with_kept=False)

    def result(self) -> TargetResult:
        tally = self.tally
        return TargetResult(
            self.name,
            self.file.label,
            tally.cases,
            tally.elements,
            tally.judged_share,
            round(self.seconds, 2),
            dict(tally.rejected),
            dict(tally.skipped),
            sum(map(len, self._awaited.values())),
            sorted(tally.kernels),
            dict(tally.cells),
            self.ended_by,
            self.error,
        )

    def _save(self, with_kept: bool) -> None:
        self.recorder.corpus.save_progress(self.recorder.run, self.result(), self._kept() if with_kept else [])

    def _kept(self) -> list[Recipe]:
        return [*self._inherited, *self.knowledge.kept][-MOST_KEPT_CASES:]

    def _turn(self, cases: int, seconds: float) -> Batch:
        return Batch(
            self.address,
            self._rng.getrandbits(64),
            cases,
            seconds,
            deepcopy(self.tally),
            self.knowledge,
            self.dedup.hits.copy(),
            self._inherited[:cases],
            self.dedup.transparent,
        )
