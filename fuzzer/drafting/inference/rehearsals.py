"""The recorded calls as values of a draft's inputs, so that they can be made again with drawn tensors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fuzzer.drafting.inference.inputs import Inputs
from fuzzer.drafting.inference.sheet import Sheet
from fuzzer.drafting.inference.sizes import Size
from fuzzer.drafting.records import Call


@dataclass(frozen=True)
class Rehearsal:
    values: dict[str, Any]
    absent: frozenset[str]  # The optional tensors that were None.
    tensors: tuple[tuple[int, frozenset[str]], ...]  # The elements of each, and the inputs that its shape depends on.
    sizes: tuple[str, ...]  # Those inputs, in the order in which they give way.
    reference: str  # Its key, or "".
    has_failed: bool  # The test found the result wrong.
    has_returned: bool
    was_run: bool
    integers: tuple[int, ...]  # Stands for the recorded values that it keeps.

    @property
    def elements(self) -> int:
        return sum(count for count, _ in self.tensors)

    def within(self, most: int) -> "Rehearsal":
        """Halving keeps a round size round, so that it is as like the tested call as can be."""
        made = self
        for floor in (8, 1):
            for name in self.sizes:
                while made.elements > most and made.values[name] >= 2 * floor and made._is_costly(name, most):
                    tensors = tuple((count // 2 if name in names else count, names) for count, names in made.tensors)
                    made = replace(
                        made, values=made.values | {name: made.values[name] // 2}, tensors=tensors, was_run=False
                    )
        return made

    def _is_costly(self, name: str, most: int) -> bool:
        return any(name in names and count * len(self.tensors) > most for count, names in self.tensors)


def rehearsals(
    inputs: Inputs, calls: Sequence[Call], expected: Mapping[int, tuple[str, bool]], sheet: Sheet
) -> list[Rehearsal]:
    """The smallest first."""
    shapes, made = inputs.shapes, dict[str, Rehearsal]()

    def drawn_for(words: Sequence[object]) -> frozenset[str]:
        atoms = (atom for size in words if isinstance(size, Size) for atom in shapes.atoms_of(size))
        return frozenset(inputs.drawn[each] for each in atoms if each in inputs.drawn)

    widths = drawn_for([words[-1] for words in shapes.of.values() if len(words) > 1])
    for index in inputs.usable:
        values = {name: row[index] for name, row in sheet.rows.items() if index in row}
        present = {column: words for column, words in shapes.of.items() if index in column.tensors}
        tensors = tuple((math.prod(each.tensors[index].shape), drawn_for(words)) for each, words in present.items())
        sizes = sorted(values.keys() & inputs.drawn.values(), key=lambda name: (name in widths, -values[name], name))
        absent = frozenset(each.name for each in shapes.of if each not in present)
        call, reference = calls[index], expected.get(index, ("", False))
        ending = (call.outcome == "returned", call.was_run)
        own = Rehearsal(values, absent, tensors, tuple(sizes), *reference, *ending, inputs.integers_of(index))
        made.setdefault(repr((values, sorted(absent))), own)
    return sorted(made.values(), key=lambda each: (each.elements == 0, each.elements))
