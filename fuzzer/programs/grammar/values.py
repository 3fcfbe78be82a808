"""Data: loads, arithmetic, casts, reductions, scans and shape ops, on tiles and on scalars."""

import math

from fuzzer.programs import tree
from fuzzer.programs.combiners import COMBINERS
from fuzzer.programs.grammar.builder import MOST_LANES, Builder, leaf, production
from fuzzer.programs.grammar.indices import narrow
from fuzzer.programs.rules import cast, make, offset, spread
from fuzzer.programs.tree import FLOATS, Expr, Shape, Type, arange, const


def literal(b: Builder, dtype: str) -> Expr:
    return const(b.pick((0, 1, 2, 3, -1, -5, 7, 0.5 if dtype in FLOATS else 100)), dtype)


def masked_load(b: Builder, pointer: Expr, mask: Expr) -> Expr:
    dtype = pointer.dtype
    if b.may("computed others", 30):
        return make("load", pointer, mask, b.value(dtype, b.pick(((), pointer.shape))))
    is_infinite = dtype in FLOATS and b.chance(10)
    return make("load", pointer, mask, const(-math.inf, dtype) if is_infinite else literal(b, dtype))


@leaf("value")
def _load(b: Builder, type_: Type) -> Expr:
    pointer = b.source(type_.dtype, type_.shape)
    return (
        masked_load(b, pointer, b.mask(b.part_of(type_.shape))) if b.may("masked loads", 55) else make("load", pointer)
    )


@production("value", weight=6)
def _masked(b: Builder, type_: Type) -> Expr:
    return masked_load(b, b.source(type_.dtype, type_.shape), b.mask(b.part_of(type_.shape)))


@production("value", weight=2)
def _neighbours(b: Builder, type_: Type) -> Expr | None:
    """The mask alone keeps the address from being negative."""
    if len(type_.shape) != 1:
        return None
    place = b.bind("index", make("-", b.index(type_.shape), b.number(1, 3)), is_shared=False)
    mask = make(">=", place, const(0))
    mask = make("&", mask, make("<", place, b.number(1, type_.lanes))) if b.chance(50) else mask
    return masked_load(b, offset(b.buffer(type_.dtype), place), mask)


def _operand(b: Builder, type_: Type) -> Expr:
    return literal(b, type_.dtype) if b.chance(30) else b.value(type_.dtype, b.part_of(type_.shape))


@production("value", weight=6)
def _arithmetic(b: Builder, type_: Type) -> Expr:
    operands = [b.value(*type_[:2]), _operand(b, type_)]
    return make(b.pick(("+", "-", "*")), *(operands[::-1] if b.chance(30) else operands))


@production("value", weight=3)
def _extremum(b: Builder, type_: Type) -> Expr:
    if b.chance(30):
        return make(b.pick(("neg", "abs")), b.value(*type_[:2]))
    propagates_nan = type_.dtype in FLOATS and b.chance(30)
    return make(b.pick(("minimum", "maximum")), b.value(*type_[:2]), _operand(b, type_), attrs=(propagates_nan,))


@production("value", weight=4)
def _integer_op(b: Builder, type_: Type) -> Expr | None:
    dtype = type_.dtype
    if dtype in FLOATS:
        return None
    op, value = b.pick(("//", "%", "&", "|", "^", "<<", ">>", "~", "umulhi")), b.value(*type_[:2])
    if op in ("//", "%"):
        odd = const(b.pick((2, 3, -3, 7)), dtype) if b.chance(50) else make("|", _operand(b, type_), const(1, dtype))
        return make(op, value, odd)
    if op in ("<<", ">>"):
        return make(op, value, make("&", _operand(b, type_), const(7, dtype)))
    if op == "umulhi" and dtype == "int32":
        return make(op, make("&", value, const(2**31 - 1)), const(2**30 + 12345))
    return make("~", value) if op in ("~", "umulhi") else make(op, value, _operand(b, type_))


@production("value", weight=6)
def _float_op(b: Builder, type_: Type) -> Expr | None:
    dtype = type_.dtype
    if dtype not in FLOATS:
        return None
    only_single = ("floor", "ceil", "div_rn", "sqrt_rn") if dtype == "float32" else ()
    op, value = b.pick(("/", "%", "clamp", "fma", *only_single)), b.value(*type_[:2])
    match op:
        case "/" | "%":
            return make(op, make("abs", value) if op == "%" else value, const(b.pick((2, 4, 0.5)), dtype))
        case "clamp":
            return make(op, value, const(-2, dtype), make("abs", _operand(b, type_)))
        case "fma":
            return make(op, value, *(b.value(*type_[:2]) for _ in range(2)))
        case "div_rn":
            return make(op, value, make("+", make("abs", _operand(b, type_)), const(1, dtype)))
    return make(op, make("abs", value) if op == "sqrt_rn" else value)


