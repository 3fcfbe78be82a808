"""Pointers to load from, and pointers that no other lane or program writes through."""

import math
from typing import NamedTuple

from fuzzer.generator.forms import along, cast, offset, spread
from fuzzer.generator.grammar.builder import Builder, leaf, production
from fuzzer.generator.grammar.indices import loaded, total
from fuzzer.generator.memory import MOST_ELEMENTS
from fuzzer.generator.rules import make
from fuzzer.generator.tree import INTEGERS, UNSIGNED, Expr, Shape, Type, arange, const


class Sink(NamedTuple):
    pointer: Expr
    span: int  # It may be moved by any multiple of this.


@leaf("source")
def _indexed(b: Builder, type_: Type) -> Expr:
    base = b.known("buffer", lambda other: other.dtype == type_.dtype) if b.chance(25) else None
    return indexed(b, base or b.shared_buffer(type_.dtype), b.index(type_.shape))


def indexed(b: Builder, base: Expr, index: Expr) -> Expr:
    """As people write it, `x + row * width + column` adds its terms to the pointer one by one."""
    if index.shape and b.may("row bases", 50):
        base = offset(base, make("*", b.index(()), b.number(1, 9)) if b.chance(50) else b.number(0, 5))
    if index.op == "+" and b.may("chained offsets", 70):
        return offset(offset(base, index.args[0]), index.args[1])
    return offset(base, index)


@production("source", weight=4)
def _from_a_row(b: Builder, type_: Type) -> Expr:
    return offset(b.source(type_.dtype, ()), b.index(type_.shape))


@production("source", weight=3)
def _gathered(b: Builder, type_: Type) -> Expr:
    """Either the pointer or the loaded index may have fewer lanes."""
    shapes = (b.pick(((), b.part_of(type_.shape))), type_.shape)
    of_pointer, of_index = shapes if b.chance(70) else (type_.shape, b.part_of(type_.shape))
    return offset(b.source(type_.dtype, of_pointer), b.bind("index", loaded(b, Type("int32", of_index))))


@production("source", weight=3)
def _moved(b: Builder, type_: Type) -> Expr:
    pointer = b.source(type_.dtype, type_.shape)
    if b.chance(20):
        return make("offset", offset(pointer, b.number(3, 5)), b.number(0, 3), attrs=("-",))
    return offset(pointer, b.index(b.pick(((), b.part_of(type_.shape)))))


@production("source", weight=4)
def _axis_by_axis(b: Builder, type_: Type) -> Expr | None:
    shape, rank = type_.shape, len(type_.shape)
    if rank < 2:
        return None
    first, *others = b.shuffled(rank)
    if b.chance(50):
        pointer = along(b.source(type_.dtype, (shape[first],)), first, rank)
    else:
        pointer = offset(b.shared_buffer(type_.dtype), along(b.index((shape[first],)), first, rank))
    for axis in others if b.chance(75) else others[1:]:
        pointer = offset(pointer, along(make("*", b.index((shape[axis],)), b.number(2, 9)), axis, rank))
    return spread(pointer, shape)


@production("source")
def _one_of_two(b: Builder, type_: Type) -> Expr:
    one, other = (b.source(type_.dtype, type_.shape) for _ in range(2))
    if b.chance(30):
        return make("choose", b.mask(()), one, other)
    return make("where", b.mask(b.pick(((), type_.shape))), one, other)


@production("source")
def _from_an_integer(b: Builder, type_: Type) -> Expr | None:
    if type_.dtype == "bool":
        return None
    base = b.source(type_.dtype, ()) if b.chance(25) else b.buffer(type_.dtype)
    if b.chance(25):
        return make("via_integer", base, b.index(type_.shape))
    return indexed(b, make("via_integer", base, b.pick((const(0), b.index(())))), b.index(type_.shape))


