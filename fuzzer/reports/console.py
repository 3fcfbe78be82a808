"""Prints so that names, notes and compiler messages stay text: no markup, and no control characters.

rich is imported on first use, since it would be a sixth of the start of a command that prints only JSON.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fuzzer.reports.inert import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

_UNWRAPPED = 10_000  # Columns, when the output goes to a file or a pipe: one row is one line.


def console(stderr: bool = False) -> Console:
    from rich.console import Console

    made = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not made.is_terminal:
        made.width = _UNWRAPPED
    return made


def text(value: object, style: str = "") -> Text:
    from rich.text import Text

    return Text(printable(str(value)), style=style)


def one_line(value: object) -> str:
    """So that a name or a message cannot pass for a row of its own."""
    return str(value).replace("\n", r"\n")


def say(to: Console, line: object = "", style: str = "") -> None:
    """The terminal does the wrapping, so that a command or a path can be copied whole."""
    to.print(text(line, style), soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A heading that starts with ">" is of a column of numbers. The last column gives way on a narrow terminal."""
    from rich.table import Table
    from rich.text import Text

    made = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        is_last = heading is headings[-1]
        justify = "right" if heading.startswith(">") else "left"
        made.add_column(heading.lstrip(">"), justify=justify, no_wrap=not is_last, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else text(one_line(cell)) for cell in row))
    return made
