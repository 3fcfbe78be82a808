"""Adds repeatable Gumbel noise to logits, from a hash of the seed and the place. The hash is scaled so that its largest
value is exactly 1, where the noise is infinite: that token wins its row, and a masked one turns from -inf to NaN. One
hash in 2**24 does it, and no value of the logits makes it likelier.

By hand: logits [[-inf]] with seed 323047 give NaN, and should stay -inf.

Source: https://github.com/sgl-project/sglang/pull/33423
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

KIND = "mismatch"
SHOWS_ON = ("emulator", "cuda")

INPUTS = dict(
    B=Int(1, 16),
    V=Int(1, 32768),
    seed=Int(0, 2**30),
    logits=Tensor("B V", "float32", low=-20, high=20, also=(float("-inf"),)),
)


def reference(logits, seed):
    bits = torch.arange(logits.numel()).view(logits.shape) + seed
    for factor in (0x2C1B3C6D, 0x297A2D39):
        bits = ((bits ^ (bits >> 15)) * factor + 12345) & 0x7FFFFFFF
    draw = ((bits >> 7) + 1).clamp(max=2**24 - 1).float() / 2**24
    return logits - (-draw.log()).log()


@triton.jit
def _add_noise(logits, out, n, seed, BLOCK: tl.constexpr, BUG: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    bits = offsets + seed
    bits = ((bits ^ (bits >> 15)) * 0x2C1B3C6D + 12345) & 0x7FFFFFFF
    bits = ((bits ^ (bits >> 15)) * 0x297A2D39 + 12345) & 0x7FFFFFFF
    level = (bits >> 7) + 1
    if not BUG:
        level = tl.minimum(level, 16777215)
    noise = -tl.log(-tl.log(level.to(tl.float32) * 5.9604644775390625e-08))
    tl.store(out + offsets, tl.load(logits + offsets, mask=offsets < n) + noise, mask=offsets < n)


def _launch(logits, seed, bug):
    out = torch.empty_like(logits)
    _add_noise[(triton.cdiv(logits.numel(), 1024),)](logits, out, logits.numel(), seed, BLOCK=1024, BUG=bug)
    return out


@target(reference=reference, inputs=INPUTS)
def buggy(logits, seed):
    return _launch(logits, seed, bug=True)


@target(reference=reference, inputs=INPUTS)
def fixed(logits, seed):
    return _launch(logits, seed, bug=False)
