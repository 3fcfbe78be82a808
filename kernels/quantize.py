"""Symmetric int8 quantisation with a scale for each row. Halves round to even, as in torch."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

# A row of zeros must not get a scale of zero.
LEAST_PEAK = 1e-10
BLOCK = 256


@triton.jit
def _round_half_even(values):
    # A cast truncates, and Ascend's `libdevice.round` takes halves away from zero. Every step here is exact.
    magnitude = tl.abs(values)
    whole = tl.floor(magnitude)
    odd = whole - 2 * tl.floor(whole / 2)
    rest = magnitude - whole
    rounded = whole + tl.where(rest == 0.5, odd, (rest > 0.5).to(tl.float32))
    return tl.where(values < 0, -rounded, rounded)


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _quantize(x, out, scales, m, n, row_stride, LEAST_PEAK: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0).to(tl.int64), m, tl.num_programs(0)):
        source = x + row * row_stride
        peaks = tl.full((BLOCK,), LEAST_PEAK, tl.float32)
        for start in range(0, n, BLOCK):
            values = tl.load(source + start + lanes, mask=start + lanes < n, other=0).to(tl.float32)
            peaks = tl.maximum(peaks, tl.abs(values))
        scale = tl.max(peaks) / 127
        tl.store(scales + row, scale)
        for start in range(0, n, BLOCK):
            values = tl.load(source + start + lanes, mask=start + lanes < n, other=0).to(tl.float32)
            tl.store(out + row * n + start + lanes, _round_half_even(values / scale), mask=start + lanes < n)


def _reference(x):
    scales = x.float().abs().amax(dim=1).clamp(min=LEAST_PEAK) / 127
    return (x.float() / scales[:, None]).round().to(torch.int8), scales


@target(
    reference=_reference,
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 4096),
        T=Choice("float32", "float16", "bfloat16"),
        CORES=Int(1, 48),
        # No int8 stands for a NaN or an infinity.
        x=Tensor("M N", "T", layout="rows", exclude=(float("nan"), float("inf"), float("-inf"))),
    ),
)
def quantize(x, CORES):
    out, scales = x.new_empty(x.shape, dtype=torch.int8), x.new_empty(len(x), dtype=torch.float32)
    _quantize[(CORES,)](x, out, scales, *x.shape, x.stride(0), LEAST_PEAK=LEAST_PEAK, BLOCK=BLOCK)
    return out, scales
