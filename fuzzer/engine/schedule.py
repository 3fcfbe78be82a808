"""Shares a run's budget among its targets, and its turns among the threads that ask for one."""

import math
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fuzzer.engine.plan import Plan
from fuzzer.engine.pursuit import Pursuit

_TURN_SECONDS = 1.5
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
    pursuit: Pursuit
    cases: int
    seconds: float


class Schedule:
    def __init__(
        self, plan: Plan, pursuits: list[Pursuit], stop: threading.Event, awaits_an_edit: Callable[[], bool]
    ) -> None:
        self.plan, self.pursuits, self.stop, self.clock = plan, pursuits, stop, Clock()
        self.has_failed = False  # Under --fail-fast.
        self._awaits_an_edit = awaits_an_edit
        self._in_flight: Counter[Pursuit] = Counter()
        self._is_paused = self._is_over = False
        self._changed = threading.Condition()

    @property
    def is_out_of_time(self) -> bool:
        return self.clock.seconds >= self.plan.seconds

    @contextmanager
    def slot(self) -> Iterator[Slot | None]:
        """None once the search is over. It waits while others have turns, since a lost one is handed out again."""
        with self._changed:
            slot = self._next()
            if slot:
                self._in_flight[slot.pursuit] += 1
        try:
            yield slot
        finally:
            with self._changed:
                if slot:
                    self._in_flight[slot.pursuit] -= 1
                self._changed.notify_all()

    @contextmanager
    def paused(self) -> Iterator[bool]:
        """Waits until no turn is in flight, and starts none inside. False if the search has ended meanwhile."""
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
        free = [each for each in self.pursuits if not (self._in_flight[each] and each.is_occupied)]
        owed = [each for each in free if each.is_owed_a_turn(self._share(each) == 1)]
        waiting = owed or [each for each in free if each.wants_a_turn and left > 0]
        if not waiting:
            return None
        if math.isinf(plan.seconds) and math.isfinite(plan.cases):
            # No clock, so that the same seed gives the same cases.
            pursuit, seconds = min(waiting, key=lambda each: each.turns), math.inf
        else:
            pursuit = min(waiting, key=lambda each: (self._debt(each), each.turns, self._lot(each)))
            share = self._share(pursuit) / sum(map(self._share, self.pursuits))
            seconds = min(_TURN_SECONDS, left, plan.seconds * share)
        return Slot(pursuit, pursuit.reserve(), seconds)

    def _debt(self, pursuit: Pursuit) -> float:
        return (pursuit.charge + _TURN_SECONDS * self._in_flight[pursuit]) / self._share(pursuit)

    def _share(self, pursuit: Pursuit) -> float:
        return _SAMPLED_SHARE if pursuit.file.path.parent == self.plan.sampled else 1

    def _lot(self, pursuit: Pursuit) -> int:
        """So that each seed samples other targets."""
        return zlib.crc32(f"{pursuit.name} {self.plan.seed}".encode())
