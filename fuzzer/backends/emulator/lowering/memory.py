"""Loads, stores and atomics: all that passes between a kernel's tensors in memory and its scratch."""

from contextlib import ExitStack
from dataclasses import replace

from fuzzer.backends.emulator.lowering import elementwise, shapes
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Reg, View, byte_size
from fuzzer.backends.emulator.mlir import Op, Value
from fuzzer.backends.emulator.native.assembly import Word
from fuzzer.backends.emulator.runtime import control
from fuzzer.backends.emulator.runtime.records import ACQUIRE, ATOMIC, BY_ADDRESS, LOCAL, PEEK, READ, SURVEY, WRITE
from fuzzer.errors import Unsupported


def _allocate(frame: Frame, op: Op) -> View:
    view = frame.allocate(op.result.type.element, op.result.type.shape)
    frame.assign(view, frame.poison(view.element))
    return replace(view, owned=False)


def _move(frame: Frame, source: View, target: View, read_mode: int = READ) -> None:
    if target.region is None:
        frame.transfer(LOCAL if source.region is None else read_mode, target, source)
    elif source.region is None:
        frame.transfer(WRITE, source, target, "write")
    else:
        raise Unsupported("the emulator cannot copy from one tensor in memory straight to another")


def _copy(frame: Frame, op: Op) -> None:
    mode = ACQUIRE if _gives_atomic_result(op) else PEEK if _masking_select(op) else READ
    frame.compiled.synchronises |= mode == ACQUIRE
    _move(frame, frame.view(op.operands[0]), frame.view(op.operands[1]), mode)


def _materialize(frame: Frame, op: Op) -> None:
    _move(frame, frame.view(op.operands[0]), frame.view(op.operands[1]))


def _gives_atomic_result(copy: Op) -> bool:
    """The front end fetches an atomic's old values with a plain copy beside it."""
    return any(op.stack == copy.stack and op.has("GenericAtomicRMW") for op in copy.block.ops)


def _masking_select(copy: Op) -> Op | None:
    """A load with an irregular mask reads every lane and then selects. Only the selected lanes can race."""
    for user in copy.operands[1].users:
        if user.name == "bufferization.to_tensor" and len(user.result.users) == 1:
            select = user.result.users[0]
            is_mask = select.name == "arith.select" and select.operands[0].type.kind == "tensor"
            if is_mask and select.stack == copy.stack and select.operands[1] is user.result:
                return select
    return None


def _select(frame: Frame, op: Op) -> list[Item]:
    condition = op.operands[0]
    if condition.type.kind == "tensor":
        mask = frame.dense(condition)
        frame.cover("select", 3, frame.call(control.mask_shape, mask.base, mask.count))
        for copy in op.block.ops:
            if copy.name == "memref.copy" and copy.stack == op.stack and _masking_select(copy) is op:
                frame.transfer(SURVEY, mask, frame.view(copy.operands[0]))
        operands = [mask, *(frame.values[each] for each in op.operands[1:])]
        return [elementwise.mapped(frame, op.result.type, operands, lambda regs, lanes: frame.do.select(*regs))]
    frame.cover("choice", 2, frame.reg(condition))
    if op.result.type.kind != "memref":
        return elementwise.arithmetic(frame, op)
    return [_select_view(frame, frame.reg(condition), frame.view(op.operands[1]), frame.view(op.operands[2]))]


def _select_view(frame: Frame, condition: Reg, first: View, second: View) -> View:
    if first.region is None or second.region is None:
        raise Unsupported("the emulator cannot choose between scratch buffers at run time")

    def either(one: Word, other: Word) -> Word:
        return one if one == other else frame.code.value(f"select {condition}, i64 {one}, i64 {other}")

    origins: set[int] = set()
    frame.flows += [(origins, first.origins), (origins, second.origins)]
    sizes, strides = tuple(map(either, first.sizes, second.sizes)), tuple(map(either, first.strides, second.strides))
    base, offset = either(first.base, second.base), either(first.offset, second.offset)
    return View(first.element, base, offset, sizes, strides, either(first.region, second.region), origins)


def _to_tensor(frame: Frame, op: Op) -> View:
    source = frame.view(op.operands[0])
    if source.region is None:
        return replace(source, element=op.result.type.element)
    target = frame.allocate(op.result.type.element, op.result.type.shape)
    _move(frame, source, target)
    return target


def _element_of(frame: Frame, view: View, indices: list[Value]) -> View:
    offset = shapes.flat_index(frame, view, list(map(frame.word, indices)))
    return replace(view, offset=offset, sizes=(), strides=())


