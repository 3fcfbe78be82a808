"""SwiGLU on a fused projection: each row's first half is the gate, and its second half is what the gate scales."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROWS, COLUMNS = 4, 256


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _swiglu(x, out, m, n, row_stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    for first in range(tl.program_id(0).to(tl.int64) * ROWS, m, tl.num_programs(0) * ROWS):
        rows = first + tl.arange(0, ROWS)[:, None]
        for start in range(0, n, COLUMNS):
            columns = start + tl.arange(0, COLUMNS)[None, :]
            inside = (rows < m) & (columns < n)
            gate = tl.load(x + rows * row_stride + columns, mask=inside).to(tl.float32)
            up = tl.load(x + n + rows * row_stride + columns, mask=inside).to(tl.float32)
            tl.store(out + rows * n + columns, gate * tl.sigmoid(gate) * up, mask=inside)


def _reference(x):
    gate, up = x.chunk(2, dim=1)
    return torch.nn.functional.silu(gate) * up


@target(
    reference=_reference,
    inputs=dict(
        M=Int(1, 256),
        N=Int(1, 2048),
        T=Choice("float32", "float16", "bfloat16"),
        CORES=Int(1, 48),
        x=Tensor("M 2*N", "T", layout="rows"),
    ),
)
def swiglu(x, CORES):
    out = x.new_empty((len(x), x.shape[1] // 2))
    _swiglu[(CORES,)](x, out, *out.shape, x.stride(0), ROWS=ROWS, COLUMNS=COLUMNS)
    return out
