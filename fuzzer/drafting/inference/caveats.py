"""Says where a draft allows more than the calls showed, or checks less than it could."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.ranges import Range, widest
from fuzzer.drafting.inference.sheet import Sheet
from fuzzer.drafting.inference.sizes import SETTING, TILE, Shapes, varies


def of_sizes(shapes: Shapes, narrowed: Mapping[str, Range]) -> Iterator[str]:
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


def of_options(columns: Sequence[Column], unreferenced: Sequence[Column], sheet: Sheet) -> Iterator[str]:
    """The reference gets none of the `unreferenced`."""
    specs = {name: entry.spec for name, entry in sheet.inputs.items()}
    chosen = [each for each in columns if specs.get(each.name, "").startswith(("Choice", "Int", "Float"))]
    drawn = {each.name: [*map(repr, each.values)] for each in chosen if specs[each.name].startswith("Choice")}
    drawn |= {each.name: [repr(value is None) for value in each.values] for each in columns if each.tensors}
    untried = [
        name
        for (one, ones), (other, others) in itertools.combinations(drawn.items(), 2)
        if len(set(zip(ones, others, strict=True))) < len(set(ones)) * len(set(others))
        for name in (one, other)
    ]
    if untried:
        yield f"Any combination of {', '.join(dict.fromkeys(untried))} is valid, though only some were seen."
    idle = [each.name for each in chosen if each in unreferenced and not each.is_defaulted]
    if idle := [name for name in idle if not (TILE.search(name) or SETTING.search(name))]:
        yield f"The result does not depend on {', '.join(idle)}, which the reference is not given."
