"""Picks integers and floats where bugs live: at the ends of a range, and around a kernel's own constants."""

import ast
import math
import random
from collections.abc import Iterable
from dataclasses import dataclass

from fuzzer.cases.domain import PLAIN_VALUES

AIMS = ("low", "tile", "small", "spread", "power", "constant", "uniform", "high", "same")
AIM_ODDS = (*AIMS, "tile", "tile", "small", "spread", "spread", "uniform")
# A kernel with constexpr sizes names a new constant at every launch, and the early ones are enough.
_MOST_LANDMARKS = 24


@dataclass(frozen=True)
class Landmarks:
    """The numbers that a target's code cares about."""

    tiles: tuple[int, ...] = ()  # The constexpr integers of its launches.
    constants: tuple[float, ...] = ()  # The literals in its source.

    def with_tiles(self, values: Iterable[object]) -> "Landmarks":
        new = [value for value in values if isinstance(value, int) and value > 1 and value not in self.tiles]
        return Landmarks((*self.tiles, *dict.fromkeys(new))[:_MOST_LANDMARKS], self.constants) if new else self

    def with_source(self, source: str | bytes) -> "Landmarks":
        literals = [node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
        new = [value for value in literals if isinstance(value, int | float) and 0 < value < 2**63 and value != 1]
        return Landmarks(self.tiles, tuple(dict.fromkeys((*new, *self.constants)))[: 2 * _MOST_LANDMARKS])


def pick_integer(aim: str, seed: int, low: int, high: int, landmarks: Landmarks, earlier: list[int]) -> int:
    rng = random.Random(seed)
    origin = min(max(0, low), high)
    beside = rng.choice((0, 0, 1, 1, -1))
    wanted: list[int] = []
    match aim:
        case "low":
            return low if rng.random() < 0.8 else min(low + 1, high)
        case "high":
            return high if rng.random() < 0.7 else max(high - 1, low)
        case "uniform":
            return rng.randint(low, high)
        case "small":
            wanted = [origin + step for step in range(-3, 10)]
        case "tile":
            times = rng.choice((1, 1, 1, 2, 2, 3, rng.randint(2, 16)))
            past = rng.choice((beside, beside, beside, rng.randint(2, 15)))
            wanted = [tile * times + past for tile in landmarks.tiles or (16, 64, 256)]
        case "constant":
            wanted = [int(constant) + beside for constant in landmarks.constants if constant > 2]
        case "power":
            wanted = [sign * (1 << power) + beside for power in range(1, 64) for sign in (1, -1)]
        case "same":
            wanted = earlier
    if inside := [value for value in wanted if low <= value <= high]:
        return rng.choice(inside)
    # Evenly over the orders of magnitude.
    end = rng.choice([end for end in (low, high) if end != origin] or [origin])
    distance = min(int(math.exp(rng.uniform(0, math.log(abs(end - origin) + 1))) + 0.5), abs(end - origin))
    return origin + (distance if end > origin else -distance)


def pick_float(aim: str, seed: int, low: float, high: float, landmarks: Landmarks) -> float:
    rng = random.Random(seed)
    size = 10 ** rng.uniform(-8, min(math.log10(max(abs(low), abs(high), 1e-8)), 308))
    wanted: dict[str, Iterable[float]] = {
        "low": [low],
        "high": [high],
        "small": [*PLAIN_VALUES, 0.5, -0.5],
        "power": [sign * 2.0**power for power in range(-12, 13) for sign in (1, -1)],
        "constant": [sign * constant for constant in landmarks.constants for sign in (1, -1)],
        "spread": [size, -size],
    }
    if inside := [value for value in wanted.get(aim, ()) if low <= value <= high]:
        return float(rng.choice(inside))
    share = rng.random()
    return min(max(low * (1 - share) + high * share, low), high)
