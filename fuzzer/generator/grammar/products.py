"""`dot`: what it takes, what it adds to, and what is done with its result before the store."""

from functools import reduce

from fuzzer.generator.forms import along, cast, spread
from fuzzer.generator.grammar.blocks import block, block_load
from fuzzer.generator.grammar.builder import Builder
from fuzzer.generator.grammar.values import literal, masked_load
from fuzzer.generator.rules import make
from fuzzer.generator.tree import FLOATS, Expr, Shape, Type, arange, const

# Around the cube unit's blocks of 16. A GPU takes only the first.
_SIZES = (16, 16, 16, 16, 32, 32, 1, 2, 5, 8, 17, 24, 48)


def _size(b: Builder) -> int:
    return b.pick(_SIZES) if b.is_ascend and b.has("other sizes of dots") else _SIZES[0]


def product_type(b: Builder) -> Type:
    batch = (2,) * b.may("batched dots", 15)
    return Type("int32" if b.may("int8", 40) else "float32", (*batch, _size(b), _size(b)))


def _inside(b: Builder, size: int) -> Expr:
    """At times no lane is, as in the last trip over K."""
    bound = b.number(0, size)
    if b.counters and b.chance(50):
        bound = make("-", b.number(0, 2 * size), make("*", b.counters[-1][0], const(size)))
    return b.bind("mask", make("<", arange(size), bound), is_shared=False)


def _operand(b: Builder, dtype: str, shape: Shape, masks: dict[int, Expr]) -> Expr:
    """`masks` has a line for some of the axes."""
    rank = len(shape)
    if b.may("computed operands of dots", 30):
        return b.value(dtype, shape)
    if b.may("transposed operands of dots", 30):
        order = (*range(rank - 2), rank - 1, rank - 2)
        turned = {order[axis]: line for axis, line in masks.items()}
        return make("permute", _loaded(b, dtype, tuple(shape[axis] for axis in order), turned), attrs=(order,))
    if b.may("converted operands of dots", 25):
        return cast(_loaded(b, b.pick(("int8", *FLOATS)), shape, masks), dtype)
    if b.may("chained dots", 12):
        return (
            cast(b.bind("value", product(b, Type("float32", shape))), dtype)
            if dtype in FLOATS
            else b.value(dtype, shape)
        )
    return _loaded(b, dtype, shape, masks)


def _loaded(b: Builder, dtype: str, shape: Shape, masks: dict[int, Expr]) -> Expr:
    with b.plainly():
        if not masks and b.may("_through_a_block", 30):
            return b.bind("value", block_load(b, block(b, dtype, shape)))
        pointer = b.source(dtype, shape)
    if not masks:
        return b.bind("value", make("load", pointer))
    mask = reduce(lambda *both: make("&", *both), (along(line, axis, len(shape)) for axis, line in masks.items()))
    is_zero = b.chance(60)
    return b.bind("value", make("load", pointer, mask, const(0, dtype)) if is_zero else masked_load(b, pointer, mask))


def product(b: Builder, type_: Type, start: Expr | None = None) -> Expr:
    dtype = "int8" if type_.dtype == "int32" else b.pick(FLOATS)
    *batch, rows, columns = type_.shape
    depth, outer, inner = _size(b) if b.is_ascend else 32 if dtype == "int8" else 16, len(batch), len(batch) + 1
    left, right = dict[int, Expr](), dict[int, Expr]()
    if b.chance(40):
        left[inner] = right[outer] = _inside(b, depth)
    if b.chance(35):
        for masks, axis, size in (
            (left, outer, rows),
            (left, inner, depth),
            (right, outer, depth),
            (right, inner, columns),
        ):
            masks.update({axis: _inside(b, size)} if b.chance(40) else {})
    operands = [_operand(b, dtype, (*batch, rows, depth), left), _operand(b, dtype, (*batch, depth, columns), right)]
    if start and start.type == type_ and b.chance(60):
        return make("dot", *operands, start)
    return make("+", start, make("dot", *operands)) if start else make("dot", *operands)


def accumulator(b: Builder, type_: Type) -> Expr:
    """A constant, a bias along the rows, or a tile."""
    dtype, shape, _ = type_
    match b.below(5):
        case 0:
            return spread(along(b.value(dtype, shape[-1:]), len(shape) - 1, len(shape)), shape)
        case 1:
            return b.value(dtype, shape)
    return spread(literal(b, dtype) if b.chance(35) else const(0, dtype), shape)


def finished(b: Builder, result: Expr) -> Expr:
    """The compiler folds some of these steps into the copy out of the cube unit."""
    for _ in range(b.pick((0, 0, 0, 1, 1, 2))):
        dtype, shape, _ = result.type
        match b.below(6):
            case 0 | 1:
                result = cast(result, b.pick(FLOATS if dtype in FLOATS else ("int8", "int16", "float16", "float32")))
            case 2:
                result = make(
                    b.pick(("maximum", "maximum", "minimum")), result, const(b.pick((0, 0, 2)), dtype), attrs=(False,)
                )
            case 3:
                result = make(
                    b.pick(("*", "+", "-")), result, literal(b, dtype) if b.chance(50) else b.value(dtype, shape)
                )
            case 4 if len(shape) == 2:
                result = make("permute", result, attrs=((1, 0),))
            case 5 if len(shape) > 1:
                result = make("reduce", result, attrs=(b.pick(("max", "min")), b.below(len(shape)), False, 0))
    return result
