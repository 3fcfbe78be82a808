"""Follows one lane of one event backward through a record: the ops, lanes and stores that fed it."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fuzzer.backends.emulator.mlir import Op
from fuzzer.dtypes import Array
from fuzzer.localisation import ops, windows
from fuzzer.localisation.record import DATA, MASK, POINTERS, Event, Node, Record

# An event, some lanes of the one that uses it, and for each of those one of its own.
Edge = tuple[Event | None, Array, Array]
_ARITHMETIC = ("addf", "addi", "mulf", "muli", "subf", "xori")


class Slice:
    """With `is_exact`, only what became part of the value: no address, and no operand that lost to another."""

    def __init__(self, record: Record, root: Node, is_exact: bool) -> None:
        self.root, self._is_exact = root, is_exact
        self._writes = [each for each in record.events if each.writes]
        self.lanes: dict[Event, Array] = {}  # From the last event to the first.
        self._users: dict[Event, tuple[Array, Array]] = {}  # For each lane, an event's number and its lane.
        self._events = record.events
        waiting = defaultdict(list, {root.event: [(np.array([root.lane]), np.array([-1]), np.array([0]))]})
        for event in reversed(record.events[: root.event.number + 1]):
            if event in waiting:
                lanes, users, theirs = map(np.concatenate, zip(*waiting.pop(event), strict=True))
                self.lanes[event], first = np.unique(lanes, return_index=True)
                self._users[event] = users[first], theirs[first]
                for origin, own, its in self.edges(event, self.lanes[event]):
                    if origin and its.size:
                        waiting[origin].append((its, np.full(its.size, event.number), own))

    def has(self, node: Node) -> bool:
        return node.event in self.lanes and node.lane in self.lanes[node.event]

    def empty_loops(self) -> list[Event]:
        """Of the root's program, those that made no trip before it. They feed nothing, which may be the fault."""
        root = self.root.event
        own = (
            each for each in self._events[: root.number] if (each.launch, each.program) == (root.launch, root.program)
        )
        return list({each.key: each for each in own if each.is_empty_loop}.values())

    def loaded(self) -> set[Event]:
        """The events that touch memory, or have one that does behind them."""
        found = set[Event]()
        for event, lanes in reversed(self.lanes.items()):
            if event.access or any(origin in found for origin, _, its in self.edges(event, lanes) if its.size):
                found.add(event)
        return found

    def path(self, node: Node) -> list[Node]:
        """From a node of the slice to the root."""
        nodes = [node]
        while node.event is not self.root.event:
            at = np.searchsorted(self.lanes[node.event], node.lane)
            user, lane = (int(each[at]) for each in self._users[node.event])
            nodes.append(node := Node(self._events[user], lane))
        return nodes

    def edges(self, event: Event, lanes: Array) -> Iterator[Edge]:
        if event.access:
            yield from self._of_access(event, lanes)
        else:
            yield from ((event.origins[at], own, its) for at, own, its in operand_lanes(event, lanes, self._is_exact))
        if not self._is_exact:
            yield from ((control, lanes, np.zeros_like(lanes)) for control in event.controls)

    def _of_access(self, event: Event, lanes: Array) -> Iterator[Edge]:
        assert event.access
        active = event.access.active[lanes]
        data = lanes if event.writes else lanes[~active]
        yield event.origins[DATA], data, data
        if not event.name.endswith("store"):
            yield from self.writers(event, lanes[active])
        if not self._is_exact:
            yield from ((event.origins[at], lanes, lanes) for at in (POINTERS, MASK))

    def writers(self, event: Event, lanes: Array) -> Iterator[Edge]:
        """The last store to each of these lanes' addresses, of any launch."""
        assert event.access
        for write in (each for each in reversed(self._writes) if each.number < event.number):
            assert write.access
            if not lanes.size:
                return
            written = np.flatnonzero(write.access.active)
            if write.access.region.bounds.readable.address == event.access.region.bounds.readable.address:
                by_address = dict(zip(write.access.addresses[written].tolist(), written, strict=True))
                theirs = np.array([by_address.get(each, -1) for each in event.access.addresses[lanes].tolist()])
                if (is_found := theirs >= 0).any():
                    yield write, lanes[is_found], theirs[is_found]
                    lanes = lanes[~is_found]


def picks(event: Event) -> bool:
    """Whether its result is one of its operands' elements, which it chose by their values."""
    if event.name == "reduce":
        return not any(each.name.endswith(_ARITHMETIC) for each in event.op.body.ops)
    return event.name.startswith(("max", "min"))


