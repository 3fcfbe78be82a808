"""Targets whose sizes are `constexpr`, for cold_shapes.py. Each launcher notes the shape that it was given."""

import os
from pathlib import Path

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

INPUTS = dict(M=Int(1, 64), N=Int(1, 4096), T=Choice("float32", "float16"), x=Tensor("M N", "T", low=-100, high=100))


def note(x):
    with Path(os.environ["SHAPES_FILE"]).open("a") as file:
        print(*x.shape, file=file)


@triton.jit
def _softmax(x, out, M: tl.constexpr, N: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0), M, tl.num_programs(0)):
        values = tl.load(x + row * N + columns, mask=columns < N, other=float("-inf")).to(tl.float32)
        powers = tl.exp(values - tl.max(values))
        tl.store(out + row * N + columns, powers / tl.sum(powers), mask=columns < N)


@target(reference=lambda x: x.softmax(-1), inputs=INPUTS)
def softmax(x):
    note(x)
    out = torch.empty_like(x)
    _softmax[(min(len(x), 40),)](x, out, *x.shape, triton.next_power_of_2(x.shape[1]))
    return out


def scaled_by_rms(x, weight):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def _liger_rms_norm(**keywords):
    @target(reference=scaled_by_rms, inputs=dict(INPUTS, weight=Tensor("N", "T", low=-4, high=4)), **keywords)
    def launch(x, weight):
        from liger_kernel.ops import LigerRMSNormFunction

        note(x)
        return LigerRMSNormFunction.apply(x, weight, 1e-6)

    return launch


liger_forward = _liger_rms_norm()
liger_both_ways = _liger_rms_norm(gradients=("x", "weight"))
