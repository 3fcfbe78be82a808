"""A tiled matrix product of operands of any layout, accumulated in float32."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target


@triton.jit
def _matmul(a, b, out, m, n, k, a_row, a_column, b_row, b_column, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH).to(tl.int64)
        left = tl.load(a + rows * a_row + inner[None, :] * a_column, mask=(rows < m) & (inner[None, :] < k), other=0)
        right = tl.load(
            b + inner[:, None] * b_row + columns * b_column, mask=(inner[:, None] < k) & (columns < n), other=0
        )
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(out + rows * n + columns, total, mask=(rows < m) & (columns < n))


@target(
    reference=lambda a, b: a @ b,
    inputs=dict(
        M=Int(1, 128),
        N=Int(1, 128),
        K=Int(1, 512),
        T=Choice("float32", "float16", "bfloat16"),
        a=Tensor("M K", "T", layout="any", low=-100, high=100),
        b=Tensor("K N", "T", layout="any", low=-100, high=100),
    ),
)
def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    out = torch.empty((m, n), dtype=a.dtype, device=a.device)
    grid = (triton.cdiv(m, 32), triton.cdiv(n, 32))
    _matmul[grid](a, b, out, m, n, k, *a.stride(), *b.stride(), TILE=32, DEPTH=64)
    return out
