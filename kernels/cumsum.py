"""Running sums along rows of any length: a scan of each block, plus what the blocks before it carried over."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

BLOCK = 256


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _cumsum(x, out, m, n, row_stride, BLOCK: tl.constexpr):
    wide: tl.constexpr = tl.float32 if x.dtype.element_ty.is_floating() else tl.int64
    for row in range(tl.program_id(0).to(tl.int64), m, tl.num_programs(0)):
        carry = tl.zeros((1,), wide)
        for start in range(0, n, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            values = tl.load(x + row * row_stride + columns, mask=columns < n, other=0).to(wide)
            tl.store(out + row * n + columns, carry + tl.cumsum(values, axis=0), mask=columns < n)
            carry += tl.sum(values)


@target(
    reference=lambda x: x.cumsum(dim=1),
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 4096),
        T=Choice("float32", "float16", "bfloat16", "int32"),
        CORES=Int(1, 48),
        # Sums pass int32's range but not float32's, where the order of the adds would decide what overflows.
        x=Tensor("M N", "T", layout="rows", low=-2e9, high=2e9),
    ),
)
def cumsum(x, CORES):
    out = x.new_empty(x.shape, dtype=x.dtype if x.is_floating_point() else torch.int64)
    _cumsum[(CORES,)](x, out, *x.shape, x.stride(0), BLOCK=BLOCK)
    return out
