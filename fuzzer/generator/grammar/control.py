"""Whole kernels, and their branches and loops, with values, offsets, masks and pointers carried through."""

from typing import NamedTuple

from fuzzer.generator.checking import checked
from fuzzer.generator.forms import cast, offset, row_major, spread
from fuzzer.generator.grammar import blocks, masks, products, values
from fuzzer.generator.grammar.builder import Builder
from fuzzer.generator.grammar.indices import narrow
from fuzzer.generator.grammar.pointers import indexed, sink
from fuzzer.generator.grammar.writes import emit, matrix_product, maybe_mask, observe, store_product, write
from fuzzer.generator.rules import make
from fuzzer.generator.slicing import sliced
from fuzzer.generator.tree import Assign, Body, Branch, Expr, Kernel, Loop, Return, Shape, Type, const

_GRIDS = (*[(2,)] * 5, (3,), (3,), (1, 2), (1, 1, 2), (2, 2), (2, 3), (2, 1, 2), (2, 2, 2))
_MOST_NESTING = 3
_PRODUCTS_PERCENT = 30  # Of the kernels with plain addresses.
_DATA = ("value", "product")
_CARRIED_SORTS = ("value", "index", "index", "mask", "source", "source", "sink", "block", "written block")


class _Carried(NamedTuple):
    sort: str
    node: Expr
    span: int = 0  # Of a sink.
    checked: Shape = ()  # Of a block.


def kernel(b: Builder, statements: int) -> Kernel:
    """With at least so many outermost statements, before the unused are dropped."""
    grid = b.pick(_GRIDS[:1] if b.is_large else _GRIDS) if b.has("grids") else (1,)
    for axis, count in enumerate(grid):
        if count > 1:
            b.programs.append((b.bind("index", Expr("program_id", Type("int32"), (), (axis,))), count))
    if b.is_plain and b.chance(_PRODUCTS_PERCENT):
        _products(b)
    while len(b.body) < statements:
        if b.may("early returns", 12):
            b.body.append(_return(b))
        _step(b, [])
    return checked(sliced(Kernel(tuple(b.body), grid)))


def _products(b: Builder) -> None:
    """A `dot` on its own, or one that adds to its accumulator in a loop or a branch."""
    if b.chance(45):
        matrix_product(b, Type("float32"))
    else:
        carried = _accumulator(b)
        b.pick((_loop, _loop, _loop, _branch))(b, [carried])
        _use(b, carried, [])


def _accumulator(b: Builder) -> _Carried:
    return _Carried("product", b.bind("value", products.accumulator(b, products.product_type(b))))


def _step(b: Builder, outer: list[_Carried]) -> None:
    construct = b.pick((_loop, _loop, _branch))
    if b.nesting < _MOST_NESTING and b.may(construct.__name__, 35 if b.nesting else 60):
        own = [_carry(b) for _ in range(b.pick((0, 0, 1) if outer else (1, 1, 1, 2, 2, 0)))]
        construct(b, own + [each for each in outer if b.chance(70)])
        for each in own:
            if each.sort in _DATA or construct is _branch or b.chance(50):
                _use(b, each, [])
    elif not outer or b.chance(20):
        write(b)


def _branch(b: Builder, carried: list[_Carried]) -> None:
    condition, arms = b.mask(()), list[Body]()
    may_return = not b.nesting and (b.is_ascend or not _has_block(carried))
    for _ in range(b.pick((1, 2, 2))):
        with b.inner() as body:
            for each in carried:
                _update(b, each, afresh=b.chance(50))
            _step(b, [each for each in carried if b.is_ascend or not _has_block([each])])
            if may_return and b.may("returns in branches", 25):
                body.append(_return(b))
                write(b)
            elif may_return and not arms and b.may("final returns", 20):
                write(b)
                body.append(Return(const(True, "bool")))
        arms.append(tuple(body))
    b.body.append(Branch(condition, *arms))


def _return(b: Builder) -> Return:
    condition = b.mask(())
    return Return(make("<", b.index(()), b.number(0, 4)) if condition.op == "const" else condition)