def _load(frame: Frame, op: Op) -> Reg:
    view, indices = frame.view(op.operands[0]), op.operands[1:]
    if view.region is None:
        return shapes.read_scratch(frame, view, indices)
    cell = frame.allocate(view.element, ())
    _move(frame, _element_of(frame, view, indices), cell)
    return frame.load(cell, Lanes(0, False))


def _store(frame: Frame, op: Op) -> None:
    value, view, indices = frame.reg(op.operands[0]), frame.view(op.operands[1]), op.operands[2:]
    if view.region is None:
        shapes.write_scratch(frame, view, indices, value)
    else:
        _move(frame, frame.duplicate(value), _element_of(frame, view, indices))


def _generic(frame: Frame, op: Op) -> Item | None:
    if op.results:
        return elementwise.structured(frame, op)
    target, *operands, _ = map(frame.view, op.operands)
    if not op.has("GenericAtomicRMW") or target.region is None:
        raise Unsupported("the emulator cannot lower linalg.generic on memrefs, other than an atomic")
    # Lanes that may share an address must take turns; those of a row with a known stride cannot share one.
    by_rows = bool(target.strides) and isinstance(target.strides[-1], int) and target.strides[-1] != 0
    outer = len(target.sizes) - by_rows
    with ExitStack() as loops:
        indices: list[Word] = [
            loops.enter_context(frame.code.loop(_bounded(frame, size, operands[0]))).index
            for size in target.sizes[:outer]
        ]
        rows = [
            replace(
                view,
                offset=shapes.flat_index(frame, view, indices + [0] * by_rows),
                sizes=target.sizes[outer:],
                strides=view.strides[outer:],
            )
            for view in (target, *operands)
        ]
        _update(frame, op, rows)
    return None


def _bounded(frame: Frame, size: Word, operand: View) -> Word:
    """A size that a miscompile cannot make endless. One past the operand's own is enough for a report."""
    if isinstance(size, int):
        return min(size, operand.capacity + 1)
    return frame.do.intrinsic("smin", Reg(size, "i64"), operand.capacity + 1).text


def _update(frame: Frame, op: Op, rows: list[View]) -> None:
    """Applies an atomic's body to one row of its target, which comes first."""
    target = rows[0]
    shape = [rows[1].capacity] * len(target.sizes)
    buffers = [frame.allocate(row.element, shape) for row in rows]
    for row, buffer in zip(rows, buffers, strict=True):
        frame.transfer(LOCAL if row.region is None else PEEK, buffer, row, "atomic")
    with frame.sweep(_bounded(frame, target.sizes[0], rows[1]) if shape else 1) as lanes:
        values = [frame.load(buffer, lanes) for buffer in buffers]
        frame.store(buffers[0], lanes, elementwise.run_body(frame, op.body, [*values, values[0]])[0])
    frame.transfer(ATOMIC, buffers[0], target, "atomic")


def _from_address(frame: Frame, op: Op) -> View:
    element, compiled = op.result.type.element, frame.compiled
    compiled.cast_size = min(compiled.cast_size, byte_size(element))
    compiled.makes_pointers = True
    return View(element, frame.word(op.operands[0]), 0, (1,), (1,), BY_ADDRESS, {BY_ADDRESS})


def _retype(frame: Frame, op: Op) -> View:
    """A pointer cast to another type."""
    source, kind = frame.values[op.operands[0]], op.result.type
    if not isinstance(source, View) or source.region is None or kind.kind != "memref":
        raise Unsupported(f"the emulator lowers {op.name} only between pointers")
    frame.compiled.cast_size = min(frame.compiled.cast_size, byte_size(kind.element))
    return replace(source, element=kind.element)


def _bitcast(frame: Frame, op: Op) -> Item | list[Item]:
    return _retype(frame, op) if op.result.type.kind == "memref" else elementwise.arithmetic(frame, op)


HANDLERS: dict[str, Handler] = {
    "memref.alloc": _allocate,
    "memref.copy": _copy,
    "memref.load": _load,
    "memref.store": _store,
    "memref.extract_aligned_pointer_as_index": lambda frame, op: Reg(str(frame.view(op.operands[0]).base), "index"),
    "hivm.hir.pointer_cast": _from_address,
    "bufferization.to_tensor": _to_tensor,
    "bufferization.to_memref": lambda frame, op: replace(frame.dense(op.operands[0]), owned=False),
    "bufferization.materialize_in_destination": _materialize,
    "linalg.generic": _generic,
    "arith.select": _select,
    "arith.bitcast": _bitcast,
    "builtin.unrealized_conversion_cast": _retype,
}
