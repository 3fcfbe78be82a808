"""RMS norm and its backward pass, for rows that fit on the chip whole. Each core takes a run of rows."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

# The backward pass keeps about six float32 rows alive, twice over for double buffering, in 192 KiB.
LONGEST_ROW = 2048


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _forward(x, weight, y, scales, m, n, row_stride, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < n
    gains = tl.load(weight + columns, mask=inside, other=0).to(tl.float32)
    share = tl.cdiv(m, tl.num_programs(0)).to(tl.int64)
    first = tl.program_id(0) * share
    for row in range(first, tl.minimum(first + share, m)):
        values = tl.load(x + row * row_stride + columns, mask=inside, other=0).to(tl.float32)
        scale = 1 / tl.sqrt(tl.sum(values * values) / n + eps)
        tl.store(scales + row, scale)
        tl.store(y + row * n + columns, values * scale * gains, mask=inside)


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _backward(dy, x, weight, scales, dx, partials, m, n, row_stride, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < n
    gains = tl.load(weight + columns, mask=inside, other=0).to(tl.float32)
    partial = tl.zeros((BLOCK,), tl.float32)
    share = tl.cdiv(m, tl.num_programs(0)).to(tl.int64)
    first = tl.program_id(0) * share
    for row in range(first, tl.minimum(first + share, m)):
        scale = tl.load(scales + row)
        normal = tl.load(x + row * row_stride + columns, mask=inside, other=0).to(tl.float32) * scale
        upstream = tl.load(dy + row * n + columns, mask=inside, other=0).to(tl.float32)
        partial += upstream * normal
        upstream *= gains
        moment = tl.sum(upstream * normal) / n
        tl.store(dx + row * n + columns, (upstream - normal * moment) * scale, mask=inside)
    # A core that got no rows must still write its zeros.
    tl.store(partials + tl.program_id(0) * n + columns, partial, mask=inside)


def forward(x, weight, eps, cores):
    """The result, and each row's inverse root mean square for the backward pass."""
    if len(weight) > LONGEST_ROW:
        raise ValueError(f"a row of {len(weight)} elements is longer than the {LONGEST_ROW} that fit on the chip")
    y, scales = x.new_empty(x.shape), x.new_empty(len(x), dtype=torch.float32)
    _forward[(cores,)](x, weight, y, scales, *x.shape, x.stride(0), eps, BLOCK=LONGEST_ROW)
    return y, scales


def _reference(x, weight, EPS):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, EPS)


def _backward_reference(dy, x, weight, EPS):
    leaves = [tensor.detach().requires_grad_() for tensor in (x, weight)]
    return torch.autograd.grad(_reference(*leaves, EPS), leaves, dy)


INPUTS = dict(
    M=Int(1, 128),
    N=Int(1, LONGEST_ROW),
    T=Choice("float32", "float16", "bfloat16"),
    EPS=Choice(1e-5, 1e-6),
    CORES=Int(1, 48),
    # All of float16's range, and far from where float32 overflows in a sum of squares.
    x=Tensor("M N", "T", layout="rows", low=-65504, high=65504),
    weight=Tensor("N", "T", low=-100, high=100),
)


@target(reference=_reference, inputs=INPUTS)
def rms_norm(x, weight, EPS, CORES):
    return forward(x, weight, EPS, CORES)[0]


@target(reference=_backward_reference, inputs=dict(**INPUTS, dy=Tensor("M N", "T", low=-100, high=100)))
def rms_norm_backward(dy, x, weight, EPS, CORES):
    _, scales = forward(x, weight, EPS, CORES)
    dx, partials = x.new_empty(x.shape), x.new_empty((CORES, len(weight)), dtype=torch.float32)
    _backward[(CORES,)](dy, x, weight, scales, dx, partials, *x.shape, x.stride(0), BLOCK=LONGEST_ROW)
    return dx, partials.sum(dim=0).to(weight.dtype)
