"""Statements that are taken from a test, with all that they need from outside."""

import ast
from dataclasses import dataclass, field, replace
from typing import Any

from fuzzer.drafting.observations import Excerpt, Given, Hole
from fuzzer.drafting.records import Origin
from fuzzer.reports.export.scopes import bound_names


@dataclass
class Piece:
    """Its keys are places in the scene. A hole is known by its name and the place at which that got its value."""

    statements: dict[tuple[float, str], None] = field(default_factory=dict)
    holes: dict[tuple[int, str], Hole] = field(default_factory=dict)
    imports: dict[str, Origin] = field(default_factory=dict)
    functions: list[Any] = field(default_factory=list)  # The live values of the imports, and the classes of modules.

    def __or__(self, other: "Piece") -> "Piece":
        statements, functions = self.statements | other.statements, [*self.functions, *other.functions]
        distinct = list({id(each): each for each in functions}.values())
        return Piece(statements, self.holes | other.holes, self.imports | other.imports, distinct)

    @property
    def views(self) -> set[object]:
        return {each.value.view for each in self.holes.values() if isinstance(each.value, Given)}

    def excerpt(self, results: tuple[str, ...]) -> Excerpt:
        """A name that gets a second value from outside gets it from a parameter of its own, at the right place."""
        lines, holes = list(self.statements), dict[str, Hole]()
        for (place, name), hole in sorted(self.holes.items(), key=lambda item: item[0]):
            earlier = (ast.parse(text) for at, text in self.statements if at <= place)
            if name in holes or name in bound_names(earlier):
                hole = replace(hole, name=f"{name}_{len(holes)}")
                lines.append((place + 0.1, f"{name} = {hole.name}"))
            holes[hole.name] = hole
        ordered = tuple(text for _, text in sorted(lines, key=lambda line: line[0]))
        return Excerpt(ordered, results, tuple(holes.values()), tuple(sorted(self.imports.items())))
