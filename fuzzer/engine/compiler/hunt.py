"""A run of `npufuzz compiler`: each crew, from a thread of its own, draws programs and tries them."""

import math
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fuzzer.backends.seam import CARD_BACKENDS
from fuzzer.corpus.records import Finding, TargetResult
from fuzzer.corpus.store import Corpus
from fuzzer.engine.books import Books, Sampler
from fuzzer.engine.checkup import examine
from fuzzer.engine.compiler.casebook import Casebook
from fuzzer.engine.compiler.desk import Desk, Overdue, attempt
from fuzzer.engine.compiler.filing import TREE
from fuzzer.engine.compiler.inquiry import Inquiry
from fuzzer.engine.compiler.requests import Draw, Try
from fuzzer.engine.compiler.score import OVERTIME, Score
from fuzzer.engine.compiler.symptoms import READ_OUTSIDE, failure_in
from fuzzer.engine.lab import Crew, Lost, outside_any_case
from fuzzer.engine.messages import Outcome
from fuzzer.engine.plan import Observer, Plan
from fuzzer.engine.staff import Staff
from fuzzer.engine.supervisor import Died, Stopped
from fuzzer.engine.workforce import Workforce
from fuzzer.errors import CorpusError, TargetError
from fuzzer.faults import Kind
from fuzzer.programs.drawing import Drawn
from fuzzer.programs.reducing.reducer import Candidate, if_valid
from fuzzer.programs.saving import restored
from fuzzer.programs.specimen import Specimen
from fuzzer.programs.survey import traits
from fuzzer.programs.tree import Invalid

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
        self.score = Score(plan)
        self.casebook: Casebook | None = None
        self._folder, self._lock = folder, threading.Lock()
        self._staff, self._sampler = Staff(workforce, stop, observer.note), Sampler()
        self._unfinished: list[Finding] = []

    def status(self) -> str:
        if not self.casebook:
            return "Starting workers"
        seconds, programs = self.score.searching, self.score.tally.cases
        budget = f" of {self.plan.seconds:.0f}" if self.plan.seconds < math.inf else ""
        rate = programs / seconds if seconds else 0
        found = f"{len(self.casebook.hits)} found{'; reducing a program' * bool(self.casebook.inquiries)}"
        return f"{seconds + self.score.reducing:.0f}{budget} s: {programs:,} programs, {rate:.1f} a second, {found}"

    def run(self) -> HuntResult:
        with suppress(Stopped):
            crews, observer = self._staff.recruit(), self.observer
            books = Books.open(
                self.corpus, crews[0].main, self.plan.seed, observer.found, observer.note, "the compiler"
            )
            self.casebook = casebook = Casebook(books, self.workforce.settings.soc)
            self._unfinished = casebook.unfinished()
            with ThreadPoolExecutor(len(crews)) as pool:
                list(pool.map(lambda crew: self._drive(crew, casebook), crews))
            self._save(casebook)
            self.corpus.finish_run(books.run)
            if not self._staff.crews:
                raise self._staff.none_left()
        findings, result = self.casebook.findings() if self.casebook else [], self.score.result(self.stop.is_set())
        return HuntResult(self.workforce.settings.name, self.plan.seed, [result], findings, self.score.figures())

    def _drive(self, crew: Crew, casebook: Casebook) -> None:
        with self._staff.at_work(crew):
            try:
                examine(crew)
                crew.main.ask(Draw(0, is_ascend=False, avoided=[]))  # The first takes seconds, which are set-up.
                self.score.start_clock()
                while finding := self._next_unfinished():
                    self._take_up(crew, casebook, finding)
                self._search(crew, casebook)
            except Died as death:
                raise Lost(f"a worker died between programs: {death.cause}") from None

    def _next_unfinished(self) -> Finding | None:
        with self._lock:
            return self._unfinished.pop() if self._unfinished and self.score.has_time else None

    def _take_up(self, crew: Crew, casebook: Casebook, finding: Finding) -> None:
        """A failure that an earlier run left unreduced. If it no longer fails so, it stays as it is."""
        with self._reducing(crew) as desk:
            try:
                specimen = restored(self.corpus.reproducer(finding.id).fault.artifacts.get(TREE, ""))
                if inquiry := Inquiry.of_stored(desk, specimen, finding):
                    casebook.enter(inquiry, finding.id)
            except (Invalid, TargetError, CorpusError) as error:
                self.observer.note(f"{finding.id} stays unreduced: {error}")

    def _search(self, crew: Crew, casebook: Casebook) -> None:
        losses = 0
        while number := self._next_program():
            try:
                self._take_turn(crew, casebook, number)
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

    def _take_turn(self, crew: Crew, casebook: Casebook, number: int) -> None:
        started, rng, books = time.monotonic(), random.Random(f"{self.plan.seed} {number}"), casebook.books
        with outside_any_case():
            drawn = crew.main.ask(
                Draw(rng.getrandbits(64), "triton-ascend" in books.environment, casebook.steering.avoided(rng))
            )
        later_passes = books.backend not in CARD_BACKENDS and number % LATER_PASSES_EVERY == 0
        outcomes = attempt(crew, Try(drawn.program, [each for _, each in drawn.runs], later_passes))
        with self._lock:
            self.score.count(drawn, outcomes)
            self.score.searching += (time.monotonic() - started) / len(self._staff.crews)
        self._file(crew, casebook, drawn, outcomes, later_passes)
        with self._lock:
            if self._sampler.is_due:
                self._save(casebook)

    def _file(self, crew: Crew, casebook: Casebook, drawn: Drawn, outcomes: list[Outcome], later_passes: bool) -> None:
        tried = [(run, failure_in(outcome)) for run, outcome in zip(drawn.runs, outcomes, strict=False)]
        # Only a stray read lets a program go on to its next input, so the last failure is the gravest.
        (inputs, evaluation), failure = next((each for each in reversed(tried) if each[1]), tried[0])
        if not (outcomes[-1].skipped or (failure and failure.symptom != READ_OUTSIDE)):
            casebook.steering.note_pass(drawn.traits)
        if failure:
            is_late = later_passes and failure.fault.kind is Kind.COMPILE_ERROR and outcomes[-1].outputs > 0
            specimen = Specimen(drawn.program, inputs)
            seen = if_valid(specimen) or Candidate(specimen, evaluation, traits(drawn.program, evaluation.facts))
            with self._reducing(crew) as desk:
                casebook.enter(Inquiry(desk, seen, failure, is_late))

    @contextmanager
    def _reducing(self, crew: Crew) -> Iterator[Desk]:
        started = time.monotonic()
        with suppress(Overdue):
            yield Desk(crew, self._folder, self.score.closing + OVERTIME)
        with self._lock:
            self.score.reducing += (time.monotonic() - started) / len(self._staff.crews)

    def _save(self, casebook: Casebook) -> None:
        self.corpus.save_progress(casebook.books.run, self.score.result(self.stop.is_set()), [])
        self._sampler.take(casebook.books, self.score.tally.cases, 0, len(casebook.hits))
