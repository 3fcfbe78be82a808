"""Finds where two runs of one launcher plainly disagree."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch

from fuzzer.cases.storage import NUMPY_DTYPES, to_numpy
from fuzzer.dtypes import Array, bits, is_float, widened
from fuzzer.oracle.verdict import Wrong

# Atomics that a card reorders move a sum by far less than this share of it, and poison by far more.
_NOISE = 1 / 64


class Moved(NamedTuple):
    output: str
    element: list[int]
    one: object
    other: object
    wrong: Wrong | None = None  # All the elements that moved.

    @property
    def place(self) -> str:
        return f"{self.output}{self.element or ''}"


def first_moved(one: Mapping[str, object], other: Mapping[str, object]) -> Moved | None:
    others = {name: values for key, value in other.items() for name, values in _arrays(key, value)}
    for name, values in (leaf for key, value in one.items() for leaf in _arrays(key, value)):
        rival = others.get(name)
        if rival is None or (rival.shape, rival.dtype) != (values.shape, values.dtype):
            return Moved(name, [], "there", "missing or of another shape")
        if (moved := _differences(values, rival)).any():
            index = [int(part) for part in np.unravel_index(moved.argmax(), values.shape)]
            return Moved(name, index, values[*index], rival[*index], Wrong(values.shape, np.flatnonzero(moved)))
    return None


def _arrays(name: str, value: object) -> Iterator[tuple[str, Array]]:
    if isinstance(value, torch.Tensor) and value.dtype in NUMPY_DTYPES:
        yield name, to_numpy(value)
    elif isinstance(value, int | float):
        yield name, np.array(float(value))
    elif isinstance(value, Mapping | tuple | list):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _arrays(f"{name}[{key!r}]", part)


def _differences(one: Array, other: Array) -> Array:
    differ = np.asarray(bits(one) != bits(other))
    if not (is_float(one.dtype) and differ.any()):
        return differ
    with np.errstate(all="ignore"):
        return np.asarray(~np.isclose(widened(one), widened(other), rtol=_NOISE, atol=0, equal_nan=True))
