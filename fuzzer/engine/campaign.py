"""A run: drives each crew from a thread of its own, and meanwhile watches for new crews and changed files."""

import math
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from fuzzer.corpus.records import Finding
from fuzzer.corpus.store import Corpus
from fuzzer.engine.books import Books, Sampler
from fuzzer.engine.checkup import examine
from fuzzer.engine.lab import Crew, Lost
from fuzzer.engine.plan import Observer, Plan, RunResult
from fuzzer.engine.pursuit import Pursuit
from fuzzer.engine.roster import Roster
from fuzzer.engine.schedule import Schedule, Slot
from fuzzer.engine.staff import Staff
from fuzzer.engine.supervisor import Stopped
from fuzzer.engine.workforce import Workforce
from fuzzer.errors import BackendUnavailable
from fuzzer.wording import counted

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
        self._staff, self._sampler = Staff(workforce, stop, observer.note), Sampler()

    @property
    def spent(self) -> float:
        return self._schedule.clock.seconds

    def run(self) -> RunResult:
        with suppress(Stopped):
            self._search(self._open())
        findings = [finding for pursuit in self.pursuits for finding in pursuit.findings()]
        results = [pursuit.result() for pursuit in self.pursuits if pursuit.turns]
        not_reached = [pursuit.label for pursuit in self.pursuits if not pursuit.turns]
        return RunResult(self.workforce.settings.name, self.plan.seed, results, findings, not_reached)

    def _open(self) -> Books:
        """Loads the targets, with the first crew that is sound."""
        staff, deadline = self._staff, time.monotonic() + max(self.plan.seconds, _MUSTER_SECONDS)
        while True:
            staff.recruit()
            if not staff.crews:
                if time.monotonic() > deadline:
                    raise BackendUnavailable(f"no worker could be had: {staff.last_loss or 'the cluster stayed busy'}")
                self._wait_for_a_crew()
                continue
            crew = staff.crews[0]
            try:
                examine(crew)
                crew.main.environment()  # Asked here, where another crew can step in if this one is lost.
                targets = self._roster.load(crew.main)
                break
            except Lost as loss:
                staff.lose(crew, loss)
        note, subject = self.observer.note, counted(len(targets), "target")
        books = Books.open(self.corpus, crew.main, self.plan.seed, self._announce, note, subject, len(targets))
        self._roster.enrol(books, targets)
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
        drives: set[Future[bool]] = {pool.submit(self._drive, crew) for crew in list(self._staff.crews)}
        is_over = False
        while drives or not is_over:
            done, drives = wait(drives, _WATCH_SECONDS, FIRST_EXCEPTION)
            is_over |= any([drive.result() for drive in done])  # Each is asked, since any may hold an error.
            if is_over or self.stop.is_set():
                is_over = True
                continue
            drives |= {pool.submit(self._drive, crew) for crew in self._staff.recruit()}
            if not drives:
                with self._schedule.clock.running():
                    self._wait_for_a_crew()
            self._reload(books)
            if self._sampler.is_due:
                self._sample(books)

    def _wait_for_a_crew(self) -> None:
        if not self.workforce.can_grow or self._schedule.is_out_of_time:
            raise self._staff.none_left()
        if self.stop.wait(_WATCH_SECONDS / 5):
            raise Stopped

    def _drive(self, crew: Crew) -> bool:
        """Returns whether the search is over, and not just this crew's part in it."""
        served: dict[Pursuit, None] = {}
        with self._staff.at_work(crew):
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
        return crew in self._staff.crews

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

    def _reload(self, books: Books) -> None:
        if not self._roster.changed():
            return
        # A crew that is lost here is found to be so by its own thread, and the files still count as changed.
        with self._schedule.paused() as is_idle, suppress(Lost, BackendUnavailable):
            if is_idle and (crews := self._staff.crews):
                for crew in crews:
                    crew.retire()
                for file in self._roster.changed():
                    self._roster.reload(books, crews[0].main, file)

    def _sample(self, books: Books) -> None:
        pursuits = list(self.pursuits)
        cases, coverage = sum(each.tally.cases for each in pursuits), sum(each.coverage for each in pursuits)
        self._sampler.take(books, cases, coverage, sum(each.ledger.count for each in pursuits))

    def _announce(self, finding: Finding) -> None:
        self._schedule.has_failed |= self.plan.fail_fast and finding.is_alarming
        self.observer.found(finding)
