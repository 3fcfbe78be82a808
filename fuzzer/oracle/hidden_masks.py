"""Finds the gradients that a reference cannot tell from the launcher's result. Exports copy this: only torch here.

Where an input of dropout is zero, so is the result, whether the kernel kept that element or not.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

UNDERFLOW = 2.0**-22  # A few of the smallest steps of float16.


def undecided(
    reference: Callable[[Any], tuple[Any, dict[str, Any]]], result: Any, inputs: Iterable[Any]
) -> dict[str, Tensor]:
    """By gradient, the elements that change with another result that explains the forward pass as well.

    `reference` takes the launcher's result, and gives its own and the gradients.
    """
    parts, structure = tree_flatten(result)
    floats = [each for each in inputs if torch.is_tensor(each) and each.is_floating_point()]

    def nudged(places: list[Any]) -> Any:
        moved = [
            part if at is None else torch.where(at, part.nextafter(torch.full_like(part, torch.inf)), part)
            for part, at in zip(parts, places, strict=True)
        ]
        return tree_unflatten(moved, structure)

    def looks_dropped(part: Any) -> Tensor | None:
        """A dropped element is zero, or what was added to it afterwards."""
        if not (torch.is_tensor(part) and part.is_floating_point()):
            return None
        return torch.stack([part == 0, *(part == each for each in floats if each.shape == part.shape)]).any(0)

    places = list(map(looks_dropped, parts))
    if_kept = tree_leaves(reference(nudged(places))[0])
    for number, (part, kept) in enumerate(zip(parts, if_kept, strict=False)):
        if (at := places[number]) is not None:
            info, is_alike = torch.finfo(part.dtype), getattr(kept, "shape", None) == part.shape
            tiny = UNDERFLOW if part.dtype is torch.float16 else info.tiny
            places[number] = at & (is_alike and torch.isclose(kept.to(part.dtype), part, 2 * info.eps, tiny))
    plain, other = reference(result)[1], reference(nudged(places))[1]
    return {name: (each != other[name]) & (each == each) for name, each in plain.items()}
