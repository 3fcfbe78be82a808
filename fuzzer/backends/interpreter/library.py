"""Gives the math functions that triton-ascend writes in Triton itself their documented meaning.

Otherwise the interpreter would run the vendor's formulas too, and their errors would be blamed on the calling kernel.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
import triton.language as tl
from triton.language.extra.ascend import libdevice

from fuzzer.backends.interpreter.dialect import handle
from fuzzer.cases.storage import to_numpy, to_torch


def _gamma(x: torch.Tensor) -> torch.Tensor:
    """Where it has no limit, the vendor chooses inf at the negative integers and -inf at -inf."""
    negative = torch.where(x == x.floor(), 1, 1 - 2 * (x.floor() % 2))
    finite = torch.where(x == 0, 1 / x, x.lgamma().exp() * torch.where(x < 0, negative, 1))
    return torch.where(x.isinf(), x, finite)


_SAME_NAME = (
    "acos acosh asin asinh atan2 atanh copysign cosh erfinv expm1 hypot lgamma log10 nextafter signbit sinh trunc"
)
_MEANINGS: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "cyl_bessel_i0": lambda x: torch.where(x.isinf(), torch.inf, x.i0()),  # torch has NaN there.
    "gamma": _gamma,
    "nearbyint": torch.round,
    "rint": torch.round,
}


def install() -> None:
    """Call it before targets load: they may import these by name."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("triton.language")]
    for name in _MEANINGS:
        for module in (libdevice, *modules):
            if hasattr(module, name):
                setattr(module, name, _builtin(name))


def _builtin(name: str) -> Any:
    def function(*arguments: Any, _builder: Any = None, **named: Any) -> Any:
        operands = [tl.semantic.to_tensor(each, _builder) for each in (*arguments, *named.values())]
        if not any(each.dtype.is_floating() for each in operands):
            raise ValueError(f"{name} takes floats, not {operands[0].dtype}")  # As the vendor's does.
        if len(operands) == 2:
            operands = list(tl.semantic.binary_op_type_checking_impl(*operands, _builder))
        values = [to_torch(each.handle.data.copy()) for each in operands]
        # The next value depends on the type. All the others are worked out in float64 and rounded once.
        result = _MEANINGS[name](*(each if name == "nextafter" else each.double() for each in values))
        dtype = tl.int1 if result.dtype is torch.bool else operands[0].dtype
        shape = operands[0].type.shape if operands[0].type.is_block() else None
        return tl.tensor(handle(to_numpy(result), dtype), tl.block_type(dtype, shape) if shape else dtype)

    return tl.core.builtin(function)
