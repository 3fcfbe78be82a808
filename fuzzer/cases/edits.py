"""A proposed change to a case, and what the supervisor must know of a target to propose one."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Cut(NamedTuple):
    """Where an edit takes elements out of an axis: from `start`, of the `length` that the edited size had."""

    start: int
    length: int


@dataclass(frozen=True)
class Edit:
    """New values for some inputs. Fitting the case to its target then brings the others into line."""

    inputs: dict[str, object] = field(default_factory=dict)
    cut: Cut | None = None  # Without one, an axis loses its end.


@dataclass(frozen=True)
class Outline:
    """A target's inputs, as plain data."""

    choices: dict[str, tuple[object, ...]]  # Their options, made portable.
    dtype_choices: frozenset[str]
    optional: frozenset[str]
    seen: tuple[dict[str, object], ...] = ()
