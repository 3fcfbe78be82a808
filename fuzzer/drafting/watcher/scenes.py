"""The story of one run of a test's function: each statement, and what its names held before it."""

import ast
import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

from fuzzer.drafting.records import Call
from fuzzer.drafting.watcher import summaries
from fuzzer.drafting.watcher.rewriting import Round
from fuzzer.drafting.watcher.values import Read
from fuzzer.reports.export.scopes import bound_names, root_name

_MOST_ITEMS = 64
_DEEPEST = 2
ARRAYS = (torch.Tensor, np.ndarray)


class Made(NamedTuple):
    """An output of a call, or a container of some."""

    path: str | tuple[object, ...]  # As in `Output`.
    value: Any
    sample: torch.Tensor | None


@dataclass
class Finished:
    """A call that launched a kernel and returned, with its live values."""

    call: Call
    inputs: list[Read]
    outputs: list[Made]
    launches: int  # The count when it ended.


@dataclass
class Step:
    node: ast.stmt
    values: dict[str, Any]
    samples: dict[int, torch.Tensor]  # By the identity of each tensor that the values hold.
    launches: int  # The count before it.
    round: int = 0  # Of a loop.

    @property
    def names(self) -> set[str]:
        """That it binds."""
        return _bound_by(self.node)


def parts_of(value: object) -> dict[Any, Any] | None:
    """Of a container, by index, key or attribute."""
    if isinstance(value, torch.nn.Module):
        return {**dict(value.named_buffers()), **dict(value.named_parameters())}
    if isinstance(value, tuple | list | dict):
        return None if len(value) > _MOST_ITEMS else dict(value if isinstance(value, dict) else enumerate(value))
    is_record = isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value))
    return getattr(value, "__dict__", None) if is_record or "test" in type(value).__name__.lower() else None


def arrays_in(value: object, depth: int = 0) -> Iterator[Any]:
    if isinstance(value, ARRAYS):
        yield value
    elif depth < _DEEPEST:
        for part in (parts_of(value) or {}).values():
            yield from arrays_in(part, depth + 1)


@functools.lru_cache(maxsize=4096)
def names_in(node: ast.AST) -> list[str]:
    """Those that it reads, less the variables of its own functions and comprehensions."""
    inner = (ast.comprehension, ast.FunctionDef, ast.Lambda)
    own = {
        getattr(name, "arg", None) or getattr(name, "id", "")
        for scope in ast.walk(node)
        if isinstance(scope, inner)
        for name in ast.walk(scope)
        if isinstance(name, ast.arg) or isinstance(getattr(name, "ctx", None), ast.Store)
    }
    read = [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)]
    read += [name for each in ast.walk(node) if isinstance(each, ast.AugAssign) and (name := root_name(each.target))]
    return [name for name in dict.fromkeys(read) if name not in own]


@functools.cache
def _changed_by_its_form(node: ast.stmt) -> set[str | None]:
    changed = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Subscript | ast.Attribute) and isinstance(each.ctx, ast.Store):
            changed |= set() if getattr(each, "attr", "") in ("requires_grad", "grad") else {root_name(each)}
        elif isinstance(each, ast.Call) and isinstance(each.func, ast.Attribute):
            method = each.func.attr
            if (method.endswith("_") and method != "requires_grad_") or method in ("append", "extend", "update"):
                changed.add(root_name(each.func))
    return changed


@functools.cache
def _bound_by(node: ast.stmt) -> set[str]:
    return bound_names([node])


@functools.cache
def _reads_data(node: ast.stmt) -> bool:
    return any(getattr(each, "attr", "") == "data" for each in ast.walk(node))


def _version(value: object) -> int | None:
    return value._version if isinstance(value, torch.Tensor) and not value.is_inference() else None


class Scene:
    def __init__(self, number: int, frame: FrameType) -> None:
        self.number, self.frame = number, frame
        self.steps: list[Step] = []
        self.feeding = functools.cache(self._feeding)
        self._has_changed = functools.cache(self._differs)
        self._versions: list[dict[int, int | None]] = []

    def add(self, node: ast.stmt, launches: int) -> None:
        values, samples, versions = dict(self.frame.f_locals), {}, {}
        before = self.steps[-1] if self.steps and self.steps[-1].launches == launches else None
        # A change by a kernel, through `.data` or in inference mode leaves no version.
        is_versioned = before and not _reads_data(before.node)
        known = before.samples if before and is_versioned else {}
        for array in (each for value in values.values() for each in arrays_in(value)):
            versions[id(array)] = version = _version(array)
            if id(array) in known and version is not None and self._versions[-1][id(array)] == version:
                samples[id(array)] = known[id(array)]
                continue
            try:
                samples[id(array)] = summaries.sample(array)
            except (RuntimeError, TypeError):  # It is sparse, or holds no numbers.
                continue
        rounds = (each.round + 1 for each in reversed(self.steps) if each.node is node)
        is_first = not isinstance(node, Round) or not self.steps or isinstance(self.steps[-1].node, ast.Pass)
        self.steps.append(Step(node, values, samples, launches, 0 if is_first else next(rounds, 0)))
        self._versions.append(versions)

    def has_launched(self, place: int) -> bool:
        return self.steps[place + 1].launches > self.steps[place].launches

    def last_change(self, name: str, point: int, only_binding: bool = False) -> int:
        """The place of the last step before that one to bind the name or change what it holds, or -1."""
        for place in reversed(range(point)):
            step = self.steps[place]
            if name in step.names:
                return place
            if not only_binding and (name in _changed_by_its_form(step.node) or self._has_changed(name, place)):
                return place
        return -1

    def _differs(self, name: str, place: int) -> bool:
        before, after = self.steps[place : place + 2]
        for key in map(id, arrays_in(after.values.get(name))):
            if key in before.samples and key in after.samples and before.samples[key] is not after.samples[key]:
                has_new_version = self._versions[place][key] != self._versions[place + 1][key]
                if has_new_version or not summaries.are_alike(before.samples[key], after.samples[key]):
                    return True
        return False

    def value(self, name: str, point: int) -> Any:
        """Raises KeyError for a builtin, and for a name that is yet to be bound."""
        values = self.steps[point].values
        return values[name] if name in values or name in self.frame.f_code.co_varnames else self.frame.f_globals[name]

    def place_of(self, finished: Finished) -> int:
        """Of the step in which the call ended, or -1 if that was before this function began."""
        return max((at for at, step in enumerate(self.steps) if step.launches < finished.launches), default=-1)

    def _feeding(self, place: int) -> set[str] | None:
        """The names that the values in this step were made from. None if some came from outside."""
        found: set[tuple[str, int]] = set()
        pending = [place] if place >= 0 else []
        while pending:
            at = pending.pop()
            for name in names_in(self.steps[at].node):
                if (item := (name, self.last_change(name, at))) not in found:
                    found.add(item)
                    pending += [item[1]] * (item[1] >= 0)
                    value = self.steps[at].values.get(name)
                    if item[1] < 0 and (isinstance(value, torch.nn.Module) or any(True for _ in arrays_in(value))):
                        return None
        return {name for name, _ in found} if place >= 0 else None
