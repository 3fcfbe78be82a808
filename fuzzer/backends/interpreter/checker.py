"""Does one launch's loads, stores and atomics, holding each active lane to the bounds and the race rules."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fuzzer.backends.host import Bounds, Memory, View
from fuzzer.backends.interface import Execution
from fuzzer.backends.interpreter.races import Clock, Shadow
from fuzzer.backends.interpreter.regions import Region
from fuzzer.backends.poison import poison_value
from fuzzer.backends.sites import CAST_POINTER, access_fault
from fuzzer.backends.standin import allocator
from fuzzer.dtypes import Array, bits
from fuzzer.faults import Kind, Site


class Stop(BaseException):
    """Ends the launcher, after the fault that says why was added."""


@dataclass(eq=False)
class Argument:
    """A tensor that pointers lead into."""

    name: str
    address: int
    bounds: Bounds

    @functools.cached_property
    def readable(self) -> Region:
        return Region(self.bounds.readable)

    @functools.cached_property
    def writable(self) -> Region:
        return self.readable if self.bounds.writable == self.bounds.readable else Region(self.bounds.writable)


class Access(NamedTuple):
    """The active lanes of one operation."""

    kind: str  # "read", "write" or "atomic".
    addresses: Array
    dtype: np.dtype[Any]
    origins: tuple[Argument, ...]  # What the pointers were derived from. Empty if they were made from integers.


class _Part(NamedTuple):
    """The lanes of an access that lie inside one argument."""

    access: Access
    argument: Argument
    lanes: Array
    addresses: Array
    offsets: Array  # Packed.


class Checker:
    def __init__(self, memory: Memory, execution: Execution, site: Callable[[], Site]) -> None:
        self.memory, self.execution, self.site = memory, execution, site
        self.arguments: list[Argument] = []
        self.programs: list[tuple[int, ...]] = []  # Those started so far.
        # For loops that wait: how often memory was read, and how often it changed.
        self.reads = self.changes = 0
        self.watched: list[tuple[Region, Array, Array]] | None = None  # If a list, reads are added to it.
        self._clock = Clock()
        self._shadows: dict[int, Shadow] = {}

    def start_program(self, program: tuple[int, ...]) -> None:
        self.programs.append(program)
        self._clock.start_program()

    def poison(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        return np.full(shape, poison_value(self.memory.poison, dtype.itemsize), f"i{dtype.itemsize}").view(dtype)

    def load(self, access: Access, acquires: bool) -> Array:
        values = self.poison(access.addresses.shape, access.dtype)
        for part in self._parts(access):
            values[part.lanes] = self._read(part)
            self._check_race(part, self._shadow(part).read(part.offsets, access.dtype.itemsize, acquires))
        return values

    def store(self, access: Access, values: Array) -> None:
        for part in self._parts(access):
            self._write(part, values[part.lanes])

    def atomic(self, access: Access, update: Callable[[Array, Array], Array], acquires: bool) -> Array:
        """`update` gives the new values from the old ones and their lanes' numbers. Returns the old ones."""
        old = self.poison(access.addresses.shape, access.dtype)
        for whole in self._parts(access):
            if acquires:
                self._check_race(whole, self._shadow(whole).read(whole.offsets, access.dtype.itemsize, acquires))
            for part in _without_repeats(whole):
                old[part.lanes] = self._read(part)
                self._write(part, update(old[part.lanes], part.lanes))
        self._clock.release()
        return old

    def _read(self, part: _Part) -> Array:
        values = part.argument.readable.read(part.addresses, part.access.dtype)
        self.reads += 1
        if self.watched is not None:
            self.watched.append((part.argument.readable, part.addresses, values))
        if part.argument.bounds.input_name is None:
            poisoned = bits(values) == bits(self.poison((1,), values.dtype))
            if poisoned.any():
                unwritten = poisoned & ~self._shadow(part).is_written(part.offsets)
                self._report_first(Kind.UNINITIALIZED, part, unwritten, "nothing was written there")
        return values

    def _write(self, part: _Part, values: Array) -> None:
        region, bounds = part.argument.readable, part.argument.bounds
        changed = bits(region.read(part.addresses, values.dtype)) != bits(values)
        rivals = self._shadow(part).write(part.offsets, values.itemsize, changed, part.access.kind == "atomic")
        self._check_race(part, rivals)
        self.changes += bool(changed.any())
        if bounds.read_only:
            remark = f"changes the read-only input {bounds.input_name}"
            self._report_first(Kind.INPUT_MODIFIED, part, changed, remark, input=bounds.input_name)
        region.write(part.addresses, values)

    def _shadow(self, part: _Part) -> Shadow:
        region = part.argument.readable
        if region.address not in self._shadows:
            itemsize = part.argument.bounds.readable.itemsize
            self._shadows[region.address] = Shadow(self._clock, region.packed_bytes, itemsize)
        return self._shadows[region.address]

    def _check_race(self, part: _Part, rivals: Array) -> None:
        if rivals.any():
            other = self.programs[self._clock.program_of(rivals[rivals.nonzero()][0])]
            self._report_first(Kind.RACE, part, rivals > 0, f"races with program {other}", other_program=list(other))

    def _report_first(self, kind: Kind, part: _Part, faulty: Array, remark: str, **details: object) -> None:
        if faulty.any():
            access, argument = part.access, part.argument
            index = (int(part.addresses[faulty.argmax()]) - argument.address) // access.dtype.itemsize
            name = argument.name if access.origins or kind is not Kind.OUT_OF_BOUNDS else CAST_POINTER
            fault = access_fault(kind, access.kind, self.site(), name, index, self.programs[-1], remark)
            self.execution.report(replace(fault, details=fault.details | details))

    def _parts(self, access: Access) -> Iterator[_Part]:
        """Reports the lanes that are out of bounds, and leaves them out."""
        size = access.dtype.itemsize
        for argument, lanes in self._owners(access):
            addresses = access.addresses[lanes]
            inside, offsets = argument.readable.locate(addresses, size)
            if access.kind != "read" and argument.writable is not argument.readable:
                inside = argument.writable.locate(addresses, size)[0]
            part = _Part(access, argument, lanes, addresses, offsets)
            if not inside.all():
                self._report_first(Kind.OUT_OF_BOUNDS, part, ~inside, "outside the tensor")
                part = _some(part, inside)
            if len(part.lanes):
                yield part

    def _owners(self, access: Access) -> Iterator[tuple[Argument, Array]]:
        """Lanes whose pointers may stem from several tensors go to the nearest."""
        if len(access.origins) == 1:
            yield access.origins[0], np.arange(len(access.addresses))
            return
        candidates = access.origins or self._every_tensor
        nearest = np.argmin([each.readable.distance(access.addresses) for each in candidates], axis=0)
        for index in np.unique(nearest):
            yield candidates[index], np.flatnonzero(nearest == index)

    @functools.cached_property
    def _every_tensor(self) -> tuple[Argument, ...]:
        """What an address that came as an integer may lead into: also tensors that the launch was never given."""
        known = [*self.arguments]
        known += [Argument(each.input_name or "", each.readable.address, each) for each in self.memory.inputs]
        buffers = (self.memory.bounds(allocator.whole(each), ()) for each in allocator.allocations())
        known += [Argument(CAST_POINTER, each.readable.address, each) for each in buffers if each.input_name is None]
        return (*known, Argument(CAST_POINTER, 0, Bounds(_NOWHERE, _NOWHERE, None, False)))


_NOWHERE = View(0, 1, (0,), (1,))


def _some(part: _Part, chosen: Array) -> _Part:
    return part._replace(lanes=part.lanes[chosen], addresses=part.addresses[chosen], offsets=part.offsets[chosen])


def _without_repeats(part: _Part) -> Iterator[_Part]:
    """Rounds in which no address comes twice, so that the lanes which share one update it in turn."""
    order = np.argsort(part.addresses, kind="stable")
    ordered = part.addresses[order]
    turns = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    for turn in range(turns.max() + 1):
        yield _some(part, order[turns == turn])
