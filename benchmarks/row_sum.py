"""The row reduction that throughput.py fuzzes, over the same sizes and values as the layer norm beside it."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target


@triton.jit
def _row_sum(x, out, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    tl.store(out + row, tl.sum(tl.load(x + row * n + columns, mask=columns < n, other=0).to(tl.float32), axis=0))


@target(
    reference=lambda x: x.float().sum(dim=1),
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 4096),
        T=Choice("float32", "float16", "bfloat16"),
        x=Tensor("M N", "T", low=-6e4, high=6e4),
    ),
)
def row_sum(x):
    m, n = x.shape
    out = torch.empty(m, dtype=torch.float32, device=x.device)
    _row_sum[(m,)](x, out, n, BLOCK=max(256, triton.next_power_of_2(n)))
    return out
