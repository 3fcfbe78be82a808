"""Recognises ragged batches: the lengths of segments, and the sorted offsets at which they start."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.sheet import Entry, Sheet, derived, literal
from fuzzer.drafting.inference.sizes import Series, Shapes, Size, agree, varies

LENGTHS = re.compile(r"len|count|sizes", re.IGNORECASE)
_OFFSETS = re.compile(r"offs|^cu_|indptr|_ptr$|start_loc", re.IGNORECASE)


@dataclass
class Lengths:
    name: str
    count: Size
    totals: Series
    longest: Series


def find_segments(columns: Sequence[Column], shapes: Shapes, sheet: Sheet) -> tuple[dict[str, Entry], list[Lengths]]:
    """The specs of such inputs by name, and the lengths among them. It ties the sizes that they settle."""
    entries: dict[str, Entry] = {}
    found: list[Lengths] = []
    rows = {each: count for each in columns if (count := _count_of_integers(each, shapes))}
    for column, count in rows.items():
        totals = {index: tensor.elements.total for index, tensor in column.tensors.items()}
        least, longest = _extremes(column)
        is_likely = varies(totals) or LENGTHS.search(column.name)
        if is_likely and least >= 0 and not _are_offsets(column, shapes) and _total(totals, count, shapes):
            found.append(Lengths(column.name, count, totals, longest))
            entries[column.name] = _lengths(found[-1], column.tensors[0].dtype, least, shapes)
    for column, count in rows.items():
        if _are_offsets(column, shapes):
            dtype = column.tensors[0].dtype
            totals, segments = _extremes(column)[1], {index: length - 1 for index, length in count.series.items()}
            matching = (each for each in found if agree(each.totals, totals) and agree(each.count.series, segments))
            if not (lengths := next(matching, None)):
                steps = {index: tensor.elements.steps or (0, 0) for index, tensor in column.tensors.items()}
                number = shapes.find(segments) or shapes.add(segments, "B")
                longest = {index: int(most) for index, (_, most) in steps.items()}
                found.append(lengths := Lengths(sheet.name("lengths"), number, totals, longest))
                entries[lengths.name] = _lengths(lengths, dtype, min(steps.values())[0], shapes)
            count.text = f"{lengths.count.name}+1"
            code = f"torch.nn.functional.pad({lengths.name}.cumsum(0), (1, 0)).to(torch.{dtype})"
            guess = f"{column.name} holds sorted offsets from 0, so it is computed from {lengths.name}."
            entries[column.name] = Entry(derived(code), guess=guess)
    return entries, found


def _count_of_integers(column: Column, shapes: Shapes) -> Size | None:
    """The length of a column that was always one row of integers."""
    seen = column.tensors.values()
    are_integers = all(each.dtype in ("int32", "int64") and each.elements.count for each in seen)
    if are_integers and len(seen) == len(column.values):
        match shapes.of[column]:
            case [Size() as count]:
                return count
    return None


def _extremes(column: Column) -> tuple[float, Series]:
    """The least value of all, and the greatest in each call."""
    seen = {index: tensor.elements for index, tensor in column.tensors.items()}
    return min(each.lowest[0] for each in seen.values()), {index: int(each.highest[0]) for index, each in seen.items()}


def _are_offsets(column: Column, shapes: Shapes) -> bool:
    if not all(each.elements.steps and each.elements.lowest[0] == 0 for each in column.tensors.values()):
        return False
    ends = _extremes(column)[1]
    if any(agree(size.series, ends) and size not in shapes.of[column] for size in shapes.sizes):
        return True
    # Offsets that stop short of their total are only starts, and follow that size as any index does.
    is_bounded = any(all(size.series.get(index, 0) > end for index, end in ends.items()) for size in shapes.sizes)
    return bool(_OFFSETS.search(column.name)) and not is_bounded


def _total(totals: Series, count: Size, shapes: Shapes) -> Size | None:
    others = (each for each in shapes.sizes if each.is_free and each is not count)
    return next((each for each in others if agree(each.series, totals)), None)


def _lengths(lengths: Lengths, dtype: str, least: float, shapes: Shapes) -> Entry:
    guess = ""
    if total := _total(lengths.totals, lengths.count, shapes):
        total.derivation = f"int({lengths.name}.sum())"
        guess = f"{lengths.name} holds the lengths of segments that add up to {total.name}."
    longest = max(lengths.longest.values())
    spec = f"Tensor({literal(lengths.count.name)}, {literal(dtype)}, low={min(int(least), 1)}, high={longest})"
    return Entry(spec, f"seen: {int(least)} to {longest}", guess)
