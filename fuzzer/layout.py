"""Nested layouts: a shape and a stride, each an integer or a tuple of such, that map coordinates to offsets."""

import math
import operator
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, repeat
from typing import TypeAlias

Nested: TypeAlias = int | tuple["Nested", ...]

# Sizes of one, powers of two, and odd sizes that no tile divides.
_LEAF_SIZES = (1, 2, 2, 2, 3, 4, 4, 5, 7, 8, 16, 17, 32, 64)
# Enough leaves for three modes of two, or for three levels of nesting.
_MOST_LEAVES = 6


@dataclass(frozen=True, init=False)
class Layout:
    """Maps coordinates to offsets in storage. Without a stride it is dense and column-major.

    >>> layout = Layout(((2, 2), 2))
    >>> layout.stride, layout.sizes
    (((1, 2), 4), (4, 2))
    >>> layout(7), layout(3, 1), layout((1, 1), 1)  # One element by its flat, per-mode and nested coordinate.
    (7, 7, 7)
    """

    shape: Nested
    stride: Nested

    def __init__(self, shape: Nested, stride: Nested | None = None) -> None:
        shape = _checked(shape, "shape", least=1)
        dense = accumulate(_flat(shape), operator.mul, initial=1)
        stride = _nest(shape, dense) if stride is None else _checked(stride, "stride", least=0)
        if _nest(shape, repeat(0)) != _nest(stride, repeat(0)):
            raise ValueError(f"the stride {stride} is not nested as the shape {shape} is")
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "stride", stride)

    @property
    def leaves(self) -> tuple[tuple[int, int], ...]:
        """Each innermost size with its stride, starting with the one that a flat coordinate steps fastest."""
        return tuple(zip(_flat(self.shape), _flat(self.stride), strict=True))

    @property
    def modes(self) -> tuple["Layout", ...]:
        """The layouts one level down. A bare integer is its own only mode."""
        if isinstance(self.shape, int) or isinstance(self.stride, int):
            return (self,)
        return tuple(map(Layout, self.shape, self.stride))

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return math.prod(_flat(self.shape))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of coordinates of each mode."""
        return tuple(mode.size for mode in self.modes)

    @property
    def span(self) -> int:
        """The elements of storage that it needs: its largest offset plus one."""
        return 1 + sum((size - 1) * stride for size, stride in self.leaves)

    @property
    def overlapping(self) -> bool:
        """Whether two coordinates share an offset."""
        return len(set(self.offsets())) < self.size

    def offsets(self) -> list[int]:
        """The offset of every flat coordinate, in order."""
        offsets = [0]
        for size, stride in self.leaves:
            offsets = [index * stride + offset for index in range(size) for offset in offsets]
        return offsets

    def __call__(self, *coordinate: Nested) -> int:
        """The offset of a coordinate. Any mode, at any depth, takes either one flat index or a tuple."""
        return self._offset(_checked(coordinate[0] if len(coordinate) == 1 else coordinate, "coordinate"))

    def _offset(self, coordinate: Nested) -> int:
        if isinstance(coordinate, tuple):
            if len(coordinate) != len(self.modes):
                raise IndexError(f"the coordinate {coordinate} is not nested as the shape {self.shape} is")
            return sum(map(Layout._offset, self.modes, coordinate))
        if not 0 <= coordinate < self.size:
            raise IndexError(f"the coordinate {coordinate} is outside the shape {self.shape}")
        offset = 0
        for size, stride in self.leaves:
            coordinate, index = divmod(coordinate, size)
            offset += index * stride
        return offset


def draw_layout(rng: random.Random, max_size: int, overlapping: bool) -> Layout:
    """A layout of at most `max_size` coordinates: dense, permuted or gapped, and broadcast or folded if allowed."""
    sizes: list[int] = []
    for _ in range(rng.randint(1, _MOST_LEAVES)):
        room = max_size // math.prod(sizes)
        fitting = [size for size in _LEAF_SIZES if size <= room]
        sizes.append(rng.randint(1, room) if rng.random() < 0.15 else rng.choice(fitting))
    rng.shuffle(sizes)
    strides = _draw_strides(rng, sizes)
    if overlapping and rng.random() < 0.5:
        leaf = rng.randrange(len(sizes))
        strides[leaf] = rng.choice((0, 1, rng.choice(strides), strides[leaf] // 2))
    shape = _draw_nesting(rng, sizes)
    return Layout(shape, _nest(shape, strides))


def simpler_layouts(layout: Layout) -> Iterator[Layout]:
    """Layouts a step simpler than this one, largest step first. None overlaps unless it does, and every chain ends."""
    may_overlap = layout.overlapping
    for candidate in dict.fromkeys(_neighbours(layout)):
        if complexity(candidate) < complexity(layout) and (may_overlap or not candidate.overlapping):
            yield candidate


def complexity(layout: Layout) -> tuple[int, ...]:
    """Orders layouts from the simplest: by coordinates, then leaves and brackets, then distance from the default."""
    strides = _flat(layout.stride)
    return layout.size, _nodes(layout.shape), layout != Layout(layout.shape), layout.span, sum(strides)


def _neighbours(layout: Layout) -> Iterator[Layout]:
    sizes, strides = _flat(layout.shape), _flat(layout.stride)
    yield Layout(1)
    yield Layout(layout.size)
    yield Layout(layout.shape)
    yield from _pruned(layout)
    yield Layout(sizes, strides)
    for leaf, (size, stride) in enumerate(layout.leaves):
        for smaller in (1, 2, size // 2, size - 1):
            shape = _nest(layout.shape, (*sizes[:leaf], max(smaller, 1), *sizes[leaf + 1 :]))
            yield Layout(shape)
            yield Layout(shape, layout.stride)
        for shorter in (0, 1, stride // 2, max(stride - 1, 0)):
            yield Layout(layout.shape, _nest(layout.shape, (*strides[:leaf], shorter, *strides[leaf + 1 :])))


def _pruned(layout: Layout) -> Iterator[Layout]:
    """The layout with one mode, at any depth, left out or put in its parent's place."""
    if isinstance(layout.shape, int):
        return
    modes = layout.modes
    yield from modes
    for index, mode in enumerate(modes):
        for replacement in ((), *((smaller,) for smaller in _pruned(mode))):
            if kept := (*modes[:index], *replacement, *modes[index + 1 :]):
                yield Layout(tuple(each.shape for each in kept), tuple(each.stride for each in kept))


