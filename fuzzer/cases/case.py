"""One set of inputs for a target, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from fuzzer.dtypes import Array

# Where the outputs' shapes are not known beforehand: a few values, which each upstream gradient repeats.
EVERY_UPSTREAM = "upstream(every output)"


def upstream_name(output: str) -> str:
    """The name, among a case's inputs, of the gradient that the backward pass is given for an output."""
    return f"upstream({output})"


def is_upstream(name: str) -> bool:
    return name.startswith("upstream(")


def gradient_name(variable: str) -> str:
    """The name, among the outputs, of an input's gradient."""
    return f"{variable}.grad"


def is_gradient(output: object) -> bool:
    return str(output).endswith(".grad")


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """Row-major strides, as torch gives them."""
    return _dense_strides(tuple(shape))


@lru_cache(maxsize=1024)
def _dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return tuple(strides)


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from a view's first to its last, gaps included."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


@dataclass(frozen=True, eq=False)
class TensorData:
    """A tensor's values and its layout. Strides and offset count elements, from an aligned address."""

    values: Array  # Row-major whatever the layout; repeated along an axis of stride 0.
    strides: tuple[int, ...]
    offset: int = 0
    repeated_to: tuple[int, ...] | None = None  # The shape of a large dense tensor, whose `values` are one period.

    @classmethod
    def periodic(cls, period: Array, shape: tuple[int, ...]) -> "TensorData":
        return cls(period, dense_strides(shape), 0, shape)

    @classmethod
    def dense(cls, values: Array) -> "TensorData":
        return cls(np.asarray(values, order="C"), dense_strides(values.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.repeated_to or self.values.shape

    @property
    def size(self) -> int:
        return math.prod(self.repeated_to) if self.repeated_to else self.values.size

    @property
    def nbytes(self) -> int:
        return self.size * self.values.itemsize

    @property
    def is_dense(self) -> bool:
        return self.offset == 0 and self.strides == dense_strides(self.shape)


@dataclass(frozen=True)
class Alias:
    """A view of another input's memory. Its offset counts from the same aligned address, in its own elements."""

    base: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


@dataclass(frozen=True, eq=False)
class Case:
    # In the order of the target's `inputs`: TensorData, Alias, or a plain Python value. Upstream gradients are last.
    inputs: dict[str, object]
    # Seeds whatever else is random: `Derived` functions, the poison, which config an autotuner picks.
    seed: int = 0
    # The inputs that `Derived` computed.
    derived: frozenset[str] = field(default_factory=frozenset)
    # What the target says of these inputs, which is worked out again whenever the case is fitted to it.
    broken: tuple[str, ...] = ()  # The rules of `rejects` that hold.
    unsupported: bool = False
    # The calls that come before it in a new process, for a launcher that keeps state. Their results are not judged.
    earlier: tuple["Case", ...] = ()
    # It was aimed at sizes beyond the search's. It runs within a budget, and a slow run is no finding.
    is_large: bool = False

    @cached_property
    def tensors(self) -> dict[str, TensorData]:
        return {name: value for name, value in self.inputs.items() if isinstance(value, TensorData)}

    @cached_property
    def elements(self) -> int:
        return sum(tensor.size for name, tensor in self.tensors.items() if not is_upstream(name))
