"""Elementwise math functions, as a device's library computes them."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzer.oracle.ball import Ball, by_numpy, distance, fits, total, unknown_part, unknown_where
from fuzzer.oracle.call import Call, Rule, rules
from fuzzer.oracle.dither import undithered
from fuzzer.oracle.precision import HALVES, LEADING_SHARE, format_of
from fuzzer.oracle.rules.arithmetic import multiply

# In roundings, two to an ulp. Vendors state 1 to 4 ulp for the common functions, and about 10 for the others.
ROOT, COMMON, SPECIAL = 4, 12, 32
HALF_FUNCTION = 4  # In roundings to half precision, where the reference does not compute in it.
# exp(x) is computed as exp2(x * log2(e)), which rounds the exponent twice: so many roundings per unit of log|result|.
PER_EXPONENT = 2
# A flushed exponential may be multiplied by its argument, as in silu, and that is below this.
LARGEST_EXPONENT = 128
# Below -8, torch's own gelu is 0 by cancellation.
GELU_TAIL = 8.0

RAMPS = ("arange", "linspace", "logspace")
# No formula for these subtracts, so they keep their digits however small they are.
_NEVER_CANCEL = ("exp", "exp2", "cosh", "sqrt", "rsqrt", "pow", "hypot", "i0", "special_erfcx")
_IN_NUMPY = {f.__name__: f for f in (np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.tanh)}


def _evaluate(call: Call, values: list[Tensor]) -> Tensor:
    if call.name in _IN_NUMPY:
        return by_numpy(_IN_NUMPY[call.name], values[0])
    if call.name == "sigmoid" or call.name == "silu":
        return (values[0] if call.name == "silu" else 1.0) / by_numpy(np.exp, -values[0]).add_(1.0)
    result: Tensor = call.apply(values)
    return result


def _carried(call: Call, operands: list[Ball], value: Tensor) -> Tensor | None:
    """The effect of each operand's error, found by evaluating at both its ends."""
    effects = []
    for place, operand in enumerate(operands):
        if operand.error is None:
            continue
        if call.name in ("sin", "cos"):  # The ends may be whole periods apart.
            effects.append(operand.error.clamp(max=2.0))
        else:
            values = [other.value for other in operands]
            ends = []
            for end in (operand.value + operand.error, operand.value - operand.error):
                values[place] = end
                ends.append(distance(_evaluate(call, values), value))
            effects.append(torch.maximum(*ends))
        effects += [part for part in (unknown_part(operand.error), _poles(call, operand, place)) if part is not None]
    return total(*effects)


def _poles(call: Call, operand: Ball, place: int) -> Tensor | None:
    """The ends of an interval say nothing of a pole between them."""
    assert operand.error is not None
    if call.name == "tan":
        return unknown_where(operand.error > operand.value.cos().abs())
    if call.name == "pow" and place == 0 and isinstance(call.args[0], Tensor):
        return unknown_where((operand.error > operand.value.abs()) & torch.as_tensor(call.args[1] < 0))
    return None


def _function(call: Call, roundings: int, *, steep: bool = False, cancels: bool = False) -> Ball:
    """`steep` functions go through an exponential. Those that `cancel` are accurate near a zero only absolutely."""
    precision = call.precision
    operands = [call.read(tensor) for tensor in call.tensors]
    result = Ball(_evaluate(call, [operand.value for operand in operands]), pending=True)
    size, unit = result.size, precision.unit
    # A function of half precision may be computed in it, and be off by a last place.
    in_half = format_of(call.dtype).unit * 2 if call.dtype in HALVES else 0.0
    relative = roundings * unit + max(in_half, HALF_FUNCTION * precision.half_unit)
    if steep:
        underflow = precision.format.underflow
        exponent = by_numpy(np.log, size.clamp(min=underflow)).abs_()
        own = exponent.mul_(PER_EXPONENT * unit).add_(relative).mul_(size)
        own += size.clamp(max=LARGEST_EXPONENT * underflow)
    else:
        own = size * relative
    if call.name == "gelu":
        own.add_(operands[0].size.clamp(max=GELU_TAIL), alpha=roundings * precision.format.unit)
    if cancels:
        own += roundings * unit
    elif precision.lenient and call.name not in _NEVER_CANCEL:
        own += _textbook_error(call, operands[0], size)
    if precision.sharp:
        # Such as exp2(3) and sqrt(9). A result this short is no accident.
        exact = fits(result.value, precision.working if call.name == "sqrt" else torch.bfloat16)
        for operand in operands:
            exact = exact & ~operand.doubtful()
        own.masked_fill_(exact, 0.0)
    result.error = total(own, _carried(call, operands, result.value))
    if call.name == "silu" and call.trace.dither is not undithered:
        result.value = operands[0].value * call.trace.dither(operands[0].value.sigmoid())
    return result


