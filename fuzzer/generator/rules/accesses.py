"""The types of the ops on pointers and memory."""

from fuzzer.dtypes import DTYPES
from fuzzer.generator.rules.registry import joint, need, need_values, rule
from fuzzer.generator.tree import FLOATS, INDICES, INTEGERS, NUMBERS, UNSIGNED, Shape, Type


@rule("offset")
def _offset(types: list[Type], sign: str) -> Type:
    need(types[0].kind == "pointer")
    need_values(types[1:], (*INTEGERS, *UNSIGNED))
    return types[0]._replace(shape=joint(*types))


@rule("recast")
def _cast_pointer(types: list[Type], dtype: str) -> Type:
    need(types[0].kind == "pointer" and types[0].dtype in (*INTEGERS, "float32") and dtype in INTEGERS)
    return types[0]._replace(dtype=dtype)


@rule("via_integer")
def _pointer_to_integer_and_back(types: list[Type]) -> Type:
    """On the way, so many elements' bytes are added to it."""
    need(types[0].kind == "pointer" and types[0].dtype in NUMBERS)
    need_values(types[1:], INDICES)
    return types[0]._replace(shape=joint(*types))


def _access(pointer: Type, values: list[Type], masks: list[Type]) -> Type:
    need_values(values, (pointer.dtype,))
    need_values(masks, ("bool",))
    need(pointer.kind == "pointer" and pointer.dtype not in UNSIGNED)
    need(joint(pointer, *values, *masks) == pointer.shape)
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
def _atomic(types: list[Type], how: str, *order: str) -> Type:
    """Gives 0 where it is masked. `order` is its `sem` and its `scope`, if it has them."""
    need_values(types[1:2], INTEGERS if how in ("and", "or", "xor") else NUMBERS)
    return _access(types[0], types[1:2], types[2:])


@rule("cas")
def _compare_and_swap(types: list[Type], *order: str) -> Type:
    need_values(types[1:], (*INTEGERS, "float32"))
    need(types[0].shape == types[1].shape == types[2].shape)
    return _access(types[0], types[1:], [])


@rule("block")
def _block_pointer(types: list[Type], shape: Shape, order: Shape) -> Type:
    """The base, and then the tensor's sizes, its strides and the block's offsets."""
    base, *numbers = types
    need(base.kind == "pointer" and base.dtype in NUMBERS and not base.shape and shape)
    need(numbers == [Type("int32")] * 3 * len(shape) and len(order) == len(shape))
    return Type(base.dtype, shape, "block")


@rule("descriptor")
def _descriptor(types: list[Type], shape: Shape) -> Type:
    """As a block pointer, without the last stride, which is 1. Its offsets are those of the access that it is in."""
    need(shape and shape[-1] * DTYPES[types[0].dtype].itemsize >= 16)
    return _block_pointer([*types, Type("int32")], shape, shape)._replace(kind="descriptor")


@rule("advance")
def _advance(types: list[Type]) -> Type:
    need(types[0].kind == "block" and types[1:] == [Type("int32")] * len(types[0].shape))
    return types[0]


@rule("block_load", "block_store")
def _block_access(types: list[Type], checked: Shape, padding: str = "zero") -> Type:
    block, *stored = types
    result = Type(block.dtype, block.shape)
    is_descriptor = (block.kind, len(checked), padding) == ("descriptor", len(block.shape), "zero")
    need(block.kind == "block" or is_descriptor)
    need(stored in ([], [result]) and all(axis < len(block.shape) for axis in checked))
    need(padding == "zero" or block.dtype in FLOATS)
    return result
