"""The element types of tensors, by torch's names, as NumPy types so that cases can be read without torch."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

_INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_FLOATS = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2")
# Importing ml_dtypes teaches NumPy the names of bfloat16 and the 8-bit floats.
DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(name) for name in ("bool", *_INTEGERS, *_FLOATS)}
NAMES = {dtype: name for name, dtype in DTYPES.items()}  # A dtype's own `name` takes microseconds.

_SPELLINGS = {
    **{f"{prefix}{bits}": f"float{bits}" for prefix in ("f", "fp") for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "bf16": "bfloat16",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "int1": "bool",
    "i1": "bool",
}


def dtype_name(spelling: object) -> str | None:
    """The canonical name for a torch dtype or any usual spelling of one, or None if it is neither."""
    text = str(spelling).strip().lower().rpartition(".")[2]
    name = _SPELLINGS.get(text, text)
    return name if name in DTYPES else None


@cache
def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.name in _FLOATS


@cache
def finite_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The lowest and highest finite values: Python ints for integer types, so that 64 bits stay exact."""
    if is_float(dtype):
        highest = float(ml_dtypes.finfo(dtype).max)
        return -highest, highest
    if dtype == np.bool_:
        return 0, 1
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def bits(values: Array) -> Array:
    """The same memory as unsigned integers, in which NaN equals itself and -0.0 differs from 0.0."""
    return values.view(f"u{values.itemsize}")


def widened(values: Array) -> Array:
    """A float64 copy."""
    with np.errstate(invalid="ignore"):  # A signalling NaN would warn.
        return values.astype(np.float64)
