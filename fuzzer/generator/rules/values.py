"""The types of the ops on values."""

from fuzzer.generator import tree
from fuzzer.generator.combiners import COMBINERS
from fuzzer.generator.rules.registry import Rule, joint, need, need_values, rule
from fuzzer.generator.tree import FLOATS, INDICES, INTEGERS, NUMBERS, UNSIGNED, Shape, Type

_BITS = (*INTEGERS, *UNSIGNED, "bool")
_ALL = (*NUMBERS, "bool")
_BITCAST_PAIRS = ({"float32", "int32"}, {"float16", "int16"}, {"bfloat16", "int16"})


def _elementwise(dtypes: tuple[str, ...], gives: str = "", kind: str = "value", widens: bool = False) -> Rule:
    def apply(types: list[Type], *attrs: object) -> Type:
        need_values(types, dtypes)
        present = {each.dtype for each in types}
        need(len(present) == 1 or (widens and present == set(INDICES)))
        return Type(gives or max(present), joint(*types), kind)

    return apply


rule("+", "-", "*")(_elementwise(_ALL, widens=True))
rule("%", "neg", "abs", "minimum", "maximum")(_elementwise(NUMBERS))
rule("//", "<<", ">>")(_elementwise((*INTEGERS, *UNSIGNED)))
rule("cdiv")(_elementwise(INDICES))
rule("umulhi")(_elementwise(("int32", "uint32")))
rule("&", "|", "^", "~")(_elementwise(_BITS))
rule("and", "or")(_elementwise(("bool",)))
rule("/", "clamp", "fma", "floor", "ceil")(_elementwise(FLOATS))
rule("round", "div_rn", "sqrt_rn")(_elementwise(("float32",)))
rule("relu", "ilogb")(_elementwise(("float16", "float32")))
rule("isnan", "isinf")(_elementwise(FLOATS, gives="bool"))
rule(*tree.APPROXIMATE, *tree.APPROXIMATE_IN_LIBRARY)(_elementwise(("float32",), kind="rounded"))
rule(*tree.COMPARISONS)(_elementwise(_ALL, gives="bool", widens=True))
rule("debug_barrier")(_elementwise(NUMBERS))
rule("multiple_of")(_elementwise(INDICES))


@rule("multibuffer")
def _multibuffer(types: list[Type]) -> Type:
    need(types[0].shape and types[0].kind == "value")
    return types[0]


@rule("assume")
def _assume(types: list[Type]) -> Type:
    need(types[0].kind == "value" and types[1] == Type("bool"))
    return types[0]


@rule("pow")
def _power(types: list[Type]) -> Type:
    return _elementwise((*INTEGERS, "float32"), kind="rounded" if types[0].dtype in FLOATS else "value")(types)


@rule("randint")
def _random(types: list[Type]) -> Type:
    """The seed, and the offsets."""
    need(types == [Type("int32"), Type("int32", types[1].shape)])
    return Type("uint32", types[1].shape)


@rule("rand")
def _uniform(types: list[Type]) -> Type:
    return Type("float32", _random(types).shape, "rounded")


@rule("where")
def _where(types: list[Type]) -> Type:
    condition, one, other = types
    need_values([condition], ("bool",))
    need((one.dtype, one.kind) == (other.dtype, other.kind) and one.kind in ("value", "pointer"))
    return one._replace(shape=joint(*types))


@rule("choose")
def _conditional_expression(types: list[Type], is_call: bool = False) -> Type:
    need(types[0] == Type("bool") and types[1] == types[2] and types[1].kind in ("value", "pointer"))
    return types[1]


@rule("cast")
def _cast(types: list[Type], dtype: str) -> Type:
    need_values(types, _ALL)
    return types[0]._replace(dtype=dtype)


@rule("bitcast")
def _bitcast(types: list[Type], dtype: str) -> Type:
    need({types[0].dtype, dtype} in _BITCAST_PAIRS)
    return _cast(types, dtype)


@rule("saturate")
def _saturating_cast(types: list[Type], dtype: str) -> Type:
    need(types[0].shape and dtype in INTEGERS and types[0].dtype in INTEGERS[INTEGERS.index(dtype) + 1 :])
    return _cast(types, dtype)


@rule("cast_toward_zero")
def _cast_toward_zero(types: list[Type], dtype: str) -> Type:
    need(types[0].dtype == "float32" and dtype in ("float16", "bfloat16"))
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
    need(joint(types[0], Type("", shape)) == shape)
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
    need_values(types, NUMBERS)
    need(axis < len(types[0].shape) and types[0].shape[axis] > 1)
    return types[0]


@rule("topk")
def _topk(types: list[Type], shape: Shape) -> Type:
    need_values(types, (*INTEGERS, *FLOATS))
    whole = _tile(types[0], types[0].shape)
    need(shape[:-1] == whole.shape[:-1] and 1 < shape[-1] <= whole.shape[-1])
    need(whole.lanes.bit_count() == shape[-1].bit_count() == 1)
    return whole._replace(shape=shape)


@rule("histogram")
def _histogram(types: list[Type], shape: Shape) -> Type:
    need_values(types, INDICES)
    need(len(types[0].shape) == len(shape) == 1)
    return Type("int32", shape)


@rule("join")
def _join(types: list[Type]) -> Type:
    need_values(types, _ALL)
    need(types[0] == types[1] and len(types[0].shape) < 3)
    return types[0]._replace(shape=(*types[0].shape, 2))


@rule("interleave")
def _interleave(types: list[Type]) -> Type:
    need(types[0].shape)
    *rest, size, _ = _join(types).shape
    return types[0]._replace(shape=(*rest, 2 * size))


@rule("split")
def _split(types: list[Type], half: int) -> Type:
    need_values(types, _ALL)
    need(types[0].shape[-1:] == (2,))
    return types[0]._replace(shape=types[0].shape[:-1])


@rule("cat")
def _cat(types: list[Type]) -> Type:
    need_values(types, NUMBERS)
    need(types[0] == types[1] and len(types[0].shape) == 1)
    return Type(types[0].dtype, (2 * types[0].lanes,), "unordered")


@rule("gather")
def _gather(types: list[Type], axis: int) -> Type:
    source, index = types
    need_values([source], (*FLOATS, "int8"))
    need(axis < len(source.shape) == len(index.shape))
    need(index == Type("int32", (*source.shape[:axis], index.shape[axis], *source.shape[axis + 1 :])))
    return source._replace(shape=index.shape)


def _place(tile: Type, places: list[Type]) -> None:
    need_values([tile], NUMBERS)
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
    need_values(types, _BITS if how in ("xor_sum", "all", "any") else NUMBERS)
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
    need_values([left, right], ("int8", *FLOATS))
    need(left.dtype == right.dtype and len(left.shape) == len(right.shape) >= 2)
    need((*left.shape[:-2], left.shape[-1]) == right.shape[:-1])
    result = Type("int32" if left.dtype == "int8" else "float32", (*left.shape[:-1], right.shape[-1]))
    need(start in ([], [result]))
    return result
