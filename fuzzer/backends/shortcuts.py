"""Spares Triton's Python layer some work that it repeats for every kernel or node. Its output stays the same.

Only Triton's own modules get the changed functions, since this may be the user's process.
"""

import functools
import inspect
import warnings
from contextlib import nullcontext
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

_remembered_signature = functools.lru_cache(1024)(inspect.signature)
_remembered_lines = functools.lru_cache(64)(inspect.getsourcelines)


def _signature(function: Any) -> inspect.Signature:
    """Asked of a built-in at each call."""
    return _remembered_signature(function) if inspect.isfunction(function) else inspect.signature(function)


def _source_lines(function: Any) -> tuple[list[str], int]:
    """Asked twice when a kernel is defined, and again in each compile. It tokenizes the function."""
    lines, first = _remembered_lines(function)
    return list(lines), first


def _changed(module: ModuleType, **functions: object) -> SimpleNamespace:
    return SimpleNamespace(**vars(module) | functions)


@functools.cache
def install() -> None:
    from triton.compiler import ASTSource, code_generator

    def make_ir(*arguments: Any, **keywords: Any) -> Any:
        """The code generator sets up these filters around each node. Once around the whole kernel will do."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.simplefilter("ignore", PendingDeprecationWarning)
            return own(*arguments, **keywords)

    own, ASTSource.make_ir = ASTSource.make_ir, make_ir
    code_generator.warnings = _changed(warnings, catch_warnings=nullcontext, simplefilter=lambda *arguments: None)
    code_generator.inspect = _changed(inspect, signature=_signature)
    vars(import_module("triton.runtime.jit"))["inspect"] = _changed(
        inspect, getsourcelines=_source_lines, getsource=lambda function: "".join(_source_lines(function)[0])
    )
