"""The loads, stores and atomics of one launch, in the process's own memory and within the launch's bounds."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.hivm.memory import HOST, Extent
from fuzzer.backends.emulator.hivm.numbers import DType, dtype_of, filled, unsigned
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.emulator.runtime.lanes import TAG_SHIFT
from fuzzer.backends.interpreter.lowering.blocks import PAD_NAN
from fuzzer.backends.interpreter.reading import AXES, BASE, PADDING, pointee, tile_of
from fuzzer.dtypes import Array
from fuzzer.localisation.ops import moved, tag_of
from fuzzer.localisation.record import Access

NAMES = ("tt.load", "tt.store", "tt.descriptor_load", "tt.descriptor_store", "tt.atomic_rmw", "tt.atomic_cas")
_ALL = np.asarray(True)
# In the order of Triton's `RMWOp`, which starts at 1.
_UPDATES: list[Any] = [
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.add, np.add, np.maximum, np.minimum),
    lambda old, new: np.maximum(unsigned(old), unsigned(new)),
    lambda old, new: np.minimum(unsigned(old), unsigned(new)),
    lambda old, new: new,
]


@functools.lru_cache(4096)
def element_of(op: Op) -> DType:
    return dtype_of(pointee(op.operands[0]))


@functools.lru_cache(4096)
def shape_of(op: Op) -> tuple[int, ...]:
    return tile.shape if (tile := tile_of(op.operands[0])) else op.operands[0].type.shape


@functools.lru_cache(4096)
def positions(op: Op) -> tuple[int | None, ...]:
    """Where the op has its pointers, its mask and its data. A compare-and-swap has what it expects as a fourth."""
    count = len(op.operands)
    if tile_of(op.operands[0]):
        return None, None, None if op.name.endswith("load") else 1
    if op.name == "tt.load":
        return 0, 1 if count > 1 else None, 2 if count > 2 else None
    return (0, None, 2, 1) if op.name == "tt.atomic_cas" else (0, 2 if count > 2 else None, 1)


def lanes_of(op: Op, operands: list[Array], unspecified: int) -> list[Array]:
    """The op's operands, as `positions` orders them. A masked lane with no `other` is all of one byte."""
    pointers, mask, data, *more = (None if at is None else operands[at] for at in positions(op))
    if pointers is None:
        pointers, mask, is_nan = _of_block(op, operands)
        data = np.asarray(np.nan if is_nan else 0, element_of(op)) if data is None else data
    data = filled((), element_of(op), unspecified) if data is None else data
    return [pointers, _ALL if mask is None else mask, data, *more]  # type: ignore[list-item]


def _of_block(op: Op, operands: list[Array]) -> tuple[Array, Array, bool]:
    row, shape = operands[0], shape_of(op)
    limits, strides, offsets = row[AXES:].reshape(3, -1)
    checked, padding = op.integers("boundaryCheck"), int(op.find("padding", r"(\d+)") or 0)
    if op.name.startswith("tt.descriptor"):
        offsets, checked, padding = np.array(operands[-len(shape) :]), list(range(len(shape))), row[PADDING]
    places = [each + start for each, start in zip(np.indices(shape, sparse=True), offsets, strict=True)]
    distance = np.asarray(sum(each * stride for each, stride in zip(places, strides, strict=True)))
    inside = [(places[axis] >= 0) & (places[axis] < limits[axis]) for axis in checked]
    mask = functools.reduce(np.logical_and, inside, _ALL)
    return moved(row[BASE], distance, element_of(op).itemsize), mask, padding == PAD_NAN


@functools.cache
def _at_each_byte(dtype: DType) -> Array:
    """Item `n` is the element at address `n + 1`."""
    return np.ndarray((len(HOST) - 8,), dtype, HOST, strides=(1,))


class Regions:
    def __init__(self, pointers: Sequence[Pointer], poison: int, wide: dict[int, tuple[bytes, Any]] | None) -> None:
        """`wide` keeps what was stored with more digits than memory has, by address."""
        self._pointers, self._poison, self._wide = pointers, poison, wide
        self._extents = [(Extent.of(each.bounds.readable), Extent.of(each.bounds.writable)) for each in pointers]

    def access(self, op: Op, pointers: Array, mask: Array) -> Access:
        shape, size, writes = shape_of(op), element_of(op).itemsize, not op.name.endswith("load")
        pointers, active = _flat(pointers, shape), _flat(mask, shape)
        tags = tag_of(pointers)
        addresses, tag = pointers - (tags << TAG_SHIFT), int(tags[0])
        if 0 < tag <= len(self._pointers) and (tags == tag).all():
            inside = self._extents[tag - 1][writes].holds(addresses, size)
        else:
            held = [each[writes].holds(addresses, size) for each in self._extents]
            inside, tag = np.any(held, 0), 1 + int(np.argmax(np.sum(held, 1)))
        return Access(self._pointers[tag - 1], addresses, active, active & ~inside)

    def load(self, op: Op, access: Access, other: Array) -> Array:
        dtype, lanes = element_of(op), access.active & ~access.stray
        values = np.array(_flat(other, shape_of(op)), dtype)
        values[access.stray] = filled((), dtype, self._poison)
        values[lanes] = _at_each_byte(dtype)[access.addresses[lanes] - 1]
        if self._wide:
            kept = ((lane, self._wide.get(int(access.addresses[lane]))) for lane in np.flatnonzero(lanes))
            if wider := {lane: each[1] for lane, each in kept if each and each[0] == values[lane].tobytes()}:
                values = values.astype(next(iter(wider.values())).dtype)
                values[list(wider)] = list(wider.values())
        return values.reshape(shape_of(op))

    def store(self, op: Op, access: Access, values: Array) -> None:
        dtype, lanes = element_of(op), access.active & ~access.stray
        addresses, values = access.addresses[lanes], _flat(values, shape_of(op))[lanes]
        _at_each_byte(dtype)[addresses - 1] = narrow = values.astype(dtype)
        if self._wide is not None and values.itemsize > dtype.itemsize:
            self._wide.update(zip(addresses.tolist(), zip(map(np.generic.tobytes, narrow), values)))  # noqa: B905

    def update(self, op: Op, access: Access, given: Array, expected: Array | None = None) -> Array:
        """Gives the old values. Lanes that have one address take turns."""
        dtype, shape = element_of(op), shape_of(op)
        memory, given, old = (
            _at_each_byte(dtype),
            _flat(given, shape).astype(dtype),
            np.zeros(len(access.active), dtype),
        )
        left = np.flatnonzero(access.active & ~access.stray)
        while left.size:
            first = np.unique(access.addresses[left], return_index=True)[1]
            lanes, left = left[first], np.delete(left, first)
            old[lanes] = memory[at := access.addresses[lanes] - 1]
            if expected is not None:
                memory[at] = np.where(old[lanes] == _flat(expected, shape)[lanes], given[lanes], old[lanes])
            else:
                update = _UPDATES[op.integer("atomic_rmw_op") - 1] if op.name == "tt.atomic_rmw" else np.add
                memory[at] = update(old[lanes], given[lanes])
        return old.reshape(shape)


def _flat(tile: Array, shape: tuple[int, ...]) -> Array:
    if tile.shape != shape:
        tile, small = np.empty(shape, tile.dtype), tile
        tile[...] = small
    return tile.reshape(-1)
