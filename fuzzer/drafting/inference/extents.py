"""The specs of the sizes, and what the draft says about them."""

import math
from collections.abc import Iterator, Mapping

from fuzzer.drafting.inference.combinations import Combinations
from fuzzer.drafting.inference.sheet import Entry, Sheet, derived, literal, seen
from fuzzer.drafting.inference.sizes import Batch, Range, Shapes, Size, varies, widest
from fuzzer.drafting.inference.ties import Ties

_MOST_ROWS = 32768  # An Ascend grid has at most 65,535 programs, and many a launcher starts one for each row.


def add_pinned(shapes: Shapes, table: Combinations, calls: int) -> None:
    for size in shapes.sizes:
        if size.pinned_since and not size.text:
            values = [size.series.get(index, min(size.series.values())) for index in range(calls)]
            table.add(size.name, values, guess=f"{size.name} takes only the values seen, since {size.pinned_since}.")


def add_free(size: Size, ties: Ties, within: Range, sheet: Sheet) -> str:
    """Returns the name of the input that is drawn for it."""
    step, remark = math.lcm(size.step, within.step), seen(size.series.values())
    low = _extreme("max", within.low, ties.floors)
    high = _extreme("min", within.high, ties.ceilings)
    said = f"{within.low} to {within.high}" if within.step == 1 else f"multiples of {step} up to {within.high}"
    guess = within.why and f"{size.name} takes {said}, since {within.why}"
    if step == 1 and not ties.units:
        sheet.inputs[size.name] = Entry(f"Int({_bound(low)}, {_bound(high)})", remark, guess)
        sheet.rows[size.name] = dict(size.series)
        return size.name
    units = [*ties.units, *[str(step)] * (step > 1)]
    unit = units[0]
    if len(units) > 1:
        unit = sheet.name(f"{size.name}_unit")
        sheet.inputs[unit] = Entry(derived(f"math.lcm({', '.join(units)})"))
    name = sheet.name(f"{size.name}_by_{unit if len(units) == 1 and '(' not in unit else 'unit'}")
    if unit.isdigit() and low.isdigit() and high.isdigit():
        low, high = str(-(-int(low) // step)), str(int(high) // step)
    else:
        low, high = f"({low}+{unit}-1)//{unit}", f"{high}//{unit}"
    sheet.inputs[name] = Entry(f"Int({_bound(low)}, {_bound(high)})")
    lengths = {index: math.lcm(step, *(each.get(index, 1) for each in ties.units.values())) for index in size.series}
    sheet.rows[name] = {index: value // (lengths[index] or 1) for index, value in size.series.items()}
    guess = guess or f"{size.name} is a multiple of {step}, since the launcher divides it." * (step > 1)
    sheet.inputs[size.name] = Entry(derived(f"{unit} * {name}"), remark, guess)
    return name


def _extreme(function: str, number: int, others: list[str]) -> str:
    return f"{function}({','.join([str(number), *dict.fromkeys(others)])})" if others else str(number)


def _bound(text: str) -> str:
    return text if text.isdigit() else literal(text)


def add_following(size: Size, is_wanted: bool, sheet: Sheet) -> None:
    """It needs no input of its own, unless its name `is_wanted`."""
    if size.derivation or is_wanted:
        sheet.inputs[size.name] = Entry(derived(size.derivation or size.text), seen(size.series.values()))
    sheet.guesses += [size.guess] * bool(size.guess)


def limit_rows(shapes: Shapes, sheet: Sheet) -> None:
    """Of the first tensor. Cases are far smaller than the product of their ranges, so this seldom rejects one."""
    for words in list(shapes.of.values())[:1]:
        leading = [each for each in words[:-1] if isinstance(each, Size | Batch)]
        sizes = [each for each in leading if isinstance(each, Size)]
        is_unbounded = (
            sum(not each.text for each in sizes) < len(leading)
            or math.prod(widest(each).high for each in sizes) > _MOST_ROWS
        )
        fixed = math.prod(max(each.series.values()) for each in sizes if not shapes.is_drawn(each))
        if (
            is_unbounded
            and fixed < _MOST_ROWS // 8
            and any(isinstance(e, Batch) or shapes.is_drawn(e) for e in leading)
        ):
            parts = (
                f"math.prod({e.name})" if isinstance(e, Batch) else f"({e})" if e.text else e.name for e in leading
            )
            sheet.assumptions.append(f"{' * '.join(parts)} <= {_MOST_ROWS}")


def caveats(shapes: Shapes, narrowed: Mapping[str, Range]) -> Iterator[str]:
    wide = {size.name: widest(size) for size in shapes.sizes if size.is_free and size.name not in narrowed}
    if wide:
        reaches = ", ".join(f"{name} from {each.low} to {each.high}" for name, each in wide.items())
        yield f"The launcher takes more sizes than were seen: {reaches}."
    arguments = {each.name for each in shapes.named_after}
    for size in shapes.sizes:
        if len(size.users) > len(set(size.users)) or (len(size.users) > 1 and not varies(size.series)):
            owners = ", ".join(dict.fromkeys(size.users))
            yield f"The sizes named {size} in {owners} are one, since they were always equal."
        if size.name in arguments and size.users and not varies(size.series):
            yield f"The argument {size.name} is a size of {size.users[0]}, since they were always equal."
