"""The index of each row's first maximum.

The kernel is right, and fails all the same. triton-ascend 3.2.0 starts an argmax from index -1 and a value that a row
need not beat: -128 for an integer of any width, and -inf for a float. Both findings are in corpus/triaged.
"""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target


@triton.jit
def _argmax(x, out, n, row_stride, LOWEST: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    # Padding can only tie with a real element, and a tie goes to the first.
    values = tl.load(x + row * row_stride + columns, mask=columns < n, other=LOWEST)
    tl.store(out + row, tl.argmax(values, axis=0))


@target(
    reference=lambda x: x.argmax(dim=1),
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 1024),
        T=Choice("float32", "float16", "int32"),
        # Triton does not say where a NaN ranks, and torch ranks it first.
        x=Tensor("M N", "T", layout="rows", exclude=(float("nan"),)),
    ),
)
def argmax(x):
    m, n = x.shape
    out = torch.empty(m, dtype=torch.int64, device=x.device)
    lowest = float("-inf") if x.is_floating_point() else torch.iinfo(x.dtype).min
    _argmax[(m,)](x, out, n, x.stride(0), LOWEST=lowest, BLOCK=64 if n <= 64 else 1024)
    return out
