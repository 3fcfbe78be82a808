"""A run of `npufuzz compiler`: each crew, from a thread of its own, draws programs and tries them."""

import math
import random
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fuzzer.backends.seam import CARD_BACKENDS
from fuzzer.corpus.records import GENERATED, Finding, Sample, TargetResult
from fuzzer.corpus.runs import MOST_SAMPLES
from fuzzer.corpus.store import Corpus
from fuzzer.engine.books import Books, our_versions
from fuzzer.engine.checkup import examine
from fuzzer.engine.compiler.casebook import Casebook
from fuzzer.engine.compiler.inquiry import attempt
from fuzzer.engine.compiler.requests import Draw, Try
from fuzzer.engine.compiler.symptoms import READ_OUTSIDE, failure_in
from fuzzer.engine.lab import Crew, Lost, outside_any_case
from fuzzer.engine.messages import Outcome, Tally
from fuzzer.engine.plan import Observer, Plan
from fuzzer.engine.supervisor import Died, Stopped
from fuzzer.engine.workforce import Workforce
from fuzzer.errors import BackendUnavailable, TargetError
from fuzzer.faults import Kind
from fuzzer.programs.drawing import Drawn
from fuzzer.programs.edits import Specimen
from fuzzer.programs.rendering import KERNEL, line_count
from fuzzer.programs.target_file import case_of
from fuzzer.programs.vetting import TARGET

# The vendor's later passes take several times as long as all the rest, so on the emulator they see one program in:
LATER_PASSES_EVERY = 25
_MOST_LOSSES = 3


@dataclass(frozen=True)
class HuntResult:
    backend: str
    seed: int
    targets: list[TargetResult]  # One, whose cases are the programs.
    findings: list[Finding]
    programs: dict[str, float]


