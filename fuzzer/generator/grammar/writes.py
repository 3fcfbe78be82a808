"""The statements that write: stores, updates in place, and atomics. Their sort is "write"."""

from fuzzer.generator.forms import along, cast, offset, spread
from fuzzer.generator.grammar import folds, lanewise, products, shapes, values
from fuzzer.generator.grammar.blocks import block, block_load, descriptor
from fuzzer.generator.grammar.builder import Builder, production
from fuzzer.generator.grammar.indices import total
from fuzzer.generator.grammar.pointers import apart, indexed, sink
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
    if b.is_plain and b.chance(65):
        family = b.pick((lanewise.operation, lanewise.operation, lanewise.operation, folds.fold, shapes.rearrangement))
        observe(b, family(b, type_) or lanewise.operation(b, type_))
    elif b.chance(40) or not b.produce("write", type_):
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
    return observe(b, lanewise.operation(b, Type(type_.dtype)))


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


@production("write", weight=2)
def _swap_in_place(b: Builder, type_: Type) -> Expr:
    """Of two tensors, or of two parts of one. Both loads come before both stores."""
    one, span = sink(b, b.buffer(type_.dtype), type_.shape)
    other = offset(one, const(span)) if b.chance(50) else sink(b, b.buffer(type_.dtype), type_.shape).pointer
    pointers = [b.bind("sink", each, is_shared=False) for each in (one, other)]
    masks = [b.bind("mask", each) for each in maybe_mask(b, type_)]
    old = [b.bind("value", values.masked_load(b, each, *masks) if masks else make("load", each)) for each in pointers]
    emit(b, make("store", pointers[0], old[1], *masks))
    return emit(b, make("store", pointers[1], old[0], *masks))


@production("write", weight=2)
def _through_a_descriptor(b: Builder, type_: Type) -> Expr | None:
    if not b.is_ascend:  # Upstream needs an allocator for them.
        return None
    if b.chance(50):
        pointer, checked = descriptor(b, type_.dtype)
        return observe(b, b.bind("value", make("block_load", pointer, attrs=(checked, "zero"))))
    pointer, checked = descriptor(b, type_.dtype, "output")
    return emit(b, make("block_store", pointer, b.value(type_.dtype, pointer.shape), attrs=(checked,)))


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
        "add": ("float32", "float16", *["bfloat16"] * b.is_ascend),
        **dict.fromkeys(("max", "min"), ("float32", *("float16", "bfloat16") * b.is_ascend)),
        **dict.fromkeys(("xchg", "cas"), ("float32", "int64")),
    }
    dtype = b.dtype(("int32", *dtypes.get(how, ("int64",)), *("int16", "int8") * b.is_ascend))
    shape, uses_result = type_.shape, b.chance(50)
    if uses_result or how in ("xchg", "cas") or dtype in ("float16", "bfloat16") or b.chance(40):
        pointer = sink(b, b.buffer(dtype), shape, by_trip=b.chance(50)).pointer
    else:
        pointer = offset(b.buffer(dtype), b.index(shape))
    if how == "cas":
        expected = spread(const(1, dtype), shape) if b.chance(50) else cast(make("+", b.index(shape), const(1)), dtype)
        atomic = make("cas", pointer, expected, b.value(dtype, shape), attrs=_order(b))
    else:
        operand = const(1, dtype) if b.chance(25) else b.value(dtype, shape)
        masks = [b.bind("mask", each) for each in maybe_mask(b, type_, "masked atomics")]
        atomic = make("atomic", pointer, operand, *masks, attrs=(how, *_order(b)))
    return observe(b, b.bind("value", atomic)) if uses_result else emit(b, atomic)


def _order(b: Builder) -> tuple[str, ...]:
    """An atomic's `sem` and `scope`, which must take in every program."""
    if not b.may("orders of atomics", 50):
        return ()
    return b.pick(("relaxed", "acquire", "release", "acq_rel")), b.pick(("gpu", "sys", *["cta"] * (not b.programs)))


@production("write", weight=2)
def _at_a_claimed_place(b: Builder, type_: Type) -> Expr:
    """An atomic's result is an offset, as when a queue is filled or drained."""
    is_read = b.chance(50)
    counter = sink(b, b.buffer("int32", "indices", 7), type_.shape if is_read and b.chance(50) else ()).pointer
    how = b.pick(("add", "add", "max", "min", *["xchg"] * (not b.counters)))
    place = b.bind("index", make("atomic", counter, const(b.pick((1, 2, 4))), attrs=(how, *_order(b))))
    if is_read:
        return observe(b, make("load", indexed(b, b.buffer(type_.dtype), make("+", place, b.index(type_.shape)))))
    size = b.size()
    stretches, _ = apart(b, size + 64)
    pointer = offset(b.buffer(type_.dtype, "output"), total([*stretches, place, arange(size)]))
    return emit(b, make("store", pointer, b.value(type_.dtype, (size,))))


@production("write", weight=2)
def matrix_product(b: Builder, type_: Type) -> Expr:
    type_ = products.product_type(b)
    start = products.accumulator(b, type_) if b.chance(35) else None
    return store_product(b, b.bind("value", products.product(b, type_, start)))


def store_product(b: Builder, product: Expr) -> Expr:
    result = products.finished(b, product)
    with b.plainly():
        if b.may("_block_store", 15):
            pointer, checked = block(b, result.dtype, result.shape, holds="output")
            return emit(b, make("block_store", pointer, result, attrs=(checked,)))
        if b.may("_atomic", 15):  # As when K is split.
            pointer = sink(b, b.buffer(result.dtype), result.shape).pointer
            return emit(b, make("atomic", pointer, result, attrs=("add",)))
        return observe(b, result)


@production("write", weight=4)
def _approximation(b: Builder, type_: Type) -> Expr:
    return observe(b, lanewise.approximation(b, b.pick(((), type_.shape, type_.shape))))
