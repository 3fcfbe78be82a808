"""Loads, stores and atomics. A lane that its mask discards touches no memory."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from fuzzer.backends.emulator.lowering import elementwise
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.numbers import Arithmetic, constant
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Reg, View, bit_width, byte_size, repeated
from fuzzer.backends.emulator.mlir import Op, Type
from fuzzer.backends.emulator.native.assembly import Word
from fuzzer.backends.emulator.runtime import control, races
from fuzzer.backends.emulator.runtime.lanes import HALF_TAG, TAG_SHIFT, transfer_lanes
from fuzzer.backends.emulator.runtime.records import ACQUIRE, ATOMIC, PEEK, READ, WRITE, Axis, Move
from fuzzer.backends.interpreter.lowering import blocks
from fuzzer.backends.interpreter.reading import is_pointer, pointee, tile_of

Update = Callable[..., Reg]  # (arithmetic, old value, operands...) -> new value


def _compare_and_swap(do: Arithmetic, old: Reg, expected: Reg, new: Reg) -> Reg:
    bits = [do.cast("bitcast", each, f"i{bit_width(old.element)}") for each in (old, expected)]
    return do.select(do.compare("eq", *bits), new, old)


def _instruction(name: str) -> Update:
    return lambda do, old, new: do.binary(name, old, new)


def _intrinsic(name: str) -> Update:
    return lambda do, old, new: do.intrinsic(name, old, new)


# In the order of Triton's `RMWOp`, which starts at 1.
_UPDATES: list[Update] = [
    *map(_instruction, ("and", "or", "xor", "add")),
    lambda do, old, new: do.round_to(do.binary("fadd", do.widen(old), do.widen(new)), old.element),
    *map(_intrinsic, ("smax", "smin", "umax", "umin")),
    lambda do, old, new: new,
]
# For triton-ascend, which gives `max` and `min` floats where upstream gives them their bits.
_FLOAT_UPDATES = {6: "maximum", 7: "minimum"}


@dataclass
class _Access:
    """The lanes of one op."""

    frame: Frame
    pointers: View
    mask: View | None

    @classmethod
    def of(cls, frame: Frame, pointers: Item, mask: Item | None) -> "_Access":
        dense = frame.densify(mask) if mask else None
        if dense:
            frame.cover("mask", 3, frame.call(control.mask_shape, dense.base, dense.count))
        return cls(frame, frame.densify(pointers), dense)

    def move(self, mode: int, action: str, values: View, lane: Word | None = None) -> None:
        """Between memory and the same lanes of `values`: all of them, or only this one."""
        frame, origins = self.frame, self.frame.touched[self.frame.op]
        fields = {"mode": mode, "site": frame.site(action, "", origins), "size": byte_size(values.element)}
        words = [fields.get(name, 0) for name in (*Move.__annotations__, *Axis.__annotations__)]
        table = f"ptrtoint (ptr {frame.code.module.table(words)} to i64)"
        lanes = (0, self.pointers.count) if lane is None else (lane, frame.code.add(lane, 1))
        frame.call(transfer_lanes, table, values.base, self.pointers.base, self.mask.base if self.mask else 0, *lanes)
        frame.compiled.synchronises |= mode == ACQUIRE
        if mode >= WRITE:
            frame.flows.append((frame.written, origins))


def _as_result(frame: Frame, kind: Type, values: View) -> Item:
    return frame.load(values, Lanes(0, False)) if kind.kind == "scalar" else values


def _read(frame: Frame, op: Op, pointers: Item, mask: Item | None, other: Item | None) -> Item:
    kind = op.result.type
    access, values = _Access.of(frame, pointers, mask), frame.allocate(kind.element, kind.shape)
    if mask:
        unspecified = frame.poison(kind.element) if frame.pads_with_poison else constant(0, kind.element)
        frame.assign(values, other or repeated(unspecified, kind.shape))
    # A kernel may wait for a flag with a volatile load.
    access.move(ACQUIRE if op.find("isVolatile", "(true)") else READ, "read", values)
    return _as_result(frame, kind, values)


def _load(frame: Frame, op: Op) -> Item:
    if op.name != "tt.load" or tile_of(op.operands[0]):
        return _read(frame, op, *blocks.lanes(frame, op))
    pointers, mask, other = (frame.values[group[0]] if group else None for group in op.groups())
    assert pointers
    return _read(frame, op, pointers, mask, other)


def _store(frame: Frame, op: Op) -> None:
    pointers, values, *masks = (frame.values[each] for each in op.operands)
    mask = next(iter(masks), None)
    if tile_of(op.operands[0]):
        pointers, mask, _ = blocks.lanes(frame, op)
    if is_pointer(op.operands[1]):
        values = _without_tags(frame, op.operands[1].type, values)
    _Access.of(frame, pointers, mask).move(WRITE, "write", frame.densify(values))


def _atomic(frame: Frame, op: Op) -> Item:
    """Lane by lane, since several may have one address."""
    pointers, *operands = (frame.values[each] for each in op.operands)
    update: Update = _compare_and_swap
    mask, kind = None, op.result.type
    if op.name == "tt.atomic_rmw":
        number, mask = op.integer("atomic_rmw_op"), operands.pop() if len(operands) > 1 else None
        update = _UPDATES[number - 1]
        if kind.element[0] != "i" and number in _FLOAT_UPDATES:
            update = functools.partial(_float_extreme, _FLOAT_UPDATES[number])
    access, given = _Access.of(frame, pointers, mask), list(map(frame.densify, operands))
    old = frame.duplicate(repeated(constant(0, kind.element), kind.shape))
    new = frame.allocate(kind.element, kind.shape)
    with frame.code.loop(kind.count) as each:
        lane = Lanes(each.index, False)
        access.move(ACQUIRE if op.result.users else PEEK, "atomic", old, each.index)
        frame.store(new, lane, update(frame.do, *(frame.load(view, lane) for view in (old, *given))))
        access.move(ATOMIC, "atomic", new, each.index)
    frame.call(races.release)
    return _as_result(frame, kind, old)


def _float_extreme(name: str, do: Arithmetic, old: Reg, new: Reg) -> Reg:
    return do.round_to(do.intrinsic(name, do.widen(old), do.widen(new)), old.element)


def _add(frame: Frame, op: Op) -> Item:
    size = byte_size(pointee(op.result))
    return elementwise.applied(frame, op, lambda pointer, offset: blocks.moved(frame.do, pointer, offset, size))


def _without_tags(frame: Frame, kind: Type, pointers: Item) -> Item:
    def address(regs: list[Reg], lanes: Lanes) -> Reg:
        do = frame.do
        return do.binary("sub", regs[0], do.binary("and", do.binary("add", regs[0], HALF_TAG), -1 << TAG_SHIFT))

    mapped = elementwise.mapped(frame, kind, [pointers], address)
    return mapped.compute(Lanes(0, False)) if kind.kind == "scalar" else mapped


def _cast(frame: Frame, op: Op) -> Item:
    source, compiled = op.operands[0], frame.compiled
    if is_pointer(op.result):
        size = byte_size(pointee(op.result))
        if not is_pointer(source) or size != byte_size(pointee(source)):
            compiled.cast_size = min(compiled.cast_size, size)
    return elementwise.applied(frame, op, lambda value: frame.do.cast("bitcast", value, op.result.type.element))


_ACCESSES: dict[str, Handler] = {
    **dict.fromkeys(("tt.load", "tt.descriptor_load", *blocks.INDEX_SELECTS), _load),
    **dict.fromkeys(("tt.store", "tt.descriptor_store"), _store),
    **dict.fromkeys(("tt.atomic_rmw", "tt.atomic_cas"), _atomic),
}
NAMES = frozenset(_ACCESSES)
HANDLERS: dict[str, Handler] = {
    **_ACCESSES,
    **dict.fromkeys(("tt.bitcast", "tt.int_to_ptr"), _cast),
    "tt.addptr": _add,
    "tt.ptr_to_int": lambda frame, op: _without_tags(frame, op.result.type, frame.values[op.operands[0]]),
}
