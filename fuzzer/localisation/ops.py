"""The ops of Triton IR that touch no memory, in NumPy. The caller rounds a result to its type."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from fuzzer.backends.emulator import host_calls
from fuzzer.backends.emulator.hivm import functions
from fuzzer.backends.emulator.hivm.numbers import dtype_of, unsigned
from fuzzer.backends.emulator.hivm.ops import scalars
from fuzzer.backends.emulator.lowering.values import byte_size
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.emulator.runtime.lanes import FARTHEST, HALF_TAG, TAG_SHIFT
from fuzzer.backends.interpreter.lowering.functions import names_of_symbol
from fuzzer.backends.interpreter.reading import pointee
from fuzzer.dtypes import Array, is_float
from fuzzer.errors import Unsupported
from fuzzer.localisation import windows
from fuzzer.localisation.record import Run

FOLDS: dict[str, np.ufunc] = {
    "addf": np.add, "addi": np.add, "mulf": np.multiply, "muli": np.multiply, "maxnumf": np.fmax, "minnumf": np.fmin,
    "maximumf": np.maximum, "minimumf": np.minimum, "maxsi": np.maximum, "minsi": np.minimum,
}  # fmt: skip
# The library functions that NumPy lacks.
_IN_TORCH = host_calls.FUNCTIONS | {
    **{name: getattr(torch, name) for name in ("erfc", "hypot", "lgamma")},
    "exp10": lambda x: 10**x,
    "tgamma": host_calls.FUNCTIONS["gamma"],
}


def function(name: str) -> Run:
    return functions.find(name, _as_in_triton)


def _as_in_triton(question: object) -> int:
    return 0


def is_move(op: Op) -> bool:
    return move(op) is not None


@functools.lru_cache(4096)
def move(op: Op) -> Run | None:
    """For an op that only rearranges elements."""
    shape = op.results[0].type.shape if op.results else ()

    def whole(run: Run) -> Run:
        return lambda *tiles: run(*_whole(op, tiles))

    match op.name.rpartition(".")[2]:
        case "splat" | "broadcast":
            return lambda tile: tile
        case "expand_dims":
            index = (*[slice(None)] * op.integer("axis"), None)
            return lambda tile: tile[index] if tile.ndim else tile
        case "reshape" | "unsplat":
            return whole(lambda tile: tile.reshape(shape))
        case "trans":
            return whole(functools.partial(np.transpose, axes=op.integers("order")))
        case "cat":
            return whole(lambda *tiles: np.concatenate(tiles))
        case "join":
            return whole(lambda *tiles: np.stack(tiles, -1))
        case "split":
            return whole(lambda tile: [tile[..., 0], tile[..., 1]])
        case "flip":
            return whole(functools.partial(np.flip, axis=op.integer("dim")))
    return None


def computation(op: Op) -> Run:
    dialect, _, name = op.name.rpartition(".")
    match name:
        case "constant" | "make_range":
            value = np.arange(op.integer("start"), op.integer("end")) if name == "make_range" else _constant(op)
            return lambda: value
        case "poison" | "undef" | "empty":
            return lambda: np.zeros(op.result.type.shape)
        case "bitcast" | "int_to_ptr":
            source, target = (dtype_of(each.type.element) for each in (op.operands[0], op.result))
            return lambda tile: tile.astype(source).view(target)
        case _ if dialect in ("arith", "math"):
            return scalars.function_of(op, name, _as_in_triton)
        case _ if op.name in windows.NAMES:
            return functools.partial(windows.run, op)
        case "addptr":
            return functools.partial(moved, size=byte_size(pointee(op.result)))
        case "ptr_to_int":
            return lambda pointers: pointers - (tag_of(pointers) << TAG_SHIFT)
        case "fp_to_fp":
            return lambda tile: tile
        case "clampf":
            return lambda tile, low, high: np.fmax(low, np.fmin(tile, high))
        case "mod":
            return np.mod
        case "mulhiui" if op.result.type.element == "i32":
            return lambda left, right: unsigned(left).astype(np.uint64) * unsigned(right) >> np.uint64(32)
        case "dot":
            return functools.partial(_dot, op)
        case "gather":
            return functools.partial(_gather, op)
        case "histogram":
            return functools.partial(_histogram, op)
        case "sort":
            axis, step = op.integer("dim"), -1 if op.find("descending", "(true)") else 1
            return lambda tile: np.sort(_whole(op, (tile,))[0], axis).swapaxes(0, axis)[::step].swapaxes(0, axis)
        case "extern_elementwise":
            for each in names_of_symbol(op.string("symbol")):
                if each in _IN_TORCH:
                    return functools.partial(host_calls.evaluated, _IN_TORCH[each])
                with suppress(Unsupported):
                    return function(each)
    raise Unsupported(f"{op.name} cannot be traced")


def moved(pointers: Array, offsets: Array, size: int) -> Any:
    if offsets.itemsize == 8:
        offsets = np.minimum(np.maximum(offsets, -FARTHEST), FARTHEST)
    return pointers + offsets.astype(np.int64) * size


def tag_of(pointers: Array) -> Any:
    """The number of a pointer's region, from 1. It is 0 for one that was an integer."""
    return (pointers + HALF_TAG) >> TAG_SHIFT


