"""Makes one function of a kernel and all that it calls, without the ops whose results nothing uses."""

from collections.abc import Mapping
from dataclasses import replace

from fuzzer.backends.emulator.mlir import Block, Location, Op, Value
from fuzzer.errors import Unsupported

# Holds the blocks of a function that returns early.
INLINED = "inlined"
_TERMINATORS = ("tt.return", "cf.br", "cf.cond_br")


def flatten(kernel: Op, functions: Mapping[str, Op]) -> Op:
    flat = _Copier(functions, ()).op(kernel, Block())
    _hoist_constants(flat.body)
    _drop_unused(flat, set())
    for op in flat.walk():
        for operand in op.operands:
            operand.users.append(op)
    return flat


class _Copier:
    """For one call of a function."""

    def __init__(self, functions: Mapping[str, Op], callers: tuple[Location, ...]) -> None:
        self._functions, self._callers = functions, callers
        self.values: dict[Value, Value] = {}

    def op(self, op: Op, block: Block) -> Op:
        operands = [self.values[each] for each in op.operands]
        copy = replace(op, block=block, operands=operands, stack=op.stack + self._callers)
        copy.regions = [self.region(region) for region in op.regions]
        copy.results = self._new(op.results, block, copy)
        block.ops.append(copy)
        return copy

    def region(self, blocks: list[Block]) -> list[Block]:
        pairs = [(block, Block(block.label)) for block in _reachable(blocks)]
        for block, copy in pairs:
            copy.arguments = self._new([each for each in block.arguments if each not in self.values], copy, None)
        for block, copy in pairs:
            self.fill(copy, _up_to_terminator(block))
        return [copy for _, copy in pairs]

    def fill(self, block: Block, ops: list[Op]) -> None:
        for op in ops:
            if op.name == "tt.call":
                self._call(op, block)
            else:
                self.op(op, block)

    def _call(self, call: Op, block: Block) -> None:
        function = self._functions[call.string("callee")]
        if not function.regions[0]:
            raise Unsupported(f"the interpreter has no implementation of {call.string('callee')}")
        callee = _Copier(self._functions, call.stack + self._callers)
        callee.values.update(zip(function.body.arguments, map(self.values.__getitem__, call.operands), strict=True))
        *ops, last = _up_to_terminator(function.body)
        if last.name == "tt.return":
            callee.fill(block, ops)
            self.values.update(zip(call.results, map(callee.values.__getitem__, last.operands), strict=True))
        else:
            copy = self.op(replace(call, name=INLINED, operands=[]), block)
            copy.regions = [callee.region(function.regions[0])]

    def _new(self, values: list[Value], block: Block, producer: Op | None) -> list[Value]:
        self.values.update({each: Value(each.type, block, producer, spelling=each.spelling) for each in values})
        return [self.values[each] for each in values]


def _up_to_terminator(block: Block) -> list[Op]:
    return next((block.ops[: at + 1] for at, op in enumerate(block.ops) if op.name in _TERMINATORS), block.ops)


def _reachable(blocks: list[Block]) -> list[Block]:
    """Each after one that leads to it."""
    by_label, found = {block.label: block for block in blocks}, blocks[:1]
    for block in found:
        labels = dict.fromkeys(filter(None, _up_to_terminator(block)[-1].successors))
        found += [by_label[label] for label in labels if by_label[label] not in found]
    return found


def _hoist_constants(entry: Block) -> None:
    """Scalars that only the arguments decide. A loop is known to count only if its steps come from outside it."""
    fixed, hoisted = set(entry.arguments), list[Op]()
    for op in [inner for outer in entry.ops for inner in outer.walk()]:
        if op.name.startswith("arith.") and op.result.type.kind == "scalar" and fixed.issuperset(op.operands):
            op.block.ops.remove(op)
            op.block = entry
            for result in op.results:
                result.block = entry
            fixed.update(op.results)
            hoisted.append(op)
    entry.ops[:0] = hoisted


def _drop_unused(op: Op, used: set[Value]) -> None:
    """Triton checks each integer op for overflow, and uses the answer only when debugging."""
    for region in reversed(op.regions):
        for block in reversed(region):
            kept = []
            for inner in reversed(block.ops):
                if not (_is_pure(inner) and used.isdisjoint(inner.results)):
                    used.update(inner.operands)
                    _drop_unused(inner, used)
                    kept.append(inner)
            block.ops = kept[::-1]


def _is_pure(op: Op) -> bool:
    """Compilers drop a load whose value is not used, so a card would not make it either."""
    has_effect = op.name.startswith(("tt.atomic", "scf.", INLINED)) or op.find("isVolatile", "(true)")
    return bool(op.results) and not has_effect and op.find("pure", r"(\w+)") != "false"
