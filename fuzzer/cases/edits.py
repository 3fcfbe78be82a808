"""A proposed change to a case, and what the supervisor must know of a target to propose one."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

TOO_LARGE = "too large: "  # Starts the reason why a large case that may be valid cannot be made.


class Cut(NamedTuple):
    """Where an edit takes elements out of an axis: from `start`, of the `length` that the edited size had."""

    start: int
    length: int


@dataclass(frozen=True)
class Edit:
    """New values for some inputs. Fitting the case to its target then brings the others into line."""

    inputs: dict[str, object] = field(default_factory=dict)
    cut: Cut | None = None  # Without one, an axis loses its end.
    refill: bool = (
        False  # Whether tensors get plain values anew. One of lengths keeps its own, or takes a number given.
    )


@dataclass(frozen=True)
class Outline:
    """A target's inputs, as plain data."""

    choices: dict[str, tuple[object, ...]]  # Their options, made portable.
    dtype_choices: frozenset[str]
    optional: frozenset[str]
    seen: tuple[dict[str, object], ...] = ()
    sizes: frozenset[str] = frozenset()  # The inputs that a shape depends on.
    highs: dict[str, int] = field(default_factory=dict)  # Of each `Int` and tensor of lengths, where that can be told.
    most_elements: int = 0  # In the inputs, with those.
    is_inferred: bool = False

    def choices_among(self, inputs: Collection[str]) -> dict[str, tuple[object, ...]]:
        """A case has only those of the steps that it takes."""
        return {name: options for name, options in self.choices.items() if name in inputs}
