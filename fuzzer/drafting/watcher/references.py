"""Finds the reference that the user named, which the run may never call."""

import ast
import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from fuzzer.drafting.records import Callee, Origin
from fuzzer.drafting.scripts import import_definitions
from fuzzer.drafting.watcher.callees import Known, parameters_of
from fuzzer.drafting.watcher.origins import Namespace, added_folders, follow, is_users, origin_in, own_origin


def _relay(function: Callable[..., object]) -> Callable[..., object]:
    """torch's own functions are not traced, and most cannot be. This is, and shows which `dim` the tests pass."""

    @functools.wraps(function)
    def relay(*args: object, **kwargs: object) -> object:
        return function(*args, **kwargs)

    return relay


RELAY = _relay(print).__code__


class References:
    def __init__(self, written: str) -> None:
        self.namespaces: list[Namespace] = []  # In which the name may mean something.
        self._written = written.strip()

    def seek(self, may_import: bool) -> Known | None:
        """Gives it only once."""
        if not self._written or not (found := self._find(may_import)):
            return None
        function, origin = found
        self._written, signature = "", _signature(function)
        if origin.module.partition(".")[0] == "torch" and inspect.isroutine(function) and "." not in origin.path:
            setattr(sys.modules[origin.module], origin.path, _relay(function))
        callee = Callee(origin.path, origin.module, origin, parameters_of(signature), folders=added_folders())
        return Known(callee, signature)

    def _find(self, may_import: bool) -> tuple[Any, Origin] | None:
        if self._written.startswith(("lambda ", "lambda:")):
            return eval(self._written, {"torch": torch}), Origin("", ast.unparse(ast.parse(self._written)))
        place, _, name = self._written.replace("::", ":").rpartition(":")
        if place.endswith(".py"):
            namespaces = _of_file(Path(place).resolve(), name, may_import)
        else:
            name = f"{place}.{name}".lstrip(".")
            if may_import and not any(follow(each, name) for each in self.namespaces):
                _import_along(name)
            namespaces = [*self.namespaces, sys.modules, {"F": torch.nn.functional}]
        holders = (each for each in namespaces if callable(follow(each, name)))
        return next((_placed(each, name) for each in holders), None)


def _of_file(file: Path, name: str, may_import: bool) -> list[Namespace]:
    loaded = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    found = [each for each in loaded if is_users(each) and Path(each["__file__"] or "").resolve() == file]
    if found or not may_import:
        return found
    sys.path.append(str(file.parent))
    return [vars(import_definitions(file, file.stem, name.split(".")[:1]))]


def _import_along(name: str) -> None:
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        print(f"cannot import {name}: {error}")  # The end of the output goes with the error.


def _placed(namespace: Namespace, name: str) -> tuple[Any, Origin]:
    """From where it was defined, or else from the last module along its name."""
    function = follow(namespace, name)
    while "." in name and inspect.ismodule(module := namespace[name.partition(".")[0]]):
        namespace, name = getattr(module, "__dict__", {}), name.partition(".")[2]
    home = own_origin(function)
    return function, home if home and (home.file or is_users(namespace)) else origin_in(namespace, name)


def _signature(function: Callable[..., object]) -> inspect.Signature:
    """torch's own functions have none, but it keeps a table of lambdas that do."""
    if isinstance(function, torch.nn.Module):
        function = function.forward
    elif inspect.isbuiltin(function) or inspect.ismethoddescriptor(function):
        function = torch.overrides.get_testing_overrides().get(function, function)
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.signature(lambda *arguments: None)
