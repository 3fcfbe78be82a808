"""Reductions, scans and histograms."""

import math

from fuzzer.generator import tree
from fuzzer.generator.combiners import COMBINERS
from fuzzer.generator.forms import cast
from fuzzer.generator.grammar.builder import Builder, production
from fuzzer.generator.grammar.values import typed
from fuzzer.generator.rules import make
from fuzzer.generator.tree import FLOATS, Expr, Shape, Type, const


def _longer(b: Builder, shape: Shape) -> tuple[Shape, int | None, bool] | None:
    """A shape that reduces to this one, along which axis, and whether the axis is kept."""
    size = b.size()
    if math.prod(shape) * size > 2 * b.most_lanes:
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
    how, values = b.pick(("max", "min", "sum", "argmax", "argmin")), typed(b, b.pick(tree.UNSIGNED), folded[0])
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


@production("value", weight=2)
def _histogram(b: Builder, type_: Type) -> Expr | None:
    if len(type_.shape) != 1:
        return None
    values = b.value(b.dtype(tree.INDICES) if b.is_ascend else "int32", (b.size(),))
    binned = make("&", values, const((1 << type_.lanes.bit_length() - 1) - 1, values.dtype))
    return cast(make("histogram", binned, attrs=(type_.shape,)), type_.dtype)


def fold(b: Builder, type_: Type) -> Expr | None:
    """Any of them, whichever features are on."""
    return b.pick((_reduction, _reduction, _arg_reduction, _unsigned_reduction, _scan))(b, type_)
