"""Targets that do what real libraries do."""

import functools

import torch
import triton
import triton.language as tl
from triton.language.extra.cann.extension import extract_slice

from fuzzer import Int, Tensor, target


@triton.jit
def _second_half(x, out):
    tl.store(out + tl.arange(0, 4), extract_slice(tl.load(x + tl.arange(0, 8)), (4,), (4,), (1,)))


@functools.cache
def _compiled():
    return _second_half.warmup(torch.float32, torch.float32, grid=(1,))


@target(reference=lambda x: x[4:], inputs=dict(x=Tensor("8")))
def precompiled(x):
    out = x.new_empty(4)
    _compiled()[(1, 1, 1)](x, out)
    return out


@triton.jit(do_not_specialize=["groups"])
def _count_rows(ends, out, groups):
    count = 0.0
    for _ in range(tl.load(ends + groups)):
        count = tl.sqrt(count * count + 1)
    tl.store(out, count * 0)


@target(reference=lambda: torch.zeros(1), inputs=dict(N=Int(1, 2), ends=Tensor("N", "int32", low=0, high=8)))
def bound_from_past_the_end(ends):
    """Libraries ask the driver in the second opinion too."""
    assert triton.runtime.driver.active.utils.get_aivector_core_num() == 48
    out = torch.empty(1, device=ends.device)
    _count_rows[(1,)](ends, out, len(ends))
    return out
