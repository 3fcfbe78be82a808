"""Hears from the rewritten tests, and works out what each comparison expects of a launcher's call."""

import ast
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from fuzzer.drafting.observations import Comparison, Output
from fuzzer.drafting.watcher import rewriting, summaries
from fuzzer.drafting.watcher.kernels import Kernels
from fuzzer.drafting.watcher.outputs import Finder, Taken
from fuzzer.drafting.watcher.pieces import Piece
from fuzzer.drafting.watcher.scenes import ARRAYS, Finished, Scene, names_in
from fuzzer.drafting.watcher.set_up import SetUps
from fuzzer.drafting.watcher.slicing import Slicer, Unsliceable
from fuzzer.drafting.watcher.spelling import MOVES, on_the_host, reach_of

Value = TypeVar("Value")
_MOST_STEPS = 1500  # In one test. Each keeps its tensors alive.
_MOST_CALLS = 12  # That a comparison may be about.
_HALVES = (torch.float16, torch.bfloat16)


class _Operand(NamedTuple):
    node: ast.expr
    value: Any
    has_launched: bool


@dataclass
class _Expectations:
    """Of one call, in one scene."""

    outputs: dict[object, Output] = field(default_factory=dict)
    expected: Piece = field(default_factory=Piece)
    selecting: Piece = field(default_factory=Piece)
    pairs: list[tuple[Any, Any]] = field(default_factory=list)
    tolerance: tuple[float, float] = (0, 0)
    has_failed: bool = False
    has_integers: bool = False


class Listener:
    def __init__(self, kernels: Kernels, set_ups: SetUps, record: Callable[[object], None]) -> None:
        self._kernels, self._record, self.prepares = kernels, record, set_ups.prepares
        self.finished: deque[Finished] = deque(maxlen=_MOST_CALLS)
        self.comparing: set[FrameType] = set()
        self._numbers = itertools.count()
        self.begin("")

    def begin(self, test: str) -> None:
        self._test, self._steps = test, 0
        self._scenes: dict[FrameType, Scene] = {}
        self._operands: dict[tuple[FrameType, int], list[_Operand]] = {}
        self._counts: dict[FrameType, int] = {}  # Of launches, when each frame last spoke.
        self._found: dict[tuple[int, Scene], _Expectations] = {}
        self.finished.clear()
        self.comparing.clear()

    def step(self, statement: int) -> None:
        frame = sys._getframe(1)
        self._steps, self._counts[frame] = self._steps + 1, self._kernels.count
        if self._steps <= _MOST_STEPS:
            with _aside():
                scene = self._scenes.get(frame) or self._scenes.setdefault(frame, Scene(next(self._numbers), frame))
                scene.add(rewriting.statements[statement], self._kernels.count)

    def operand(self, number: int, place: int, value: Value) -> Value:
        frame, site = sys._getframe(1), rewriting.sites[number]
        operands = self._operands[frame, number] = self._operands.get((frame, number), [])[:place]
        operands.append(_Operand(site.operands[place], value, self._kernels.count > self._counts.get(frame, 0)))
        self._counts[frame] = self._kernels.count
        if len(operands) == len(site.operands) and self.finished:
            with _aside():
                self._compared(frame, site, self._operands.pop((frame, number)))
        return value

    def excuses(self) -> bool:
        """Whether the test goes on past an assertion that failed. A launcher's own must still be raised."""
        frame = sys._getframe(1)
        with _aside():
            for (serial, scene), found in self._found.items():
                if scene.frame is frame and found.pairs and self._is_real(serial):
                    found.has_failed |= any(summaries.are_far_apart(*pair) for pair in found.pairs)
                    self._tell(serial, scene, found)
        return frame in self.comparing or (frame.f_code.co_name.lstrip("_").startswith("test") and bool(self.finished))

    def _is_real(self, serial: int) -> bool:
        return any(each.call.serial == serial and each.call.was_run for each in self.finished)

    def _compared(self, frame: FrameType, site: rewriting.Site, operands: list[_Operand]) -> None:
        stated = {key: each.value for key, each in zip(site.keywords, operands, strict=True) if key[1:] == "tol"}
        tolerance = (float(stated.get("rtol") or 0), float(stated.get("atol") or 0))
        for got, expected in _pairs(operands):
            if self._steps > _MOST_STEPS or expected.has_launched:
                continue
            for finished in self.finished:
                try:
                    self._expect(self._scenes[frame], finished, got, expected, site, tolerance)
                except (Unsliceable, RecursionError):
                    continue

    def _expect(
        self,
        scene: Scene,
        finished: Finished,
        got: _Operand,
        expected: _Operand,
        site: rewriting.Site,
        tolerance: tuple[float, float],
    ) -> None:
        slicer, point = Slicer(scene, finished), len(scene.steps) - 1
        finder, nodes = Finder(scene, finished, slicer), _without_loop_index(got.node, expected.node, scene)
        values = [got.value, expected.value]
        if nodes[0] is not got.node:
            values = [eval(ast.unparse(each), scene.frame.f_globals, scene.steps[point].values) for each in nodes]
        if not (taken := finder.find(nodes[0], values[0])) or (
            not got.has_launched and _is_free(slicer, nodes[0], point)
        ):
            return
        self.comparing.add(scene.frame)
        found = self._found.setdefault((finished.call.serial, scene), _Expectations())
        key, is_skipped = (taken.output.path, taken.selection), not finished.call.was_run
        is_as_large = np.prod(taken.shape) == np.prod(values[1].shape) or (
            is_skipped and isinstance(values[1], np.ndarray)
        )
        if key in found.outputs or not is_as_large:
            return
        needs = slicer.needs_of(nodes[1], point)
        if finished.inputs and not needs.views:  # Literal values hold only for the test's own inputs.
            return
        is_flattened = tuple(values[1].shape) != taken.shape and np.prod(taken.shape) == np.prod(values[1].shape)
        dtype = taken.output.value.dtype
        is_exact = "equal" in site.name.lower() or (site.name.endswith("close") and tolerance[1] < 1)
        is_rough = not (dtype.is_floating_point or is_exact) and (dtype.itemsize == 1 or tolerance[1] >= 1)
        text = _spelt_for(nodes[1], values[1], taken, finished)
        line = f"expected_{len(found.outputs)} = {text}"
        is_detached = any(each.requires_grad for each in finished.call.results) and not taken.output.value.requires_grad
        found.outputs[key] = Output(*key, bool(is_flattened), is_rough, is_detached)
        found.expected |= needs | Piece({(point + 0.9, line): None})
        found.selecting |= taken.needs
        found.has_integers |= not dtype.is_floating_point
        found.pairs.append((values[0], values[1]))
        found.tolerance = (max(found.tolerance[0], tolerance[0]), max(found.tolerance[1], tolerance[1]))
        self._tell(finished.call.serial, scene, found)

    def _tell(self, serial: int, scene: Scene, found: _Expectations) -> None:
        expected = found.expected.excerpt(tuple(f"expected_{index}" for index in range(len(found.outputs))))
        nodes = [node for text in expected.statements for node in ast.walk(ast.parse(text))]
        used = [*reach_of(found.expected.functions), *(getattr(each, "attr", None) for each in nodes)]
        used += [each.value for each in nodes if isinstance(each, ast.Constant)]
        literals = frozenset(float(each) for each in used if isinstance(each, int | float))
        uses_numpy = any(isinstance(each, str) and each in ("numpy", "from_numpy") for each in used)
        uses_numpy |= any(getattr(hole.value, "is_array", False) for hole in expected.holes)
        branches = found.has_integers and any(isinstance(each, str) and each in ("item", "tolist") for each in used)
        parts = (tuple(found.outputs.values()), expected, found.selecting.excerpt(()), literals, uses_numpy)
        self._record(Comparison(serial, scene.number, self._test, *parts, found.tolerance, found.has_failed, branches))


