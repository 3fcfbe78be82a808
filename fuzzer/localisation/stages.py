"""Finds the op that the compiler got wrong: the first whose value in Triton IR the compiled kernel does not have."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fuzzer.dtypes import Array, is_float
from fuzzer.localisation import ops, words
from fuzzer.localisation.record import DATA, Event, Lead, Node
from fuzzer.localisation.slices import Slice

Values = Mapping[tuple[str, int], Sequence[Array]]  # All that a compiled kernel computed, by its file and line.
_TOLERANCES = {2: 2**-7, 4: 2**-16, 8: 2**-16}  # By the size of a float. The compiler may round in another order.
_MOST_LANES = 256


def first_difference(data: Slice, compiled: Values, keeps_tiles: bool) -> Iterator[Lead]:
    """Goes back from the store for as long as values are missing, since a pass may also fuse a right one away."""
    store = data.root.event
    waiting, seen, wrong = [store], {store}, list[Node]()
    while waiting:
        event = waiting.pop()
        for origin, _, its in data.edges(event, data.lanes[event]):
            if origin and its.size and origin not in seen:
                seen.add(origin)
                lanes = data.lanes[origin][:_MOST_LANES]
                theirs = compiled.get((origin.op.stack[-1].file, origin.op.stack[-1].line)) if origin.op.stack else None
                is_comparable = theirs and origin.operands and not (origin.writes or ops.is_move(origin.op))
                missing = lanes[~_present(origin, lanes, theirs, keeps_tiles)] if theirs and is_comparable else lanes
                waiting += [origin] * bool(missing.size)
                wrong += [Node(origin, int(missing[0]))] if is_comparable and missing.size else []
    wrong.sort(key=lambda node: node.event.number)
    for node in wrong[:1]:
        why = f"the compiled kernel first differs from Triton IR here: {words.step(node)}"
        yield Lead(node.event.line, why, 90, node)
    if not wrong:
        value = words.number(store.operand(DATA)[data.root.lane])
        why = f"in Triton IR this stores {value}, and no earlier line was seen to differ in the compiled kernel"
        yield Lead(store.line, why, 80, data.root)
        for event in (each for each in data.lanes if each.line != store.line and each.operands):
            yield Lead(event.line, "it fed the result, and its values may have gone to other lanes", 40)
    for node in wrong[1:]:
        yield Lead(node.event.line, "the compiled kernel's value differs here too", 46)


def _present(event: Event, lanes: Array, theirs: Sequence[Array], keeps_tiles: bool) -> Array:
    """In the same lane of a tile of the same size. Later passes split tiles, and then any lane will do."""
    ours = event.result(len(event.results) - 1)
    tolerance = _TOLERANCES[ours.itemsize] if is_float(ours.dtype) else 0
    wanted = ours[lanes].astype(np.float64)
    tiles = [each.reshape(-1)[lanes] for each in theirs if keeps_tiles and each.size == ours.size > 1]
    found = np.stack(tiles) if tiles else np.unique(np.concatenate([each.reshape(-1) for each in theirs]))[:, None]
    return np.asarray(np.isclose(found, wanted, tolerance, 0, equal_nan=True).any(0))
