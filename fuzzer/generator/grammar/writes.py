"""The statements that write: stores, updates in place, and atomics. Their sort is "write"."""

from fuzzer.generator.forms import along, cast, offset, spread
from fuzzer.generator.grammar import folds, values
from fuzzer.generator.grammar.blocks import block, block_load
from fuzzer.generator.grammar.builder import Builder, production
from fuzzer.generator.grammar.pointers import sink
from fuzzer.generator.rules import make
from fuzzer.generator.tree import Effect, Expr, Shape, Type, arange, const


def emit(b: Builder, write: Expr) -> Expr:
    b.body.append(Effect(write))
    return write


def maybe_mask(b: Builder, type_: Type, feature: str = "masked stores") -> list[Expr]:
    return [b.mask(b.part_of(type_.shape))] if b.may(feature) else []


def observe(b: Builder, value: Expr, mask: Expr | None = None) -> Expr:
    """Stores it in an output of its own."""
    pointer = sink(b, b.buffer(value.dtype, "output"), value.shape).pointer
    return emit(b, make("store", pointer, value, *([mask] if mask else maybe_mask(b, value.type))))


def write(b: Builder) -> None:
    type_ = Type(b.dtype(), b.shape())
    if b.chance(40) or not b.produce("write", type_):
        observe(b, b.value(*type_[:2]))


@production("write", weight=2)
def _store_of_a_mask(b: Builder, type_: Type) -> Expr:
    mask = b.bind("mask", b.mask(type_.shape))
    return observe(b, mask, mask if b.chance(20) else None)


@production("write", weight=2)
def _selection(b: Builder, type_: Type) -> Expr:
    """The front end analyses the condition of a `where` as it does a mask."""
    return observe(b, make("where", b.mask(type_.shape), b.value(*type_[:2]), values.literal(b, type_.dtype)))


@production("write", weight=4)
def _scalar_arithmetic(b: Builder, type_: Type) -> Expr:
    return observe(b, values.arithmetic(b, Type(type_.dtype)))


@production("write", weight=2)
def _broadcast_store(b: Builder, type_: Type) -> Expr:
    value = values.literal(b, type_.dtype) if b.chance(40) else b.value(type_.dtype, b.part_of(type_.shape))
    pointer = sink(b, b.buffer(type_.dtype, "output"), type_.shape).pointer
    return emit(b, make("store", pointer, value, b.mask(b.part_of(type_.shape))))


@production("write", weight=3)
def _under_one_mask(b: Builder, type_: Type) -> Expr:
    mask = b.bind("mask", b.mask(b.part_of(type_.shape)))
    return observe(b, values.masked_load(b, b.source(*type_[:2]), mask), mask)


@production("write", weight=3)
def _in_place(b: Builder, type_: Type) -> Expr:
    pointer = b.bind("sink", sink(b, b.buffer(type_.dtype), type_.shape, by_trip=b.chance(50)).pointer, False)
    masks = [b.bind("mask", each) for each in maybe_mask(b, type_)]
    old = b.bind("value", values.masked_load(b, pointer, *masks) if masks else make("load", pointer))
    stored = emit(b, make("store", pointer, make(b.pick(("+", "-")), old, b.value(*type_[:2])), *masks))
    if b.chance(60):
        observe(b, b.pick((old, make("load", pointer), make("-", make("load", pointer), old))))
    return stored


@production("write", weight=3)
def _block_store(b: Builder, type_: Type) -> Expr:
    shape = _block_shape(b, type_)
    value, (pointer, checked) = b.value(type_.dtype, shape), block(b, type_.dtype, shape, holds="output")
    stored = emit(b, make("block_store", pointer, value := b.bind("value", value), attrs=(checked,)))
    return observe(b, value) if b.chance(40) else stored


@production("write")
def _block_in_place(b: Builder, type_: Type) -> Expr:
    both = block(b, type_.dtype, _block_shape(b, type_), holds="data")
    new = make("+", b.bind("value", block_load(b, both)), b.value(type_.dtype, b.pick(((), both.pointer.shape))))
    return emit(b, make("block_store", both.pointer, new, attrs=(both.checked,)))


