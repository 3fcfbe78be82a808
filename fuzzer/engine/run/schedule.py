"""Shares a run's budget among its jobs, and its batches among the threads that ask for one."""

import math
import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from fuzzer.engine.run.job import Job, JobSet
from fuzzer.engine.run.plan import Plan

_BATCH_SECONDS = 1.5
_WAIT_SECONDS = 0.1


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


class Schedule:
    def __init__(self, plan: Plan, job_set: JobSet, stop: threading.Event) -> None:
        self.plan, self.job_set, self.jobs, self.stop, self.clock = plan, job_set, job_set.jobs, stop, Clock()
        self.has_failed = False  # Under --fail-fast.
        self._in_flight: Counter[Job[Any]] = Counter()
        self.investigated = self._searched = 0.0  # The second is the time that the first round took.
        self._is_paused = self._is_over = False
        self._changed = threading.Condition()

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
                self._in_flight[slot.job] -= 1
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
                self._is_paused = False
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
        plan, left = self.plan, self.plan.seconds - self.spent
        free = [each for each in self.jobs if not (self._in_flight[each] and each.is_occupied)]
        free = [each for each in free if -left < each.overtime]
        if unsearched := [each for each in free if each.is_unsearched]:
            job = min(unsearched, key=lambda each: (each.batches, each.name))
            return Slot(job, job.reserve(), _BATCH_SECONDS if math.isfinite(plan.seconds) else math.inf)
        owed = [each for each in free if each.is_owed_a_batch]
        waiting = owed or [each for each in free if each.wants_a_batch and left > 0]
        self._searched = self._searched or self.clock.thread_seconds
        # Once every target has been searched, investigations get about twice the time of further search.
        is_their_turn = not waiting or 1.5 * self.investigated <= self.clock.thread_seconds - self._searched
        if is_their_turn and (put_off := [each for each in free if each.put_off]):
            return Slot(min(put_off, key=lambda each: (each.put_off, each.name)), 0, 0, is_investigation=True)
        if not waiting:
            return None
        if math.isinf(plan.seconds) and math.isfinite(plan.cases):
            # No clock, so that the same seed gives the same cases.
            job, seconds = min(waiting, key=lambda each: each.batches), math.inf
        else:
            job = min(waiting, key=self._priority)
            share = job.share / sum(each.share for each in self.jobs)
            seconds = _BATCH_SECONDS if job.lacks_cases else min(_BATCH_SECONDS, left, plan.seconds * share)
        return Slot(job, job.reserve(), seconds)

    def _priority(self, job: Job[Any]) -> tuple[float, ...]:
        """The least first. Ties go by the seed, so that each seed samples other targets."""
        debt = (job.charge + _BATCH_SECONDS * self._in_flight[job]) / job.share
        return debt, job.batches, zlib.crc32(f"{job.name} {self.plan.seed}".encode())
