"""Ops that compute each element of a tensor from the same element of others. They fuse into their user's loop."""

import re
from collections.abc import Callable, Sequence

from fuzzer.backends.emulator.lowering import scalars
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.numbers import constant
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Lazy, Reg, byte_size, repeated
from fuzzer.backends.emulator.mlir import Block, Op, Type, Value
from fuzzer.backends.emulator.runtime.vectors import LANE_NUMBERS
from fuzzer.cases.case import dense_strides
from fuzzer.errors import Unsupported

# In a body, the front end wraps some scalars in tensors of one element. These ops pass their first operand on.
_WRAPPERS = ("tensor.from_elements", "tensor.insert", "tensor.extract", "linalg.fill")


def mapped(frame: Frame, result: Type, operands: Sequence[Item], function: Callable[[list[Reg], Lanes], Reg]) -> Lazy:
    sources = [frame.lazy(operand) for operand in operands]

    def compute(lanes: Lanes) -> Reg:
        return function([source.compute(lanes) for source in sources], lanes)

    return Lazy(result.element, result.shape, compute, 1 + max((source.depth for source in sources), default=0))


def applied(frame: Frame, op: Op, function: Callable[..., Reg]) -> Item:
    """The op's result, from a function of one element of each operand."""
    if op.result.type.kind == "scalar":
        return function(*map(frame.reg, op.operands))
    return mapped(frame, op.result.type, [frame.values[each] for each in op.operands], lambda regs, _: function(*regs))


def coordinate(frame: Frame, shape: tuple[int, ...], lanes: Lanes, axis: int) -> Reg:
    do = frame.do
    flat = do.resize(Reg(str(lanes.start), "i64"), "i32")
    if lanes.wide:
        flat = do.binary("add", flat, Reg(LANE_NUMBERS, "i32", True))
    if len(shape) > 1:
        flat = do.binary("urem", do.binary("udiv", flat, dense_strides(shape)[axis]), shape[axis])
    return do.resize(flat, "index")


def run_body(
    frame: Frame, body: Block, arguments: Sequence[Reg], index: Callable[[int], Reg] | None = None
) -> list[Reg]:
    """What the body of a linalg op yields, for single elements or for vectors of them."""
    frame.values.update(zip(body.arguments, arguments, strict=False))
    for op in body.ops[:-1]:
        frame.values.update(zip(op.results, _run_in_body(frame, op, index), strict=True))
    return [_element(frame, operand) for operand in body.ops[-1].operands]


def _element(frame: Frame, value: Value) -> Reg:
    return frame.lazy(frame.values[value]).compute(Lanes(0, False))


def _run_in_body(frame: Frame, op: Op, index: Callable[[int], Reg] | None) -> list[Reg]:
    if any(value.type.count != 1 for value in (*op.operands, *op.results)):
        raise Unsupported(f"the emulator cannot lower {op.name} on tensors within the body of a linalg op")
    operands = [_element(frame, operand) for operand in op.operands]
    if scalars.is_elementwise(op):
        return [scalars.evaluate(frame.do, op, operands, number) for number in range(len(op.results))]
    match op.name:
        case "arith.constant":
            return _literals(op)
        case "linalg.index" if index:
            return [index(op.integer("dim"))]
        case "scf.if":  # Neither side has an effect or can trap, so both run.
            sides = [run_body(frame, region[0], (), index) for region in op.regions]
            return [frame.do.select(operands[0], *pair) for pair in zip(*sides, strict=True)]
        case "tensor.empty":
            return [frame.poison(op.result.type.element)]
        case "hfusion.elemwise_binary":
            return [_modulo(frame, op, operands)]
        case "linalg.map":
            return run_body(frame, op.body, operands)
        case name if name in _WRAPPERS:
            return operands[:1]
    raise Unsupported(f"the emulator cannot lower {op.name} within the body of a linalg op")


def arithmetic(frame: Frame, op: Op) -> list[Item]:
    operands = [frame.values[operand] for operand in op.operands]
    numbers = range(len(op.results))
    if op.result.type.kind == "scalar":
        return [scalars.evaluate(frame.do, op, [frame.reg(each) for each in op.operands], number) for number in numbers]

    def result(number: int) -> Lazy:
        kind = op.results[number].type
        return mapped(frame, kind, operands, lambda regs, lanes: scalars.evaluate(frame.do, op, regs, number))

    return [result(number) for number in numbers]


