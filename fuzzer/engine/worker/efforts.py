"""Chooses the effort for each case of a search, from counts alone."""

import math

import torch

from fuzzer.dtypes import Array
from fuzzer.engine.common.effort import MOST_DRAWS, USUAL_DRAWS, Effort
from fuzzer.oracle.frequencies import CERTAIN, FIRST_DRAWS, SUSPECT, strength

_EARLY_CASES = 32
_TWICE_ONE_IN, _DEEP_ONE_IN = (2, 12), (8, 48)  # Among the early cases, and after them.
_DEEP_SAMPLES = 1 << 18
_POOLED_BIAS = (
    "its samples are biased or dependent when all cases are pooled, but no single case is large enough to show it: "
    "allow larger sizes"
)


def effort_for(cases: int, pooled: Array | None, samples: int) -> Effort:
    """A bias that only the pooled cases show is then looked for in one case, so that a finding has a reproducer."""
    is_late = cases >= _EARLY_CASES
    twice = cases % _TWICE_ONE_IN[is_late] == 1
    if pooled is not None and (seen := _strength(pooled)) > SUSPECT and cases % _DEEP_ONE_IN[0] == 0:
        return Effort(twice, MOST_DRAWS, math.ceil(samples * min(2 * CERTAIN / seen, 4)), MOST_DRAWS)
    is_deep = cases % _DEEP_ONE_IN[is_late] == 2
    return Effort(twice, USUAL_DRAWS if is_deep else FIRST_DRAWS, _DEEP_SAMPLES, MOST_DRAWS)


def caveats_of(pooled: Array) -> set[str]:
    return {_POOLED_BIAS} if _strength(pooled) > 4 * CERTAIN else set()


def _strength(pooled: Array) -> float:
    return float(strength(*torch.from_numpy(pooled)).max())
