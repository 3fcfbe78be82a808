"""Finds which of a call's outputs an operand of a comparison is, and which part of it."""

import ast
import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from fuzzer.drafting.watcher import summaries
from fuzzer.drafting.watcher.huge import is_huge
from fuzzer.drafting.watcher.pieces import Piece
from fuzzer.drafting.watcher.scenes import Finished, Made, Scene, parts_of
from fuzzer.drafting.watcher.slicing import Slicer, Unsliceable
from fuzzer.drafting.watcher.spelling import CONVERSIONS, on_the_host
from fuzzer.drafting.watcher.values import Read

_RESHAPES = {"view", "reshape", "flatten", "ravel", "squeeze", "unsqueeze", "view_as", "reshape_as"}
_SELECTIONS = {"transpose", "permute", "t", "narrow", "select", "index_select", "movedim", "tril", "triu"}
_DEEPEST = 3
_WHOLE = "_npufuzz_whole"


class Taken(NamedTuple):
    output: Made
    selection: str  # Subscripts and methods.
    needs: Piece
    shape: tuple[int, ...]  # After the selection.


def outputs_of(result: object, written: list[Read]) -> list[Made]:
    inputs = [Made(each.seen.view, each.tensor, summaries.sample(each.tensor)) for each in written]
    return [*_parts("", result, 0), *inputs]


def _parts(path: str, value: Any, depth: int) -> Iterator[Made]:
    if isinstance(value, torch.Tensor):
        yield Made(path, value, summaries.sample(value))
    elif depth < _DEEPEST and (parts := parts_of(value)):
        yield Made(path, value, None)
        for key, part in parts.items():
            step = f"[{key!r}]" if isinstance(value, tuple | list | dict) else f".{key}"
            yield from _parts(path + step, part, depth + 1)


def _holds(value: Any, tensor: torch.Tensor, sample: torch.Tensor) -> bool:
    dtype = value.dtype if isinstance(value, torch.Tensor) else None
    if isinstance(value, np.ndarray) and is_huge(tensor):  # It has only the corner.
        return summaries.are_alike(sample, summaries.sample(value.ravel()[: len(sample)]))
    return int(np.prod(value.shape)) == tensor.numel() and summaries.are_alike(sample, summaries.sample(value), dtype)


class Finder:
    def __init__(self, scene: Scene, finished: Finished, slicer: Slicer) -> None:
        self._scene, self._finished, self._slicer = scene, finished, slicer

    def find(self, node: ast.expr, value: Any) -> Taken | None:
        """By its form first: `out[:n]` may have been all of `out` only by chance."""
        with contextlib.suppress(Unsliceable, Exception):  # The selection is evaluated, and may raise anything.
            output, selection, needs, part = self._peeled(node, len(self._scene.steps) - 1)
            if selection and _holds(value, part, summaries.sample(part)):
                return Taken(output, selection, needs, tuple(part.shape))
        tensors = [each for each in self._finished.outputs if each.sample is not None]
        for output in sorted(tensors, key=lambda each: each.value is not value):
            if output.sample is not None and _holds(value, output.value, output.sample):
                return Taken(output, "", Piece(), tuple(output.value.shape))
        return None

    def _peeled(self, node: ast.expr, point: int, is_cut: bool = False) -> tuple[Made, str, Piece, Any]:
        """The output, the selection, what that needs, and what it gives. A reshape matters only if it `is_cut` next."""
        match node:
            case ast.Name(name):
                value = self._scene.value(name, point)
                if output := next((each for each in self._finished.outputs if each.value is value), None):
                    return output, "", Piece(), value
                place = self._scene.last_change(name, point)
                statement = self._scene.steps[place].node
                if place >= 0 and isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                    return self._peeled(statement.value, place, is_cut)
            case ast.Call() if self._finished.call.callee.closeness(ast.unparse(node.func)):
                return self._finished.outputs[0], "", Piece(), self._finished.outputs[0].value
            case ast.Call(ast.Attribute(inner, method)) if method in CONVERSIONS or (
                method in _RESHAPES and not is_cut
            ):
                return self._peeled(inner, point, is_cut)
            case ast.Call(ast.Attribute(inner, method)) if method in (*_SELECTIONS, *_RESHAPES):
                return self._selected(node, inner, point)
            case ast.Attribute(inner, "data"):
                return self._peeled(inner, point, is_cut)
            case ast.Subscript(inner) | ast.Attribute(inner):
                return self._selected(node, inner, point)
            case ast.Call(_, [inner]):  # A helper such as `to_numpy`. The values will tell.
                return self._peeled(inner, point, is_cut)
        raise Unsliceable

    def _selected(self, node: ast.expr, inner: ast.expr, point: int) -> tuple[Made, str, Piece, Any]:
        output, selection, needs, value = self._peeled(inner, point, is_cut=True)
        step = ast.parse(_WHOLE + ast.unparse(node)[len(ast.unparse(inner)) :], mode="eval")
        names = {**self._scene.frame.f_globals, **self._scene.steps[point].values, _WHOLE: value}
        with torch.no_grad():
            part = eval(compile(step, "<selection>", "eval"), names)
        if output.sample is None:  # It picks a part of a container.
            return next(each for each in self._finished.outputs if each.value is part), "", Piece(), part
        return (
            output,
            selection + on_the_host(step).removeprefix(_WHOLE),
            needs | self._slicer.needs_of(step, point),
            part,
        )
