"""Tensors of integers whose structure is not understood, such as block tables, keep the values that were recorded."""

import re
from collections.abc import Collection, Sequence

from fuzzer.drafting.inference import bounds, ties
from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.combinations import Combinations
from fuzzer.drafting.inference.sheet import Entry, Sheet
from fuzzer.drafting.inference.sizes import Shapes, Size
from fuzzer.drafting.records import Call, Pointer, TensorSeen
from fuzzer.errors import NpufuzzError

_ADDRESS, _POINTERS = 1 << 40, re.compile("ptr|addr|pointer")
_MOST_HELD = 8  # Calls.


def _pointers(column: Column, calls: Sequence[Call]) -> list[Pointer]:
    """Its own, or else those that may be a converted copy."""
    found = []
    for index, tensor in column.tensors.items():
        given = [each for launch in calls[index].launches for each in launch.pointers]
        own = [each for each in given if each.storage == tensor.storage]
        found += own or [each for each in given if each.steers]
    return found


def steers(column: Column, calls: Sequence[Call]) -> bool:
    return column.is_wide and any(each.steers for each in _pointers(column, calls))


def scatters(column: Column, calls: Sequence[Call], shapes: Shapes, found: bounds.Bounds) -> bool:
    """Whether two equal values would have a kernel write twice to one place, which no call did."""
    are_distinct = all(each.elements.are_distinct for each in column.tensors.values())
    return (
        are_distinct
        and any(each.scatters for each in _pointers(column, calls))
        and not _is_by_row(column, shapes, found)
    )


def _is_by_row(column: Column, shapes: Shapes, found: bounds.Bounds) -> bool:
    """Each of its elements speaks of its own row of another tensor, as a label or a length does."""
    own = [each for each in shapes.of[column] if isinstance(each, Size) and each not in found.within[:1]]
    return any(size in words and set(own) & set(words) for words in shapes.of.values() for size in found.within[:1])


def is_understood(column: Column, calls: Sequence[Call], shapes: Shapes, found: bounds.Bounds) -> bool:
    seen = [each.elements for each in column.tensors.values() if each.elements.count]
    if not found.within or not seen:
        return False
    ends = [each.elements.highest[:1] == (found.within[0].series.get(i),) for i, each in column.tensors.items()]
    if found.is_length:
        is_cumulative = all(ends) and all(each.steps and each.steps[1] for each in seen)
        return _is_by_row(column, shapes, found) and not is_cumulative
    if scatters(column, calls, shapes, found):
        is_plain = None not in column.values and "also" not in found.keywords and len(found.within) == 1
        return bool(found.limit) and is_plain
    return bool(found.limit or bounds.INDICES.search(column.name))


def refuse_addresses(columns: Sequence[Column]) -> None:
    for column in (each for each in columns if each.is_wide):
        extremes = [each.elements.highest for each in column.tensors.values() if each.elements.highest]
        if extremes and _POINTERS.search(column.name) and all(each[0] > _ADDRESS for each in extremes):
            raise NpufuzzError(f"{column.name} holds addresses, which a target cannot draw")


def _code(tensor: object) -> str | None:
    """None if it is too large to spell out."""
    if not isinstance(tensor, TensorSeen):
        return "None"
    values, dtype = tensor.elements.values, f"dtype=torch.{tensor.dtype}"
    shape = f".view({', '.join(map(str, tensor.shape)) or '()'})" * (len(tensor.shape) != 1)
    if values is None:
        is_range = tensor.elements.steps == (1, 1)
        start = tensor.elements.lowest[0]
        return f"torch.arange({start}, {start + tensor.shape[0]}, {dtype})" if is_range else None
    if len(values) > 4 and values == tuple(range(values[0], values[0] + len(values))):
        return f"torch.arange({values[0]}, {values[0] + len(values)}, {dtype}){shape}"
    if len(values) > 4 and len(set(values)) == 1:
        return f"torch.full({tensor.shape}, {values[0]}, {dtype})"
    return f"torch.tensor({list(values)}, {dtype}){shape}"


def columns_to_hold(columns: Sequence[Column]) -> list[Column]:
    """One that was always too large is drawn within its range."""
    return [each for each in columns if each.is_wide and any(map(_code, each.tensors.values()))]


def pin_sizes(columns: Sequence[Column], shapes: Shapes) -> None:
    """All but the widths of rows of floats, which stay above any value that may index them."""
    whole = [each for each in columns if each.is_wide]
    for size in shapes.sizes:
        holders = {column: words for column, words in shapes.of.items() if size in words}
        is_width = all(len(words) > 1 and words.index(size) == len(words) - 1 for words in holders.values())
        for column in whole:
            seen = [(each.elements, size.series[i]) for i, each in column.tensors.items() if i in size.series]
            seen = [(elements, length) for elements, length in seen if elements.highest]
            is_width &= not any(length in (each.highest[0], each.total) for each, length in seen)
        if is_width and not set(whole) & holders.keys():
            size.above = [each for each in whole if _stays_below(each, size)]
        else:
            ties.pin([size], shapes, "tensors of integers keep their recorded values")


def _stays_below(column: Column, size: Size) -> bool:
    tops = [(each.elements.highest, size.series.get(index)) for index, each in column.tensors.items()]
    return all(top[0] < length for top, length in tops if top and length)


def usable(columns: Sequence[Column], calls: Sequence[int]) -> list[int]:
    """The first few calls that can be spelt out. More calls with the same values add only their options."""
    spelt = {index: tuple(_code(each.values[index]) for each in columns) for index in calls}
    kept = [*dict.fromkeys(each for each in spelt.values() if None not in each)][:_MOST_HELD]
    if not kept:
        raise NpufuzzError("its tensors of integers depend on each other, and are too large to keep")
    return [index for index in calls if spelt[index] in kept]


def hold(columns: Sequence[Column], calls: Collection[int], table: Combinations, sheet: Sheet) -> dict[str, Entry]:
    spelt = {index: tuple(_code(each.values[index]) for each in columns) for index in calls}
    distinct, which, entries = list(dict.fromkeys(spelt.values())), sheet.name("recorded"), {}
    numbers = [distinct.index(spelt[index]) if index in spelt else 0 for index in range(len(columns[0].values))]
    names = ", ".join(each.name for each in columns)
    table.add(which, numbers, guess=f"{names} may follow rules that are not known, so they keep their recorded values.")
    for place, column in enumerate(columns):
        constant = sheet.name(f"RECORDED_{column.name.upper()}")
        sheet.definitions.append("\n".join([f"{constant} = [", *(f"    {row[place]}," for row in distinct), "]"]))
        entries[column.name] = Entry(f"Derived(lambda {which}: {constant}[{which}])")
    return entries
