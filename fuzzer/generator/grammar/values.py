"""Where data comes from: loads, literals and arguments."""

import math

from fuzzer.generator import tree
from fuzzer.generator.forms import cast, offset, spread
from fuzzer.generator.grammar.builder import Builder, leaf, production
from fuzzer.generator.rules import make
from fuzzer.generator.tree import FLOATS, UNSIGNED, Expr, Shape, Type, arange, const


def literal(b: Builder, dtype: str) -> Expr:
    number = b.pick((0, 1, 2, 3, -1, -5, 7, 0.5 if dtype in FLOATS else 100))
    return const(abs(number) if dtype in UNSIGNED else number, dtype)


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


def typed(b: Builder, dtype: str, shape: Shape) -> Expr:
    """A value of any dtype. An unsigned one is cast, mostly from the same bits."""
    if dtype not in UNSIGNED:
        return b.value(dtype, shape)
    return cast(b.value(dtype[1:] if b.chance(75) else b.pick(tree.INTEGERS), shape), dtype)


@production("value", weight=2)
def _hinted(b: Builder, type_: Type) -> Expr:
    return make("multibuffer" if b.is_ascend and type_.shape and b.chance(70) else "debug_barrier", _load(b, type_))


@production("value", weight=3)
def _from_numbers(b: Builder, type_: Type) -> Expr:
    if b.chance(60):
        return cast(b.index(type_.shape), type_.dtype)
    given = tree.scalar(b.name("f"), "float32", -3, 5) if type_.dtype in FLOATS else b.number(-5, 5)
    return spread(cast(given, type_.dtype) if b.chance(60) else literal(b, type_.dtype), type_.shape)


def pairs(b: Builder, dtype: str, size: int) -> tuple[Expr, Expr]:
    """The even and the odd elements of a row, as a rotary embedding loads them."""
    base, evens = b.source(dtype, ()), b.bind("index", make("*", arange(size), const(2)))
    masked = [b.mask((size,)), const(0, dtype)] if b.chance(40) else []
    odds = make("+", evens, const(b.pick((1, 1, 3))))
    return make("load", offset(base, evens), *masked), make("load", offset(base, odds), *masked)
