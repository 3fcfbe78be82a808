"""Stands in for a package's native library, which cannot load with no card, so that its Python and Triton still run.

A package that copes with the failure by itself is left to do so, since its fallback is often a Triton kernel.
"""

import ast
import ctypes
import dis
import functools
import linecache
import re
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import torch

from fuzzer.backends.sites import nodes_around
from fuzzer.errors import Unsupported

_NEVER = {"torch", "triton", "numpy", "llvmlite", "fuzzer", *sys.stdlib_module_names}
_OF_THE_CARD = re.compile(r"^lib(ascend|acl|hccl|opapi|nnopbase|runtime|atb|torch_npu)")
_UNBUILT = re.compile(r"(^|_)C$")  # The usual name of an extension, which a checkout of the source lacks.
_NO_DEFAULT = re.compile(r"\bgetattr\([^,]*,[^,]*\)")
_missing: list[str] = []  # The libraries that have failed to load. Any operator may have been one of theirs.


class _NeedsCard:
    """A function, an operator or a library. It can be named, given attributes and passed about, but not called."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> "_NeedsCard":
        if name.startswith("__"):
            raise AttributeError(name)
        return _NeedsCard(f"{self.__name__}.{name}")

    def __call__(self, *args: object, **kwargs: object) -> None:
        caller = sys._getframe(1)
        if caller.f_code.co_name != "<module>" or "__path__" not in caller.f_globals:  # A package may initialise it.
            raise Unsupported(f"{self.__name__} is native code, which needs a card")


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _loader() -> FrameType | None:
    """The frame that asked for the library, if it is the user's and a failure there would be fatal."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    helpers = ("importlib", "_frozen_importlib", "_frozen_importlib_external", "ctypes")
    frames = [each for each in frames if _package_of(each) not in helpers and each.f_globals is not globals()]
    if not frames or _package_of(frames[0]) in _NEVER:
        return None
    own = [each for each in frames if _package_of(each) == _package_of(frames[0])]
    return None if any(map(_copes, own)) else frames[0]


def _copes(frame: FrameType) -> bool:
    for node in nodes_around(frame.f_code.co_filename, frame.f_lineno):
        if isinstance(node, ast.With) and "suppress(" in ast.unparse(node.items[0]):
            return True
        is_tried = isinstance(node, ast.Try) and frame.f_lineno <= (node.body[-1].end_lineno or 0)
        if is_tried and any(not isinstance(each.body[-1], ast.Raise) for each in getattr(node, "handlers", ())):
            return True
    return False


def _module(name: str) -> ModuleType:
    _missing.append(name)
    module = ModuleType(name)
    vars(module)["__getattr__"] = _NeedsCard(name).__getattr__
    return module


def _is_own(name: str) -> bool:
    frame = _loader()
    return bool(frame and "." in name and name.partition(".")[0] == _package_of(frame))


def _load_library(load: Callable[[str], None], path: str) -> None:
    try:
        load(path)
    except OSError:
        _missing.append(str(path))
        if not _loader():
            raise


def _create_extension(create: Callable[..., ModuleType], loader: object, spec: ModuleSpec) -> ModuleType:
    try:
        return create(loader, spec)
    except ImportError as error:
        _missing.append(spec.name)
        if not (_is_own(spec.name) or (_OF_THE_CARD.match(str(error)) and _loader())):
            raise
        return _module(spec.name)


def _open_library(open_it: Callable[..., None], library: Any, name: Any, *args: object, **kwargs: object) -> None:
    try:
        open_it(library, name, *args, **kwargs)
    except OSError:
        frame, path = _loader(), Path(name or "")
        homes = getattr(sys.modules.get(_package_of(frame)), "__path__", ()) if frame else ()
        is_inside = any(path.resolve().is_relative_to(Path(home).resolve()) for home in homes)
        if not (is_inside or (homes and _OF_THE_CARD.match(path.name))):
            raise
        _missing.append(path.name)
        library.__class__, library.__name__ = _NeedsCard, path.name


class _Unbuilt:
    """The last finder, so it is asked only for what does not exist."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if _UNBUILT.search(name) and _is_own(name) and (frame := _loader()) and _instruction(frame) == "IMPORT_NAME":
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It has no code."""


def _instruction(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _operator(find: Callable[..., object], namespace: Any, name: str) -> object:
    """Whoever only asks whether an operator is there is told no, and may fall back or skip."""
    try:
        return find(namespace, name)
    except AttributeError:
        caller = sys._getframe(2)
        line = linecache.getline(caller.f_code.co_filename, caller.f_lineno)
        is_used = _instruction(caller) in ("LOAD_ATTR", "LOAD_METHOD") or _NO_DEFAULT.search(line)
        may_exist = namespace.name == "npu" or (_missing and namespace.name != "aten")
        if not (is_used and may_exist) or name.startswith("__") or _package_of(caller) in _NEVER:
            raise
        return _NeedsCard(f"torch.ops.{namespace.name}.{name}")


def _register_fake(register: Callable[..., None], *args: object, _stacklevel: int = 1, **kwargs: object) -> None:
    """Packages describe their native operators to torch.compile, whether or not those have loaded."""
    try:
        register(*args, _stacklevel=_stacklevel + 2, **kwargs)
    except RuntimeError as error:
        if "does not exist" not in str(error):
            raise


def _wrap(owner: object, name: str, replacement: Callable[..., object]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: replacement(original, *args, **kwargs)))


def install() -> None:
    _wrap(torch.ops, "load_library", _load_library)
    _wrap(ExtensionFileLoader, "create_module", _create_extension)
    _wrap(ctypes.CDLL, "__init__", _open_library)
    _wrap(torch._ops._OpNamespace, "__getattr__", _operator)
    _wrap(torch.library.Library, "_register_fake", _register_fake)
    sys.meta_path.append(_Unbuilt())
