"""Layer norm over rows of any length, and its backward pass. Statistics are kept in float32."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

BLOCK = 256


@triton.jit
def _load(row, columns, n):
    return tl.load(row + columns, mask=columns < n, other=0).to(tl.float32)


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _forward(x, weight, bias, y, means, scales, m, n, row_stride, eps, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0).to(tl.int64), m, tl.num_programs(0)):
        source = x + row * row_stride
        totals = tl.zeros((BLOCK,), tl.float32)
        for start in range(0, n, BLOCK):
            totals += _load(source, start + lanes, n)
        mean = tl.sum(totals) / n
        # A second pass, since the mean of the squares less the square of the mean cancels when the mean is large.
        squares = tl.zeros((BLOCK,), tl.float32)
        for start in range(0, n, BLOCK):
            centred = tl.where(start + lanes < n, _load(source, start + lanes, n) - mean, 0.0)
            squares += centred * centred
        scale = 1 / tl.sqrt(tl.sum(squares) / n + eps)
        tl.store(means + row, mean)
        tl.store(scales + row, scale)
        for start in range(0, n, BLOCK):
            columns = start + lanes
            normal = (_load(source, columns, n) - mean) * scale
            result = normal * _load(weight, columns, n) + _load(bias, columns, n)
            tl.store(y + row * n + columns, result, mask=columns < n)


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _input_gradient(dy, x, weight, means, scales, dx, m, n, row_stride, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0).to(tl.int64), m, tl.num_programs(0)):
        mean, scale = tl.load(means + row), tl.load(scales + row)
        totals, moments = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
        for start in range(0, n, BLOCK):
            columns = start + lanes
            upstream = _load(dy + row * n, columns, n) * _load(weight, columns, n)
            totals += upstream
            moments += upstream * (_load(x + row * row_stride, columns, n) - mean) * scale
        average, moment = tl.sum(totals) / n, tl.sum(moments) / n
        for start in range(0, n, BLOCK):
            columns = start + lanes
            upstream = _load(dy + row * n, columns, n) * _load(weight, columns, n)
            normal = (_load(x + row * row_stride, columns, n) - mean) * scale
            tl.store(dx + row * n + columns, (upstream - average - normal * moment) * scale, mask=columns < n)


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _parameter_gradients(dy, x, means, scales, dweight, dbias, m, n, row_stride, BLOCK: tl.constexpr):
    # Each core owns whole columns, so the sums need no atomics and come out the same on every run.
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        columns = start + tl.arange(0, BLOCK)
        weights, biases = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
        for row in range(m.to(tl.int64)):
            upstream = _load(dy + row * n, columns, n)
            normal = (_load(x + row * row_stride, columns, n) - tl.load(means + row)) * tl.load(scales + row)
            weights += upstream * normal
            biases += upstream
        tl.store(dweight + columns, weights, mask=columns < n)
        tl.store(dbias + columns, biases, mask=columns < n)


def forward(x, weight, bias, eps, cores):
    """The result, and each row's mean and inverse deviation for the backward pass."""
    y = x.new_empty(x.shape)
    means, scales = (x.new_empty(len(x), dtype=torch.float32) for _ in range(2))
    _forward[(cores,)](x, weight, bias, y, means, scales, *x.shape, x.stride(0), eps, BLOCK=BLOCK)
    return y, means, scales


def _reference(x, weight, bias, EPS):
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, EPS)


def _backward_reference(dy, x, weight, bias, EPS):
    leaves = [tensor.detach().requires_grad_() for tensor in (x, weight, bias)]
    return torch.autograd.grad(_reference(*leaves, EPS), leaves, dy)


INPUTS = dict(
    M=Int(1, 64),
    N=Int(1, 4096),
    T=Choice("float32", "float16", "bfloat16"),
    EPS=Choice(1e-5, 1e-6),
    CORES=Int(1, 48),
    # All of float16's range, and far from where float32 overflows in a sum of squares.
    x=Tensor("M N", "T", layout="rows", low=-65504, high=65504),
    weight=Tensor("N", "T", low=-100, high=100),
    bias=Tensor("N", "T", low=-100, high=100),
)


@target(reference=_reference, inputs=INPUTS)
def layer_norm(x, weight, bias, EPS, CORES):
    return forward(x, weight, bias, EPS, CORES)[0]


@target(reference=_backward_reference, inputs=dict(**INPUTS, dy=Tensor("M N", "T", low=-100, high=100)))
def layer_norm_backward(dy, x, weight, bias, EPS, CORES):
    _, means, scales = forward(x, weight, bias, EPS, CORES)
    dx, dweight, dbias = x.new_empty(x.shape), torch.empty_like(weight), torch.empty_like(bias)
    _input_gradient[(CORES,)](dy, x, weight, means, scales, dx, *x.shape, x.stride(0), BLOCK=BLOCK)
    _parameter_gradients[(CORES,)](dy, x, means, scales, dweight, dbias, *x.shape, x.stride(0), BLOCK=BLOCK)
    return dx, dweight, dbias
