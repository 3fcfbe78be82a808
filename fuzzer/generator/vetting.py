"""Checks that a stored kernel is only a kernel, its launch and some numbers, since a corpus may come from anyone."""

import ast
import builtins

from fuzzer.dtype_names import DTYPE_NAMES
from fuzzer.errors import TargetError
from fuzzer.generator.tree import LIBRARY

TARGET = "program"
LIBDEVICE = "tl.extra.ascend.libdevice"
IMPORTS = """\
from math import inf, nan

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, target
"""

# Stored kernels outlive the generator, so these only ever grow.
_BUILT_IN = ("dict", "float", "range")
_MODULES = ("tl", "torch", "triton")
_METHODS = ("to", "dtype", "copy_")
_MEMBERS = ("triton.jit", "tl.PropagateNan.ALL", "torch.tensor", *(f"torch.{name}" for name in DTYPE_NAMES))
_IN_LIBDEVICE = frozenset(f"{LIBDEVICE}.{name}" for name in LIBRARY)
_NOT_LANGUAGE = ("inline_asm_elementwise", "core", "extra", "math", "semantic", "standard", "random")
_STATEMENTS = (ast.FunctionDef, ast.Assign, ast.AugAssign, ast.Expr, ast.If, ast.For, ast.While, ast.Return, ast.Pass)


def kernel_and_launch(source: str) -> str:
    """The part of a stored kernel that is worth reading."""
    kernel = source.removeprefix(IMPORTS).partition("def reference(")[0]
    return "\n\n".join([kernel.strip(), source.rstrip().rpartition("\n")[2].strip()])


def vet(source: str) -> None:
    try:
        # As bytes, like an import, so that a declared encoding hides nothing.
        tree = ast.parse(source.removeprefix(IMPORTS).encode())
    except (SyntaxError, ValueError, RecursionError) as error:
        raise TargetError(f"its stored kernel is damaged: {error}") from None
    owners = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    callees = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    in_libdevice = {part for each in callees if ast.unparse(each) in _IN_LIBDEVICE for part in ast.walk(each)}
    for node in (each for each in ast.walk(tree) if each not in in_libdevice):
        # A module is trusted by its name, so no other may take that name, nor it another.
        names = (getattr(node, field, None) for field in ("id", "arg", "name"))
        if not _is_harmless(node) or (node not in owners and any(name in _MODULES for name in names)):
            raise TargetError(f"its stored kernel holds `{ast.unparse(node):.60}`, which no generated one does")


def _is_harmless(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id in _BUILT_IN or not (node.id.startswith("_") or hasattr(builtins, node.id))
    if isinstance(node, ast.Attribute):
        is_public = not node.attr.startswith("_") and node.attr not in _NOT_LANGUAGE
        is_language = ast.unparse(node.value) == "tl" and is_public
        is_allowed = is_language or node.attr in _METHODS or ast.unparse(node) in _MEMBERS
        return isinstance(node.ctx, ast.Load) and is_allowed
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value.lstrip("-").isidentifier()  # Specs and annotations evaluate some texts.
    return isinstance(node, _STATEMENTS) or not isinstance(node, ast.stmt | ast.JoinedStr)
