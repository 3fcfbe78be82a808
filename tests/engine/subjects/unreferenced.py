"""Targets with no reference. A `# fix:` comment says how to put a line right."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROWS = dict(M=Int(1, 6), N=Int(1, 300), x=Tensor("M N", layout="any"))


@triton.jit
def _sum(x, out, n, row_stride, step, BLOCK: tl.constexpr):
    row, total = tl.program_id(0).to(tl.int64), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK).to(tl.int64)
        total += tl.load(x + row * row_stride + columns * step, mask=columns < n, other=0.0)
    tl.store(out + row, tl.sum(total))


_tuned_sum = triton.autotune([triton.Config({"BLOCK": each}) for each in (16, 128)], key=["n"])(_sum)


@target(inputs=ROWS)
def right(x):
    out = x.new_empty(len(x))
    _tuned_sum[(len(x),)](x, out, x.shape[1], *x.stride())
    return out


@target(reference=None, inputs=ROWS)
def unwritten(x):
    out = x.new_empty(len(x) + 1)  # fix: len(x) + 1 => len(x)
    _sum[(len(x),)](x, out, x.shape[1], *x.stride(), BLOCK=16)
    return out


@target(inputs=dict(M=Int(2, 6), x=Tensor("M M", layout="any", low=-8, high=8)))
def layout(x):
    out = x.new_empty(len(x))
    strides = sorted(x.stride(), reverse=True)  # fix: sorted(x.stride(), reverse=True) => x.stride()
    _sum[(len(x),)](x, out, x.shape[1], *strides, BLOCK=16)
    return out


@triton.autotune([triton.Config({"BLOCK": each}) for each in (16, 32)], key=[])
@triton.jit
def _mean(x, out, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    tl.store(out, tl.sum(tl.load(x + columns, mask=columns < 16, other=0.0)) / BLOCK)  # fix: / BLOCK => / 16


@target(inputs=dict(x=Tensor("16", low=-8, high=8)))
def config(x):
    out = x.new_empty(1)
    _mean[(1,)](x, out)
    return out


@triton.jit
def _squares(x, out, START: tl.constexpr):
    i = tl.arange(START, START + 8)
    tl.store(out + tl.arange(0, 8), tl.load(x + i * i))


@target(inputs=dict(START=Choice(0, 2), x=Tensor("256", low=-8, high=8)))
def front_end(x, START):
    out = x.new_zeros(8)
    _squares[(1,)](x, out, START=START)
    return out


@triton.jit
def _shift(x, out):
    i = tl.arange(0, 8)
    tl.store(out + i, (tl.load(x + i).to(tl.uint32, bitcast=True) >> 3).to(tl.int32, bitcast=True))


@target(inputs=dict(x=Tensor("8", "int32")))
def later_passes(x):
    out = torch.empty_like(x)
    _shift[(1,)](x, out)
    return out


class Sum(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.shape = x.shape
        return right(x)

    @staticmethod
    def backward(context, dy):
        dx = dy.new_empty(context.shape)
        dx[:, :64] = dy[:, None]  # fix: :64 => :
        return dx


@target(inputs=dict(N=Int(1, 300), x=Tensor("2 N", low=-8, high=8)), gradients=("x",))
def backward(x):
    return Sum.apply(x)


@target(
    reference=lambda x: x.view(-1, 2).sum(-1).sum(-1, keepdim=True),
    inputs=dict(N=Int(1, 300), x=Tensor("N", low=-8, high=8)),
    seen=[dict(N=32), dict(N=64)],
)
def guessed(x):
    assert len(x) <= 200
    out = x.new_empty(1)
    _sum[(1,)](x, out, min(len(x), 100), 0, 1, BLOCK=16)  # fix: min(len(x), 100) => len(x)
    return out
