"""Refuses invalid kernels that Triton's Python layer lets through, so that no later stage gets the blame for them."""

import ast
import functools
import math
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fuzzer.backends.sites import line_of_def

# These ops take the kernel's own operands. Triton chooses `arith` ops and calls, and may do it wrongly.
_KERNELS_OWN = re.compile(r"^(.*)error: ('(?:tt\.(?!call')\w+|scf\.condition)' op .*)", re.MULTILINE)
_ON_A_BLOCK = "the condition of `if` or `while` must be a scalar, and this one is a block. Use tl.where, or reduce it"


def install() -> None:
    from triton.compiler import ASTSource
    from triton.compiler.code_generator import CodeGenerator

    for name in ("visit_If", "visit_IfExp", "visit_While"):
        setattr(CodeGenerator, name, functools.partialmethod(_mark_condition, getattr(CodeGenerator, name)))
    visit = CodeGenerator.visit
    CodeGenerator.visit = lambda generator, node: _visit(generator, visit, node)  # Quicker than a `partialmethod`.
    make_ir = ASTSource.make_ir
    ASTSource.make_ir = lambda source, *args, **kwargs: _verified(make_ir(source, *args, **kwargs), source.fn)


def printed_by(step: Callable[[], object]) -> str:
    """MLIR prints the reason for a failure, and raises none."""
    with tempfile.TemporaryFile("w+", errors="replace") as log, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(log.fileno(), 2)
        try:
            with suppress(RuntimeError):
                step()
        finally:
            os.dup2(stderr.fileno(), 2)
        log.seek(0)
        return log.read()


def _mark_condition(generator: Any, visit: Any, node: Any) -> Any:
    node.test.is_condition = True
    return visit(generator, node)


def _visit(generator: Any, visit: Any, node: Any) -> Any:
    """Later releases of Triton refuse an `if` on a block too. 3.2.0 crashes."""
    value = visit(generator, node)
    if hasattr(node, "is_condition") and hasattr(value, "handle") and math.prod(map(_size, value.shape)) > 1:
        raise _error(generator.jit_fn, node, _ON_A_BLOCK)
    return value


def _size(size: Any) -> int:
    return int(getattr(size, "value", size))


def _verified(module: Any, kernel: Any) -> Any:
    if module.verify() or not (found := _KERNELS_OWN.search(printed_by(module.verify))):
        return module
    file, first = kernel.fn.__code__.co_filename, line_of_def(kernel.fn)
    lines = (int(each) - first + 1 for each in re.findall(rf'{re.escape(file)}"?:(\d+)', found[1]))
    line = next((each for each in lines if 0 < each <= len(kernel.src.splitlines())), 1)
    raise _error(kernel, ast.Pass(lineno=line, col_offset=0), f"invalid Triton IR: {found[2]}")


def _error(kernel: Any, node: ast.AST, message: str) -> Exception:
    from triton.compiler.errors import CompilationError

    error: Exception = CompilationError(kernel.src, node, message)
    return error
