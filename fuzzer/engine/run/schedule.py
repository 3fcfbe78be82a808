"""Shares a run's budget among its targets, and its batches among the threads that ask for one."""

import math
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.target_job import TargetJob

_BATCH_SECONDS = 1.5
_SAMPLED_SHARE = 1 / 12  # Of another target's time.
_WAIT_SECONDS = 0.1


class Clock:
    """The search's wall-clock time. It stands still unless some thread is searching."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runners, self._before, self._since = 0, 0.0, 0.0

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._before + (time.monotonic() - self._since if self._runners else 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._lock:
            self._since = self._since if self._runners else time.monotonic()
            self._runners += 1
        try:
            yield
        finally:
            with self._lock:
                self._runners -= 1
                self._before += 0 if self._runners else time.monotonic() - self._since


class Slot(NamedTuple):
    job: TargetJob
    cases: int
    seconds: float


class Schedule:
    def __init__(
        self, plan: Plan, jobs: list[TargetJob], stop: threading.Event, awaits_an_edit: Callable[[], bool]
    ) -> None:
        self.plan, self.jobs, self.stop, self.clock = plan, jobs, stop, Clock()
        self.has_failed = False  # Under --fail-fast.
        self._awaits_an_edit = awaits_an_edit
        self._in_flight: Counter[TargetJob] = Counter()
        self._is_paused = self._is_over = False
        self._changed = threading.Condition()

    @property
    def is_out_of_time(self) -> bool:
        return self.clock.seconds >= self.plan.seconds

    @contextmanager
    def slot(self) -> Iterator[Slot | None]:
        """None once the search is over. It waits while others have batches, since a lost one is handed out again."""
        with self._changed:
            slot = self._next()
            if slot:
                self._in_flight[slot.job] += 1
        try:
            yield slot
        finally:
            with self._changed:
                if slot:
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
        while not (self.stop.is_set() or self.has_failed or self._is_over):
            if not self._is_paused and (slot := self._choose()):
                return slot
            if self._is_paused or self._in_flight.total():
                self._changed.wait(_WAIT_SECONDS)
            elif not (self.is_out_of_time or math.isfinite(self.plan.cases)) and self._awaits_an_edit():
                with self.clock.running():
                    self._changed.wait(_WAIT_SECONDS)
            else:
                break
        self._is_over = True
        return None

    def _choose(self) -> Slot | None:
        plan, left = self.plan, self.plan.seconds - self.clock.seconds
        free = [each for each in self.jobs if not (self._in_flight[each] and each.is_occupied)]
        owed = [each for each in free if each.is_owed_a_batch(self._share(each) == 1)]
        waiting = owed or [each for each in free if each.wants_a_batch and left > 0]
        if not waiting:
            return None
        if math.isinf(plan.seconds) and math.isfinite(plan.cases):
            # No clock, so that the same seed gives the same cases.
            job, seconds = min(waiting, key=lambda each: each.batches), math.inf
        else:
            job = min(waiting, key=lambda each: (self._debt(each), each.batches, self._lot(each)))
            share = self._share(job) / sum(map(self._share, self.jobs))
            seconds = min(_BATCH_SECONDS, left, plan.seconds * share)
        return Slot(job, job.reserve(), seconds)

    def _debt(self, job: TargetJob) -> float:
        return (job.charge + _BATCH_SECONDS * self._in_flight[job]) / self._share(job)

    def _share(self, job: TargetJob) -> float:
        return _SAMPLED_SHARE if job.file.path.parent == self.plan.sampled else 1

    def _lot(self, job: TargetJob) -> int:
        """So that each seed samples other targets."""
        return zlib.crc32(f"{job.name} {self.plan.seed}".encode())
