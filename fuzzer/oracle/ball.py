"""A tensor's true value together with how far a correct kernel may be from it."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzer.dtypes import Array
from fuzzer.oracle.precision import Format

# As an error: anything may come out, NaN included. It survives all arithmetic, even a product with zero.
UNKNOWN = math.nan


@dataclass(slots=True)
class Ball:
    """Its tensors are never changed in place, so balls may share them."""

    value: Tensor  # float64 for floats; integers keep their type.
    error: Tensor | None = None  # float64, broadcastable to `value`. A finite error leaves NaN and infinities certain.
    # The rounding to the tensor's own type is not in `error` yet. It is charged when another op reads the tensor; a
    # result's last rounding is instead carried out exactly, which is why a lone add or cast gets no slack.
    pending: bool = False
    # As a result, it must be exactly the rounded value. `error` holds only once more arithmetic can mix with it.
    settled: bool = False
    _measures: tuple[Array, float, bool] | None = None
    _size: Tensor | None = None

    @classmethod
    def of_arrays(cls, value: Array, error: Array) -> "Ball":
        """An op's result, still to be rounded."""
        return cls(torch.from_numpy(np.asarray(value)), torch.from_numpy(np.asarray(error)), pending=True)

    def _measure(self) -> tuple[Array, float, bool]:
        self._measures = measure(self.value.numpy())
        return self._measures

    @property
    def sizes(self) -> Array:
        """`size`, for NumPy."""
        return (self._measures or self._measure())[0]

    @property
    def size(self) -> Tensor:
        """Magnitudes, with 0 for NaN and infinities, so that a NaN in an error only ever means UNKNOWN."""
        if self._size is None:
            self._size = torch.from_numpy(self.sizes)
        return self._size

    @property
    def peak(self) -> float:
        return (self._measures or self._measure())[1]

    @property
    def special(self) -> bool:
        """Whether it holds a NaN or an infinity."""
        return (self._measures or self._measure())[2]

    def rounded(self, into: Format, exact_in: torch.dtype | None = None) -> "Ball":
        """After a rounding that may or may not happen. Sure values that fit `exact_in` are left alone."""
        sizes, carried = self.sizes, None if self.error is None else self.error.numpy()
        error = np.asarray(np.minimum(sizes, into.underflow))
        error += sizes * into.unit
        if exact_in is not None:
            is_kept = (sizes >= into.underflow) | (sizes == 0)  # A device may flush the others.
            error[(fits(self.value, exact_in) & ~self.doubtful()).numpy() & is_kept] = 0.0
        if carried is not None:
            error += carried
        if not self.peak + _greatest(error) < into.largest:
            error[(sizes if carried is None else sizes + carried) > into.largest] = UNKNOWN
        return Ball(self.value, torch.from_numpy(error), _measures=self._measures, _size=self._size)

    def doubtful(self) -> Tensor:
        if self.error is None:
            return torch.zeros((), dtype=torch.bool)
        return by_numpy(np.not_equal, self.error, 0.0)


def measure(values: Array) -> tuple[Array, float, bool]:
    """The magnitudes, with 0 for NaN and infinities; the greatest of them; and whether there were any such."""
    sizes = np.asarray(np.abs(values))
    if math.isfinite(top := _greatest(sizes)):
        return sizes, top, False
    sizes[~np.isfinite(sizes)] = 0
    return sizes, _greatest(sizes), True


def _greatest(sizes: Array) -> float:
    return float(np.maximum.reduce(sizes, None)) if sizes.size else 0.0


def widen(tensor: Tensor) -> Tensor:
    """As float64. torch is three times as fast from float16 by way of float32."""
    return (tensor.float() if tensor.dtype is torch.float16 else tensor).double()


def by_numpy(function: Any, *operands: Tensor | float) -> Tensor:
    """NumPy is several times as fast as torch on small arrays, and at comparisons and float64 functions on any."""
    arrays = [operand.numpy() if isinstance(operand, Tensor) else operand for operand in operands]
    return torch.from_numpy(np.asarray(function(*arrays)))


def largest(sizes: Tensor) -> float:
    """The greatest of some magnitudes, NaN if one is NaN, 0 if there are none."""
    return _greatest(sizes.numpy())


def anywhere(mask: Tensor) -> bool:
    return bool(np.count_nonzero(mask.numpy()))


def fits(value: Tensor, dtype: torch.dtype) -> Tensor:
    return by_numpy(np.equal, value, widen(value.to(dtype)))


def total(*errors: Tensor | None) -> Tensor | None:
    present = [error for error in errors if error is not None]
    return reduce(torch.add, present) if present else None


def distance(one: Tensor, other: Tensor) -> Tensor:
    """0 between equal infinities and between NaNs; unknown between a NaN and a number."""
    gap = (one.double() - other.double()).abs_()
    if math.isnan(largest(gap)):
        gap.masked_fill_(by_numpy(lambda a, b: (a == b) | ((a != a) & (b != b)), one, other), 0.0)
    return gap


def unknown_where(mask: Tensor) -> Tensor:
    return by_numpy(np.where, mask, UNKNOWN, 0.0)


def unknown_part(error: Tensor | None) -> Tensor | None:
    """0 where the error is known and UNKNOWN elsewhere, or None if it is known everywhere."""
    return None if error is None or math.isfinite(largest(error)) else error * 0.0
