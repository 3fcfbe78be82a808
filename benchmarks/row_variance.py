"""The row variance that throughput.py fuzzes."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target


@triton.jit
def _row_variance(x, out, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < n
    values = tl.load(x + row * n + columns, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values, axis=0) / n, 0)
    tl.store(out + row, tl.sum(centred * centred, axis=0) / n)


@target(
    reference=lambda x: x.float().var(dim=1, correction=0),
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 4096),
        T=Choice("float32", "float16", "bfloat16"),
        x=Tensor("M N", "T", low=-6e4, high=6e4),
    ),
)
def row_variance(x):
    m, n = x.shape
    out = torch.empty(m, dtype=torch.float32, device=x.device)
    _row_variance[(m,)](x, out, n, BLOCK=max(256, triton.next_power_of_2(n)))
    return out
