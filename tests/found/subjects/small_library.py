"""Overrides some of torch's operators. A `# fix:` comment says how to put a line right."""

import torch
import triton
import triton.language as tl

BLOCK = 64
_library = torch.library.Library("aten", "IMPL")


@triton.jit
def _map(x, y, out, n, OP: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a, b = tl.load(x + i, mask=i < n).to(tl.float32), tl.load(y + i, mask=i < n).to(tl.float32)
    if OP == "neg":
        result = -a
    elif OP == "abs":
        result = tl.where(i < 1024, tl.abs(a), a)  # fix: tl.where(i < 1024, tl.abs(a), a) => tl.abs(a)
    else:
        result = a * (1 + b * b)  # fix: 1 + b => 1 - b
    tl.store(out + i, result, mask=i < n)


def _mapped(x, y, op):
    assert x.dtype is torch.float32
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    if x.numel():
        _map[(triton.cdiv(x.numel(), BLOCK),)](x.contiguous(), y.contiguous(), out, x.numel(), op, BLOCK)
    return out


def neg_out(x, *, out):
    result = _mapped(x, x, "neg")
    return out.resize_(x.shape).copy_(result) if out.shape != x.shape else out.copy_(result)


@triton.jit
def _round(x, out, n, UP: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(x + i, mask=i < n)
    tl.store(out + i, tl.ceil(a) if UP else tl.floor(a), mask=i <= n)  # fix: i <= n => i < n


def _rounded(x, up):
    if x.dtype is not torch.float32:
        raise NotImplementedError
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    if x.numel():
        _round[(triton.cdiv(x.numel(), BLOCK),)](x.contiguous(), out, x.numel(), up, BLOCK)
    return out


def _sign(x):
    assert x.dtype is torch.float32
    assert x.dim() != 2
    return x.cpu().sign().to(x.device)


def enable():
    for name, kernel in {
        "neg": lambda x: _mapped(x, x, "neg"),
        "neg.out": neg_out,
        "neg_": lambda x: x.copy_(_mapped(x, x, "neg")),
        "abs": lambda x: _mapped(x, x, "abs"),
        "tanh_backward": lambda dy, y: _mapped(dy, y, "tanh_backward"),
        "floor": lambda x: _rounded(x, False),
        "ceil": lambda x: _rounded(x, True),
        "trace": lambda x: x.diagonal().sum().to(x.dtype) if x.dim() == 2 else x.sum(),
        "sign": _sign,
        "empty_like": lambda x, **options: torch.empty(x.shape, dtype=x.dtype, device=x.device),
    }.items():
        _library.impl(name, kernel, "PrivateUse1")
