"""Element types, and conversions between them.

An integer scalar is a Python `int` in its type's range, a float scalar is a NumPy scalar, and a tensor is an array that
nothing changes. MLIR's integers have no sign: they are held as signed, and the op decides.
"""

from typing import Any

import ml_dtypes
import numpy as np

from fuzzer.backends.emulator.hivm.questions import UNDEFINED, Ask
from fuzzer.dtypes import Array, is_float
from fuzzer.errors import Unsupported

DType = np.dtype[Any]

_DTYPES: dict[str, DType] = {
    "i1": np.dtype(bool),
    "index": np.dtype("i8"),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"i{8 * size}": np.dtype(f"i{size}") for size in (1, 2, 4, 8)},
    **{f"ui{8 * size}": np.dtype(f"u{size}") for size in (1, 2, 4, 8)},
}


def dtype_of(element: str) -> DType:
    if element not in _DTYPES:
        raise Unsupported(f"the executor of the later passes has no type {element}")
    return _DTYPES[element]


def wrapped(number: int, bits: int = 64) -> int:
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def scalar(value: Any, dtype: DType) -> Any:
    """A number in the form that scalars have here. An integer wraps."""
    if is_float(dtype):
        return dtype.type(value)
    if dtype.kind == "i":
        return wrapped(int(value), 8 * dtype.itemsize)
    return int(value) % (2 if dtype.kind == "b" else 256**dtype.itemsize)


def unsigned(values: Array) -> Array:
    return values.view(f"u{values.itemsize}") if values.dtype.kind == "i" else values


def signed(values: Array) -> Array:
    """As a signed number, a true `i1` is -1."""
    return -values.astype("i1") if values.dtype.kind == "b" else values


def filled(shape: tuple[int, ...], dtype: DType, byte: int) -> Array:
    """What memory that nothing has written holds."""
    if dtype.kind == "b":
        return np.full(shape, bool(byte & 1))
    return np.full(shape, np.frombuffer(bytes([byte]) * dtype.itemsize, dtype)[0])


def to_whole(values: Array, mode: str) -> Array:
    """Rounds float64 values. The mode "round" takes a tie away from zero."""
    if mode == "round":
        return np.asarray(np.copysign(np.floor(np.abs(values) + 0.5), values))
    return np.asarray({"rint": np.rint, "floor": np.floor, "ceil": np.ceil}.get(mode, np.trunc)(values))


def to_float(values: Array, dtype: DType, mode: str) -> Array:
    """Rounds to a narrower type, in one of the chip's modes."""
    nearest = values.astype(dtype)
    if mode in ("rint", "truncwithoverflow"):
        return nearest
    exact: Array = values.astype(np.longdouble if values.dtype.kind in "iu" else np.float64)
    error = nearest.astype(np.float64) - exact
    other = np.nextafter(nearest, np.where(error > 0, -np.inf, np.inf).astype(dtype))
    is_outward = np.sign(error) == np.sign(exact)
    match mode:
        case "floor":
            is_better = error > 0
        case "ceil":
            is_better = error < 0
        case "trunc":
            is_better = is_outward
        case "odd":
            is_better = nearest.view(f"u{dtype.itemsize}") % 2 == 0
        case _:
            is_better = ~is_outward & (other.astype(np.float64) - exact == -error)
    return np.where(is_better & (np.abs(error) > 0), other, nearest)


def to_integer(ask: Ask, whole: Array, dtype: DType, *, saturates: bool) -> Array:
    """`whole` has float64 values with no fraction. If the op `saturates`, only NaN is an open question."""
    limits = np.iinfo(dtype)
    fits = (whole >= limits.min) & (whole < float(limits.max + 1))
    if fits.all():
        return whole.astype(dtype)
    low, high = dtype.type(limits.min), dtype.type(limits.max)
    result = np.where(fits, whole.astype(dtype), np.where(whole > 0, high, np.where(whole < 0, low, dtype.type(0))))
    is_open = np.isnan(whole) if saturates else ~fits
    if is_open.any() and ask(UNDEFINED):
        return np.where(is_open, np.where(np.isfinite(whole), whole.astype("i8").astype(dtype), low), result)
    return result


def cast(ask: Ask, values: Array, dtype: DType, mode: str, is_unsigned: bool) -> Array:
    """As the vector unit converts: it saturates, unless the mode is "truncwithoverflow"."""
    if dtype.kind == "b":
        return np.asarray(values != 0)
    values = unsigned(values) if is_unsigned else values
    if is_float(dtype):
        if values.dtype == dtype:
            return to_whole(values.astype(np.float64), mode).astype(dtype)
        return to_float(values, dtype, mode if values.itemsize >= dtype.itemsize else "rint")
    wraps, target = mode == "truncwithoverflow", np.dtype(f"u{dtype.itemsize}") if is_unsigned else dtype
    if is_float(values.dtype):
        whole = to_whole(values.astype(np.float64), mode)
        return to_integer(ask, whole, np.dtype("i8") if wraps else target, saturates=True).astype(dtype)
    if wraps or values.itemsize <= dtype.itemsize:
        return values.astype(dtype)
    return np.asarray(np.clip(values, np.iinfo(target).min, np.iinfo(target).max)).astype(dtype)
