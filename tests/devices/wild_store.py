"""A target that stores to an illegal address for some sizes, and a right one beside it."""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

INPUTS = dict(N=Int(1, 64), x=Tensor("N", low=-1, high=1))


@triton.jit(do_not_specialize=["n", "shift"])
def _copy(x, out, n, shift):
    lanes = tl.arange(0, 64)
    tl.store(out + (shift.to(tl.int64) << 40) + lanes, tl.load(x + lanes, mask=lanes < n), mask=lanes < n)


def _launch(x, shift):
    out = torch.empty_like(x)
    _copy[(1,)](x, out, len(x), shift)
    return out


@target(reference=lambda x: x, inputs=INPUTS)
def wild(x):
    return _launch(x, int(len(x) == 64))


@target(reference=lambda x: x, inputs=INPUTS)
def tame(x):
    return _launch(x, 0)
