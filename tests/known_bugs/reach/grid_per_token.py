"""Scales and shifts each token of a video model's sequence, with one program for each token. A long clip has more
tokens than an Ascend grid may have programs, and the launch is refused. The twin loops over tokens in at most 65,535
programs.

By hand: 65,536 tokens of width 64, which is 8 MiB in float16.

Source: https://github.com/vllm-project/vllm-omni/issues/6546
"""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

KIND = "limit"
SHOWS_ON = ("emulator", "npu")

INPUTS = dict(
    T=Int(1, 200_000),
    D=Choice(64, 128, 1024),
    x=Tensor("T D", "float16", low=-8, high=8),
    scale=Tensor("D", "float32", low=-2, high=2),
    shift=Tensor("D", "float32", low=-2, high=2),
)


def reference(x, scale, shift):
    return (x * scale + shift).to(x.dtype)


@triton.jit
def _modulate(x, scale, shift, out, tokens, D: tl.constexpr):
    columns = tl.arange(0, D)
    factor, offset = tl.load(scale + columns), tl.load(shift + columns)
    for token in range(tl.program_id(0), tokens, tl.num_programs(0)):
        values = tl.load(x + token * D + columns).to(tl.float32)
        tl.store(out + token * D + columns, (values * factor + offset).to(tl.float16))


def _launch(x, scale, shift, bug):
    out = torch.empty_like(x)
    _modulate[(len(x) if bug else min(len(x), 65535),)](x, scale, shift, out, len(x), D=x.shape[1])
    return out


@target(reference=reference, inputs=INPUTS)
def buggy(x, scale, shift):
    return _launch(x, scale, shift, bug=True)


@target(reference=reference, inputs=INPUTS)
def fixed(x, scale, shift):
    return _launch(x, scale, shift, bug=False)
