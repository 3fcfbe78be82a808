"""A rotary layer gathers the cosines and sines of a call's positions and keeps them, gathering again only when their
shape changes. A second call with as many tokens at other positions is rotated by the first call's angles. The kernel
and the compiler are both right, and every call is right in a new process.

By hand: x = [[1, 0]] at position 0 and then at position 1. The second call gives [1, 0], not [cos 1, sin 1].

Source: https://github.com/vllm-project/vllm-ascend/pull/5664 (raised in review)
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

KIND = "mismatch"
SHOWS_ON = ("emulator", "cuda")

INPUTS = dict(
    T=Int(1, 64),
    H=Int(1, 64),
    x=Tensor("T 2*H", "float32", low=-8, high=8),
    positions=Tensor("T", "int64", low=0, high=511),
)

_ANGLES = torch.arange(512.0)[:, None] * 10000 ** (-torch.arange(64.0) / 64)
COS, SIN = _ANGLES.cos(), _ANGLES.sin()


def reference(x, positions):
    low, high = x.chunk(2, dim=1)
    cos, sin = COS[positions, : low.shape[1]], SIN[positions, : low.shape[1]]
    return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=1)


@triton.jit
def _rotate(x, cos, sin, out, half, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    lanes = tl.arange(0, BLOCK)
    inside = lanes < half
    c = tl.load(cos + token * half + lanes, mask=inside)
    s = tl.load(sin + token * half + lanes, mask=inside)
    places = token * 2 * half + lanes
    low = tl.load(x + places, mask=inside)
    high = tl.load(x + places + half, mask=inside)
    tl.store(out + places, low * c - high * s, mask=inside)
    tl.store(out + places + half, high * c + low * s, mask=inside)


class Rotary:
    def __init__(self, bug):
        self.bug, self.tables = bug, None

    def __call__(self, x, positions):
        tokens, half = x.shape[0], x.shape[1] // 2
        if not self.bug or self.tables is None or self.tables[0].shape != (tokens, half):
            self.tables = [table.to(x.device)[positions, :half].contiguous() for table in (COS, SIN)]
        out = torch.empty_like(x)
        _rotate[(tokens,)](x, *self.tables, out, half, BLOCK=64)
        return out


_BUGGY, _FIXED = Rotary(bug=True), Rotary(bug=False)


@target(reference=reference, inputs=INPUTS)
def buggy(x, positions):
    return _BUGGY(x, positions)


@target(reference=reference, inputs=INPUTS)
def fixed(x, positions):
    return _FIXED(x, positions)
