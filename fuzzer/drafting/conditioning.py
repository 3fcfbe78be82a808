"""Tells whether a fixed tolerance is fair to a case. Drafted targets call `is_steady`, so that name is public."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

_LEAST_NUDGE = 2**-18  # What a long sum in float32 may lose.


def is_steady(reference: Callable[..., object], tolerance: tuple[float, float], **inputs: Any) -> bool:
    """Whether the answer stays within that rtol and atol when each float moves by a rounding.

    If not, as where terms cancel or two scores all but tie, a correct kernel may give another answer.
    """
    generator = torch.Generator().manual_seed(0)

    def copied(value: Any, is_nudged: bool) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if not (is_nudged and value.is_floating_point()):
            return value.clone()
        signs = torch.randint(2, value.shape, generator=generator) * 2.0 - 1
        return (value.double() * (1 + signs * max(0.75 * torch.finfo(value.dtype).eps, _LEAST_NUDGE))).to(value.dtype)

    try:
        runs = [reference(**{name: copied(each, nudged) for name, each in inputs.items()}) for nudged in (False, True)]
        plain, moved = (
            [torch.as_tensor(each).double() for each in tree_leaves(run) if each is not None] for run in runs
        )
        return all(torch.allclose(b, a, *tolerance, equal_nan=True) for a, b in zip(plain, moved, strict=True))
    except Exception:  # The run says what is wrong with the reference.
        return True