def only_op(op: Op) -> str:
    """The name of the op in the body of a reduction or a scan, if there is just one."""
    *ops, _ = op.body.ops
    return ops[0].name.rpartition(".")[2] if len(ops) == 1 else ""


def fold(op: Op, combine: Callable[..., list[Array]], *given: Array, name: str, axis: int) -> Any:
    """A reduction or a scan. `combine` takes the earlier elements and then the later, and `name` may stand for it."""
    is_scan, step = op.name == "tt.scan", -1 if op.find("reverse", "(true)") else 1
    tiles = [np.moveaxis(each, axis, 0)[::step] for each in _whole(op, given)]
    if name in FOLDS:
        tile = tiles[0].astype(np.float32) if is_float(tiles[0].dtype) and tiles[0].itemsize < 4 else tiles[0]
        tiles = [(FOLDS[name].accumulate if is_scan else FOLDS[name].reduce)(tile, 0)]
    else:
        tiles = _scanned(combine, tiles) if is_scan else _reduced(combine, tiles)
    tiles = [np.moveaxis(each[::step], 0, axis) for each in tiles] if is_scan else tiles
    return tiles if len(tiles) > 1 else tiles[0]


def _reduced(combine: Callable[..., list[Array]], tiles: list[Array]) -> list[Array]:
    while (length := len(tiles[0])) > 1:
        even = length - length % 2
        pairs = combine(*(each[0:even:2] for each in tiles), *(each[1:even:2] for each in tiles))
        tiles = [np.concatenate([paired, each[even:]]) for paired, each in zip(pairs, tiles, strict=True)]
    return [each[0] for each in tiles]


def _scanned(combine: Callable[..., list[Array]], tiles: list[Array]) -> list[Array]:
    for reach in (1 << power for power in range((len(tiles[0]) - 1).bit_length())):
        later = combine(*(each[:-reach] for each in tiles), *(each[reach:] for each in tiles))
        tiles = [np.concatenate([each[:reach], rest]) for each, rest in zip(tiles, later, strict=True)]
    return tiles


def _dot(op: Op, *tiles: Array) -> Any:
    wide = np.float64 if is_float(tiles[2].dtype) else np.int64
    left, right, total = (each.astype(wide) for each in _whole(op, tiles))
    return left @ right + total


def _gather(op: Op, *tiles: Array) -> Any:
    values, indices = _whole(op, tiles)
    return np.take_along_axis(values, indices, op.integer("axis"))


def _histogram(op: Op, *tiles: Array) -> Any:
    values, *mask = _whole(op, tiles)
    return ((values == np.arange(op.result.type.count)[:, None]) & (mask[0] if mask else True)).sum(1)


def _whole(op: Op, tiles: tuple[Array, ...]) -> list[Array]:
    return [np.broadcast_to(tile, each.type.shape) for tile, each in zip(tiles, op.operands, strict=True)]


def _constant(op: Op) -> Array:
    value = np.asarray(scalars.constant(op), dtype_of(op.result.type.element))
    return value[(0,) * value.ndim][...] if value.tobytes() == value.flat[0].tobytes() * value.size else value
