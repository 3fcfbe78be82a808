"""Sets of elements in memory, in the one form that the checks of every back end can hold a kernel to."""

from collections.abc import Collection
from typing import NamedTuple

import torch

_Axis = tuple[int, int]  # A stride in bytes, and a size.


class View(NamedTuple):
    """Strides count elements."""

    address: int
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "View":
        return cls(tensor.data_ptr(), tensor.element_size(), tuple(tensor.shape), tensor.stride())


def is_backed(tensor: torch.Tensor) -> bool:
    """False if its storage was freed or shortened, as by `resize_(0)`."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    end = (tensor.storage_offset() + last + 1) * tensor.element_size()
    return not tensor.numel() or end <= tensor.untyped_storage().nbytes()


def covering(views: Collection[View]) -> View:
    """A view with all their elements, and nothing before the first or after the last. None of them is empty.

    It is their union if they are equal blocks at equal distances, or adjacent blocks, along the axes that they share.
    """
    parts = [(view.address, *_run_and_axes(view)) for view in views]
    shared = set.intersection(*(set(axes) for _, _, axes in parts))
    blocks: list[tuple[int, int]] = []
    for start, run, axes in sorted(parts):
        for axis in shared:
            axes.remove(axis)
        end = start + run + sum(stride * (size - 1) for stride, size in axes)
        if blocks and start <= blocks[-1][1]:
            blocks[-1] = (blocks[-1][0], max(end, blocks[-1][1]))
        else:
            blocks.append((start, end))
    run, across = _equal_blocks(blocks)
    unit = min(view.itemsize for view in views)
    axes = [each for each in sorted([*shared, across], reverse=True) if each[1] > 1]
    shape, strides = (*(size for _, size in axes), run // unit), (*(stride // unit for stride, _ in axes), 1)
    return View(blocks[0][0], unit, shape, strides)


def _run_and_axes(view: View) -> tuple[int, list[_Axis]]:
    """The bytes that lie together, and the axes along which they repeat."""
    run = view.itemsize
    axes: list[_Axis] = []
    for stride, size in sorted(zip(view.strides, view.shape, strict=True)):
        if stride * view.itemsize <= run:
            run += stride * view.itemsize * (size - 1)
        elif size > 1:
            axes.append((stride * view.itemsize, size))
    return run, axes


def _equal_blocks(blocks: list[tuple[int, int]]) -> tuple[int, _Axis]:
    """The length and the axis of blocks that cover these. Uneven ones become two, on each side of the widest gap."""
    (first, first_end), last = blocks[0], blocks[-1][1]
    step = blocks[1][0] - first if blocks[1:] else 0
    if blocks == [(first + at * step, first_end + at * step) for at in range(len(blocks))]:
        return first_end - first, (step, len(blocks))
    cut = max(range(1, len(blocks)), key=lambda at: blocks[at][0] - blocks[at - 1][1])
    run = max(blocks[cut - 1][1] - first, last - blocks[cut][0])
    return (run, (last - first - run, 2)) if 2 * run < last - first else (last - first, (0, 1))
