"""Integer and boolean ops are exact. They only pass on the doubt of an earlier rounding or comparison of floats."""

from typing import Any

import torch
from torch import Tensor

from fuzzer.oracle.ball import Ball, total, unknown_where
from fuzzer.oracle.call import Call, tensors_in


def carry_doubt(call: Call, native: Any) -> Any:
    if call.is_exact:
        return native
    balls = [call.trace.shadows.ball(tensor) for tensor in call.tensors]
    if all(ball.error is None for ball in balls):
        return native
    for result in tensors_in(native):
        call.trace.shadows.attach(result, Ball(result.clone(), _error(call, balls, result)))
    return native


def _error(call: Call, balls: list[Ball], result: Tensor) -> Tensor | None:
    errors = [ball.error for ball in balls if ball.error is not None]
    if call.name in ("sum", "cumsum"):
        summed: Tensor = call.apply(errors)
        return summed
    if call.name in ("any", "all"):
        return _flips(call, balls)
    if torch.Tag.pointwise not in call.op.tags and not call.name.startswith("__"):
        return unknown_where(torch.tensor(True))
    error = total(*errors)
    assert error is not None
    if call.name in ("add", "sub", "rsub", "neg", "abs") and call["alpha"] in (None, 1):
        return error
    if all(ball.value.dtype is torch.bool for ball in balls) and call.name.endswith(("_and", "_or")):
        return _flips(call, balls)
    return (error != 0).double() if result.dtype is torch.bool else unknown_where(error != 0)


def _flips(call: Call, balls: list[Ball]) -> Tensor:
    """For monotonic logic: whether the answer differs between all doubts false and all true."""
    least = call.apply(ball.value.bool() & ~ball.doubtful() for ball in balls)
    most = call.apply(ball.value.bool() | ball.doubtful() for ball in balls)
    flips: Tensor = (least != most).double()
    return flips
