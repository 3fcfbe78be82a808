"""The ops of the tree, and their types. Operands of one op are scalars or of one rank, and broadcast as in NumPy."""

from collections.abc import Callable
from typing import Any

from fuzzer.generator import tree
from fuzzer.generator.combiners import COMBINERS
from fuzzer.generator.tree import FLOATS, INDICES, INTEGERS, NUMBERS, UNSIGNED, Expr, Invalid, Shape, Type

Rule = Callable[..., Type]  # Of the operands' types, and then the attributes.
_RULES: dict[str, Rule] = {}
_BITS = (*INTEGERS, *UNSIGNED, "bool")
_ALL = (*NUMBERS, "bool")
_BITCAST_PAIRS = ({"float32", "int32"}, {"float16", "int16"})


def make(op: str, *args: Expr, attrs: tuple[Any, ...] = ()) -> Expr:
    """Raises Invalid."""
    need(not any(each.op in tree.WRITES for each in args))
    return Expr(op, _RULES[op]([each.type for each in args], *attrs), args, attrs)


def need(condition: object) -> None:
    if not condition:
        raise Invalid("ill typed")


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def _joint(*types: Type) -> Shape:
    shapes = [each.shape for each in types if each.shape]
    need(len(set(map(len, shapes))) <= 1)
    need(all(len(set(sizes) - {1}) <= 1 for sizes in zip(*shapes, strict=True)))
    return tuple(map(max, zip(*shapes, strict=True)))


def _need_values(types: list[Type], dtypes: tuple[str, ...]) -> None:
    need(all(each.kind == "value" and each.dtype in dtypes for each in types))


def _elementwise(dtypes: tuple[str, ...], gives: str = "", kind: str = "value", widens: bool = False) -> Rule:
    def apply(types: list[Type], *attrs: object) -> Type:
        _need_values(types, dtypes)
        present = {each.dtype for each in types}
        need(len(present) == 1 or (widens and present == set(INDICES)))
        return Type(gives or max(present), _joint(*types), kind)

    return apply


rule("+", "-", "*")(_elementwise(NUMBERS, widens=True))
rule("%", "neg", "abs", "minimum", "maximum")(_elementwise(NUMBERS))
rule("//", "<<", ">>")(_elementwise((*INTEGERS, *UNSIGNED)))
rule("cdiv")(_elementwise(INDICES))
rule("umulhi")(_elementwise(("int32", "uint32")))
rule("&", "|", "^", "~")(_elementwise(_BITS))
rule("and", "or")(_elementwise(("bool",)))
rule("/", "clamp", "fma")(_elementwise(FLOATS))
rule("floor", "ceil", "div_rn", "sqrt_rn")(_elementwise(("float32",)))
rule(*tree.APPROXIMATE)(_elementwise(("float32",), kind="rounded"))
rule(*tree.COMPARISONS)(_elementwise(NUMBERS, gives="bool", widens=True))


@rule("where")
def _where(types: list[Type]) -> Type:
    condition, one, other = types
    _need_values([condition], ("bool",))
    need((one.dtype, one.kind) == (other.dtype, other.kind) and one.kind in ("value", "pointer"))
    return one._replace(shape=_joint(*types))


@rule("choose")
def _conditional_expression(types: list[Type], is_call: bool = False) -> Type:
    need(types[0] == Type("bool") and types[1] == types[2] and types[1].kind in ("value", "pointer"))
    return types[1]


@rule("cast")
def _cast(types: list[Type], dtype: str) -> Type:
    _need_values(types, _ALL)
    return types[0]._replace(dtype=dtype)


@rule("bitcast")
def _bitcast(types: list[Type], dtype: str) -> Type:
    need({types[0].dtype, dtype} in _BITCAST_PAIRS)
    return _cast(types, dtype)


def _tile(type_: Type, shape: Shape) -> Type:
    need(type_.shape and type_.kind in ("value", "pointer") and len(shape) <= 3)
    return type_._replace(shape=shape)


@rule("full")
def _full(types: list[Type], shape: Shape) -> Type:
    need(shape and types[0] == Type(types[0].dtype))
    return types[0]._replace(shape=shape)


