"""Python numbers that an op puts into a tensor of half precision. A kernel may keep them in float32."""

import math

import torch
from torch import Tensor

from fuzzer.oracle.ball import Ball, widen
from fuzzer.oracle.call import Call
from fuzzer.oracle.precision import HALVES

# The parameters through which each op takes such a number.
PARAMETERS = {
    **dict.fromkeys(("full", "full_like", "new_full"), ("fill_value",)),
    **dict.fromkeys(("fill", "masked_fill", "index_fill", "scatter", "constant_pad_nd"), ("value",)),
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), ("min", "max")),
    "hardtanh": ("min_val", "max_val"),
    "scalar_tensor": ("s",),
}


def unround(call: Call, result: Tensor) -> None:
    """Lets the elements that hold a rounded number stand for the number too. The others stay exact."""
    shadows = call.trace.shadows
    if result.dtype not in HALVES or not shadows.is_exact(result):
        return
    for number in (call[name] for name in PARAMETERS[call.name]):
        if not isinstance(number, int | float):
            continue
        held = torch.tensor(number, dtype=torch.float64).to(result.dtype).item()
        if math.isfinite(held) and held != number:
            value = shadows.ball(result).value.masked_fill(result == held, number)
            shadows.attach(result, Ball(value, (value - widen(result)).abs_().nan_to_num_(0.0), settled=True))
