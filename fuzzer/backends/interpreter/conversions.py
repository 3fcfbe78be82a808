"""Casts between the language's types, with the emulator's choices where the language leaves a result open."""

from typing import Any

import numpy as np
from triton.runtime.interpreter import TensorHandle

from fuzzer.backends.interpreter.dialect import Handle, handle, numpy_type, unsigned
from fuzzer.dtypes import Array, bits, widened


def _to_integer(values: Array, dtype: np.dtype[Any]) -> Array:
    """Saturates, and NaN gives 0. The language leaves both open."""
    limits = np.iinfo(dtype)
    wide = widened(values)
    too_high = wide >= float(limits.max)
    inside = np.where(too_high | np.isnan(wide), 0, np.maximum(wide, limits.min)).astype(dtype)
    return np.where(too_high, dtype.type(limits.max), inside)


def _from_float(source: Handle, dtype: Any, target: np.dtype[Any]) -> Handle:
    """As on the emulator, a narrow type is reached through int32, and so wraps."""
    result = handle(_to_integer(source.data, target if target.itemsize >= 4 else np.dtype(np.int32)), dtype)
    result.set_attr("saturated", lambda: _to_integer(source.data, target))
    return result


class Conversions:
    def create_fp_ext(self, source: Handle, dtype: Any) -> Handle:
        return handle(source.data, dtype)

    create_fp_trunc = create_si_to_fp = create_fp_ext

    def create_ui_to_fp(self, source: Handle, dtype: Any) -> Handle:
        return handle(unsigned(source.data), dtype)

    def create_fp_to_si(self, source: Handle, dtype: Any) -> Handle:
        return _from_float(source, dtype, numpy_type(dtype))

    def create_fp_to_ui(self, source: Handle, dtype: Any) -> Handle:
        return _from_float(source, dtype, np.dtype(f"u{numpy_type(dtype).itemsize}"))

    def create_int_cast(self, source: Handle, dtype: Any, is_signed: bool) -> Handle:
        result = handle(source.data if is_signed else unsigned(source.data), dtype)
        if result.data.itemsize < source.data.itemsize:
            limits = np.iinfo(result.data.dtype)
            result.set_attr("saturated", lambda: np.clip(source.data, limits.min, limits.max))
        return result

    def get_str_attr(self, text: str) -> str:
        return text

    def create_annotation(self, target: Handle, name: str, value: object) -> None:
        """`overflow_mode` arrives as a note on a cast that is already done. Other notes are only hints."""
        if (name, value) == ("overflow_mode", "saturate") and "saturated" in target.attr:
            target.data = handle(target.attr["saturated"](), target.dtype).data

    def create_fp_to_fp(self, source: Handle, dtype: Any, rounding: Any) -> Handle:
        wide = widened(source.data)
        nearest = handle(wide, dtype)
        if rounding is None or rounding.name != "RTZ":
            return nearest
        # One step down in the bits is one step toward zero.
        overshot = np.abs(widened(nearest.data)) > np.abs(wide)
        return TensorHandle((bits(nearest.data) - overshot).view(nearest.data.dtype), nearest.dtype)

    def create_bitcast(self, source: Handle, dtype: Any) -> Handle:
        return TensorHandle(source.data.view(numpy_type(dtype)), dtype.scalar)

    create_int_to_ptr = create_ptr_to_int = create_bitcast