def operand_lanes(event: Event, lanes: Array, is_exact: bool) -> Iterator[tuple[int, Array, Array]]:
    """An operand's position, lanes of the result, and the lane of the operand that each takes."""
    op, shapes = event.op, [each.type.shape for each in event.op.operands[: len(event.operands)]]
    if ops.is_move(op):
        for numbers in _moved_numbers(op):
            position, its = np.divmod(numbers[lanes], max(map(math.prod, shapes)))
            yield from ((at, lanes[position == at], its[position == at]) for at in range(len(shapes)))
    elif event.name in ("reduce", "scan"):
        own, its = _along_axis(event, lanes)
        if is_exact and picks(event) and (is_picked := _same(event.operand(0)[its], event.result()[own])).any():
            own, first = np.unique(own[is_picked], return_index=True)
            its = its[is_picked][first]
        yield from ((at, own, its) for at in range(len(shapes)))
    elif event.name == "dot":
        *batch, row, column = np.unravel_index(own := lanes.repeat(depth := shapes[0][-1]), event.shape)
        inner = np.tile(np.arange(depth), len(lanes))
        yield 0, own, np.asarray(np.ravel_multi_index((*batch, row, inner), shapes[0]))
        yield 1, own, np.asarray(np.ravel_multi_index((*batch, inner, column), shapes[1]))
        yield 2, lanes, lanes
    elif event.name == "gather":
        index = list(np.unravel_index(lanes, event.shape))
        index[op.integer("axis")] = event.operand(1)[lanes]
        yield 0, lanes, np.asarray(np.ravel_multi_index(index, shapes[0], "wrap"))
        yield 1, lanes, lanes
    elif op.name in windows.NAMES:
        yield from _through_window(event, lanes, is_exact)
    elif event.name in ("sort", "histogram"):
        wanted = event.result()[lanes] if event.name == "sort" else lanes
        rows, its = np.nonzero(_same(wanted[:, None], event.operand(0)) | (not is_exact))
        yield 0, lanes[rows], its
    else:
        taken = _taken(event, lanes) if is_exact else {}
        for at, shape in enumerate(shapes):
            own, count = lanes[taken.get(at, slice(None))], math.prod(shape)
            if shape == event.shape:
                yield at, own, own
            elif own.size:
                yield at, np.full(count, own[0]), np.arange(count)


def _through_window(event: Event, lanes: Array, is_exact: bool) -> Iterator[tuple[int, Array, Array]]:
    covered, whole = windows.lanes(event.op, event.operands), windows.whole_at(event.op)
    if whole:
        is_inside = np.isin(lanes, covered)
        yield 0, lanes[is_inside], np.searchsorted(covered, lanes[is_inside])
        yield 1, lanes[~is_inside], lanes[~is_inside]
    else:
        yield 0, lanes, covered[lanes]
    if not is_exact:
        yield from ((at, lanes, np.zeros_like(lanes)) for at in range(whole + 1, len(event.operands)))


def _taken(event: Event, lanes: Array) -> dict[int, Array]:
    """For an op that chooses among its operands: in which of the lanes each counts."""
    if event.name == "select":
        is_first = np.broadcast_to(event.operands[0], event.shape).reshape(-1)[lanes]
        return {0: np.zeros_like(is_first), 1: is_first, 2: ~is_first}
    if picks(event):
        is_first = _same(event.operand(0)[lanes], event.result()[lanes])
        return {0: is_first, 1: ~is_first}
    return {}


def _along_axis(event: Event, lanes: Array) -> tuple[Array, Array]:
    shape, axis = event.op.operands[0].type.shape, event.op.integer("axis")
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    own, place = lanes.repeat(length), np.tile(np.arange(length), len(lanes))
    outer = own // inner
    if event.name == "scan":
        outer, reached = np.divmod(outer, length)
        is_before = place >= reached if event.op.find("reverse", "(true)") else place <= reached
        own, place, outer = own[is_before], place[is_before], outer[is_before]
    return own, (outer * length + place) * inner + own % inner


@functools.lru_cache(1024)
def _moved_numbers(op: Op) -> list[Array]:
    """The op, run on the numbers of its operands' lanes."""
    run, step = ops.move(op), max(each.type.count for each in op.operands)
    assert run
    moved = run(
        *(np.arange(each.type.count).reshape(each.type.shape) + at * step for at, each in enumerate(op.operands))
    )
    return [np.broadcast_to(each, op.result.type.shape).reshape(-1) for each in (moved if op.results[1:] else [moved])]


def _same(one: Array, other: Array) -> Array:
    return np.asarray((one == other) | ((one != one) & (other != other)))


def differing(one: Array, other: Array) -> Array:
    return ~_same(one, other)


def source_of(event: Event, position: int) -> Event | None:
    """The op that made an operand, before it was moved or widened."""
    origin = event.origins[position]
    while origin and (ops.is_move(origin.op) or origin.name in ("extsi", "extf", "bitcast")):
        origin = origin.origins[0]
    return origin
