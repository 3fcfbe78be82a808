"""Reductions, scans and `dot`."""

import math

from fuzzer.generator import tree
from fuzzer.generator.combiners import COMBINERS
from fuzzer.generator.forms import cast, spread
from fuzzer.generator.grammar.builder import MOST_LANES, Builder, production
from fuzzer.generator.grammar.values import literal, unsigned
from fuzzer.generator.rules import make
from fuzzer.generator.tree import FLOATS, Expr, Shape, Type, const


def _longer(b: Builder, shape: Shape) -> tuple[Shape, int | None, bool] | None:
    """A shape that reduces to this one, along which axis, and whether the axis is kept."""
    size = b.size()
    if math.prod(shape) * size > 2 * MOST_LANES:
        return None
    if 1 in shape and b.chance(60):
        axis = shape.index(1)
        return (*shape[:axis], size, *shape[axis + 1 :]), axis, True
    if not shape and b.chance(30):
        return (b.pick((2, 4)), size), None, False
    axis = b.below(len(shape) + 1)
    return ((*shape[:axis], size, *shape[axis:]), axis, False) if len(shape) < 3 else None


@production("value", weight=4)
def _reduction(b: Builder, type_: Type) -> Expr | None:
    if not (folded := _longer(b, type_.shape)):
        return None
    shape, axis, keeps_axis = folded
    hows = ["sum", "sum", "max", "min", *["xor_sum"] * (type_.dtype not in FLOATS)]
    how = b.pick(hows if axis is None else [*hows, "max paired", "min paired"])
    return make("reduce", b.value(type_.dtype, shape), attrs=(how, axis, keeps_axis, 0))


@production("value")
def _unsigned_reduction(b: Builder, type_: Type) -> Expr | None:
    if not (folded := _longer(b, type_.shape)) or folded[1] is None:
        return None
    how, values = b.pick(("max", "min", "sum", "argmax", "argmin")), unsigned(b, b.pick(tree.UNSIGNED), folded[0])
    return cast(make("reduce", values, attrs=(how, *folded[1:], 0)), type_.dtype)


@production("value")
def _concatenated(b: Builder, type_: Type) -> Expr | None:
    if type_.shape:
        return None
    half = (b.size(),)
    both = make("cat", *(b.value(type_.dtype, half) for _ in range(2)))
    return make("reduce", both, attrs=(b.pick(("sum", "max", "min")), 0, False, 0))


@production("value", weight=4)
def _arg_reduction(b: Builder, type_: Type) -> Expr | None:
    if not (folded := _longer(b, type_.shape)) or folded[1] is None:
        return None
    how = b.pick(("argmax", "argmin")) + b.pick(("", "", "", " paired", " untied"))
    values = b.value(b.dtype(), folded[0])
    if values.dtype in FLOATS and b.may("padding with infinities", 30):
        values = make("where", b.mask(folded[0]), values, const(math.inf if "min" in how else -math.inf, values.dtype))
    return cast(make("reduce", values, attrs=(how, *folded[1:], 0)), type_.dtype)


def _combined(b: Builder, op: str, type_: Type, axis: int, flag: bool) -> Expr:
    fitting = [name for name, each in COMBINERS.items() if each.commutes or op == "scan"]
    how = b.pick([name for name in fitting if type_.dtype not in FLOATS or name not in ("all", "any")])
    count = COMBINERS[how].operands
    return make(op, *(b.value(*type_[:2]) for _ in range(count)), attrs=(how, axis, flag, b.below(count)))


@production("value", weight=3)
def _custom_reduction(b: Builder, type_: Type) -> Expr | None:
    if not (folded := _longer(b, type_.shape)) or folded[1] is None:
        return None
    return _combined(b, "reduce", Type(type_.dtype, folded[0]), folded[1], folded[2])


@production("value", weight=4)
def _scan(b: Builder, type_: Type) -> Expr | None:
    if not type_.shape:
        return None
    axis, is_reversed = b.below(len(type_.shape)), b.may("reversed scans")
    # The vendor lists no associative_scan for bfloat16.
    if type_.dtype != "bfloat16" and b.chance(55):
        return _combined(b, "scan", type_, axis, is_reversed)
    return make("scan", b.value(*type_[:2]), attrs=(b.pick(("cumsum", "cumsum", "cumprod")), axis, is_reversed, 0))


def product(b: Builder) -> Expr:
    """A `dot`, of sizes that a GPU takes too."""
    dtype = b.dtype(("int8", *FLOATS))
    batch, depth = (2,) * b.may("batched dots", 15), 32 if dtype == "int8" else 16
    rows, columns = (b.size(), b.size()) if b.is_ascend and b.chance(50) else (16, 16)
    operands = [b.value(dtype, (*batch, rows, depth)), b.value(dtype, (*batch, depth, columns))]
    if not batch and b.chance(30):
        operands[1] = make("permute", b.value(dtype, (columns, depth)), attrs=((1, 0),))
    result = make("dot", *operands)
    if not b.chance(50):
        return result
    start = spread(literal(b, result.dtype), result.shape) if b.chance(30) else b.value(result.dtype, result.shape)
    return make("dot", *operands, start) if b.chance(50) else make("+", result, start)
