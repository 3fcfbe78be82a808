"""Words the native checks' reports as faults."""

import ast
import functools
import linecache
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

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
    site, program = _site(access.file, access.line, kernel), position(report.program, grid)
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
        return fault(Kind.OUT_OF_BOUNDS, remark=f"outside a tensor of shape {view.shape} and strides {view.strides}")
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
    reason = "a trip of it changes nothing" if count == NOBODY else f"it was stopped after {count:,} trips"
    return Fault(Kind.HANG, f"{site.function}: {site.text}", f"endless loop {place}: {reason}", site, details)


@functools.lru_cache(maxsize=1024)
def _site(file: str, line: int, kernel: str) -> Site:
    """The IR has lost the names of inlined functions, so the source gives them."""
    around = [
        node.name
        for node in ast.walk(ast.parse("".join(linecache.getlines(file))))
        if isinstance(node, ast.FunctionDef) and node.lineno <= line <= (node.end_lineno or node.lineno)
    ]
    return site_at(file, line, around[-1] if around else kernel)
