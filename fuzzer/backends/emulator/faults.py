"""Words the native checks' reports as faults."""

import ast
import functools
import linecache
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from fuzzer.backends.emulator.program import Access
from fuzzer.backends.emulator.runtime.records import NOBODY, Check
from fuzzer.backends.host import Bounds
from fuzzer.backends.seam import access_fault, site_at
from fuzzer.faults import Fault, Kind, Site

LEADS = (Kind.UNINITIALIZED, Kind.INPUT_MODIFIED)
# Stands for the argument when a pointer was made from an integer.
CAST_POINTER = "address"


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
    if check in (Check.HANG, Check.ASSERTION):
        return _stop(site, access, check, report.where, program)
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


def _stop(site: Site, access: Access, check: Check, count: int, program: tuple[int, ...]) -> Fault:
    place = f"in program {program} at {Path(site.file).name}:{site.line}"
    details: dict[str, object] = {"program": list(program)}
    if check is Check.ASSERTION:
        summary = f"device assertion failed for element {count} {place}: {access.message}"
        return Fault(Kind.EXCEPTION, f"{site.function}: device assertion: {access.message}", summary, site, details)
    reason = (
        "a trip of it changes nothing that could end it" if count == NOBODY else f"it was stopped after {count:,} trips"
    )
    return Fault(Kind.HANG, f"{site.function}: {site.text}", f"endless loop {place}: {reason}", site, details)


@functools.lru_cache(maxsize=1024)
def _site(access: Access, kernel: str) -> Site:
    """The IR has lost the names of inlined functions, so the source gives them."""
    tree = ast.parse("".join(linecache.getlines(access.file)))
    around = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and _spans(node, access.line)]
    if not around:
        return site_at(access.file, access.line, kernel)
    return site_at(access.file, _line_of_use(around[-1], access), around[-1].name)


def _spans(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _line_of_use(function: ast.FunctionDef, access: Access) -> int:
    """The front end moves the accesses through a block pointer that is not row-major to the line that made it."""
    names = {
        ast.unparse(node.targets[0])
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and _spans(node, access.line) and _is_call(node.value, "make_block_ptr")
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