def _literals(op: Op) -> list[Reg]:
    element = op.result.type.element
    if packed := op.find("value", r'dense<"(\d+)">'):
        data, size = bytes.fromhex(op.strings[int(packed)][2:]), byte_size(element)
        if element == "i1":
            data = bytes(data[bit // 8] >> bit % 8 & 1 for bit in range(op.result.type.count))
        texts = [f"0x{data[start : start + size][::-1].hex()}" for start in range(0, len(data), size)]
    else:
        texts = re.findall(r"[-+.\w]+", op.find("value", r"(?:dense<)?([^:>}]*)"))
    return [scalars.literal(text, element) for text in texts]


def gathered(frame: Frame, kind: Type, elements: list[Reg]) -> Item:
    if len(elements) == 1:
        return elements[0] if kind.kind == "scalar" else repeated(elements[0], kind.shape)
    view = frame.allocate(kind.element, kind.shape)
    for index, element in enumerate(elements):
        frame.store(view, Lanes(index, False), element)
    return view


def _fill(frame: Frame, op: Op) -> Item | None:
    value = frame.reg(op.operands[0])
    if value.element != op.operands[1].type.element:
        value = run_body(frame, op.body, [value])[0]
    if op.results:
        return repeated(value, op.result.type.shape)
    frame.assign(frame.view(op.operands[1]), value)
    return None


def structured(frame: Frame, op: Op) -> Item:
    """linalg.map, and linalg.generic and hfusion's ops where all operands have the result's shape."""
    maps = re.findall(r"affine_map<\((.*?)\) -> \((.*?)\)>", op.attributes)
    if len(op.results) != 1 or op.has("reduction") or any(dimensions != used for dimensions, used in maps):
        raise Unsupported(f"the emulator cannot lower this form of {op.name}")

    def function(regs: list[Reg], lanes: Lanes) -> Reg:
        return run_body(frame, op.body, regs, lambda axis: coordinate(frame, op.result.type.shape, lanes, axis))[0]

    operands = [
        frame.values[operand] if argument.users else constant(0, argument.type.element)
        for operand, argument in zip(op.operands, op.body.arguments, strict=False)
    ]
    return mapped(frame, op.result.type, operands, function)


def _modulo(frame: Frame, op: Op, operands: list[Reg]) -> Reg:
    """Float `%`. The op's body says `remf`, but the vendor's tests hold a card to torch's rule for the sign."""
    if not op.has("mod"):
        raise Unsupported(f"the emulator cannot lower this form of {op.name}")
    do = frame.do
    return do.round_to(do.floor_modulo(do.widen(operands[0]), do.widen(operands[1])), op.result.type.element)


def _binary(frame: Frame, op: Op) -> Item:
    operands = [frame.values[each] for each in op.operands[:2]]
    return mapped(frame, op.result.type, operands, lambda regs, lanes: _modulo(frame, op, regs))


def _round(frame: Frame, op: Op) -> Item:
    if not op.has("trunc"):
        return structured(frame, op)
    kind, do = op.result.type, frame.do
    source = frame.values[op.operands[0]]
    return mapped(frame, kind, [source], lambda regs, lanes: do.round_toward_zero(do.widen(regs[0]), kind.element))


def _empty(frame: Frame, op: Op) -> Item:
    return gathered(frame, op.result.type, [frame.poison(op.result.type.element)])


HANDLERS: dict[str, Handler] = {
    "arith.constant": lambda frame, op: gathered(frame, op.result.type, _literals(op)),
    "tensor.from_elements": lambda frame, op: gathered(frame, op.result.type, list(map(frame.reg, op.operands))),
    "tensor.splat": lambda frame, op: repeated(frame.reg(op.operands[0]), op.result.type.shape),
    "tensor.empty": _empty,
    "bufferization.alloc_tensor": _empty,
    "linalg.fill": _fill,
    "linalg.map": structured,
    "hfusion.elemwise_binary": _binary,
    "hfusion.cast": _round,
}
