"""Reductions, scans and matrix products. A card sums in a tree, which keeps digits that a plain loop would lose."""

import math
from collections.abc import Callable
from dataclasses import replace

from fuzzer.backends.emulator.lowering import elementwise
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.numbers import HALVES, constant
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Lazy, Reg, View, is_float, register_type
from fuzzer.backends.emulator.mlir import Op, Type
from fuzzer.backends.emulator.native.assembly import Word
from fuzzer.backends.emulator.runtime import vectors
from fuzzer.backends.emulator.runtime.records import LANES
from fuzzer.errors import Unsupported

Combine = Callable[[list[Reg], list[Reg]], list[Reg]]  # (elements, accumulators) -> accumulators

ROUNDING = {"arith.addf": "fadd", "arith.mulf": "fmul"}


def around(op: Op, axis: int) -> tuple[int, int, int]:
    """How many elements of the first operand lie before the axis, along it, and after it."""
    shape = op.operands[0].type.shape
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def converted(frame: Frame, item: Item, element: str) -> Item:
    """The tensor in another float type, or another integer type."""
    if item.element == element:
        return item
    do, source = frame.do, frame.lazy(item)

    def convert(regs: list[Reg], lanes: Lanes) -> Reg:
        if is_float(element):
            return do.round_to(do.widen(regs[0]), element)
        return do.resize(regs[0], element, signed=item.element != "i1")

    return elementwise.mapped(frame, Type("tensor", element, source.shape), [source], convert)


def _reduce(frame: Frame, op: Op) -> list[Item]:
    count, axes = len(op.results), op.integers("dimensions")
    if len(axes) != 1 or not count:
        raise Unsupported("the emulator reduces tensors only, along one axis")
    inputs, seeds = op.operands[:count], op.operands[count:]
    sources = [frame.values[each] for each in inputs]
    # For a combiner with no known identity the front end passes an empty tensor, which holds poison.
    starts = [frame.values[each] for each in seeds]
    names = [each.name for each in op.body.ops[:-1]]

    def combine(elements: list[Reg], accumulators: list[Reg]) -> list[Reg]:
        return elementwise.run_body(frame, op.body, [*elements, *accumulators])

    def seeded(number: int) -> Lazy:
        kind = op.results[number].type
        return elementwise.mapped(
            frame, kind, [*totals, *starts], lambda regs, _: combine(regs[:count], regs[count:])[number]
        )

    if len(names) == 1 and names[0] in ROUNDING and inputs[0].type.element in HALVES:
        return [wide_total(frame, op, axes[0], names[0], starts[0])]
    if len(names) == 1 or any(each.name in ROUNDING for each in op.walk()):
        totals = tree(frame, op, axes[0], sources, combine)
        return [seeded(number) for number in range(count)]
    return _sequence(frame, op, sources, starts, combine)


def wide_total(frame: Frame, op: Op, axis: int, name: str, seed: Item | None = None) -> Item:
    """A sum or product of half-precision floats, which is rounded only once."""
    do, instruction, kind = frame.do, ROUNDING[name], op.result.type
    source = converted(frame, frame.values[op.operands[0]], "f32")
    [total] = tree(frame, op, axis, [source], lambda a, b: [do.binary(instruction, *a, *b)])
    if seed:
        operands = [total, converted(frame, seed, "f32")]
        total = elementwise.mapped(
            frame, kind._replace(element="f32"), operands, lambda regs, _: do.binary(instruction, *regs)
        )
    return converted(frame, total, kind.element)


def tree(frame: Frame, op: Op, axis: int, sources: list[Item], combine: Combine) -> list[Lazy]:
    """Folds the far half of the axis onto the near half until one element is left."""
    code, do, (outer, length, inner) = frame.code, frame.do, around(op, axis)
    work = [frame.duplicate(source) for source in sources]
    with code.loop((length - 1).bit_length()) as level:
        left = level.carry("i64", str(length))
        half = code.value(f"lshr i64 {left}, 1")
        rest = code.value(f"sub i64 {left}, {half}")
        folded, distance = code.multiply(half, inner), code.multiply(rest, inner)
        with code.loop(outer) as row, code.loop(folded, LANES) as column:
            near = Lanes(code.add(code.multiply(row.index, length * inner), column.index), True)
            far = Lanes(code.add(near.start, distance), True)
            old = [frame.load(each, near) for each in work]
            new = combine([frame.load(each, far) for each in work], old)
            inside = Reg(vectors.lanes_below(code, code.value(f"sub i64 {folded}, {column.index}")), "i1", True)
            for buffer, after, before in zip(work, new, old, strict=True):
                frame.store(buffer, near, do.select(inside, after, before))
        level.update(left, rest)
    shape = op.result.type.shape
    firsts = [frame.densify(replace(each, sizes=(outer, inner), strides=(length * inner, 1))) for each in work]
    return [replace(frame.lazy(each), shape=shape) for each in firsts]


