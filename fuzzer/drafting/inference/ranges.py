"""The range from which a free size is drawn."""

from dataclasses import dataclass

from fuzzer.drafting.inference.sheet import Entry, Sheet, derived, seen
from fuzzer.drafting.inference.sizes import Size

# However small the tests' tensors, a drawn one may have this many elements: a kernel's second tile must be in reach.
_LEAST_REACH = 4096


@dataclass(frozen=True)
class Range:
    low: int
    high: int
    step: int = 1  # With 0, only the values that were seen.
    why: str = ""  # What refused the rest of the widest range.


def widest(size: Size) -> Range:
    most = max(2 * max(size.series.values()), round(_LEAST_REACH ** (1 / size.rank)))
    return Range(min(1, *size.series.values()), 1 << (most - 1).bit_length())


def add_size(size: Size, within: Range, sheet: Sheet) -> None:
    remark = seen(size.series.values())
    if within.step == 0:
        said, spec = "only the values seen", f"Choice({', '.join(map(str, sorted(set(size.series.values()))))})"
    elif within.step == 1:
        said, spec = f"{within.low} to {within.high}", f"Int({within.low}, {within.high})"
    else:
        name = sheet.name(f"{size.name}_by_{within.step}")
        sheet.inputs[name] = Entry(f"Int({-(-within.low // within.step)}, {within.high // within.step})")
        said, spec = f"multiples of {within.step} up to {within.high}", derived(f"{within.step} * {name}")
    sheet.inputs[size.name] = Entry(spec, remark, within.why and f"{size.name} takes {said}, since {within.why}")
