"""Sets of bytes in host memory: which addresses belong to a tensor, and what they hold."""

import ctypes
from typing import Any

import numpy as np

from fuzzer.backends.host import View
from fuzzer.dtypes import Array


class Region:
    """A view's bytes as sorted runs. Its cost follows the view's elements, however far apart they lie."""

    def __init__(self, view: View) -> None:
        self.address = view.address
        self._starts, self._ends = _runs(view)
        lengths = self._ends - self._starts
        self._packed_starts = np.cumsum(lengths) - lengths
        self.packed_bytes = int(lengths.sum())
        self._span = int(self._ends[-1])

    def locate(self, addresses: Array, size: int) -> tuple[Array, Array]:
        """Which accesses of `size` bytes lie inside, and how far into the region without its gaps each of those is."""
        offsets = addresses - self.address
        if len(self._starts) == 1:
            return (offsets >= 0) & (offsets <= self._span - size), offsets
        run = np.searchsorted(self._starts, offsets, side="right") - 1
        return (run >= 0) & (offsets <= self._ends[run] - size), offsets - self._starts[run] + self._packed_starts[run]

    def distance(self, addresses: Array) -> Array:
        """How far each address is from the region's span."""
        offsets = addresses.astype(np.float64) - self.address
        distance: Array = np.maximum(np.maximum(-offsets, offsets - self._span + 1), 0)
        return distance

    def read(self, addresses: Array, dtype: np.dtype[Any]) -> Array:
        values: Array = self._at_every_byte(dtype)[addresses - self.address]
        return values

    def write(self, addresses: Array, values: Array) -> None:
        self._at_every_byte(values.dtype)[addresses - self.address] = values

    def _at_every_byte(self, dtype: np.dtype[Any]) -> Array:
        memory: Any = (ctypes.c_char * _ADDRESS_SPACE).from_address(self.address)
        return np.ndarray((self._span - dtype.itemsize + 1,), dtype, memory, strides=(1,))


# One length for all regions, because ctypes makes a class for each.
_ADDRESS_SPACE = 1 << 47


def _runs(view: View) -> tuple[Array, Array]:
    starts = np.zeros(1, np.int64)
    if 0 in view.shape:
        return starts, starts
    length = view.itemsize
    for stride, size in sorted(zip(view.strides, view.shape, strict=True)):
        step = stride * view.itemsize
        if len(starts) == 1 and step <= length:
            length += step * (size - 1)
        else:
            starts = np.add.outer(step * np.arange(size), starts).reshape(-1)
    starts = np.sort(starts)
    apart = starts[1:] > starts[:-1] + length
    return starts[np.append(True, apart)], starts[np.append(apart, True)] + length
