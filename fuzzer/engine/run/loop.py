"""The loop of a run: one thread for each worker group takes batches, while the main thread watches for changes."""

import math
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from fuzzer.corpus import triaged
from fuzzer.corpus.records import Ending, Finding
from fuzzer.corpus.store import Corpus
from fuzzer.engine.pool.group import Lost, WorkerGroup
from fuzzer.engine.pool.health import check_health
from fuzzer.engine.pool.pools import Pool
from fuzzer.engine.pool.process import Stopped
from fuzzer.engine.run.job import Job, JobSet
from fuzzer.engine.run.plan import Observer, Plan, RunResult
from fuzzer.engine.run.recorder import Recorder
from fuzzer.engine.run.schedule import Schedule, Slot
from fuzzer.errors import BackendUnavailable

_GRACE_SECONDS = 10  # For the background checks, once a time budget is spent.
_WATCH_SECONDS = 0.5
_JOBS_PER_LOOK = 100  # With more, the files and the totals are looked at less often.
_START_SECONDS = 600  # A node may first have to install the compiler.
_MOST_THREADS = 1 << 16  # One starts only when there is a group for it.


class Loop:
    def __init__(
        self, job_set: JobSet, plan: Plan, pool: Pool, corpus: Corpus, observer: Observer, stop: threading.Event
    ) -> None:
        self.job_set, self.jobs, self.plan, self.pool, self.corpus = job_set, job_set.jobs, plan, pool, corpus
        self._observer, self.note, self.stop = observer, observer.note, stop
        self.schedule = Schedule(plan, job_set, stop)

    def run(self) -> RunResult:
        with suppress(Stopped):
            self._search(self._start())
        distinct = {finding.id: finding for job in self.jobs for finding in job.findings()}
        findings = sorted(distinct.values(), key=lambda each: (each.masked, not each.is_news, not each.is_failure))
        results = [job.result() for job in self.jobs if job.batches]
        not_reached = [job.label for job in self.jobs if not job.batches]
        settings = self.pool.settings
        cann = settings.cann if settings.spec.samples_last_stage else None
        not_covered = self.job_set.not_covered | {job.name: job.not_covered for job in self.jobs if job.not_covered}
        return RunResult(settings.name, self.plan.seed, results, findings, not_reached, cann, not_covered)

    def found(self, finding: Finding) -> None:
        self.schedule.has_failed |= self.plan.fail_fast and finding.is_alarming
        self._observer.found(finding)

    def _start(self) -> Recorder:
        """Loads the jobs, with the first group that is healthy."""
        triaged.bundled_findings()  # Every job needs them, and now the workers are still importing.
        deadline = time.monotonic() + max(self.plan.seconds, _START_SECONDS)
        while True:
            self.pool.grow()
            if not self.pool.groups:
                if time.monotonic() > deadline:
                    reason = self.pool.last_loss or "the cluster stayed busy"
                    raise BackendUnavailable(f"no worker could be had: {reason}")
                self._wait_for_a_group()
                continue
            group = self.pool.groups[0]
            try:
                check_health(group)
                device = group.main.environment().get("device")  # Asked here, where another group can step in.
                subject = self.job_set.load(group, self.corpus)
                break
            except Lost as loss:
                self.note(f"warning: {self.pool.lose(group, loss)}")
        recorder = Recorder(self.corpus, group.main, self.plan.seed, self)
        self.note(f"Fuzzing {subject} on {device}, with seed {self.plan.seed}")
        self.job_set.start(recorder, self.plan)
        return recorder

    def _search(self, recorder: Recorder) -> None:
        with ThreadPoolExecutor(_MOST_THREADS) as threads, suppress(Stopped):
            try:
                self._watch(recorder, threads)
            except BaseException:
                self.stop.set()  # Or the other threads would hold an error back until the budget is spent.
                raise
        cut_short = Ending.INTERRUPT if self.stop.is_set() else Ending.FAIL_FAST if self.schedule.has_failed else None
        for job in filter(lambda each: each.batches, self.jobs):
            job.finish(cut_short)
        self._sample(recorder, is_last=True)
        self.corpus.finish_run(recorder.run)

    def _watch(self, recorder: Recorder, threads: ThreadPoolExecutor) -> None:
        running, is_over = {threads.submit(self._drive, group) for group in list(self.pool.groups)}, False
        looks = 0
        while running or not is_over:
            done, running = wait(running, _WATCH_SECONDS, FIRST_EXCEPTION)
            is_over |= any([thread.result() for thread in done])  # Each is asked, since any may hold an error.
            if is_over := is_over or self.stop.is_set():
                continue
            running |= {threads.submit(self._drive, group) for group in self.pool.grow()}
            if not running:
                with self.schedule.clock.running():
                    self._wait_for_a_group()
            if (looks := looks + 1) > len(self.jobs) // _JOBS_PER_LOOK:
                looks = 0
                if self.job_set.has_changed():
                    self._reload()
                self._sample(recorder, is_last=False)

    def _wait_for_a_group(self) -> None:
        if not self.pool.can_grow or self.schedule.is_out_of_time:
            raise BackendUnavailable(f"no worker is left: {self.pool.last_loss}")
        if self.stop.wait(_WATCH_SECONDS / 5):
            raise Stopped

    def _drive(self, group: WorkerGroup) -> bool:
        """One group's thread. Returns whether the search is over, and not just this group's part in it."""
        served: dict[Job[Any], None] = {}
        try:
            for slot in self.schedule.slots():
                with self.schedule.in_flight(slot), slot.job.ending_on_error():
                    self._run_batch(group, slot, is_first=not served)
                served[slot.job] = None
            deadline = time.time() + (_GRACE_SECONDS if self.schedule.is_out_of_time else math.inf)
            for job in served:
                if not (job.error or self.schedule.has_failed):
                    with job.ending_on_error():
                        job.await_checks(group, deadline)
        except Stopped:
            pass
        except (Lost, BackendUnavailable) as loss:
            self.note(f"warning: {self.pool.lose(group, loss)}")
        except BaseException:
            self.stop.set()  # The main thread may be waiting for other batches, and not see the error.
            raise
        return group in self.pool.groups

    def _run_batch(self, group: WorkerGroup, slot: Slot, is_first: bool) -> None:
        job, cases, seconds, is_investigation = slot
        if is_investigation:
            started = time.monotonic()
            with self.schedule.clock.running():
                job.investigate_one(group)
            self.schedule.investigated += time.monotonic() - started
            return
        try:
            if is_first:
                check_health(group)
                group.main.environment()  # Asked now, so that storing a failure needs no worker.
            job.prepare(group)
            if not cases:
                return
            with self.schedule.clock.running():
                started = time.monotonic()
                report = job.search(group, cases, seconds)
                took = time.monotonic() - started
            if report.hits:
                job.check_card(group)
        except (Lost, BackendUnavailable):
            job.release(cases)
            raise
        job.count(report.tally, cases, took)
        job.investigate(group, report, took)

    def _reload(self) -> None:
        # A group that is lost here is found to be so by its own thread, and the files still count as changed.
        with self.schedule.paused() as is_idle, suppress(Lost, BackendUnavailable):
            if is_idle and (groups := self.pool.groups):
                for group in groups:
                    group.retire()
                self.job_set.reload(groups[0])

    def _sample(self, recorder: Recorder, is_last: bool) -> None:
        jobs = list(self.jobs)
        cases, coverage = sum(each.tally.cases for each in jobs), sum(each.coverage for each in jobs)
        recorder.sample(cases, coverage, sum(each.found for each in jobs), is_last)
