"""Runs an op on dtypes for which torch's CPU lacks it: wide unsigned integers, bool, half precision and float8."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

_LACKING = re.compile(r"not implemented for|Promotion for|not supported for|[Uu]nsupported (dtype|scalar ?type)")
_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)
_SIGN_BIT = -(2**63)
# uint64 runs as int64, which wraps alike. Flipping the sign bit makes it order alike too.
_ORDERING = re.compile(r"[lg][te]|.*(max|min).*|clamp|sort|topk|median|kthvalue|searchsorted|bucketize")
# The uint64 ops that no signed op can stand in for.
_IN_NUMPY: dict[str, Any] = {
    **dict.fromkeys(("remainder", "fmod"), np.remainder),
    **dict.fromkeys(("floor_divide", "div"), np.floor_divide),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), np.right_shift),
    **dict.fromkeys(("abs", "relu"), np.copy),
    "sign": np.sign,
}
# Their int64 results are positions or counts rather than elements.
_COUNTING = re.compile(r"arg.*|searchsorted|bucketize|.*nonzero|bincount|.*sum|.*prod")


def run_op(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    try:
        return op(*args, **kwargs)
    except RuntimeError as error:
        if not _LACKING.search(str(error)):
            raise
    name = op.overloadpacket.__name__
    dtypes = {leaf.dtype for leaf in tree_leaves(args) if isinstance(leaf, Tensor)}
    if torch.uint64 in dtypes and name in _IN_NUMPY and (name != "div" or kwargs.get("rounding_mode")):
        arrays = [np.asarray(operand).astype(np.uint64) for operand in args]
        return torch.from_numpy(np.asarray(_IN_NUMPY[name](*arrays)))
    return _run_widened(op, name, args, kwargs)


def _run_widened(op: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    dtypes = [leaf.dtype for leaf in tree_leaves(args) if isinstance(leaf, Tensor)]
    floats = [dtype for dtype in dtypes if dtype.is_floating_point]
    unsigned = [dtype for dtype in dtypes if dtype in _UNSIGNED]
    own = kwargs.get("dtype") or reduce(_wider, floats or unsigned or dtypes or [torch.int64])
    flipped = own is torch.uint64 and _ORDERING.fullmatch(name)

    def up(tensor: Tensor) -> Tensor:
        if tensor.is_floating_point() or (floats and tensor.dtype in _UNSIGNED):
            return tensor.float()
        if tensor.dtype in _UNSIGNED or tensor.dtype is own:
            return tensor.long() ^ _SIGN_BIT if flipped else tensor.long()
        return tensor

    wide = list(tree_map_only(Tensor, up, list(args)))
    if flipped:
        scalars = [str(argument.type) in ("number", "Optional[number]", "Tensor") for argument in op._schema.arguments]
        wide = [a + _SIGN_BIT if is_value and type(a) is int else a for a, is_value in zip(wide, scalars, strict=False)]
    options = {**kwargs, "dtype": torch.float32 if own.is_floating_point else torch.int64}
    result = op(*wide, **(options if kwargs.get("dtype") else kwargs))

    def down(tensor: Tensor) -> Tensor:
        if own.is_floating_point:
            return tensor.to(own) if tensor.is_floating_point() else tensor
        if tensor.dtype is not torch.int64 or (_COUNTING.fullmatch(name) and not kwargs.get("dtype")):
            return tensor
        return (tensor ^ _SIGN_BIT if flipped else tensor).to(own)

    if not isinstance(result, tuple):
        return down(result) if isinstance(result, Tensor) else result
    return down(result[0]), *(map(down, result[1:]) if name == "aminmax" else result[1:])


def _wider(one: torch.dtype, other: torch.dtype) -> torch.dtype:
    return other if other.itemsize > one.itemsize else one
