"""To save memory, the backward pass of a gated unit stores its gradient over an activation that the forward pass saved.
A kernel's store does not move autograd's version counter, so a second backward pass over the same graph (retain_graph,
or two losses) reads the gradient as if it were the activation, with no error. One backward pass is right.

By hand: x = [0] and an upstream gradient of 1. The first pass gives 0.25, and the second 0.1875.

Source: https://github.com/axolotl-ai-cloud/axolotl/pull/3892 (raised in review)
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

KIND = "mismatch"
SHOWS_ON = ("emulator", "cuda")

INPUTS = dict(N=Int(1, 8192), x=Tensor("N", "float32", low=-4, high=4))


def reference(x):
    return x.sigmoid()


@triton.jit
def _forward(x, out, saved, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.sigmoid(tl.load(x + offsets, mask=offsets < n, other=0.0))
    tl.store(out + offsets, gate, mask=offsets < n)
    tl.store(saved + offsets, gate, mask=offsets < n)


@triton.jit
def _backward(saved, dy, dx, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(saved + offsets, mask=offsets < n)
    tl.store(dx + offsets, tl.load(dy + offsets, mask=offsets < n) * gate * (1 - gate), mask=offsets < n)


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, bug):
        out, saved = torch.empty_like(x), torch.empty_like(x)
        _forward[(triton.cdiv(len(x), 1024),)](x, out, saved, len(x), BLOCK=1024)
        ctx.save_for_backward(saved)
        ctx.bug = bug
        return out

    @staticmethod
    def backward(ctx, dy):
        (saved,) = ctx.saved_tensors
        dx = saved if ctx.bug else torch.empty_like(saved)
        _backward[(triton.cdiv(len(dx), 1024),)](saved, dy.contiguous(), dx, len(dx), BLOCK=1024)
        return dx, None


@target(reference=reference, inputs=INPUTS, gradients=("x",))
def buggy(x):
    return Gate.apply(x, True)


@target(reference=reference, inputs=INPUTS, gradients=("x",))
def fixed(x):
    return Gate.apply(x, False)
