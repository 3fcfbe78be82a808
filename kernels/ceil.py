"""`ceil` in the Ascend style: a few cores, each of which walks its block in sub-blocks that fit on the chip."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target


@triton.jit
def _ceil(x, out, count, BLOCK: tl.constexpr, SUB_BLOCK: tl.constexpr):
    first = tl.program_id(0) * BLOCK
    for start in range(first, first + BLOCK, SUB_BLOCK):
        offsets = start + tl.arange(0, SUB_BLOCK)
        inside = offsets < count
        values = tl.load(x + offsets, mask=inside)
        if values.dtype.is_floating():
            values = tl.ceil(values.to(tl.float32)).to(values.dtype)
        tl.store(out + offsets, values, mask=inside)


@target(
    reference=lambda x: torch.ceil(x) if x.is_floating_point() else x,
    inputs=dict(
        N=Int(1, 4096),
        T=Choice("float32", "float16", "bfloat16", "int8", "int32"),
        BLOCK=Choice(256, 2048),
        SUB_BLOCK=Choice(64, 256),
        x=Tensor("*batch N", "T"),
    ),
)
def ceil(x, BLOCK, SUB_BLOCK):
    out = torch.empty_like(x)
    _ceil[(triton.cdiv(x.numel(), BLOCK),)](x, out, x.numel(), BLOCK=BLOCK, SUB_BLOCK=SUB_BLOCK)
    return out
