"""The support map: for each target and dtype, what became of a run's cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console

from fuzzer.corpus.records import Cell, TargetResult
from fuzzer.dtypes import DTYPES
from fuzzer.reports.console import say, table, text
from fuzzer.reports.inert import markdown_line, markdown_table

PASSES, IMPRECISE, WRONG, REFUSED, UNRUNNABLE = "passes", "imprecise", "wrong", "refused", "not runnable"
_STYLES = {PASSES: "green", IMPRECISE: "yellow", WRONG: "red", REFUSED: "yellow", UNRUNNABLE: "dim"}
LEGEND = (
    "A number is the worst error measured, in ulp, of a dtype that passes. imprecise: a case lost digits that torch "
    "keeps. wrong: a case failed. refused: by the compiler or the library. not runnable: on this back end. Empty: no "
    "case of that dtype ran."
)


def verdict(cell: Cell) -> str | None:
    """The worst that happened. The emulator can run a kernel that the later passes go on to refuse."""
    counts = {
        WRONG: cell.wrong,
        REFUSED: cell.refused,
        IMPRECISE: cell.imprecise,
        PASSES: cell.passed,
        UNRUNNABLE: cell.unrunnable,
    }
    return next((name for name, count in counts.items() if count), None)


def document(run: Mapping[str, Any], targets: Sequence[TargetResult]) -> dict[str, Any]:
    cells = [
        {"target": target.name, "file": target.file, "dtype": dtype, "verdict": verdict(cell), **asdict(cell)}
        for target in targets
        for dtype, cell in target.dtypes.items()
        if verdict(cell)
    ]
    return {"run": run["id"], "backend": run["backend"], "environment": run["environment"], "cells": cells}


def print_map(out: Console, run: Mapping[str, Any], targets: Sequence[TargetResult]) -> None:
    say(out, _title(run), "bold")
    print_cells(out, targets, lambda target: f"{target.file}::{target.name}")


def print_cells(out: Console, targets: Sequence[TargetResult], name: Callable[[TargetResult], str]) -> None:
    dtypes = columns(targets)
    rows = [[name(target), *(text(*_entry(target.dtypes.get(dtype))) for dtype in dtypes)] for target in targets]
    out.print(table(["target", *dtypes], rows))
    say(out, LEGEND)


def markdown(run: Mapping[str, Any], targets: Sequence[TargetResult]) -> str:
    dtypes = columns(targets)
    rows = [
        [markdown_line(f"{target.file}::{target.name}"), *(_entry(target.dtypes.get(dtype))[0] for dtype in dtypes)]
        for target in targets
    ]
    cells = markdown_table(["target", *map(markdown_line, dtypes)], rows)
    return "\n\n".join(["# Support map", markdown_line(_title(run)), LEGEND, cells]) + "\n"


def _title(run: Mapping[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run["environment"].items() if "triton" in name)
    return f"On {run['environment'].get('device')}, with {versions}; seed {run['seed']}."


def columns(targets: Sequence[TargetResult]) -> list[str]:
    seen = {dtype for target in targets for dtype, cell in target.dtypes.items() if dtype and verdict(cell)}
    order = {name: place for place, name in enumerate(DTYPES)}
    return sorted(seen, key=lambda column: [(order.get(name, len(order)), name) for name in column.split(", ")])


def in_ulp(error: float) -> str:
    """To two digits, with no exponent below a million."""
    return f"{float(f'{error:.2g}'):,g} ulp"


def _entry(cell: Cell | None) -> tuple[str, str]:
    """A cell's text and style."""
    if not (cell and (name := verdict(cell))):
        return "", ""
    return in_ulp(cell.worst_ulp) if name == PASSES else name, _STYLES[name]