class Hunt:
    def __init__(
        self, plan: Plan, workforce: Workforce, corpus: Corpus, observer: Observer, stop: threading.Event, folder: Path
    ) -> None:
        """`folder` is for the files of reduced programs."""
        self.plan, self.workforce, self.corpus, self.observer, self.stop = plan, workforce, corpus, observer, stop
        self.tally = Tally()
        self.casebook: Casebook | None = None
        self._folder, self._lock = folder, threading.Lock()
        self._lines: Counter[int] = Counter()
        self._begun = self._inputs = 0
        self._crews = workforce.recruits()
        self._searching = self._reducing = 0.0  # Seconds, for each crew on average.
        self._started = self._next_sample = time.monotonic()

    def status(self) -> str:
        if not self.casebook:
            return "Starting workers"
        budget = f" of {self.plan.seconds:.0f}" if self.plan.seconds < math.inf else ""
        rate = self.tally.cases / self._searching if self._searching else 0
        found = f"{len(self.casebook.hits)} found{'; reducing a program' * bool(self.casebook.inquiries)}"
        return f"{self._searching:.0f}{budget} s: {self.tally.cases:,} programs, {rate:.1f} a second, {found}"

    def run(self) -> HuntResult:
        with suppress(Stopped):
            self.casebook = casebook = self._open()
            with ThreadPoolExecutor(len(self._crews)) as pool:
                losses = list(pool.map(lambda crew: self._drive(crew, casebook), self._crews))
            self._save(casebook)
            self.corpus.finish_run(casebook.books.run)
            if all(losses):
                raise BackendUnavailable(f"no worker is left: {losses[-1]}")
        lines = statistics.median(self._lines.elements()) if self._lines else 0
        figures = {"median_lines": lines, "inputs": self._inputs, "reducing_seconds": round(self._reducing, 2)}
        findings = self.casebook.findings() if self.casebook else []
        return HuntResult(self.workforce.settings.name, self.plan.seed, [self._result()], findings, figures)

    def _open(self) -> Casebook:
        settings, observer = self.workforce.settings, self.observer
        environment = {**our_versions(), **self._crews[0].main.environment()}
        run = self.corpus.start_run(settings.name, self.plan.seed, environment)
        observer.note(f"Fuzzing the compiler on {environment.get('device')}, with seed {self.plan.seed}")
        books = Books(self.corpus, run, settings.name, 1, environment, observer.found, observer.note)
        return Casebook(books, self._folder, settings.soc)

    def _drive(self, crew: Crew, casebook: Casebook) -> str:
        """Returns why the crew was lost, if it was."""
        try:
            examine(crew)
            crew.main.ask(Draw(0, is_ascend=False, avoided=[]))  # The first takes seconds, which are set-up.
            losses = 0
            while (number := self._next_program()) is not None:
                try:
                    self._take_turn(crew, casebook, number)
                    losses = 0
                except TargetError as error:  # The worker died outside any launch.
                    self.tally.skipped[str(error)] += 1
                    if (losses := losses + 1) == _MOST_LOSSES:
                        raise Lost(f"a worker was lost {losses} times in a row: {error}") from None
        except Stopped:
            pass
        except (Lost, BackendUnavailable, Died) as loss:
            self.observer.note(f"warning: {loss}")
            return str(loss)
        except BaseException:
            self.stop.set()
            raise
        return ""

    def _next_program(self) -> int | None:
        with self._lock:
            if self._begun >= self.plan.cases or self._searching >= self.plan.seconds:
                return None
            self._begun += 1
            return self._begun

    def _take_turn(self, crew: Crew, casebook: Casebook, number: int) -> None:
        started, rng, books = time.monotonic(), random.Random(f"{self.plan.seed} {number}"), casebook.books
        with outside_any_case():
            drawn = crew.main.ask(
                Draw(rng.getrandbits(64), "triton-ascend" in books.environment, casebook.causes.avoided(rng))
            )
        later_passes = books.backend not in CARD_BACKENDS and number % LATER_PASSES_EVERY == 0
        outcomes = attempt(crew, Try(drawn.program, [each for _, each in drawn.runs], later_passes))
        tried = time.monotonic()
        with self._lock:
            self._count(drawn, outcomes)
            self._searching += (tried - started) / len(self._crews)
        self._file(crew, casebook, drawn, outcomes, later_passes)
        with self._lock:
            self._reducing += (time.monotonic() - tried) / len(self._crews)
            if time.monotonic() > self._next_sample:
                self._save(casebook)

    def _file(self, crew: Crew, casebook: Casebook, drawn: Drawn, outcomes: list[Outcome], later_passes: bool) -> None:
        tried = [(inputs, failure_in(outcome)) for (inputs, _), outcome in zip(drawn.runs, outcomes, strict=False)]
        # Only a stray read lets a program go on to its next input, so the last failure is the gravest.
        inputs, failure = next((each for each in reversed(tried) if each[1]), tried[0])
        if not (outcomes[-1].skipped or (failure and failure.symptom != READ_OUTSIDE)):
            casebook.causes.note_pass(drawn.traits)
        if failure:
            is_late = later_passes and failure.fault.kind is Kind.COMPILE_ERROR and outcomes[-1].outputs > 0
            casebook.enter(crew, Specimen(drawn.program, inputs), failure, is_late)

    def _count(self, drawn: Drawn, outcomes: list[Outcome]) -> None:
        tally = self.tally
        if reason := outcomes[-1].skipped:
            tally.skipped[reason] += 1
            return
        tally.cases += 1
        self._lines[line_count(drawn.program)] += 1
        for (_, evaluation), outcome in zip(drawn.runs, outcomes, strict=False):
            self._inputs += 1
            tally.elements += case_of(evaluation.arguments).elements
            tally.outputs, tally.judged = tally.outputs + outcome.outputs, tally.judged + outcome.judged
        tally.cells["any"].count({fault.kind for outcome in outcomes for fault in outcome.faults})

    def _save(self, casebook: Casebook) -> None:
        seconds, run = time.monotonic() - self._started, casebook.books.run
        self._next_sample = time.monotonic() + max(1, seconds / MOST_SAMPLES * 4)
        self.corpus.save_progress(run, self._result(), [])
        self.corpus.add_sample(run, Sample(round(seconds, 2), self.tally.cases, 0, len(casebook.hits)))

    def _result(self) -> TargetResult:
        tally = self.tally
        ended_by = "an interrupt" if self.stop.is_set() else "--cases" if self._begun >= self.plan.cases else "--time"
        return TargetResult(
            TARGET,
            GENERATED,
            tally.cases,
            tally.elements,
            tally.judged_share,
            round(self._searching, 2),
            rejected={},
            skipped=dict(tally.skipped),
            unchecked=0,
            kernels=[KERNEL],
            dtypes=dict(tally.cells),
            ended_by=ended_by,
            error=None,
        )
