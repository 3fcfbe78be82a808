"""Reductions, scans, products of matrices, and functions that are mapped over a tile."""

import math

from fuzzer.backends.emulator.lowering import elementwise, externals, reductions, scalars
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.numbers import HALVES
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Reg, View
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.emulator.native.assembly import Word
from fuzzer.errors import Unsupported

_RUNNING = {"arith.addf": "add", "arith.mulf": "mul"}
_OGT, _OLT = 2, 4  # Predicates of `arith.cmpf`.
# In the order of Triton's `ScaleDotElemType`.
_SCALED_FORMATS = ("e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "bf16", "fp16")


def _only_op(op: Op) -> str:
    """The name of the op that combines the body's two arguments, if there is no other."""
    *ops, end = op.body.ops
    is_plain = len(ops) == 1 and set(ops[0].operands) == set(op.body.arguments) and ops[0].results == end.operands
    return ops[0].name if is_plain else ""


def _reduce(frame: Frame, op: Op) -> list[Item]:
    """In the emulator's order: in a tree if it rounds, and otherwise from the first element on."""
    axis, name, inner = op.integer("axis"), _only_op(op), op.body.ops[:-1]
    sources = [frame.values[each] for each in op.operands]

    def combine(later: list[Reg], earlier: list[Reg]) -> list[Reg]:
        return elementwise.run_body(frame, op.body, [*earlier, *later])

    if name in reductions.ROUNDING and sources[0].element in HALVES:
        totals = [reductions.wide_total(frame, op, axis, name)]
    elif all(map(scalars.is_elementwise, inner)) and (name or any(each.name in reductions.ROUNDING for each in inner)):
        totals = list(reductions.tree(frame, op, axis, sources, combine))
    else:
        totals = list(_in_order(frame, op, [_passing_over_nan(frame, op, sources[0]), *sources[1:]], is_scan=False))
    if op.result.type.kind == "scalar":
        return [frame.lazy(each).compute(Lanes(0, False)) for each in totals]
    return totals


def _passing_over_nan(frame: Frame, op: Op, values: Item) -> Item:
    """In Triton's own `argmax`, whether a NaN wins depends on the order. In compiled code it never does."""
    predicates = {each.integer("predicate") for each in op.body.ops if each.name == "arith.cmpf"} & {_OGT, _OLT}
    if len(op.operands) != 2 or len(predicates) != 1 or not frame.is_in_library(op.stack[0]):
        return values
    do, worst = frame.do, -math.inf if _OGT in predicates else math.inf
    return elementwise.mapped(
        frame, op.operands[0].type, [values], lambda regs, _: do.select(do.is_nan(do.widen(regs[0])), worst, regs[0])
    )


def _scan(frame: Frame, op: Op) -> list[Item]:
    if operation := _RUNNING.get(_only_op(op)):
        return [reductions.scan(frame, op, operation, op.integer("axis"), bool(op.find("reverse", "(true)")))]
    return list(_in_order(frame, op, [frame.values[each] for each in op.operands], is_scan=True))


def _in_order(frame: Frame, op: Op, sources: list[Item], is_scan: bool) -> list[View]:
    """Kernels pass functions that are not quite associative, and compiled scans forgive that."""
    code, (outer, length, inner) = frame.code, reductions.around(op, op.integer("axis"))
    inputs, is_reversed = list(map(frame.densify, sources)), bool(op.find("reverse", "(true)"))
    results = [frame.allocate(result.type.element, result.type.shape) for result in op.results]

    def keep(place: Lanes, totals: list[Reg]) -> None:
        for result, total in zip(results, totals, strict=True):
            frame.store(result, place, total)

    with code.loop(outer) as row, code.loop(inner) as column:
        start = code.add(code.multiply(row.index, length * inner), column.index)
        first = code.add(start, is_reversed * (length - 1) * inner)

        def place(position: Word) -> Lanes:
            return Lanes(code.add(first, code.multiply(position, -inner if is_reversed else inner)), False)

        initial = [frame.load(each, place(0)) for each in inputs]
        if is_scan:
            keep(place(0), initial)
        with code.loop(length - 1) as step:
            totals = [each._replace(text=step.carry(each.kind, each.text)) for each in initial]
            here = place(code.add(step.index, 1))
            end = frame.lower(op.body, [*totals, *(frame.load(each, here) for each in inputs)])
            following = list(map(frame.reg, end.operands))
            for total, value in zip(totals, following, strict=True):
                step.update(total.text, value.text)
            if is_scan:
                keep(here, following)
        if not is_scan:
            keep(Lanes(code.add(code.multiply(row.index, inner), column.index), False), totals)
    return results


def _map(frame: Frame, op: Op) -> list[Item]:
    """The function takes `pack` elements of each operand, and gives as many of each result."""
    code, pack, inputs = frame.code, op.integer("pack"), list(map(frame.dense, op.operands))
    results = [frame.allocate(result.type.element, result.type.shape) for result in op.results]
    with code.loop(op.result.type.count, pack) as group:
        places = [Lanes(code.add(group.index, number), False) for number in range(pack)]
        values = iter(frame.lower(op.body, [frame.load(each, at) for each in inputs for at in places]).operands)
        for result in results:
            for at in places:
                frame.store(result, at, frame.reg(next(values)))
    return list(results)


def _scaled_product(frame: Frame, op: Op) -> Item:
    left, right, total, *scales = op.operands
    is_upstream = op.has("a_elem_type")
    if is_upstream:
        has_scales = [bool(group) for group in op.groups()[3:]]
        if op.find("[lr]hs_k_pack", "(false)"):
            raise Unsupported("the interpreter cannot run a `dot_scaled` whose values are not packed along K")
    else:
        has_scales = [True, len(scales) > 1]
    names = ("a_elem_type", "b_elem_type") if is_upstream else ("lhs_type", "rhs_type")
    result = frame.duplicate(reductions.converted(frame, frame.values[total], "f32"))
    externals.call_host(
        frame,
        "dot_scaled",
        [result, *map(frame.dense, (left, right, *scales))],
        formats=[_SCALED_FORMATS[op.integer(name)] if is_upstream else "" for name in names],
        has_scales=has_scales,
        is_biased=is_upstream,
    )
    return reductions.converted(frame, result, op.result.type.element)


HANDLERS: dict[str, Handler] = {
    "tt.reduce": _reduce,
    "tt.scan": _scan,
    "tt.map_elementwise": _map,
    "tt.dot": reductions.matmul,
    "tt.dot_scaled": _scaled_product,
}
