"""Ops that rearrange tensors and memrefs. Most only make a new view, which is copied if it must be dense."""

from dataclasses import replace

from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Lazy, Reg, View, shared
from fuzzer.backends.emulator.mlir import DYNAMIC, Op, Value
from fuzzer.backends.emulator.native.assembly import Word
from fuzzer.backends.emulator.runtime import control, reports
from fuzzer.cases.case import dense_strides


def _mixed(frame: Frame, op: Op) -> list[tuple[Word, ...]]:
    """The op's offsets, sizes and strides, each partly attribute and partly operands."""
    lists = []
    for name, group in zip(("offsets", "sizes", "strides"), op.groups()[-3:], strict=True):
        operands, static = iter(group), op.integers(f"static_{name}")
        lists.append(tuple(frame.word(next(operands)) if each == DYNAMIC else each for each in static))
    return lists


def flat_index(frame: Frame, view: View, indices: list[Word] | tuple[Word, ...]) -> Word:
    index = view.offset
    for position, stride in zip(indices, view.strides, strict=True):
        index = frame.code.add(index, frame.code.multiply(position, stride))
    return index


def _window(frame: Frame, op: Op, whole: View, shape: tuple[int, ...]) -> View:
    """The part of `whole` that a slicing op names, without the axes of size 1 that `shape` lacks."""
    offsets, sizes, steps = _mixed(frame, op)
    kept: list[int] = []
    for axis, declared in enumerate(op.integers("static_sizes")):
        if len(kept) < len(shape) and (declared != 1 or shape[len(kept)] == 1):
            kept.append(axis)
    return replace(
        whole,
        offset=flat_index(frame, whole, offsets),
        sizes=tuple(sizes[axis] for axis in kept),
        strides=tuple(frame.code.multiply(whole.strides[axis], steps[axis]) for axis in kept),
        owned=False,
    )


def _slice(frame: Frame, op: Op) -> View:
    return _window(frame, op, frame.view(op.operands[0]), op.result.type.shape)


def _subview(frame: Frame, op: Op) -> View:
    """Regular masks arrive as subviews of a tensor in memory."""
    whole, part, do = frame.view(op.operands[0]), _slice(frame, op), frame.do
    if whole.region is not None:
        for axis, (size, full) in enumerate(zip(part.sizes, whole.sizes, strict=False)):
            if isinstance(size, str):
                count = Reg(size, "i64")
                some = do.resize(do.compare("sgt", count, 0), "i64", signed=False)
                is_full = do.compare("sge", count, Reg(str(full), "i64"))
                frame.cover(f"mask {axis}", 3, do.select(is_full, control.FULL, some))
    return part


def _reinterpret(frame: Frame, op: Op) -> View:
    (offset,), sizes, strides = _mixed(frame, op)
    return replace(frame.view(op.operands[0]), offset=offset, sizes=sizes, strides=strides)


def _insert_slice(frame: Frame, op: Op) -> View:
    part, whole = op.operands[:2]
    result = frame.consume(whole, op)
    frame.assign(_window(frame, op, result, part.type.shape), frame.values[part])
    return result


def reshape(frame: Frame, op: Op) -> Item:
    source, shape = frame.values[op.operands[0]], op.result.type.shape
    if isinstance(source, Lazy):
        return replace(source, shape=shape)
    return replace(frame.densify(source), sizes=shape, strides=dense_strides(shape), owned=False)


def _broadcast(frame: Frame, op: Op) -> Item:
    item, shape = frame.values[op.operands[0]], op.result.type.shape
    if isinstance(item, Lazy) and item.depth == 0:
        return replace(item, shape=shape)
    source, added = frame.view(op.operands[0]), op.integers("dimensions")
    strides = iter(source.strides)
    spread = tuple(0 if axis in added else next(strides) for axis in range(len(shape)))
    return replace(source, sizes=shape, strides=spread, owned=False)


def transpose(frame: Frame, op: Op, order: list[int]) -> View:
    source = frame.view(op.operands[0])
    strides = tuple(source.strides[axis] for axis in order)
    return replace(source, sizes=op.result.type.shape, strides=strides, owned=False)


def checked_index(frame: Frame, view: View, index: Word, action: str) -> Lanes:
    """The place of one element of a scratch buffer. A bad index is reported, and sent to the slack behind it."""
    if isinstance(index, int) and 0 <= index < view.capacity:
        return Lanes(index, False)
    given = Reg(str(index), "i64")
    with frame.code.when(frame.do.compare("uge", given, view.capacity).text):
        frame.call(reports.report_scratch, frame.site(action), index)
        frame.store(view, Lanes(view.capacity, False), frame.poison(view.element))
    return Lanes(frame.do.intrinsic("umin", given, view.capacity).text, False)


def read_scratch(frame: Frame, view: View, indices: list[Value]) -> Reg:
    index = flat_index(frame, view, list(map(frame.word, indices)))
    return frame.load(view, checked_index(frame, view, index, "read"))


def write_scratch(frame: Frame, view: View, indices: list[Value], value: Reg) -> None:
    index = flat_index(frame, view, list(map(frame.word, indices)))
    frame.store(view, checked_index(frame, view, index, "write"), value)


def _extract(frame: Frame, op: Op) -> Reg:
    item = frame.values[op.operands[0]]
    if isinstance(item, Lazy) and (item.depth == 0 or not item.shape):
        return item.compute(Lanes(0, False))
    return read_scratch(frame, frame.view(op.operands[0]), op.operands[1:])


def _insert(frame: Frame, op: Op) -> View:
    result = frame.consume(op.operands[1], op)
    write_scratch(frame, result, op.operands[2:], frame.reg(op.operands[0]))
    return result


def _dimension(frame: Frame, op: Op) -> Reg:
    return Reg(str(frame.view(op.operands[0]).sizes[frame.known(op.operands[1])]), "index")


HANDLERS: dict[str, Handler] = {
    "memref.reinterpret_cast": _reinterpret,
    "memref.subview": _subview,
    **dict.fromkeys(("memref.cast", "tensor.cast"), lambda frame, op: shared(frame.values[op.operands[0]])),
    **dict.fromkeys(("memref.dim", "tensor.dim"), _dimension),
    "tensor.extract_slice": _slice,
    "tensor.insert_slice": _insert_slice,
    **dict.fromkeys(("tensor.reshape", "tensor.collapse_shape", "tensor.expand_shape"), reshape),
    "tensor.extract": _extract,
    "tensor.insert": _insert,
    "linalg.broadcast": _broadcast,
    "linalg.transpose": lambda frame, op: transpose(frame, op, op.integers("permutation")),
}
