"""A rotary kernel takes up to 64 heads at a time, and fewer only for heads of 256. Heads of 192 are padded to the same
128 lanes as those, so the tile does not fit the Unified Buffer under the default options. The values are right.

By hand: 64 bfloat16 heads of 192. bishengir-compile 1.2.0 notes a UB overflow, turns off code motion and then
multi-buffering, and passes; the report's compiler refused such a shape. The repaired tile compiles with no note.

Source: https://github.com/vllm-project/vllm-ascend/issues/12733
"""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

KIND = "limit"
CANN = "8.5"  # Later releases retry, which is advice.
SHOWS_ON = ("npu",)

INPUTS = dict(
    T=Int(1, 16),
    H=Int(1, 128),
    D=Choice(64, 128, 192, 256),
    x=Tensor("T H D", "bfloat16", low=-8, high=8),
    cos=Tensor("T D//2", "float32", low=-1, high=1),
    sin=Tensor("T D//2", "float32", low=-1, high=1),
)


def reference(x, cos, sin):
    low, high = x.float().chunk(2, dim=2)
    cos, sin = cos[:, None], sin[:, None]
    return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=2).to(x.dtype)


@triton.jit
def _rope(x, cos, sin, out, heads, HALF: tl.constexpr, LANES: tl.constexpr, HEADS: tl.constexpr):
    token = tl.program_id(0)
    lanes = tl.arange(0, LANES)
    c = tl.load(cos + token * HALF + lanes, mask=lanes < HALF, other=0.0)[None, :]
    s = tl.load(sin + token * HALF + lanes, mask=lanes < HALF, other=0.0)[None, :]
    for first in range(0, heads, HEADS):
        head = first + tl.arange(0, HEADS)
        places = (token * heads + head[:, None]) * 2 * HALF + lanes[None, :]
        inside = (head[:, None] < heads) & (lanes[None, :] < HALF)
        low = tl.load(x + places, mask=inside, other=0.0).to(tl.float32)
        high = tl.load(x + places + HALF, mask=inside, other=0.0).to(tl.float32)
        tl.store(out + places, (low * c - high * s).to(out.dtype.element_ty), mask=inside)
        tl.store(out + places + HALF, (high * c + low * s).to(out.dtype.element_ty), mask=inside)


def _launch(x, cos, sin, bug):
    tokens, heads, size = x.shape
    lanes = triton.next_power_of_2(size // 2)
    if bug:
        tile = 64 if size < 256 else 16
    else:
        tile = min(64, 2048 // lanes)
    tile = min(tile, triton.next_power_of_2(heads))
    out = torch.empty_like(x)
    _rope[(tokens,)](x, cos, sin, out, heads, HALF=size // 2, LANES=lanes, HEADS=tile)
    return out


@target(reference=reference, inputs=INPUTS)
def buggy(x, cos, sin):
    return _launch(x, cos, sin, bug=True)


@target(reference=reference, inputs=INPUTS)
def fixed(x, cos, sin):
    return _launch(x, cos, sin, bug=False)
