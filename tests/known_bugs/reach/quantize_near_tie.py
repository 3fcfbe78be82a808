"""An int8 quantiser treats exact ties apart, sending them to the even neighbour, and rounds all else by adding a half
and truncating. That sum is itself rounded: for the float32 just below 0.5 it comes to 1.0, so the result is 1 where it
should be 0. That value and its negative are the only two wrong inputs in the whole domain.

By hand: x = [0.49999997] gives 1, and torch.round gives 0.

Source: https://github.com/triton-lang/triton-ascend/issues/285
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

KIND = "mismatch"
SHOWS_ON = ("emulator", "cuda")

INPUTS = dict(N=Int(1, 65536), x=Tensor("N", "float32", low=-200, high=200))


def reference(x):
    return x.round().clamp(-127, 127).to(torch.int8)


@triton.jit
def _quantize(x, out, n, BLOCK: tl.constexpr, BUG: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < n, other=0.0)
    size = tl.abs(values)
    whole = size.to(tl.int32)
    fraction = size - whole.to(tl.float32)
    if BUG:
        nearest = (size + 0.5).to(tl.int32)
    else:
        nearest = tl.where(fraction > 0.5, whole + 1, whole)
    level = tl.minimum(tl.where(fraction == 0.5, whole + (whole & 1), nearest), 127)
    tl.store(out + offsets, tl.where(values < 0, -level, level).to(tl.int8), mask=offsets < n)


def _launch(x, bug):
    out = torch.empty(x.shape, dtype=torch.int8, device=x.device)
    _quantize[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), BLOCK=1024, BUG=bug)
    return out


@target(reference=reference, inputs=INPUTS)
def buggy(x):
    return _launch(x, bug=True)


@target(reference=reference, inputs=INPUTS)
def fixed(x):
    return _launch(x, bug=False)
