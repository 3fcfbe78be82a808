"""Draws options only in the combinations that were seen. One that went with all the others has a Choice of its own."""

import math
from collections.abc import Sequence
from typing import Any

from fuzzer.drafting.inference.sheet import Entry, Sheet, derived


class Combinations:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._values: dict[str, Sequence[Any]] = {}  # By call.
        self._notes: dict[str, tuple[str, str]] = {}
        self._joined: list[str] = []
        self._calls: Sequence[int] = ()

    def add(self, name: str, values: Sequence[object], remark: str = "", guess: str = "") -> None:
        self._values[name], self._notes[name] = values, (remark, guess)

    def _count(self, names: Sequence[str]) -> int:
        return len({repr([self._values[name][index] for name in names]) for index in self._calls})

    def split(self, calls: Sequence[int]) -> None:
        """Only these calls count."""
        self._calls, self._joined = calls, list(self._values)
        for name in self._values:
            others = [each for each in self._joined if each != name]
            if self._count(self._joined) == self._count([name]) * self._count(others):
                self._joined = others

    def take_if_alone(self, name: str) -> bool:
        """For a flag that a spec can draw by itself."""
        is_alone = name not in self._joined and self._count([name]) > 1
        if is_alone:
            del self._values[name]
        return is_alone

    def entries(self) -> dict[str, Entry]:
        entries = {}
        if self._joined:
            joint = self._sheet.name("options")
            rows = {index: tuple(self._values[name][index] for name in self._joined) for index in self._calls}
            guess = f"Only the combinations of {', '.join(self._joined)} that were seen are valid."
            entries[joint] = Entry(self._sheet.choice(joint, rows), guess=guess)
        for name, values in self._values.items():
            if name in self._joined:
                spec = derived(f"{joint}[{self._joined.index(name)}]")
            else:
                spec = self._sheet.choice(name, {index: values[index] for index in self._calls}, _simplicity)
            entries[name] = Entry(spec, *self._notes[name])
        return entries


def _simplicity(value: object) -> float:
    """Shrinking moves toward the first."""
    return abs(value) if isinstance(value, int | float) and math.isfinite(value) else 0
