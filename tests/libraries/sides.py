"""Targets of a library that has replaced torch's operators on the card, and made it the default device."""

import dataclasses

import torch
import triton
import triton.language as tl

from fuzzer import Derived, Int, Tensor, target

ROW = dict(N=Int(2, 8), x=Tensor("N", low=1, high=2))
torch.set_default_device("npu")
TWO = torch.full((1,), 2.0)


def broken(*args, **kwargs):
    raise AssertionError("only a launcher may reach a library's operators")


LIBRARY = torch.library.Library("aten", "IMPL")
for name in ("_to_copy", "copy_", "_copy_from", "clone", "fill_.Scalar", "zero_", "zeros", "as_strided", "view"):
    LIBRARY.impl(name, broken, "PrivateUse1")


@triton.jit
def _scale(x, factor, out, n, stride, EXTRA: tl.constexpr):
    at = tl.arange(0, 8)
    values = tl.load(x + at.to(tl.int64) * stride, mask=at < n)
    tl.store(out + at, values * tl.load(factor) + EXTRA, mask=at < n)


def double(x, extra=0):
    assert x.device.type == "npu"
    out = torch.empty(len(x))
    _scale[(1,)](x, TWO, out, len(x), x.stride(0), extra)
    return out


@target(lambda x: double(x, 1) if x.is_npu else x * 2, ROW)
def dispatched(x):
    """Wrong, and its reference is the library's own entry point."""
    return double(x, 1)


@target(
    lambda y: y * 2 + torch.zeros(1, device=y.device) + torch.zeros(1),
    dict(ROW, y=Derived(lambda x: x + torch.arange(len(x), device="npu"))),
)
def made_beside(y):
    return double(y)


@dataclasses.dataclass
class Boxed:
    out: torch.Tensor


@target(lambda x: Boxed(x * 2), ROW, compare=lambda result: result.out)
def boxed(x):
    return Boxed(double(x))


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return double(x)

    @staticmethod
    def backward(context, gradient):
        return double(gradient)


@target(lambda x: x * 2, ROW, gradients="x", compare=lambda result: result[1:])
def trained(x):
    return Double.apply(x)
