"""Small integers that are not negative: for addresses, bounds and trip counts."""

from functools import reduce

from fuzzer.generator import tree
from fuzzer.generator.forms import along, cast, offset, row_major, spread
from fuzzer.generator.grammar.builder import Builder, leaf, production
from fuzzer.generator.rules import make
from fuzzer.generator.tree import Expr, Shape, Type, arange, const


def narrow(b: Builder, shape: Shape) -> Expr:
    return cast(b.index(shape), "int32")


def total(terms: list[Expr]) -> Expr:
    return reduce(lambda one, other: make("+", one, other), terms)


def line(b: Builder, size: int) -> Expr:
    return arange(size, b.pick((1, 2, size, 5)) if b.may("range starts", 35) else 0)


@leaf("index")
def _plain(b: Builder, type_: Type) -> Expr:
    shape = type_.shape
    if not shape:
        places = [place for place, _ in (*b.programs, *b.counters, *b.counters)]
        return b.pick(places) if places and b.chance(55) else b.number(0, b.pick((3, 5, 9)))
    if len(shape) == 1:
        return line(b, shape[0])
    terms, span = list[Expr](), 1
    for axis in b.shuffled(len(shape)) if b.may("transposed addresses") else reversed(range(len(shape))):
        term = along(b.index((shape[axis],)), axis, len(shape))
        terms.insert(0, make("*", term, b.number(span, span + 2)) if span > 1 else term)
        span *= shape[axis]
    return total(terms)


@production("index", weight=4)
def _shifted(b: Builder, type_: Type) -> Expr:
    terms = [b.index(type_.shape), b.index(())]
    return total(terms[::-1] if b.chance(50) else terms)


@production("index", weight=3)
def _tiled(b: Builder, type_: Type) -> Expr | None:
    if len(type_.shape) != 1:
        return None
    return make("+", make("*", b.index(()), const(type_.lanes)), line(b, type_.lanes))


@production("index", weight=3)
def _strided(b: Builder, type_: Type) -> Expr:
    return make("*", b.index(type_.shape), b.pick((const(2), const(3), b.number(0, 4), b.number(1, 1))))


@production("index", weight=2)
def _summed(b: Builder, type_: Type) -> Expr:
    return make("+", b.index(type_.shape), b.index(b.part_of(type_.shape)))


@production("index")
def _lowered(b: Builder, type_: Type) -> Expr:
    return make("-", make("+", b.index(type_.shape), b.number(3, 6)), b.number(0, 3))


@production("index", weight=2)
def _descending(b: Builder, type_: Type) -> Expr:
    lanes, top = row_major(type_.shape) if type_.shape else b.number(0, 1), b.number(type_.lanes, type_.lanes + 3)
    form = b.below(3)
    if form == 0:
        return make("-", top, lanes)
    return make("+", make("*", lanes, b.number(-1, -1)) if form == 1 else make("neg", lanes), top)


@production("index", weight=3)
def _divided(b: Builder, type_: Type) -> Expr:
    value = b.index(type_.shape)
    return make(b.pick(("//", "%", "//", "%", "cdiv")), value, cast(b.number(2, 5), value.dtype))


@production("index")
def _unravelled(b: Builder, type_: Type) -> Expr:
    flat, width = b.bind("index", narrow(b, type_.shape)), b.number(2, 4)
    return make("+", make("*", make("//", flat, width), b.number(4, 7)), make("%", flat, width))


@production("index", weight=2)
def _multiplied(b: Builder, type_: Type) -> Expr:
    one = b.index(type_.shape)
    return make("*", one, one if type_.lanes <= 16 and b.chance(50) else b.index(b.part_of(type_.shape)))


@production("index", weight=2)
def _bitwise(b: Builder, type_: Type) -> Expr:
    value = b.index(type_.shape)
    return make(b.pick(("&", "|", "^", "<<", ">>")), value, cast(b.number(0, 3), value.dtype))


@production("index", weight=2)
def _clamped(b: Builder, type_: Type) -> Expr:
    value = b.index(type_.shape)
    if b.chance(25):
        return make("abs", make("-", value, b.number(0, 5)))
    bound = cast(b.index(b.pick((type_.shape, (), ()))), value.dtype)
    return make(b.pick(("minimum", "maximum")), value, bound, attrs=(False,))


@production("index", weight=2)
def _selected(b: Builder, type_: Type) -> Expr:
    one = b.index(type_.shape)
    if b.may("conditional expressions", 25):
        return make("choose", b.mask(()), one, cast(b.index(type_.shape), one.dtype), attrs=(b.may_call(),))
    return make("where", b.mask(b.part_of(type_.shape)), one, cast(b.index(b.part_of(type_.shape)), one.dtype))


