"""Picks out of a test the statements that make a value from the inputs of one call."""

import ast
import re
from difflib import SequenceMatcher
from types import ModuleType
from typing import Any

import numpy as np
import torch

from fuzzer.drafting.observations import Given, Hole
from fuzzer.drafting.records import Origin
from fuzzer.drafting.watcher import summaries
from fuzzer.drafting.watcher.origins import origin_in
from fuzzer.drafting.watcher.pieces import Piece
from fuzzer.drafting.watcher.rewriting import Round, called_name
from fuzzer.drafting.watcher.scenes import ARRAYS, Finished, Scene, arrays_in, names_in, parts_of
from fuzzer.drafting.watcher.spelling import CONVERSIONS, is_plain, on_the_host, spelt
from fuzzer.drafting.watcher.values import Read, constructors_keywords
from fuzzer.dtype_names import dtype_name

_RANDOM = re.compile(r"^rand|^(normal|uniform|exponential|bernoulli)_?$|^(multinomial|sample|choices?|shuffle)$")
_NAMESPACE = {"SimpleNamespace": Origin("types", "SimpleNamespace")}


class Unsliceable(Exception):
    """The value comes from a kernel, from chance, or from something that cannot be written down."""


class Slicer:
    def __init__(self, scene: Scene, finished: Finished) -> None:
        self._scene, self._finished = scene, finished
        self._place = scene.place_of(finished)
        calls = [each for each in ast.walk(scene.steps[self._place].node) if isinstance(each, ast.Call)]
        given = [part for each in calls for part in (*each.args, *(word.value for word in each.keywords))]
        self._passed = {each.id for each in given if isinstance(each, ast.Name) and self._place >= 0}
        self._known: dict[tuple[str, int], Piece | None] = {}

    def _feeds(self, name: str) -> bool:
        feeding = self._scene.feeding(self._place)
        return feeding is None or name in feeding

    def needs_of(self, node: ast.AST, point: int) -> Piece:
        if any(isinstance(each, ast.Call) and _RANDOM.search(called_name(each)) for each in ast.walk(node)):
            raise Unsliceable
        piece = Piece()
        for name in names_in(node):
            piece |= self._name(name, point, node)
        return piece

    def _name(self, name: str, point: int, user: ast.AST) -> Piece:
        try:
            value = self._scene.value(name, point)
        except KeyError:
            return Piece()
        if name == "self":
            return self._attributes(value, point, user)
        if (name, point) not in self._known:
            self._known[name, point] = None
            self._known[name, point] = self._value(name, value, point)
        if (piece := self._known[name, point]) is None:
            raise Unsliceable
        return piece

    def _value(self, name: str, value: Any, point: int) -> Piece:
        scene, steps = self._scene, self._scene.steps
        if isinstance(value, torch.nn.Module):
            return self._module(name, value, point)
        place = scene.last_change(name, point) if name in steps[point].values else -1
        if isinstance(value, ARRAYS):
            return self._array(name, value, point, place)
        if is_plain(value):
            return self._plain(name, value, point, place)
        if isinstance(origin := spelt(value), Origin):
            is_global = value is scene.frame.f_globals.get(name) or isinstance(value, ModuleType)
            piece = Piece(imports={name: origin}) if is_global else Piece(holes={(place, name): Hole(name, origin)})
            return piece | Piece(functions=[value])
        if place >= 0 and isinstance(steps[place].node, ast.FunctionDef):  # It reads its names when it is called.
            self._known[name, point] = Piece()
            return self.needs_of(steps[place].node, point) | Piece({(place, on_the_host(steps[place].node)): None})
        if place < 0 and callable(value) and value is scene.frame.f_globals.get(name):
            return Piece(imports={name: origin_in(scene.frame.f_globals, name)}, functions=[value])
        try:
            return self._statement(name, place)
        except Unsliceable:
            return self._container(name, value, point, place)

    def _statement(self, name: str, place: int) -> Piece:
        if place < 0 or self._scene.has_launched(place):
            raise Unsliceable
        step = self._scene.steps[place]
        node = _assignment(step.node, name, step.round) if isinstance(step.node, Round) else step.node
        return self.needs_of(node, place) | Piece({(place, on_the_host(node)): None})

    def _array(self, name: str, value: Any, point: int, place: int) -> Piece:
        given = self._given(value, point, name)
        bound = Piece(holes={(place, name): Hole(name, given)}) if given else None
        if given and bound and (given.is_itself or place < 0 or _only_copies(self._scene.steps[place].node)):
            return bound
        try:
            piece = self._statement(name, place)
        except Unsliceable:
            if bound:
                return bound
            raise
        # A step that changed nothing in this run may do so for other values. And zeros are not the launcher's zeros.
        is_own = not given or given.view in piece.views
        return piece if is_own or not bound or summaries.is_uniform(self._sample(value, point)) else bound

    def _sample(self, value: Any, point: int) -> torch.Tensor:
        sample = self._scene.steps[point].samples.get(id(value))
        return summaries.sample(value) if sample is None else sample

    def _given(self, value: Any, point: int, name: str) -> Given | None:
        """The input that it is, or is a copy of."""
        written = [each.value for each in self._finished.outputs if isinstance(each.path, tuple)]
        if point > self._place and any(each is value for each in written):
            raise Unsliceable
        sample, count = self._sample(value, point), int(np.prod(value.shape))
        dtype = dtype_name(str(value.dtype)) or ""
        alike = [
            each
            for each in self._finished.inputs
            if each.tensor.numel() == count and dtype and summaries.are_alike(sample, each.sample, each.tensor.dtype)
        ]
        if not alike:
            return None
        names = {id(seen): key for key, seen in self._finished.call.arguments.items()}

        def likeness(each: Read) -> tuple[bool, float]:
            return each.tensor is value, SequenceMatcher(
                None, name.lower(), names.get(id(each.seen), "").lower()
            ).ratio()

        best = max(alike, key=likeness)
        shape = None if tuple(value.shape) == best.seen.shape else tuple(value.shape)
        is_array = isinstance(value, np.ndarray)
        return Given(best.seen.view, best.tensor is value, dtype * (dtype != best.seen.dtype), shape, is_array)

    def _plain(self, name: str, value: object, point: int, place: int) -> Piece:
        """It is worked out as the test did, down to the literals and the parameters."""
        node = self._scene.steps[place].node if place >= 0 else ast.Pass()
        reads = [self._scene.steps[place].values.get(each) for each in names_in(node)]
        has_tensors = any(True for each in reads for _ in arrays_in(each))
        is_computed = any(isinstance(each, ast.BinOp | ast.IfExp | ast.If | ast.Call) for each in ast.walk(node))
        is_number = isinstance(value, int | float | tuple | list) and not isinstance(node, Round)
        if is_number and name not in self._passed and (has_tensors or (is_computed and reads)):
            try:
                return self._statement(name, place)
            except Unsliceable:
                if has_tensors and not self._feeds(name):
                    raise
        return Piece(holes={(place, name): Hole(name, spelt(value), self._feeds(name))})

    def _module(self, name: str, module: torch.nn.Module, point: int) -> Piece:
        """It is made as the test made it, and then given the launcher's weights."""
        place = self._scene.last_change(name, point, only_binding=True)
        piece = self._statement(name, place) if place >= 0 else self._constructed(name, module)
        piece |= Piece(functions=[type(module)])
        for path, weight in (parts_of(module) or {}).items():
            owner, _, attribute = path.rpartition(".")
            holder = f"{name}.get_submodule({owner!r})" if owner else name
            if given := self._given(weight, point, path):
                hole = f"{name}_{re.sub(r'[^0-9a-zA-Z]', '_', path)}"
                lines = [f"del {holder}.{attribute}", f"{holder}.{attribute} = {hole}"]
                piece |= Piece({(place + 0.5, each): None for each in lines}, {(-1, hole): Hole(hole, given)})
            elif isinstance(weight, torch.nn.Parameter) and not summaries.is_uniform(self._sample(weight, point)):
                raise Unsliceable
        return piece

    def _constructed(self, name: str, module: torch.nn.Module) -> Piece:
        """One that was made elsewhere, from the attributes that are named as its constructor's parameters."""
        origin, keywords = spelt(type(module)), constructors_keywords(module)
        if not isinstance(origin, Origin) or keywords is None or not all(map(is_plain, keywords.values())):
            raise Unsliceable
        holes = {(-1, f"{name}_{key}"): Hole(f"{name}_{key}", spelt(each), True) for key, each in keywords.items()}
        line = f"{name} = {name}_class({', '.join(f'{key}={name}_{key}' for key in keywords)})"
        return Piece({(-0.8, line): None}, holes, {f"{name}_class": origin})

    def _container(self, name: str, value: Any, point: int, place: int) -> Piece:
        """Made again from those of its parts that can be."""
        if (parts := parts_of(value)) is None:
            raise Unsliceable
        piece, texts = Piece(), {}
        for index, (key, part) in enumerate(parts.items()):
            own = f"{name}_{key if str(key).isidentifier() else index}"
            given = self._given(part, point, str(key)) if isinstance(part, ARRAYS) else None
            if given or is_plain(part):
                piece.holes[-1, own], texts[key] = Hole(own, given or spelt(part), feeds=True), own
            elif isinstance(value, tuple | list):
                raise Unsliceable
        table = f"{{{', '.join(f'{key!r}: {text}' for key, text in texts.items())}}}"
        if isinstance(value, tuple | list):
            table = f"[{', '.join(texts.values())}]"
        elif not isinstance(value, dict):
            table, piece.imports = f"SimpleNamespace(**{table})", dict(_NAMESPACE)
        return piece | Piece({(place + 0.2, f"{name} = {table}"): None})

    def _attributes(self, owner: object, point: int, user: ast.AST) -> Piece:
        """A test's own object is too much to make again. It gets the methods and the values that are used."""
        piece = Piece({(-2, "self = SimpleNamespace()"): None}, imports=dict(_NAMESPACE))
        for node in ast.walk(user):
            if not (isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"):
                continue
            value, own = getattr(owner, node.attr, None), f"self_{node.attr}"
            function, text = getattr(value, "__func__", value), own
            if given := self._given(value, point, node.attr) if isinstance(value, ARRAYS) else None:
                piece.holes[-1, own] = Hole(own, given)
            elif is_plain(value):
                piece.holes[-1, own] = Hole(own, spelt(value), feeds=True)
            elif isinstance(origin := spelt(function), Origin):
                piece |= Piece(imports={own: origin}, functions=[function])
                text += ".__get__(self)" * (function is not value)
            else:
                raise Unsliceable
            piece.statements[-0.5, f"self.{node.attr} = {text}"] = None
        return piece


def _assignment(loop: Round, name: str, turn: int) -> ast.stmt:
    """What a round of the loop does to that name. The other parts of a `zip` or of a pair may be the launcher's."""
    target, source = loop.target, loop.iter
    while (
        isinstance(target, ast.Tuple) and isinstance(source, ast.Call) and called_name(source) in ("zip", "enumerate")
    ):
        sources = source.args if called_name(source) == "zip" else [source, source.args[0]]
        index = _place_of(name, target)
        target, source = target.elts[index], sources[index]
    if turn >= len(items := _written_out(source)):
        return ast.parse(f"{ast.unparse(target)} = list({ast.unparse(source)})[{turn}]").body[0]
    source = items[turn]
    while isinstance(target, ast.Tuple) and len(items := _written_out(source)) == len(_written_out(target)) > 0:
        index = _place_of(name, target)
        target, source = target.elts[index], items[index]
    return ast.parse(f"{ast.unparse(target)} = {ast.unparse(source)}").body[0]


def _place_of(name: str, target: ast.Tuple) -> int:
    return next(i for i, each in enumerate(target.elts) if name in [getattr(n, "id", "") for n in ast.walk(each)])


def _written_out(node: ast.expr) -> list[ast.expr]:
    """The items of a literal tuple or list."""
    items = node.elts if isinstance(node, ast.Tuple | ast.List) else []
    return [] if any(isinstance(each, ast.Starred) for each in items) else items


def _only_copies(node: ast.stmt) -> bool:
    calls = [called_name(each) for each in ast.walk(node) if isinstance(each, ast.Call)]
    is_plain_form = not any(isinstance(each, ast.BinOp | ast.Subscript | ast.UnaryOp) for each in ast.walk(node))
    return isinstance(node, ast.Assign) and is_plain_form and all(each in CONVERSIONS for each in calls)
