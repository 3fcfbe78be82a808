"""Conversions of the two 8-bit floats that torch and Triton share."""

import math
from typing import NamedTuple

from fuzzer.backends.emulator.lowering.numbers import Arithmetic
from fuzzer.backends.emulator.lowering.values import Reg


class _Format(NamedTuple):
    digits: int  # Of the mantissa.
    bias: int
    largest: float


_FORMATS = {"f8E4M3FN": _Format(3, 7, 448), "f8E5M2": _Format(2, 15, 57344)}
_MAGNITUDE, _SIGN = 0x7F, 0x80
_F32_DIGITS, _F32_BIAS, _F32_EXPONENT = 23, 127, 0x7F800000


class WithFloat8(Arithmetic):
    def widen(self, value: Reg) -> Reg:
        if value.element == "f8E5M2":  # The upper half of a float16.
            return super().widen(self.binary("shl", self.cast("zext", value, "i16"), 8)._replace(element="f16"))
        if value.element not in _FORMATS:
            return super().widen(value)
        form, bits = _FORMATS[value.element], self.cast("zext", value, "i32")
        magnitude, sign = self.binary("and", bits, _MAGNITUDE), self.binary("and", bits, _SIGN)
        placed = self.binary(
            "or", self.binary("shl", magnitude, _F32_DIGITS - form.digits), self.binary("shl", sign, 24)
        )
        number = self.binary("fmul", self.cast("bitcast", placed, "f32"), 2.0 ** (_F32_BIAS - form.bias))
        return self.select(self.compare("eq", magnitude, _MAGNITUDE), math.nan, number)

    def round_to(self, value: Reg, element: str) -> Reg:
        """What is too large saturates, as on a GPU."""
        if element not in _FORMATS:
            return super().round_to(value, element)
        form, value = _FORMATS[element], super().round_to(value, "f32")
        size = self.intrinsic("minimum", self.intrinsic("fabs", value), form.largest)
        power = self.cast("bitcast", self.binary("and", self.cast("bitcast", size, "i32"), _F32_EXPONENT), "f32")
        step = self.binary("fmul", self.intrinsic("maximum", power, 2.0 ** (1 - form.bias)), 2.0**-form.digits)
        rounded = self.binary("fmul", self.intrinsic("roundeven", self.binary("fdiv", size, step)), step)
        placed = self.cast("bitcast", self.binary("fmul", rounded, 2.0 ** (form.bias - _F32_BIAS)), "i32")
        magnitude = self.select(self.is_nan(value), _MAGNITUDE, self.binary("lshr", placed, _F32_DIGITS - form.digits))
        sign = self.binary("and", self.binary("lshr", self.cast("bitcast", value, "i32"), 24), _SIGN)
        return self.cast("trunc", self.binary("or", magnitude, sign), element)