@rule("expand")
def _expand(types: list[Type], kept: tuple[bool, ...]) -> Type:
    need(sum(kept) == len(types[0].shape))
    sizes = iter(types[0].shape)
    return _tile(types[0], tuple(next(sizes) if is_kept else 1 for is_kept in kept))


@rule("broadcast")
def _broadcast(types: list[Type], shape: Shape) -> Type:
    need(_joint(types[0], Type("", shape)) == shape)
    return _tile(types[0], shape)


@rule("reshape")
def _reshape(types: list[Type], shape: Shape) -> Type:
    need(shape and types[0].lanes == Type("", shape).lanes)
    return _tile(types[0], shape)


@rule("permute")
def _permute(types: list[Type], order: Shape) -> Type:
    need(len(order) == len(types[0].shape))
    return _tile(types[0], tuple(types[0].shape[axis] for axis in order))


@rule("flip", "sort")
def _reorder(types: list[Type], axis: int, is_descending: bool = False) -> Type:
    _need_values(types, NUMBERS)
    need(axis < len(types[0].shape) and types[0].shape[axis] > 1)
    return types[0]


@rule("join")
def _join(types: list[Type]) -> Type:
    _need_values(types, _ALL)
    need(types[0] == types[1] and len(types[0].shape) < 3)
    return types[0]._replace(shape=(*types[0].shape, 2))


@rule("interleave")
def _interleave(types: list[Type]) -> Type:
    need(types[0].shape)
    *rest, size, _ = _join(types).shape
    return types[0]._replace(shape=(*rest, 2 * size))


@rule("split")
def _split(types: list[Type], half: int) -> Type:
    _need_values(types, _ALL)
    need(types[0].shape[-1:] == (2,))
    return types[0]._replace(shape=types[0].shape[:-1])


@rule("cat")
def _cat(types: list[Type]) -> Type:
    _need_values(types, NUMBERS)
    need(types[0] == types[1] and len(types[0].shape) == 1)
    return Type(types[0].dtype, (2 * types[0].lanes,), "unordered")


@rule("gather")
def _gather(types: list[Type], axis: int) -> Type:
    source, index = types
    _need_values([source], FLOATS)
    need(axis < len(source.shape) == len(index.shape))
    need(index == Type("int32", (*source.shape[:axis], index.shape[axis], *source.shape[axis + 1 :])))
    return source._replace(shape=index.shape)


def _place(tile: Type, places: list[Type]) -> None:
    _need_values([tile], NUMBERS)
    need(tile.shape and places == [Type("int32")] * len(tile.shape))


@rule("extract_slice")
def _extract_slice(types: list[Type], shape: Shape, step: int = 1) -> Type:
    _place(types[0], types[1:])
    need(len(shape) == len(types[0].shape))
    return _tile(types[0], shape)


@rule("insert_slice")
def _insert_slice(types: list[Type]) -> Type:
    need(types[1] == _extract_slice([types[0], *types[2:]], types[1].shape))
    return types[0]


@rule("get_element")
def _get_element(types: list[Type]) -> Type:
    _place(types[0], types[1:])
    return Type(types[0].dtype)


def _folded(types: list[Type], how: str, axis: int | None) -> Type:
    _need_values(types, _BITS if how in ("xor_sum", "all", "any") else NUMBERS)
    need(len(types) == (COMBINERS[how].operands if how in COMBINERS else 1))
    need(axis is not None or how in ("sum", "max", "min", "xor_sum"))
    need(len(set(types)) == 1 and (axis or 0) < len(types[0].shape))
    return types[0]


@rule("reduce")
def _reduce(types: list[Type], how: str, axis: int | None, keeps_axis: bool, result: int) -> Type:
    if types[0].kind == "unordered" and how in ("sum", "max", "min"):
        types = [types[0]._replace(kind="value")]
    sizes = [(size, axis in (None, place)) for place, size in enumerate(_folded(types, how, axis).shape)]
    shape = tuple(1 if is_folded else size for size, is_folded in sizes if keeps_axis or not is_folded)
    return Type("int32" if how.startswith("arg") else types[0].dtype, shape)


