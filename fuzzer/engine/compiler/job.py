"""The job of `npufuzz compiler`: each batch generates one kernel and runs it."""

import math
import random
import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fuzzer.backends.interface import CARD_BACKENDS
from fuzzer.corpus.records import GENERATED, Finding, TargetResult
from fuzzer.corpus.store import Corpus
from fuzzer.engine.common.generated import Draw, Try
from fuzzer.engine.common.messages import Outcome, Tally
from fuzzer.engine.common.signatures import READ_OUTSIDE, failure_in
from fuzzer.engine.compiler.dedup import TREE, KernelDeduplicator
from fuzzer.engine.compiler.reduce import KernelRunner, OutOfTime, Reduction, attempt
from fuzzer.engine.pool.group import Lost, WorkerGroup, check_health, outside_any_case
from fuzzer.engine.pool.pools import Pool, Staff
from fuzzer.engine.pool.process import Died, Stopped
from fuzzer.engine.run.plan import Observer, Plan
from fuzzer.engine.run.recorder import Recorder, Sampler
from fuzzer.errors import CorpusError, TargetError
from fuzzer.faults import Kind
from fuzzer.generator.case import KernelCase
from fuzzer.generator.drawing import Drawn
from fuzzer.generator.reducing.reducer import Candidate, if_valid
from fuzzer.generator.rendering import KERNEL, line_count
from fuzzer.generator.saving import restored
from fuzzer.generator.survey import traits
from fuzzer.generator.target_file import case_of
from fuzzer.generator.tree import Invalid
from fuzzer.generator.vetting import TARGET

# Reducing is outside --time until it has taken as long, and at least these seconds. One in progress gets them again.
OVERTIME = 10
# The vendor's later passes take several times as long as all the rest, so on the emulator they see one kernel in:
LATER_PASSES_EVERY = 25
_MOST_LOSSES = 3


class Score:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.tally = plan, Tally()
        self.begun = 0  # Programs.
        self.searching = self.reducing = 0.0  # Seconds, for each worker group on average.
        self.closing = math.inf
        self._lines: Counter[int] = Counter()
        self._inputs = 0

    def start_clock(self) -> None:
        self.closing = min(self.closing, time.monotonic() + self.plan.seconds + max(self.plan.seconds, OVERTIME))

    @property
    def has_time(self) -> bool:
        return self.searching < self.plan.seconds and time.monotonic() < self.closing

    def count(self, drawn: Drawn, outcomes: list[Outcome]) -> None:
        tally = self.tally
        if reason := outcomes[-1].skipped:
            tally.skipped[reason] += 1
            return
        tally.cases += 1
        self._lines[line_count(drawn.kernel)] += 1
        for (_, evaluation), outcome in zip(drawn.runs, outcomes, strict=False):
            self._inputs += 1
            tally.elements += case_of(evaluation.arguments).elements
            tally.outputs, tally.judged = tally.outputs + outcome.outputs, tally.judged + outcome.judged
        tally.cells["any"].count({fault.kind for outcome in outcomes for fault in outcome.faults})

    def figures(self) -> dict[str, float]:
        lines = statistics.median(self._lines.elements()) if self._lines else 0
        return {"median_lines": lines, "inputs": self._inputs, "reducing_seconds": round(self.reducing, 2)}

    def result(self, is_interrupted: bool) -> TargetResult:
        tally = self.tally
        return TargetResult(
            *(TARGET, GENERATED, tally.cases, tally.elements, tally.judged_share, round(self.searching, 2)),
            rejected={},
            skipped=dict(tally.skipped),
            unchecked=0,
            kernels=[KERNEL],
            dtypes=dict(tally.cells),
            ended_by="an interrupt" if is_interrupted else "--cases" if self.begun >= self.plan.cases else "--time",
            error=None,
        )


@dataclass(frozen=True)
class HuntResult:
    backend: str
    seed: int
    targets: list[TargetResult]  # One, whose cases are the kernels.
    findings: list[Finding]
    programs: dict[str, float]


