"""A gated product with a Triton kernel for each pass: once right, and once for each planted bug."""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

BLOCK = 16


@triton.jit(do_not_specialize=["n", "slip"])
def _forward(x, w, y, gates, n, slip, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.sigmoid(tl.load(x + at, mask=at < n)) + slip
    tl.store(gates + at, gate, mask=at < n)
    tl.store(y + at, gate * tl.load(w + at, mask=at < n), mask=at < n)


@triton.jit(do_not_specialize=["n", "stored", "slip"])
def _backward(dy, gates, w, dw, n, stored, slip, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    upstream, gate = tl.load(dy + at, mask=at < n), tl.load(gates + at, mask=at < n)
    tl.store(dw + at, upstream * gate, mask=at < stored)
    tl.store(dy + at, upstream * tl.load(w + at, mask=at < n) * gate * (1 - gate + slip), mask=at < n)


class Gated(torch.autograd.Function):
    @staticmethod
    def forward(context, x, w, bugs):
        y, gates, n = torch.empty_like(x), torch.empty_like(x), x.numel()
        slip = 0.25 * ("gate" in bugs and n > 40)
        _forward[(triton.cdiv(n, BLOCK),)](x, w, y, gates, n, slip, BLOCK=BLOCK)
        context.save_for_backward(gates, w)
        context.bugs = bugs
        return y

    @staticmethod
    def backward(context, dy):
        (gates, w), bugs, n = context.saved_tensors, context.bugs, dy.numel()
        dy, dw = dy if "strides" in bugs else dy.contiguous(), torch.empty_like(w)
        stored = n + ("overrun" in bugs) - ("unwritten" in bugs)
        _backward[(triton.cdiv(n, BLOCK),)](dy, gates, w, dw, n, stored, 0.5 * ("slope" in bugs), BLOCK=BLOCK)
        return dy, None if "missing" in bugs else dw, None


gated = target(
    reference=lambda x, w: x.sigmoid() * w,
    inputs=dict(N=Int(1, 64), x=Tensor("*batch N", low=-4, high=4), w=Tensor("*batch N", low=-4, high=4)),
    gradients=("x", "w"),
)


@gated
def right(x, w):
    return Gated.apply(x, w, [])


@gated
def wrong_slope(x, w):
    return Gated.apply(x, w, ["slope"])


@gated
def wrong_gate(x, w):
    return Gated.apply(x, w, ["gate"])


@gated
def wrong_both(x, w):
    return Gated.apply(x, w, ["gate", "slope"])


@gated
def missing(x, w):
    return Gated.apply(x, w, ["missing"])


@gated
def ignores_strides(x, w):
    return Gated.apply(x, w, ["strides"])


@gated
def overrun(x, w):
    return Gated.apply(x, w, ["overrun"])


@gated
def unwritten(x, w):
    return Gated.apply(x, w, ["unwritten"])
