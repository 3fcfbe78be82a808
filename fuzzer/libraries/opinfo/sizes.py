"""Finds which sizes of a call can change, and which must change together, by asking the CPU's operator."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from fuzzer.libraries.opinfo.calls import Call

Slot = tuple[str, int | None]  # An axis of a tensor, or an integer argument.

_MOST_TRIES = 96  # For the slots of one value.
_LARGE = re.compile(r"^(size|shape|normalized_shape|n|m|k|N|steps|length)(_\d+)?$")
_ONLY_SIZE, _LONG, _SQUARED, _BOUNDED = 1 << 17, 1 << 13, 1 << 8, 1 << 7


@dataclass
class Size:
    slots: tuple[Slot, ...]
    seen: int
    most: int


def free_sizes(call: Call, may_untie: bool) -> list[Size]:
    """A private operator trusts its caller, so what was equal stays equal unless `may_untie`."""
    by_value, sizes = defaultdict(list), []
    for slot, value in _slots(call):
        by_value[value].append(slot)
    elements = _elements(call)
    for value, slots in by_value.items():
        for group in _groups(call, slots, 2 * value, may_untie):
            is_axis = any(axis is not None or _LARGE.match(name) for name, axis in group)
            most = _LONG if is_axis else 2 * value + 2
            if _elements(resized(call, dict.fromkeys(group, 2 * value))) > 3 * max(elements, 1) or not elements:
                most = min(most, _SQUARED)
            sizes.append(Size(group, value, max(most, value)))
        # Some may only shrink, as an index may within the tensor that it scatters to.
        bounded = (slot for slot in slots if may_untie and not any(slot in size.slots for size in sizes))
        sizes += [Size((slot,), value, _BOUNDED) for slot in bounded if resized(call, {slot: value - 1}).is_valid()]
    if len(sizes) == 1 and sizes[0].most == _LONG:
        sizes[0].most = _ONLY_SIZE
    return sizes


def resized(call: Call, lengths: Mapping[Slot, int]) -> Call:
    def change(name: str, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return lengths.get((name, None), value)
        for axis, old in enumerate(value.shape):
            if (new := lengths.get((name, axis), old)) != old:
                value = value.index_select(axis, torch.arange(new) % old)
        return value

    return call.mapped(change)


def _slots(call: Call) -> Iterator[tuple[Slot, int]]:
    """A size of 0 or 1 is there for its own sake. The schema tells a size from an axis or a mode."""
    for name, value in call.leaves():
        if isinstance(value, Tensor):
            yield from (((name, axis), length) for axis, length in enumerate(value.shape) if length > 1)
        elif type(value) is int and value > 1:
            argument = call.schema.get(name) or call.schema[name.rpartition("_")[0]]
            is_size = re.search(rf"SymInt\S* {argument.name}\b", str(call.op._schema)) or "shape" in name
            if is_size and "index" not in name:
                yield (name, None), value


def _groups(call: Call, slots: list[Slot], length: int, may_untie: bool) -> Iterator[tuple[Slot, ...]]:
    """The smallest first."""
    left = list(slots)
    every = (group for count in range(1, len(slots)) for group in itertools.combinations(slots, count))
    for group in itertools.islice(every, _MOST_TRIES * may_untie):
        if set(group) < set(left) and resized(call, dict.fromkeys(group, length)).is_valid():
            left = [slot for slot in left if slot not in group]
            yield group
    if resized(call, dict.fromkeys(left, length)).is_valid():
        yield tuple(left)


def _elements(call: Call) -> int:
    return sum(each.numel() for each in tree_leaves(call.run()) if isinstance(each, Tensor))


def indexed(call: Call, name: str, sizes: list[Size]) -> Size | int | None:
    """The size that an integer tensor's values must stay below, if the operator checks for one."""

    def takes(value: int, within: Call = call) -> bool:
        return within.with_leaf(name, torch.full_like(within.tensors[name], value)).is_valid()

    lengths = sorted({length for each in call.tensors.values() for length in each.shape} - {0} | {1})
    if (limit := next((each for each in lengths if not takes(each)), None)) is None or not takes(limit - 1):
        return None
    doubled = ((size, resized(call, dict.fromkeys(size.slots, 2 * limit))) for size in sizes if size.seen == limit)
    return next((size for size, larger in doubled if takes(limit, larger)), limit)
