"""Finds the sizes that follow others: 2*K, N+1, a product, a sum, a count of tiles."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.sheet import Sheet
from fuzzer.drafting.inference.sizes import SETTING, TILE, Reach, Series, Shapes, Size, agree, series_of, varies

# Two calls lie on a line, whatever they hold. It takes a third to believe more than these.
_FACTORS, _ADDENDS = (2, 3, 4), (1, 2)
_TILES = [1 << power for power in range(1, 9)]


def relate(shapes: Shapes, options: Sequence[Column], stuck: Collection[str]) -> Iterator[tuple[list[Size], str]]:
    """Yields the sizes that must be pinned, since the calls leave open how they go together, and why."""
    sizes = shapes.sizes
    numbers = [Size(each.name, series_of(each)) for each in options if _may_be_a_factor(each)]
    tiles = [Size(each.name, series_of(each)) for each in options if _is_positive(each) and TILE.search(each.name)]
    ascending = sorted(sizes, key=lambda size: sum(size.series.values()) / len(size.series))
    for place, size in enumerate(ascending):
        smaller = [each for each in ascending[:place] if not each.text]
        if size.is_free and (varies(size.series) or size.name in stuck):
            atoms = [each for each in smaller if varies(size.series) or each.name in stuck]
            # Two axes of one tensor often grow together in tests, for no reason.
            apart = [each for each in atoms if not shapes.are_together(size, each) or size.name in stuck]
            _follow(size, [*products(size.series, [*apart, *numbers]), *lines(size.series, apart)])
        if size.is_free:
            yield from _by_little_evidence(size, smaller, numbers, tiles, shapes)
    for place, size in enumerate(ascending):
        is_used = any(size.name in _names(other.text) for other in sizes)
        if size.is_free and varies(size.series) and not is_used:
            larger = [each for each in ascending[place + 1 :] if not each.text]
            _follow(size, list(_counts_of_tiles(size.series, larger)))


def _by_little_evidence(
    size: Size, smaller: list[Size], numbers: list[Size], tiles: list[Size], shapes: Shapes
) -> Iterator[tuple[list[Size], str]]:
    """Round numbers are products of each other by chance. But unless the kernel is told each of them, it may be so."""
    arguments = {each.name for each in shapes.named_after}
    apart = [each for each in smaller if not shapes.are_together(size, each)]
    told = {each.name for each in (size, *apart) if each.is_direct and each.name not in arguments}
    found = [*products(size.series, [*apart, *numbers]), *_sums(size.series, [*apart, *numbers])]
    found = [each for each in found if not {size.name, *re.findall(r"[^\W\d]\w*", each)} <= told]
    for other in apart:
        pairs = [(value, other.series[index]) for index, value in size.series.items() if other.series.get(index)]
        if pairs and all(a == b + 1 and b > 1 for a, b in pairs) and not size.is_direct:
            found.append(f"{other.name}+1")
        ratios = {a / b for a, b in pairs}
        if shapes.are_neighbours(size, other) and len(ratios) == 1 and (ratio := ratios.pop()).is_integer():
            named = [f"{each.name}*{other.name}" for each in tiles if set(each.series.values()) == {ratio}]
            is_kept = ratio in _FACTORS or not {size.name, other.name} <= told
            found += named or [f"{int(ratio)}*{other.name}"] * is_kept
    if not found:
        return
    atoms = [[each for each in apart if each.name in _names(text)] for text in found]
    is_blind = size.reach is Reach.NEVER and not varies(size.series) and not found[0].endswith("+1")
    is_sure = not is_blind and (len(found) == 1 or not any("+" in text for text in found))
    common = [each for each in atoms[0] if all(each in others for others in atoms)] if is_sure else []
    _follow(size, found)
    yield [each for own in atoms for each in own if each not in common], f"{size.name} may depend on it"


def _sums(series: Series, atoms: Sequence[Size]) -> Iterator[str]:
    """As where queries, keys and values lie side by side."""
    atoms = [each for each in atoms if series.keys() <= each.series.keys()]
    for (one, other), first in itertools.product(itertools.permutations(atoms, 2), (1, 2)):
        if first == 1 or one.name < other.name:
            text, sums = f"{'2*' * (first - 1)}{one.name}+2*{other.name}", {}
            for index in series:
                sums[index] = first * one.series[index] + 2 * other.series[index]
            yield from [text] * (sums == series)
            for width in atoms:
                if width not in (one, other) and all(sums[i] * width.series[i] == n for i, n in series.items()):
                    yield f"({text})*{width.name}"


def broadcasts(shapes: Shapes, sheet: Sheet) -> dict[str, dict[int, int]]:
    """A size that was always another's or 1 stays so. Returns the flags that say which, with their values by call."""
    flags = {}
    for size, other in itertools.permutations(shapes.sizes, 2):
        pairs = {index: (value, other.series.get(index)) for index, value in size.series.items()}
        is_either = all(a in (1, b) for a, b in pairs.values()) and any(a == b != 1 for a, b in pairs.values())
        is_used = any(size.name in _names(each.text) for each in shapes.sizes)
        if size.is_free and is_either and not is_used and shapes.are_neighbours(size, other):
            flag = sheet.name(f"is_{size.name}_whole")
            flags[flag] = {index: int(a != 1) for index, (a, _) in pairs.items()}
            size.text, size.reach = f"1+{flag}*({other}-1)", Reach.FREELY
            size.guess = f"A size of {size.users[0]} is {other} or 1, as in every call."
    return flags


def _names(expression: str) -> list[str]:
    return re.findall(r"\w+", expression)


def _follow(size: Size, expressions: list[str]) -> None:
    if expressions:
        size.text = expressions[0]
        size.guess = f"A size of {size.users[0] if size.users else size.name} is {size.text}, as in every call."


def _is_positive(option: Column) -> bool:
    return option.is_whole and all(value and value > 0 for value in option.values)


def _may_be_a_factor(option: Column) -> bool:
    return _is_positive(option) and not (option.is_defaulted or SETTING.search(option.name) or TILE.search(option.name))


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
