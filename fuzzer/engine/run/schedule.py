"""Shares a run's budget among its jobs, and its batches among the threads that ask for one."""

import heapq
import math
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from fuzzer.engine.run.job import Job, JobSet
from fuzzer.engine.run.plan import Plan

_BATCH_SECONDS = 1.5
_WAIT_SECONDS = 0.1
_SHORTLIST = 32  # Ranking a thousand jobs takes milliseconds, so it is done once in this many turns.


class Clock:
    """The search's wall-clock time. It stands still unless some thread is searching."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runners, self._before, self._since = 0, 0.0, 0.0
        self.thread_seconds = 0.0  # Of all threads together, in the spells that have ended.

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._before + (time.monotonic() - self._since if self._runners else 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._lock:
            self._since = self._since if self._runners else time.monotonic()
            self._runners += 1
        started = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self.thread_seconds += time.monotonic() - started
                self._runners -= 1
                self._before += 0 if self._runners else time.monotonic() - self._since


class Slot(NamedTuple):
    job: Job[Any]
    cases: int
    seconds: float
    is_investigation: bool = False


class _Queue(NamedTuple):
    jobs: list[Job[Any]]
    rank: Callable[[Job[Any]], Any]  # The least goes first.


class Schedule:
    def __init__(self, plan: Plan, job_set: JobSet, stop: threading.Event) -> None:
        self.plan, self.job_set, self.jobs, self.stop, self.clock = plan, job_set, job_set.jobs, stop, Clock()
        self.has_failed = False  # Under --fail-fast.
        self._in_flight: Counter[Job[Any]] = Counter()
        self.investigated = self._searched = 0.0  # The second is the time that the first round took.
        self._is_paused = self._is_over = False
        self._changed = threading.Condition()
        # Then it has no clock, so that the same seed gives the same cases.
        self._counts_cases = math.isinf(plan.seconds) and math.isfinite(plan.cases)
        self._shortlist: list[Job[Any]] = []
        self._turns_left = 0  # Until all jobs are ranked again.

    @property
    def spent(self) -> float:
        return self.job_set.spent(self.clock.seconds)

    @property
    def is_out_of_time(self) -> bool:
        return self.spent >= self.plan.seconds

    def slots(self) -> Iterator[Slot]:
        """Until the search is over. It waits while others have batches, since a lost one is handed out again."""
        return iter(self._next, None)

    @contextmanager
    def in_flight(self, slot: Slot) -> Iterator[None]:
        """Around the work on each slot."""
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= Counter([slot.job])  # Which drops a zero.
                self._changed.notify_all()

    @contextmanager
    def paused(self) -> Iterator[bool]:
        """Waits until no batch is in flight, and starts none inside. False if the search has ended meanwhile."""
        with self._changed:
            self._is_paused = True
            self._changed.wait_for(lambda: not self._in_flight.total())
            try:
                yield not (self._is_over or self.stop.is_set())
            finally:
                self._is_paused, self._turns_left = False, 0
                self._changed.notify_all()

    def _next(self) -> Slot | None:
        with self._changed:
            while not (self.stop.is_set() or self.has_failed or self._is_over):
                if not self._is_paused and (slot := self._choose()):
                    self._in_flight[slot.job] += 1
                    return slot
                if self._is_paused or self._in_flight.total():
                    self._changed.wait(_WAIT_SECONDS)
                elif not (self.is_out_of_time or math.isfinite(self.plan.cases)) and self.job_set.is_being_edited():
                    with self.clock.running():
                        self._changed.wait(_WAIT_SECONDS)
                else:
                    break
            self._is_over = True
            self._changed.notify_all()
        return None

    def _choose(self) -> Slot | None:
        """A turn moves only its own job's rank, so the next few turns all go to the few best of each queue."""
        if self._turns_left and (slot := self._choose_among(self._shortlist)):
            self._turns_left -= 1
            return slot
        best = {job for jobs, rank in self._queues(self.jobs) for job in heapq.nsmallest(_SHORTLIST, jobs, key=rank)}
        self._shortlist = [each for each in self.jobs if each in best or self._in_flight[each]]
        self._turns_left = _SHORTLIST - 1 if len(self.jobs) > _SHORTLIST else 0
        return self._choose_among(self._shortlist)

    def _queues(self, jobs: list[Job[Any]]) -> tuple[_Queue, _Queue, _Queue, _Queue]:
        """Those that are unsearched, that are owed a batch, that want one, and that have put an investigation off."""
        left, rank = self.plan.seconds - self.spent, self._priority
        free = [each for each in jobs if not (self._in_flight[each] and each.is_occupied) and -left < each.overtime]
        return (
            _Queue([each for each in free if each.is_unsearched], lambda each: (each.batches, each.name)),
            _Queue([each for each in free if each.is_owed_a_batch], rank),
            _Queue([each for each in free if each.wants_a_batch and left > 0], rank),
            _Queue([each for each in free if each.put_off], lambda each: (each.put_off, each.name)),
        )

    def _choose_among(self, jobs: list[Job[Any]]) -> Slot | None:
        plan, left = self.plan, self.plan.seconds - self.spent
        unsearched, owed, wanting, put_off = (min(jobs, key=rank, default=None) for jobs, rank in self._queues(jobs))
        if unsearched:
            return Slot(unsearched, unsearched.reserve(), _BATCH_SECONDS if math.isfinite(plan.seconds) else math.inf)
        job, self._searched = owed or wanting, self._searched or self.clock.thread_seconds
        # Once every target has been searched, investigations get about twice the time of further search.
        if put_off and (not job or 1.5 * self.investigated <= self.clock.thread_seconds - self._searched):
            return Slot(put_off, 0, 0, is_investigation=True)
        if not job:
            return None
        if self._counts_cases:
            return Slot(job, job.reserve(), math.inf)
        share = job.share / sum(each.share for each in self.jobs)
        seconds = _BATCH_SECONDS if job.lacks_cases else min(_BATCH_SECONDS, left, plan.seconds * share)
        return Slot(job, job.reserve(), seconds)

    def _priority(self, job: Job[Any]) -> tuple[float, ...]:
        """The least first. Ties go by the seed, so that each seed samples other targets."""
        if self._counts_cases:
            return (job.batches,)
        debt = (job.charge + _BATCH_SECONDS * self._in_flight[job]) / job.share
        return debt, job.batches, zlib.crc32(f"{job.name} {self.plan.seed}".encode())
