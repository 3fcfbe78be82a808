"""What the record of a failure says against its lines, with no change tried."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from fuzzer.backends.emulator.hivm.numbers import filled
from fuzzer.dtypes import Array, bits, is_float
from fuzzer.errors import Unsupported
from fuzzer.localisation import ops, words
from fuzzer.localisation.programs import WRAPPING, widened
from fuzzer.localisation.record import POINTERS, Event, Launch, Lead, Line, Node, Record
from fuzzer.localisation.slices import Slice, differing, operand_lanes, picks, source_of

# The first of these elements of an input that the expected value changes with, if any does.
Dependence = Callable[[str, Array], int | None]
_ROUNDING = ("addf", "subf", "mulf", "divf", "truncf", "fp_to_fp", "dot", "reduce", "scan", "fma")
_MOST_ASKED = 6
NEEDLESS_READ = 53  # The weight of that lead.


def non_finite(data: Slice) -> Iterator[Lead]:
    """The first op that made an infinity of finite numbers, and the first that made a NaN."""
    is_in_result = not np.isfinite(data.root.event.result()[data.root.lane].astype(np.float64))
    for is_odd, what, weight in ((_is_not_finite, "overflow", 72), (np.isnan, "NaN", 70)):
        for event, lanes in reversed(data.lanes.items()):
            if event.operands and not event.access and is_float(event.results[0].dtype):
                made = lanes[is_odd(event.result()[lanes]) & (what == "NaN" or ~np.isnan(event.result()[lanes]))]
                for at, own, its in operand_lanes(event, made, True) if made.size else ():
                    made = np.setdiff1d(made, own[is_odd(event.operand(at)[its].astype(np.float64))])
                if made.size:
                    node = Node(event, int(made[0]))
                    is_pole = what != "NaN" and not np.all(event.operand(len(event.operands) - 1))
                    why = f"{words.step(node)} is the first {'infinity' if is_pole else what} on the way to the result"
                    yield Lead(event.line, why, weight if is_in_result else weight - 25, node)
                    break


def _is_not_finite(values: Array) -> Array:
    return np.asarray(~np.isfinite(values))


def inexact(whole: Slice) -> Iterator[Lead]:
    """Each op that would have given another result in 64 bits, at its worst, weighed by its error. In order."""
    worst: dict[object, Lead] = {}
    for event, lanes in reversed(whole.lanes.items()):
        if event.name in (*_ROUNDING, *WRAPPING) or event.op.name.startswith("math."):
            with suppress(Unsupported):
                exact, result = _in_64_bits(event)[lanes], event.result()[lanes]
                gap = np.abs((exact - result.astype(exact.dtype)) / np.where(exact == 0, 1, exact))
                gap = np.where(differing(exact, result.astype(exact.dtype)), np.nan_to_num(gap, nan=1), 0)
                if gap.max() > (worst[event.key].weight if event.key in worst else 0):
                    node = Node(event, int(lanes[at := gap.argmax()]))
                    why = f"{words.step(node)}, which is {exact[at]} in 64 bits"
                    why = words.step(node) if event.name in words.CASTS else why
                    worst[event.key] = Lead(event.line, why, gap.max(), node)
    return iter(worst.values())


def wrapped(found: Sequence[Lead]) -> Iterator[Lead]:
    """Of what is inexact on the way to a bad address, the first integer."""
    for lead in found:
        if lead.node and not is_float(lead.node.event.results[0].dtype):
            yield lead._replace(weight=76)
            yield from (each._replace(weight=73) for each in narrow_operands(lead.node.event))
            return


def _in_64_bits(event: Event) -> Array:
    op = event.op
    if op.regions and ops.only_op(op) not in ops.FOLDS:
        raise Unsupported("a combining function")
    operands = [widened(op, each) for each in event.operands]
    if op.regions:
        exact = ops.fold(op, list, *operands, name=ops.only_op(op), axis=op.integer("axis"))
    else:
        exact = ops.computation(op)(*operands)
    return np.broadcast_to(exact, event.shape).reshape(-1)


def narrow_operands(event: Event) -> Iterator[Lead]:
    """Where the op's operands got a type that is too narrow for it."""
    waiting, seen = [each for each in event.origins if each], set[Line]()
    while waiting:
        origin = waiting.pop(0)
        dtype = origin.results[0].dtype
        if origin.line == event.line or ops.is_move(origin.op):
            waiting += filter(None, origin.origins[:1] if origin.access else origin.origins)
        elif dtype == event.operands[0].dtype and dtype.itemsize < 8 - 4 * is_float(dtype) and origin.line not in seen:
            seen.add(origin.line)
            yield Lead(origin.line, f"the {dtype} that is made here is too narrow for line {event.line.number}", 0)