def _draw_strides(rng: random.Random, sizes: list[int]) -> list[int]:
    """Strides that cannot overlap, since each clears all that the earlier ones reach."""
    order = list(range(len(sizes)))
    rng.choice((lambda _: None, list.reverse, rng.shuffle, rng.shuffle))(order)
    gapped = (chance := rng.random()) < 0.4
    strides, step = [0] * len(sizes), 1
    for leaf in order:
        strides[leaf] = step + (rng.choice((0, 0, 1, 3)) if gapped else 0)
        step = strides[leaf] * sizes[leaf]
    if chance < 0.03 and sizes[leaf] > 1:  # So that an offset passes 16 bits.
        strides[leaf] += 2**16 // (sizes[leaf] - 1)
    return strides


def _draw_nesting(rng: random.Random, sizes: list[int]) -> Nested:
    if len(sizes) == 1:
        return sizes[0] if rng.random() < 0.9 else (sizes[0],)
    cuts = sorted(rng.sample(range(1, len(sizes)), rng.randint(1, min(3, len(sizes) - 1))))
    return tuple(_draw_nesting(rng, sizes[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True))


def _checked(value: object, role: str, least: float = -math.inf) -> Nested:
    """Plain ints in plain tuples, also from lists, `torch.Size` and NumPy's integers."""
    if isinstance(value, tuple | list) and value:
        return tuple(_checked(item, role, least) for item in value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        parts = "integers and tuples that are not empty"
        raise TypeError(f"a layout's {role} is made of {parts}, and {value!r} is neither")
    if (number := operator.index(value)) < least:
        raise ValueError(f"a layout's {role} holds no number below {least}, but was given {number}")
    return number


def _flat(tree: Nested) -> tuple[int, ...]:
    return (tree,) if isinstance(tree, int) else tuple(leaf for branch in tree for leaf in _flat(branch))


def _nest(like: Nested, leaves: Iterable[int]) -> Nested:
    supply = iter(leaves)
    return next(supply) if isinstance(like, int) else tuple(_nest(branch, supply) for branch in like)


def _nodes(tree: Nested) -> int:
    return 1 if isinstance(tree, int) else 1 + sum(map(_nodes, tree))
