"""Fills tensors. Real bugs answer to whole-row patterns far more often than to any one element's value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fuzzer.cases.domain import Domain
from fuzzer.dtypes import Array, is_float

# Drawing fresh normal numbers costs more than a small kernel does, so they are cut from one fixed run of them.
_POOL_SIZE = 1 << 20
_LEAST_FOR_TORCH = 1 << 10  # Elements.
Conversion = Callable[[Array], Array]


@cache
def _normal_pool() -> Array:
    return np.random.default_rng(0).standard_normal(_POOL_SIZE, np.float32)


@dataclass(slots=True)
class Canvas:
    """A tensor to fill, seen as rows along its last axis."""

    rows: int
    columns: int
    domain: Domain
    rng: np.random.Generator
    constants: tuple[float, ...]  # Numbers that the kernel's source mentions.
    as_float16: Conversion | None = None  # Quicker than NumPy's, from a caller that may import torch.

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    def pick(self, *options: float) -> float:
        return options[int(self.rng.random() * len(options))]

    def noise(self) -> Array:
        count = self.rows * self.columns
        if count > _POOL_SIZE // 2:
            return self.rng.standard_normal(self.shape, np.float32)
        start = int(self.rng.random() * (_POOL_SIZE - count))
        return _normal_pool()[start : start + count].reshape(self.shape)

    def around_zero(self, numbers: Array) -> Array:
        """Numbers of either sign, folded into a range that has only one so that they do not pile up at its end."""
        if self.domain.low >= 0:
            numbers = np.abs(numbers) + np.float64(self.domain.low)
        elif self.domain.high <= 0:
            numbers = np.float64(self.domain.high) - np.abs(numbers)
        return self.nearest(numbers)

    def nearest(self, numbers: Array) -> Array:
        if not self.as_float16 or numbers.size < _LEAST_FOR_TORCH or self.domain.dtype != np.float16:
            return self.domain.nearest(numbers)
        return self.domain.without_excluded(self.as_float16(self.domain.clipped(numbers)))

    def ordinary_scale(self) -> float:
        usual = self.pick(1, 1, 1, 0.1, 10) if is_float(self.domain.dtype) else self.pick(3, 30, 1000)
        return min(usual, self.domain.high / 3 - self.domain.low / 3)

    def any_scale(self) -> np.float64:
        """A magnitude within the range: near its top, moderate, or anywhere."""
        top = math.log2(max(abs(self.domain.low), abs(self.domain.high), 1e-300))
        bottom = -top if is_float(self.domain.dtype) and top > 8 else min(0, top - 8)
        start, end = [(top - 3, top), (min(0, top), min(top, 12)), (bottom, top)][int(self.pick(0, 1, 2))]
        # Headroom, so that scaled noise stays finite in float64.
        return np.float64(2.0 ** min(self.rng.uniform(start, end), 1020))

    def some_values(self, count: int) -> Array:
        few = Canvas(1, count, self.domain, self.rng, self.constants)
        return [_ordinary, _whole, _uniform, _edges][int(self.pick(0, 1, 2, 3))](few).ravel()


def _ordinary(canvas: Canvas) -> Array:
    return canvas.around_zero(canvas.noise() * canvas.ordinary_scale())


def _whole(canvas: Canvas) -> Array:
    """Small whole numbers, on which sums and products are exact."""
    return canvas.around_zero(np.rint(canvas.noise() * canvas.pick(0.7, 2, 5)))


def _halves(canvas: Canvas) -> Array:
    """Rounding ties."""
    return canvas.around_zero(np.rint(canvas.noise() * canvas.pick(4, 60)) / 2)


def _uniform(canvas: Canvas) -> Array:
    domain = canvas.domain
    if not is_float(domain.dtype):
        values = canvas.rng.integers(int(domain.low), int(domain.high), canvas.shape, domain.dtype, endpoint=True)
        return domain.without_excluded(values)
    share = canvas.rng.random(canvas.shape)
    numbers = 1 - share
    numbers *= domain.low
    share *= domain.high
    numbers += share
    return canvas.nearest(numbers)


def _scaled(canvas: Canvas) -> Array:
    return canvas.around_zero(canvas.noise() * canvas.any_scale())


def _magnitudes(canvas: Canvas) -> Array:
    """Every element at a scale of its own, down into the subnormals."""
    top = math.log2(max(abs(canvas.domain.low), abs(canvas.domain.high), 1))
    bottom = canvas.pick(-8, -26, -150) if is_float(canvas.domain.dtype) else 0
    sizes = _sample(
        canvas, np.exp2(canvas.rng.uniform(bottom, min(top, 1023), min(canvas.rows * canvas.columns, 1024)))
    )
    return canvas.around_zero(np.copysign(sizes, canvas.noise()))


def _one_sign(sign: int) -> Callable[[Canvas], Array]:
    def pattern(canvas: Canvas) -> Array:
        scale = canvas.pick(canvas.ordinary_scale(), float(canvas.any_scale()) / 4)
        return canvas.around_zero((np.abs(canvas.noise()) + 1) * np.float64(sign * scale))

    return pattern


def _clustered(canvas: Canvas) -> Array:
    """A large mean with a small spread."""
    mean = canvas.any_scale() * canvas.pick(1, -1)
    spread = max(abs(mean) * canvas.pick(2**-4, 2**-8, 2**-12, 2**-18), 0 if is_float(canvas.domain.dtype) else 2)
    return canvas.around_zero(canvas.noise() * np.float64(spread) + mean)


def _constant(canvas: Canvas) -> Array:
    return np.full(canvas.shape, canvas.some_values(1)[0])


def _constant_rows(canvas: Canvas) -> Array:
    return np.repeat(canvas.some_values(canvas.rows)[:, None], canvas.columns, axis=1)


def _ties(canvas: Canvas) -> Array:
    return _sample(canvas, canvas.some_values(int(canvas.pick(2, 3, 8))))


def _edges(canvas: Canvas) -> Array:
    return _sample(canvas, canvas.domain.edges)


def _positions(canvas: Canvas) -> Array:
    """Counts up or down, so that a value tells where it came from."""
    domain = canvas.domain
    count: Array = np.arange(canvas.rows * canvas.columns, dtype=np.float64)[:: int(canvas.pick(1, 1, -1))]
    start = domain.low if domain.high < 1 else max(domain.low, 0)
    room = min(domain.high - start, 2.0**52)
    if is_float(domain.dtype) and room < count.size:
        count *= room / count.size
    elif room < count.size:
        count = count.astype(np.int64) % int(room + 1)
    return canvas.nearest(count + np.float64(start)).reshape(canvas.shape)


def _shuffled(canvas: Canvas) -> Array:
    """As few duplicates as the range allows."""
    values = _positions(canvas)
    return values.take(canvas.rng.permutation(canvas.rows), 0).take(canvas.rng.permutation(canvas.columns), 1)


def _sparse(canvas: Canvas) -> Array:
    noise = canvas.noise()
    return canvas.around_zero(np.where(np.abs(noise) > 1.6, noise * canvas.ordinary_scale(), 0))


def _thresholds(canvas: Canvas) -> Array:
    """At and beside the numbers in the kernel's source."""
    marks = np.array([sign * constant for constant in canvas.constants or (1,) for sign in (1, -1)], np.float64)
    steps = np.rint(canvas.noise()) * (canvas.pick(1, 2**-7) if is_float(canvas.domain.dtype) else 1)
    return canvas.nearest(_sample(canvas, marks) + steps)


