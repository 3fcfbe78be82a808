"""Masks and conditions."""

from functools import reduce

from fuzzer.generator.forms import along, cast, spread
from fuzzer.generator.grammar.builder import Builder, leaf, production
from fuzzer.generator.grammar.indices import line, narrow
from fuzzer.generator.rules import make
from fuzzer.generator.tree import COMPARISONS, UNSIGNED, Expr, Type, const


def bounded(b: Builder, lanes: Expr, comparisons: tuple[str, ...] = ("<",)) -> Expr:
    """With a bound near the lanes' own values, so that some pass and some do not."""
    size = max(lanes.shape, default=1) if lanes.op == "broadcast" else lanes.type.lanes
    bound = b.index(()) if b.may("computed bounds", 30) else b.number(0 if b.chance(30) else size // 2, size + 3)
    if b.may("remaining lengths", 15):  # As `n - k * BLOCK`, which may be negative.
        bound = make("-", bound, b.index(()))
    return make(b.pick(comparisons), lanes, bound)


def _range(b: Builder, size: int) -> Expr:
    lanes = b.chance(50) and b.known("index", lambda other: other.shape == (size,))
    lanes = lanes or (make("+", line(b, size), b.index(())) if b.chance(40) else line(b, size))
    return cast(lanes, "int64") if b.may("wide masks", 15) else lanes


def _along_axes(b: Builder, type_: Type, comparisons: tuple[str, ...]) -> Expr:
    shape, rank = type_.shape, len(type_.shape)
    if not shape and b.may("integers as conditions", 15):
        return cast(narrow(b, ()), "bool")
    if not shape:
        return make(b.pick(COMPARISONS), b.index(()), b.number(0, 4))
    parts = []
    for axis in [axis for axis in range(rank) if b.chance(75)] or [b.below(rank)]:
        lanes = _range(b, shape[axis])
        is_early = b.chance(50)
        if not is_early:
            lanes = along(lanes, axis, rank)
            lanes = spread(lanes, shape) if b.may("bounds after broadcasts", 20) else lanes
        mask = bounded(b, lanes, comparisons)
        parts.append(along(mask, axis, rank) if is_early else mask)
    return spread(reduce(lambda one, other: make("&", one, other), parts), shape)


@leaf("mask")
def _below_a_bound(b: Builder, type_: Type) -> Expr:
    return _along_axes(b, type_, ("<",))


@production("mask", weight=5)
def _against_a_bound(b: Builder, type_: Type) -> Expr:
    return _along_axes(b, type_, (*COMPARISONS, ">=", "=="))


@production("mask", weight=2)
def _window(b: Builder, type_: Type) -> Expr:
    return make("&", _along_axes(b, type_, (">=", ">=", ">")), _along_axes(b, type_, ("<", "<=")))


@production("mask", weight=3)
def _of_an_index(b: Builder, type_: Type) -> Expr:
    mask = bounded(b, b.index(type_.shape), COMPARISONS)
    return make(mask.op, *mask.args[::-1]) if b.chance(25) else mask


@production("mask", weight=2)
def _between_indices(b: Builder, type_: Type) -> Expr:
    rank = len(type_.shape)
    if rank != 2:
        return make(b.pick(COMPARISONS), b.index(type_.shape), b.index(type_.shape))
    return make(b.pick(COMPARISONS), *(along(_range(b, type_.shape[axis]), axis, rank) for axis in b.shuffled(rank)))


@production("mask")
def _unsigned_window(b: Builder, type_: Type) -> Expr:
    """One comparison for both ends, since what is negative wraps round."""
    dtype, lanes = b.pick(UNSIGNED), make("-", b.index(type_.shape), b.number(0, 2))
    return make(b.pick(("<", "<=", ">=")), cast(lanes, dtype), cast(b.number(1, type_.lanes), dtype))


@production("mask")
def _periodic(b: Builder, type_: Type) -> Expr:
    lanes = b.index(type_.shape)
    return make(b.pick(("==", "!=")), make("%", lanes, const(b.pick((2, 3)), lanes.dtype)), const(0))


@production("mask")
def _of_values(b: Builder, type_: Type) -> Expr:
    dtype = b.dtype()
    other = const(b.below(3), dtype) if b.chance(60) else b.value(dtype, b.part_of(type_.shape))
    return make(b.pick(COMPARISONS), b.value(dtype, type_.shape), other)


@production("mask", weight=5)
def _combined(b: Builder, type_: Type) -> Expr:
    parts = [b.mask(type_.shape), b.mask(b.pick((type_.shape, type_.shape, b.part_of(type_.shape), ())))]
    logical = ("and", "or") if b.is_ascend or not type_.shape else ("&", "|")  # Upstream deprecates them for tiles.
    return make(b.pick(("&", "&", "&", "&", "|", "|", "^", *logical)), *(parts[::-1] if b.chance(40) else parts))


@production("mask")
def _negated(b: Builder, type_: Type) -> Expr:
    return make("~", b.mask(type_.shape))


@production("mask", weight=2)
def _same_in_all_lanes(b: Builder, type_: Type) -> Expr:
    return spread(const(b.below(2), "bool") if b.chance(50) else b.mask(()), type_.shape)


@production("mask")
def _chosen_mask(b: Builder, type_: Type) -> Expr:
    if b.chance(50):
        chosen = b.number(1, 2) if b.chance(25) else const(b.pick((1, 1, 2, 0)))
        return make("!=", make("where", b.mask(type_.shape), chosen, const(b.below(2))), const(0))
    return make("where", b.mask(b.part_of(type_.shape)), b.mask(type_.shape), b.mask(type_.shape))


@production("mask", weight=2)
def _loaded_mask(b: Builder, type_: Type) -> Expr:
    if b.chance(30):
        return cast(b.value(b.dtype(), type_.shape), "bool")
    masked = [b.mask(type_.shape), const(b.below(2), "bool")] if b.chance(30) else []
    return make("load", b.source("bool", type_.shape), *masked)


@production("mask")
def _any_or_all(b: Builder, type_: Type) -> Expr | None:
    shape, size = type_.shape, b.size()
    if len(shape) == 3 or type_.lanes * size > b.most_lanes:
        return None
    return make("reduce", b.mask((*shape, size)), attrs=(b.pick(("any", "all")), len(shape), False, 0))
