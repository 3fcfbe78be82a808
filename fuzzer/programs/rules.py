"""The ops of the tree, and their types. Operands of one op are scalars or of one rank, and broadcast as in NumPy."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fuzzer.programs.combiners import COMBINERS
from fuzzer.programs.tree import (
    APPROXIMATE,
    COMPARISONS,
    FLOATS,
    INTEGERS,
    WRITES,
    Assign,
    Body,
    Branch,
    Effect,
    Expr,
    Invalid,
    Loop,
    Program,
    Return,
    Shape,
    Statement,
    Type,
    arange,
    const,
    with_roots,
)

NUMBERS = (*INTEGERS, *FLOATS)
BITS = (*INTEGERS, "bool")
INDICES = ("int32", "int64")
ALL = (*NUMBERS, "bool")
_BIT_TWINS = ({"float32", "int32"}, {"float16", "int16"})

Rule = Callable[..., Type]  # Of the operands' types, and then the attributes.
_RULES: dict[str, Rule] = {}


def make(op: str, *args: Expr, attrs: tuple[Any, ...] = ()) -> Expr:
    """Raises Invalid."""
    _need(not any(each.op in WRITES for each in args))
    return Expr(op, _RULES[op]([each.type for each in args], *attrs), args, attrs)


def cast(value: Expr, dtype: str) -> Expr:
    return value if value.dtype == dtype else make("cast", value, attrs=(dtype,))


def along(line: Expr, axis: int, rank: int) -> Expr:
    return line if rank == 1 else make("expand", line, attrs=(tuple(each == axis for each in range(rank)),))


def spread(value: Expr, shape: Shape) -> Expr:
    if value.shape == shape:
        return value
    return make("broadcast" if value.shape else "full", value, attrs=(shape,))


def row_major(shape: Shape) -> Expr:
    """The position of each lane."""
    total, stride = None, 1
    for axis in reversed(range(len(shape))):
        term = along(arange(shape[axis]), axis, len(shape))
        term = make("*", term, const(stride)) if stride > 1 else term
        total, stride = make("+", term, total) if total else term, stride * shape[axis]
    return total or const(0)


def offset(pointer: Expr, by: Expr) -> Expr:
    return pointer if by == const(0) else make("offset", pointer, by, attrs=("+",))


def _need(condition: object) -> None:
    if not condition:
        raise Invalid("ill typed")


def _rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def _joint(*types: Type) -> Shape:
    shapes = [each.shape for each in types if each.shape]
    _need(len(set(map(len, shapes))) <= 1)
    _need(all(len(set(sizes) - {1}) <= 1 for sizes in zip(*shapes, strict=True)))
    return tuple(map(max, zip(*shapes, strict=True)))


def _values(types: list[Type], dtypes: tuple[str, ...]) -> None:
    _need(all(each.kind == "value" and each.dtype in dtypes for each in types))


def _elementwise(dtypes: tuple[str, ...], gives: str = "", kind: str = "value", widens: bool = False) -> Rule:
    def rule(types: list[Type], *attrs: object) -> Type:
        _values(types, dtypes)
        present = {each.dtype for each in types}
        _need(len(present) == 1 or (widens and present == set(INDICES)))
        return Type(gives or max(present), _joint(*types), kind)

    return rule


_rule("+", "-", "*")(_elementwise(NUMBERS, widens=True))
_rule("%", "neg", "abs", "minimum", "maximum")(_elementwise(NUMBERS))
_rule("//", "<<", ">>")(_elementwise(INTEGERS))
_rule("cdiv")(_elementwise(INDICES))
_rule("umulhi")(_elementwise(("int32",)))
_rule("&", "|", "^", "~")(_elementwise(BITS))
_rule("and", "or")(_elementwise(("bool",)))
_rule("/", "clamp", "fma")(_elementwise(FLOATS))
_rule("floor", "ceil", "div_rn", "sqrt_rn")(_elementwise(("float32",)))
_rule(*APPROXIMATE)(_elementwise(("float32",), kind="rounded"))
_rule(*COMPARISONS)(_elementwise(NUMBERS, gives="bool", widens=True))


@_rule("where")
def _where(types: list[Type]) -> Type:
    condition, one, other = types
    _values([condition], ("bool",))
    _need((one.dtype, one.kind) == (other.dtype, other.kind) and one.kind in ("value", "pointer"))
    return one._replace(shape=_joint(*types))


@_rule("choose")
def _conditional_expression(types: list[Type], is_call: bool = False) -> Type:
    _need(types[0] == Type("bool") and types[1] == types[2] and types[1].kind in ("value", "pointer"))
    return types[1]


@_rule("cast")
def _cast(types: list[Type], dtype: str) -> Type:
    _values(types, ALL)
    return types[0]._replace(dtype=dtype)


@_rule("bitcast")
def _bitcast(types: list[Type], dtype: str) -> Type:
    _need({types[0].dtype, dtype} in _BIT_TWINS)
    return _cast(types, dtype)


def _tile(type_: Type, shape: Shape) -> Type:
    _need(type_.shape and type_.kind in ("value", "pointer") and len(shape) <= 3)
    return type_._replace(shape=shape)


@_rule("full")
def _full(types: list[Type], shape: Shape) -> Type:
    _need(shape and types[0] == Type(types[0].dtype))
    return types[0]._replace(shape=shape)


@_rule("expand")
def _expand(types: list[Type], kept: tuple[bool, ...]) -> Type:
    _need(sum(kept) == len(types[0].shape))
    sizes = iter(types[0].shape)
    return _tile(types[0], tuple(next(sizes) if is_kept else 1 for is_kept in kept))


@_rule("broadcast")
def _broadcast(types: list[Type], shape: Shape) -> Type:
    _need(_joint(types[0], Type("", shape)) == shape)
    return _tile(types[0], shape)


@_rule("reshape")
def _reshape(types: list[Type], shape: Shape) -> Type:
    _need(shape and types[0].lanes == Type("", shape).lanes)
    return _tile(types[0], shape)


@_rule("permute")
def _permute(types: list[Type], order: Shape) -> Type:
    _need(len(order) == len(types[0].shape))
    return _tile(types[0], tuple(types[0].shape[axis] for axis in order))


@_rule("flip", "sort")
def _reorder(types: list[Type], axis: int, is_descending: bool = False) -> Type:
    _values(types, NUMBERS)
    _need(axis < len(types[0].shape) and types[0].shape[axis] > 1)
    return types[0]


@_rule("join")
def _join(types: list[Type]) -> Type:
    _values(types, ALL)
    _need(types[0] == types[1] and len(types[0].shape) < 3)
    return types[0]._replace(shape=(*types[0].shape, 2))


@_rule("interleave")
def _interleave(types: list[Type]) -> Type:
    _need(types[0].shape)
    *rest, size, _ = _join(types).shape
    return types[0]._replace(shape=(*rest, 2 * size))


@_rule("split")
def _split(types: list[Type], half: int) -> Type:
    _values(types, ALL)
    _need(types[0].shape[-1:] == (2,))
    return types[0]._replace(shape=types[0].shape[:-1])


@_rule("gather")
def _gather(types: list[Type]) -> Type:
    """Along the last axis."""
    source, index = types
    _values([source], FLOATS)
    _need(source.shape and index.shape and index == Type("int32", (*source.shape[:-1], index.shape[-1])))
    return source._replace(shape=index.shape)


def _place(tile: Type, places: list[Type]) -> None:
    _values([tile], NUMBERS)
    _need(tile.shape and places == [Type("int32")] * len(tile.shape))


@_rule("extract_slice")
def _extract_slice(types: list[Type], shape: Shape, step: int = 1) -> Type:
    _place(types[0], types[1:])
    _need(len(shape) == len(types[0].shape))
    return _tile(types[0], shape)


@_rule("insert_slice")
def _insert_slice(types: list[Type]) -> Type:
    _need(types[1] == _extract_slice([types[0], *types[2:]], types[1].shape))
    return types[0]


@_rule("get_element")
def _get_element(types: list[Type]) -> Type:
    _place(types[0], types[1:])
    return Type(types[0].dtype)


def _folded(types: list[Type], how: str, axis: int | None) -> Type:
    """Two operands go with a combiner of pairs."""
    _values(types, BITS if how in ("xor_sum", "all", "any") else NUMBERS)
    _need(len(types) == (COMBINERS[how].operands if how in COMBINERS else 1))
    _need(axis is not None or how in ("sum", "max", "min", "xor_sum"))
    _need(len(set(types)) == 1 and (axis or 0) < len(types[0].shape))
    return types[0]


@_rule("reduce")
def _reduce(types: list[Type], how: str, axis: int | None, keeps_axis: bool, result: int) -> Type:
    sizes = [(size, axis in (None, place)) for place, size in enumerate(_folded(types, how, axis).shape)]
    shape = tuple(1 if is_folded else size for size, is_folded in sizes if keeps_axis or not is_folded)
    return Type("int32" if how.startswith("arg") else types[0].dtype, shape)


@_rule("scan")
def _scan(types: list[Type], how: str, axis: int, is_reversed: bool, result: int) -> Type:
    return _folded(types, how, axis)


@_rule("dot")
def _dot(types: list[Type]) -> Type:
    left, right, *start = types
    _values([left, right], ("int8", *FLOATS))
    _need(left.dtype == right.dtype and len(left.shape) == len(right.shape) >= 2)
    _need((*left.shape[:-2], left.shape[-1]) == right.shape[:-1])
    result = Type("int32" if left.dtype == "int8" else "float32", (*left.shape[:-1], right.shape[-1]))
    _need(start in ([], [result]))
    return result


@_rule("offset")
def _offset(types: list[Type], sign: str) -> Type:
    _need(types[0].kind == "pointer")
    _values(types[1:], INTEGERS)
    return types[0]._replace(shape=_joint(*types))


@_rule("recast")
def _cast_pointer(types: list[Type], dtype: str) -> Type:
    _need(types[0].kind == "pointer" and types[0].dtype in (*INTEGERS, "float32") and dtype in INTEGERS)
    return types[0]._replace(dtype=dtype)


@_rule("via_integer")
def _pointer_to_integer_and_back(types: list[Type]) -> Type:
    _need(types[0].kind == "pointer" and types[0].dtype in NUMBERS and not types[0].shape)
    return types[0]


def _access(pointer: Type, values: list[Type], masks: list[Type]) -> Type:
    _values(values, (pointer.dtype,))
    _values(masks, ("bool",))
    _need(pointer.kind == "pointer" and _joint(pointer, *values, *masks) == pointer.shape)
    return Type(pointer.dtype, pointer.shape)


@_rule("load")
def _load(types: list[Type]) -> Type:
    """The pointer, and then both a mask and `other` or neither."""
    return _access(types[0], types[2:], types[1:2])


@_rule("store")
def _store(types: list[Type]) -> Type:
    stored = types[1]._replace(kind="value") if types[1].kind == "rounded" else types[1]
    return _access(types[0], [stored], types[2:])


@_rule("atomic")
def _atomic(types: list[Type], how: str) -> Type:
    """Gives 0 where it is masked."""
    _values(types[1:2], INTEGERS if how in ("and", "or", "xor") else NUMBERS)
    return _access(types[0], types[1:2], types[2:])


@_rule("cas")
def _compare_and_swap(types: list[Type]) -> Type:
    _values(types[1:], (*INTEGERS, "float32"))
    _need(types[0].shape == types[1].shape == types[2].shape)
    return _access(types[0], types[1:], [])


@_rule("block")
def _block_pointer(types: list[Type], shape: Shape, order: Shape) -> Type:
    """The base, and then the tensor's sizes, its strides and the block's offsets."""
    base, *numbers = types
    _need(base.kind == "pointer" and base.dtype in NUMBERS and not base.shape and shape)
    _need(numbers == [Type("int32")] * 3 * len(shape) and len(order) == len(shape))
    return Type(base.dtype, shape, "block")


@_rule("advance")
def _advance(types: list[Type]) -> Type:
    _need(types[0].kind == "block" and types[1:] == [Type("int32")] * len(types[0].shape))
    return types[0]


@_rule("block_load", "block_store")
def _block_access(types: list[Type], checked: Shape, padding: str = "zero") -> Type:
    block, *stored = types
    result = Type(block.dtype, block.shape)
    _need(block.kind == "block" and stored in ([], [result]) and all(axis < len(block.shape) for axis in checked))
    _need(padding == "zero" or block.dtype in FLOATS)
    return result


def counter_type(loop: Loop) -> Type:
    return loop.start.type if loop.style == "while" else Type(max(loop.start.dtype, loop.end.dtype))


def checked(program: Program) -> Program:
    """With every type worked out again, as after an edit. Raises Invalid."""
    return replace(program, body=_checked_body(program.body, {}, may_return=True))


def _checked_body(body: Body, scope: dict[str, Type], may_return: bool) -> Body:
    _need(may_return or not any(isinstance(each, Return) for each in body))
    return tuple(_checked_statement(each, scope, may_return) for each in body)


def _checked_statement(statement: Statement, scope: dict[str, Type], may_return: bool) -> Statement:
    def retyped(node: Expr) -> Expr:
        if node.op in ("var", "counter"):
            _need(node.name in scope)
            return node._replace(type=scope[node.name])
        return make(node.op, *map(retyped, node.args), attrs=node.attrs) if node.args else node

    match statement := with_roots(statement, retyped):
        case Assign(name, value):
            _need(value.op not in ("store", "block_store") and scope.setdefault(name, value.type) == value.type)
        case Effect(value):
            _need(value.op in WRITES)
        case Return(condition):
            _need(condition.type == Type("bool"))
        case Branch(condition, then, otherwise):
            one, other = dict(scope), dict(scope)
            statement = Branch(
                condition, _checked_body(then, one, may_return), _checked_body(otherwise, other, may_return)
            )
            _need(condition.type == Type("bool") and all(one[name] == other[name] for name in one.keys() & other))
            scope.update(one.items() & other.items())
        case Loop(style, counter, start, end, step, body, guard):
            _need({start.type, end.type} <= set(map(Type, INDICES)) and step.type == Type("int32"))
            _need(
                style != "tl.static_range" or all(each.op == "const" and each.is_static for each in (start, end, step))
            )
            _need(guard is None or (style == "while" and guard.type == Type("bool")))
            statement = replace(
                statement, body=_checked_body(body, {**scope, counter: counter_type(statement)}, may_return=False)
            )
    return statement