@rule("scan")
def _scan(types: list[Type], how: str, axis: int, is_reversed: bool, result: int) -> Type:
    return _folded(types, how, axis)


@rule("dot")
def _dot(types: list[Type]) -> Type:
    left, right, *start = types
    _need_values([left, right], ("int8", *FLOATS))
    need(left.dtype == right.dtype and len(left.shape) == len(right.shape) >= 2)
    need((*left.shape[:-2], left.shape[-1]) == right.shape[:-1])
    result = Type("int32" if left.dtype == "int8" else "float32", (*left.shape[:-1], right.shape[-1]))
    need(start in ([], [result]))
    return result


@rule("offset")
def _offset(types: list[Type], sign: str) -> Type:
    need(types[0].kind == "pointer")
    _need_values(types[1:], (*INTEGERS, *UNSIGNED))
    return types[0]._replace(shape=_joint(*types))


@rule("recast")
def _cast_pointer(types: list[Type], dtype: str) -> Type:
    need(types[0].kind == "pointer" and types[0].dtype in (*INTEGERS, "float32") and dtype in INTEGERS)
    return types[0]._replace(dtype=dtype)


@rule("via_integer")
def _pointer_to_integer_and_back(types: list[Type]) -> Type:
    """On the way, so many elements' bytes are added to it."""
    need(types[0].kind == "pointer" and types[0].dtype in NUMBERS)
    _need_values(types[1:], INDICES)
    return types[0]._replace(shape=_joint(*types))


def _access(pointer: Type, values: list[Type], masks: list[Type]) -> Type:
    _need_values(values, (pointer.dtype,))
    _need_values(masks, ("bool",))
    need(pointer.kind == "pointer" and pointer.dtype not in UNSIGNED)
    need(_joint(pointer, *values, *masks) == pointer.shape)
    return Type(pointer.dtype, pointer.shape)


@rule("load")
def _load(types: list[Type], filling: str = "other") -> Type:
    """The pointer, and then both a mask and `other` or neither.

    With the filling "where" the load has no `other`, and a `tl.where` puts it in. With "careless" it also tells
    triton-ascend not to fill.
    """
    need(filling == "other" or (types[1:] and types[0].dtype != "bool"))
    return _access(types[0], types[2:], types[1:2])


@rule("store")
def _store(types: list[Type]) -> Type:
    stored = types[1]._replace(kind="value") if types[1].kind == "rounded" else types[1]
    return _access(types[0], [stored], types[2:])


@rule("atomic")
def _atomic(types: list[Type], how: str) -> Type:
    """Gives 0 where it is masked."""
    _need_values(types[1:2], INTEGERS if how in ("and", "or", "xor") else NUMBERS)
    return _access(types[0], types[1:2], types[2:])


@rule("cas")
def _compare_and_swap(types: list[Type]) -> Type:
    _need_values(types[1:], (*INTEGERS, "float32"))
    need(types[0].shape == types[1].shape == types[2].shape)
    return _access(types[0], types[1:], [])


@rule("block")
def _block_pointer(types: list[Type], shape: Shape, order: Shape) -> Type:
    """The base, and then the tensor's sizes, its strides and the block's offsets."""
    base, *numbers = types
    need(base.kind == "pointer" and base.dtype in NUMBERS and not base.shape and shape)
    need(numbers == [Type("int32")] * 3 * len(shape) and len(order) == len(shape))
    return Type(base.dtype, shape, "block")


@rule("advance")
def _advance(types: list[Type]) -> Type:
    need(types[0].kind == "block" and types[1:] == [Type("int32")] * len(types[0].shape))
    return types[0]


@rule("block_load", "block_store")
def _block_access(types: list[Type], checked: Shape, padding: str = "zero") -> Type:
    block, *stored = types
    result = Type(block.dtype, block.shape)
    need(block.kind == "block" and stored in ([], [result]) and all(axis < len(block.shape) for axis in checked))
    need(padding == "zero" or block.dtype in FLOATS)
    return result
