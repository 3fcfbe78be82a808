"""The evaluator's memory. A buffer has no size of its own: it is as long as the kernel's active lanes reach."""

from dataclasses import dataclass

import numpy as np

from fuzzer.dtypes import DTYPES, Array
from fuzzer.generator.arithmetic import exact, held, require, require_summable
from fuzzer.generator.tree import FLOATS

MOST_ELEMENTS = 1 << 13
_SPACING = 48  # The bits of an address that are its offset, so that no sum of offsets reaches another buffer.
_UNTOUCHED, _SEVERAL = -1, -2
_ATOMICS = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
# Programs may share an element if they all only read it, or all apply one of these atomics and drop its result.
_SHARED_USES = ("read", *_ATOMICS)


@dataclass
class Buffer:
    dtype: str
    values: Array  # As `held` gives them.
    users: Array | None  # If programs could race on it, for each element: which program touched it, and how.
    reach: int = 0

    def viewed(self, dtype: str) -> Array:
        return self.values if dtype == self.dtype else self.values.astype(DTYPES[self.dtype]).view(DTYPES[dtype])


class Memory:
    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self.program = 0

    def add(self, dtype: str, pattern: Array, may_race: bool) -> Array:
        """The address of a buffer that repeats the pattern."""
        values = np.empty((-(-MOST_ELEMENTS // len(pattern)), len(pattern)), held(0, dtype).dtype)
        values[:] = pattern
        users = np.full((2, MOST_ELEMENTS), _UNTOUCHED, np.int8) if may_race else None
        self.buffers.append(Buffer(dtype, values.ravel()[:MOST_ELEMENTS], users))
        return np.asarray(len(self.buffers) - 1 << _SPACING, np.int64)

    def load(self, addresses: Array, dtype: str) -> Array:
        result = np.empty(len(addresses), held(0, dtype).dtype)
        for buffer, lanes, places in self._touch(addresses, dtype, "read"):
            result[lanes] = buffer.viewed(dtype)[places]
        return result

    def store(self, addresses: Array, dtype: str, values: Array) -> None:
        require(len(set(addresses.tolist())) == len(addresses), "two lanes write one element")
        for buffer, lanes, places in self._touch(addresses, dtype, "write"):
            buffer.values[places] = values[lanes]

    def update(self, addresses: Array, dtype: str, values: Array, how: str, uses_result: bool) -> Array:
        """An atomic. Returns what was there."""
        require(values == values, "an atomic's NaN is open")
        if uses_result or how == "xchg":
            old = self.load(addresses, dtype)
            require(old == old, "an atomic's NaN is open")
            if how == "add":
                require_summable(np.stack([old, values]), np.abs(old) + np.abs(values), dtype)
            self.store(addresses, dtype, values if how == "xchg" else _ATOMICS[how](old, values))
            return old
        for buffer, lanes, places in self._touch(addresses, dtype, how):
            terms = np.stack([buffer.values[places], values[lanes]])
            require(terms == terms, "an atomic's NaN is open")
            if how == "add" and dtype in FLOATS:
                # Room for the lanes and programs that may come first.
                require_summable(terms, np.abs(terms).max() * 64, dtype)
            _ATOMICS[how].at(buffer.values, places, values[lanes])
            exact(buffer.values[places], dtype)
        return values

    def _touch(self, addresses: Array, dtype: str, use: str) -> list[tuple[Buffer, Array | slice, Array]]:
        """Each buffer that the addresses are in, which of them are, and at which of its elements."""
        touched, size = [], DTYPES[dtype].itemsize
        slots = {address >> _SPACING for address in addresses.tolist()}
        for slot in slots:
            require(0 <= slot < len(self.buffers), "an active lane is out of bounds")
            buffer, lanes = self.buffers[slot], addresses >> _SPACING == slot if len(slots) > 1 else slice(None)
            offsets = addresses[lanes] - (slot << _SPACING)
            reach = -(-(max(offsets.tolist()) + size) // DTYPES[buffer.dtype].itemsize)
            require(reach <= MOST_ELEMENTS, "an active lane is out of bounds")
            if dtype != buffer.dtype:
                require(buffer.users is None and use == "read" and offsets % size == 0, "a cast pointer is misused")
            buffer.reach, places = max(buffer.reach, reach), offsets // size
            if buffer.users is not None:
                self._note_use(buffer.users, places, _SHARED_USES.index(use) if use in _SHARED_USES else _SEVERAL)
            touched.append((buffer, lanes, places))
        return touched

    def _note_use(self, users: Array, places: Array, use: int) -> None:
        now, before = np.array([[self.program], [use]], np.int8), users[:, places]
        users[:, places] = after = np.where((before == _UNTOUCHED) | (before == now), now, _SEVERAL)
        require((after != _SEVERAL).any(0), "two programs race")
