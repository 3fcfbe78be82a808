"""The support map: for each target and dtype, what became of a run's cases."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console

from fuzzer.corpus.records import Cell, TargetResult
from fuzzer.dtypes import DTYPES
from fuzzer.reports.console import say, table, text

PASSES, WRONG, REFUSED, UNRUNNABLE = "passes", "wrong", "refused", "not runnable"
_STYLES = {PASSES: "green", WRONG: "red", REFUSED: "yellow", UNRUNNABLE: "dim"}
_LEGEND = (
    "A number is the worst error measured, in ulp, of a dtype that passes. wrong: a case failed. refused: by the "
    "compiler. not runnable: on this back end. Empty: no case of that dtype ran."
)


def verdict(cell: Cell) -> str | None:
    """The worst that happened. The emulator can run a program that the later passes go on to refuse."""
    counts = {WRONG: cell.wrong, REFUSED: cell.refused, PASSES: cell.passed, UNRUNNABLE: cell.unrunnable}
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
    dtypes = _columns(targets)
    rows = [
        [f"{target.file}::{target.name}", *(text(*_entry(target.dtypes.get(dtype))) for dtype in dtypes)]
        for target in targets
    ]
    say(out, _title(run), "bold")
    out.print(table(["target", *dtypes], rows))
    say(out, _LEGEND)


def markdown(run: Mapping[str, Any], targets: Sequence[TargetResult]) -> str:
    dtypes = _columns(targets)
    rows = [
        [_escaped(f"{target.file}::{target.name}"), *(_entry(target.dtypes.get(dtype))[0] for dtype in dtypes)]
        for target in targets
    ]
    lines = [f"| {' | '.join(row)} |" for row in (["target", *dtypes], ["---"] * (len(dtypes) + 1), *rows)]
    return "\n".join(["# Support map", "", _escaped(_title(run)), "", _LEGEND, "", *lines, ""])


def _title(run: Mapping[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run["environment"].items() if "triton" in name)
    return f"On {run['environment'].get('device')}, with {versions}; seed {run['seed']}."


def _columns(targets: Sequence[TargetResult]) -> list[str]:
    seen = {dtype for target in targets for dtype, cell in target.dtypes.items() if dtype and verdict(cell)}
    return sorted(seen, key=lambda column: [list(DTYPES).index(name) for name in column.split(", ")])


def _entry(cell: Cell | None) -> tuple[str, str]:
    """A cell's text and style."""
    if not (cell and (name := verdict(cell))):
        return "", ""
    return f"{cell.worst_ulp:.2g} ulp" if name == PASSES else name, _STYLES[name]


def _escaped(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~]", r"\\\g<0>", " ".join(words.split()))
