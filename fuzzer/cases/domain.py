"""The values that one tensor may hold."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import ml_dtypes
import numpy as np

from fuzzer.dtypes import DTYPES, Array, finite_range, is_float, widened

# In order of simplicity: the first that a domain holds is its plainest value.
PLAIN_VALUES = (0, 1, -1, 2, -2)
# Where narrower integers end and where floats stop counting by ones.
_WIDTH_EDGES = (7, 8, 11, 15, 16, 24, 31, 32, 53)


@dataclass(frozen=True, eq=False)
class Domain:
    dtype: np.dtype[Any]
    low: float  # Finite, and exactly a value of the dtype.
    high: float
    extra: tuple[float, ...]  # Values outside that range: `also`, or an unbounded float's NaN and infinities.
    exclude: tuple[float, ...]

    @cached_property
    def edges(self) -> Array:
        """The values at which something changes, then the extra ones. Empty only if the domain is."""
        low, high = self.low, self.high
        wanted: list[float] = [*PLAIN_VALUES, low, high]
        if is_float(self.dtype):
            info = ml_dtypes.finfo(self.dtype)
            sizes = [0.0, 0.5, float(info.smallest_subnormal), float(info.tiny), float(info.eps), 1 + float(info.eps)]
            wanted += [sign * size for size in sizes for sign in (1, -1)]
            wanted += [low / 2 + high / 2, _step(low, self.dtype, high), _step(high, self.dtype, low)]
        else:
            wanted += [low + 1, high - 1, *(value + step for value in self.exclude for step in (1, -1))]
            wanted += [sign * (1 << width) + step for width in _WIDTH_EDGES for sign in (1, -1) for step in (-1, 0, 1)]
        values = np.array([*(value for value in wanted if low <= value <= high), *self.extra], self.dtype)
        return values[~_among(values, self.exclude)]

    @cached_property
    def specials(self) -> Array:
        """The values worth planting among ordinary ones: the extra ones if there are any."""
        return np.array(self.extra, self.dtype) if self.extra else self.edges

    def holds(self, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            inside = (values >= self.dtype.type(self.low)) & (values <= self.dtype.type(self.high))
        return np.asarray((inside | _among(values, self.extra)) & ~_among(values, self.exclude))

    def nearest(self, numbers: Array) -> Array:
        """Finite numbers of any type, brought into the range."""
        if is_float(self.dtype):
            values = self.clipped(numbers).astype(self.dtype, copy=False)
        elif numbers.dtype.kind == "f":
            # Past 2**53 a bound may round outward as a float.
            low, high = _inward(self.low, self.high, DTYPES["float64"])
            values = np.clip(np.rint(numbers, dtype=np.float64), low, high).astype(self.dtype)
            values = np.clip(values, self.dtype.type(self.low), self.dtype.type(self.high))
        else:
            least, most = finite_range(numbers.dtype)
            if self.low > most or self.high < least:
                return np.full(numbers.shape, self.edges[0])
            values = np.clip(numbers, max(self.low, least), min(self.high, most)).astype(self.dtype)
        return self.without_excluded(np.asarray(values))

    def clipped(self, numbers: Array) -> Array:
        """Of a float domain: in its range, but not yet in its dtype."""
        # float32 holds the bounds of every narrower float, and is quicker.
        wide = np.float32 if numbers.dtype == np.float32 and self.dtype.itemsize <= 4 else np.float64
        return np.asarray(numbers.astype(wide, copy=False).clip(wide(self.low), wide(self.high)))

    def without_excluded(self, values: Array) -> Array:
        return np.where(_among(values, self.exclude), self.edges[0], values) if self.exclude else values

    def adopt(self, values: Array) -> Array:
        """Values of any dtype as values of this domain, changing as few as it can."""
        if values.dtype == self.dtype and self.holds(values).all():
            return values
        numbers = widened(values) if is_float(values.dtype) else values
        adopted = self.nearest(np.nan_to_num(numbers))
        for value in self.extra:
            adopted = np.where(_among(numbers, (value,)), self.dtype.type(value), adopted)
        return adopted


@lru_cache(maxsize=1024)
def domain_of(
    dtype_name: str, low: float | None, high: float | None, also: tuple[float, ...], exclude: tuple[float, ...]
) -> Domain:
    """Bounds are rounded inward. Of `also` and `exclude`, what the dtype cannot hold is dropped."""
    dtype = DTYPES[dtype_name]
    least, most = finite_range(dtype)
    if low is None and high is None and is_float(dtype):
        also = (math.nan, -math.inf, math.inf)
    low, high = least if low is None else max(low, least), most if high is None else min(high, most)
    if low <= high:
        low, high = _inward(low, high, dtype) if is_float(dtype) else (math.ceil(low), math.floor(high))
    exclude = _held(exclude, dtype)
    extra = tuple(value for value in _held(also, dtype) if not _among(np.array(value, dtype), exclude))
    if low > high and extra and math.isfinite(extra[0]):
        low = high = extra[0]
    return Domain(dtype, low, high, extra, exclude)


def _held(values: tuple[float, ...], dtype: np.dtype[Any]) -> tuple[float, ...]:
    least, most = finite_range(dtype)
    if not is_float(dtype):
        return tuple(int(value) for value in values if least <= value <= most and value == int(value))
    rounded = [(value, float(dtype.type(value))) for value in values if not math.isfinite(value) or abs(value) <= most]
    # A dtype without infinities turns them into NaN.
    return tuple(held for value, held in rounded if math.isnan(value) == math.isnan(held))


def _inward(low: float, high: float, dtype: np.dtype[Any]) -> tuple[float, float]:
    above, below = float(dtype.type(float(low))), float(dtype.type(float(high)))
    least, most = finite_range(dtype)
    return above if above >= low else _step(above, dtype, most), below if below <= high else _step(below, dtype, least)


def _step(value: float, dtype: np.dtype[Any], toward: float) -> float:
    return float(np.nextafter(dtype.type(value), dtype.type(toward)))


def _among(values: Array, wanted: tuple[float, ...]) -> Array:
    found = np.zeros(values.shape, bool)
    with np.errstate(invalid="ignore"):
        for value in wanted:
            found |= values != values if math.isnan(value) else values == value
    return found
