"""Dropout keeps no mask: the backward pass draws it again from the seed. The forward pass numbers its draws by an
element's place in the tensor, and the backward pass by its place in rows padded to whole tiles. They agree for one row,
and for widths that are a multiple of 256. Elsewhere the gradient is that of another mask.

By hand: ones of shape (2, 100), p = 0.5, seed 7. The gradient of the sum should equal the output, and in the second row
about half of it does not.

Source: https://github.com/state-spaces/mamba/pull/1023 (a mask drawn again in the backward pass; the cause is ours)
"""

import torch
import triton
import triton.language as tl

from fuzzer import Float, Int, Tensor, target

KIND = "mismatch"
SHOWS_ON = ("emulator", "cuda")

INPUTS = dict(M=Int(1, 16), N=Int(1, 1024), p=Float(0, 0.9), seed=Int(0, 2**31 - 1), x=Tensor("M N", low=-8, high=8))


def reference(x, p, result):
    return x * (result != 0) / (1 - p)


@triton.jit
def _drop(x, out, n, pitch, p, seed, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + row * n + columns, mask=columns < n)
    keep = tl.rand(seed, row * pitch + columns) >= p
    tl.store(out + row * n + columns, tl.where(keep, values / (1 - p), 0.0), mask=columns < n)


def _launch(x, p, seed, padded):
    rows, n = x.shape
    tiles = triton.cdiv(n, 256)
    out = torch.empty_like(x)
    _drop[rows, tiles](x, out, n, tiles * 256 if padded else n, p, seed, BLOCK=256)
    return out


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, p, seed, bug):
        ctx.draw = p, seed, bug
        return _launch(x, p, seed, padded=False)

    @staticmethod
    def backward(ctx, dy):
        p, seed, bug = ctx.draw
        return _launch(dy.contiguous(), p, seed, padded=bug), None, None, None


@target(reference=reference, inputs=INPUTS, gradients=("x",))
def buggy(x, p, seed):
    return Dropout.apply(x, p, seed, True)


@target(reference=reference, inputs=INPUTS, gradients=("x",))
def fixed(x, p, seed):
    return Dropout.apply(x, p, seed, False)
