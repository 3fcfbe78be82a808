"""Imitates roundings to half precision, to see how far they move a result when they do not all conspire."""

from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from fuzzer.dtypes import Array
from fuzzer.oracle.ball import by_numpy
from fuzzer.oracle.precision import format_of

Values = TypeVar("Values", Tensor, Array)


class Dither(Protocol):
    def __call__(self, values: Values, /) -> Values: ...


def undithered(values: Values) -> Values:
    return values


def dither_in(half: torch.dtype, rng: np.random.Generator | None = None) -> Dither:
    """With `rng`, each call rounds to a grid of its own. As in a kernel, values that are alike round alike."""
    unit, underflow, _ = format_of(half)

    def shift(values: Array) -> Array:
        size = np.abs(values)
        steps = values / np.maximum(np.ldexp(unit, np.frexp(size)[1]), 2 * underflow)
        on_grid = steps * rng.uniform(0.5, 1) + rng.random() if rng else steps + 0.5
        error = (1 - 2 * (on_grid % 1)) * np.maximum(size * unit, np.minimum(size, underflow))
        return np.where(steps % 1 > 0, values + error, values)  # Not what half precision holds, nor NaN or infinities.

    def dither(values: Values) -> Values:
        return by_numpy(shift, values) if isinstance(values, Tensor) else shift(values)

    return dither