@contextmanager
def _aside() -> Iterator[None]:
    """The watcher's own work is not traced, and whatever goes wrong in it must not disturb the test."""
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    except Exception as error:
        print(f"npufuzz could not follow this statement: {error!r}")
    finally:
        sys.settrace(tracer)


def _pairs(operands: list[_Operand]) -> Iterator[tuple[_Operand, _Operand]]:
    """Either may be the launcher's. Tuples are compared part by part."""
    for one, other in itertools.permutations(operands, 2):
        if isinstance(one.value, ARRAYS) and isinstance(other.value, ARRAYS):
            yield one, other
        elif all(isinstance(each.value, tuple | list) for each in (one, other)) and len(one.value) == len(other.value):
            for index, parts in enumerate(zip(one.value, other.value, strict=True)):
                if all(isinstance(part, ARRAYS) for part in parts):
                    yield _part(one, index), _part(other, index)


def _part(operand: _Operand, index: int) -> _Operand:
    whole = operand.node
    is_written_out = isinstance(whole, ast.Tuple | ast.List) and len(whole.elts) == len(operand.value)
    node = whole.elts[index] if is_written_out else ast.Subscript(whole, ast.Constant(index), ast.Load())  # type: ignore[attr-defined]
    return _Operand(node, operand.value[index], operand.has_launched)


def _without_loop_index(got: ast.expr, expected: ast.expr, scene: Scene) -> tuple[ast.expr, ast.expr]:
    """A test that compares row by row expects no less of the whole. Any other use of a loop's index is one case."""
    indices = {name for step in scene.steps if isinstance(step.node, rewriting.Round) for name in step.names}
    match got, expected:
        case ast.Subscript(ast.Name(name) as one, ast.Name(index)), ast.Subscript(ast.Name() as other, ast.Name(its)):
            if index == its and index in indices and isinstance(scene.value(name, len(scene.steps) - 1), ARRAYS):
                return one, other
    if any(isinstance(each, ast.Subscript) and indices & set(names_in(each.slice)) for each in ast.walk(got)):
        raise Unsliceable
    return got, expected


def _is_free(slicer: Slicer, node: ast.expr, point: int) -> bool:
    """Whether it owes nothing to a kernel, and so only happens to equal an output."""
    try:
        slicer.needs_of(node, point)
    except Unsliceable:
        return False
    return True


def _spelt_for(node: ast.expr, value: Any, taken: Taken, finished: Finished) -> str:
    """Less its last moves, and in float64 if the test let the dtypes differ in a way that the oracle would not."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in MOVES:
        is_converted, node = node.func.attr == "numpy", node.func.value
        value = torch.from_numpy(np.empty(0, value.dtype)) if is_converted else value
    text, dtype = on_the_host(node), taken.output.value.dtype
    if isinstance(value, np.ndarray) or value.dtype in (dtype, torch.float64):
        return text
    is_widened = (
        value.dtype is torch.float32 and dtype in _HALVES and any(e.tensor.dtype is dtype for e in finished.inputs)
    )
    are_integers = not (dtype.is_floating_point or value.dtype.is_floating_point)
    return text if is_widened or are_integers else ast.unparse(ast.parse(f"({text}).double()"))