@production("source")
def _reinterpreted(b: Builder, type_: Type) -> Expr | None:
    if type_.dtype not in INTEGERS:
        return None
    wider = b.pick(INTEGERS[INTEGERS.index(type_.dtype) :])
    if type_.dtype == "int32" and b.chance(80):
        shape = b.pick((type_.shape, ()))
        base = b.source("float32", shape) if shape or b.chance(50) else b.buffer("float32")
        bits = make("recast", base, attrs=("int32",))
        return bits if shape else offset(bits, b.index(type_.shape))
    if wider == type_.dtype:
        return None
    if b.is_ascend and b.chance(30):  # Upstream 3.6 takes the narrower elements for adjacent, and loads wrong ones.
        return make("recast", b.source(wider, type_.shape), attrs=(type_.dtype,))
    base = b.source(wider, ()) if b.chance(50) else b.buffer(wider)
    return offset(make("recast", base, attrs=(type_.dtype,)), b.index(type_.shape))


@production("source")
def _backwards(b: Builder, type_: Type) -> Expr:
    """Some of the offsets are negative, and must be widened as such."""
    steps = make("-", b.index(type_.shape), b.number(1, 3))
    return offset(offset(b.source(type_.dtype, ()), b.number(3, 5)), cast(steps, b.pick(INTEGERS)))


@production("source")
def _narrow_offsets(b: Builder, type_: Type) -> Expr:
    if b.may("unsigned", 50):
        high = make("+", b.index(type_.shape), const(b.pick((0, 0, 125))))
        return offset(b.source(type_.dtype, ()), cast(high, b.pick(UNSIGNED)))
    indices = offset(b.buffer(b.pick(("int8", "int16")), "indices", 9), b.index(type_.shape))
    return offset(b.source(type_.dtype, ()), make("load", indices))


def apart(b: Builder, span: int, by_trip: bool = True) -> tuple[list[Expr], int]:
    """Offsets that give each program a stretch of its own, and each trip too while there is room. And their span."""
    terms = []
    for place, count in (*b.programs, *b.counters * by_trip):
        if (place, count) in b.programs or span * count <= MOST_ELEMENTS // 2:
            terms.append(make("*", place, const(span)) if span > 1 else place)
            span *= count
    return terms, span


def sink(b: Builder, base: Expr, shape: Shape, by_trip: bool = True, spacing: int = 1) -> Sink:
    terms, span, rank = list[Expr](), spacing * (b.pick((2, 3)) if b.may("spaced writes", 12) else 1), len(shape)
    for axis in b.shuffled(rank) if b.may("transposed writes", 30) else reversed(range(rank)):
        lanes, reach = _distinct(b, shape[axis])
        term, gap = along(lanes, axis, rank), 2 * (bool(terms) and b.may("gaps", 30))
        terms.insert(0, make("*", term, b.number(span, span + gap) if terms else const(span)) if span > 1 else term)
        span = (span + gap) * reach
    places, span = apart(b, span, by_trip)
    if b.may("row bases", 15):
        base = offset(base, b.number(0, 3))
    if b.may("chained offsets"):
        for term in (*places, *terms):
            base = offset(base, term)
        return Sink(base, span)
    if terms and math.prod(shape) > 1:
        terms = [b.bind("index", total(terms)) if rank > 1 else terms[0]]
    lanes = total([*places, *terms]) if places or terms else const(0)
    return Sink(offset(base, cast(lanes, "int64") if b.may("wide writes", 15) else lanes), span)


def _distinct(b: Builder, size: int) -> tuple[Expr, int]:
    """Lanes that all differ, and a bound on them."""
    lanes = arange(size)
    if not b.may("scattered writes", 30):
        return lanes, size
    match b.below(6):
        case 0:
            return arange(size, 2), size + 2
        case 1:
            return make("-", arange(size, 3), const(3)), size
        case 2:
            return make("-", const(size - 1), lanes), size
        case 3:
            return make("%", make("+", lanes, cast(b.index(()), "int32")), const(size)), size
        case 4:
            return make("^", lanes, const(1)), size + 1
    order = b.buffer(b.pick(("int32", "int64")), "permutations", size)
    return b.bind("index", make("load", offset(order, lanes))), size
