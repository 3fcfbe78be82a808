"""Spares Triton's Python layer some work that it repeats for every kernel or node. Its output stays the same."""

import functools
import inspect
import warnings
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any


@functools.cache
def before_import() -> None:
    """Triton tokenizes a function to find its end: twice when it is defined, and again in each compile."""
    find = inspect.getblock
    remembered = functools.lru_cache(256)(lambda lines: find(list(lines)))
    vars(inspect)["getblock"] = lambda lines: list(remembered(tuple(lines)))


_remembered_signature = functools.lru_cache(1024)(inspect.signature)


def _signature(function: Any) -> inspect.Signature:
    return _remembered_signature(function) if inspect.isfunction(function) else inspect.signature(function)


@functools.cache
def install() -> None:
    """The code generator sets up warning filters around each node. Once around the whole kernel will do.

    It also works out a built-in's signature at each call.
    """
    from triton.compiler import ASTSource, code_generator

    def make_ir(*arguments: Any, **keywords: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.simplefilter("ignore", PendingDeprecationWarning)
            return own(*arguments, **keywords)

    own, ASTSource.make_ir = ASTSource.make_ir, make_ir
    without_filters = {"catch_warnings": nullcontext, "simplefilter": lambda *arguments: None}
    code_generator.inspect = SimpleNamespace(**vars(inspect) | {"signature": _signature})
    code_generator.warnings = SimpleNamespace(**vars(warnings) | without_filters)
