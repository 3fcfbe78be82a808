"""Accesses that compute their own lanes: block pointers, descriptors and triton-ascend's `index_select_simd`."""

import functools
import math
from collections.abc import Callable, Sequence

from fuzzer.backends.emulator.lowering import elementwise
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.numbers import Arithmetic, constant
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Lazy, Reg, View, byte_size, repeated
from fuzzer.backends.emulator.mlir import Op, Type
from fuzzer.backends.emulator.runtime.lanes import FARTHEST
from fuzzer.backends.interpreter.reading import AXES, BASE, PADDING, pointee, tile_of

INDEX_SELECTS = ("tt.index_select_simd", "ascend.index_select_simd")
PAD_ZERO, PAD_NAN = 1, 2  # As in Triton's `PaddingOption`.


def moved(do: Arithmetic, pointer: Reg, offset: Reg, size: int) -> Reg:
    """A pointer that goes very far stays within reach of its tag."""
    distance = do.binary("mul", do.resize(offset, "i64"), size)
    if offset.element == "i64":
        distance = do.intrinsic("smin", do.intrinsic("smax", distance, -FARTHEST), FARTHEST)
    return do.binary("add", pointer, distance)


def row(frame: Frame, kind: Type, words: Sequence[Reg]) -> Item:
    """A block pointer or a descriptor, whose offsets are 0."""
    wide = [frame.do.resize(each, "i64") for each in words]
    return elementwise.gathered(frame, kind, wide + [constant(0, "i64")] * (kind.count - len(wide)))


def _words(frame: Frame, op: Op) -> list[Reg]:
    block = frame.dense(op.operands[0])
    return [frame.load(block, Lanes(index, False)) for index in range(block.count)]


def _make(frame: Frame, op: Op) -> Item:
    base, *axes = map(frame.reg, op.operands)
    padding = constant(int(op.find("padding", r"(\d+)") or PAD_ZERO), "i64")
    return row(frame, op.result.type, [base, padding, *axes])


def _advance(frame: Frame, op: Op) -> Item:
    do, words, steps = frame.do, _words(frame, op), op.operands[1:]
    kept, offsets = words[: -len(steps)], words[-len(steps) :]
    pairs = zip(offsets, map(frame.reg, steps), strict=True)
    return row(frame, op.result.type, kept + [do.binary("add", old, do.resize(step, "i64")) for old, step in pairs])


def lanes(frame: Frame, op: Op) -> tuple[Item, Item | None, Item | None]:
    """The op's pointers, its mask, and what a load gives where the mask is false."""
    if op.name in INDEX_SELECTS:
        return _selected(frame, op)
    do, tile, words = frame.do, tile_of(op.operands[0]), _words(frame, op)
    assert tile
    rank = len(tile.shape)
    shape, strides, offsets = (words[AXES + part * rank :][:rank] for part in range(3))
    checked, padding = op.integers("boundaryCheck"), op.find("padding", r"(\d+)")
    is_nan = constant(padding == str(PAD_NAN), "i1")
    if is_descriptor := op.name.startswith("tt.descriptor"):
        offsets = [do.resize(frame.reg(each), "i64") for each in op.operands[-rank:]]
        checked, is_nan = list(range(rank)), do.compare("eq", words[PADDING], PAD_NAN)

    def position(at: Lanes, axis: int) -> Reg:
        return do.binary("add", elementwise.coordinate(frame, tile.shape, at, axis), offsets[axis])

    pointers, mask = _strided(frame, op, tile.shape, words[BASE], position, strides, {at: shape[at] for at in checked})
    fill = constant(0, tile.element)
    if tile.element in ("f16", "bf16", "f32", "f64"):
        fill = do.select(is_nan, math.nan, fill)
    return pointers, mask, repeated(fill, tile.shape) if padding or is_descriptor else None


def _selected(frame: Frame, op: Op) -> tuple[Item, Item | None, None]:
    """It reads a dense tensor at the given indices along one axis. On the others it stops at the tensor's end."""
    do, shape, chosen = frame.do, op.result.type.shape, op.integer("dim")
    numbers = [do.resize(frame.reg(each), "i64") for each in op.operands[2:]]
    lengths, starts = numbers[: len(shape)], numbers[len(shape) :]
    strides = [constant(1, "i64")]
    for length in reversed(lengths[1:]):
        strides.insert(0, do.binary("mul", strides[0], length))
    given, spread = frame.dense(op.operands[1]), tuple(int(axis == chosen) for axis in range(len(shape)))
    indices = frame.lazy(View(given.element, given.base, 0, shape, spread, capacity=given.capacity))

    def position(at: Lanes, axis: int) -> Reg:
        if axis == chosen:
            return do.resize(indices.compute(at), "i64")
        return do.binary("add", elementwise.coordinate(frame, shape, at, axis), starts[axis])

    limits = {axis: length for axis, length in enumerate(lengths) if axis != chosen}
    return *_strided(frame, op, shape, frame.reg(op.operands[0]), position, strides, limits), None


def _strided(
    frame: Frame,
    op: Op,
    shape: tuple[int, ...],
    base: Reg,
    position: Callable[[Lanes, int], Reg],
    strides: list[Reg],
    limits: dict[int, Reg],
) -> tuple[Item, Item | None]:
    do, size = frame.do, byte_size(pointee(op.operands[0]))

    def pointer(at: Lanes) -> Reg:
        terms = [do.binary("mul", position(at, axis), stride) for axis, stride in enumerate(strides)]
        return moved(
            do, base, functools.reduce(functools.partial(do.binary, "add"), terms)._replace(element="i64"), size
        )

    def is_inside(at: Lanes) -> Reg:
        places = [(position(at, axis), limit) for axis, limit in limits.items()]
        tests = [
            test for place, limit in places for test in (do.compare("sge", place, 0), do.compare("slt", place, limit))
        ]
        return functools.reduce(functools.partial(do.binary, "and"), tests)

    return Lazy("i64", shape, pointer), Lazy("i1", shape, is_inside) if limits else None


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("tt.make_tensor_ptr", "tt.make_tensor_descriptor"), _make),
    "tt.advance": _advance,
}
