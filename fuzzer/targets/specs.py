"""The specs that describe a target's valid inputs.

They only record what was written, misspelt keywords too. `target` checks them, where an error can name the input.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

Bound = int | float | str


@dataclass(frozen=True)
class Int:
    """An integer from `low` to `high`, both included. A bound is a number or an expression over other integers."""

    low: int | str
    high: int | str


@dataclass(frozen=True)
class Float:
    """A Python float from `low` to `high`, both included. A bound is a number or an expression."""

    low: Bound
    high: Bound


class Choice:
    """One of its arguments: numbers, strings, booleans, None, or tuples of those. List the simplest first."""

    def __init__(self, *options: object) -> None:
        self.options = options


class Tensor:
    """A torch tensor.

    `shape` is a string of sizes such as "B 2*K N+1", where `*name` stands for zero to four sizes. `dtype` is a torch
    dtype, its name, or the name of a `Choice` of them. `layout` is "contiguous", "rows" (last stride 1) or "any".
    Values come from the whole dtype unless `low` or `high` confine them to a finite range; `also` adds single values
    and `exclude` takes some out. An `optional` tensor is sometimes None.
    """

    def __init__(
        self,
        shape: str | int | Sequence[str | int],
        dtype: object = "float32",
        *,
        layout: str = "contiguous",
        low: Bound | None = None,
        high: Bound | None = None,
        also: Iterable[Bound] | Bound = (),
        exclude: Iterable[Bound] | Bound = (),
        optional: bool = False,
        **misspelt: object,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.layout = layout
        self.low = low
        self.high = high
        self.also = also
        self.exclude = exclude
        self.optional = optional
        self.misspelt = misspelt


@dataclass(frozen=True)
class Derived:
    """A value computed from the inputs that `function`'s parameters name. A view stays one on the device."""

    function: Callable[..., object]


@dataclass(frozen=True)
class Layouts:
    """A nested `Layout` of at most `max_size` elements. Only an `overlapping` one may give two of them one offset."""

    max_size: int = 256
    overlapping: bool = False


Spec = Int | Float | Choice | Tensor | Derived | Layouts
