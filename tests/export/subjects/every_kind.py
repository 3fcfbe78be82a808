"""A target for each kind of finding but `nondeterministic`. A comment `fix: OLD => NEW` fixes its line."""

import os

import tiles
import torch
import triton
import triton.language as tl
from tiles import lanes

from fuzzer import Choice, Derived, Int, Tensor, target

BLOCK = 2**16
ROW = dict(x=Tensor("5", low=1, high=2))
copies = target(reference=lambda x: x, inputs=ROW)


@triton.jit
def _thirds(x, out, n, stride, BLOCK: tl.constexpr):
    at = lanes(BLOCK)
    values = tl.load(x + at.to(tl.int64) * stride, mask=at < n).to(tl.float32)
    tl.store(out + at, values / 4, mask=at < n)  # fix: / 4 => / 3


@target(lambda x: x / 3, dict(T=Choice("bfloat16"), x=Tensor("5", "T", low=1, high=2)))
def max(x):
    """Named as a builtin that the exported test calls."""
    out = torch.empty_like(x)
    _thirds[tiles.grid(x)](x, out, len(x), x.stride(0), BLOCK=tiles.BLOCK)
    return out


@target(reference=lambda x: x.expm1(), inputs=dict(x=Tensor("2", low=1e-6, high=1e-5)))
def loses_digits(x):
    return x.exp() - 1  # fix: x.exp() - 1 => x + x * x / 2


@triton.jit
def _overread(x, out, n, BLOCK: tl.constexpr):
    at = lanes(BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at <= n), mask=at < n)  # fix: <= => <


@copies
def overreads(x):
    out = torch.empty_like(x)
    _overread[(1,)](x, out, len(x), BLOCK=8)
    return out


@triton.jit
def _race(x, out):
    tl.store(out, tl.load(out) + tl.load(x + tl.program_id(0)))


@target(reference=lambda x: x.cumsum(0)[-1:], inputs=dict(x=Tensor("2", low=1, high=2)))
def races(x):
    out = x.new_zeros(1)
    for part in x.split(2):  # fix: (2) => (1)
        _race[(len(part),)](part, out)
    return out


@target(reference=lambda x: x * 0, inputs=ROW)
def leaves_unwritten(x):
    return torch.empty_like(x).clamp(0, 0.5).nan_to_num(0)  # fix: empty_like => zeros_like


@target(reference=lambda x: -x, inputs=ROW)
def modifies(x):
    return x.neg_()  # fix: neg_ => neg


def _checked_copy(x, out, refuse):
    if refuse:
        raise ValueError("too long")
    out.copy_(x)


@target(
    reference=lambda x, out: out.copy_(x),
    inputs=dict(
        N=Int(1, 2),
        both=Tensor("2 N", low=1, high=2),
        x=Derived(lambda both: both[0]),
        out=Derived(lambda both: both[1]),
    ),
    writes="out",
    rejects=lambda N: N > 1,
)
def accepts(x, out):
    _checked_copy(x, out, len(x) > 2)  # fix: > 2 => > 1


def raising(least):
    def launcher(x, options):
        if len(x) > options["least"]:
            raise ValueError('a ``` and a """ in\nthe message\x1b[2J')
        return x

    return target(lambda x: x, dict(ROW, options=Derived(lambda: {"least": least})))(launcher)


raises = raising(4)  # fix: 4 => 5


@copies
def exits(x):
    os._exit(0)  # fix: os._exit(0) => return x


@triton.jit
def _spin(x, out):
    value = tl.load(x)
    while value > 0:  # fix: > => <
        value += 1
    tl.store(out, value)


@target(reference=lambda x: x, inputs=dict(x=Tensor("1", low=1, high=1)))
def spins(x):
    out = torch.empty_like(x)
    _spin[(1,)](x, out)
    return out


@triton.jit
def _copy(x, out, n, BLOCK: tl.constexpr):
    at = lanes(BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n), mask=at < n)


@copies
def does_not_compile(x):
    out = torch.empty_like(x)
    _copy[(1,)](x, out, len(x), BLOCK="eight")  # fix: "eight" => 8
    return out


@copies
def overflows(x):
    out = torch.empty_like(x)
    _copy[(1,)](x, out, len(x), BLOCK=BLOCK)  # fix: =BLOCK => =8
    return out
