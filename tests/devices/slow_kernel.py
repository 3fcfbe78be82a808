"""A target whose kernel keeps a GPU busy for some 20 s at its larger sizes, and a quick one beside it."""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

INPUTS = dict(N=Int(1, 64), x=Tensor("N", low=-1, high=1))


@triton.jit(do_not_specialize=["n", "rounds"])
def _copy_slowly(x, out, state, n, rounds):
    value = tl.load(state)
    for _ in range(rounds):
        value = value * value + 12345
        value ^= value >> 7
    tl.store(state, value)
    lanes = tl.arange(0, 64)
    tl.store(out + lanes, tl.load(x + lanes, mask=lanes < n), mask=lanes < n)


def _launch(x, rounds):
    out = torch.empty_like(x)
    _copy_slowly[(1,)](x, out, torch.ones(1, dtype=torch.int32, device=x.device), len(x), rounds)
    return out


@target(reference=lambda x: x, inputs=INPUTS)
def slow(x):
    return _launch(x, 2**31 - 1 if len(x) > 32 else 1)


@target(reference=lambda x: x, inputs=INPUTS)
def quick(x):
    return _launch(x, 1)
