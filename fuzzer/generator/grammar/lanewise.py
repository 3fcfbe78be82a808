"""Ops that work lane by lane, on every dtype, with tiles, scalars and extreme literals on either side."""

import math

from fuzzer.dtypes import DTYPES, finite_range
from fuzzer.generator import tree
from fuzzer.generator.forms import cast, spread
from fuzzer.generator.grammar.builder import Builder, production
from fuzzer.generator.grammar.indices import narrow
from fuzzer.generator.grammar.values import literal, typed
from fuzzer.generator.rules import make
from fuzzer.generator.tree import COMPARISONS, FLOATS, INTEGERS, NUMBERS, UNSIGNED, Expr, Shape, Type, const

_SAME_WIDTH = {"float32": "int32", "float16": "int16", "bfloat16": "int16"}


def _bits(dtype: str) -> int:
    return 8 * DTYPES[dtype].itemsize


def _extreme(b: Builder, dtype: str) -> Expr:
    least, most = finite_range(DTYPES[dtype])
    if dtype in FLOATS:
        return const(b.pick((math.inf, -math.inf, most, least)), dtype)
    return const(b.pick((most, least + 1, most // 2 + 2, most // 3, min(most, 2**24 + 1))), dtype)


def _operand(b: Builder, type_: Type) -> Expr:
    if b.chance(30):
        return _extreme(b, type_.dtype) if b.may("extreme literals") else literal(b, type_.dtype)
    return typed(b, type_.dtype, () if b.may("scalar operands", 30) else b.part_of(type_.shape))


def _pair(b: Builder, type_: Type) -> list[Expr]:
    """One of them has the whole shape."""
    operands = [typed(b, *type_[:2]), _operand(b, type_)]
    return operands[::-1] if b.chance(30) else operands


@production("value", weight=6)
def _arithmetic(b: Builder, type_: Type) -> Expr:
    return make(b.pick(("+", "-", "*")), *_pair(b, type_))


@production("value", weight=3)
def _extremum(b: Builder, type_: Type) -> Expr:
    if b.chance(30):
        return make(b.pick(("neg", "abs")), typed(b, *type_[:2]))
    return make(b.pick(("minimum", "maximum")), *_pair(b, type_), attrs=(type_.dtype in FLOATS and b.chance(30),))


@production("value", weight=6)
def _integer_op(b: Builder, type_: Type) -> Expr | None:
    dtype = type_.dtype
    if dtype in FLOATS:
        return None
    op = b.pick(("//", "//", "%", "%", "&", "|", "^", "<<", ">>", ">>", "~", "umulhi"))
    if op == "umulhi" and dtype == "uint32":
        return make(op, typed(b, *type_[:2]), typed(b, *type_[:2]))
    if op == "umulhi" and dtype == "int32":
        return make(op, make("&", b.value(*type_[:2]), const(2**31 - 1)), const(2**30 + 12345))
    if op in ("~", "umulhi"):
        return make("~", typed(b, *type_[:2]))
    left, right = _pair(b, type_)
    if op in ("//", "%"):
        right = _divisor(b, right)
    elif op in ("<<", ">>"):
        most = _bits(dtype) - 1
        right = (
            const(b.pick((1, 3, most // 2 + 1, most)), dtype)
            if right.op == "const"
            else make("&", right, const(b.pick((7, most)), dtype))
        )
    return make(op, left, right)


def _divisor(b: Builder, value: Expr) -> Expr:
    dtype = value.dtype
    if value.op == "const":
        return value if abs(value.attrs[0]) > 1 else const(b.pick((2, 3, 4, 7)), dtype)
    return make("|", value, const(b.pick((1, 2)), dtype))


@production("value", weight=6)
def _float_op(b: Builder, type_: Type) -> Expr | None:
    dtype = type_.dtype
    if dtype not in FLOATS:
        return None
    ops = ["/", "%", "clamp", "fma", *["floor", "ceil"] * (b.is_ascend or dtype == "float32")]
    op, value = b.pick(ops + ["div_rn", "sqrt_rn"] * (dtype == "float32")), b.value(*type_[:2])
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
        return make("choose", b.mask(()), typed(b, *type_[:2]), typed(b, *type_[:2]), attrs=(b.may_call(),))
    return make("where", b.mask(b.part_of(type_.shape)), *_pair(b, type_))


@production("value", weight=6)
def _cast(b: Builder, type_: Type) -> Expr:
    dtype, shape, _ = type_
    source = b.pick((*INTEGERS, *FLOATS, "bool", *UNSIGNED * b.has("unsigned")))
    value = typed(b, source, shape)
    if source in FLOATS and dtype not in FLOATS and (dtype in UNSIGNED or b.chance(50)):
        # So that it stays defined on the widest inputs.
        limit = const(2 ** min(_bits(dtype) - 1 - (dtype in INTEGERS), 15 if source == "float16" else 63), source)
        value = b.bind("value", make("abs", value) if dtype in UNSIGNED else value)
        value = make("where", make("<", make("abs", value), limit), value, const(1, source))
        if b.is_ascend and dtype in UNSIGNED[1:]:  # The chip has no such cast, and the vendor lists none.
            value = cast(value, "int64")
    return cast(value, dtype)


@production("value", weight=2)
def _other_cast(b: Builder, type_: Type) -> Expr | None:
    """Of the bits, with saturation, or toward zero."""
    dtype, shape, _ = type_
    if dtype in ("float16", "bfloat16") and b.chance(50):
        return make("cast_toward_zero", b.value("float32", shape), attrs=(dtype,))
    if dtype in FLOATS:
        bits, top = b.value(_SAME_WIDTH[dtype], shape), 1 << _bits(dtype) - 2
        normal = make("|", make("&", bits, const(~top, bits.dtype)), const(top // 2, bits.dtype))
        return make("bitcast", normal, attrs=(dtype,))
    if b.is_ascend and shape and dtype in INTEGERS[:-1] and b.chance(60):
        return make("saturate", b.value(b.pick(INTEGERS[INTEGERS.index(dtype) + 1 :]), shape), attrs=(dtype,))
    floats = [each for each, integer in _SAME_WIDTH.items() if integer == dtype]
    return make("bitcast", make("abs", b.value(b.pick(floats), shape)), attrs=(dtype,)) if floats else None


@production("value", weight=4)
def _unsigned_op(b: Builder, type_: Type) -> Expr:
    inner = Type(b.pick(UNSIGNED), type_.shape)
    value = b.pick((_integer_op, _integer_op, _integer_op, _extremum, _arithmetic, _cast))(b, inner)
    assert value
    return cast(value, type_.dtype)


@production("mask", weight=3)
def _compared(b: Builder, type_: Type) -> Expr:
    return make(b.pick(COMPARISONS), *_pair(b, Type(b.dtype(NUMBERS), type_.shape)))


@production("mask", weight=3)
def _bool_op(b: Builder, type_: Type) -> Expr:
    """Bools are integers of one bit, with no sign."""
    shape = type_.shape
    other = const(b.below(2), "bool") if b.chance(35) else b.mask(b.pick((shape, shape, b.part_of(shape), ())))
    operands = [b.mask(shape), other]
    op = b.pick(("==", "!=", "==", "!=", *COMPARISONS[:4], "+", "-", "*", "^"))
    return make(op, *(operands[::-1] if b.chance(30) else operands))


@production("mask")
def _classified(b: Builder, type_: Type) -> Expr | None:
    return make(b.pick(("isnan", "isinf")), b.value(b.dtype(FLOATS), type_.shape)) if b.is_ascend else None


@production("value", weight=2)
def _from_the_library(b: Builder, type_: Type) -> Expr | None:
    """Its functions that have exact results."""
    dtype, shape, _ = type_
    if not b.is_ascend or dtype == "bfloat16":
        return None
    value = b.value(dtype, shape)
    if dtype not in FLOATS:
        return make("pow", value, make("&", b.value(dtype, shape), const(b.pick((1, 3, 3)), dtype)))
    op = b.pick(("relu", "ilogb", *["round"] * (dtype == "float32")))
    if op == "ilogb":
        value = make("maximum", make("abs", value), const(0.25, dtype), attrs=(False,))
    return make(op, value)


@production("value")
def _random_bits(b: Builder, type_: Type) -> Expr | None:
    return cast(_random(b, "randint", type_.shape), type_.dtype) if b.chance(30) else None


def _random(b: Builder, op: str, shape: Shape) -> Expr:
    return make(op, b.number(0, 2**31 - 1), narrow(b, shape))


def operation(b: Builder, type_: Type) -> Expr:
    """Any of them, whichever features are on. Its dtype may be bool instead."""
    if b.chance(25):
        return b.pick((_compared, _compared, _bool_op, _bool_op, _classified))(b, type_) or _compared(b, type_)
    own = _float_op if type_.dtype in FLOATS else _integer_op
    chosen = b.pick(
        (own, own, own, _extremum, _cast, _cast, _other_cast, _unsigned_op, _where, _from_the_library, _arithmetic)
    )
    return chosen(b, type_) or _arithmetic(b, type_)


def approximation(b: Builder, shape: Shape) -> Expr:
    op = b.pick((*tree.APPROXIMATE, "rand", *(*tree.APPROXIMATE_IN_LIBRARY, "pow") * b.is_ascend))
    if op == "rand":
        return _random(b, op, shape)
    value = b.value("float32", shape)
    if op not in ("tanh", "atan", "erf"):
        value = make("clamp", value, const(-8, "float32"), const(8, "float32"))
    if op == "pow":
        return make(
            op,
            value,
            spread(const(b.pick((0, 1, 2, 3)), "float32"), shape)
            if b.chance(50)
            else cast(make("&", narrow(b, shape), const(3)), "float32"),
        )
    positive = make("+", make("abs", value), const(2, "float32"))
    if op == "fdiv":
        return make(op, _operand(b, Type("float32", shape)), positive)
    return make(op, positive if op in ("log", "log2", "log1p", "sqrt", "rsqrt", "reciprocal") else value)
