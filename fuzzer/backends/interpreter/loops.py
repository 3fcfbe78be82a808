"""Tells a loop that never ends from one that is merely slow here."""

import math
import time
from collections.abc import Mapping

from fuzzer.errors import Unsupported

# A loop is judged after each so many trips, once it has had this much CPU time.
PERIOD_TRIPS = 256
PATIENCE_SECONDS = 1.5
# With more trips left than this, native code would not end within minutes either.
ENDLESS_TRIPS = 1 << 29
LONGEST_LOOP_SECONDS = 20.0

Gaps = Mapping[object, float]  # By comparison: how far apart its two numbers were when it last ran.


class Watch:
    """Times one entry into a loop."""

    def __init__(self) -> None:
        self.trips = 0
        self._entered = time.thread_time()
        self._earlier_gaps: Gaps = {}

    def is_endless(self, gaps: Gaps) -> bool:
        """Counts a trip. Any of the gaps may be the one that ends the loop, so it is endless if none is closing."""
        self.trips += 1
        if self.trips % PERIOD_TRIPS != 1:
            return False
        earlier, self._earlier_gaps = self._earlier_gaps, dict(gaps)
        seconds = time.thread_time() - self._entered
        if self.trips == 1 or seconds < PATIENCE_SECONDS:
            return False
        periods = (gaps[key] / (gap - gaps[key]) for key, gap in earlier.items() if gaps[key] < gap)
        trips_left = PERIOD_TRIPS * min(periods, default=math.inf)
        if trips_left > ENDLESS_TRIPS:
            return True
        if seconds * trips_left / self.trips > LONGEST_LOOP_SECONDS:
            raise Unsupported("a loop has too many trips for the interpreter")
        return False
