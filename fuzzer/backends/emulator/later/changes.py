"""Cuts two texts of IR down to the lines that differ."""

import difflib
import re

_MOST_LINES = 120
_VALUE = re.compile(r"%[\w#:]+(?<!:)")


def changed_lines(before: str, after: str) -> str:
    """As in a diff. A pass renumbers the values, so a line that differs only in their names has not changed."""
    old, new = ([line.strip() for line in text.splitlines()] for text in (before, after))
    first, second = ([_VALUE.sub("%", line) for line in each] for each in (old, new))
    matcher = difflib.SequenceMatcher(None, first, second, autojunk=False)
    hunks = [
        [*(f"- {line}" for line in old[start:end]), *(f"+ {line}" for line in new[low:high])]
        for tag, start, end, low, high in matcher.get_opcodes()
        if tag != "equal"
    ]
    if not hunks:  # It has only given ops other operands.
        hunks = [[f"- {one}", f"+ {other}"] for one, other in zip(old, new, strict=True) if one != other]
    lines = [line for hunk in hunks for line in (*hunk, "...")][:-1]
    rest = len(lines) - _MOST_LINES
    return "".join(f"{line}\n" for line in [*lines[:_MOST_LINES], *[f"... and {rest} more lines"] * (rest > 0)])
