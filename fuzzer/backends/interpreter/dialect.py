"""Hides what differs between triton-ascend and upstream Triton, and gives NumPy the language's types."""

import functools
from importlib.util import find_spec
from typing import Any

import numpy as np
import triton.language as tl
from triton.language import semantic
from triton.runtime.interpreter import TensorHandle

from fuzzer.dtypes import Array
from fuzzer.errors import Unsupported

IS_ASCEND = find_spec("triton.backends.ascend") is not None

Handle = Any  # A TensorHandle: an array and its element type. A scalar's array has the shape (1,).

# `multiple_of` and its kin ask a value for the context in which to make their hint.
_CONTEXT = tl.core.ir.context()
TensorHandle.get_context = lambda self: _CONTEXT

_NUMPY_NAMES = {
    "int1": "bool",
    # As in the compiler's IR, integers have no sign of their own: each operation says how it reads them.
    **{f"{sign}int{bits}": f"int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "fp8e4nv": "float8_e4m3fn",
    "fp8e5": "float8_e5m2",
    "fp8e4b8": "float8_e4m3fnuz",
    "fp8e5b16": "float8_e5m2fnuz",
}
_NUMPY_TYPES = {name: np.dtype(numpy_name) for name, numpy_name in _NUMPY_NAMES.items()}


def numpy_type(dtype: Any) -> np.dtype[Any]:
    scalar = dtype.scalar
    if scalar.is_ptr():
        return _NUMPY_TYPES["int64"]
    if scalar.name not in _NUMPY_TYPES:
        raise Unsupported(f"the interpreter has no type {scalar.name}")
    return _NUMPY_TYPES[scalar.name]


def handle(data: Array, dtype: Any) -> Handle:
    """The data, converted to the type if need be."""
    return TensorHandle(data.astype(numpy_type(dtype), copy=False), dtype.scalar)


def scalar(value: float, dtype: Any) -> Handle:
    if dtype.is_floating():
        return handle(np.array([value], np.float64), dtype)
    return handle(np.array([int(value) % 2**64], np.uint64), dtype)


def unsigned(data: Array) -> Array:
    return data.view(f"u{data.itemsize}") if data.dtype.kind == "i" else data


def number(tensor: Any) -> Any:
    """The value of a scalar of the language, as an int or a float."""
    data = tensor.handle.data
    if tensor.dtype.is_floating():
        return float(data.flat[0])
    return int((data if tensor.dtype.is_int_signed() else unsigned(data)).flat[0])


def plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def language_tuple(values: list[Any]) -> Any:
    return getattr(tl, "tuple", tuple)(values)


def is_tuple(value: object) -> bool:
    return isinstance(value, (tuple, getattr(tl, "tuple", tuple)))


def semantics(builder: Any) -> Any:
    """The language's typing rules, bound to a builder. They became a class in Triton 3.4."""
    return semantic.TritonSemantic(builder) if hasattr(semantic, "TritonSemantic") else _Functions(builder)


class _Functions:
    def __init__(self, builder: Any) -> None:
        self.to_tensor = functools.partial(semantic.to_tensor, builder=builder)
        self.integer_promote_impl = semantic.integer_promote_impl
