"""Says where a target file could import a live object from."""

import functools
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from fuzzer.drafting.records import Origin
from fuzzer.targets.locate import package_parent

Namespace = dict[str, Any]

_BELOW_LAUNCHERS = {"torch", "torch_npu", "triton", "numpy", "llvmlite", "sympy", "fuzzer", "hypothesis", "pluggy"}
_NOT_USERS = {*_BELOW_LAUNCHERS, *sys.stdlib_module_names, "pytest", "_pytest"}
# Taken before the user's code runs, and so what a worker will have too.
_INSTALLED = {Path(entry).resolve() for entry in sys.path}


def is_users(namespace: Namespace) -> bool:
    name, package = str(namespace.get("__name__")), str(namespace.get("__package__"))
    return "__file__" in namespace and not {name.partition(".")[0], package.partition(".")[0]} & _NOT_USERS


def users_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """From this one outwards."""
    while frame:
        if is_users(frame.f_globals):
            yield frame
        frame = frame.f_back


def follow(namespace: Namespace, path: str) -> Any:
    """What a dotted name means there, or None."""
    head, *rest = path.split(".")
    return functools.reduce(lambda owner, name: getattr(owner, name, None), rest, namespace.get(head))


def origin_in(namespace: Namespace, path: str) -> Origin:
    name = str(namespace["__name__"])
    if not is_users(namespace):
        return Origin(name, path)
    file = Path(os.path.normpath(Path(namespace["__file__"]).absolute()))
    place = file.parent if file.name == "__init__.py" else file.with_suffix("")
    parts = tuple(name.split("."))
    if place.parts[-len(parts) :] != parts:  # A script, or a file that was loaded by its path.
        parts = place.relative_to(package_parent(place.parent)).parts
    folder = place.parents[len(parts) - 1]
    return Origin(".".join(parts), path, file, None if folder.resolve() in _INSTALLED else folder)


def own_origin(value: object) -> Origin | None:
    """Of a function or a class, if its own module has it under its own name."""
    module = sys.modules.get(str(getattr(value, "__module__", "")))
    path = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    is_there = module and isinstance(path, str) and follow(vars(module), path) is value
    return origin_in(vars(module), str(path)) if is_there else None


def layers(value: object) -> Iterator[object]:
    """A callable, and those that it wraps."""
    for _ in range(16):  # Wrappers can go in a circle.
        yield value
        if inspect.ismethod(value):
            value = value.__func__
        elif isinstance(value, functools.partial):
            value = value.func
        elif (value := inspect.getattr_static(value, "__wrapped__", None)) is None:
            return


def added_folders() -> tuple[Path, ...]:
    """Those that the run has put on the import path, and imported more than tests and scripts from."""
    namespaces = [getattr(module, "__dict__", {}) for name, module in list(sys.modules.items()) if name != "__main__"]
    origins = [origin_in(each, "") for each in namespaces if is_users(each) and each["__file__"]]
    used = {each.folder for each in origins if each.file and not each.file.stem.startswith(("test_", "conftest"))}
    return tuple(folder for folder in dict.fromkeys(Path(entry).absolute() for entry in sys.path) if folder in used)