@production("index", weight=5)
def loaded(b: Builder, type_: Type) -> Expr:
    dtype = b.pick(("int32", "int64", "int32", "int64", "int16", "int8"))
    place = spread(b.index(()), type_.shape) if b.may("uniform indices", 15) else b.index(type_.shape)
    pointer = offset(b.buffer(dtype, "indices", b.pick((3, 7, 12))), place)
    masked = [b.mask(type_.shape), const(b.below(2), dtype)] if b.may("masked indices", 30) else []
    return cast(make("load", pointer, *masked), dtype if dtype == "int64" else "int32")


@production("index", weight=3)
def _converted(b: Builder, type_: Type) -> Expr:
    value = b.index(type_.shape)
    if b.chance(65):
        return cast(value, "int64")
    return cast(cast(value, b.pick(("int64", "float32", "int16"))), "int32")


@production("index", weight=2)
def _interpolated(b: Builder, type_: Type) -> Expr:
    """As a resize works out where to read."""
    place = make(b.pick(("*", "+", "/")), cast(b.index(type_.shape), "float32"), const(b.pick((0.5, 2)), "float32"))
    if b.chance(50):
        place = make(b.pick(("floor", "ceil")), place)
    if b.chance(50):
        most = make("+", cast(b.index(b.part_of(type_.shape)), "float32"), const(1, "float32"))
        inner = cast(b.index(()), "float32")
        value, most = (place, most) if b.chance(70) else (inner, place)
        place = make("clamp", value, const(0, "float32"), most)
    return cast(place, b.pick(tree.INDICES))


@production("index")
def _unsigned_index(b: Builder, type_: Type) -> Expr:
    value = cast(b.index(type_.shape), dtype := b.pick(tree.UNSIGNED))
    if b.chance(60):
        value = make(b.pick(("//", "%", ">>", "+", "*")), value, cast(b.number(2, 3), dtype))
    return cast(value, b.pick(tree.INDICES))


@production("index", weight=2)
def _promised(b: Builder, type_: Type) -> Expr:
    """With a hint that is true."""
    shape = type_.shape
    if len(shape) == 1 and b.chance(50):
        lanes = make("+", make("*", b.index(()), const(shape[0])), arange(shape[0]))
        return make("multiple_of", lanes, attrs=(shape[0], True)) if shape[0].bit_count() == 1 else lanes
    if shape or b.chance(40):
        factor = b.pick((2, 4))
        return make("multiple_of", make("*", b.index(shape), const(factor)), attrs=(factor, False))
    value = b.bind("index", b.index(()))
    return make("assume", value, make(*b.pick(((">=", value, const(0)), ("<", value, const(2**20))))))


@production("index")
def _far(b: Builder, type_: Type) -> Expr:
    """It passes 2**32 on its way."""
    far = tree.scalar(b.name("far"), "int64", 2**32, 2**32 + 3)
    return make("-", make("+", b.index(type_.shape), far), const(2**32, "int64"))


@production("index")
def _counted(b: Builder, type_: Type) -> Expr:
    ones = cast(b.mask(type_.shape), "int32")
    if type_.shape and b.chance(50):
        return make("scan", ones, attrs=("cumsum", b.below(len(type_.shape)), False, 0))
    return make("+", ones, b.index(type_.shape))


@production("index", weight=2)
def _reduced(b: Builder, type_: Type) -> Expr | None:
    shape, size = type_.shape, b.size()
    if len(shape) == 3 or type_.lanes * size > b.most_lanes:
        return None
    axis = b.below(len(shape) + 1)
    how = b.pick(("min", "max", "sum", "argmax"))
    return make("reduce", b.index((*shape[:axis], size, *shape[axis:])), attrs=(how, axis, False, 0))


@production("index", weight=2)
def _uniform(b: Builder, type_: Type) -> Expr:
    if not type_.shape:
        return Expr(b.pick(("num_programs", "program_id")), Type("int32"), (), (b.below(3),))
    return spread(b.index(()), type_.shape)


@production("index", weight=2)
def _repeated(b: Builder, type_: Type) -> Expr | None:
    shape = type_.shape
    if len(shape) < 2:
        return None
    axis = b.below(len(shape))
    kept = tuple(each != axis for each in range(len(shape)))
    return spread(make("expand", b.index((*shape[:axis], *shape[axis + 1 :])), attrs=(kept,)), shape)
