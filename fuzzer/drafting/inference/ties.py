"""Keeps the inequalities and the divisibility that all calls kept, and pins the sizes that cannot be varied safely."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.combinations import Combinations
from fuzzer.drafting.inference.sheet import Sheet
from fuzzer.drafting.inference.sizes import COUNT, SETTING, TILE, Reach, Series, Shapes, Size, series_of

_A_SIZE = re.compile("head|group|dim|size|expert", re.IGNORECASE)


@dataclass
class Ties:
    """Of a free size. Each is an expression."""

    floors: list[str] = field(default_factory=list)
    ceilings: list[str] = field(default_factory=list)
    units: dict[str, Series] = field(default_factory=dict)  # It is a multiple of each.


def pin(sizes: Iterable[Size], shapes: Shapes, why: str) -> None:
    """A size that follows others is pinned through those."""
    for size in sizes:
        if size.text:
            pin(shapes.atoms_of(size), shapes, why)
        elif not size.pinned_since:
            size.pinned_since = why


def pin_unreached(shapes: Shapes, options: Sequence[Column], indexed: Iterable[Size]) -> None:
    numbers, free = _numbers(options), set(indexed)
    for size in shapes.sizes:
        if size.reach is Reach.AS_CONSTANT and not size.derivation:
            pin([size], shapes, "it reaches a kernel only as a constexpr")
        elif size.reach is Reach.NEVER and size.is_free and size not in free:
            pin([size], shapes, "no kernel is told it")
        elif size.is_free and not size.is_direct and sum(_is_multiple(size, each) for each in numbers) > 1:
            pin([size], shapes, "it may be made up of several arguments")
    for option in options:
        firsts = [each[0] if isinstance(each, tuple | list) and each else each for each in option.values]
        if "pad" in option.name:  # A reference may take it for half of a window.
            windows = (each for each in shapes.sizes if all(firsts[i] == n // 2 for i, n in each.series.items()))
            pin(windows, shapes, f"{option.name} was always half of it")
        rows = [each for each in option.values if isinstance(each, tuple | list)]
        if len(rows) == len(option.values) and all(row and all(type(n) is int for n in row) for row in rows):
            marks = [{sum(row), 2 * sum(row), len(row), len(row) - 1, *row} for row in rows]
            tied = (size for size in shapes.sizes if all(value in marks[i] for i, value in size.series.items()))
            pin(tied, shapes, f"it goes with {option.name}")


def _numbers(options: Sequence[Column]) -> list[Size]:
    """The arguments that may bound a size or divide it."""
    whole = [each for each in options if each.is_whole and not (SETTING.search(each.name) or TILE.search(each.name))]
    numbers = [Size(each.name, {i: value for i, value in series_of(each).items() if value > 0}) for each in whole]
    return [each for each in numbers if max(each.series.values(), default=0) > 1]


def _pairs(one: Size, other: Size) -> list[tuple[int, int]]:
    return [(value, other.series[index]) for index, value in one.series.items() if index in other.series]


def _is_multiple(large: Size, small: Size) -> bool:
    pairs = _pairs(large, small)
    return any(b > 1 for _, b in pairs) and all(b > 0 and a >= b and not a % b for a, b in pairs)


class Tying:
    def __init__(self, shapes: Shapes, options: Sequence[Column], formulas: Sequence[Size], sheet: Sheet) -> None:
        """`formulas` are the arguments that follow the sizes."""
        self._shapes, self._sheet, self._options = shapes, sheet, {each.name: each for each in options}
        self._numbers, self._formulas = _numbers(options), formulas
        self._arguments = {each.name for each in shapes.named_after}
        self._stand_ins: dict[str, str] = {}

    def _may_be_related(self, one: Size, other: Size) -> bool:
        if one not in self._shapes.sizes or other not in self._shapes.sizes:
            return True
        if one is other or self._shapes.are_together(one, other):
            return False
        is_blind = any(each.reach is Reach.NEVER and each.pinned_since for each in (one, other))
        return is_blind or self._shapes.are_neighbours(one, other) or bool({one.name, other.name} & self._arguments)

    def pin_divisors(self) -> None:
        """A size that always divided a fixed one has few other values to take."""
        for size in sorted(self._shapes.sizes, key=lambda each: -max(each.series.values())):
            fixed = [
                each for each in self._shapes.sizes if each.pinned_since and self._shapes.are_neighbours(size, each)
            ]
            fixed += [each for each in self._numbers if _A_SIZE.search(each.name) and not self._shapes.is_first(size)]
            if size.is_free and (whole := next((each for each in fixed if _is_multiple(each, size)), None)):
                pin([size], self._shapes, f"it always divided {whole.name}")

    def tie(self, table: Combinations) -> dict[Size, Ties]:
        sizes = self._shapes.sizes
        ties = {size: Ties() for size in sizes if size.is_free}
        for size, own in ties.items():
            for other in (*sizes, *self._numbers, *self._formulas):
                atoms = self._shapes.atoms_of(other)
                if size not in atoms and self._may_be_related(size, other) and (pairs := _pairs(size, other)):
                    is_settled = not (other.derivation or (other.text and any(each.is_free for each in atoms)))
                    self._tie(size, other, pairs, own if is_settled else None, table)
        return ties

    def _tie(
        self, size: Size, other: Size, pairs: list[tuple[int, int]], own: Ties | None, table: Combinations
    ) -> None:
        """With no ties of its `own` to add to, since the other is drawn later, the relation is assumed."""
        is_blind = other.reach is Reach.NEVER and not self._shapes.are_neighbours(size, other)
        if all(a >= b for a, b in pairs) and not is_blind:
            divides = _is_multiple(size, other) and not (other in self._numbers and COUNT.search(other.name))
            is_related = other not in self._shapes.sizes or self._shapes.are_neighbours(size, other)
            is_related &= not any(each.is_wide and {size, other} & {*words} for each, words in self._shapes.of.items())
            divides &= is_related or other.name in self._arguments
            name = self._spelt(other, table, 1)
            floor = f"2*{name}" if divides and all(a > b for a, b in pairs) else name
            if own:
                own.floors.append(floor)
                own.units |= {name: other.series} if divides else {}
            else:
                self._sheet.assumptions += [
                    f"{size.name} >= {floor}",
                    *[f"{size.name} % max({name}, 1) == 0"] * divides,
                ]
            self._sheet.guesses.append(
                f"{size.name} is {'a multiple of' if divides else 'at least'} {other}, as in every call."
            )
        elif all(a <= b for a, b in pairs) and not (other.is_free and other in self._shapes.sizes):
            name = self._spelt(other, table, max(size.series.values()))
            if own:
                own.ceilings.append(name)
            else:
                self._sheet.assumptions.append(f"{size.name} <= {name}")
            self._sheet.guesses.append(f"{size.name} is at most {other}, as in every call.")

    def _spelt(self, other: Size, table: Combinations, otherwise: int) -> str:
        """An argument may be None or -1 in some calls, where it bounds nothing."""
        option = self._options.get(other.name)
        if option and other in self._numbers and len(other.series) < len(option.values):
            if (key := f"{other.name}_or_{otherwise}") not in self._stand_ins:
                self._stand_ins[key] = self._sheet.name(key)
                table.add(self._stand_ins[key], [other.series.get(i, otherwise) for i in range(len(option.values))])
            return self._stand_ins[key]
        return f"({other.text})" if other.text else other.name
