"""Ops that make tiles, or rearrange their elements."""

from dataclasses import replace

from fuzzer.backends.emulator.lowering import elementwise, externals, shapes
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Lazy, Reg, View, repeated
from fuzzer.backends.emulator.mlir import Op


def _range(frame: Frame, op: Op) -> Item:
    do, shape = frame.do, op.result.type.shape

    def number(lanes: Lanes) -> Reg:
        return do.binary("add", do.resize(elementwise.coordinate(frame, shape, lanes, 0), "i32"), op.integer("start"))

    return Lazy("i32", shape, number)


def _broadcast(frame: Frame, op: Op) -> Item:
    item, shape = frame.values[op.operands[0]], op.result.type.shape
    if isinstance(item, Lazy) and item.depth == 0:
        return replace(item, shape=shape)
    source = frame.view(op.operands[0])
    strides = tuple(0 if size == 1 else stride for size, stride in zip(source.sizes, source.strides, strict=True))
    return replace(source, sizes=shape, strides=strides, owned=False)


def _concatenate(frame: Frame, op: Op) -> View:
    """`cat` along the first axis, and `join` along a new last one."""
    result = frame.allocate(op.result.type.element, op.result.type.shape)
    for number, part in enumerate(op.operands):
        offset, strides = (
            (number, result.strides[:-1]) if op.name == "tt.join" else (number * part.type.count, result.strides)
        )
        window = replace(result, offset=offset, sizes=part.type.shape, strides=strides)
        frame.assign(window, frame.dense(part))
    return result


def _split(frame: Frame, op: Op) -> list[Item]:
    source = frame.dense(op.operands[0])
    if op.result.type.kind == "scalar":
        return [frame.load(source, Lanes(half, False)) for half in (0, 1)]
    sizes, strides = source.sizes[:-1], source.strides[:-1]
    return [replace(source, offset=half, sizes=sizes, strides=strides, owned=False) for half in (0, 1)]


def _first(frame: Frame, op: Op) -> Reg:
    return frame.lazy(frame.values[op.operands[0]]).compute(Lanes(0, False))


def _sort(frame: Frame, op: Op) -> Item:
    return externals.sort(frame, op, op.integer("dim"), bool(op.find("descending", "(true)")))


HANDLERS: dict[str, Handler] = {
    "tt.make_range": _range,
    "tt.splat": lambda frame, op: repeated(frame.reg(op.operands[0]), op.result.type.shape),
    "tt.unsplat": _first,
    **dict.fromkeys(("tt.expand_dims", "tt.reshape"), shapes.reshape),
    "tt.broadcast": _broadcast,
    "tt.trans": lambda frame, op: shapes.transpose(frame, op, op.integers("order")),
    **dict.fromkeys(("tt.cat", "tt.join"), _concatenate),
    "tt.split": _split,
    "tt.gather": lambda frame, op: externals.gather(frame, op, op.integer("axis")),
    "tt.histogram": externals.histogram,
    **dict.fromkeys(("tt.sort", "ascend.sort"), _sort),
    **dict.fromkeys(("tt.flip", "ascend.flip"), lambda frame, op: externals.flip(frame, op, op.integer("dim"))),
}
