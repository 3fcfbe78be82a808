"""Launchers with a bug just outside what their tests try, and correct ones whose inputs must keep a rule."""

import torch
import triton
import triton.language as tl

_cores = 0


def init_cores():
    global _cores
    _cores = 40


@triton.jit
def _add(x, y, out, n, alpha, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + alpha * tl.load(y + i, mask=i < n), mask=i < n)


def drops_tail(x, y, alpha):
    out = torch.zeros_like(x)
    _add[(max(x.numel() // 128, 1),)](x, y, out, x.numel(), alpha, 128)
    return out


def huge_add(x, y):
    out = torch.empty_like(x)
    _add[(triton.cdiv(x.numel(), 128),)](x, y, out, x.numel(), 1.0, 128)
    return out


def add_in_place(x, y):
    assert _cores, "call init_cores first"
    assert x.numel() % 4 == 0
    _add[(triton.cdiv(x.numel(), 128),)](x, y, x, x.numel(), 2.0, 128)


def with_a_handle(x, handle):
    return huge_add(x, x)


@triton.jit
def _row_max(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0), tl.max(tl.load(x + tl.program_id(0) * n + columns, mask=columns < n, other=0), 0))


def pads_with_zeros(x):
    assert x.shape[1] <= 128
    out = x.new_empty(len(x))
    _row_max[(len(x),)](x, out, x.shape[1], 128)
    return out


@triton.jit
def _grouped(q, k, out, heads, groups, width, BLOCK: tl.constexpr):
    row, head, columns = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    own, shared = (row * heads + head) * width + columns, (row * groups + head // (heads // groups)) * width + columns
    tl.store(
        out + own, tl.load(q + own, mask=columns < width) * tl.load(k + shared, mask=columns < width), columns < width
    )


def grouped(q, k):
    out = torch.empty_like(q)
    _grouped[(*q.shape[:2], triton.cdiv(q.shape[2], 32))](q, k, out, q.shape[1], k.shape[1], q.shape[2], 32)
    return out


@triton.jit
def _move(cache, sources, slots, width, BLOCK: tl.constexpr):
    source, slot = tl.load(sources + tl.program_id(0)), tl.load(slots + tl.program_id(0))
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        row = tl.load(cache + source * width + columns, mask=columns < width)
        tl.store(cache + slot * width + columns, row, mask=columns < width)


def move_rows(cache, sources, slots):
    _move[(len(slots),)](cache, sources, slots, cache.shape[1], 32)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return grouped(x[None], weight[None, None])[0]

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        return dy * weight, (dy * x).sum(0)


class Scaling(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        return Scale.apply(x, self.weight)


@triton.jit
def _capped(x, out, n, V: tl.constexpr):
    i = tl.program_id(0) * V + tl.arange(0, V)
    tl.store(out + i, 2 * tl.minimum(tl.load(x + i, mask=i < n), 0.3), mask=i < n)


def saturates(x):
    out = torch.empty_like(x)
    _capped[(triton.cdiv(x.numel(), 128),)](x, out, x.numel(), 128)
    return out


@triton.jit
def bare(out):
    tl.store(out, 1.0)
