"""Finds the sizes that follow others: 2*K, N+1, a product, a sum, a count of tiles."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.sizes import SETTING, TILE, Series, Shapes, Size, agree, series_of, varies

_DIVIDES = re.compile("group|head|split", re.IGNORECASE)
# Two calls lie on a line, whatever they hold. It takes a third to believe more than these.
_FACTORS, _ADDENDS = (2, 3, 4), (1, 2)
_TILES = [1 << power for power in range(1, 9)]


def relate(sizes: Sequence[Size], options: Sequence[Column], stuck: Collection[str]) -> None:
    """A size that never varied follows others by chance as a rule, unless they are `stuck`: none can move alone."""
    numbers = [Size(each.name, series_of(each)) for each in options if _may_be_a_factor(each)]
    ascending = sorted(sizes, key=lambda size: sum(size.series.values()) / len(size.series))
    for place, size in enumerate(ascending):
        if size.is_free and (varies(size.series) or size.name in stuck):
            smaller = [each for each in ascending[:place] if not each.text]
            atoms = [each for each in smaller if varies(size.series) or each.name in stuck]
            _follow(size, [*products(size.series, [*atoms, *numbers]), *lines(size.series, atoms)])
    for place, size in enumerate(ascending):
        is_used = any(size.name in _names(other.text) for other in sizes)
        if size.is_free and varies(size.series) and not is_used:
            larger = [each for each in ascending[place + 1 :] if not each.text]
            _follow(size, list(_counts_of_tiles(size.series, larger)))


def divide(shapes: Shapes, options: Sequence[Column]) -> None:
    """An argument such as `groups` divides a size: the one that most tensors have, of those that it always did."""
    for option in options:
        is_used = any(option.name in _names(size.text) for size in shapes.sizes)
        if _may_be_a_factor(option) and _DIVIDES.search(option.name) and max(option.values) > 1 and not is_used:
            free = [size for size in reversed(shapes.sizes) if size.is_free]
            multiples = [size for size in free if not any(n % option.values[i] for i, n in size.series.items())]
            if size := max(multiples, key=lambda size: len(size.users), default=None):
                part = shapes.add({i: length // option.values[i] for i, length in size.series.items()}, "K", False)
                part.rank = size.rank + 1
                size.derivation = f"{option.name} * {part.name}"
                size.guess = f"{size.name} is a multiple of {option.name}, as in every call."


def _names(expression: str) -> list[str]:
    return re.findall(r"\w+", expression)


def _follow(size: Size, expressions: list[str]) -> None:
    if expressions:
        size.text = expressions[0]
        size.guess = f"A size of {size.users[0] if size.users else size.name} is {size.text}, as in every call."


def _may_be_a_factor(option: Column) -> bool:
    is_positive = option.is_whole and all(value and value > 0 for value in option.values)
    return is_positive and not (option.is_defaulted or SETTING.search(option.name) or TILE.search(option.name))


def products(series: Series, atoms: Sequence[Size]) -> Iterator[str]:
    """And sums of two."""
    atoms = [each for each in atoms if series.keys() <= each.series.keys() and set(each.series.values()) != {1}]
    for count in (2, 3):
        for parts in itertools.combinations(atoms, count):
            if all(math.prod(each.series[index] for each in parts) == value for index, value in series.items()):
                yield "*".join(each.name for each in parts)
    for one, other in itertools.combinations(atoms, 2):
        if all(one.series[index] + other.series[index] == value for index, value in series.items()):
            yield f"{one.name}+{other.name}"


def lines(series: Series, atoms: Sequence[Size]) -> Iterator[str]:
    for atom in atoms:
        points = {(atom.series[index], value) for index, value in series.items() if index in atom.series}
        if not points or (len(points) == 1 and varies(series)):
            continue
        x, y = max(points)
        is_sure = len(points) > 2
        if x and y > x and (is_sure or y // x in _FACTORS) and all(b == a * (y // x) for a, b in points):
            yield f"{y // x}*{atom.name}"
        if y > x and (is_sure or y - x in _ADDENDS) and all(b - a == y - x for a, b in points):
            yield f"{atom.name}+{y - x}"


def _counts_of_tiles(series: Series, atoms: Sequence[Size]) -> Iterator[str]:
    for atom, tile in itertools.product(atoms, _TILES):
        counts = {index: -(-length // tile) for index, length in atom.series.items()}
        if agree(series, counts) and len({series[index] for index in series.keys() & counts.keys()}) > 2:
            yield f"({atom.name}+{tile - 1})//{tile}"