@production("value", weight=4)
def _where(b: Builder, type_: Type) -> Expr:
    if b.may("conditional expressions", 20):
        return make("choose", b.mask(()), b.value(*type_[:2]), b.value(*type_[:2]), attrs=(b.may_call(),))
    operands = [b.value(*type_[:2]), _operand(b, type_)]
    return make("where", b.mask(b.part_of(type_.shape)), *(operands[::-1] if b.chance(30) else operands))


@production("value", weight=4)
def _cast(b: Builder, type_: Type) -> Expr:
    twin = {"int32": "float32", "int16": "float16"}.get(type_.dtype)
    if twin and b.chance(20):
        return make("bitcast", make("abs", b.value(twin, type_.shape)), attrs=(type_.dtype,))
    return cast(b.value(b.pick((*tree.INTEGERS, *FLOATS, "bool")), type_.shape), type_.dtype)


@production("value", weight=3)
def _from_numbers(b: Builder, type_: Type) -> Expr:
    if b.chance(60):
        return cast(b.index(type_.shape), type_.dtype)
    given = tree.scalar(b.name("f"), "float32", -3, 5) if type_.dtype in FLOATS else b.number(-5, 5)
    return spread(cast(given, type_.dtype) if b.chance(60) else literal(b, type_.dtype), type_.shape)


def arithmetic(b: Builder, type_: Type) -> Expr:
    """Any op that works lane by lane."""
    return b.pick((_float_op, _float_op, _integer_op, _extremum, _cast))(b, type_) or _arithmetic(b, type_)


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
    if not (longer := _longer(b, type_.shape)):
        return None
    shape, axis, keeps_axis = longer
    hows = ["sum", "sum", "max", "min", *["xor_sum"] * (type_.dtype not in FLOATS)]
    how = b.pick(hows if axis is None else [*hows, "max paired", "min paired"])
    return make("reduce", b.value(type_.dtype, shape), attrs=(how, axis, keeps_axis, 0))


@production("value", weight=4)
def _arg_reduction(b: Builder, type_: Type) -> Expr | None:
    if not (longer := _longer(b, type_.shape)) or longer[1] is None:
        return None
    how = b.pick(("argmax", "argmin")) + b.pick(("", "", "", " paired", " untied"))
    return cast(make("reduce", b.value(b.dtype(), longer[0]), attrs=(how, *longer[1:], 0)), type_.dtype)


def _combined(b: Builder, op: str, type_: Type, axis: int, flag: bool) -> Expr:
    fitting = [name for name, each in COMBINERS.items() if each.commutes or op == "scan"]
    how = b.pick([name for name in fitting if type_.dtype not in FLOATS or name not in ("all", "any")])
    count = COMBINERS[how].operands
    return make(op, *(b.value(*type_[:2]) for _ in range(count)), attrs=(how, axis, flag, b.below(count)))


@production("value", weight=3)
def _custom_reduction(b: Builder, type_: Type) -> Expr | None:
    if not (longer := _longer(b, type_.shape)) or longer[1] is None:
        return None
    return _combined(b, "reduce", Type(type_.dtype, longer[0]), longer[1], longer[2])


@production("value", weight=4)
def _scan(b: Builder, type_: Type) -> Expr | None:
    if not type_.shape:
        return None
    axis, is_reversed = b.below(len(type_.shape)), b.may("reversed scans")
    # The vendor lists no associative_scan for bfloat16.
    if type_.dtype != "bfloat16" and b.chance(55):
        return _combined(b, "scan", type_, axis, is_reversed)
    return make("scan", b.value(*type_[:2]), attrs=(b.pick(("cumsum", "cumsum", "cumprod")), axis, is_reversed, 0))


def _alike(b: Builder, type_: Type, shape: Shape) -> Expr:
    """Of the sort that is being produced."""
    return b.draw(b.sort, type_._replace(shape=shape))