@production("write")
def _from_one_lane(b: Builder, type_: Type) -> Expr | None:
    """The lanes along an axis share an address, and the mask leaves at most one of them."""
    shape, rank = type_.shape, len(type_.shape)
    if not shape:
        return None
    axis = b.below(rank)
    rows = sink(b, b.buffer(type_.dtype, "output"), (*shape[:axis], *shape[axis + 1 :])).pointer
    rows = make("expand", rows, attrs=(tuple(each != axis for each in range(rank)),)) if rows.shape else rows
    lanes = along(arange(shape[axis]), axis, rank)
    mask = make("==", lanes, b.number(0, shape[axis] - 1)) if b.chance(60) else make("<", lanes, b.number(1, 1))
    return emit(b, make("store", offset(rows, make("*", lanes, b.number(0, 0))), b.value(*type_[:2]), mask))


@production("write", weight=3)
def _block_load(b: Builder, type_: Type) -> Expr:
    return observe(b, block_load(b, block(b, type_.dtype, _block_shape(b, type_))))


def _block_shape(b: Builder, type_: Type) -> Shape:
    """Mostly one that has an order."""
    return type_.shape if type_.shape and b.chance(40) else (b.pick((2, 4)), b.size())


@production("write", weight=2)
def _interleaved_stores(b: Builder, type_: Type) -> Expr | None:
    if not type_.shape:
        return None
    halves = values.pairs(b, type_.dtype, type_.lanes)[::-1] if len(type_.shape) == 1 and b.chance(60) else None
    one, other = halves or (b.value(*type_[:2]), b.value(*type_[:2]))
    pointer = sink(b, b.buffer(type_.dtype, "output"), type_.shape, spacing=2).pointer
    masks = maybe_mask(b, type_)
    first, second = pointer, offset(pointer, b.pick((const(1), const(1), b.number(1, 1))))
    if pointer.op == "offset" and b.chance(50):
        second = offset(pointer.args[0], make("+", pointer.args[1], const(1)))
    first, second = (second, first) if b.chance(30) else (first, second)
    emit(b, make("store", first, one, *masks))
    if b.chance(15):
        observe(b, b.bind("value", make("load", first), is_shared=False))
    return emit(b, make("store", second, other, *(masks if b.chance(70) else maybe_mask(b, type_))))


@production("write", weight=6)
def _atomic(b: Builder, type_: Type) -> Expr:
    # The vendor's table has the others outside loops only, and add, max and min without int64.
    how = b.pick(("add", "add", "max", "min", *(() if b.counters else ("and", "or", "xor", "xchg", "cas"))))
    dtypes = {
        "add": ("float32", "float16"),
        "max": ("float32",),
        "min": ("float32",),
        **dict.fromkeys(("xchg", "cas"), ("float32", "int64")),
    }
    dtype = b.dtype(("int32", *dtypes.get(how, ("int64",)), *("int16", "int8") * b.is_ascend))
    shape, uses_result = type_.shape, b.chance(50)
    if uses_result or how in ("xchg", "cas") or dtype == "float16" or b.chance(40):
        pointer = sink(b, b.buffer(dtype), shape, by_trip=b.chance(50)).pointer
    else:
        pointer = offset(b.buffer(dtype), b.index(shape))
    if how == "cas":
        expected = spread(const(1, dtype), shape) if b.chance(50) else cast(make("+", b.index(shape), const(1)), dtype)
        atomic = make("cas", pointer, expected, b.value(dtype, shape))
    else:
        operand = const(1, dtype) if b.chance(25) else b.value(dtype, shape)
        masks = [b.bind("mask", each) for each in maybe_mask(b, type_, "masked atomics")]
        atomic = make("atomic", pointer, operand, *masks, attrs=(how,))
    return observe(b, b.bind("value", atomic)) if uses_result else emit(b, atomic)


@production("write", weight=2)
def _matrix_product(b: Builder, type_: Type) -> Expr:
    return observe(b, b.bind("value", folds.product(b)))


@production("write", weight=2)
def _approximation(b: Builder, type_: Type) -> Expr:
    return observe(b, values.approximation(b, b.pick(((), type_.shape))))
