"""The functions that generated reductions and scans combine with: as Triton source, and apart from it in NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Combiner(NamedTuple):
    returns: str
    meaning: Callable[..., tuple[Any, ...]]
    commutes: bool = True  # A reduction may take its lanes in any order, and a scan may not.
    operands: int = 1

    @property
    def parameters(self) -> str:
        return ", ".join("aus"[: self.operands] + "bvt"[: self.operands])


COMBINERS = {
    "add": Combiner("a + b", lambda a, b: (a + b,)),
    "multiply": Combiner("a * b", lambda a, b: (a * b,)),
    "add_and_count": Combiner("a + b + 1", lambda a, b: (a + b + 1,)),
    "greater": Combiner("tl.where(a > b, a, b)", lambda a, b: (np.maximum(a, b),)),
    "least": Combiner("tl.minimum(a, b).to(a.dtype)", lambda a, b: (np.minimum(a, b),)),
    "all": Combiner("a & b", lambda a, b: (a & b,)),
    "any": Combiner("a | b", lambda a, b: (a | b,)),
    "first": Combiner("a", lambda a, b: (a,), commutes=False),
    "last_nonzero": Combiner("tl.where(b != 0, b, a)", lambda a, b: (np.where(b == 0, a, b),), commutes=False),
    "two_sums": Combiner("a + b, u + v", lambda a, u, b, v: (a + b, u + v), operands=2),
    "three_sums": Combiner("a + b, u + v, s + t", lambda a, u, s, b, v, t: (a + b, u + v, s + t), operands=3),
    "extremes": Combiner(
        "tl.where(a < b, a, b), tl.where(u > v, u, v)",
        lambda a, u, b, v: (np.minimum(a, b), np.maximum(u, v)),
        operands=2,
    ),
    "best_pair": Combiner(
        "tl.where(a > b, a, b), tl.where((a > b) | (a == b) & (u > v), u, v)",
        lambda a, u, b, v: (np.maximum(a, b), np.where(a == b, np.maximum(u, v), np.where(a < b, v, u))),
        operands=2,
    ),
    "recurrence": Combiner("a * b, u * b + v", lambda a, u, b, v: (a * b, u * b + v), commutes=False, operands=2),
}
