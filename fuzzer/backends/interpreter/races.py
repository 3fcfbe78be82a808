"""Finds elements that two programs touch with nothing to order them, by the emulator's rules.

Programs run in turn and stamp what they read and write. Every atomic starts a new stamp, and so releases the accesses
before it. A program that looks at what another's atomic wrote has acquired all that was released until then: that
covers locks, flags and counters of finished programs. A write that leaves the value as it was races with nothing.
"""

import bisect
import math

import numpy as np

from fuzzer.cases.storage import untouched_pages
from fuzzer.dtypes import Array

_CELL = np.dtype([("writer", "i4"), ("reader", "i4"), ("atomic", "?"), ("changed", "?"), ("rival", "i4")])


class Clock:
    """The order of one launch's accesses. Stamp 0 is nobody's."""

    def __init__(self) -> None:
        self.stamp = 0
        self.first = 1  # The running program's first stamp.
        self.acquired = 0  # What was released with a stamp below this comes before the running program's accesses.
        self._last_stamps: list[int] = []

    def start_program(self) -> None:
        if self.stamp:
            self._last_stamps.append(self.stamp)
        self.stamp = self.first = self.stamp + 1
        self.acquired = 0

    def release(self) -> None:
        self.stamp += 1

    def program_of(self, stamp: int) -> int:
        return bisect.bisect_left(self._last_stamps, stamp)

    def foreign(self, stamps: Array) -> Array:
        return (stamps > 0) & (stamps < self.first)

    def unordered(self, stamps: Array) -> Array:
        """The stamps of other programs' accesses that may as well come after the present one, and 0 for the rest."""
        unordered = self.foreign(stamps)
        if self.acquired:
            unordered &= (stamps >= self.acquired) | np.isin(stamps, self._last_stamps)
        return stamps * unordered


class Shadow:
    """Who touched each part of one tensor. Accesses come as packed offsets, and each gives a rival's stamp or 0."""

    def __init__(self, clock: Clock, size: int, itemsize: int) -> None:
        self._clock = clock
        self._granule = itemsize
        self._cells = np.frombuffer(untouched_pages(size // itemsize * _CELL.itemsize), _CELL, size // itemsize)

    def is_written(self, offsets: Array) -> Array:
        written: Array = self._cells["writer"][offsets // self._granule] > 0
        return written

    def read(self, offsets: Array, size: int, acquires: bool) -> Array:
        clock, where = self._clock, self._where(offsets, size)
        cells = self._cells[where]
        # A plain read also races with the earlier atomics that this program's own atomic covers.
        rivals = np.maximum(clock.unordered(cells["writer"]), clock.unordered(cells["rival"]) * cells["atomic"])
        rivals *= cells["changed"]
        if acquires:
            synchronising = cells["atomic"] | bool(clock.acquired)
            released = np.maximum(cells["writer"] * clock.foreign(cells["writer"]), cells["rival"]) * synchronising
            # A plain write may have hidden the stamp of the release.
            bounds = np.where(cells["atomic"], released + 1, clock.first) * (released > 0)
            clock.acquired = int(bounds.max(initial=clock.acquired))
            rivals *= ~synchronising
        else:
            # An earlier reader stays, or this program's next write would seem to have no rival.
            self._cells["reader"][where] = np.where(clock.unordered(cells["reader"]), cells["reader"], clock.stamp)
        worst: Array = rivals.max(-1)
        return worst

    def write(self, offsets: Array, size: int, changed: Array, atomic: bool) -> Array:
        clock, where = self._clock, self._where(offsets, size)
        cells, changed = self._cells[where], changed[:, None]
        writers = np.maximum(clock.unordered(cells["writer"]), clock.unordered(cells["rival"]))
        rivals = np.maximum(writers * ~(cells["atomic"] & atomic), clock.unordered(cells["reader"])) * changed
        # A program's atomic does not make its earlier plain write safe.
        stays = (cells["writer"] >= clock.first) & ~cells["atomic"] & atomic
        cells["writer"] = np.where(stays, cells["writer"], clock.stamp)
        cells["atomic"] = ~stays & atomic
        cells["changed"] |= changed
        cells["rival"] = writers
        self._cells[where] = cells
        worst: Array = rivals.max(-1)
        return worst

    def _where(self, offsets: Array, size: int) -> Array:
        """A row of cells for each access. They are split when a cast pointer reaches into an element."""
        granule = math.gcd(self._granule, size, int(np.bitwise_or.reduce(offsets)))
        if granule < self._granule:
            self._cells, self._granule = np.repeat(self._cells, self._granule // granule), granule
        where: Array = offsets[:, None] // granule + np.arange(size // granule)
        return where
