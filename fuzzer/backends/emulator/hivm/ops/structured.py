"""The `linalg` and `hfusion` ops, and the front end's calls, which only the first stages have."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm import affine, functions, numbers, reductions
from fuzzer.backends.emulator.hivm.memory import Ref
from fuzzer.backends.emulator.hivm.ops import moves, scalars, syncs, vector
from fuzzer.backends.emulator.hivm.ops.handlers import (
    Context,
    Run,
    as_results,
    dtype,
    handles,
    is_set,
    refusal,
    segments,
    short_name,
)
from fuzzer.backends.emulator.hivm.ordering import V
from fuzzer.backends.emulator.mlir import Block, Op
from fuzzer.dtypes import Array

_EXTERNAL = re.compile(r"__hmf_(powf|isinf|\w+?)(?:f|Dh)?")


def _into_targets(op: Op, context: Context, compute: Callable[..., Any], count: int = 1) -> Run:
    """For an op whose last `count` operands are its targets. `compute` gets the values of all operands."""
    core, kinds = context.core, [dtype(each) for each in op.operands]

    def run(*operands: Any) -> Any:
        core.access(op, V, operands[:-count], operands[-count:])
        results = compute(*[np.asarray(core.read(op, each), kind) for each, kind in zip(operands, kinds, strict=True)])
        pairs = zip(operands[-count:], results, strict=True)
        return as_results(op, [core.deliver(op, target, values) for target, values in pairs])

    return run


@handles("linalg", "elemwise_unary elemwise_binary add sub mul div exp log abs ceil floor negf max min select")
@handles("hfusion", "elemwise_unary elemwise_binary compare select")
def _named(op: Op, context: Context) -> Run:
    function = functions.find(op.enum("fun") or op.enum("compare_fn") or short_name(op), context.core.ask)
    return _into_targets(op, context, lambda *values: [function(*values[:-1])])


@handles("linalg", "fill")
def _fill(op: Op, context: Context) -> Run:
    return _into_targets(op, context, lambda value, target: [value])


@handles("hfusion", "cast")
def _cast(op: Op, context: Context) -> Run:
    ask, mode, is_unsigned = context.core.ask, op.enum("round_mode") or "rint", op.enum("cast") == "cast_unsigned"
    saturates = any(user.string("overflow_mode") == "saturate" for result in op.results for user in result.users)
    is_integer = all(dtype(each).kind in "iu" for each in op.operands)
    if is_integer and op.find("enable_overflow", r"(\w+)") != "false":
        mode = "truncwithoverflow"
    if saturates and mode == "truncwithoverflow":
        mode = "trunc"
    return _into_targets(op, context, lambda x, target: [numbers.cast(ask, x, target.dtype, mode, is_unsigned)])


@handles("hfusion", "bitcast")
def _bitcast(op: Op, context: Context) -> Run:
    return _into_targets(op, context, lambda values, target: [values.view(target.dtype)])


@handles("hfusion", "arange")
def _arange(op: Op, context: Context) -> Run:
    offset, strides, _ = segments(op)
    return _into_targets(op, context, lambda *x: [vector.progression(x[-1].shape, sum(x[offset]), x[strides])])


@handles("linalg", "broadcast")
def _broadcast(op: Op, context: Context) -> Run:
    return _into_targets(op, context, lambda values, target: [np.expand_dims(values, op.integers("dimensions"))])


@handles("linalg", "transpose")
def _transpose(op: Op, context: Context) -> Run:
    return _into_targets(op, context, lambda values, target: [values.transpose(op.integers("permutation"))])


@handles("linalg", "matmul batch_matmul")
def _product(op: Op, context: Context) -> Run:
    return _into_targets(op, context, lambda a, b, c: [reductions.product(context.core.ask, a, b, c, c.dtype)])


@handles("hfusion", "gather")
def _gather(op: Op, context: Context) -> Run:
    chip, axis = context.core.chip, op.integer("axis")
    return _into_targets(op, context, lambda x, at, target: [vector.gathered(x, at, axis, chip.launch.conditions.fill)])


@handles("hfusion", "reduce_with_index")
def _reduce_with_index(op: Op, context: Context) -> Run:
    (axis,), kind, takes_last = op.integers("dimensions"), op.enum("reduce_kind"), not is_set(op, "tie_break_left")

    def compute(values: Array, *rest: Array) -> list[Any]:
        values = numbers.unsigned(values) if kind.endswith("ui") else values
        is_max, labels = kind.startswith("max"), rest[0] if len(rest) > 2 else None
        found = reductions.extreme(context.core.ask, values, axis, labels, is_max=is_max, takes_last=takes_last)
        return [each.squeeze(axis) for each in found]

    return _into_targets(op, context, compute, 2)


@handles("linalg", "reduce")
def _reduce(op: Op, context: Context) -> Run:
    axes, count, body = op.integers("dimensions"), len(op.operands) // 2, context.body(op.body)
    is_sum = [each.name for each in op.body.ops] == ["arith.addf", "linalg.yield"]

    def compute(*values: Array) -> Any:
        if is_sum:
            return [values[1] + reductions.reduce(context.core.ask, "sum", values[0], tuple(axes)).squeeze(tuple(axes))]
        sources, totals = [np.moveaxis(each, axes, range(len(axes))) for each in values[:count]], values[count:]
        for index in np.ndindex(sources[0].shape[: len(axes)]):
            totals = body(*(each[index] for each in sources), *totals)
        return totals

    return _into_targets(op, context, compute, count)


def _takes_arrays(block: Block) -> bool:
    """Whether a body can run on all positions at once."""
    return not any(op.regions or op.name.startswith("memref.") for op in block.ops)


def _everywhere(op: Op, context: Context) -> Run:
    """The op's body, as a function of arrays that broadcast."""
    body, kinds = context.body(op.body), [dtype(each) for each in op.body.ops[-1].operands]
    if _takes_arrays(op.body):
        return body

    def one_by_one(*values: Any) -> list[Array]:
        arrays, count = np.broadcast_arrays(*values, *context.indices), len(values)
        results = [np.empty(arrays[0].shape, kind) for kind in kinds]
        for index in np.ndindex(arrays[0].shape):
            context.indices[:] = [each[index] for each in arrays[count:]]
            for result, value in zip(results, body(*(each[index] for each in arrays[:count])), strict=True):
                result[index] = value
        return results

    return one_by_one


