"""Leaves a gradient open at the points where it is not defined."""

from collections.abc import Collection
from typing import Any

import numpy as np
from torch import Tensor

from fuzzer.oracle.ball import Ball, total, unknown_where
from fuzzer.oracle.comparison import flat
from fuzzer.oracle.shadows import Shadows

# Far below any rounding of float32, and still seen in float64. The second is for zero: its cube is not yet zero.
BLUR, LEAST_BLUR = 2.0**-44, 2.0**-200


def blur(inputs: dict[str, Any], variables: Collection[str], shadows: Shadows) -> None:
    """Makes each variable stand for all the points close by. Nothing has a slope at NaN, in whichever input that is."""
    for name, tensor in inputs.items():
        if isinstance(tensor, Tensor) and tensor.is_floating_point():
            ball = shadows.ball(tensor)
            if name in variables or ball.special:
                error = unknown_where(ball.value.isnan()) + (ball.size * BLUR + LEAST_BLUR) * (name in variables)
                inputs[name] = shadows.publish(Ball(ball.value, error), tensor.dtype)


def open_unless_finite(gradient: Tensor, shadows: Shadows) -> Tensor:
    """Autograd gives NaN or an infinity at a pole, and for 0 * inf on a path that was masked out. Neither binds."""
    if np.isfinite(flat(gradient)).all():
        return gradient
    ball = shadows.ball(gradient)
    error = total(ball.error, unknown_where(~ball.value.isfinite()))
    return shadows.publish(Ball(ball.value, error, ball.pending), gradient.dtype)
