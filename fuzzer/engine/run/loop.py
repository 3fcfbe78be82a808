"""The loop of a run: one thread for each worker group takes batches, while the main thread watches for changes."""

import math
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from fuzzer.corpus.records import Finding
from fuzzer.corpus.store import Corpus
from fuzzer.engine.pool.group import Lost, WorkerGroup, check_health
from fuzzer.engine.pool.pools import Pool, Staff
from fuzzer.engine.pool.process import Stopped
from fuzzer.engine.run.loading import TargetJobs
from fuzzer.engine.run.plan import Observer, Plan, RunResult
from fuzzer.engine.run.recorder import Recorder, Sampler
from fuzzer.engine.run.schedule import Schedule, Slot
from fuzzer.engine.run.target_job import TargetJob
from fuzzer.errors import BackendUnavailable
from fuzzer.wording import counted

_GRACE_SECONDS = 10  # For the background checks, once a time budget is spent.
_WATCH_SECONDS = 0.5
_MUSTER_SECONDS = 600  # A node may first have to install the compiler.
_MOST_THREADS = 1 << 16  # The pool starts one only when it has a worker group for it.


class Loop:
    def __init__(self, plan: Plan, pool: Pool, corpus: Corpus, observer: Observer, stop: threading.Event) -> None:
        self.plan, self.pool, self.corpus, self.observer, self.stop = plan, pool, corpus, observer, stop
        self._roster = TargetJobs(plan, corpus.labels(), observer.note)
        self.jobs = self._roster.jobs
        self._schedule = Schedule(plan, self.jobs, stop, self._roster.is_being_edited)
        self._staff, self._sampler = Staff(pool, stop, observer.note), Sampler()

    @property
    def spent(self) -> float:
        return self._schedule.clock.seconds

    def run(self) -> RunResult:
        with suppress(Stopped):
            self._search(self._open())
        findings = [finding for job in self.jobs for finding in job.findings()]
        results = [job.result() for job in self.jobs if job.batches]
        not_reached = [job.label for job in self.jobs if not job.batches]
        return RunResult(self.pool.settings.name, self.plan.seed, results, findings, not_reached)

    def _open(self) -> Recorder:
        """Loads the targets, with the first worker group that is sound."""
        staff, deadline = self._staff, time.monotonic() + max(self.plan.seconds, _MUSTER_SECONDS)
        while True:
            staff.recruit()
            if not staff.groups:
                if time.monotonic() > deadline:
                    raise BackendUnavailable(f"no worker could be had: {staff.last_loss or 'the cluster stayed busy'}")
                self._wait_for_a_crew()
                continue
            group = staff.groups[0]
            try:
                check_health(group)
                group.main.environment()  # Asked here, where another worker group can step in if this one is lost.
                targets = self._roster.load(group.main)
                break
            except Lost as loss:
                staff.lose(group, loss)
        note, subject = self.observer.note, counted(len(targets), "target")
        recorder = Recorder.open(self.corpus, group.main, self.plan.seed, self._announce, note, subject, len(targets))
        self._roster.enrol(recorder, targets)
        return recorder

    def _search(self, recorder: Recorder) -> None:
        with ThreadPoolExecutor(_MOST_THREADS) as threads:
            try:
                self._watch(recorder, threads)
            except Stopped:
                pass
            except BaseException:
                self.stop.set()  # Or the other threads would hold the error back until the budget is spent.
                raise
        cut_short = "an interrupt" if self.stop.is_set() else "--fail-fast" if self._schedule.has_failed else ""
        for job in filter(lambda each: each.batches, self.jobs):
            job.finish(cut_short or "--time", must_have_run=not cut_short)
        self._sample(recorder)
        self.corpus.finish_run(recorder.run)

    def _watch(self, recorder: Recorder, threads: ThreadPoolExecutor) -> None:
        drives: set[Future[bool]] = {threads.submit(self._drive, group) for group in list(self._staff.groups)}
        is_over = False
        while drives or not is_over:
            done, drives = wait(drives, _WATCH_SECONDS, FIRST_EXCEPTION)
            is_over |= any([drive.result() for drive in done])  # Each is asked, since any may hold an error.
            if is_over or self.stop.is_set():
                is_over = True
                continue
            drives |= {threads.submit(self._drive, group) for group in self._staff.recruit()}
            if not drives:
                with self._schedule.clock.running():
                    self._wait_for_a_crew()
            self._reload(recorder)
            if self._sampler.is_due:
                self._sample(recorder)

    def _wait_for_a_crew(self) -> None:
        if not self.pool.can_grow or self._schedule.is_out_of_time:
            raise self._staff.none_left()
        if self.stop.wait(_WATCH_SECONDS / 5):
            raise Stopped

    def _drive(self, group: WorkerGroup) -> bool:
        """Returns whether the search is over, and not just this worker group's part in it."""
        served: dict[TargetJob, None] = {}
        with self._staff.at_work(group):
            while True:
                with self._schedule.slot() as slot:
                    if not slot:
                        break
                    self._take_turn(group, slot, is_first=not served)
                    served[slot.job] = None
            deadline = time.time() + (_GRACE_SECONDS if self._schedule.is_out_of_time else math.inf)
            for job in served:
                if not (job.error or self._schedule.has_failed):
                    with job.ending_on_error():
                        job.settle(group, deadline)
        return group in self._staff.groups

    def _take_turn(self, group: WorkerGroup, slot: Slot, is_first: bool) -> None:
        job = slot.job
        with job.ending_on_error():
            try:
                if is_first:
                    check_health(group)
                    group.main.environment()  # Asked now, so that storing a failure needs no worker.
                job.prepare(group)
                with self._schedule.clock.running():
                    report, took = job.search(group, slot.cases, slot.seconds)
                if report.hits:
                    job.check_card(group)
            except (Lost, BackendUnavailable):
                job.release(slot.cases)
                raise
            job.absorb(group, report, slot.cases, took)

    def _reload(self, recorder: Recorder) -> None:
        if not self._roster.changed():
            return
        # A worker group that is lost here is found to be so by its own thread, and the files still count as changed.
        with self._schedule.paused() as is_idle, suppress(Lost, BackendUnavailable):
            if is_idle and (groups := self._staff.groups):
                for group in groups:
                    group.retire()
                for file in self._roster.changed():
                    self._roster.reload(recorder, groups[0].main, file)

    def _sample(self, recorder: Recorder) -> None:
        jobs = list(self.jobs)
        cases, coverage = sum(each.tally.cases for each in jobs), sum(each.coverage for each in jobs)
        self._sampler.take(recorder, cases, coverage, sum(each.dedup.count for each in jobs))

    def _announce(self, finding: Finding) -> None:
        self._schedule.has_failed |= self.plan.fail_fast and finding.is_alarming
        self.observer.found(finding)
