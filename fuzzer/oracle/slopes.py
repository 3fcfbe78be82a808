"""Leaves a gradient open at the points where it is not defined, or where it turns on the order of its factors."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from fuzzer.oracle.ball import Ball, total, unknown_where
from fuzzer.oracle.call import Trace
from fuzzer.oracle.comparison import flat
from fuzzer.oracle.verdict import Question

# Far below any rounding of float32, and still seen in float64. The second is for zero: its cube is not yet zero.
BLUR, LEAST_BLUR = 2.0**-44, 2.0**-200
# Nobody chooses the order in which autograd multiplies. In another, two factors this large overflow float32.
HUGE = 2.0**60


def has_extremes(inputs: dict[str, Any]) -> bool:
    return any(_is_extreme(flat(tensor), math.inf).any() for tensor in _floats(inputs).values())


def blur(inputs: dict[str, Any], question: Question, trace: Trace) -> float:
    """Makes each variable stand for all the points close by, and any input's extreme elements for anything at all.

    Returns what a product may lose if it underflows before it meets its largest factor.
    """
    variables, peak = question.gradients.values(), 1.0
    got = _floats({name: question.got.get(name) for name in question.gradients})
    limit = math.inf if all(np.isfinite(flat(gradient)).all() for gradient in got.values()) else HUGE
    for name, tensor in _floats(inputs).items():
        ball = trace.shadows.ball(tensor)
        peak, extreme = max(peak, min(ball.peak, HUGE)), _is_extreme(ball.value, limit)
        if name in variables or extreme.any():
            error = unknown_where(extreme) + (ball.size * BLUR + LEAST_BLUR) * (name in variables)
            inputs[name] = trace.shadows.publish(Ball(ball.value, error), tensor.dtype)
    return peak * trace.precision.format.underflow


def opened(gradient: Tensor, trace: Trace, lost: float) -> Tensor:
    """Autograd gives NaN or an infinity at a pole, and for 0 * inf on a path that was masked out. Neither binds."""
    if not lost and np.isfinite(flat(gradient)).all():
        return gradient
    ball = trace.shadows.ball(gradient)
    error = total(ball.error, unknown_where(~ball.value.isfinite()) + lost)
    return trace.shadows.publish(Ball(ball.value, error, ball.pending), gradient.dtype)


def _floats(inputs: dict[str, Any]) -> dict[str, Tensor]:
    return {name: each for name, each in inputs.items() if isinstance(each, Tensor) and each.is_floating_point()}


def _is_extreme(values: Any, limit: float) -> Any:
    """-inf is not: it masks a logit, whose gradient is then 0."""
    return ~(abs(values) < limit) & (values != -math.inf)
