"""A target that does what real libraries do: it uses the newer names, keeps its own compiled kernel, and has
a reference that was written for the card.
"""

import functools

import torch
import triton
import triton.language as tl
from triton.language.extra.cann.extension import extract_slice

from fuzzer import Tensor, target

ONE = torch.ones(4, device="npu")


@triton.jit
def _second_half(x, out):
    tl.store(out + tl.arange(0, 4), extract_slice(tl.load(x + tl.arange(0, 8)), (4,), (4,), (1,)))


@functools.cache
def _compiled():
    return _second_half.warmup(torch.float32, torch.float32, grid=(1,))


@target(reference=lambda x: x.npu()[4:] * ONE, inputs=dict(x=Tensor("8")))
def precompiled(x):
    out = x.new_empty(4)
    _compiled()[(1, 1, 1)](x, out)
    return out
