"""Conversions, from each dtype to each: floats narrow to nearest even and truncate to integers, and integers wrap."""

import math

import torch
from forms import FLOATS, INTEGERS, VALUES, elementwise

from fuzzer import Derived, Tensor


def _convertible(integer):
    """A float that the integer type cannot hold has no defined conversion."""
    limits = torch.iinfo(getattr(torch, integer))
    return dict(
        LOW=Derived(lambda T: limits.min if T in FLOATS else -math.inf),
        HIGH=Derived(lambda T: limits.max if T in FLOATS else math.inf),
        x=Tensor("N", "T", low="LOW", high="HIGH"),
    )


for name in VALUES:
    # The reference of every row is cast to the dtype that it gives.
    expression = f"x.to(tl.{'int1' if name == 'bool' else name})"
    domain = _convertible(name) if name in INTEGERS else {}
    elementwise(f"cast_to_{name}", expression, torch.clone, VALUES, gives=getattr(torch, name), **domain)
