"""Ops that read or write one element."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm.chip import Core
from fuzzer.backends.emulator.hivm.memory import Ref
from fuzzer.backends.emulator.hivm.numbers import DType, filled, scalar
from fuzzer.backends.emulator.hivm.ops.handlers import Context, Run, dtype, handles
from fuzzer.backends.emulator.hivm.ordering import READ, WRITE
from fuzzer.backends.emulator.mlir import Op
from fuzzer.dtypes import is_float


def _is_inside(indices: Sequence[int], shape: Sequence[int]) -> bool:
    if len(indices) == 1:
        return 0 <= indices[0] < shape[0]
    return min(indices, default=0) >= 0 and all(map(operator.lt, indices, shape))


class _Element:
    """A scalar load or store. A loop over one buffer is checked at its first element, until anything else happens."""

    def __init__(self, op: Op, core: Core, element: DType) -> None:
        self.op, self.core, self.chip, self.is_float = op, core, core.chip, is_float(element)
        self.checked: Ref | None = None
        self.epoch = -1

    def load(self, source: Ref, *indices: int) -> Any:
        view = source.view if source is self.checked and self.epoch == self.chip.epoch else None
        if view is not None and _is_inside(indices, source.shape):
            return view[indices] if self.is_float else view.item(indices)
        value = self.core.read(self.op, self._check(READ, source, indices))
        return value[()] if self.is_float else value.item()

    def store(self, value: Any, target: Ref, *indices: int) -> None:
        view = target.view if target is self.checked and self.epoch == self.chip.epoch else None
        if view is not None and _is_inside(indices, target.shape):
            view[indices] = value
        else:
            self.core.write(self.op, self._check(WRITE, target, indices), value)

    def _check(self, action: int, ref: Ref, indices: Sequence[int]) -> Ref:
        element, space = ref.element(indices), ref.buffer.space
        if action == WRITE or self.op.result.users:
            self.core.scalar_access(self.op, action, element, ref)
        if ref.view is None and not space.pointer and ref.low >= 0 and ref.high <= space.readable.end:
            ref.read(0)  # Keeps its view.
        self.checked, self.epoch = ref, self.chip.epoch
        return element


@handles("memref", "load")
def _load(op: Op, context: Context) -> Run:
    return _Element(op, context.core, dtype(op.result)).load


@handles("memref", "store")
def _store(op: Op, context: Context) -> Run:
    return _Element(op, context.core, dtype(op.operands[0])).store


@handles("tensor", "extract")
def _extract(op: Op, context: Context) -> Run:
    core, element, on_arrays = context.core, dtype(op.result), context.on_arrays

    def run(source: Any, *indices: Any) -> Any:
        values = core.read(op, source)
        if on_arrays:
            return values[tuple(np.clip(each, 0, size - 1) for each, size in zip(indices, values.shape, strict=True))]
        if _is_inside(indices, values.shape):
            return scalar(values[indices], element)
        return scalar(filled((), element, core.chip.launch.conditions.fill)[()], element)

    return run


@handles("tensor", "insert")
def _insert(op: Op, context: Context) -> Run:
    def run(value: Any, target: Any, *indices: int) -> Any:
        result = np.array(context.core.read(op, target))
        if _is_inside(indices, result.shape):
            result[indices] = value
        return result

    return run
