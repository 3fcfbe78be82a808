"""The job of `npufuzz compiler`: each batch generates one kernel and runs it."""

import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fuzzer.corpus.records import GENERATED, Ending, Finding
from fuzzer.corpus.store import Corpus
from fuzzer.engine.common.generated import Draw, Try
from fuzzer.engine.common.kernel_symptoms import KernelSymptom, failure_in
from fuzzer.engine.common.messages import BatchReport, Outcome, Sampling, Tally
from fuzzer.engine.compiler.dedup import TREE, KernelDeduplicator
from fuzzer.engine.compiler.reduce import KernelRunner, OutOfTime, Reduction, attempt
from fuzzer.engine.pool.group import Lost, WorkerGroup, outside_any_case
from fuzzer.engine.pool.process import Died
from fuzzer.engine.run.job import Job, JobSet
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.recorder import Recorder
from fuzzer.errors import BackendUnavailable, CorpusError, TargetError
from fuzzer.generator.case import KernelCase
from fuzzer.generator.drawing import Drawn
from fuzzer.generator.find_traits import traits
from fuzzer.generator.reducing.reducer import Candidate, if_valid
from fuzzer.generator.rendering import KERNEL, line_count
from fuzzer.generator.saving import restored
from fuzzer.generator.target_file import case_of
from fuzzer.generator.tree import Invalid
from fuzzer.generator.vetting import TARGET

# Reducing is outside --time until it has taken as long, and at least these seconds. One in progress gets them again.
OVERTIME = 10
_MOST_LOSSES = 3
_BATCHES_PER_SAVE = 8


@dataclass
class KernelReport(BatchReport):
    drawn: Drawn | None = None
    outcomes: list[Outcome] = field(default_factory=list)


class GeneratedJobSet(JobSet):
    unit = "kernel"

    def __init__(self, folder: Path) -> None:
        """`folder` is for the files of reduced kernels."""
        super().__init__()
        self._folder = folder
        self.lines: Counter[int] = Counter()
        self.totals = {"inputs": 0, "reducing_seconds": 0.0}

    def load(self, group: WorkerGroup, corpus: Corpus) -> str:
        return "the compiler"

    def start(self, recorder: Recorder, plan: Plan) -> None:
        self.jobs.append(GeneratedJob(recorder, plan, self._folder, self.lines, self.totals))

    def spent(self, clock_seconds: float) -> float:
        """The mean for each group, so that one group's reducing costs the others nothing."""
        return sum(job.seconds if job.wants_a_batch else max(job.seconds, clock_seconds) for job in self.jobs)

    def figures(self) -> dict[str, object]:
        lines = statistics.median(self.lines.elements()) if self.lines else 0
        return {"programs": {"median_lines": lines, **{name: round(total, 2) for name, total in self.totals.items()}}}