@production("value", "index", "mask", "source")
def _reshaped(b: Builder, type_: Type) -> Expr | None:
    shape, lanes = type_.shape, type_.lanes
    others = [(lanes,), shape[::-1], (1, lanes), *[(2, lanes // 2)] * (lanes % 2 == 0)]
    other = b.pick(others)
    return make("reshape", _alike(b, type_, other), attrs=(shape,)) if shape and other != shape else None


@production("value", "value", "index", "mask", "source")
def _permuted(b: Builder, type_: Type) -> Expr | None:
    order = b.shuffled(len(type_.shape))
    if order == tuple(sorted(order)):
        return None
    before = tuple(type_.shape[order.index(axis)] for axis in range(len(order)))
    return make("permute", _alike(b, type_, before), attrs=(order,))


@production("value", weight=2)
def _broadcast(b: Builder, type_: Type) -> Expr | None:
    shape = type_.shape
    if len(shape) < 2:
        return spread(b.value(type_.dtype, b.pick(((), (1,)))), shape) if shape else None
    axis = b.below(len(shape))
    kept = tuple(each != axis for each in range(len(shape)))
    return spread(make("expand", b.value(type_.dtype, (*shape[:axis], *shape[axis + 1 :])), attrs=(kept,)), shape)


@production("value", "value", "index")
def _joined_or_split(b: Builder, type_: Type) -> Expr | None:
    shape = type_.shape
    if len(shape) == 3 or not shape or type_.lanes > MOST_LANES:
        return None
    if shape[-1] % 2 or b.chance(40):
        return make("split", _alike(b, type_, (*shape, 2)), attrs=(b.below(2),))
    op, half = ("join", shape[:-1]) if shape[-1] == 2 else ("interleave", (*shape[:-1], shape[-1] // 2))
    one, other = (_alike(b, type_, half) for _ in range(2))
    return make(op, one, cast(other, one.dtype))


@production("value", weight=2)
def _reordered(b: Builder, type_: Type) -> Expr | None:
    shape, last = type_.shape, len(type_.shape) - 1
    if not shape or min(shape) == 1 or type_.lanes > MOST_LANES:
        return None
    value = b.value(*type_[:2])
    if type_.dtype in FLOATS and b.chance(40):
        return make("gather", value, make("%", narrow(b, shape), const(shape[-1])))
    if b.chance(50):
        return make("flip", value, attrs=(b.below(len(shape)),))
    return make("sort", value, attrs=(last, b.chance(50)))


@production("value", "index", weight=2)
def _sliced(b: Builder, type_: Type) -> Expr | None:
    shape = type_.shape
    if not b.is_ascend or type_.lanes > MOST_LANES:
        return None
    if not shape:
        line = (b.size(),)
        tile = b.chance(50) and _sliced(b, type_._replace(shape=line))
        return make("get_element", tile or _alike(b, type_, line), b.bind("index", b.number(0, line[0] - 1)))
    size, rest = shape[0], [const(0)] * (len(shape) - 1)
    if size == 1 or b.chance(50):
        whole, step = _alike(b, type_, (2 * size, *shape[1:])), b.pick((1, 2))
        return make("extract_slice", whole, b.number(0, size if step == 1 else 1), *rest, attrs=(shape, step))
    whole, part = _alike(b, type_, shape), _alike(b, type_, (size // 2, *shape[1:]))
    return make("insert_slice", whole, cast(part, whole.dtype), b.number(0, size // 2), *rest)


def product(b: Builder) -> Expr:
    """A `dot`, of sizes that a GPU takes too."""
    dtype = b.dtype(("int8", *FLOATS))
    batch, depth = (2,) * b.may("batched dots", 15), 32 if dtype == "int8" else 16
    rows, columns = (b.size(), b.size()) if b.is_ascend and b.chance(50) else (16, 16)
    operands = [b.value(dtype, (*batch, rows, depth)), b.value(dtype, (*batch, depth, columns))]
    result = make("dot", *operands)
    if not b.chance(50):
        return result
    start = b.value(result.dtype, result.shape)
    return make("dot", *operands, start) if b.chance(50) else make("+", result, start)


def approximation(b: Builder, shape: Shape) -> Expr:
    op = b.pick(tree.APPROXIMATE)
    value = make("clamp", b.value("float32", shape), const(-8, "float32"), const(8, "float32"))
    positive = make("+", make("abs", value), const(2, "float32"))
    if op == "fdiv":
        return make(op, b.value("float32", shape), positive)
    return make(op, positive if op in ("log", "log2", "sqrt", "rsqrt") else value)


def pairs(b: Builder, dtype: str, size: int) -> tuple[Expr, Expr]:
    """The even and the odd elements of a row, as a rotary embedding loads them."""
    base, evens = b.source(dtype, ()), b.bind("index", make("*", arange(size), const(2)))
    masked = [b.mask((size,)), const(0, dtype)] if b.chance(40) else []
    odds = make("+", evens, const(b.pick((1, 1, 3))))
    return make("load", offset(base, evens), *masked), make("load", offset(base, odds), *masked)
