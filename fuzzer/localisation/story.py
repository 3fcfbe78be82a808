"""Tells how a value came about, a line of source at a time."""

import itertools
from collections import deque
from collections.abc import Iterator

import numpy as np

from fuzzer.localisation import words
from fuzzer.localisation.record import Event, Line, Node
from fuzzer.localisation.slices import Slice

MOST_STEPS = 12
_MOST_OPS = 4  # On one line.


def told(data: Slice, path: list[Node]) -> Iterator[tuple[Line, str]]:
    """The lines along this path to the slice's root, and then as many as fit of the others that fed it."""
    steps = [list(nodes) for _, nodes in itertools.groupby(path, lambda node: (node.event.line, node.event.launch))]
    steps = _without_repeats([each for each in steps if any(_worded(data, each))])
    steps = steps[: MOST_STEPS // 2] + steps[MOST_STEPS // 2 :][-MOST_STEPS // 2 :]
    steps += ([Node(each, 0)] for each in data.empty_loops())
    others = _beside(data, path, {each[0].event.line for each in steps})
    steps += itertools.islice(others, max(MOST_STEPS - len(steps), 0))
    launch = None
    for nodes in sorted(steps, key=lambda each: each[-1].event.number):
        if (event := nodes[0].event).launch is not launch:
            launch = event.launch
            yield launch.line, words.launch(launch)
        said = {node: text for node, text in zip(nodes, _worded(data, nodes), strict=True) if text}
        telling = [node for node in said if node == path[0] or not _changes_nothing(node)]
        first, *rest = map(said.__getitem__, said if len(said) <= _MOST_OPS or not telling else telling)
        yield event.line, "; ".join([first, *["..."] * (len(rest) >= _MOST_OPS), *rest[1 - _MOST_OPS :]])


def usual_path(data: Slice) -> list[Node]:
    """From the root back to a load, always by the largest operand that has one behind it."""
    loaded, path = data.loaded(), [data.root]
    while fed := [each for each in _feeding(data, path[-1]) if each.event in loaded or not loaded - {data.root.event}]:
        path.append(max(fed, key=_size))
    return path[::-1]


def _worded(data: Slice, nodes: list[Node]) -> Iterator[str]:
    """Of Triton's own functions, only the last op."""
    for node, following in itertools.zip_longest(nodes, nodes[1:]):
        key = node.event.key
        is_inner = following and key.within and following.event.key.within and following.event.key.column == key.column
        fed = np.union1d(data.lanes.get(node.event, []), [node.lane]).astype(int)
        yield "" if is_inner and not node.event.op.regions else words.step(node, fed)


def _changes_nothing(node: Node) -> bool:
    """As adding zero does."""
    event, result = node.event, node.event.result()[node.lane]
    return event.name in words.SIGNS and any(event.operand(at)[node.lane] == result for at in (0, 1))


def _without_repeats(steps: list[list[Node]]) -> list[list[Node]]:
    """Of a loop, the first trip and the last."""
    lines = [each[0].event.line for each in steps]
    kept = {*dict(zip(lines, itertools.count())).values(), *map(lines.index, set(lines))}
    return [each for at, each in enumerate(steps) if at in kept]


def _beside(data: Slice, path: list[Node], lines: set[Line]) -> Iterator[list[Node]]:
    """The nearest first: for each other line, the op that gave its value."""
    waiting, seen = deque(each for each in path if each.event in data.lanes), {each.event for each in path}
    while waiting:
        for node in _feeding(data, waiting.popleft()):
            if node.event not in seen:
                seen.add(node.event)
                waiting.append(node)
                if node.event.line not in lines and words.step(node) and not _changes_nothing(node):
                    lines.add(node.event.line)
                    yield _on_its_line(data, node)


def _on_its_line(data: Slice, last: Node) -> list[Node]:
    """The ops of one line that led to its last, in order."""
    found, waiting = {last.event.key: last}, [last]
    while waiting:
        node = waiting.pop()
        for fed in () if node.event.access else _feeding(data, node):
            if fed.event.line == last.event.line and fed.event.key not in found:
                found[fed.event.key] = fed
                waiting.append(fed)
    return sorted(found.values(), key=lambda node: node.event.number)


def _feeding(data: Slice, node: Node) -> Iterator[Node]:
    """One lane of each event."""
    for origin, _, its in data.edges(node.event, np.array([node.lane])):
        if origin and its.size:
            yield Node(origin, int(its[np.argmax(_sizes(origin)[its])]))


def _sizes(event: Event) -> np.ndarray:
    return np.nan_to_num(np.abs(event.result().astype(np.float64)), nan=np.inf, posinf=0)


def _size(node: Node) -> float:
    return float(_sizes(node.event)[node.lane])
