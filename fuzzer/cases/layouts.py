"""How a tensor lies in memory, in terms that survive a change of its shape."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fuzzer.cases.case import TensorData
from fuzzer.dtypes import Array

WRAP = 1 << 31  # Where a 32-bit offset wraps.
# Each step of a huge stride touches a page of its own, so it goes on a short axis.
_LONGEST_FAR_AXIS = 512
STYLES = ("dense", "permuted", "padded", "stepped", "broadcast", "offset", "far", "mixed")
STYLE_ODDS = (*STYLES, "dense", "dense", "permuted", "padded")


@dataclass(frozen=True)
class Arrangement:
    order: tuple[int, ...]  # The axes, from the smallest stride to the largest.
    gaps: tuple[int, ...]  # By axis: how far its stride exceeds the extent of the axes before it in `order`.
    broadcast: frozenset[int] = frozenset()  # The axes of stride 0.
    far: int | None = None  # The axis whose last index lies 2**31 elements, and a little more, from its first.
    offset: int = 0

    @classmethod
    def dense(cls, rank: int) -> "Arrangement":
        return cls(tuple(reversed(range(rank))), (0,) * rank)

    @classmethod
    def of(cls, data: TensorData) -> "Arrangement":
        shape, strides = data.shape, data.strides
        order = tuple(sorted(range(len(shape)), key=lambda axis: (strides[axis], shape[axis] > 1, -axis)))
        gaps, far, extent = [0] * len(shape), None, 1
        for axis in filter(strides.__getitem__, order):
            if strides[axis] * (shape[axis] - 1) >= WRAP:
                far = axis
            gaps[axis] = max(strides[axis] - (_far_stride(shape[axis]) if axis == far else extent), 0)
            extent = strides[axis] * max(shape[axis], 1)
        return cls(order, tuple(gaps), frozenset(axis for axis in order if not strides[axis]), far, data.offset)

    def strides(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        strides, extent = [0] * len(shape), 1
        for axis in self.order:
            if axis not in self.broadcast:
                least = _far_stride(shape[axis]) if axis == self.far and shape[axis] > 1 else 0
                strides[axis] = max(extent, least) + self.gaps[axis]
                extent = strides[axis] * max(shape[axis], 1)
        return tuple(strides)

    def arrange(self, values: Array) -> TensorData:
        if self.broadcast:
            first = tuple(slice(1) if axis in self.broadcast else slice(None) for axis in range(values.ndim))
            values = np.broadcast_to(values[first], values.shape).copy()
        return TensorData(np.asarray(values, order="C"), self.strides(values.shape), self.offset)

    def simpler(self) -> Iterator["Arrangement"]:
        """Arrangements with one feature less, the dense one first."""
        dense = Arrangement.dense(len(self.order))
        yield dense
        yield replace(self, far=None)
        yield replace(self, far=None, gaps=tuple(gap or int(axis == self.far) for axis, gap in enumerate(self.gaps)))
        yield replace(self, offset=0)
        yield replace(self, offset=min(self.offset, 1))
        yield replace(self, order=dense.order)
        for axis in self.order:
            yield replace(self, broadcast=self.broadcast - {axis})
            for gap in (0, 1):
                yield replace(self, gaps=(*self.gaps[:axis], min(gap, self.gaps[axis]), *self.gaps[axis + 1 :]))


def with_values(data: TensorData, values: Array) -> TensorData:
    """In the same layout."""
    return replace(data, values=values) if data.repeated_to else Arrangement.of(data).arrange(values)


def _far_stride(size: int) -> int:
    return -(-WRAP // (size - 1))


def allows(layout: str, data: TensorData, may_overlap: bool) -> bool:
    """Whether a spec with this `layout` keyword admits the tensor."""
    if layout == "contiguous":
        return data.is_dense
    overlaps = any(size > 1 and not stride for size, stride in zip(data.shape, data.strides, strict=True))
    return (may_overlap or not overlaps) and (layout == "any" or data.strides[-1:] in ((), (1,)))


def draw_arrangement(style: str, layout: str, shape: tuple[int, ...], may_overlap: bool, seed: int) -> Arrangement:
    """An arrangement in this style, as far as the spec's `layout` and the shape leave room for it."""
    rank = len(shape)
    if layout == "contiguous" or style == "dense":
        return Arrangement.dense(rank)
    rng = random.Random(seed)
    styles = rng.sample(STYLES[1:-1], 3) if style == "mixed" else [style]
    pinned = [rank - 1] if layout == "rows" and rank else []
    free = [axis for axis in reversed(range(rank)) if axis not in pinned]
    gaps, broadcast, far = [0] * rank, frozenset[int](), None
    if "permuted" in styles:
        free = free[::-1] if rng.random() < 0.6 else rng.sample(free, len(free))
    if "padded" in styles:
        for axis in [*pinned, *free][1:] or free:
            gaps[axis] = rng.choice((1, 3, 16, max(shape[axis - rank + 1], 1), 16 - shape[axis - rank + 1] % 16))
    if "stepped" in styles and free:
        gaps[free[0]] += rng.choice((1, 1, 2, 15))
    if "broadcast" in styles and may_overlap and free:
        broadcast = frozenset(rng.sample(free, rng.choice((1, rng.randint(1, len(free))))))
    if "far" in styles and (short := [axis for axis in free if 1 < shape[axis] <= _LONGEST_FAR_AXIS]):
        far = rng.choice(short)
        free = [*(axis for axis in free if axis != far), far]
        broadcast -= {far}
    offset = rng.choice((1, 3, 16, 17)) if "offset" in styles else 0
    return Arrangement((*pinned, *free), tuple(gaps), broadcast, far, offset)
