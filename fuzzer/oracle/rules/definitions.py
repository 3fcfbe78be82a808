"""Fused ops, spelt out so that the roundings inside them are followed.

torch defines many more in `torch._decomp`. Those in `torch._refs` are not used: they import torch._dynamo.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fuzzer.oracle.call import Call, Rule


def _define(formula: Callable[..., Any], call: Call) -> Any:
    """As torch does, computes in float32 at least and rounds once."""
    wide = torch.promote_types(call.dtype, torch.float32)
    options = {name: value for name, value in call.kwargs.items() if name != "dtype"}
    with call.spelling_out():
        result = formula(*(a.to(wide) if isinstance(a, Tensor) else a for a in call.args), **options)
        if isinstance(result, tuple):
            return result[0].to(call.dtype), *result[1:]
        return result.to(call.dtype)


def _vector_norm(x: Tensor, order: float = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    if math.isinf(order):
        return (torch.amax if order > 0 else torch.amin)(x.abs(), dim or (), keepdim)
    if order in (0, 1):
        return (x.abs() if order else (x != 0).to(x.dtype)).sum(dim, keepdim)
    summed = x.abs().pow(order).sum(dim, keepdim)
    return summed.sqrt() if order == 2 else summed.pow(1 / order)


def _group_norm(x: Tensor, weight: Any, bias: Any, n: int, channels: int, _: int, groups: int, eps: float) -> Any:
    rows = x.reshape(n, groups, -1)
    normal, mean, scale = torch.native_layer_norm(rows, rows.shape[2:], None, None, eps)
    normal = normal.reshape(n, channels, -1)
    normal = normal if weight is None else normal * weight[:, None]
    return (normal if bias is None else normal + bias[:, None]).reshape(x.shape), mean[..., 0], scale[..., 0]


def _glu(x: Tensor, dim: int = -1) -> Tensor:
    value, gate = x.chunk(2, dim)
    return value * gate.sigmoid()


def _cross(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "addcmul": lambda x, a, b, value=1: x + value * a * b,
    "addcdiv": lambda x, a, b, value=1: x + value * a / b,
    "addr": lambda x, a, b, beta=1, alpha=1: (beta * x if beta else 0) + alpha * a[:, None] * b,
    "frac": lambda x: x - x.trunc(),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "xlogy": lambda x, y: torch.where((x == 0) & ~y.isnan(), 0.0, x * y.log()),
    "heaviside": lambda x, at_zero: torch.where(x == 0, at_zero, (x > 0).to(x.dtype)),
    "threshold": lambda x, threshold, value: torch.where(x <= threshold, value, x),
    "leaky_relu": lambda x, slope=0.01: torch.where(x > 0, x, x * slope),
    "hardshrink": lambda x, width=0.5: torch.where(x.abs() <= width, 0.0, x),
    "softshrink": lambda x, width=0.5: x - x.clamp(-width, width),
    "nansum": lambda x, dim=None, keepdim=False: torch.where(x.isnan(), 0.0, x).sum(dim, keepdim),
    "trace": lambda x: x.diagonal().sum(),
    "dist": lambda a, b, order=2: _vector_norm(a - b, order),
    "linalg_vector_norm": _vector_norm,
    "linalg_cross": _cross,
    "native_group_norm": _group_norm,
    "glu": _glu,
}

RULES: dict[str, Rule] = {name: partial(_define, formula) for name, formula in _FORMULAS.items()}
