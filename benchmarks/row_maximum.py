"""The row maximum that throughput.py fuzzes."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target


@triton.jit
def _row_maximum(x, out, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    values = tl.load(x + row * n + columns, mask=columns < n, other=-float("inf"))
    tl.store(out + row, tl.max(values, axis=0))


@target(
    reference=lambda x: x.amax(dim=1),
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 8192),
        T=Choice("float32", "float16", "bfloat16"),
        x=Tensor("M N", "T", low=-6e4, high=6e4),
    ),
)
def row_maximum(x):
    m, n = x.shape
    out = torch.empty(m, dtype=x.dtype, device=x.device)
    _row_maximum[(m,)](x, out, n, BLOCK=max(256, triton.next_power_of_2(n)))
    return out
