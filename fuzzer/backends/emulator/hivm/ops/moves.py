"""Loads, stores, copies and atomics."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm import functions
from fuzzer.backends.emulator.hivm.chip import Core
from fuzzer.backends.emulator.hivm.memory import BLOCK, Ref, bit_width
from fuzzer.backends.emulator.hivm.ops.handlers import Context, Run, dtype, handles, is_set, refusal, segments
from fuzzer.backends.emulator.hivm.ops.views import address_space
from fuzzer.backends.emulator.hivm.ordering import ATOMIC, MTE2, MTE3, V
from fuzzer.backends.emulator.mlir import Op
from fuzzer.dtypes import bits

_UNALIGNED_ROWS = (
    "the rows of a block are not a multiple of 32 bytes apart, so the library falls back on slow scalar code"
)


def fitted(target: Any, source: Any) -> Any:
    """The library takes the sizes of a move from its source."""
    if target.shape == source.shape:
        return target
    if type(target) is Ref and len(target.shape) == len(source.shape):
        return target.resized(source.shape)
    raise refusal("a copy between blocks of different shapes")


def _is_off_blocks(core: Core, op: Op, local: Any) -> bool:
    if type(local) is not Ref or local.buffer.space.name != "ub" or not local.count:
        return False
    per_block = 8 * BLOCK // bit_width(local.dtype)
    if any(stride % per_block and stride != 1 != size for size, stride in zip(local.shape, local.strides, strict=True)):
        core.chip.launch.advise(op, _UNALIGNED_ROWS)
        return True
    return core.is_unaligned(op, [local])


def _move(core: Core, op: Op, pipe: int, source: Any, target: Any, is_scalar: bool) -> Any:
    if is_scalar:
        core.in_scalar_code(pipe)
    core.access(op, pipe, [source], [target])
    if is_scalar:
        core.in_scalar_code(pipe)
    return core.deliver(op, target, core.read(op, source))


def clear_buffer(core: Core, op: Op, target: Ref, value: Any) -> None:
    """`init_out_buffer`: fills the whole buffer that the target is a part of."""
    count = (target.buffer.end - target.buffer.start) * 8 // bit_width(target.dtype)
    core.write(op, target.laid_out(0, (count,), (1,)), value)


def _with_padding(target: Ref, left: int) -> Ref:
    """A load writes whole blocks: `left` elements before each row, and the rest of the row's last block."""
    per_block = 8 * BLOCK // bit_width(target.dtype)
    width = left + target.shape[-1]
    rows_align = not any(
        stride % per_block for size, stride in zip(target.shape[:-1], target.strides, strict=False) if size > 1
    )
    if rows_align and not (target.base * 8 // bit_width(target.dtype) + target.offset - left) % per_block:
        width += -width % per_block
    if width == target.shape[-1]:
        return target
    return target.laid_out(target.offset - left, (*target.shape[:-1], width), target.strides)


@handles("hivm.hir", "load")
def _load(op: Op, context: Context) -> Run:
    core, (_, _, values, lefts, *rest) = context.core, segments(op)
    clears, conditions = is_set(op, "init_out_buffer"), rest[1] if len(rest) > 1 else slice(0, 0)
    is_to_ub = address_space(op.operands[1]) == "ub"  # Known before memory is planned, so the right pass is blamed.

    def run(*operands: Any) -> Any:
        source, padding = operands[0], operands[values]
        target = fitted(operands[1], source)
        if clears and type(target) is Ref and all(operands[conditions]):
            clear_buffer(core, op, target, padding[0])
        if type(target) is not Ref or not is_to_ub or not target.count:
            return _move(core, op, MTE2, source, target, False)
        is_contiguous = target.strides[-1:] == source.strides[-1:] == (1,)
        padded = _with_padding(target, sum(operands[lefts])) if is_contiguous else target
        is_scalar = _is_off_blocks(core, op, padded) or (target.strides[-1:] == (1,) and not is_contiguous)
        if padded is target:
            return _move(core, op, MTE2, source, target, is_scalar)
        if is_scalar:
            core.in_scalar_code(MTE2)
        core.access(op, MTE2, [source], [padded])
        if is_scalar:
            core.in_scalar_code(MTE2)
        elif padding and target.dtype.itemsize == 8 and (ordering := core.chip.ordering):
            ordering.order(core.first_pipe + MTE2, core.first_pipe + V)  # The vector unit pads 64-bit rows.
        core.write(op, padded, padding[0] if padding else 0)
        return core.deliver(op, target, core.read(op, source))

    return run


@handles("hfusion", "store")
@handles("hivm.hir", "store")
def _store(op: Op, context: Context) -> Run | None:
    if op.enum("atomic_kind") not in ("", "none"):
        return _atomic(op, context)
    core = context.core

    def run(source: Any, target: Any) -> Any:
        target = fitted(target, source)
        return _move(core, op, MTE3, source, target, _is_off_blocks(core, op, source))

    return run


@handles("bufferization", "materialize_in_destination")
@handles("hfusion", "load")
@handles("linalg", "copy")
@handles("memref", "copy")
@handles("hivm.hir", "copy")
def _copy(op: Op, context: Context) -> Run:
    core = context.core

    def run(source: Any, target: Any, *padding: Any) -> Any:
        target = fitted(target, source)
        is_scalar = core.is_unaligned(op, [source, target]) or (
            type(source) is Ref is type(target) and (source.strides[-1:] != (1,) or target.strides[-1:] != (1,))
        )
        return _move(core, op, V, source, target, is_scalar)

    return run


def _in_turn(target: Ref) -> Iterator[tuple[Any, Ref]]:
    """Parts of a target, with their indices, in none of which two elements share an address."""
    shared, span = [], 1
    for axis in sorted(range(len(target.shape)), key=lambda axis: abs(target.strides[axis])):
        if target.shape[axis] > 1 and abs(target.strides[axis]) < span:
            shared.append(axis)
        else:
            span += (target.shape[axis] - 1) * abs(target.strides[axis])
    shape = tuple(1 if axis in shared else size for axis, size in enumerate(target.shape))
    for position in np.ndindex(*(target.shape[axis] for axis in shared)):
        index, offset = [slice(None)] * len(target.shape), target.offset
        for axis, place in zip(shared, position, strict=True):
            index[axis], offset = slice(place, place + 1), offset + place * target.strides[axis]
        yield (*index, ...), target.laid_out(offset, shape, target.strides)


def update(core: Core, op: Op, target: Ref, operands: list[Any], combine: Run) -> Any:
    """Replaces the target's values by `combine` of them and the operands. Gives the old values."""
    if type(target) is not Ref:
        raise refusal("an atomic on a tensor")
    if ordering := core.chip.ordering:  # The library has a barrier on each side.
        ordering.barrier(core.first_pipe + MTE3)
    core.access(op, MTE3, operands, [target], ATOMIC)
    if ordering:
        ordering.barrier(core.first_pipe + MTE3)
    values = [np.broadcast_to(core.read(op, each), target.shape) for each in operands]
    old = np.empty(target.shape, target.dtype)
    for index, part in _in_turn(target):
        old[index] = core.read(op, part, "atomic")
        core.write(op, part, combine(old[index], *(each[index] for each in values)), "atomic")
    return old


@handles("hfusion", "atomic_rmw")
@handles("hivm.hir", "atomic_rmw")
def _atomic(op: Op, context: Context) -> Run:
    core, combine, element = (
        context.core,
        functions.find(op.enum("atomic_kind"), context.core.ask),
        dtype(op.operands[1]),
    )

    def run(source: Any, target: Any) -> Any:
        if op.operands[0].type.kind == "scalar":
            return update(core, op, target, [np.asarray(source, element)], combine)
        if _is_off_blocks(core, op, source):  # The library has no scalar code for an atomic, and returns at once.
            return None
        return update(core, op, fitted(target, source), [source], combine)

    return run


@handles("hfusion", "atomic_cas")
@handles("hivm.hir", "atomic_cas")
def _compare_and_swap(op: Op, context: Context) -> Run:
    def swap(old: Any, expected: Any, new: Any) -> Any:
        return np.where(bits(old) == bits(expected), new, old)

    return lambda expected, new, target: update(context.core, op, target, [expected, new], swap)


@handles("hfusion", "atomic_xchg")
@handles("hivm.hir", "atomic_xchg")
def _exchange(op: Op, context: Context) -> Run:
    def swap(old: Any, new: Any, mask: Any = True) -> Any:
        return np.where(mask, new, old)

    return lambda new, target, *mask: update(context.core, op, target, [new, *mask], swap)