def _sequence(frame: Frame, op: Op, sources: list[Item], starts: list[Item], combine: Combine) -> list[Item]:
    """In the IR's own order, for combiners such as argmax that never round and that a NaN makes depend on order."""
    code, (outer, length, inner) = frame.code, around(op, op.integers("dimensions")[0])
    inputs = [frame.densify(source) for source in sources]
    seeds = [frame.lazy(start) for start in starts]
    results = [frame.allocate(result.type.element, result.type.shape) for result in op.results]
    with code.loop(outer) as row, code.loop(inner) as column:
        place = Lanes(code.add(code.multiply(row.index, inner), column.index), False)
        first = code.add(code.multiply(row.index, length * inner), column.index)

        def elements(position: Word) -> list[Reg]:
            lanes = Lanes(code.add(first, code.multiply(position, inner)), False)
            return [frame.load(each, lanes) for each in inputs]

        initial = [seed.compute(place) for seed in seeds]
        with code.loop(length) as step:
            totals = [each._replace(text=step.carry(each.kind, each.text)) for each in initial]
            for total, following in zip(totals, combine(elements(step.index), totals), strict=True):
                step.update(total.text, following.text)
        for result, total in zip(results, totals, strict=True):
            frame.store(result, place, total)
    return list(results)


def scan(frame: Frame, op: Op, operation: str, axis: int, reverse: int) -> Item:
    """A cumulative "add" or "mul". Floats accumulate in float64, and each result is rounded once."""
    code, do, kind = frame.code, frame.do, op.result.type
    outer, length, inner = around(op, axis)
    floating = is_float(kind.element)
    # -0.0 is the identity that keeps a leading zero's sign.
    identity = constant(-0.0 if operation == "add" else 1, "f64" if floating else kind.element)
    work = frame.duplicate(converted(frame, frame.values[op.operands[0]], identity.element))
    with code.loop(outer) as row, code.loop(inner) as column:
        start = code.add(code.multiply(row.index, length * inner), column.index)
        first = code.add(start, bool(reverse) * (length - 1) * inner)
        with code.loop(length) as step:
            total = identity._replace(text=step.carry(identity.kind, identity.text))
            place = Lanes(code.add(first, code.multiply(step.index, -inner if reverse else inner)), False)
            following = do.binary(f"f{operation}" if floating else operation, total, frame.load(work, place))
            frame.store(work, place, following)
            step.update(total.text, following.text)
    return converted(frame, work, kind.element)


def matmul(frame: Frame, op: Op) -> Item:
    """Products and sums are in 32 bits at least, as in the cube unit."""
    code, kind = frame.code, op.result.type
    element = "f64" if kind.element == "f64" else "f32" if is_float(kind.element) else "i32"
    if kind.element == "i64" or any(is_float(each.type.element) != is_float(element) for each in op.operands):
        raise Unsupported(f"the emulator cannot multiply {op.operands[0].type.element} matrices into {kind.element}")
    operands: list[View] = [frame.densify(converted(frame, frame.values[each], element)) for each in op.operands]
    result = frame.allocate(element, kind.shape)
    *batches, rows, columns = kind.shape
    count = math.prod(batches)
    with code.loop(count) as batch:
        matrices = [
            ("ptr", frame.pointer(each, code.multiply(batch.index, each.count // count)))
            for each in (result, *operands)
        ]
        sizes = [("i64", size) for size in (rows, columns, operands[0].shape[-1])]
        code.call("i64", vectors.MATMULS[register_type(element)], *matrices, *sizes)
    return converted(frame, result, kind.element)


HANDLERS: dict[str, Handler] = {"linalg.reduce": _reduce, "linalg.matmul": matmul, "linalg.batch_matmul": matmul}
