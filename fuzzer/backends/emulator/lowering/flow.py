"""Loops, branches and calls, with the coverage that they give and the checks that end an endless loop."""

import graphlib
from collections.abc import Sequence
from dataclasses import replace

from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.steering import Steering
from fuzzer.backends.emulator.lowering.values import Item, Lazy, Reg, View, bit_width, register_type
from fuzzer.backends.emulator.lowering.watch import Watch
from fuzzer.backends.emulator.mlir import Block, Op, Type, Value
from fuzzer.backends.emulator.native.assembly import Word
from fuzzer.backends.emulator.runtime.records import BY_ADDRESS
from fuzzer.errors import Unsupported


class _Slot:
    """Carries one value from block to block: a tensor in a buffer, and anything else in variables."""

    def __init__(self, frame: Frame, kind: Type, buffer: View | None = None) -> None:
        self.frame, self.type = frame, kind
        self.buffer = buffer or (frame.allocate(kind.element, kind.shape) if kind.kind == "tensor" else None)
        self.origins: set[int] = set()
        # A memref is its base, offset and region, then its sizes and strides.
        kinds = {"scalar": [register_type(kind.element)], "memref": ["i64"] * (3 + 2 * len(kind.shape)), "tensor": []}
        self.variables = [(each, frame.code.variable(each)) for each in kinds[kind.kind]]

    def write(self, item: Item) -> None:
        words: list[Word] = []
        if isinstance(item, Reg):
            words = [item.text]
        elif self.buffer:
            if item != self.buffer:
                self.frame.assign(self.buffer, item)
        elif isinstance(item, View) and item.region is not None:
            words = [item.base, item.offset, item.region, *item.sizes, *item.strides]
            self.origins |= item.origins
            self.frame.flows.append((self.origins, item.origins))
        else:
            raise Unsupported("the emulator cannot carry a scratch memref through a loop or branch")
        for (kind, variable), word in zip(self.variables, words, strict=True):
            self.frame.code.do(f"store {kind} {word}, ptr {variable}")

    def contents(self) -> list[Reg | View]:
        """Its buffer, or its variables as integers."""
        if self.buffer:
            return [self.frame.densify(self.buffer)]
        kind = f"i{bit_width(self.type.element)}" if self.type.kind == "scalar" else "i64"
        return [Reg(self.frame.code.value(f"load {kind}, ptr {variable}"), kind) for _, variable in self.variables]

    def read(self) -> Item:
        if self.buffer:
            return self.buffer
        words = [self.frame.code.value(f"load {kind}, ptr {variable}") for kind, variable in self.variables]
        if self.type.kind == "scalar":
            return Reg(words[0], self.type.element)
        base, offset, region, *axes = words
        sizes = tuple(word if size < 0 else size for size, word in zip(self.type.shape, axes, strict=False))
        return View(self.type.element, base, offset, sizes, tuple(axes[len(sizes) :]), region, self.origins)


def _slots(frame: Frame, values: Sequence[Value]) -> list[_Slot]:
    return [_Slot(frame, value.type) for value in values]


def _filled_slots(frame: Frame, op: Op, values: Sequence[Value]) -> list[_Slot]:
    slots = []
    for value in values:
        slot = _Slot(frame, value.type, frame.consume(value, op) if value.type.kind == "tensor" else None)
        slot.write(slot.buffer or frame.values[value])
        slots.append(slot)
    return slots


def _pass_on(frame: Frame, slots: list[_Slot], values: Sequence[Value]) -> None:
    """Writes all slots as if at once: a new value may be made from the old value of any of them."""
    bases = {slot.buffer.base for slot in slots if slot.buffer}
    items = [frame.values[value] for value in values]
    for number, (slot, item) in enumerate(zip(slots, items, strict=True)):
        if isinstance(item, View) and slot.buffer and replace(item, owned=True) == slot.buffer:
            items[number] = slot.buffer
        elif (isinstance(item, Lazy) and item.depth and len(bases) > 1) or (
            isinstance(item, View) and item.base in bases
        ):
            items[number] = frame.duplicate(item)
    for slot, item in zip(slots, items, strict=True):
        slot.write(item)


def _read(slots: list[_Slot]) -> list[Item]:
    return [slot.read() for slot in slots]