def _textbook_error(call: Call, operand: Ball, size: Tensor) -> Tensor | float:
    """log(1 + x), exp(x) - 1 and the like are off by roundings of 1. A plain sine reduces its argument inexactly."""
    error = 4 * call.precision.unit
    if call.name in ("sin", "cos"):
        return (1 + operand.size).mul_(error).clamp_(max=2.0**-10)
    if call.name in ("sigmoid", "silu"):  # By way of tanh they cancel, but the usual formula keeps the whole tail.
        factor = operand.size if call.name == "silu" else 1.0
        return (size * LEADING_SHARE).clamp_(max=error) + size.clamp(max=factor * call.precision.half_underflow)
    return error / min(abs(call["beta"] or 1), 1)


def special(call: Call) -> Ball:
    """Also the rule for any elementwise op that has no other."""
    return _function(call, SPECIAL, steep=True, cancels=True)


def _power(call: Call) -> Ball:
    base, exponent = call.args
    if isinstance(exponent, Tensor) or exponent != 2:
        return _function(call, COMMON, steep=True)
    ball = call.read(base)
    return multiply(ball, ball)


def _log_sigmoid(call: Call) -> Any:
    with call.spelling_out():
        return -torch.nn.functional.softplus(-call.args[0], threshold=LARGEST_EXPONENT), torch.empty(0)


def ramp(call: Call) -> Any:
    """Evenly spaced floats: start + i * step rounds by the size of the ends."""
    result = call.native()
    if not result.is_floating_point():
        return result
    ball = Ball(call.op(*call.args, **{**call.kwargs, "dtype": torch.float64}), pending=True)
    if ball.value.shape != result.shape:
        ball = Ball(result.double(), pending=True)
    if call.name == "logspace":
        ball.error = ball.size * (COMMON + PER_EXPONENT * LARGEST_EXPONENT) * call.precision.unit
    elif not torch.equal(ball.value, (ball.value * 2).round() / 2):
        ball.error = torch.full_like(ball.value, 4 * ball.peak * call.precision.unit)
    elif fits(ball.value, call.precision.held_in(result.dtype)).all():
        return result
    return call.trace.shadows.publish(ball, result.dtype)


RULES: dict[str, Rule] = {
    **rules(partial(_function, roundings=ROOT), "sqrt rsqrt"),
    **rules(
        partial(_function, roundings=COMMON),
        "log log2 log10 log1p sin cos tan asin acos atan atan2 tanh asinh acosh atanh erf hypot gelu elu celu",
    ),
    **rules(partial(_function, roundings=COMMON, steep=True), "exp exp2 expm1 sinh cosh sigmoid silu softplus mish"),
    **rules(partial(_function, roundings=SPECIAL, steep=True), "erfc erfinv special_erfcx i0 special_i1"),
    **rules(
        special, "lgamma digamma logaddexp logaddexp2 logit sinc special_ndtri special_bessel_j0 special_bessel_j1"
    ),
    "pow": _power,
    "log_sigmoid_forward": _log_sigmoid,
}
