"""A causal convolution of width 4 keeps each request's last three inputs in a slot of a pool. A request that shares a
prefix reads the prefix's slot and should write its own. For a chunk shorter than three tokens the kernel writes the
slot that it read. That call's output is right; the request's next call, and any other request on that prefix, are
wrong.

By hand: weights of 1. A prefix [1, 2, 3], a fork that prefills [4], and then a decode of [5]. The decode gives 5, and
should give 14.

Source: https://github.com/vllm-project/vllm/pull/56196
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

KIND = "mismatch"
SHOWS_ON = ("emulator", "cuda")

INPUTS = dict(D=Int(1, 256), weight=Tensor("4 D", "float32", low=-2, high=2))
STEPS = dict(T=Int(1, 64), x=Tensor("T D", "float32", low=-8, high=8), source=Int(0, 3), own=Int(0, 3))


def reference(x, weight):
    """The outputs for a request's whole history."""
    padded = torch.cat([x.new_zeros(3, x.shape[1]), x])
    return sum(padded[tap : tap + len(x)] * weight[tap] for tap in range(4))


@triton.jit
def _convolve(x, weight, pool, out, tokens, width, source, own, BLOCK: tl.constexpr, BUG: tl.constexpr):
    channels = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = channels < width
    w0 = tl.load(weight + channels, mask=inside)
    w1 = tl.load(weight + width + channels, mask=inside)
    w2 = tl.load(weight + 2 * width + channels, mask=inside)
    w3 = tl.load(weight + 3 * width + channels, mask=inside)
    a = tl.load(pool + 3 * source * width + channels, mask=inside)
    b = tl.load(pool + (3 * source + 1) * width + channels, mask=inside)
    c = tl.load(pool + (3 * source + 2) * width + channels, mask=inside)
    for token in range(tokens):
        d = tl.load(x + token * width + channels, mask=inside)
        tl.store(out + token * width + channels, a * w0 + b * w1 + c * w2 + d * w3, mask=inside)
        a, b, c = b, c, d
    slot = tl.where(tokens < 3, source, own) if BUG else own
    tl.store(pool + 3 * slot * width + channels, a, mask=inside)
    tl.store(pool + (3 * slot + 1) * width + channels, b, mask=inside)
    tl.store(pool + (3 * slot + 2) * width + channels, c, mask=inside)


class Convolution:
    """Every slot starts with no history."""

    def __init__(self, weight, bug, slots=4):
        self.weight, self.bug = weight, bug
        self.pool = weight.new_zeros(slots, 3, weight.shape[1])

    def step(self, x, source, own):
        """Continues the history in slot `source` with `x`, and leaves the longer history in slot `own`."""
        out = torch.empty_like(x)
        grid = (triton.cdiv(x.shape[1], 128),)
        _convolve[grid](x, self.weight, self.pool, out, *x.shape, source, own, BLOCK=128, BUG=self.bug)
        return out


class ReferenceConvolution:
    def __init__(self, weight, slots=4):
        self.weight, self.histories = weight, [weight[:0]] * slots

    def step(self, x, source, own):
        self.histories[own] = torch.cat([self.histories[source], x])
        return reference(self.histories[own], self.weight)[-len(x) :]


@target(reference=lambda weight: ReferenceConvolution(weight).step, inputs=INPUTS, steps=STEPS)
def buggy(weight):
    return Convolution(weight, bug=True).step


@target(reference=lambda weight: ReferenceConvolution(weight).step, inputs=INPUTS, steps=STEPS)
def fixed(weight):
    return Convolution(weight, bug=False).step