def _for(frame: Frame, op: Op) -> list[Item]:
    code, do = frame.code, frame.do
    _, end, step = map(frame.reg, op.operands[:3])
    counter, *slots = _filled_slots(frame, op, [op.operands[0], *op.operands[3:]])
    watch = Watch(frame, op, gaps=1, is_counted=True)
    head, after = code.fresh(), code.fresh()
    code.enter(head)
    index = Reg(code.value(f"load {end.kind}, ptr {counter.variables[0][1]}"), end.element)
    code.continue_if(do.compare("slt", index, end).text, after)
    watch.note_gap(0, index, end)
    with watch.trip():
        _pass_on(frame, slots, frame.lower(op.body, [index, *_read(slots)]).operands)
    counter.write(do.binary("add", index, step))
    code.jump(head)
    code.start(after)
    watch.finish()
    return _read(slots)


def _while(frame: Frame, op: Op) -> list[Item]:
    code = frame.code
    slots, results = _filled_slots(frame, op, op.operands), _slots(frame, op.results)
    # Any comparison may be the one that ends it: the condition can join several, or be a flag that the body sets.
    tests = [each for region in op.regions for each in region[0].ops if _compares_scalars(each)]
    watch, first_flow = Watch(frame, op, len(tests), Steering(frame, op).is_counted), len(frame.flows)
    head, after = code.fresh(), code.fresh()
    code.enter(head)
    with watch.trip():
        condition, *passed = frame.lower(op.body, _read(slots)).operands
        _pass_on(frame, results, passed)
        code.continue_if(frame.reg(condition).text, after)
        _pass_on(frame, slots, frame.lower(op.regions[1][0], _read(results)).operands)
        for number, test in enumerate(tests):
            watch.note_gap(number, *map(frame.reg, test.operands))
        steering = Steering(frame, op)  # Again, now that it is known where the pointers lead.
        stores = [regions or {BY_ADDRESS} for to, regions in frame.flows[first_flow:] if to is frame.written]
        state = [item for number in steering.slots for item in slots[number].contents()]
        watch.stop_if_repeating(state, steering.regions, set().union(*stores))
    code.jump(head)
    code.start(after)
    watch.finish()
    return _read(results)


def _compares_scalars(op: Op) -> bool:
    return op.name in ("arith.cmpi", "arith.cmpf") and op.result.type.kind == "scalar"


def _if(frame: Frame, op: Op) -> list[Item]:
    code, condition = frame.code, frame.reg(op.operands[0])
    slots, otherwise, after = _slots(frame, op.results), code.fresh(), code.fresh()
    frame.cover("branch", 2, condition)
    code.continue_if(condition.text, otherwise)
    for region, following in zip(op.regions, (otherwise, after), strict=True):
        if region:
            _pass_on(frame, slots, frame.lower(region[0]).operands)
        code.jump(after)
        code.start(following)
    return _read(slots)


def inline(frame: Frame, function: Op, arguments: Sequence[Item], results: Sequence[Value] = ()) -> list[Item]:
    """Lowers a function where it is called. An early `return` gives it several blocks."""
    code, blocks = frame.code, function.regions[0]
    returned, after = _slots(frame, results), code.fresh()
    targets = {block.label: (code.fresh(), _slots(frame, block.arguments)) for block in blocks[1:]}

    def go(label: str, values: Sequence[Value]) -> None:
        _pass_on(frame, targets[label][1], values)
        code.jump(targets[label][0])

    for block in _in_order_of_flow(blocks):
        if block is not blocks[0]:
            code.start(targets[block.label][0])
        frame.op = last = frame.lower(block, arguments if block is blocks[0] else _read(targets[block.label][1]))
        if last.name == "cf.cond_br":
            (condition,), taken, not_taken = last.groups()
            otherwise = code.fresh()
            frame.cover("branch", 2, frame.reg(condition))
            code.continue_if(frame.reg(condition).text, otherwise)
            go(last.successors[0], taken)
            code.start(otherwise)
            go(last.successors[1], not_taken)
        elif last.name == "cf.br":
            go(last.successors[0], last.operands)
        elif last.name in ("func.return", "tt.return"):
            _pass_on(frame, returned, last.operands)
            code.jump(after)
        else:
            raise Unsupported(f"the emulator cannot lower {last.name}")
    code.start(after)
    return _read(returned)


def _in_order_of_flow(blocks: list[Block]) -> list[Block]:
    """Each block after all that lead to it. Triton's loops are ops, so a cycle here would escape the watch on them."""
    by_label = {block.label: block for block in blocks}
    sorter: graphlib.TopologicalSorter[Block] = graphlib.TopologicalSorter({blocks[0]: ()})
    for block in blocks:
        for label in filter(None, block.ops[-1].successors):
            sorter.add(by_label[label], block)
    return list(sorter.static_order())


def _barrier(frame: Frame, op: Op) -> None:
    frame.compiled.has_barrier = True


HANDLERS: dict[str, Handler] = {"hivm.hir.sync_block": _barrier, "scf.for": _for, "scf.while": _while, "scf.if": _if}
