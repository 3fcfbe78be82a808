"""Says when a worker should make way for a new one: it has leaked, or it is old."""

import time

import psutil

from fuzzer.backends.cache_bounds import HOUR
from fuzzer.limits import MIB

MOST_BYTES = 800 * MIB
# A card's runtime can take more than that before any case has run.
_LEAST_GROWTH_BYTES = 400 * MIB
_SECONDS_BETWEEN_LOOKS = 0.05


class Wear:
    def __init__(self) -> None:
        self._process = psutil.Process()
        self._born = self._looked = time.monotonic()
        self._most_bytes = 0

    def is_worn_out(self) -> bool:
        """Asked after each case."""
        now = time.monotonic()
        if self._most_bytes and now < self._looked + _SECONDS_BETWEEN_LOOKS:
            return False
        self._looked, held = now, self._process.memory_info().rss
        self._most_bytes = self._most_bytes or max(MOST_BYTES, held + _LEAST_GROWTH_BYTES)
        return held > self._most_bytes or now > self._born + HOUR
