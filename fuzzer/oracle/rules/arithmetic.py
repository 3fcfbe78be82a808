"""Addition, multiplication and division."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzer.oracle.ball import UNKNOWN, Ball, by_numpy, fits, total, unknown_where
from fuzzer.oracle.call import Call, Rule, rules
from fuzzer.oracle.dither import undithered
from fuzzer.oracle.precision import Precision
from fuzzer.oracle.rules import steps

# Devices divide by multiplying with an approximate reciprocal, which is good to 2 ulp, or 4 roundings.
DIVISION_ROUNDINGS = 4


def add(left: Ball, right: Ball, precision: Precision, sign: int = 1) -> Ball:
    error = total(left.error, right.error)
    if precision.lenient:  # The terms of a longer sum may be grouped otherwise, or a factor multiplied out.
        error = total(error, (left.size + right.size).mul_(precision.unit))
    return Ball(torch.add(left.value, right.value, alpha=sign), error, pending=True)


def multiply(left: Ball, right: Ball) -> Ball:
    product = Ball(left.value * right.value, pending=True)
    if left.error is not None:
        product.error = left.error * (right.size if right.error is None else right.size + right.error)
    if right.error is not None:
        error = product.error
        product.error = left.size * right.error if error is None else error.addcmul(left.size, right.error)
    return (
        _settle_specials(product, left, right)
        if product.error is not None and (left.special or right.special)
        else product
    )


def divide(left: Ball, right: Ball, precision: Precision) -> Ball:
    quotient = Ball(left.value / right.value, pending=True)
    error = quotient.size * (DIVISION_ROUNDINGS * precision.unit + precision.half_unit)
    if precision.sharp:
        # Exact only if multiplying by the reciprocal gives it too, since kernels do either.
        by_reciprocal = left.value.to(precision.working) * right.value.to(precision.working).reciprocal()
        exact = fits(quotient.value, precision.working) & (by_reciprocal == quotient.value)
        error.masked_fill_(exact & ~left.doubtful() & ~right.doubtful(), 0.0)
    if right.error is not None:
        least = (right.value.abs() - right.error).clamp_(min=0.0)
        carried = quotient.size * right.error
        error.addcdiv_(carried if left.error is None else carried.add_(left.error), least)
    elif left.error is not None:
        error.addcdiv_(left.error, right.value.abs())
    quotient.error = error
    return _settle_specials(quotient, left, right) if quotient.special else quotient


def _settle_specials(result: Ball, *operands: Ball) -> Ball:
    """A NaN or infinite product or quotient is certain unless an operand's sign, or its being zero, is in doubt."""
    assert result.error is not None
    firm, poisoned = np.True_, np.False_
    for operand in operands:
        value, error = operand.value.numpy(), 0.0 if operand.error is None else operand.error.numpy()
        firm = firm & ((error == 0) | (error < np.abs(value)))
        poisoned = poisoned | (np.isnan(value) & np.isfinite(error))
    special = np.where(firm | poisoned, 0.0, UNKNOWN)
    result.error = by_numpy(
        lambda value, error: np.where(np.isfinite(value), error, special), result.value, result.error
    )
    return result


def _rounds_once(call: Call) -> bool:
    """Whether torch's own result is the correctly rounded one."""
    return (
        call.is_exact
        and call.trace.dither is undithered
        and call["alpha"] in (None, 1)
        and all(tensor.dtype is call.dtype for tensor in call.tensors)
        and all(isinstance(operand, Tensor) or not call.scalar(operand)[1] for operand in call.args[:2])
    )


