"""The arithmetic that one run of the reference assumes of the kernel."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import torch

HALVES = (torch.float16, torch.bfloat16)
# A rounding in the working precision counts twice, since a kernel may group or fuse the same steps differently.
REGROUPING = 2
# Before a difference is called a mismatch rather than imprecise, each rounding counts this many times more.
LENIENCE = 8
# A result that is off by more than this share of its value has lost its leading digit.
LEADING_SHARE = 0.25


class Format(NamedTuple):
    unit: float  # The largest relative error of one rounding.
    underflow: float  # The largest absolute error near zero.
    largest: float


@cache
def format_of(dtype: torch.dtype) -> Format:
    info = torch.finfo(dtype)
    # Devices flush what is subnormal in float32, and keep the subnormals of types with a shorter exponent.
    flushed = info.tiny <= torch.finfo(torch.float32).tiny
    return Format(info.eps / 2, info.tiny if flushed else info.tiny * info.eps / 2, info.max)


class Rigour(IntEnum):
    SHARP = 0  # As PLAIN, but a step whose result is exact adds no error, so that ties are decided.
    PLAIN = 1  # The reference's own steps, each rounded, with sums in any order.
    LENIENT = 2  # Also textbook formulas that lose digits.
    HALF_TERMS = 3  # Also the terms of sums in half precision, and intermediates that underflow in it.
    LENIENT_HALF = 4  # Any intermediate in half precision where the reference keeps more.


@dataclass(frozen=True)
class Precision:
    working: torch.dtype  # What the kernel computes in, whatever wider type the reference casts to.
    half: torch.dtype | None  # The coarsest half-precision type among the launcher's tensors.
    rigour: Rigour = Rigour.PLAIN

    @classmethod
    def of_launcher(cls, dtypes: Iterable[torch.dtype]) -> "Precision":
        floats = {dtype for dtype in dtypes if dtype.is_floating_point}
        working = torch.float64 if floats == {torch.float64} else torch.float32
        return cls(working, next((half for half in reversed(HALVES) if half in floats), None))

    @property
    def sharp(self) -> bool:
        return self.rigour is Rigour.SHARP

    @property
    def lenient(self) -> bool:
        return self.rigour >= Rigour.LENIENT

    @property
    def format(self) -> Format:
        return format_of(self.working)

    @property
    def unit(self) -> float:
        """What one rounding inside an op is charged."""
        return self.format.unit * (LENIENCE if self.lenient else 1)

    @property
    def half_unit(self) -> float:
        """What a rounding to half precision that the reference does not make is charged."""
        return format_of(self.half).unit if self.half and self.rigour is Rigour.LENIENT_HALF else 0.0

    @property
    def half_underflow(self) -> float:
        """What an underflow in half precision that the reference does not have is charged."""
        return format_of(self.half).underflow if self.half and self.rigour >= Rigour.HALF_TERMS else 0.0

    @property
    def term_format(self) -> Format | None:
        """How a sum's terms are rounded if nothing else is. The one rounding stands for all that led up to it."""
        if self.half and self.rigour is Rigour.HALF_TERMS:
            return Format(format_of(self.half).unit * LENIENCE, self.half_underflow, self.format.largest)
        return None

    def held_in(self, dtype: torch.dtype) -> torch.dtype:
        """The type in which the kernel holds what the reference holds in `dtype`."""
        return self.working if dtype is torch.float64 else dtype

    def storing(self, dtype: torch.dtype) -> Format:
        """What it costs to keep an intermediate that the reference keeps in `dtype`."""
        unit, underflow, largest = format_of(self.held_in(dtype))
        if dtype.itemsize >= 4:
            unit *= REGROUPING * (LENIENCE if self.lenient else 1)
        else:
            unit += REGROUPING * self.unit
        return Format(max(unit, self.half_unit), max(underflow, self.half_underflow), largest)
