"""`ceil` in the Ascend style: a few cores take blocks in turn, and walk each in sub-blocks that fit on the chip."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

FLOATS = ("float32", "float16", "bfloat16")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")


# Triton compiles a variant for each integer that is 1 or a multiple of 16, unless it is told not to.
@triton.jit(do_not_specialize=["count", "block"])
def _ceil(x, out, count, block, SUB_BLOCK: tl.constexpr):
    for first in range(tl.program_id(0) * block, count, tl.num_programs(0) * block):
        # A sub-block need not divide the block, so the mask stops at the block's end and not just the tensor's.
        end = tl.minimum(first + block, count)
        for start in range(first, end, SUB_BLOCK):
            offsets = start + tl.arange(0, SUB_BLOCK)
            # Ascend's `ceil` takes every width of float, and hands integers back unchanged.
            tl.store(out + offsets, tl.ceil(tl.load(x + offsets, mask=offsets < end)), mask=offsets < end)


@target(
    reference=lambda x: torch.ceil(x) if x.is_floating_point() else x,
    inputs=dict(
        A=Int(1, 4),
        B=Int(0, 4096),
        C=Int(1, 8),
        T=Choice(*FLOATS, *INTEGERS),
        CORES=Int(1, 48),
        BLOCK=Int(1, 4096),
        SUB_BLOCK=Choice(64, 1000),
        x=Tensor("A B C", "T"),
    ),
    tolerance="exact",
)
def ceil(x, CORES, BLOCK, SUB_BLOCK):
    out = torch.empty_like(x)
    _ceil[(CORES,)](x, out, x.numel(), BLOCK, SUB_BLOCK=SUB_BLOCK)
    return out