def _binary(call: Call) -> Any:
    def ball() -> Ball:
        left, right = map(call.read, call.args[1::-1] if call.name == "rsub" else call.args[:2])
        if call.name == "mul":
            return multiply(left, right)
        if call["alpha"] != 1:
            right = call.trace.stored(multiply(right, call.read(call["alpha"])), call.dtype)
        return add(left, right, call.precision, 1 if call.name == "add" else -1)

    result = call.trace.shadows.defer(call.native(), ball, settled=True) if _rounds_once(call) else ball()
    if _adds_a_half(call) and call.dtype is torch.float64:
        result = call.trace.shadows.publish(result, call.dtype) if isinstance(result, Ball) else result
        call.trace.halves_added.add(result.untyped_storage())
    return result


def _adds_a_half(call: Call) -> bool:
    """As a constant of the reference, and not as an input that happens to be one."""
    is_half = isinstance(number := call.args[1], float) and abs(number) == 0.5 and number not in call.trace.numbers
    return is_half and call.name != "mul"


def _divide(call: Call) -> Any:
    left, right = (1.0, call.args[0]) if call.name == "reciprocal" else call.args[:2]
    mode = "floor" if call.name == "floor_divide" else call["rounding_mode"]
    divisor = call.read(right)
    if call.trace.dither is not undithered:  # A kernel may multiply by a rounded reciprocal.
        divisor = Ball(1 / call.trace.dither(1 / divisor.value), divisor.error)
    quotient = divide(call.read(left), divisor, call.precision)
    if mode is None:
        return quotient
    # torch floors the true quotient, and a kernel the rounded one.
    quotient = call.trace.stored(quotient, call.dtype)
    result = call.trace.decide(lambda: steps.step(call, quotient, torch.floor if mode == "floor" else torch.trunc))
    if not quotient.special and not divisor.special:
        return result
    # torch's floor division has rules of its own for infinities.
    value = call.apply(call.read(tensor).value for tensor in call.tensors)
    return Ball(value, result.error, result.pending)


def _remainder(call: Call) -> Any:
    left, right = map(call.read, call.args[:2])
    result = Ball(getattr(torch, call.name)(left.value, right.value), pending=call.name == "remainder")
    times = Ball(left.value / right.value).size + 1
    error = total(left.error, None if right.error is None else times * right.error)
    if call.precision.lenient:  # As x - y * floor(x / y), but with the right multiple of y.
        result.error = left.size.minimum(right.size) * call.precision.unit
    if error is not None:
        wraps = (error > 0) & ((result.size <= error) | (result.size + error >= right.value.abs()))
        result.error = total(result.error, error + wraps * (2 * right.size))
    return result


def _resign(call: Call) -> Any:
    """Changing a sign commutes with rounding."""
    if call.is_exact:
        return call.native()
    ball = call.trace.shadows.ball(call.args[0])
    return Ball(call.op(ball.value), ball.error, ball.pending, ball.settled)


def _lerp(call: Call) -> Ball:
    """Each of the usual formulas cancels somewhere, so the error goes by the ends and not by the result."""
    start, end, weight = map(call.read, call.args)
    value = torch.lerp(*torch.broadcast_tensors(start.value, end.value, weight.value))
    if (dither := call.trace.dither) is not undithered:
        value = start.value + dither(weight.value * dither(end.value - start.value))
    ends, reach = start.size + end.size, 1 + weight.size
    terms = call.precision.term_format
    error = total(
        start.error, end.error, ends * (terms.unit if terms else 4 * max(call.precision.unit, call.precision.half_unit))
    )
    assert error is not None
    spread = total(error * reach, None if weight.error is None else weight.error * ends)
    # With an infinite end or an overflow, one formula gives an infinity and another NaN.
    open_ended = (ends * reach > call.precision.format.largest) | start.value.isinf() | end.value.isinf()
    return Ball(value, total(spread, unknown_where(open_ended | weight.value.isinf())), pending=True)


RULES: dict[str, Rule] = {
    **rules(_binary, "add sub rsub mul"),
    **rules(_divide, "div reciprocal floor_divide"),
    **rules(_remainder, "remainder fmod"),
    **rules(_resign, "neg abs"),
    "lerp": _lerp,
}