class GeneratedJob(Job[KernelReport]):
    def __init__(
        self, recorder: Recorder, plan: Plan, folder: Path, lines: Counter[int], totals: dict[str, float]
    ) -> None:
        super().__init__(recorder, plan, GENERATED, TARGET)
        self._folder, self._lines, self._totals = folder, lines, totals
        self.dedup, self.tally.kernels = KernelDeduplicator(recorder), {KERNEL}
        self._unfinished, self._deadline, self._drawn = reversed(self.dedup.unfinished()), math.inf, 0
        self._losses: dict[WorkerGroup, int] = {}  # In a row.

    @property
    def is_investigating(self) -> bool:
        return bool(self.dedup.reductions)

    @property
    def wants_a_batch(self) -> bool:
        return super().wants_a_batch and time.monotonic() < self._deadline

    @property
    def _may_reduce_more(self) -> bool:
        return time.monotonic() < self._deadline and not (self.plan.fail_fast and self.has_alarmed)

    def count(self, tally: Tally, reserved: int, seconds: float) -> None:
        super().count(tally, reserved, seconds / len(self._losses))

    def prepare(self, group: WorkerGroup) -> None:
        if group not in self._losses:
            try:
                group.main.ask(Draw(0, is_ascend=False, avoided=[]))  # The first takes seconds, which are set-up.
            except Died as death:
                raise Lost(f"a worker died between kernels: {death.cause}") from None
            self._losses[group], seconds = 0, self.plan.seconds
            self._deadline = min(self._deadline, time.monotonic() + seconds + max(seconds, OVERTIME))
        while self._may_reduce_more and (finding := next(self._unfinished, None)):
            self._take_up(group, finding)

    def search(self, group: WorkerGroup, cases: int, seconds: float) -> KernelReport:
        with self._lock:
            self._drawn = number = self._drawn + 1
        rng, backend = random.Random(f"{self.plan.seed} {number}"), self.recorder.settings.spec
        is_ascend = "triton-ascend" in self.recorder.environment
        try:
            with outside_any_case():
                drawn = group.main.ask(Draw(rng.getrandbits(64), is_ascend, self.dedup.steering.avoided(rng)))
            outcomes = attempt(group, Try(drawn.kernel, [each for _, each in drawn.runs], backend.samples_last_stage))
        except TargetError as error:  # The worker died outside any launch.
            self._losses[group] += 1
            if self._losses[group] == _MOST_LOSSES:
                raise Lost(f"a worker was lost {_MOST_LOSSES} times in a row: {error}") from None
            return KernelReport(Tally(skipped=Counter([str(error)])))
        self._losses[group] = 0
        self._count_last_stage(number, outcomes)
        return KernelReport(self._tally(drawn, outcomes), drawn=drawn, outcomes=outcomes)

    def investigate(self, group: WorkerGroup, report: KernelReport, seconds: float) -> None:
        if self.batches % _BATCHES_PER_SAVE == 1:
            self.save([])
        if not (drawn := report.drawn):
            return
        last = report.outcomes[-1]
        tried = [(run, failure_in(outcome)) for run, outcome in zip(drawn.runs, report.outcomes, strict=False)]
        # Only a stray read lets a kernel go on to its next input, so the last failure is the gravest.
        (inputs, evaluation), failure = next((each for each in reversed(tried) if each[1]), tried[0])
        if not (last.skipped or (failure and failure.manner != KernelSymptom.BAD_READ)):
            self.dedup.steering.note_pass(drawn.traits)
        if failure:
            case = KernelCase(drawn.kernel, inputs)
            seen = if_valid(case) or Candidate(case, evaluation, traits(drawn.kernel, evaluation.facts))
            with self._reducing(group) as runner:
                self.dedup.enter(Reduction(runner, seen, failure))

    def finish(self, cut_short: Ending | None) -> None:
        if self.tally.skipped and not (self.tally.cases or self.error or self.findings()):
            self.fail(f"no kernel was run: {next(iter(self.tally.skipped))}")
        super().finish(cut_short)

    def _tally(self, drawn: Drawn, outcomes: list[Outcome]) -> Tally:
        if reason := outcomes[-1].skipped:
            return Tally(skipped=Counter([reason]))
        elements = sum(case_of(evaluation.arguments).elements for _, evaluation in drawn.runs[: len(outcomes)])
        tally = Tally(1, elements, sum(each.outputs for each in outcomes), sum(each.judged for each in outcomes))
        tally.cells["any"].count({fault.kind for outcome in outcomes for fault in outcome.faults})
        with self._lock:
            self._lines[line_count(drawn.kernel)] += 1
            self._totals["inputs"] += len(outcomes)
        return tally

    def _count_last_stage(self, number: int, outcomes: list[Outcome]) -> None:
        """Of the kernels that the front end gets right."""
        if obstacles := [each.obstacle for each in outcomes if each.obstacle is not None]:
            cases, reasons = obstacles.count(""), Counter(filter(None, obstacles))
            with self._lock:
                self.sampling.add(Sampling({number}, {number} if cases else set(), cases, 0, reasons))

    def _take_up(self, group: WorkerGroup, finding: Finding) -> None:
        """A failure that an earlier run left unreduced. If it no longer fails so, it stays as it is."""
        with self._reducing(group) as runner:
            try:
                case = restored(self.recorder.corpus.reproducer(finding.id).fault.artifacts.get(TREE, ""))
                if reduction := Reduction.of_stored(runner, case, finding):
                    self.dedup.enter(reduction, finding.id)
            except (Invalid, TargetError, CorpusError) as error:
                self.recorder.observer.note(f"{finding.id} stays unreduced: {error}")

    @contextmanager
    def _reducing(self, group: WorkerGroup) -> Iterator[KernelRunner]:
        started = time.monotonic()
        try:
            yield KernelRunner(group, self._folder, self._deadline + OVERTIME)
        except OutOfTime:
            pass
        except TargetError as error:  # The worker died outside any launch. The failure stays stored.
            self.recorder.observer.note(f"warning: a failure stays unreduced: {error}")
        except (Lost, BackendUnavailable):
            self._unfinished = reversed(self.dedup.unfinished())  # For another group.
            raise
        with self._lock:
            self._totals["reducing_seconds"] += (time.monotonic() - started) / len(self._losses)
