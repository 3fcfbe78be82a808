"""The range of a tensor's values, and the values outside it. An index stays below the size that it follows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.segments import LENGTHS
from fuzzer.drafting.inference.sheet import literal
from fuzzer.drafting.inference.sizes import SETTING, TILE, Shapes, Size, series_of, varies
from fuzzer.drafting.records import Elements
from fuzzer.dtype_names import FLOATS

INDICES = re.compile(r"ind|idx|ids?$|label|target|pos|slot|perm|table|offs|start", re.IGNORECASE)
_SURELY_INDICES = re.compile(r"index|indices|idx|(^|_)ids?$|label", re.IGNORECASE)
_SORTED = re.compile(r"sorted|bound|edges|bins|offs|start", re.IGNORECASE)
_IGNORED = re.compile("ignore|pad", re.IGNORECASE)
# What was seen counts as no accident when a uniform draw would give it less often than this.
_LOG_RARE = math.log(0.002)
# Masked logits are filled with this or less, and it is so many times larger than the others.
_FILL, _FILL_RATIO = -1e4, 100
_NEARLY_ONE = 0.999


@dataclass
class Bounds:
    keywords: dict[str, str] = field(default_factory=dict)
    remark: str = ""
    guess: str = ""
    limit: Size | None = None  # The size that it indexes.
    within: list[Size] = field(default_factory=list)  # Those that it may index, the likeliest first.
    is_length: bool = False
    ignored: str = ""  # The label that marks what is ignored.


def holds_integers(column: Column) -> bool:
    dtypes = {tensor.dtype for tensor in column.tensors.values()}
    return bool(dtypes) and dtypes != {"bool"} and not any(each in FLOATS for each in dtypes)


def is_constant(column: Column) -> bool:
    """Floats that all had one value, in every call."""
    seen = [tensor.elements for tensor in column.tensors.values()]
    values = {value for each in seen for value in (*each.lowest, *each.specials)}
    return len(values) == 1 and any(each.count > 1 and each.lowest for each in seen) and not holds_integers(column)


def of_integers(column: Column, shapes: Shapes, options: Sequence[Column]) -> Bounds:
    seen = {index: tensor.elements for index, tensor in column.tensors.items() if tensor.elements.lowest}
    if not seen:
        return Bounds({"low": "0", "high": "0"}, guess=f"{column.name} was always empty, so its range is unknown.")
    ignored, spelling = _ignored(seen, options)
    ordinary = {index: {*each.lowest, *each.highest} - {ignored.get(index)} for index, each in seen.items()}
    tops = {index: int(max(values)) for index, values in ordinary.items() if values}
    least, most = int(min(min(values) for values in ordinary.values() if values)), max(tops.values())
    bounds = Bounds({"low": str(least), "high": str(most)}, f"seen: {least} to {most}")
    if least >= 0 and (limits := _limits(column, tops, shapes, options)) and _may_index(column, seen, tops, limits[0]):
        filled = [e for e in limits if _chance(seen, tops, e, _holds_lengths(column, tops, e)) > _LOG_RARE]
        # Its own length is a limit only where another tensor has that many rows.
        shared = [each for each in filled if len(set(each.users)) > 1 or each not in shapes.of[column]]
        limits = list(dict.fromkeys([*shared[:1], *limits]))
        size, is_length = limits[0], _holds_lengths(column, tops, limits[0])
        # Unless the values followed a size as it changed, they may index any of these, and so stay within them all.
        candidates = filled if size in filled and varies(size.series) else limits
        others = [each for each in candidates[1:] if each not in shapes.of[column]]
        within = [str(each) + "-1" * (not _holds_lengths(column, tops, each)) for each in (size, *others)]
        bounds.is_length = is_length
        if size in filled or size not in shapes.of[column] or INDICES.search(column.name):
            bounds.within = [size, *others]
        if size in filled:
            low = int(least > 0 and (is_length or _would_have_hit_zero(seen, size)))
            top = f"min({','.join(within)})" if others else within[0]
            bounds.keywords = {"low": str(low), "high": literal(top)}
            bounds.guess, bounds.limit = f"{column.name} goes up to {top}, which it stayed within.", size
        elif size not in shapes.of[column] or INDICES.search(column.name):
            bounds.keywords = {"low": str(min(least, 1)), "high": literal(f"min({most},{','.join(within)})")}
            bounds.guess = f"{column.name} stays within the range seen, and within {' and '.join(within)}."
    if spelling:
        bounds.keywords["also"], bounds.ignored = f"({spelling},)", spelling.strip('"')
        bounds.guess = f"{bounds.guess} In {column.name}, {spelling} marks what is ignored.".strip()
    return bounds


def _may_index(column: Column, seen: dict[int, Elements], tops: dict[int, int], size: Size) -> bool:
    """Bytes are quantised data or a mask, unless their name says otherwise or they followed a size as it changed."""
    if not any(tensor.dtype in ("int8", "uint8") for tensor in column.tensors.values()):
        return True
    has_followed = varies(size.series) and varies(tops) and _chance(seen, tops, size, False) > _LOG_RARE
    return has_followed or bool(_SURELY_INDICES.search(column.name))


def _chance(seen: dict[int, Elements], tops: dict[int, int], size: Size, is_length: bool) -> float:
    """Its logarithm, that a uniform draw below this size stays as low as the values did."""
    return sum(seen[i].count * math.log((top + 1) / (size.series[i] + is_length)) for i, top in tops.items())


def _would_have_hit_zero(seen: dict[int, Elements], size: Size) -> bool:
    return -sum(each.count / (size.series.get(index) or 1) for index, each in seen.items()) < _LOG_RARE


def _ignored(seen: dict[int, Elements], options: Sequence[Column]) -> tuple[dict[int, float], str]:
    """The label that stands apart, by call, and how to spell it."""
    if not any(len(each.lowest) > 1 for each in seen.values()):
        return {}, ""
    for option in options:
        is_named = option.is_whole and None not in option.values and _IGNORED.search(option.name)
        if is_named and any(option.values[index] in (each.lowest[0], each.highest[0]) for index, each in seen.items()):
            return dict(enumerate(option.values)), literal(option.name)
    negative = {value for each in seen.values() for value in each.lowest if value < 0}
    return (dict.fromkeys(seen, min(negative)), str(min(negative))) if len(negative) == 1 else ({}, "")


def _holds_lengths(column: Column, tops: dict[int, int], size: Size) -> bool:
    return bool(LENGTHS.search(column.name)) or any(size.series[index] == top for index, top in tops.items())


def _limits(column: Column, tops: dict[int, int], shapes: Shapes, options: Sequence[Column]) -> list[Size]:
    """The sizes that the values never passed, the tightest first. Another tensor's goes before the column's own."""
    numbers = [each for each in options if each.is_whole and not (SETTING.search(each.name) or TILE.search(each.name))]
    sizes = [*shapes.sizes, *(Size(each.name, series_of(each)) for each in numbers if None not in each.values)]
    fitting = [each for each in sizes if all(each.series.get(index, 0) >= max(top, 1) for index, top in tops.items())]

    def looseness(size: Size) -> tuple[bool, bool, int]:
        is_reached = any(size.series[index] == top for index, top in tops.items())
        is_too_tight = is_reached and not LENGTHS.search(column.name)  # An index never reaches its size.
        return is_too_tight, size in shapes.of[column], sum(size.series[index] for index in tops)

    return sorted(fitting, key=looseness)


def of_floats(column: Column, is_written: bool, is_kept: bool, is_narrow: bool) -> Bounds:
    """A constant one `is_kept` as it was. The range `is_narrow` where a tolerance suits only the values seen."""
    seen, name = [tensor.elements for tensor in column.tensors.values()], column.name
    fills = {each.lowest[0] for each in seen if is_filled(each)}
    if not (values := {value for each in seen for value in (*each.lowest, *each.highest)} - fills):
        return Bounds(remark="never filled")
    # Of fills that went with their dtypes, the greatest fits them all.
    apart = [*sorted(fills)[-1:], *map(float, sorted({special for each in seen for special in each.specials}))]
    least, most = min(values), max(values)
    if values == {0, 1}:
        low, high, guess = 1.0, 1.0, f"{name} holds only 0 and 1, as in every call."
    elif values == {0} and (is_written or apart):
        low, high, guess = 0.0, 0.0, f"{name} must start as zeros, as it did in every call." * (not apart)
    elif is_kept and least == most:
        low, high, guess = least, most, f"{name} holds only {least:g}, which the reference may take for granted."
    else:
        low, high, guess = _widened(name, least, most)
        if is_narrow and least < most:
            low, high = (
                max(low, min(float(f"{least:.2g}"), 0) if least < 0 else low),
                min(high, float(f"{most:.2g}") if most > 0 else high),
            )
    if apart:
        guess += f" {name} may hold {' or '.join(map(_number, apart))} anywhere."
    keywords = {"low": _number(low), "high": _number(high)}
    if also := [0.0] * (values == {0, 1}) + apart:
        keywords["also"] = literal(tuple(also))
    return Bounds(keywords, f"seen: {least:.3g}" + f" to {most:.3g}" * (least < most), guess.strip())


def is_filled(seen: Elements) -> bool:
    return len(seen.lowest) > 1 and seen.lowest[0] <= min(_FILL, -_FILL_RATIO * max(-seen.lowest[1], seen.highest[0]))


def _widened(name: str, least: float, most: float) -> tuple[float, float, str]:
    """To powers of ten."""
    if least == most:  # Ones or zeros, as for a weight or a bias.
        low, high = sorted((least / 10, least * 10) if least else (-1.0, 1.0))
        return low, high, f"{name} may hold other values than {least:g}, the only one seen."
    reach = 10.0 ** math.ceil(math.log10(max(-least, most)))
    if least < 0 < most:
        return -reach, reach, ""
    near = min(abs(least), abs(most))
    near = 10.0 ** math.floor(math.log10(near)) if near else 0.0
    guess = f"{name} keeps one sign{' and stays away from 0' * bool(near)}, as in every call."
    if least >= 0 and most < reach == 1:  # As `torch.rand` and a sigmoid never give 1.
        reach = max(_NEARLY_ONE, near)
    return (near, reach, guess) if least >= 0 else (-reach, -near, guess)


def _number(value: float) -> str:
    return f"{value or 0:g}" if not math.isfinite(value) or float(f"{value:g}") == value else repr(value)


def is_sorted(column: Column) -> bool:
    """By design: not by chance, and not because `arange` is a quick way to make test data."""
    seen = [tensor.elements for tensor in column.tensors.values() if tensor.elements.count > 1]
    steps = [each.steps for each in seen if each.steps]
    if not seen or len(steps) < len(seen):
        return False
    is_uneven = any(not math.isclose(least, most, rel_tol=0.05) for least, most in steps)
    is_rare = -sum(math.lgamma(each.count + 1) for each in seen) < _LOG_RARE
    return bool(_SORTED.search(column.name)) or (is_uneven and is_rare)


def is_unique(column: Column, limit: Size) -> bool:
    """Whether it had no duplicate, where chance would have made one."""
    log_chance = 0.0
    for index, tensor in column.tensors.items():
        seen, size = tensor.elements, limit.series.get(index, 0)
        if seen.count:
            if not (seen.are_distinct and 0 <= seen.lowest[0] <= seen.highest[0] < size):
                return False
            log_chance += math.lgamma(size + 1) - math.lgamma(size - seen.count + 1) - seen.count * math.log(size)
    return log_chance < _LOG_RARE
