"""The cube core's ops.

Once its layout is chosen, a matrix in L1 or L0C is cut into strips of columns, with the axes strip, row // 16, row % 16
and column in the strip. Before that it is a plain matrix.
"""

from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm import reductions
from fuzzer.backends.emulator.hivm.chip import Core
from fuzzer.backends.emulator.hivm.memory import Ref
from fuzzer.backends.emulator.hivm.ops.handlers import Context, Run, dtype, handles, is_set, refusal, segments
from fuzzer.backends.emulator.hivm.ops.moves import clear_buffer
from fuzzer.backends.emulator.hivm.ordering import FIX, MTE1, MTE2, M
from fuzzer.backends.emulator.mlir import Op, Value
from fuzzer.dtypes import Array

_FRACTAL = 16  # The cube works on squares of this many rows and columns.


def _is_in_strips(matrix: Any) -> bool:
    return type(matrix) is Ref and len(matrix.shape) == 4


def _part(matrix: Any, rows: int, columns: int) -> Any:
    """The first rows and columns, up to the end of a strip."""
    if _is_in_strips(matrix):
        width = matrix.shape[3]
        strides = matrix.strides[2], matrix.strides[0], 1
        return matrix.laid_out(matrix.offset, (rows, -(-columns // width), width), strides)
    if type(matrix) is Ref:
        return matrix.resized((*matrix.shape[:-2], min(rows, matrix.shape[-2]), min(columns, matrix.shape[-1])))
    return matrix[..., :rows, :columns]


def _size(matrix: Any) -> tuple[int, int]:
    if _is_in_strips(matrix):
        return matrix.shape[1] * matrix.shape[2], matrix.shape[0] * matrix.shape[3]
    return matrix.shape[-2], matrix.shape[-1]


def _read(core: Core, op: Op, matrix: Any, rows: int, columns: int) -> Any:
    values = core.read(op, _part(matrix, rows, columns))
    return values.reshape(rows, -1)[:, :columns] if _is_in_strips(matrix) else values


def _write_strips(core: Core, op: Op, strips: Ref, values: Array) -> None:
    whole = np.zeros((strips.shape[0], strips.shape[1] * strips.shape[2]), strips.dtype)
    whole[:, : values.shape[1]] = values
    core.write(op, strips, whole.reshape(strips.shape))


def _with_adjacent_columns(matrix: Any) -> Any:
    """The library passes on only the stride of the rows in global memory."""
    return matrix.laid_out(matrix.offset, matrix.shape, (*matrix.strides[:-1], 1)) if type(matrix) is Ref else matrix


def _as_row(bias: Any, most: int) -> Any:
    return bias.laid_out(bias.offset, (min(bias.count, most),), (1,)) if type(bias) is Ref else bias.ravel()[:most]


def _is_bias(value: Value) -> bool:
    return any(user.name == "hivm.hir.mmadL1" and value in user.operands[segments(user)[-1]] for user in value.users)


@handles("hivm.hir", "nd2nz")
def _to_strips(op: Op, context: Context) -> Run:
    core, clears, is_bias = context.core, is_set(op, "init_out_buffer"), _is_bias(op.operands[1])
    if len(op.operands[0].type.shape) != 2 or len(op.operands[1].type.shape) != 4:
        raise refusal("this form of nd2nz")

    def run(source: Ref, target: Ref, *padding: Any) -> None:
        if clears and all(padding[1:]):
            clear_buffer(core, op, target, padding[0])
        if source.count:
            source, strips = _with_adjacent_columns(source), _part(target, *source.shape)
            if is_bias:
                strips = strips.laid_out(strips.offset, strips.shape, (strips.shape[2], strips.shape[2], 1))
            core.access(op, MTE2, [source], [strips])
            _write_strips(core, op, strips, core.read(op, source))

    return run


def _has_unit_flag(op: Op) -> bool:
    """With it, the hardware itself orders the matrix pipe and the pipe that stores its result."""
    return "ENABLED" in op.attributes.upper().partition("UNIT_FLAG_MODE")[2]


class _Product:
    def __init__(self, op: Op, core: Core) -> None:
        self.op, self.core, places = op, core, segments(op)
        self.events, self.bias, self.element = places[7], places[-1], dtype(op.operands[6])
        self.turns_a, self.turns_b, self.is_hf32 = op.has("a_transpose"), op.has("b_transpose"), op.has("enable_HF32")
        self.has_unit_flag = _has_unit_flag(op)
        # Until a pass works the sizes out, all three are one constant 0.
        first = op.operands[3].producer
        self.lacks_sizes = bool(first and first.name == "arith.constant" and not first.integer("value"))
        self.lacks_sizes &= op.operands[3] is op.operands[4] is op.operands[5]
        if op.has("enable_I4"):
            raise refusal("a product of 4-bit integers")

    def __call__(self, *operands: Any) -> Any:
        a, b, clears, m, k, n, c = operands[:7]
        ordering, first = self.core.chip.ordering, self.core.first_pipe
        events = operands[self.events] if ordering else ()
        if self.lacks_sizes and not _is_in_strips(c):
            m, k, n = _size(c)[0], _size(a)[0 if self.turns_a else 1], _size(c)[1]
        if min(m, k, n) < 0:
            raise refusal("a product of negative size")
        for event in events[:2]:
            if ordering and event >= 0:
                ordering.wait_flag(self.op, first + MTE2, first + MTE1, event)
        # With a size of 0 the library returns at once, and does not even clear the result.
        result = self._multiply(a, b, c, k, n, clears, operands[self.bias]) if m and k and n else c
        for event in events[2:4]:
            if ordering and event >= 0:
                ordering.set_flag(first + MTE1, first + MTE2, event)
        return result

    def _multiply(self, a: Any, b: Any, c: Any, k: int, n: int, clears: bool, biases: tuple[Any, ...]) -> Any:
        """The library works on every row of the result's tile, and on whole fractals of columns."""
        core, op, ordering, first = self.core, self.op, self.core.chip.ordering, self.core.first_pipe
        m = min(_size(c)[0], _size(a)[1 if self.turns_a else 0])
        n = min(n + -n % _FRACTAL, _size(c)[1], _size(b)[0 if self.turns_b else 1])
        a_size, b_size = (k, m) if self.turns_a else (m, k), (n, k) if self.turns_b else (k, n)
        biases = tuple(_as_row(each, n) for each in biases)
        target = _part(c, m, n)
        if ordering:
            ordering.order(first + M, first + MTE1)
        core.access(op, MTE1, [_part(a, *a_size), _part(b, *b_size), *biases], [])
        if ordering:
            ordering.order(first + MTE1, first + M)
            if self.has_unit_flag:
                ordering.order(first + FIX, first + M)
        core.access(op, M, [], [target])
        core.chip.launch.work += 300 + m * k * n // 2000
        left, right = _read(core, op, a, *a_size), _read(core, op, b, *b_size)
        left, right = left.mT if self.turns_a else left, right.mT if self.turns_b else right
        start = 0 if clears else _read(core, op, c, m, n)
        if clears and biases:
            start = np.pad(core.read(op, biases[0]), (0, n - biases[0].shape[0]))
        values = reductions.product(core.ask, left, right, start, self.element, self.is_hf32)
        if _is_in_strips(c):
            _write_strips(core, op, target, values)
        elif type(c) is Ref:
            core.write(op, target, values)
        else:
            c = c.copy()
            c[..., :m, :n] = values
        return c


@handles("hivm.hir", "mmadL1 batchMmadL1")
def _multiply(op: Op, context: Context) -> Run:
    return _Product(op, context.core)


@handles("hivm.hir", "fixpipe")
def _from_strips(op: Op, context: Context) -> Run:
    core, relu, has_unit_flag = context.core, op.enum("pre_relu"), _has_unit_flag(op)
    quantizes = op.enum("pre_quant") not in ("", "NO_QUANT", "F322F16", "F322BF16")
    if "nz2nd" not in op.attributes or quantizes or relu not in ("", "NO_RELU", "NORMAL_RELU"):
        raise refusal("this mode of fixpipe")

    def run(source: Any, target: Any, *_: Any) -> Any:
        if 0 in target.shape:
            return target
        if has_unit_flag and core.chip.ordering:
            core.chip.ordering.order(core.first_pipe + M, core.first_pipe + FIX)
        written = _with_adjacent_columns(target)
        core.access(op, FIX, [_part(source, *target.shape[-2:])], [written])
        values = _read(core, op, source, *target.shape[-2:])
        result = core.deliver(op, written, np.maximum(values, 0) if relu == "NORMAL_RELU" else values)
        return target if type(target) is Ref else result

    return run
