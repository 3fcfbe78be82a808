"""A run: drives each crew from a thread of its own, and meanwhile watches for new crews and changed files."""

import math
import platform
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from importlib import metadata

from fuzzer.corpus.records import Finding, Sample
from fuzzer.corpus.runs import MOST_SAMPLES
from fuzzer.corpus.store import Corpus
from fuzzer.engine.checkup import examine
from fuzzer.engine.lab import Crew, Lost
from fuzzer.engine.ledger import Books
from fuzzer.engine.plan import Observer, Plan, RunResult
from fuzzer.engine.pursuit import Pursuit
from fuzzer.engine.roster import Roster
from fuzzer.engine.schedule import Schedule, Slot
from fuzzer.engine.supervisor import Stopped
from fuzzer.engine.workforce import Workforce
from fuzzer.errors import BackendUnavailable

_GRACE_SECONDS = 10  # For the background checks, once a time budget is spent.
_WATCH_SECONDS = 0.5
_MUSTER_SECONDS = 600  # A node may first have to install the compiler.
_MOST_THREADS = 1 << 16  # The pool starts one only when it has a crew for it.


class Campaign:
    def __init__(
        self, plan: Plan, workforce: Workforce, corpus: Corpus, observer: Observer, stop: threading.Event
    ) -> None:
        self.plan, self.workforce, self.corpus, self.observer, self.stop = plan, workforce, corpus, observer, stop
        self._roster = Roster(plan, corpus.labels(), observer.note)
        self.pursuits = self._roster.pursuits
        self._schedule = Schedule(plan, self.pursuits, stop, self._roster.is_being_edited)
        self._crews: list[Crew] = []  # Those at work.
        self._last_loss = ""
        self._started = time.monotonic()
        self._next_sample = 0.0

    @property
    def spent(self) -> float:
        return self._schedule.clock.seconds

    def run(self) -> RunResult:
        with suppress(Stopped):
            self._search(self._open())
        findings = [finding for pursuit in self.pursuits for finding in pursuit.findings()]
        results = [pursuit.result() for pursuit in self.pursuits if pursuit.turns]
        not_reached = [f"{pursuit.file.label}::{pursuit.name}" for pursuit in self.pursuits if not pursuit.turns]
        return RunResult(self.workforce.settings.name, self.plan.seed, results, findings, not_reached)

    def _open(self) -> Books:
        """Loads the targets, with the first crew that is sound."""
        while True:
            self._crews += self.workforce.recruits()
            if not self._crews:
                if time.monotonic() > self._started + max(self.plan.seconds, _MUSTER_SECONDS):
                    raise BackendUnavailable(f"no worker could be had: {self._last_loss or 'the cluster stayed busy'}")
                self._wait_for_a_crew()
                continue
            crew = self._crews[0]
            try:
                examine(crew)
                environment = {**our_versions(), **crew.main.environment()}
                targets = self._roster.load(crew.main)
                break
            except Lost as loss:
                self._lose(crew, loss)
        backend, note = self.workforce.settings.name, self.observer.note
        run = self.corpus.start_run(backend, self.plan.seed, environment)
        books = Books(self.corpus, run, backend, len(targets), environment, self._announce, note)
        self._roster.enrol(books, targets)
        count = f"{len(targets)} target{'s' * (len(targets) != 1)}"
        note(f"Fuzzing {count} on {environment.get('device')}, with seed {self.plan.seed}")
        return books

    def _search(self, books: Books) -> None:
        with ThreadPoolExecutor(_MOST_THREADS) as pool:
            try:
                self._watch(books, pool)
            except Stopped:
                pass
            except BaseException:
                self.stop.set()  # Or the other threads would hold the error back until the budget is spent.
                raise
        cut_short = "an interrupt" if self.stop.is_set() else "--fail-fast" if self._schedule.has_failed else ""
        for pursuit in filter(lambda each: each.turns, self.pursuits):
            pursuit.finish(cut_short or "--time", must_have_run=not cut_short)
        self._sample(books)
        self.corpus.finish_run(books.run)

    def _watch(self, books: Books, pool: ThreadPoolExecutor) -> None:
        drives: set[Future[bool]] = {pool.submit(self._drive, crew) for crew in list(self._crews)}
        is_over = False
        while drives or not is_over:
            done, drives = wait(drives, _WATCH_SECONDS, FIRST_EXCEPTION)
            is_over |= any([drive.result() for drive in done])
            if is_over or self.stop.is_set():
                is_over = True
                continue
            for crew in self.workforce.recruits():
                self._crews.append(crew)
                drives.add(pool.submit(self._drive, crew))
            if not drives:
                with self._schedule.clock.running():
                    self._wait_for_a_crew()
            self._reload(books)
            if time.monotonic() > self._next_sample:
                self._sample(books)

    def _wait_for_a_crew(self) -> None:
        if not self.workforce.can_grow or self._schedule.is_out_of_time:
            raise BackendUnavailable(f"no worker is left: {self._last_loss}")
        if self.stop.wait(_WATCH_SECONDS / 5):
            raise Stopped

    def _drive(self, crew: Crew) -> bool:
        """Returns whether the search is over, and not just this crew's part in it."""
        served: dict[Pursuit, None] = {}
        try:
            while True:
                with self._schedule.slot() as slot:
                    if not slot:
                        break
                    self._take_turn(crew, slot, is_first=not served)
                    served[slot.pursuit] = None
            deadline = time.time() + (_GRACE_SECONDS if self._schedule.is_out_of_time else math.inf)
            for pursuit in served:
                if not (pursuit.error or self._schedule.has_failed):
                    with pursuit.ending_on_error():
                        pursuit.settle(crew, deadline)
        except Stopped:
            pass
        except (Lost, BackendUnavailable) as loss:
            self._lose(crew, loss)
            return False
        except BaseException:
            self.stop.set()
            raise
        return True

    def _take_turn(self, crew: Crew, slot: Slot, is_first: bool) -> None:
        pursuit = slot.pursuit
        with pursuit.ending_on_error():
            try:
                if is_first:
                    examine(crew)
                    crew.main.environment()  # Asked now, so that storing a failure needs no worker.
                pursuit.prepare(crew)
                with self._schedule.clock.running():
                    report, took = pursuit.search(crew, slot.cases, slot.seconds)
                if report.hits:
                    pursuit.vouch_for(crew)
            except (Lost, BackendUnavailable):
                pursuit.release(slot.cases)
                raise
            pursuit.absorb(crew, report, slot.cases, took)

    def _lose(self, crew: Crew, loss: Exception) -> None:
        self._last_loss = str(loss) if isinstance(loss, Lost) else f"{crew.place or 'A worker'} is set aside: {loss}"
        self.observer.note(f"warning: {self._last_loss}")
        self._crews.remove(crew)
        crew.retire()

    def _reload(self, books: Books) -> None:
        if not self._roster.changed():
            return
        # A crew that is lost here is found to be so by its own thread, and the files still count as changed.
        with self._schedule.paused() as is_idle, suppress(Lost, BackendUnavailable):
            if is_idle and self._crews:
                for crew in self._crews:
                    crew.retire()
                for file in self._roster.changed():
                    self._roster.reload(books, self._crews[0].main, file)

    def _sample(self, books: Books) -> None:
        seconds, pursuits = time.monotonic() - self._started, list(self.pursuits)
        self._next_sample = time.monotonic() + max(1, seconds / MOST_SAMPLES * 4)
        cases = sum(each.tally.cases for each in pursuits)
        coverage, findings = sum(each.coverage for each in pursuits), sum(each.ledger.count for each in pursuits)
        self.corpus.add_sample(books.run, Sample(round(seconds, 2), cases, coverage, findings))

    def _announce(self, finding: Finding) -> None:
        self._schedule.has_failed |= self.plan.fail_fast and finding.is_alarming
        self.observer.found(finding)


def our_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    for name in ("npufuzz", "torch", "numpy", "hypothesis"):
        versions[name] = next((each.version for each in metadata.distributions(name=name)), "not installed")
    return versions
