"""Tells a loop that never ends from one that is merely slow here."""

import time

from fuzzer.errors import Unsupported

# A loop is judged once it has had this much CPU time and this many trips.
PATIENCE_SECONDS = 1.5
FEWEST_TRIPS = 256
# With more trips left than this, native code would not end within minutes either.
ENDLESS_TRIPS = 1 << 29
LONGEST_LOOP_SECONDS = 20.0


class Watch:
    """Times one entry into a loop."""

    def __init__(self) -> None:
        self._entered = time.thread_time()
        self._trips = 0

    def is_overdue(self) -> bool:
        """Counts a trip."""
        self._trips += 1
        return self._trips >= FEWEST_TRIPS and time.thread_time() - self._entered > PATIENCE_SECONDS

    def is_endless(self, trips_left: int | None) -> bool:
        """For an overdue loop. None means that it shows no progress toward an end."""
        if trips_left is None or trips_left > ENDLESS_TRIPS:
            return True
        if (time.thread_time() - self._entered) * trips_left / self._trips > LONGEST_LOOP_SECONDS:
            raise Unsupported("a loop has too many trips for the interpreter")
        return False
