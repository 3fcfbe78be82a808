"""Ascend's ops on a part of a tile: `extract_slice`, `insert_slice` and `get_element`."""

from collections.abc import Callable, Sequence

import numpy as np

from fuzzer.backends.emulator.hivm.ops import views
from fuzzer.backends.emulator.mlir import Op
from fuzzer.dtypes import Array

NAMES = {
    "tensor.extract_slice": "extract_slice",
    "tensor.insert_slice": "insert_slice",
    "tensor.extract": "get_element",
}
Move = Callable[[int, int, int], int]  # From an axis, and the part's offset and size along it, to another offset.


def whole_at(op: Op) -> int:
    """Which operand is the whole tile. The offsets come after it."""
    return int(op.name == "tensor.insert_slice")


def lanes(op: Op, operands: Sequence[Array], move: Move | None = None) -> Array:
    """Those of the whole tile that the part covers, in the part's order. Raises `ValueError` if it is not inside."""
    ones = [1] * len(shape := op.operands[whole_at(op)].type.shape)
    numbers = (operands[1:], ones, ones) if op.name == "tensor.extract" else views.window(op)(operands)
    axes = [
        (move(axis, int(offset), int(size)) if move else int(offset)) + int(stride) * np.arange(size)
        for axis, (offset, size, stride) in enumerate(zip(*numbers, strict=True))
    ]
    return np.asarray(np.ravel_multi_index(np.ix_(*axes), shape)).reshape(-1)


def run(op: Op, *operands: Array, move: Move | None = None) -> Array:
    covered, at = lanes(op, operands, move), whole_at(op)
    tile = np.broadcast_to(operands[at], op.operands[at].type.shape).flatten()
    if not at:
        return tile[covered].reshape(op.result.type.shape)
    tile = tile.astype(np.result_type(tile, operands[0]))  # A change may have widened only the part.
    tile[covered] = np.broadcast_to(operands[0], op.operands[0].type.shape).reshape(-1)
    return tile.reshape(op.result.type.shape)
