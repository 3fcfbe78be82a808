"""Ops that make memrefs, or view them in another shape."""

import math
import operator
import re
from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm.chip import ON_CHIP, UNPLACED, Core
from fuzzer.backends.emulator.hivm.memory import MOST_ELEMENTS, Buffer, Ref, Space, dense, whole_blocks
from fuzzer.backends.emulator.hivm.numbers import DType, scalar, wrapped
from fuzzer.backends.emulator.hivm.ops.handlers import Context, Run, dtype, handles, merged, refusal, segments
from fuzzer.backends.emulator.mlir import DYNAMIC, Op, Value

Numbers = tuple[int, ...]


def address_space(value: Value) -> str:
    found = re.search(r"address_space<(\w+)", value.spelling)
    return found[1] if found else ""


def checked_shape(shape: Numbers) -> Numbers:
    if min(shape, default=0) < 0 or math.prod(shape) > MOST_ELEMENTS:
        raise refusal("a block of negative or huge size")
    return shape


def allocate(core: Core, shape: Numbers, element: DType) -> Ref:
    """A buffer that has no address yet."""
    space = Space("local", whole_blocks(checked_shape(shape), element))
    space.data.fill(core.chip.launch.conditions.fill)
    return Ref(Buffer(space, 0, len(space.data)), 0, element, 0, shape, dense(shape))


@handles("hivm.hir", "create_sync_block_lock")
@handles("memref", "alloc alloca")
def _allocation(op: Op, context: Context) -> Run:
    return lambda *sizes: allocate(context.core, merged(op.result.type.shape, sizes), dtype(op.result))


@handles("hivm.hir", "pointer_cast", folds=True)
def _pointer_cast(op: Op, context: Context) -> Run:
    (addresses, sizes), element, name = segments(op), dtype(op.result), address_space(op.result)
    if name not in (*ON_CHIP, "gm", ""):
        raise refusal(f"a buffer in {name}")

    def run(*operands: int) -> Ref:
        shape, address, buffer = merged(op.result.type.shape, operands[sizes]), operands[0], UNPLACED
        if name in ON_CHIP:
            buffer = Buffer(context.core.spaces[name], address, address + whole_blocks(shape, element), op)
            buffer.is_rotated = addresses.stop > 1
        return Ref(buffer, address, element, 0, shape, dense(shape))

    return run


@handles("memref_ext", "alloc_workspace")
def _workspace(op: Op, context: Context) -> Run:
    (_, sizes, offsets), element, chip = segments(op), dtype(op.result), context.core.chip

    def run(*operands: Any) -> Ref:
        shape = merged(op.result.type.shape, operands[sizes])
        if not operands[offsets] or len(chip.running) == 1:
            if len(chip.running) > 1:
                raise refusal("cores that share a workspace which is not planned")
            unplanned = allocate(context.core, shape, element)
            unplanned.buffer.op = op
            return unplanned
        start = chip.workspace_start + operands[offsets][0]
        buffer = Buffer(chip.workspace)
        buffer.is_rotated = len(operands[offsets]) > 1
        return Ref(buffer, start, element, 0, shape, dense(shape))

    return run


def window(op: Op) -> Run:
    """A function from the op's operands to its offsets, sizes and strides."""
    places = segments(op)[-3:]
    static = [op.integers(f"static_{name}") for name in ("offsets", "sizes", "strides")]
    return lambda operands: [merged(numbers, operands[place]) for numbers, place in zip(static, places, strict=True)]


def kept_axes(op: Op, smaller: Value) -> list[int]:
    """A slice may drop axes of static size 1. Which of several it drops does not change what it holds."""
    sizes, wanted = op.integers("static_sizes"), smaller.type.shape
    kept: list[int] = []
    for axis in reversed(range(len(sizes))):
        missing = len(wanted) - len(kept)
        if missing and (sizes[axis] != 1 or wanted[missing - 1] == 1 or missing > axis):
            kept.insert(0, axis)
    return kept


def _static_strides(value: Value) -> Numbers:
    found = re.search(r"strided<\[(.*?)\]", value.spelling)
    if not found:
        return (DYNAMIC,) * len(value.type.shape) if DYNAMIC in value.type.shape else dense(value.type.shape)
    return tuple(DYNAMIC if each == "?" else int(each) for each in found[1].split(", ") if each)


def _as_typed(op: Op) -> Run:
    """A function that corrects strides by the result's type, which decides those of axes of size 1."""
    static = _static_strides(op.result) if op.result.type.kind == "memref" else ()
    if 1 not in op.result.type.shape or not static:
        return tuple
    return lambda strides: tuple(own if typed == DYNAMIC else typed for own, typed in zip(strides, static, strict=True))


@handles("memref", "reinterpret_cast", folds=True)
def _reinterpret(op: Op, context: Context) -> Run:
    numbers = window(op)

    def run(*operands: Any) -> Any:
        (offset,), shape, strides = numbers(operands)
        return operands[0].laid_out(offset, shape, strides)

    return run


