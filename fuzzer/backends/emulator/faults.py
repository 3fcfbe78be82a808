"""Words the native checks' reports as faults."""

import ast
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

from fuzzer.backends.emulator.compiled import Access
from fuzzer.backends.emulator.runtime.records import NOBODY, Check
from fuzzer.backends.host import Bounds
from fuzzer.backends.sites import CAST_POINTER, access_fault, assertion_fault, hang_fault, nodes_around, site_at
from fuzzer.faults import Fault, Kind, Site


class Pointer(NamedTuple):
    """One region of a launch."""

    name: str
    address: int
    bounds: Bounds


def position(program: int, grid: tuple[int, int, int]) -> tuple[int, int, int]:
    return program % grid[0], program // grid[0] % grid[1], program // (grid[0] * grid[1])


def describe(
    kernel: str, access: Access, check: Check, report: Any, pointers: Sequence[Pointer], grid: tuple[int, int, int]
) -> Fault:
    """`report` has the fields of a Report."""
    site, program = _site(access, kernel), position(report.program, grid)
    if check is Check.ASSERTION:
        return assertion_fault(site, program, report.where, access.message)
    if check is Check.HANG:
        return hang_fault(site, program, None if report.where == NOBODY else report.where)
    if check is Check.SCRATCH:
        remark = "outside a block in on-chip memory"
        return access_fault(Kind.OUT_OF_BOUNDS, access.action, site, "scratch", report.where, program, remark)
    if report.region == NOBODY:
        remark = "a pointer made from an integer is outside every tensor"
        return access_fault(Kind.OUT_OF_BOUNDS, access.action, site, CAST_POINTER, report.where, program, remark)
    name, address, bounds = pointers[report.region]
    index = (report.where - address) // report.size
    fault = functools.partial(
        access_fault, access=access.action, site=site, argument=name, index=index, program=program
    )
    if check is Check.BOUNDS:
        view = bounds.readable if access.action == "read" else bounds.writable
        remark = f"outside a tensor of shape {view.shape} and strides {view.strides}"
        return fault(Kind.OUT_OF_BOUNDS, remark=f"{remark} ({access.message})" if access.message else remark)
    if check is Check.RACE:
        other = "another program" if report.other == NOBODY else f"program {position(report.other, grid)}"
        return fault(Kind.RACE, remark=f"{other} touches it too, and nothing orders the two")
    if check is Check.POISON:
        return fault(Kind.UNINITIALIZED, remark="nothing has written it")
    modified = fault(Kind.INPUT_MODIFIED, remark=f"it changes the read-only input {bounds.input_name}")
    return replace(modified, details={**modified.details, "input": bounds.input_name})


@functools.lru_cache(maxsize=1024)
def _site(access: Access, kernel: str) -> Site:
    """The IR has lost the names of inlined functions, so the source gives them."""
    around = [node for node in nodes_around(access.file, access.line) if isinstance(node, ast.FunctionDef)]
    if not around:
        return site_at(access.file, access.line, kernel)
    return site_at(access.file, _line_of_use(around[-1], access), around[-1].name)


def _line_of_use(function: ast.FunctionDef, access: Access) -> int:
    """The front end moves the accesses through a block pointer that is not row-major to the line that made it."""
    names = {
        ast.unparse(node.targets[0])
        for node in nodes_around(access.file, access.line)
        if isinstance(node, ast.Assign) and _is_call(node.value, "make_block_ptr")
    }
    uses = [
        node.lineno
        for node in ast.walk(function)
        if _is_call(node, "load" if access.action == "read" else "store") and node.lineno > access.line
        if any(isinstance(name, ast.Name) and name.id in names for first in node.args[:1] for name in ast.walk(first))
    ]
    return min(uses, default=access.line)


def _is_call(node: ast.AST, name: str) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == name
