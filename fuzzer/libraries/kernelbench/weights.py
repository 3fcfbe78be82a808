"""Which parameter of ModelNew stands for which of Model."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from fuzzer.libraries.kernelbench.running import build


def matching_weights(module: ModuleType, init: list[Any]) -> dict[str, str] | None:
    """By their names: the same, or else the next of that shape. None if ModelNew keeps them in another form."""
    model, new, reseeded = build(module.Model, init), build(module.ModelNew, init), build(module.ModelNew, init, seed=1)
    ours, theirs = (dict(each.named_parameters()) for each in (model, new))
    pairs = {name: name for name, each in ours.items() if name in theirs and theirs[name].shape == each.shape}
    for name, weight in [each for each in ours.items() if each[0] not in pairs]:
        alike = [other for other, each in theirs.items() if other not in pairs.values() and each.shape == weight.shape]
        if not alike:
            return None
        pairs[name] = next((other for other in alike if _is_equal(theirs[other], weight)), alike[0])
    if any(_is_rearranged(theirs[other], ours[name]) for name, other in pairs.items()):
        return None
    # What it has made of its weights, such as a transposed copy, would keep their old values.
    paired, shapes = [theirs[other] for other in pairs.values()], {each.shape for each in ours.values()}
    for held, again in zip(_tensors(new), _tensors(reseeded), strict=False):
        is_known = any(held is each for each in paired) or any(_is_equal(held, each) for each in _tensors(model, False))
        if not is_known and (not _is_equal(held, again) or (held.shape in shapes and held.numel() > 1)):
            return None
    return pairs


def _tensors(module: torch.nn.Module, with_parameters: bool = True) -> list[Tensor]:
    held = (each for part in module.modules() for each in (*vars(part).values(), *part._buffers.values()))
    every = [*held, *(module.parameters() if with_parameters else ())]
    return [each for each in every if isinstance(each, Tensor) and each.is_floating_point()]


def _is_equal(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.equal(one.cpu().double(), other.cpu().double())


def _is_rearranged(one: Tensor, other: Tensor) -> bool:
    """The same values in other places, as in the transpose of a square."""
    return not _is_equal(one, other) and _is_equal(*(each.cpu().flatten().sort().values for each in (one, other)))