@handles("linalg", "index")
def _index(op: Op, context: Context) -> Run:
    axis = op.integer("dim")
    return lambda: context.indices[axis]


@handles("linalg", "map")
def _map(op: Op, context: Context) -> Run:
    body = _everywhere(op, context)

    def compute(*values: Array) -> Any:
        context.indices[:] = np.indices(values[-1].shape, sparse=True)
        return body(*values[: len(op.body.arguments)])

    return _into_targets(op, context, compute)


@handles("linalg", "generic")
def _generic(op: Op, context: Context) -> Run:
    body, (_, targets) = _everywhere(op, context), segments(op)
    if op.has("GenericAtomicRMW"):
        return _atomic(op, context, body)
    texts = re.findall(affine.MAP, op.attributes)
    maps = [affine.formulas(text) for text in texts]
    kinds = re.findall(r"iterator_type<(\w+)>", op.attributes)
    serial = [axis for axis, kind in enumerate(kinds) if kind != "parallel"]

    def compute(*values: Array) -> Any:
        lengths = {
            result: length
            for text, each in zip(texts, values, strict=False)
            for result, length in zip(text.partition(" -> ")[2][1:-1].split(", "), each.shape, strict=False)
        }
        shape = [lengths[f"d{axis}"] for axis in range(len(kinds))]
        places: list[Any] = list(np.indices([1 if axis in serial else n for axis, n in enumerate(shape)], sparse=True))
        current = [*values[: targets.start], *(np.array(each) for each in values[targets])]
        for position in np.ndindex(*(shape[axis] for axis in serial)):
            for axis, place in zip(serial, position, strict=True):
                places[axis] = np.full([1] * len(shape), place)
            context.indices[:] = places
            at = [tuple(formula(places) for formula in each) for each in maps[: len(values)]]
            results = body(*(each[index] for each, index in zip(current, at, strict=True)))
            for target, index, result in zip(current[targets], at[targets], results, strict=True):
                target[index] = result if index else np.asarray(result).reshape(())
        return current[targets]

    return _into_targets(op, context, compute, targets.stop - targets.start)


def _atomic(op: Op, context: Context, body: Run) -> Run:
    """The front end passes the memory as the first input and as the first target."""
    targets = segments(op)[1]
    if targets.stop - targets.start != 1:
        raise refusal("this form of atomic")

    def combine(old: Array, *values: Array) -> Any:
        context.indices[:] = []
        return body(old, *values, old)[0]

    def run(target: Ref, *operands: Any) -> Any:
        return moves.update(context.core, op, target, list(operands[:-1]), combine)

    return run


def _histogram(values: Array, mask: Any = True, *, bins: int) -> Array:
    counted = values[(values >= 0) & (values < bins) & mask]
    return np.bincount(counted.astype(np.int64), minlength=bins)


@handles("hfusion", "isnan isinf isfinite mulext mulextui cumsum cumprod flip sort interleave deinterleave histogram")
def _without_targets(op: Op, context: Context) -> Run:
    ask = context.core.ask

    def compute(*values: Array) -> Any:
        match name := short_name(op):
            case "cumsum" | "cumprod":
                return reductions.scan(values[0], op.integers("cum_dims")[0], name == "cumsum", is_set(op, "reverse"))
            case "flip":
                return np.flip(values[0], int(op.find("flip_axis", r"(-?\d+)") or -1))
            case "sort":
                return as_results(
                    op, reductions.sort(ask, values[0], op.integer("sort_axis"), is_set(op, "descending"))
                )
            case "interleave":
                return np.stack(values, -1).reshape(*values[0].shape[:-1], -1)
            case "deinterleave":
                channel = op.integer("channelIndex")
                return as_results(op, [values[0][..., each::2] for each in ([channel] if channel >= 0 else (0, 1))])
            case "histogram":
                return _histogram(*values, bins=op.result.type.count)
        return functions.find(name, ask)(*values)

    return scalars.returning(op, context, compute)


@handles("func", "call")
def _external(op: Op, context: Context) -> Run | None:
    """A call of a function that the module only declares."""
    callee, chip = op.string("callee"), context.core.chip
    if found := _EXTERNAL.fullmatch(callee):
        return scalars.returning(op, context, functions.find(found[1], chip.ask))
    match name := re.sub(r"_\d+$", "", callee):
        case "triton_print":
            return None
        case "triton_assert":
            return syncs.assertion(op, context.core, context.functions[callee].string("msg"))
        case "triton_cumsum" | "triton_cumprod":
            is_sum = name == "triton_cumsum"
            return scalars.returning(
                op, context, lambda x, axis, back: reductions.scan(x, int(axis), is_sum, bool(back))
            )
        case "triton_sort":
            return scalars.returning(
                op, context, lambda x, axis, down: reductions.sort(chip.ask, x, int(axis), down)[0]
            )
        case "triton_flip":
            return scalars.returning(op, context, lambda x, axis: np.flip(x, int(axis)))
        case "triton_gather":
            return scalars.returning(
                op, context, lambda x, at, axis: vector.gathered(x, at, int(axis), chip.launch.conditions.fill)
            )
    raise refusal(f"a call of {name}")