def fills(data: Slice) -> Iterator[Lead]:
    """A masked lane's value counts unless it goes into a sum or a product of matrices as zero."""
    for event, lanes in reversed(data.lanes.items()):
        if not event.access or event.writes or not (masked := lanes[~event.access.active[lanes]]).size:
            continue
        path = data.path(Node(event, int(masked[0])))
        end = next((at for at, each in enumerate(path) if _combines(each.event)), len(path) - 1)
        values = [each.event.result()[each.lane] for each in path[:end]]
        if end < len(path) - 1 and (values[-1] == 0 or values[-1] == _neutral(path[end].event)):
            continue
        yield Lead(event.line, f"{words.step(path[0], lanes)}, and that value reached the result", 56, path[0])
        turn = next((at for at in range(1, end) if differing(values[at], values[0].astype(values[at].dtype))), 0)
        if turn and end < len(path) - 1 and path[turn].event.line != event.line:
            why = f"masked lanes became {words.number(values[turn])} here, and reached the result"
            yield Lead(path[turn].event.line, why, 57, path[0])


def _combines(event: Event) -> bool:
    return event.name in ("dot", "scan") or (event.name == "reduce" and not picks(event))


def _neutral(event: Event) -> int:
    return int(event.name != "dot" and ops.only_op(event.op).startswith("mul"))


def overwritten(data: Slice) -> Iterator[Lead]:
    """A value that was stored through one argument and read through another, which the same launch was given too."""
    for event, lanes in data.lanes.items():
        if event.access and not event.writes:
            for store, _, _ in data.writers(event, lanes[event.access.active[lanes]]):
                assert store
                assert store.access
                read, written = event.access.region.name, store.access.region.name
                if read != written and store.launch.key == event.launch.key:
                    why = f"{read} and {written} are the same memory, and line {store.line.number} overwrote it"
                    yield Lead(store.launch.line, why, 64)
                    return


def unwritten(data: Slice, poison: int) -> Iterator[Lead]:
    for event, lanes in reversed(data.lanes.items()):
        if event.access and not event.name.endswith("store") and not event.access.region.bounds.input_name:
            values, lanes = event.result(), lanes[event.access.active[lanes]]
            lanes = lanes[bits(values[lanes]) == bits(filled((), values.dtype, poison))]
            for _, own, _ in data.writers(event, lanes):
                lanes = np.setdiff1d(lanes, own)
            if lanes.size:
                node = Node(event, int(lanes[0]))
                yield Lead(event.line, f"it read {words.element(node)}, which nothing had written", 62, node)
                yield Lead(event.launch.line, f"{words.element(node)} was passed to this launch unwritten", 60, node)
                return


def inputs(data: Slice, whole: Slice, record: Record, dependence: Dependence) -> Iterator[Lead]:
    """Elements that the reference needs and the kernel did not read for this result, and the reverse."""
    loads = [each for each in record.events if each.access and not each.writes and each.access.region.bounds.input_name]
    for name, first in {each.access.region.bounds.input_name: each for each in loads[::-1] if each.access}.items():
        assert name
        assert first.access
        shape = first.access.region.bounds.readable.shape
        read, used = _read(whole, name), _read(data, name)
        line = next(iter(read.values())).event.line if read else first.line
        if (needed := dependence(name, _places_but(first, list(read)))) is not None:
            index = [int(each) for each in np.unravel_index(needed, shape)]
            yield Lead(line, f"the expected value depends on {name}{index}, which was not read for it", 52)
        for place, node in list(used.items())[-_MOST_ASKED:]:
            if _can_show_nan(data, node) and dependence(name, np.array([place])) is None:
                why = f"{words.element(node)} went into the result, and the expected value does not depend on it"
                yield Lead(node.event.line, why, NEEDLESS_READ, node)
                break