@handles("memref", "subview", folds=True)
def subview(op: Op, context: Context) -> Run:
    smaller = op.operands[0] if op.name == "tensor.insert_slice" else op.result
    numbers, kept, typed = window(op), kept_axes(op, smaller), _as_typed(op)
    position = int(op.name == "tensor.insert_slice")

    def run(*operands: Any) -> Any:
        source, (offsets, sizes, steps) = operands[position], numbers(operands)
        offset = source.offset + sum(map(operator.mul, offsets, source.strides))
        strides = typed([source.strides[axis] * steps[axis] for axis in kept])
        return source.laid_out(offset, tuple([sizes[axis] for axis in kept]), strides)

    return run


def _groups(op: Op) -> list[list[int]]:
    groups = re.findall(r"\[([\d, ]+)\]", op.find("reassociation", r"\[(.*?\])\]"))
    return [[int(axis) for axis in group.split(",")] for group in groups]


@handles("tensor", "collapse_shape")
@handles("memref", "collapse_shape", folds=True)
def _collapse(op: Op, context: Context) -> Run:
    groups, static, typed = _groups(op), op.operands[0].type.shape, _as_typed(op)
    inner = [next((axis for axis in reversed(group) if static[axis] != 1), group[-1]) for group in groups]

    def run(source: Any) -> Any:
        shape = tuple(math.prod(source.shape[axis] for axis in group) for group in groups)
        if type(source) is not Ref:
            return source.reshape(shape)
        return source.laid_out(source.offset, shape, typed([source.strides[axis] for axis in inner]))

    return run


@handles("tensor", "expand_shape")
@handles("memref", "expand_shape", folds=True)
def _expand(op: Op, context: Context) -> Run:
    groups, static, typed = _groups(op), op.integers("static_output_shape"), _as_typed(op)

    def run(source: Any, *sizes: int) -> Any:
        shape = merged(static, sizes)
        if type(source) is not Ref:
            return source.reshape(shape)
        strides = [
            stride * each
            for group, stride in zip(groups, source.strides, strict=True)
            for each in dense([shape[axis] for axis in group])
        ]
        return source.laid_out(source.offset, shape, typed(strides or dense(shape)))

    return run


@handles("memref", "reshape")
@handles("tensor", "reshape")
def _reshape(op: Op, context: Context) -> Run:
    def run(source: Any, sizes: Any) -> Any:
        static = op.result.type.shape
        shape = tuple(context.core.read(op, sizes).tolist()) if DYNAMIC in static else static
        return source.laid_out(source.offset, shape, dense(shape)) if type(source) is Ref else source.reshape(shape)

    return run


@handles("memref", "view", folds=True)
def _view(op: Op, context: Context) -> Run:
    element = dtype(op.result)

    def run(source: Ref, shift: int, *sizes: int) -> Ref:
        shape = merged(op.result.type.shape, sizes)
        return Ref(source.buffer, source.base + shift, element, 0, shape, dense(shape))

    return run


@handles("hivm.hir", "bitcast", folds=True)
def _bitcast(op: Op, context: Context) -> Run:
    old, new = dtype(op.operands[0]), dtype(op.result)

    def run(source: Any) -> Any:
        if type(source) is Ref:
            return Ref(source.buffer, source.base, new, source.offset, source.shape, source.strides)
        values = np.asarray(source, old).view(new)
        return scalar(values[()], new) if op.result.type.kind == "scalar" else values

    return run


@handles("builtin", "unrealized_conversion_cast")
def _retype(op: Op, context: Context) -> Run:
    if len(op.operands) != 1 or op.operands[0].type.kind != op.result.type.kind:
        raise refusal("a conversion that no pass has resolved")
    if dtype(op.operands[0]).itemsize != dtype(op.result).itemsize or "i1" in (
        op.operands[0].type.element,
        op.result.type.element,
    ):
        raise refusal("a conversion that no pass has resolved")
    steps = zip(op.result.type.shape, _static_strides(op.operands[0]), _static_strides(op.result), strict=False)
    if any(size != 1 and old != new and DYNAMIC not in (old, new) for size, old, new in steps):
        raise refusal("a conversion between layouts that no pass has resolved")
    return _bitcast(op, context) or _same


def _same(source: Any) -> Any:
    return source


@handles("tensor", "cast")
@handles("bufferization", "clone")
@handles("memref", "cast memory_space_cast", folds=True)
def _cast(op: Op, context: Context) -> Run:
    return _same


@handles("memref", "extract_strided_metadata", folds=True)
def _metadata(op: Op, context: Context) -> Run:
    return lambda source: [source.laid_out(0, (), ()), source.offset, *source.shape, *source.strides]


@handles("memref", "extract_aligned_pointer_as_index", folds=True)
def _address(op: Op, context: Context) -> Run:
    return lambda source: wrapped(source.base)


@handles("tensor", "dim")
@handles("memref", "dim", folds=True)
def _dimension(op: Op, context: Context) -> Run:
    return lambda source, axis: source.shape[axis]
