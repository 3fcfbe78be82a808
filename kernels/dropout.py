"""Dropout that keeps no mask: the backward pass draws it again from the seed."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Float, Int, Tensor, target


@triton.jit
def _drop(x, out, count, p, scale, seed, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < count).to(tl.float32)
    tl.store(out + offsets, tl.where(tl.rand(seed, offsets) < p, 0.0, values * scale), mask=offsets < count)


def _launch(x, p, seed):
    out = torch.empty_like(x)
    _drop[(triton.cdiv(x.numel(), 256),)](x, out, x.numel(), p, 1 / (1 - p), seed, BLOCK=256)
    return out


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, p, seed):
        ctx.draw = p, seed
        return _launch(x, p, seed)

    @staticmethod
    def backward(ctx, dy):
        return _launch(dy.contiguous(), *ctx.draw), None, None


SHARED = dict(M=Int(1, 16), N=Int(1, 1024), T=Choice("float32", "float16"), p=Float(0, 0.9), seed=Int(0, 2**31 - 1))


# The reference reads the mask from the launcher's result, so this checks the values and that both passes use one mask.
@target(
    reference=lambda x, p, result: x * (result != 0) / (1 - p),
    inputs=dict(**SHARED, x=Tensor("M N", "T", low=-100, high=100)),
    gradients=("x",),
)
def dropout(x, p, seed):
    return Dropout.apply(x, p, seed)


# And this checks the mask itself: each element is kept with the right chance, whatever the others and other seeds do.
@target(
    reference=lambda p: torch.distributions.Bernoulli(probs=1 - p),
    inputs=dict(**SHARED, x=Tensor("M N", "T", low=1, high=2)),
    compare=lambda result: result != 0,
)
def dropout_mask(x, p, seed):
    return _launch(x, p, seed)
