"""Adds two matrices of any layout, over every value of their dtype."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target


@triton.jit
def _add(x, y, out, n, x_row, x_column, y_row, y_column, BLOCK: tl.constexpr):
    # Offsets are 64 bits wide, since a stride times an index may pass 2**31.
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < n
    left = tl.load(x + row * x_row + columns * x_column, mask=inside)
    right = tl.load(y + row * y_row + columns * y_column, mask=inside)
    tl.store(out + row * n + columns, left + right, mask=inside)


@target(
    reference=lambda x, y: x + y,
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 4096),
        T=Choice("float32", "float16", "bfloat16", "int32"),
        BLOCK=Choice(64, 256),
        x=Tensor("M N", "T", layout="any"),
        y=Tensor("M N", "T", layout="any"),
    ),
)
def add(x, y, BLOCK):
    m, n = x.shape
    out = torch.empty((m, n), dtype=x.dtype, device=x.device)
    _add[m, triton.cdiv(n, BLOCK)](x, y, out, n, *x.stride(), *y.stride(), BLOCK=BLOCK)
    return out
