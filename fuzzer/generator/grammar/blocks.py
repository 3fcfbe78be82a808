"""Block pointers and tensor descriptors."""

from typing import NamedTuple

from fuzzer.generator.forms import offset
from fuzzer.generator.grammar.builder import Builder, production
from fuzzer.generator.grammar.indices import narrow, total
from fuzzer.generator.grammar.pointers import apart
from fuzzer.generator.rules import make
from fuzzer.generator.tree import FLOATS, Expr, Shape, Type, const

_ROOM = 5  # Along an unchecked axis, for an offset and a few steps.


class Block(NamedTuple):
    pointer: Expr
    checked: Shape  # The axes along which it may leave its tensor.


def block(b: Builder, dtype: str, shape: Shape, holds: str = "") -> Block:
    """With what its buffer `holds`, it is one to write through."""
    rank, is_written = len(shape), bool(holds)
    checked = tuple(axis for axis in range(rank) if b.chance(55))
    order = b.shuffled(rank) if b.chance(60) else tuple(reversed(range(rank)))
    sizes, strides, offsets = ([const(0)] * rank for _ in range(3))
    span, stride = 1, const(1)
    if b.may("spaced blocks", 15):
        span, stride = 2, b.number(2, 2)
    for axis in b.shuffled(rank) if b.may("misleading orders", 20) else order:
        size = shape[axis]
        low, high = (max(1, size - 3), size + 3) if axis in checked else (size + _ROOM, size + _ROOM)
        sizes[axis], strides[axis], offsets[axis] = b.number(low, high), stride, _start(b, size, axis in checked)
        is_dense = stride == const(1) and b.chance(50)
        span *= high
        stride = sizes[axis] if is_dense else b.number(span, span)
        if b.may("padded rows", 25):
            span += 2
            stride = b.number(span, span)
        if not is_written and b.may("overlapping rows", 10):
            stride = b.number(0, 3)
    if is_written:
        places, _ = apart(b, span, by_trip=not b.is_ascend)
        base = offset(b.buffer(dtype, holds), total(places) if places else const(0))
    else:
        base = b.source(dtype, ()) if b.chance(35) else b.buffer(dtype)
    pointer = b.bind("block", make("block", base, *sizes, *strides, *offsets, attrs=(shape, order)), is_shared=False)
    return Block(advanced(b, Block(pointer, checked)) if b.may("advance", 30) else pointer, checked)


def descriptor(b: Builder, dtype: str, holds: str = "data") -> Block:
    """Its rows start at multiples of 16 bytes in any dtype, so that the reducer can change that."""
    unit = 16
    shape = (*(b.pick((1, 2, 4)) for _ in range(b.pick((0, 1, 1, 2)))), unit)
    is_inside, room = b.chance(65), [*[3] * len(shape[1:]), unit]
    sizes = [
        b.number(size + more if is_inside else max(1, size - 3), size + more)
        for size, more in zip(shape, room, strict=True)
    ]
    offsets = [*(b.number(0, 3) for _ in shape[1:]), make("*", b.number(0, 1), const(unit))]
    strides, span = list[Expr](), shape[-1] + unit
    for size in reversed(shape[:-1]):
        strides.insert(0, b.number(span, span))
        span *= size + 3
    places, _ = apart(b, span, by_trip=False)
    base = offset(b.buffer(dtype, holds), total(places) if places else const(0))
    return Block(make("descriptor", base, *sizes, *strides, *offsets, attrs=(shape,)), tuple(range(len(shape))))


def _start(b: Builder, size: int, is_checked: bool) -> Expr:
    if b.chance(40):
        return const(0)
    if not is_checked:
        return b.number(0, 1)
    if b.may("negative block offsets", 25):
        return b.number(-3, 0)
    return narrow(b, ()) if b.chance(50) else b.number(0, size)


def advanced(b: Builder, moved: Block) -> Expr:
    steps = [
        b.pick((const(0), const(size), b.number(-1, 2))) if axis in moved.checked else const(b.below(2))
        for axis, size in enumerate(moved.pointer.shape)
    ]
    return make("advance", moved.pointer, *steps)


def block_load(b: Builder, loaded: Block) -> Expr:
    padding = "nan" if loaded.pointer.dtype in FLOATS and loaded.checked and b.chance(20) else "zero"
    return make("block_load", loaded.pointer, attrs=(loaded.checked, padding))


def stepped_clear(b: Builder, moved: Block) -> Expr:
    """Onto no element that another lane had: a GPU does not order the accesses of two lanes."""
    steps = [const(size * b.below(2) * (axis in moved.checked)) for axis, size in enumerate(moved.pointer.shape)]
    return make("advance", moved.pointer, *steps)


@production("value", weight=7)
def _through_a_block(b: Builder, type_: Type) -> Expr | None:
    return block_load(b, block(b, type_.dtype, type_.shape)) if type_.shape else None
