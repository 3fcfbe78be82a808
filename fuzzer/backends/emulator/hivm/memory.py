"""Memories with byte addresses, and views of them. An `i1` takes one bit."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.hivm.numbers import DType, filled, wrapped
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.host import View
from fuzzer.dtypes import Array
from fuzzer.errors import Unsupported

BLOCK = 32  # The bytes that the chip moves and aligns as one.
MOST_ELEMENTS = 2**24  # Far more than the chip holds.
_NEGATIVE_SIZE = 2**63  # What the chip would take one for.

# The process's memory from address 1 on, since NumPy takes a buffer at 0 for none. Only checked parts are viewed.
HOST = memoryview((ctypes.c_uint8 * 2**56).from_address(1))


class Extent(NamedTuple):
    """Runs of bytes, repeated at each level's stride."""

    start: int
    end: int
    run: int
    levels: tuple[tuple[int, int], ...] = ()  # Stride and count, outermost first.

    @classmethod
    def of(cls, view: View) -> "Extent":
        span, run, levels = _runs(view.itemsize, view.shape, view.strides)
        return cls(view.address, view.address + span, run, levels)

    def holds(self, addresses: Array, size: int) -> Array:
        rest = addresses - self.start
        inside = rest >= 0
        for stride, count in self.levels:
            number, rest = np.divmod(rest, stride)
            inside &= number < count
        return np.asarray(inside & (rest <= self.run - size))


@functools.lru_cache(maxsize=1024)
def _runs(size: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, int, tuple[tuple[int, int], ...]]:
    if 0 in shape:
        return 0, 0, ()
    span = run = size
    levels: list[tuple[int, int]] = []
    for stride, count in sorted((stride * size, count) for count, stride in zip(shape, strides, strict=True)):
        reach = span + (count - 1) * stride
        if reach == span:
            continue
        if stride > span or (levels and stride == span):
            levels.insert(0, (stride, count))
        else:  # Axes that interleave get all that they span, and so no false alarm.
            run, levels = reach, []
        span = reach
    return span, run, tuple(levels)


class Space:
    """One memory. Its name is "ub", "cbuf" or "cc" on the chip, "workspace", "argument", or "local" before planning."""

    def __init__(self, name: str, size: int = 0, pointer: Pointer | None = None) -> None:
        self.name, self.pointer = name, pointer
        self.data: Any = HOST if pointer else np.empty(size, np.uint8)
        self.origin = 1 if pointer else 0  # The address of `data[0]`.
        self.readable = Extent.of(pointer.bounds.readable) if pointer else Extent(0, size, size)
        self.writable = Extent.of(pointer.bounds.writable) if pointer else self.readable
        self.accesses: dict[int, dict[Any, Any]] = {}  # See `ordering`.
        self.writes: list[Ref] = []  # See `overlap`.


class Buffer:
    """What one allocation or argument names. The masks have a bit for each byte from `start` on."""

    __slots__ = ("end", "is_rotated", "lost", "op", "rival", "seen", "space", "start", "written")

    def __init__(self, space: Space, start: int = 0, end: int = 0, op: Op | None = None) -> None:
        self.space, self.start, self.end, self.op = space, start, end, op
        self.is_rotated = False  # It has several addresses, and no pass has yet said which trip of a loop takes which.
        self.rival: Buffer | None = None
        self.seen = self.written = self.lost = 0

    def renew(self) -> None:
        self.written = self.lost = 0


