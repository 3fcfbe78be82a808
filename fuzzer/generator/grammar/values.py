"""Data: loads, arithmetic and casts, on tiles and on scalars."""

import math

from fuzzer.generator import tree
from fuzzer.generator.forms import cast, offset, spread
from fuzzer.generator.grammar.builder import Builder, leaf, production
from fuzzer.generator.rules import make
from fuzzer.generator.tree import FLOATS, Expr, Shape, Type, arange, const


def literal(b: Builder, dtype: str) -> Expr:
    return const(b.pick((0, 1, 2, 3, -1, -5, 7, 0.5 if dtype in FLOATS else 100)), dtype)


def masked_load(b: Builder, pointer: Expr, mask: Expr) -> Expr:
    dtype = pointer.dtype
    if dtype != "bool" and b.may("no other", 20):
        filling = "careless" if b.is_ascend and b.chance(50) else "where"
        return make("load", pointer, mask, literal(b, dtype), attrs=(filling,))
    if b.may("computed others", 30):
        return make("load", pointer, mask, b.value(dtype, b.pick(((), pointer.shape))))
    is_infinite = dtype in FLOATS and b.chance(10)
    return make("load", pointer, mask, const(-math.inf, dtype) if is_infinite else literal(b, dtype))


@leaf("value")
def _load(b: Builder, type_: Type) -> Expr:
    pointer = b.source(type_.dtype, type_.shape)
    is_masked = b.may("masked loads", 55)
    return masked_load(b, pointer, b.mask(b.part_of(type_.shape))) if is_masked else make("load", pointer)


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
    same_width = {"int32": "float32", "int16": "float16"}.get(type_.dtype)
    if same_width and b.chance(20):
        return make("bitcast", make("abs", b.value(same_width, type_.shape)), attrs=(type_.dtype,))
    return cast(b.value(b.pick((*tree.INTEGERS, *FLOATS, "bool")), type_.shape), type_.dtype)


def unsigned(b: Builder, dtype: str, shape: Shape) -> Expr:
    value = b.value(b.pick(("int32", "int32", "int8", "float32")), shape)
    return cast(make("abs", value) if value.dtype in FLOATS else value, dtype)


@production("value", weight=3)
def _unsigned_op(b: Builder, type_: Type) -> Expr:
    """Each op in which the sign matters."""
    dtype, op = b.pick(tree.UNSIGNED), b.pick(("//", "%", ">>", "minimum", "maximum", "<", ">=", "umulhi", "cast"))
    value = unsigned(b, dtype, type_.shape)
    if op in ("//", "%", ">>"):
        value = make(op, value, const(b.pick((2, 3, 7)), dtype))
    elif op in ("minimum", "maximum", "<", ">=") or (op, dtype) == ("umulhi", "uint32"):
        value = make(op, value, unsigned(b, dtype, type_.shape), attrs=(False,) * op.endswith("mum"))
    return cast(value, type_.dtype)


@production("value", weight=3)
def _from_numbers(b: Builder, type_: Type) -> Expr:
    if b.chance(60):
        return cast(b.index(type_.shape), type_.dtype)
    given = tree.scalar(b.name("f"), "float32", -3, 5) if type_.dtype in FLOATS else b.number(-5, 5)
    return spread(cast(given, type_.dtype) if b.chance(60) else literal(b, type_.dtype), type_.shape)


def arithmetic(b: Builder, type_: Type) -> Expr:
    """Any op that works lane by lane."""
    return b.pick((_float_op, _float_op, _integer_op, _extremum, _cast))(b, type_) or _arithmetic(b, type_)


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