class Hunt:
    def __init__(
        self, plan: Plan, pool: Pool, corpus: Corpus, observer: Observer, stop: threading.Event, folder: Path
    ) -> None:
        """`folder` is for the files of reduced kernels."""
        self.plan, self.pool, self.corpus, self.observer, self.stop = plan, pool, corpus, observer, stop
        self.score = Score(plan)
        self.dedup: KernelDeduplicator | None = None
        self._folder, self._lock = folder, threading.Lock()
        self._staff, self._sampler = Staff(pool, stop, observer.note), Sampler()
        self._unfinished: list[Finding] = []

    def status(self) -> str:
        if not self.dedup:
            return "Starting workers"
        seconds, kernels = self.score.searching, self.score.tally.cases
        budget = f" of {self.plan.seconds:.0f}" if self.plan.seconds < math.inf else ""
        rate = kernels / seconds if seconds else 0
        found = f"{len(self.dedup.hits)} found{'; reducing a kernel' * bool(self.dedup.reductions)}"
        return f"{seconds + self.score.reducing:.0f}{budget} s: {kernels:,} programs, {rate:.1f} a second, {found}"

    def run(self) -> HuntResult:
        with suppress(Stopped):
            groups, observer = self._staff.recruit(), self.observer
            recorder = Recorder.open(
                self.corpus, groups[0].main, self.plan.seed, observer.found, observer.note, "the compiler"
            )
            self.dedup = dedup = KernelDeduplicator(recorder, self.pool.settings.soc)
            self._unfinished = dedup.unfinished()
            with ThreadPoolExecutor(len(groups)) as threads:
                list(threads.map(lambda group: self._drive(group, dedup), groups))
            self._save(dedup)
            self.corpus.finish_run(recorder.run)
            if not self._staff.groups:
                raise self._staff.none_left()
        findings, result = self.dedup.findings() if self.dedup else [], self.score.result(self.stop.is_set())
        return HuntResult(self.pool.settings.name, self.plan.seed, [result], findings, self.score.figures())

    def _drive(self, group: WorkerGroup, dedup: KernelDeduplicator) -> None:
        with self._staff.at_work(group):
            try:
                check_health(group)
                group.main.ask(Draw(0, is_ascend=False, avoided=[]))  # The first takes seconds, which are set-up.
                self.score.start_clock()
                while finding := self._next_unfinished():
                    self._take_up(group, dedup, finding)
                self._search(group, dedup)
            except Died as death:
                raise Lost(f"a worker died between kernels: {death.cause}") from None

    def _next_unfinished(self) -> Finding | None:
        with self._lock:
            return self._unfinished.pop() if self._unfinished and self.score.has_time else None

    def _take_up(self, group: WorkerGroup, dedup: KernelDeduplicator, finding: Finding) -> None:
        """A failure that an earlier run left unreduced. If it no longer fails so, it stays as it is."""
        with self._reducing(group) as runner:
            try:
                case = restored(self.corpus.reproducer(finding.id).fault.artifacts.get(TREE, ""))
                if reduction := Reduction.of_stored(runner, case, finding):
                    dedup.enter(reduction, finding.id)
            except (Invalid, TargetError, CorpusError) as error:
                self.observer.note(f"{finding.id} stays unreduced: {error}")

    def _search(self, group: WorkerGroup, dedup: KernelDeduplicator) -> None:
        losses = 0
        while number := self._next_program():
            try:
                self._take_turn(group, dedup, number)
                losses = 0
            except TargetError as error:  # The worker died outside any launch.
                self.score.tally.skipped[str(error)] += 1
                if (losses := losses + 1) == _MOST_LOSSES:
                    raise Lost(f"a worker was lost {losses} times in a row: {error}") from None

    def _next_program(self) -> int | None:
        with self._lock:
            if self.score.begun >= self.plan.cases or (self.score.begun and not self.score.has_time):
                return None
            self.score.begun += 1
            return self.score.begun

    def _take_turn(self, group: WorkerGroup, dedup: KernelDeduplicator, number: int) -> None:
        started, rng, recorder = time.monotonic(), random.Random(f"{self.plan.seed} {number}"), dedup.recorder
        with outside_any_case():
            drawn = group.main.ask(
                Draw(rng.getrandbits(64), "triton-ascend" in recorder.environment, dedup.steering.avoided(rng))
            )
        later_passes = recorder.backend not in CARD_BACKENDS and number % LATER_PASSES_EVERY == 0
        outcomes = attempt(group, Try(drawn.kernel, [each for _, each in drawn.runs], later_passes))
        with self._lock:
            self.score.count(drawn, outcomes)
            self.score.searching += (time.monotonic() - started) / len(self._staff.groups)
        self._file(group, dedup, drawn, outcomes, later_passes)
        with self._lock:
            if self._sampler.is_due:
                self._save(dedup)

    def _file(
        self, group: WorkerGroup, dedup: KernelDeduplicator, drawn: Drawn, outcomes: list[Outcome], later_passes: bool
    ) -> None:
        tried = [(run, failure_in(outcome)) for run, outcome in zip(drawn.runs, outcomes, strict=False)]
        # Only a stray read lets a kernel go on to its next input, so the last failure is the gravest.
        (inputs, evaluation), failure = next((each for each in reversed(tried) if each[1]), tried[0])
        if not (outcomes[-1].skipped or (failure and failure.symptom != READ_OUTSIDE)):
            dedup.steering.note_pass(drawn.traits)
        if failure:
            is_late = later_passes and failure.fault.kind is Kind.COMPILE_ERROR and outcomes[-1].outputs > 0
            case = KernelCase(drawn.kernel, inputs)
            seen = if_valid(case) or Candidate(case, evaluation, traits(drawn.kernel, evaluation.facts))
            with self._reducing(group) as runner:
                dedup.enter(Reduction(runner, seen, failure, is_late))

    @contextmanager
    def _reducing(self, group: WorkerGroup) -> Iterator[KernelRunner]:
        started = time.monotonic()
        with suppress(OutOfTime):
            yield KernelRunner(group, self._folder, self.score.closing + OVERTIME)
        with self._lock:
            self.score.reducing += (time.monotonic() - started) / len(self._staff.groups)

    def _save(self, dedup: KernelDeduplicator) -> None:
        self.corpus.save_progress(dedup.recorder.run, self.score.result(self.stop.is_set()), [])
        self._sampler.take(dedup.recorder, self.score.tally.cases, 0, len(dedup.hits))