def dense(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def bit_width(dtype: DType) -> int:
    return 1 if dtype.kind == "b" else 8 * dtype.itemsize


def whole_blocks(shape: Sequence[int], dtype: DType) -> int:
    """The bytes that a buffer takes."""
    return -(-math.prod(shape) * bit_width(dtype) // (8 * BLOCK)) * BLOCK


class Ref:
    """A memref. `base` is an address, and the offset and strides count elements. It touches bytes `low` to `high`."""

    __slots__ = ("_mask", "base", "buffer", "count", "dtype", "high", "low", "offset", "shape", "strides", "view")

    def __init__(
        self, buffer: Buffer, base: int, dtype: DType, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self.buffer, self.base, self.dtype = buffer, base, dtype
        self.offset, self.shape, self.strides = offset, shape, strides
        low, high, count = offset, offset + 1, 1
        for size, stride in zip(shape, strides, strict=True):
            count *= size if size >= 0 else _NEGATIVE_SIZE
            if stride < 0:
                low += (size - 1) * stride
            else:
                high += (size - 1) * stride
        width = bit_width(dtype)
        self.low, self.high = base + low * width // 8, base - (-high * width // 8)
        self.count = count
        self.view: Array | None = None  # Kept once the whole is known to be in bounds.
        self._mask = 0

    def laid_out(self, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> "Ref":
        return Ref(self.buffer, self.base, self.dtype, offset, shape, strides)

    def resized(self, shape: tuple[int, ...]) -> "Ref":
        return self if shape == self.shape else self.laid_out(self.offset, shape, self.strides)

    def element(self, indices: Sequence[int]) -> "Ref":
        steps = (int(index) * stride for index, stride in zip(indices, self.strides, strict=True))
        return self.laid_out(wrapped(self.offset + sum(steps)), (), ())

    @property
    def mask(self) -> int:
        """A bit for each byte that it touches, from `low` on."""
        if not self._mask:
            width = bit_width(self.dtype)
            span, mask = -(-width // 8), (1 << -(-width // 8)) - 1
            for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
                mask, span = _repeated(mask, span, stride * width, size)
            self._mask = mask
        return self._mask

    def read(self, fill: int) -> tuple[Array, int | None]:
        """The values, which may be a view, and the first address that is out of bounds. Those read as `fill`."""
        if not self.count:
            return np.empty([max(size, 0) for size in self.shape], self.dtype), None
        space = self.buffer.space
        inside = self._inside(space.readable)
        if inside is None:
            return self._bits()[1] if self.dtype.kind == "b" else self._view(), None
        values, addresses = filled(self.shape, self.dtype, fill), self._addresses()
        if self.dtype.kind != "b" and inside.any():
            values[inside] = self._anywhere(space.readable)[addresses[inside] - space.readable.start]
        return values, int(addresses[~inside][0])

    def write(self, values: Any) -> int | None:
        """Gives the first address that is out of bounds. Nothing is written at those."""
        if not self.count:
            return None
        space = self.buffer.space
        inside = self._inside(space.writable)
        if inside is None and self.dtype.kind == "b":
            unpacked, view = self._bits()
            view[...] = values
            space.data[self.low : self.high] = np.packbits(unpacked, bitorder="little")
        elif inside is None:
            self._view()[...] = values
        else:
            addresses = self._addresses()
            if self.dtype.kind != "b" and inside.any():
                kept = np.broadcast_to(values, self.shape)[inside]
                self._anywhere(space.writable)[addresses[inside] - space.writable.start] = kept
            return int(addresses[~inside][0])
        return None

    def _inside(self, extent: Extent) -> Array | None:
        """Which elements are in bounds, or None if all are."""
        if self.count > MOST_ELEMENTS:
            raise Unsupported("an access has a negative or huge size after the later passes")
        if self.dtype.kind == "b" and self.buffer.space.pointer:
            raise Unsupported("the executor of the later passes cannot address single bits of global memory")
        if not extent.levels and extent.start <= self.low and self.high <= extent.end:
            return None
        inside = extent.holds(self._addresses(), self.dtype.itemsize)
        return None if inside.all() else inside

    def _addresses(self) -> Array:
        places = np.array(wrapped(self.offset), np.int64)
        for size, stride in zip(self.shape, self.strides, strict=True):
            places = np.add.outer(places, np.arange(size) * wrapped(stride))
        return np.asarray(
            wrapped(self.base) + (places >> 3 if self.dtype.kind == "b" else places * self.dtype.itemsize)
        )

    def _view(self) -> Array:
        space, size = self.buffer.space, self.dtype.itemsize
        strides = [wrapped(stride * size) for stride in self.strides]
        start = wrapped(self.base + self.offset * size) - space.origin
        view: Array = np.ndarray(self.shape, self.dtype, space.data, start, strides)
        if space.readable == space.writable:
            self.view = view
        return view

    def _bits(self) -> tuple[Array, Array]:
        """A copy of its bytes with an item for each bit, and its own view of that."""
        unpacked = np.unpackbits(self.buffer.space.data[self.low : self.high], bitorder="little")
        first = self.offset - 8 * (self.low - self.base)
        return unpacked, np.ndarray(self.shape, bool, unpacked, first, self.strides)

    def _anywhere(self, extent: Extent) -> Array:
        """An element for each byte of the extent at which one could start."""
        space, count = self.buffer.space, extent.end - extent.start - self.dtype.itemsize + 1
        return np.ndarray((count,), self.dtype, space.data, extent.start - space.origin, (1,))


def _repeated(mask: int, span: int, stride_bits: int, count: int) -> tuple[int, int]:
    """A mask of `span` bytes, repeated along an axis. Bits that do not start a byte are left out."""
    stride, reach = stride_bits // 8, (count - 1) * stride_bits // 8
    if stride <= span and mask + 1 == 1 << span:
        return (1 << (span + reach)) - 1, span + reach
    done = 1
    while done < count and not stride_bits % 8:
        more = min(done, count - done)
        mask |= mask << (more * stride)
        done += more
    return mask, span + reach
