"""A gated product with a Triton kernel for each pass: the names in `bugs` plant one each."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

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
        slip = 0.25 * ("gate" in bugs and n > BLOCK)
        _forward[(triton.cdiv(n, BLOCK),)](x, w, y, gates, n, slip, BLOCK=BLOCK)
        context.save_for_backward(gates, w)
        context.bugs = bugs
        return y

    @staticmethod
    def backward(context, dy):
        (gates, w), bugs, n = context.saved_tensors, context.bugs, dy.numel()
        dy, dw = dy if "strides" in bugs else dy.contiguous(), torch.zeros_like(w)
        dw = torch.empty_like(w) if "unwritten" in bugs else dw
        stored = n + ("overrun" in bugs) - ("unwritten" in bugs)
        _backward[(triton.cdiv(n, BLOCK),)](dy, gates, w, dw, n, stored, 0.5 * ("slope" in bugs), BLOCK=BLOCK)
        return dy, None if "missing" in bugs else dw, None


VALUES = Tensor("*batch N", low=-4, high=4)
BUGS = Choice("", "slope", "missing", "strides", "overrun", "unwritten")


@target(
    reference=lambda x, w: (x.sigmoid() * w, x.numel()),
    inputs=dict(N=Int(1, 64), BUG=BUGS, x=VALUES, w=VALUES),
    gradients=("x", "w"),
)
def planted(x, w, BUG):
    return Gated.apply(x, w, [BUG]), x.numel()


@target(
    reference=lambda x, w: x.sigmoid() * w,
    inputs=dict(N=Int(1, 64), x=VALUES, w=VALUES),
    compare=lambda result: result[..., :-1],
    gradients=("x", "w"),
)
def compared(x, w):
    return Gated.apply(x, w, [])


def _reference(x, w, length):
    return {"y": x.sigmoid() * (1 if w is None else w), "sizes": (length, None)}


def _padded(x, w, length, bugs):
    """What lies past `length` is of no account."""
    y = Gated.apply(x, torch.ones_like(x) if w is None else w, bugs)
    return {"y": torch.cat([y[..., :length], -y[..., length:]], -1), "sizes": [length, None]}


everything = target(
    reference=_reference,
    inputs=dict(N=Int(1, 8), length=Int(1, "N"), x=VALUES, w=Tensor("*batch N", low=-4, high=4, optional=True)),
    compare=lambda result, length: {**result, "y": result["y"][..., :length]},
    gradients=("x", "w"),
)


@everything
def right(x, w, length):
    return _padded(x, w, length, [])


@everything
def wrong_twice(x, w, length):
    bugs = ["gate"]  # fix: "gate" => "forward fixed"
    bugs += ["slope"] * (w is not None)  # fix: "slope" => "backward fixed"
    return _padded(x, w, length, bugs)
