"""Tells a loop that never ends from one that is merely long, or slow here."""

import ast
import math
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from weakref import WeakSet

import numpy as np

from fuzzer.backends import launches
from fuzzer.backends.interpreter.checker import Checker
from fuzzer.backends.interpreter.steering import Steering
from fuzzer.errors import Unsupported
from fuzzer.faults import Kind

# A loop is judged after each so many trips, once it has had this much CPU time.
PERIOD_TRIPS = 256
PATIENCE_SECONDS = 1.5
# With more trips left than this, native code would not end within minutes either.
ENDLESS_TRIPS = 1 << 29
LONGEST_LOOP_SECONDS = 20.0
# A loop that shows neither an end nor that it has none is stopped just before the launcher would be, to name its line.
_SHARE_OF_TIME_LIMIT = 0.85
_TIME_LIMIT_SECONDS = 60.0  # Where there is no supervisor.
# Those loops get a tenth of the time afterwards, since a search and its shrinking make them hang many times more.
_timed_out: WeakSet[ast.AST] = WeakSet()

Gaps = Mapping[object, float]  # By comparison: how far apart its two numbers were when it last ran.


class Watch:
    """Times one entry into a loop."""

    def __init__(self) -> None:
        self.trips = 0
        self.has_stalled = False
        self._is_steady = True  # Whether a gap has closed in every period. If not, one may close by chance.
        self._entered = time.thread_time()
        self._earlier_gaps: Gaps = {}

    @property
    def seconds(self) -> float:
        return time.thread_time() - self._entered

    def stalls(self, gaps: Gaps) -> bool:
        """Counts a trip. Any of the gaps may be the one that ends the loop, so it stalls if none is closing."""
        self.trips += 1
        if self.trips % PERIOD_TRIPS != 1:
            return False
        earlier, self._earlier_gaps = self._earlier_gaps, dict(gaps)
        if self.trips == 1:
            return False
        periods = (gaps[key] / (gap - gaps[key]) for key, gap in earlier.items() if gaps[key] < gap)
        trips_left = PERIOD_TRIPS * min(periods, default=math.inf)
        self._is_steady &= trips_left <= ENDLESS_TRIPS
        if (seconds := self.seconds) < PATIENCE_SECONDS:
            return False
        if trips_left > ENDLESS_TRIPS:
            self.has_stalled = True
            return True
        if self._is_steady and seconds * trips_left / self.trips > LONGEST_LOOP_SECONDS:
            raise Unsupported("a loop has too many trips for the interpreter")
        return False


class WhileWatch(Watch):
    """A `while` loop that stalls may still end. It cannot if it only counts, or has come back to an earlier state."""

    def __init__(self, loop: ast.While, checker: Checker, variables: Mapping[str, Any]) -> None:
        super().__init__()
        self._loop, self._checker, self._variables = loop, checker, variables
        self._earlier: dict[str, Any] | None = None  # The steering variables at some trip since it stalled.
        self._first_read = self._next_copy = 0
        self._span = PERIOD_TRIPS

    @cached_property
    def _steering(self) -> Steering:
        return Steering(self._loop, self._variables)

    def is_endless(self, gaps: Gaps) -> bool:
        if self.stalls(gaps):
            # After an overrun, what it compares may well be poison.
            has_overrun = any(fault.kind is Kind.OUT_OF_BOUNDS for fault in self._checker.execution.faults)
            if self._steering.is_counted or has_overrun:
                return True
        return self.has_stalled and (self._repeats() or self._is_out_of_time())

    def _repeats(self) -> bool:
        """Compares each trip with a copy, which is renewed ever less often so that any cycle fits in between."""
        if self._checker.watched is None:
            self._checker.watched = []
        reads, variables = self._checker.watched, self._variables
        if self._earlier is not None and all(same(old, variables[name]) for name, old in self._earlier.items()):
            if not (self._steering.reads_memory and has_changed(reads[self._first_read :])):
                return True
            self._earlier = None
        if self.trips >= self._next_copy:
            self._earlier = {name: variables[name] for name in self._steering.names & variables.keys()}
            self._first_read, self._next_copy, self._span = len(reads), self.trips + self._span, 2 * self._span
        return False

    def _is_out_of_time(self) -> bool:
        limit = (launches.time_limit() or _TIME_LIMIT_SECONDS) * _SHARE_OF_TIME_LIMIT
        if self.seconds < (limit / 10 if self._loop in _timed_out else limit):
            return False
        _timed_out.add(self._loop)
        return True


def has_changed(reads: list[tuple[Any, Any, Any]]) -> bool:
    """Whether memory no longer holds what these reads, of `Checker.watched`, gave."""
    return any(region.read(at, seen.dtype).tobytes() != seen.tobytes() for region, at, seen in reads)


def same(before: Any, after: Any) -> bool:
    if before is after:
        return True
    arrays = [getattr(getattr(each, "handle", None), "data", None) for each in (before, after)]
    return all(isinstance(each, np.ndarray) for each in arrays) and len({np.array(x).tobytes() for x in arrays}) == 1