def _sample(canvas: Canvas, values: Array) -> Array:
    # The low bits of normal numbers are as good as uniform.
    return values.take(((canvas.noise().view(np.uint32) & 0xFFFF) * np.uint32(len(values))) >> 16)


PATTERNS: dict[str, Callable[[Canvas], Array]] = {
    "ordinary": _ordinary,
    "whole": _whole,
    "uniform": _uniform,
    "halves": _halves,
    "scaled": _scaled,
    "magnitudes": _magnitudes,
    "negative": _one_sign(-1),
    "positive": _one_sign(1),
    "clustered": _clustered,
    "constant": _constant,
    "constant rows": _constant_rows,
    "ties": _ties,
    "edges": _edges,
    "positions": _positions,
    "shuffled": _shuffled,
    "sparse": _sparse,
    "thresholds": _thresholds,
}
# The first three see most wrong indices and most wrong arithmetic, so they come up more often.
PATTERN_ODDS = (*PATTERNS, *["ordinary"] * 3, *["whole"] * 2, *["uniform"] * 2)


def _plant_specials(values: Array, canvas: Canvas) -> None:
    """Puts a special value in one place, here and there, at either end of the rows, or in a whole row or column."""
    rng, specials = canvas.rng, canvas.domain.specials
    special = specials[rng.integers(len(specials))]
    row, column = rng.integers(canvas.rows), rng.integers(canvas.columns)
    # A cut next to the end leaves whole tiles of the special value beside a single ordinary one.
    cut = int(canvas.pick(int(column), canvas.columns - 1, 1))
    places: list[Any] = [
        (row, column),
        np.s_[:, :cut],
        np.s_[:, cut:],
        np.s_[row, :cut],
        np.s_[row],
        np.s_[:, column],
        None,
    ]
    place = places[rng.integers(len(places))]
    values[canvas.noise() > canvas.pick(0, 1.5) if place is None else place] = special


def fill(
    shape: tuple[int, ...],
    domain: Domain,
    pattern: str,
    rng: np.random.Generator,
    constants: tuple[float, ...] = (),
    as_float16: Conversion | None = None,
) -> Array:
    if 0 in shape:
        return np.zeros(shape, domain.dtype)
    canvas = Canvas(math.prod(shape[:-1]), shape[-1] if shape else 1, domain, rng, constants, as_float16)
    if len(shape) > 1 and rng.random() < 0.15:  # Row patterns down the first axis, for kernels that reduce along it.
        turned = fill((*shape[1:], shape[0]), domain, pattern, rng, constants, as_float16)
        return turned.transpose(-1, *range(len(shape) - 1)).copy()
    values = PATTERNS[pattern](canvas)
    if rng.random() < (0.35 if domain.extra else 0.1):
        _plant_specials(values, canvas)
    return values.reshape(shape)


def plain_values(count: int, domain: Domain, is_index: bool, rng: np.random.Generator) -> Array:
    """For a large case: small whole numbers, whose long sums are exact and do not cancel. Indices reach the end."""
    canvas = Canvas(1, count, domain, rng, ())
    if is_index or domain.high - domain.low < 2:
        values = _uniform(canvas).ravel()
        values[::16] = domain.nearest(np.array(domain.high, domain.dtype)) if is_index else values[0]
        return values
    return canvas.around_zero(np.rint(canvas.noise() + 0.5)).ravel()
