"""Fresh values for the inputs that seed a random kernel. Exports copy this: only torch here."""

import random
from collections.abc import Mapping
from typing import Any

import torch

STRIDE = 2_654_435_761  # A prime, so that its multiples visit each number of a range once.
WIDEST = 1 << 62

Ranges = Mapping[str, Any]  # By input: its lowest and highest value, and how far it moves from draw to draw.


def most_draws(ranges: Ranges, inputs: Mapping[str, Any]) -> int:
    """With more, a seed would come twice."""
    return fewest_values(ranges) // max(sum(_counts(ranges, inputs)), 1)


def fewest_values(ranges: Ranges) -> int:
    return int(min([WIDEST, *(high - low + 1 for low, high, _ in ranges.values() if isinstance(low, int))]))


def _counts(ranges: Ranges, inputs: Mapping[str, Any]) -> list[int]:
    whole = {name: inputs[name] for name, (low, *_) in ranges.items() if isinstance(low, int)}
    return [each.numel() if torch.is_tensor(each) else 1 for each in whole.values()]


def torch_seed(seed: int, draw: int) -> int:
    return (seed * STRIDE + draw + 1) % 2**32


def fresh_seeds(ranges: Ranges, inputs: Mapping[str, Any], seed: int, draw: int) -> dict[str, Any]:
    span = fewest_values(ranges)
    start, draws = random.Random(seed).randrange(span), min(most_draws(ranges, inputs), 1 << 16)
    values: dict[str, Any] = {}
    generator, used = torch.Generator().manual_seed(torch_seed(~seed, draw)), 0
    for name, (low, high, stride) in ranges.items():
        like = inputs[name]
        if isinstance(low, float):
            share = torch.rand(like.shape, generator=generator, dtype=torch.float64)
            values[name] = (low + share * (high - low)).to(like.dtype)
        elif torch.is_tensor(like):
            places = used + draw * like.numel() + torch.arange(like.numel())
            values[name] = (low + (start + places * STRIDE % span) % span).to(like.dtype).view(like.shape)
            used += draws * like.numel()
        else:
            values[name] = low + (start + (used + draw) * stride) % span
            used += draws
    return values
