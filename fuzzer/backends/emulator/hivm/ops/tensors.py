"""Tensors, which only the stages before bufferization have.

A tensor in the workspace is held as its memref, since that is how the cores of a mixed kernel pass it to each other.
"""

from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm.memory import Ref
from fuzzer.backends.emulator.hivm.numbers import filled
from fuzzer.backends.emulator.hivm.ops import views
from fuzzer.backends.emulator.hivm.ops.handlers import Context, Run, dtype, handles, merged, refusal, segments
from fuzzer.backends.emulator.mlir import Op


@handles("bufferization", "alloc_tensor")
@handles("tensor", "empty")
def _empty(op: Op, context: Context) -> Run:
    if any(each.type.kind == "tensor" for each in op.operands):
        return lambda source, *_: source
    chip, element = context.core.chip, dtype(op.result)
    return lambda *sizes: filled(
        views.checked_shape(merged(op.result.type.shape, sizes)), element, chip.launch.conditions.fill
    )


@handles("tensor", "from_elements")
def _from_elements(op: Op, context: Context) -> Run:
    return lambda *elements: np.array(elements, dtype(op.result)).reshape(op.result.type.shape)


@handles("tensor", "splat")
def _splat(op: Op, context: Context) -> Run:
    return lambda value: np.full(op.result.type.shape, value, dtype(op.result))


@handles("tensor", "concat")
def _concatenate(op: Op, context: Context) -> Run:
    return lambda *parts: np.concatenate([context.core.read(op, each) for each in parts], op.integer("dim"))


@handles("tensor", "pad")
def _pad(op: Op, context: Context) -> Run:
    (_, low, high), body = segments(op), context.body(op.body)

    def run(*operands: Any) -> Any:
        before, after = (
            merged(op.integers("static_low"), operands[low]),
            merged(op.integers("static_high"), operands[high]),
        )
        (value,) = body(*[0] * len(before))
        return np.pad(context.core.read(op, operands[0]), list(zip(before, after, strict=True)), constant_values=value)

    return run


def _slices(shape: tuple[int, ...], offsets: views.Numbers, sizes: views.Numbers, steps: views.Numbers) -> Any:
    found = tuple(
        slice(start, start + size * step, step) for start, size, step in zip(offsets, sizes, steps, strict=True)
    )
    for size, whole, part in zip(sizes, shape, found, strict=True):
        if size and (part.start < 0 or part.step <= 0 or len(range(whole)[part]) != size):
            raise refusal("a slice that is not inside its tensor")
    return (*found, ...)


@handles("tensor", "extract_slice")
def _extract_slice(op: Op, context: Context) -> Run:
    numbers, kept, of_memref = views.window(op), views.kept_axes(op, op.result), views.subview(op, context)

    def run(*operands: Any) -> Any:
        if of_memref and type(operands[0]) is Ref:
            return of_memref(*operands)
        part = operands[0][_slices(operands[0].shape, *numbers(operands))]
        return part.reshape([part.shape[axis] for axis in kept])

    return run


@handles("tensor", "insert_slice")
def _insert_slice(op: Op, context: Context) -> Run:
    core, numbers, of_memref = context.core, views.window(op), views.subview(op, context)

    def run(*operands: Any) -> Any:
        values, target = core.read(op, operands[0]), operands[1]
        if of_memref and type(target) is Ref:
            core.write(op, of_memref(*operands), values)
            return target
        result = np.array(target)
        part = result[_slices(result.shape, *numbers(operands))]
        if part.size != values.size:
            raise refusal("a slice of another size than its values")
        part[...] = values.reshape(part.shape)
        return result

    return run


@handles("bufferization", "to_tensor")
def _to_tensor(op: Op, context: Context) -> Run:
    core, is_read_only = context.core, not op.has("writable")

    def run(source: Ref) -> Any:
        maker = source.buffer.op
        # A pipelined loop makes this tensor first, and fills the memref afterwards. The workspace has no plan yet.
        is_filled_later = is_read_only and maker is not None and maker.name == "memref_ext.alloc_workspace"
        return source if is_filled_later or source.buffer.space.name == "workspace" else np.array(core.read(op, source))

    return run


@handles("bufferization", "to_memref")
def _to_memref(op: Op, context: Context) -> Run:
    def run(source: Any) -> Any:
        if type(source) is Ref:
            return source
        return context.core.deliver(op, views.allocate(context.core, source.shape, source.dtype), source)

    return run
