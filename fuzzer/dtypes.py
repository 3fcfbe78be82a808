"""The element types of tensors, by torch's names, as NumPy types so that cases can be read without torch."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from fuzzer.dtype_names import DTYPE_NAMES, FLOATS

Array = npt.NDArray[Any]

# Importing ml_dtypes teaches NumPy the names of bfloat16 and the 8-bit floats.
DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(name) for name in DTYPE_NAMES}
NAMES = {dtype: name for name, dtype in DTYPES.items()}  # A dtype's own `name` takes microseconds.
_MOST_COPIED_BYTES = 1 << 16  # Up to here, comparing copies as bytes is quicker than a ufunc.


@cache
def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.name in FLOATS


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


def have_same_bits(one: Array, other: Array) -> bool:
    """They have the same shape and dtype."""
    if one.flags.c_contiguous and other.flags.c_contiguous and one.nbytes <= _MOST_COPIED_BYTES:
        return one.tobytes() == other.tobytes()
    return not np.count_nonzero(bits(one) != bits(other))


def widened(values: Array) -> Array:
    """A float64 copy."""
    with np.errstate(invalid="ignore"):  # A signalling NaN would warn.
        return values.astype(np.float64)
