"""Cuts two texts of IR down to the lines that differ."""

import difflib
import re

_MOST_LINES = 120
_VALUE = re.compile(r"%\w+")
_CONSTANT = re.compile(r"(%\w+) = arith\.constant (\S+)")


def changed_lines(before: str, after: str) -> str:
    """As in a diff. A pass renumbers the values, so a line has changed only if its op or its operands have."""
    old, new = _without_constants(before), _without_constants(after)
    first, second = ([_VALUE.sub("%", line) for line in each] for each in (old, new))
    renamed: dict[str, str] = {}
    hunks: list[list[str]] = []
    for tag, start, end, low, high in difflib.SequenceMatcher(None, first, second, autojunk=False).get_opcodes():
        if tag == "equal":
            pairs = zip(old[start:end], new[low:high], strict=True)
            hunks += [[f"- {one}", f"+ {other}"] for one, other in pairs if _has_other_operands(one, other, renamed)]
        else:
            hunks.append([*(f"- {line}" for line in old[start:end]), *(f"+ {line}" for line in new[low:high])])
    lines = [line for hunk in hunks for line in (*hunk, "...")][:-1]
    rest = len(lines) - _MOST_LINES
    return "".join(f"{line}\n" for line in [*lines[:_MOST_LINES], *[f"... and {rest} more lines"] * (rest > 0)])


def _without_constants(module: str) -> list[str]:
    """Its lines, with each constant's value in place of its name."""
    values: dict[str, str] = {}
    lines = []
    for line in map(str.strip, module.splitlines()):
        if constant := _CONSTANT.match(line):
            values[constant[1]] = constant[2]
        else:
            values = {} if line.startswith("func.func") else values
            lines.append(_VALUE.sub(lambda name: values.get(name[0], name[0]), line))  # noqa: B023
    return lines


def _has_other_operands(one: str, other: str, renamed: dict[str, str]) -> bool:
    """Notes the names of its results. A value whose own line has changed has no new name, and counts as the same."""
    pairs = list(zip(_VALUE.findall(one), _VALUE.findall(other), strict=True))
    results = len(_VALUE.findall(one.partition(" = ")[0])) if one.startswith("%") else 0
    has_others = any(renamed.get(old, new) != new for old, new in pairs[results:])
    renamed.update(pairs[:results])
    return has_others