def _has_block(carried: list[_Carried]) -> bool:
    """Upstream says that it carries one only through `for` and a plain `if`, and it fails on nested ones."""
    return any(each.sort.endswith("block") for each in carried)


def _loop(b: Builder, carried: list[_Carried]) -> None:
    style = b.pick(("range", "range", "range", "while", "while", "tl.range", "unrolled", "tl.static_range"))
    if style == "while" and not b.is_ascend and _has_block(carried):
        style = "range"
    if style == "tl.range" and b.is_ascend and b.chance(40):
        style = "tl.parallel"
    start, end, step, most = _bounds(b, style)
    tile = next((each.node for each in carried if each.sort == "index" and each.node.shape), None)
    guard = None
    if style == "while" and b.chance(30):
        least = tile and make("reduce", tile, attrs=("min", None, False, 0))
        guard = make("<", least, b.number(2, 12)) if least else b.mask(()) if b.is_ascend else None
    loop = Loop(style, b.name("k"), start, end, step, (), guard)
    b.counters.append((Expr("counter", loop.counter_type, (), (loop.counter,)), most))
    with b.inner() as body:
        early = [each for each in carried if b.chance(25)]
        for each in early:
            _update(b, each)
        for each in carried:
            if each.sort not in _DATA and b.chance(85):
                _use(b, each, carried)
        _step(b, carried)
        for each in carried:
            if each.sort == "product" and b.nesting < _MOST_NESTING and b.may("conditional dots", 50):
                _branch(b, [each])
            elif each not in early:
                _update(b, each, afresh=b.may("resets", 20))
        _swap(b, carried)
    b.counters.pop()
    b.body.append(Loop(style, loop.counter, start, end, step, tuple(body), guard))


def _bounds(b: Builder, style: str) -> tuple[Expr, Expr, Expr, int]:
    """And a bound on the counter."""
    if style == "tl.static_range":
        return const(0), const(2), const(1), 2
    if style == "while" and not b.is_ascend:  # Upstream 3.6 crashes on one that it can tell is never entered.
        return b.number(0, 1), b.number(2, 4), b.number(1, 2), 4
    match b.below(7) if b.has("loop bounds") else 0:
        case 1:
            return b.number(0, 2), b.number(2, 5), b.number(2, 3), 5
        case 2:
            return b.number(1, 3), const(b.pick((-1, 0))), const(b.pick((-1, -2))), 4
        case 3:
            end = b.index(())
            return const(0), b.bind("index", make("%", end, const(4, end.dtype))), const(1), 3
        case 4:
            return b.bind("index", make("%", narrow(b, ()), const(3))), b.number(2, 4), const(1), 4
    return const(0), b.number(b.pick((0, 0, 2) if b.is_plain else (0, 2, 2)), 3), const(1), 3


def _carry(b: Builder) -> _Carried:
    sort, dtype, shape = "value" if b.is_plain and b.chance(75) else b.pick(_CARRIED_SORTS), b.dtype(), b.shape()
    if sort.endswith("block") and shape:
        pointer, checked_axes = blocks.block(b, dtype, shape, holds="output" * (sort != "block"))
        return _Carried(sort, b.bind("block", pointer, is_shared=False), checked=checked_axes)
    dtype = "bool" if sort in ("source", "sink") and b.may("carried bools", 15) else dtype
    if sort == "value" and b.may("accumulated products", 15):
        return _accumulator(b)
    if sort == "index" and b.may("uniform starts", 20):
        return _Carried(sort, b.bind(sort, spread(b.index(()), shape)))
    if sort == "sink":
        pointer, span = sink(b, b.buffer(dtype, "output"), shape, by_trip=False)
        return _Carried(sort, b.bind(sort, pointer, is_shared=False), span)
    if sort in ("index", "mask", "source"):
        first = b.index(shape) if sort == "index" else b.mask(shape) if sort == "mask" else b.source(dtype, shape)
        return _Carried(sort, b.bind(sort, first))
    return _Carried("value", b.bind("value", b.value(dtype, shape) if b.chance(40) else spread(const(0, dtype), shape)))


