"""Finds the first op whose value in Triton IR the compiled kernel does not have, or the reference does not."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from fuzzer.dtypes import Array, is_float
from fuzzer.localisation import ops, words
from fuzzer.localisation.record import DATA, Event, Lead, Node
from fuzzer.localisation.slices import Slice

Values = Mapping[tuple[str, int], Sequence[Array]]  # All that a compiled kernel computed, by its file and line.
_TOLERANCES = {2: 2**-7, 4: 2**-16, 8: 2**-16}  # By the size of a float. The compiler may round in another order.
_MOST_LANES = 256


def first_difference(data: Slice, compiled: Values, keeps_tiles: bool) -> Iterator[Lead]:
    def theirs(event: Event) -> Sequence[Array]:
        return compiled.get(event.op.stack[-1][:2], ()) if event.op.stack else ()

    store, wrong = data.root.event, _missing(data, theirs, keeps_tiles)
    for node in wrong[:1]:
        right = words.step(node) or f"it gives {words.number(node.event.result()[node.lane])}"
        yield Lead(node.event.line, f"the compiled kernel first goes wrong here; in Triton IR, {right}", 90, node)
    if not wrong:
        value = words.number(store.operand(DATA)[data.root.lane])
        why = f"in Triton IR this stores {value}, and no earlier line was seen to differ in the compiled kernel"
        yield Lead(store.line, why, 80, data.root)
        for event in (each for each in data.lanes if each.line != store.line and each.operands):
            yield Lead(event.line, "it fed the result, and its values may have gone to other lanes", 40)
    for node in wrong[1:]:
        yield Lead(node.event.line, "the compiled kernel's value differs here too", 46)


def unlike_the_reference(data: Slice, values: Sequence[Array]) -> Iterator[Lead]:
    """A kernel may take another road to the right answer, so this counts only where nothing after it agrees again."""
    known = [np.unique(np.concatenate([[0, -np.inf, np.inf], *(each.reshape(-1) for each in values)]))]
    loaded = data.loaded()
    wrong = _missing(data, lambda event: known * (event in loaded and is_float(event.results[0].dtype)), False)
    for node in [each for each in wrong if not each.event.access and words.step(each)][:1]:
        why = f"on other input values, {words.step(node)} is the first value that the reference does not compute"
        yield Lead(node.event.line, why, 51, node)
        for at, name in ((at, words.argument(node.event, at)) for at in range(len(node.event.operands))):
            given = node.event.operands[at]
            if name and is_float(given.dtype) and not np.isclose(known[0], given, _TOLERANCES[4], 0).any():
                yield Lead(node.event.launch.line, f"the reference has no value like the {name} that this passes", 51.5)


def _missing(data: Slice, values_of: Callable[[Event], Sequence[Array]], keeps_tiles: bool) -> list[Node]:
    """In order. Goes back from the store for as long as values are missing, since a right one may be fused away."""
    waiting, seen, wrong = [data.root.event], {data.root.event}, list[Node]()
    while waiting:
        event = waiting.pop()
        for origin, _, its in data.edges(event, data.lanes[event]):
            if origin and its.size and origin not in seen:
                seen.add(origin)
                lanes = data.lanes[origin][:_MOST_LANES]
                theirs = values_of(origin) if origin.operands and not (origin.writes or ops.is_move(origin.op)) else ()
                missing = lanes[~_present(origin, lanes, theirs, keeps_tiles)] if theirs else lanes
                waiting += [origin] * bool(missing.size)
                wrong += [Node(origin, int(missing[0]))] if theirs and missing.size else []
    return sorted(wrong, key=lambda node: node.event.number)


def _present(event: Event, lanes: Array, theirs: Sequence[Array], keeps_tiles: bool) -> Array:
    """In the same lane of a tile of the same size. Later passes split tiles, and then any lane will do."""
    ours = event.result(len(event.results) - 1)
    tolerance = _TOLERANCES[ours.itemsize] if is_float(ours.dtype) else 0
    wanted = ours[lanes].astype(np.float64)
    tiles = [each.reshape(-1)[lanes] for each in theirs if keeps_tiles and each.size == ours.size > 1]
    if not tiles:
        every = np.unique(np.concatenate([each.reshape(-1) for each in theirs]).astype(np.float64))
        tiles = [every.take(np.searchsorted(every, wanted) - back, mode="clip") for back in (0, 1)]
    return np.asarray(np.isclose(np.stack(tiles), wanted, tolerance, 0, equal_nan=True).any(0))
