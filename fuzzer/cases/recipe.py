"""A recipe is the few numbers that a case is made from. It is cheap to draw, to send, to keep and to mutate."""

import random
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Pick(NamedTuple):
    """How one input is chosen: what a number aims at or a tensor's layout style, and a seed or an option's index."""

    aim: str
    seed: int


@dataclass(frozen=True)
class Recipe:
    picks: dict[str, Pick]
    patterns: dict[str, str]  # By tensor.
    budget: int  # The number of elements to stay near.
    seed: int  # Of the values.
    # Numbers and batch sizes already worked out from their picks, so that the case no longer depends on landmarks.
    settled: dict[str, Any] = field(default_factory=dict)
    constants: tuple[float, ...] = ()  # From the target's source, for values to aim at.
    planted: dict[str, Any] = field(default_factory=dict)  # By tensor, one element's row-major place and its value.
    is_moved: bool = False  # To a decision point of its kernels.

    def pick(self, name: str) -> Pick:
        """A kept recipe may be older than its target's inputs."""
        return self.picks.get(name) or Pick("", self.seed)

    def reseeded(self, rng: random.Random) -> "Recipe":
        return replace(self, seed=rng.getrandbits(32))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Recipe":
        picks = {name: Pick(*pick) for name, pick in fields["picks"].items()}
        return cls(**{**fields, "picks": picks, "constants": tuple(fields["constants"])})
