"""The self-test's targets. This folder is no package, so that they are imported as a user's are."""

# mypy: ignore-errors
# Triton reads annotations, so kernels have none.

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Tensor, target

_LANES = 256
_ROW = dict(x=Tensor(_LANES, low=1, high=100))


@triton.jit
def _shifted_copy(x, out, count, shift, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(out + shift + lanes, tl.load(x + lanes, mask=lanes < count), mask=lanes < count)


@triton.jit(do_not_specialize=["row_stride", "column_stride"])
def _pack(x, out, row_stride, column_stride):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, 16)
    tl.store(out + row * 16 + columns, tl.load(x + row * row_stride + columns.to(tl.int64) * column_stride))


@triton.jit
def _add(x, y, out, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(out + lanes, tl.load(x + lanes) + tl.load(y + lanes))


@triton.jit
def _product(a, b, out):
    tile = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + tile, tl.dot(tl.load(a + tile), tl.load(b + tile)))


def _copied(x, count=_LANES, shift=0):
    out = torch.empty_like(x)
    _shifted_copy[(1,)](x, out, count, shift, BLOCK=_LANES)
    return out


def _added(x, y):
    out = torch.empty_like(x)
    _add[(1,)](x, y, out, BLOCK=len(x))
    return out


@target(reference=lambda x: x, inputs=_ROW)
def copy(x):
    return _copied(x)


@target(reference=lambda x: x, inputs=dict(x=Tensor("8 16", layout="rows", low=1, high=100)))
def strided(x):
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    _pack[(len(x),)](x, out, *x.stride())
    return out


@target(
    reference=lambda x, y: x + y,
    inputs=dict(T=Choice("float32", "float16", "bfloat16", "int32"), x=Tensor(_LANES, "T"), y=Tensor(_LANES, "T")),
)
def special_values(x, y):
    return _added(x, y)


@target(
    reference=lambda a, b: a.float() @ b.float(),
    inputs=dict(a=Tensor("32 32", "float16", low=-4, high=4), b=Tensor("32 32", "float16", low=-4, high=4)),
)
def dot(a, b):
    out = torch.empty(a.shape, dtype=torch.float32, device=a.device)
    _product[(1,)](a, b, out)
    return out


@target(reference=lambda x: 3 * x, inputs=_ROW)
def wrong(x):
    return _added(x, x)


@target(reference=lambda x: x, inputs=_ROW)
def unwritten(x):
    return _copied(x, count=_LANES - 16)


@target(reference=lambda x: x, inputs=_ROW)
def overrun(x):
    return _copied(x, shift=16)


class _Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x, is_wrong):
        context.is_wrong = is_wrong
        return _added(x, x)

    @staticmethod
    def backward(context, upstream):
        return _copied(upstream) if context.is_wrong else _added(upstream, upstream), None


_TRAINED = dict(inputs=_ROW, gradients=("x",), upstream=dict(layout="contiguous", low=1, high=8))


@target(reference=lambda x: x + x, **_TRAINED)
def gradient(x):
    return _Double.apply(x, False)


@target(reference=lambda x: x + x, **_TRAINED)
def wrong_gradient(x):
    return _Double.apply(x, True)


# Its two operands take 512 KiB, and no chip's unified buffer holds more than half of that.
@target(reference=lambda x: x + x, inputs=dict(x=Tensor(1 << 16, low=1, high=100)))
def too_large(x):
    return _added(x, x.clone())


@target(reference=lambda x: x, inputs=_ROW)
def wild(x):
    return _copied(x, shift=1 << 40)