def _update(b: Builder, carried: _Carried, afresh: bool = False) -> None:
    sort, node, span, checked_axes = carried
    dtype, shape = node.dtype, node.shape
    step = b.index(shape) if sort in ("index", "source") and b.may("uneven steps", 25) else None
    match sort:
        case "product":
            start = make("*", node, const(2, dtype)) if b.may("rescaled accumulators", 25) else node
            new = products.product(b, node.type, None if afresh and b.chance(50) else start)
        case "value" if afresh:
            new = b.value(dtype, shape)
        case "value" if b.may("running selections", 30):
            new = make("where", b.mask(shape), b.value(dtype, shape), node)
        case "value" if b.may("running extremes", 20):
            new = make(b.pick(("minimum", "maximum")), node, b.value(dtype, shape), attrs=(False,))
        case "value":
            new = make(b.pick(("+", "+", "-")), node, b.value(dtype, shape))
        case "index" if afresh:
            new = cast(b.index(shape), dtype)
        case "index" if b.may("non-linear steps", 30):
            new = make(b.pick(("*", "*", "//", "%", "^")), node, const(b.pick((2, 3)), dtype))
        case "index":
            new = make("+", node, cast(step or b.pick((const(node.type.lanes), b.index(()))), dtype))
        case "mask":
            new = b.mask(shape) if afresh or b.chance(40) else make(b.pick(("&", "&", "|")), node, b.mask(shape))
        case "source":
            new = b.source(dtype, shape) if afresh else offset(node, step or b.pick((const(3), b.index(()))))
        case "sink":
            new = offset(node, b.number(span, span))
        case "written block" if not b.is_ascend:
            new = blocks.stepped_clear(b, blocks.Block(node, checked_axes))
        case _:
            new = blocks.advanced(b, blocks.Block(node, checked_axes))
    b.body.append(Assign(node.name, new))


def _swap(b: Builder, carried: list[_Carried]) -> None:
    """As double buffering does."""
    if len(carried) == 2 and carried[0].sort == carried[1].sort and carried[0].sort in ("value", "index", "source"):
        one, other = carried[0].node, carried[1].node
        if one.type == other.type and b.chance(50):
            kept = b.bind(carried[0].sort, one, is_shared=False)
            b.body += [Assign(one.name, other), Assign(other.name, kept)]


def _use(b: Builder, carried: _Carried, others: list[_Carried]) -> None:
    """So that an output depends on it."""
    sort, node, _, checked_axes = carried
    shape = node.shape
    match sort:
        case "sink":
            emit(b, make("store", node, b.value(node.dtype, shape), *maybe_mask(b, node.type)))
            return
        case "product":
            store_product(b, node)
            return
        case "written block":
            emit(b, make("block_store", node, b.value(node.dtype, shape), attrs=(checked_axes,)))
            return
        case "block":
            value = blocks.block_load(b, blocks.Block(node, checked_axes))
        case "source":
            mask = maybe_mask(b, node.type, "masked loads")
            value = values.masked_load(b, node, *mask) if mask else make("load", node)
        case "index":
            form, base = b.below(4), b.buffer(b.dtype())
            pointer = indexed(b, base, row_major(shape) if form == 3 else node)
            inside = masks.bounded(b, node, ("<", "<", ">=", "=="))
            if form < 2:
                value = make("load", pointer)
            elif form == 3 and b.chance(40):
                value = make("where", inside, make("load", pointer), values.literal(b, base.dtype))
            else:
                value = values.masked_load(b, pointer, inside)
        case "mask" if b.chance(40):
            observe(b, b.value(b.dtype(), shape), node)
            return
        case "mask":
            value = values.masked_load(b, b.source(b.dtype(), shape), node)
        case _:
            value = node
    total = next((each.node for each in others if each.sort == "value" and each.node.shape == shape), None)
    if total and b.chance(85):
        b.body.append(Assign(total.name, make("+", total, cast(value, total.dtype))))
    else:
        observe(b, value if value is node else b.bind("value", value))
