"""Softmax over rows of any length, some of whose logits may be masked out with -inf."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target


@triton.jit
def _softmax(x, out, n, row_stride, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    x += row * row_stride
    out += row * n
    lanes = tl.arange(0, BLOCK)
    peaks = tl.full((BLOCK,), float("-inf"), tl.float32)
    for start in range(0, n, BLOCK):
        logits = tl.load(x + start + lanes, mask=start + lanes < n, other=float("-inf"))
        peaks = tl.maximum(peaks, logits.to(tl.float32))
    peak = tl.max(peaks, axis=0)
    totals = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        logits = tl.load(x + start + lanes, mask=start + lanes < n, other=float("-inf"))
        totals += tl.exp(logits.to(tl.float32) - peak)
    total = tl.sum(totals, axis=0)
    for start in range(0, n, BLOCK):
        logits = tl.load(x + start + lanes, mask=start + lanes < n, other=float("-inf"))
        tl.store(out + start + lanes, tl.exp(logits.to(tl.float32) - peak) / total, mask=start + lanes < n)


@target(
    reference=lambda x: torch.softmax(x, dim=1),
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 8192),
        T=Choice("float32", "float16", "bfloat16"),
        BLOCK=Choice(128, 1024),
        x=Tensor("M N", "T", layout="rows"),
    ),
)
def softmax(x, BLOCK):
    m, n = x.shape
    out = torch.empty((m, n), dtype=x.dtype, device=x.device)
    _softmax[(m,)](x, out, n, x.stride(0), BLOCK=BLOCK)
    return out
