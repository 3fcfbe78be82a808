"""Adds to the key of Triton's compile cache all that a kernel reads from outside its own source.

Triton 3.2 leaves out global constants and kernels that are passed as arguments, and later releases still leave out the
attributes of modules. After an edit of one of those, the old binary would be tested.
"""

import ast
import hashlib
import inspect
from collections.abc import Iterator
from typing import Any


def install(source_class: Any, jitted: Any) -> None:
    """Takes Triton's `ASTSource` and `JITFunction`."""
    own_hash = source_class.hash

    def describe(value: Any, seen: set[int]) -> Iterator[str]:
        value = value.value if type(value).__name__ == "constexpr" else value
        if isinstance(value, tuple | list):
            for each in value:
                yield from describe(each, seen)
        elif not isinstance(value, jitted):
            yield "" if callable(value) or inspect.ismodule(value) else repr(value).partition(" at 0x")[0]
        elif id(value) not in seen and not value.fn.__module__.startswith("triton."):
            seen.add(id(value))
            yield value.src
            yield from describe(list(_values_read(value)), seen)

    def full_hash(source: Any) -> str:
        # Compiled code names its source file too.
        parts = [
            own_hash(source),
            source.fn.fn.__code__.co_filename,
            *describe([source.fn, *source.constants.values()], set()),
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    source_class.hash = full_hash


def _values_read(kernel: Any) -> Iterator[object]:
    function = kernel.fn
    local = set(function.__code__.co_varnames)
    scope = function.__globals__ | inspect.getclosurevars(function).nonlocals

    def value_of(node: ast.AST) -> object:
        if isinstance(node, ast.Attribute):
            return getattr(value_of(node.value), node.attr, None)
        return scope.get(node.id) if isinstance(node, ast.Name) and node.id not in local else None

    yield from function.__defaults__ or ()
    yield from (
        value_of(node) for node in ast.walk(ast.parse(kernel.src)) if isinstance(node, ast.Name | ast.Attribute)
    )