def _can_show_nan(data: Slice, node: Node) -> bool:
    values = [each.event.result()[each.lane] for each in (node, data.root)]
    return all(is_float(each.dtype) and not np.isnan(each) for each in values)


def _read(part: Slice, name: str) -> dict[int, Node]:
    """By the element's row-major place."""
    found = {}
    for event, lanes in part.lanes.items():
        if (access := event.access) and not event.writes and access.region.bounds.input_name == name:
            shape = access.region.bounds.readable.shape
            for lane in lanes[access.active[lanes] & ~access.stray[lanes]].tolist():
                found[int(np.ravel_multi_index(words.index_of(access, lane), shape)) if shape else 0] = Node(
                    event, lane
                )
    return found


def _places_but(load: Event, read: list[int]) -> Array:
    """Several elements may have one address."""
    assert load.access
    view = load.access.region.bounds.readable
    offsets = np.tensordot(view.strides, np.indices(view.shape), 1).reshape(-1)
    return np.flatnonzero(~np.isin(offsets, offsets[read]))


def only_in_failures(whole: Slice, passing: Sequence[Record]) -> Iterator[Lead]:
    """Lines that fed the result and that no passing case nearby ran, if those ran the kernel at all."""
    run = {each.line for record in passing for each in record.events}
    kernels = {each.kernel for record in passing for each in record.launches}
    for event, lanes in reversed(whole.lanes.items()):
        if event.line not in run and event.launch.kernel in kernels and words.step(node := Node(event, int(lanes[0]))):
            run.add(event.line)
            yield Lead(event.line, "it fed the result, and none of the passing cases nearby runs it", 48, node)


def computing(data: Slice) -> Iterator[Lead]:
    """With nothing else to go by, the longest line is the likeliest, and then the launch."""
    for line, weight in zip(_by_length(data.lanes), (30, 22), strict=False):
        yield Lead(line, "it computed a part of the wrong value", weight)


def behind(lead: Lead, record: Record, root: Node) -> Iterator[Lead]:
    """The lines that a suspected op takes its address from, or its loads, or its combining function."""
    assert lead.node
    event, weight = lead.node.event, lead.weight - 2.5
    if event.access:  # What the store's address needs too is likelier to be right.
        shared = {each.line for each in _address(record, root)} | {event.line}
        for line in [each for each in _by_length(_address(record, lead.node)) if each not in shared][:2]:
            yield Lead(line, f"it makes the address that line {event.line.number} reads", weight)
    elif event.op.regions and not event.key.within:
        lines = Counter(Line(*op.stack[0][:2]) for op in event.op.body.ops[:-1] if op.stack)
        yield from (Lead(line, f"line {event.line.number} combines by it", weight) for line, _ in lines.most_common(2))
    else:
        for load in (source_of(event, at) for at in range(len(event.operands))):
            if load and load.access:
                yield Lead(load.line, f"line {event.line.number} may get the wrong element from it", weight)


def _address(record: Record, node: Node) -> Iterable[Event]:
    origin = node.event.origins[POINTERS]
    return Slice(record, Node(origin, node.lane), is_exact=True).lanes if origin else ()


def _by_length(events: Iterable[Event]) -> list[Line]:
    """The lines that compute, those with the most ops first."""
    keys = (each.key for each in events if each.operands and not (each.access or ops.is_move(each.op)))
    places = dict.fromkeys((key.line, key.column) for key in keys)
    return [line for line, _ in Counter(line for line, _ in places).most_common()]


def empty_loops(whole: Slice) -> Iterator[Lead]:
    return (Lead(each.line, words.step(Node(each, 0)), 54) for each in whole.empty_loops())


def race(record: Record) -> list[Node]:
    """The first two accesses of different programs to one address, unless both read or both are atomic."""
    seen: dict[tuple[Launch, int], dict[tuple[bool, bool], Node]] = defaultdict(dict)
    for event in record.events:
        for lane in np.flatnonzero(event.access.active).tolist() if event.access else ():
            assert event.access
            earlier, is_atomic = seen[event.launch, int(event.access.addresses[lane])], "atomic" in event.name
            for (writes, was_atomic), other in earlier.items():
                if other.event.program != event.program and (writes or event.writes) and not (is_atomic and was_atomic):
                    return [other, Node(event, lane)]
            earlier.setdefault((event.writes, is_atomic), Node(event, lane))
    return []
