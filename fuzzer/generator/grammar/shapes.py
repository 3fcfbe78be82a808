"""Ops that move lanes about."""

from fuzzer.generator.forms import cast, spread
from fuzzer.generator.grammar.builder import Builder, production
from fuzzer.generator.grammar.indices import narrow
from fuzzer.generator.rules import make
from fuzzer.generator.tree import FLOATS, Expr, Shape, Type, const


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


@production("value", "value", "index", "mask")
def _joined_or_split(b: Builder, type_: Type) -> Expr | None:
    shape = type_.shape
    if len(shape) == 3 or not shape or type_.lanes > b.most_lanes:
        return None
    if shape[-1] % 2 or b.chance(40):
        return make("split", _alike(b, type_, (*shape, 2)), attrs=(b.below(2),))
    op, half = ("join", shape[:-1]) if shape[-1] == 2 else ("interleave", (*shape[:-1], shape[-1] // 2))
    one, other = (_alike(b, type_, half) for _ in range(2))
    return make(op, one, cast(other, one.dtype))


@production("value", weight=2)
def _reordered(b: Builder, type_: Type) -> Expr | None:
    shape, last = type_.shape, len(type_.shape) - 1
    if not shape or min(shape) == 1 or type_.lanes > b.most_lanes:
        return None
    value = b.value(*type_[:2])
    if type_.dtype in (*FLOATS, "int8") and b.chance(40):
        axis = b.below(len(shape))
        return make("gather", value, make("%", narrow(b, shape), const(shape[axis])), attrs=(axis,))
    if b.chance(50) or (b.is_ascend and type_.dtype not in FLOATS):  # Ascend sorts only floats.
        return make("flip", value, attrs=(b.below(len(shape)),))
    return make("sort", value, attrs=(last, b.chance(50)))


@production("value")
def _greatest(b: Builder, type_: Type) -> Expr | None:
    shape = type_.shape
    if not shape or shape[-1] == 1 or type_.lanes.bit_count() > 1 or type_.lanes > 16:
        return None
    return make("topk", b.value(type_.dtype, (*shape[:-1], shape[-1] * b.pick((1, 2, 4)))), attrs=(shape,))


@production("value", "index", weight=2)
def _sliced(b: Builder, type_: Type) -> Expr | None:
    shape = type_.shape
    if not b.is_ascend or type_.lanes > b.most_lanes:
        return None
    if not shape:
        line = (b.size(),)
        tile = b.chance(50) and _sliced(b, type_._replace(shape=line))
        return make("get_element", tile or _alike(b, type_, line), b.bind("index", b.number(0, line[0] - 1)))
    size, rest = shape[0], [const(0)] * (len(shape) - 1)
    if rest and shape[-1] > 1 and b.chance(50):  # Of each row.
        if b.chance(50):
            whole = _alike(b, type_, (*shape[:-1], 2 * shape[-1]))
            return make("extract_slice", whole, *rest, b.number(0, shape[-1]), attrs=(shape, 1))
        whole, part = _alike(b, type_, shape), _alike(b, type_, (*shape[:-1], shape[-1] // 2))
        return make("insert_slice", whole, cast(part, whole.dtype), *rest, b.number(0, shape[-1] // 2))
    if size == 1 or b.chance(50):
        whole, step = _alike(b, type_, (2 * size, *shape[1:])), b.pick((1, 2))
        return make("extract_slice", whole, b.number(0, size if step == 1 else 1), *rest, attrs=(shape, step))
    whole, part = _alike(b, type_, shape), _alike(b, type_, (size // 2, *shape[1:]))
    return make("insert_slice", whole, cast(part, whole.dtype), b.number(0, size // 2), *rest)


def rearrangement(b: Builder, type_: Type) -> Expr | None:
    """Any of them, whichever features are on."""
    b.sort = "value"
    return b.pick((_reshaped, _permuted, _permuted, _broadcast, _joined_or_split, _reordered, _sliced))(b, type_)
