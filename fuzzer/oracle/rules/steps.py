"""Discontinuous ops. Where an operand's error reaches across a step, either side is right; elsewhere they are exact."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzer.oracle.ball import Ball, by_numpy, distance, total, unknown_part, unknown_where
from fuzzer.oracle.call import COMPARISONS, Call, Rule, rules


def step(call: Call, operand: Ball, function: Callable[[Tensor], Tensor]) -> Ball:
    """For a monotonic `function`."""
    value = function(operand.value)
    if operand.error is None:
        return Ball(value)
    above, below = function(operand.value + operand.error), function(operand.value - operand.error)
    error = total(torch.maximum(distance(above, value), distance(below, value)), unknown_part(operand.error))
    if call.trace.blurred:
        error = total(error, unknown_where(operand.value.isnan()))
    result = Ball(value, error)
    return result if call.trace.note_doubt(result.doubtful(), operand.value) else Ball(value)


def _unary(call: Call) -> Any:
    call.trace.has_steps = True
    if call["decimals"]:
        scale = 10.0 ** call["decimals"]
        with call.spelling_out():
            return ((call.args[0].double() * scale).round() / scale).to(call.dtype)
    if call.is_exact:
        return call.native()
    return call.trace.decide(lambda: step(call, call.read_to_round(call.args[0]), lambda value: call.apply([value])))


def _compare(call: Call) -> Any:
    call.trace.has_steps = True
    if call.is_exact and (isinstance(call.args[1], Tensor) or not call.scalar(call.args[1])[1]):
        return call.native()

    def decide() -> Ball:
        left, right = map(call.read, call.args)
        value = getattr(torch, call.name)(left.value, right.value)
        error = total(left.error, right.error)
        if error is None:
            return Ball(value)
        gap = (left.value - right.value).abs_()
        doubt = by_numpy(lambda gap, error: ((gap <= error) & (error > 0)) | ~np.isfinite(error), gap, error)
        if call.trace.blurred:
            doubt |= left.value.isnan() | right.value.isnan()
        if left.error is not None and right.error is not None:
            if call.trace.blurred:  # Equal infinities tie too, as in a row that is masked whole.
                gap = distance(left.value, right.value)
                doubt |= (gap == 0) & left.value.isinf()
            # The same value with the same error is one quantity, as in `x == x.max()`.
            same = (gap == 0) & torch.isclose(left.error, right.error, rtol=1e-3, atol=0.0)
            doubt &= ~(_first_to_meet(same, left.value, right.value) if call.trace.blurred else same)
        return Ball(value, doubt.double() if call.trace.note_doubt(doubt, left.value) else None)

    return call.trace.decide(decide)


def _first_to_meet(same: Tensor, *operands: Tensor) -> Tensor:
    """Of the elements that equal a broadcast one, such as their row's maximum, only one can be that very quantity."""
    shape = min(operands, key=Tensor.numel).shape
    axes = [axis for axis in range(-same.ndim, 0) if axis < -len(shape) or shape[axis] < same.shape[axis]]
    if not (axes and same.numel()):
        return torch.zeros_like(same)
    places = torch.arange(same.numel()).reshape(same.shape).masked_fill_(~same, same.numel())
    return same & (places == places.amin(axes, keepdim=True))


def _search(call: Call) -> Any:
    if call.is_exact:
        return call.native()

    def decide() -> Ball:
        sought_first = call.name == "bucketize"
        balls = [call.read(tensor) for tensor in call.tensors]
        signs = (1, -1) if sought_first else (-1, 1)

        def shifted(direction: int) -> Any:
            return call.apply(
                ball.value if ball.error is None else ball.value + sign * direction * ball.error
                for ball, sign in zip(balls, signs, strict=True)
            )

        value = shifted(0)
        result = Ball(value, torch.maximum(distance(shifted(1), value), distance(shifted(-1), value)))
        return result if call.trace.note_doubt(result.doubtful(), balls[not sought_first].value) else Ball(value)

    return call.trace.decide(decide)


def _truth(call: Call) -> Any:
    """Ops that ask only whether floats are zero."""
    with call.spelling_out():
        return call.apply([tensor != 0 for tensor in call.tensors])


def _copysign(call: Call) -> Any:
    if call.is_exact:
        return call.native()
    magnitude, sign = map(call.read, call.args)
    flips = step(call, sign, torch.signbit).error
    return Ball(
        magnitude.value.copysign(sign.value),
        total(magnitude.error, None if flips is None else 2 * flips * magnitude.size),
    )


def _of_bits(call: Call) -> Any:
    """Ops on the representation, which mean nothing in another precision."""
    result = call.native()
    error = total(*(call.read(tensor).error for tensor in call.tensors))
    if error is None:
        return result
    doubt = torch.where(error == 0, 0.0, torch.nan).double()
    balls = [
        Ball(call.trace.shadows.ball(part).value, doubt) for part in (result if call.name == "frexp" else [result])
    ]
    return tuple(balls) if call.name == "frexp" else balls[0]


RULES: dict[str, Rule] = {
    **rules(_unary, "round floor ceil trunc sign sgn signbit isnan isinf isposinf isneginf"),
    **dict.fromkeys(COMPARISONS, _compare),
    **rules(_search, "bucketize searchsorted"),
    **rules(_truth, "logical_not logical_and logical_or logical_xor any all count_nonzero nonzero"),
    **rules(_of_bits, "nextafter frexp"),
    "copysign": _copysign,
}
