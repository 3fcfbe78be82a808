"""Lines of the user's source, and the faults at them, which every back end signs alike for cross-checks."""

import ast
import inspect
import linecache
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from fuzzer.faults import Fault, Kind, Site

# Stands for the argument when a pointer was made from an integer.
CAST_POINTER = "address"


def site_at(file: str, line: int, function: str) -> Site:
    return Site(function, file, line, linecache.getline(file, line).strip())


def line_of_def(function: Callable[..., object]) -> int:
    """Past its decorators."""
    lines, start = inspect.getsourcelines(function)
    return start + next(index for index, text in enumerate(lines) if re.match(r"\s*def\s", text))


def place(site: Site) -> str:
    return f"{Path(site.file).name}:{site.line}"


def nodes_around(file: str, line: int) -> list[ast.stmt]:
    """The statements that hold a line, outermost first. A traceback may pass through a file that is not Python."""
    statements = _statements("".join(linecache.getlines(file)))
    return [node for node in statements if node.lineno <= line <= (node.end_lineno or node.lineno)]


@lru_cache(maxsize=16)
def _statements(source: str) -> list[ast.stmt]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    except SyntaxError:
        return []


@lru_cache(maxsize=1024)
def statement_at(site: Site) -> str:
    """The site's whole statement without comments or spacing, which an edit that only moves lines leaves alone."""
    around = nodes_around(site.file, site.line)
    # A compound statement is known by its first line.
    return ast.unparse(around[-1]).splitlines()[0] if around else site.text


def access_fault(
    kind: Kind, access: str, site: Site, argument: str, index: int, program: tuple[int, ...], remark: str
) -> Fault:
    """`access` is "read", "write" or "atomic". `argument` is the kernel's parameter, and `index` counts from it."""
    # A race has two sides, and either may come first.
    what = argument if kind is Kind.RACE else f"{statement_at(site)}: {access} {argument}"
    return Fault(
        kind,
        signature=f"{site.function}: {what}",
        summary=f"{access} of {argument}[{index}] by program {program} at {place(site)}: {remark}",
        site=site,
        details={"access": access, "argument": argument, "index": index, "program": list(program)},
    )


def assertion_fault(site: Site, program: tuple[int, ...], element: int, message: str) -> Fault:
    summary = f"device assertion failed for element {element} in program {program} at {place(site)}: {message}"
    signature = f"{site.function}: device assertion: {message}"
    return Fault(Kind.EXCEPTION, signature, summary, site, {"program": list(program)})


def hang_fault(site: Site, program: tuple[int, ...], trips: int | None) -> Fault:
    """`trips` is None for a loop that was seen to stand still."""
    reason = (
        "a trip of it changes nothing that could end it" if trips is None else f"it was stopped after {trips:,} trips"
    )
    summary = f"endless loop in program {program} at {place(site)}: {reason}"
    return Fault(Kind.HANG, f"{site.function}: {site.text}", summary, site, {"program": list(program)})
