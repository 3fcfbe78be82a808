"""The vector unit's ops, on memrefs or on tensors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm import functions, numbers, reductions
from fuzzer.backends.emulator.hivm.functions import Function
from fuzzer.backends.emulator.hivm.memory import Ref
from fuzzer.backends.emulator.hivm.ops.handlers import (
    Context,
    Run,
    as_results,
    dtype,
    handles,
    is_set,
    merged,
    refusal,
    segments,
    short_name,
)
from fuzzer.backends.emulator.hivm.ops.views import address_space
from fuzzer.backends.emulator.hivm.ordering import MTE2, V
from fuzzer.backends.emulator.mlir import Op
from fuzzer.dtypes import Array

_HIVM = "hivm.hir"
# The library's routines for these hand part of the work to the scalar pipe, and wait for it.
_PARTLY_SCALAR = ("varange", "vflip", "vpow", "vsort", "vgather")
# These take several instructions with barriers between them, as do all routines that are given scratch memory.
_STAGED = ("vreduce", "vcumsum", "vcumprod", "vtranspose")
_NONE = slice(0, 0)


def _routine(
    op: Op,
    context: Context,
    compute: Callable[..., Sequence[Any]],
    places: tuple[slice, slice, slice],
    fit: Callable[[Any, Any], Any] | None = None,
) -> Run:
    """`places` has those of the sources, targets and scratch. `compute` maps a shape and the sources to results."""
    core, (sources, targets, scratch), name = context.core, places, short_name(op)
    kinds = [dtype(each) for each in op.operands[sources]]
    pipe = MTE2 if address_space(op.operands[targets][0]) == "cbuf" else V
    # So does one that reads or makes a single value.
    ends = [*op.operands[sources], *op.operands[targets]]
    is_partly_scalar = name in _PARTLY_SCALAR or "with_index" in op.attributes
    is_partly_scalar |= any(each.type.kind == "memref" and each.type.count == 1 for each in ends) and any(
        each.type.kind == "memref" and each.type.count != 1 for each in ends
    )
    is_staged = name in _STAGED or any(each.type.count for each in op.operands[scratch])

    def run(*operands: Any) -> Any:
        given, outputs = operands[sources], operands[targets]
        if fit:
            given = tuple([fit(each, outputs[0]) for each in given])
        if name == "vsel":
            core.check_mask(op, given[0], outputs[0])
        is_scalar = core.is_unaligned(op, (*given, *outputs)) or is_partly_scalar
        if is_scalar:
            core.in_scalar_code(pipe)
        core.access(op, pipe, given, outputs + operands[scratch])
        if is_scalar:
            core.in_scalar_code(pipe)
        elif is_staged and core.chip.ordering:
            core.chip.ordering.barrier(core.first_pipe + pipe, unfinished=1)
        if 0 in outputs[0].shape:
            return as_results(op, outputs)
        values = [np.asarray(core.read(op, each), kind) for each, kind in zip(given, kinds, strict=True)]
        results = compute(outputs[0].shape, *values)
        return as_results(op, [core.deliver(op, *pair) for pair in zip(outputs, results, strict=False)])

    return run


def _three_groups(op: Op) -> tuple[slice, slice, slice]:
    sources, targets, *rest = segments(op)
    return sources, targets, rest[0] if rest else _NONE


def _one_target(sources: int) -> tuple[slice, slice, slice]:
    return slice(0, sources), slice(sources, sources + 1), slice(sources + 1, None)


def _fitted(source: Any, target: Any) -> Any:
    """The library takes the sizes from the target, and repeats a source along an axis of size 1."""
    if type(source) is not Ref or source.shape == target.shape or len(source.shape) != len(target.shape):
        return source
    return source.resized(
        tuple([1 if own == 1 else size for own, size in zip(source.shape, target.shape, strict=True)])
    )


def _elementwise_function(op: Op, context: Context) -> Function:
    ask = context.core.ask
    if op.name == f"{_HIVM}.vcast":
        if op.enum("cast") == "bitcast":
            return lambda values: values.view(dtype(op.operands[1]))
        mode, is_unsigned = op.enum("round_mode") or "rint", op.enum("cast") == "cast_unsigned"
        return functools.partial(numbers.cast, ask, dtype=dtype(op.operands[1]), mode=mode, is_unsigned=is_unsigned)
    return functions.find(f"v{op.enum('compare_mode') or 'eq'}" if op.name == f"{_HIVM}.vcmp" else short_name(op), ask)


@handles(_HIVM, "vadd vsub vmul vdiv vmod vmodui vmax vmin vpow vand vor vxor vshl vshr vcmp vsel vcast")
@handles(_HIVM, "vabs vnot vrelu vexp vln vsqrt vrsqrt vrec vsin vcos vtanh verf vmulext vmulextui")
def _elementwise(op: Op, context: Context) -> Run:
    if op.integers("transpose"):
        raise refusal("an elementwise op that also transposes")
    function, places = _elementwise_function(op, context), _three_groups(op)
    if len(op.operands[places[1]]) > 1:
        return _routine(op, context, lambda shape, *values: function(*values), places, _fitted)
    return _routine(op, context, lambda shape, *values: [function(*values)], places, _fitted)


@handles(_HIVM, "vmulextended")
def _high_and_low(op: Op, context: Context) -> Run:
    return _routine(op, context, lambda shape, a, b: functions.wide_product(a, b)[::-1], _three_groups(op))


@handles(_HIVM, "vbrc")
def _broadcast(op: Op, context: Context) -> Run:
    return _routine(op, context, lambda shape, values: [values], _one_target(1), _fitted)


@handles(_HIVM, "varange")
def _arange(op: Op, context: Context) -> Run:
    _, offsets, _ = segments(op)

    def compute(shape: tuple[int, ...], *terms: Array) -> list[Any]:
        offset, strides = terms[: offsets.stop - 1], terms[offsets.stop - 1 :]
        return [progression(shape, sum(offset), strides)]

    return _routine(op, context, compute, (slice(1, None), slice(0, 1), _NONE))


def progression(shape: tuple[int, ...], offset: Any, strides: Sequence[Any]) -> Any:
    places = np.indices(shape, sparse=True)
    return offset + sum(each * stride for each, stride in zip(places, strides, strict=True))


@handles(_HIVM, "vreduce")
def _reduce(op: Op, context: Context) -> Run:
    """The library starts from the identity, whatever the target holds."""
    kind, axes, ask = op.enum("arith"), tuple(op.integers("reduce_dims")), context.core.ask
    _, targets, scratch, *indices = segments(op)
    has_indices = bool(indices and op.operands[indices[0]])
    takes_last = kind.endswith("right") or op.find("tie_break_left", r"(\w+)") == "false"

    def compute(shape: tuple[int, ...], values: Array, *labels: Array) -> list[Any]:
        if "with_index" not in kind:
            return [reductions.reduce(ask, kind, values, axes)]
        return reductions.extreme(ask, values, axes[0], *labels, is_max=kind.startswith("max"), takes_last=takes_last)

    if not has_indices:
        return _routine(op, context, compute, (slice(0, 1), targets, scratch))
    # The indices come last, and are moved to beside the values.
    turned = Op(op.name, op.block, [op.operands[-1], *op.operands[:-1]], [], op.strings, op.attributes, op.results)
    turned.stack = op.stack
    places = slice(0, 2), slice(targets.start + 1, targets.stop + 1), slice(scratch.start + 1, scratch.stop + 1)
    run = _routine(turned, context, lambda shape, labels, values: compute(shape, values, labels), places)
    return lambda *operands: run(operands[-1], *operands[:-1])


@handles(_HIVM, "vcumsum vcumprod")
def _scan(op: Op, context: Context) -> Run:
    (axis,), is_sum, is_reversed = op.integers("cum_dims"), op.name.endswith("sum"), is_set(op, "reverse")
    return _routine(op, context, lambda shape, x: [reductions.scan(x, axis, is_sum, is_reversed)], _one_target(1))


@handles(_HIVM, "vsort")
def _sort(op: Op, context: Context) -> Run:
    ask, descends = context.core.ask, is_set(op, "descending")
    axis = int(op.find("sort_axis", r"(-?\d+)") or -1)
    return _routine(op, context, lambda shape, x: reductions.sort(ask, x, axis, descends), _three_groups(op))


@handles(_HIVM, "vtranspose")
def _transpose(op: Op, context: Context) -> Run:
    permutation = op.integers("permutation")

    def compute(shape: tuple[int, ...], values: Array) -> list[Any]:
        return [values.transpose(permutation)]

    def fitted(source: Any, target: Any) -> Any:
        shape = tuple(target.shape[permutation.index(axis)] for axis in range(len(permutation)))
        return source.resized(shape) if type(source) is Ref else source

    return _routine(op, context, compute, _one_target(1), fitted)


@handles(_HIVM, "vflip")
def _flip(op: Op, context: Context) -> Run:
    axis = int(op.find("flip_axis", r"(-?\d+)") or -1)
    return _routine(op, context, lambda shape, values: [np.flip(values, axis)], _one_target(1))


@handles(_HIVM, "vgather")
def _gather(op: Op, context: Context) -> Run:
    chip = context.core.chip

    def compute(shape: tuple[int, ...], values: Array, indices: Array) -> list[Any]:
        return [gathered(values, indices, -1, chip.launch.conditions.fill)]

    return _routine(op, context, compute, _one_target(2))


def gathered(values: Array, indices: Array, axis: int, fill: int) -> Array:
    """An index outside the source gets what lies there on the chip, which is not known."""
    axis %= values.ndim
    rows = values[tuple(slice(None if each == axis else size) for each, size in enumerate(indices.shape))]
    inside = (indices >= 0) & (indices < values.shape[axis])
    found = np.take_along_axis(rows, np.where(inside, indices, 0), axis)
    return np.where(inside, found, numbers.filled((), values.dtype, fill))


@handles(_HIVM, "vinterleave")
def _interleave(op: Op, context: Context) -> Run:
    return _routine(op, context, lambda shape, *parts: [np.stack(parts, -1).reshape(shape)], _three_groups(op))


@handles(_HIVM, "vdeinterleave")
def _deinterleave(op: Op, context: Context) -> Run:
    mode, count = op.enum("index_mode"), int(op.find("channel_num", r"(\d+)") or 2)
    channels = [int(mode[-1])] if mode.startswith("CHANNEL") else range(count)

    def compute(shape: tuple[int, ...], values: Array) -> list[Any]:
        if values.shape == shape:  # The other channels lie in the gaps that aligning its strides leaves in the source.
            return [values]
        return [values[..., channel::count][..., : shape[-1]].copy() for channel in channels]

    return _routine(op, context, compute, (slice(0, 1), slice(1, None), _NONE))


@handles(_HIVM, "vconcat")
def _concatenate(op: Op, context: Context) -> Run:
    axis = op.integer("dim")
    return _routine(op, context, lambda shape, *parts: [np.concatenate(parts, axis)], _one_target(len(op.operands) - 1))


@handles(_HIVM, "vpad")
def _pad(op: Op, context: Context) -> Run:
    core, (_, _, _, low, high) = context.core, segments(op)

    def run(*operands: Any) -> Any:
        source, target, value = operands[:3]
        before, after = (
            merged(op.integers("static_low"), operands[low]),
            merged(op.integers("static_high"), operands[high]),
        )
        core.access(op, V, [source], [target])
        widths = list(zip(before, after, strict=True))
        return core.deliver(op, target, np.pad(core.read(op, source), widths, constant_values=value))

    return run
