"""The small changes to a launch that are tried on a failure."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from fuzzer.backends.standin import allocator
from fuzzer.localisation.changes import ADDITION, OTHER_OP, OTHER_TERM
from fuzzer.localisation.record import Change, Launch, Record

Find = Callable[..., Any]  # Takes the launch.
_STEPPING = ("for", "muli", "addi")


def of_launches(record: Record) -> Iterator[Change]:
    for launch in {each.key: each for each in reversed(record.launches)}.values():
        for what, cost, change in (
            *_of_grid(launch),
            *_of_arguments(launch),
            *_of_tiles(launch, record),
            *_of_memory(launch, record),
        ):
            yield Change(frozenset([launch.key]), launch.line, what, cost, on_launch=change)


def _of_grid(launch: Launch) -> Iterator[tuple[str, float, Find]]:
    def grown(axis: int, step: int) -> Find:
        return lambda old: replace(old, grid=(*old.grid[:axis], old.grid[axis] + step, *old.grid[axis + 1 :]))

    for axis, (step, amount) in itertools.product(range(3), ((1, "more"), (-1, "fewer"))):
        yield f"one {amount} program along axis {axis} of the grid", OTHER_OP, grown(axis, step)
    yield (
        "the grid's first two axes exchanged",
        OTHER_OP,
        lambda old: replace(old, grid=(*old.grid[1::-1], old.grid[2])),
    )


def _of_arguments(launch: Launch) -> Iterator[tuple[str, float, Find]]:
    given = launch.arguments
    tensors = {name: each for name, each in given.items() if isinstance(each, torch.Tensor)}
    integers = [name for name, each in given.items() if type(each) is int and name not in launch.constants]
    floats = [name for name, each in given.items() if type(each) is float and name not in launch.constants]
    others: dict[str, Find] = {}
    for name, tensor in tensors.items():
        others[f"{name}.numel()"] = lambda old, name=name: old.arguments[name].numel()
        for axis, how in itertools.product(range(tensor.ndim), ("stride", "size")):
            others[f"{name}.{how}({axis})"] = lambda old, at=(name, how, axis): getattr(old.arguments[at[0]], at[1])(
                at[2]
            )
    for name in integers:
        for text, find in others.items():
            if find(launch) != given[name]:
                yield f"{text} passed as {name}", OTHER_OP + 0.5, _passing({name: find})
        for step in (1, -1):
            more = _passing({name: lambda old, name=name, step=step: old.arguments[name] + step})
            yield f"{given[name] + step} passed as {name}, in place of {given[name]}", ADDITION, more
    pairs = [each for names in (integers, floats) for each in itertools.combinations(names, 2)]
    pairs = [(one, other) for one, other in pairs if given[one] != given[other]]
    pairs += [pair for pair in itertools.combinations(tensors, 2) if tensors[pair[0]].dtype == tensors[pair[1]].dtype]
    for one, other in pairs:
        exchanged = _passing({name: lambda old, at=at: old.arguments[at] for name, at in ((one, other), (other, one))})
        yield f"{one} and {other} exchanged", OTHER_OP, exchanged


def _of_tiles(launch: Launch, record: Record) -> Iterator[tuple[str, float, Find]]:
    """Not of one that the kernel steps by, since a single trip or program hides every fault of the later ones."""
    scalars = (each for each in record.events if each.launch.key == launch.key and not each.shape)
    steps = {int(each) for event in scalars if event.name in _STEPPING for each in event.operands}
    given = {name: each for name, each in launch.arguments.items() if type(each) is int}
    longest = max((each for name, each in given.items() if name not in launch.constants), default=0)
    for name in sorted(launch.constants & given.keys()):  # Each of these takes a compile.
        if 1 < (size := given[name]) < longest <= 1 << 16 and not size & size - 1 and size not in steps:
            yield f"{name} as large as the longest axis", OTHER_TERM, _passing({name: _longest})


def _longest(launch: Launch) -> int:
    sizes = (max(each.shape, default=1) for each in launch.arguments.values() if isinstance(each, torch.Tensor))
    return 1 << max(max(sizes) - 1, 1).bit_length()


def _of_memory(launch: Launch, record: Record) -> Iterator[tuple[str, float, Find]]:
    def zeroed(name: str, old: Launch) -> Launch:
        allocator.on_host(old.arguments[name].detach()).zero_()
        return old

    accesses = [(each, each.access) for each in record.events if each.access and each.launch.key == launch.key]
    read = {at.region.name for each, at in accesses if each.name != "store" and not at.region.bounds.input_name}
    for name in sorted(each for each in read if isinstance(launch.arguments.get(each), torch.Tensor)):
        yield f"{name} set to zero before each launch", OTHER_OP, lambda old, name=name: zeroed(name, old)
    for name, tensor in launch.arguments.items():
        if isinstance(tensor, torch.Tensor) and not tensor.is_contiguous():
            dense = _passing({name: lambda old, name=name: old.arguments[name].contiguous()})
            yield f"a contiguous copy of {name} passed", OTHER_OP + 1, dense


def _passing(new: dict[str, Find]) -> Find:
    return lambda old: replace(old, arguments={**old.arguments, **{name: find(old) for name, find in new.items()}})
