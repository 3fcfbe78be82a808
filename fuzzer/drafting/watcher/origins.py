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
named_tests: set[Path] = set()  # The files that were given by name, which are tests whatever they are called.


def is_test_file(file: str) -> bool:
    path = Path(file)
    is_named = path.stem.startswith("test_") or path.stem.endswith("_test") or path.stem == "conftest"
    return (is_named and "site-packages" not in path.parts) or path.absolute() in named_tests


def is_of_tests(file: str) -> bool:
    """A test file, or a helper in a folder of tests."""
    return is_test_file(file) or Path(file).parent.name in ("test", "tests")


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
    return origin_in(vars(module), str(path)) if is_there else _in_torch(value)


def _in_torch(value: object) -> Origin | None:
    """Its built-in functions do not say where they are."""
    if not inspect.isbuiltin(value):
        return None
    holders = (
        name for name in ("torch", "torch.nn.functional") if vars(sys.modules[name]).get(value.__name__) is value
    )
    return next((Origin(name, value.__name__) for name in holders), None)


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
    added = tuple(each for each in sys.path if _is_added(each))
    return _used_folders(added, len(sys.modules)) if added else ()


@functools.cache
def _is_added(entry: str) -> bool:
    """Not by an installed package, for a folder of its own."""
    folder = Path(entry).resolve()
    is_vendored = folder.parent.parent in _INSTALLED and (folder.parent / "__init__.py").exists()
    return folder not in _INSTALLED and not is_vendored


@functools.lru_cache(maxsize=1)
def _used_folders(added: tuple[str, ...], _modules: int) -> tuple[Path, ...]:
    prefixes = tuple(str(Path(entry).absolute()) for entry in added)
    namespaces = [getattr(module, "__dict__", {}) for name, module in list(sys.modules.items()) if name != "__main__"]
    namespaces = [each for each in namespaces if str(each.get("__file__")).startswith((*prefixes, *added))]
    origins = [origin_in(each, "") for each in namespaces if is_users(each) and each["__file__"]]
    used = {each.folder for each in origins if each.file and not each.file.stem.startswith(("test_", "conftest"))}
    return tuple(folder for folder in dict.fromkeys(Path(entry).absolute() for entry in added) if folder in used)
