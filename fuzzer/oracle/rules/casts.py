"""Conversions between types, and numbers that leave their tensor."""

from typing import Any

import torch
from torch import Tensor

from fuzzer.oracle.ball import Ball, anywhere, total, unknown_where
from fuzzer.oracle.call import Call, Rule
from fuzzer.oracle.precision import format_of
from fuzzer.oracle.rules import steps


def _cast(call: Call) -> Any:
    source, dtype = call.args[0], call["dtype"] or call.args[0].dtype
    result = call.native()
    shadows = call.trace.shadows
    if dtype.is_complex:
        return result
    if source.is_floating_point() and not dtype.is_floating_point:
        return _float_to_integer(call, source, result)
    if source.is_floating_point() and not _holds(dtype, source.dtype):
        call.trace.computes = True
        return shadows.defer(result, lambda: _narrowed(shadows.ball(source)), settled=shadows.is_settled(source))
    if dtype is source.dtype or not dtype.is_floating_point:
        ball = None if call.is_exact else shadows.ball(source)
        if ball is not None:
            shadows.attach(result, ball if dtype is source.dtype else Ball(result.clone(), ball.error))
    elif source.is_floating_point():
        call.trace.widened.add(source.dtype)
        if not call.is_exact:
            shadows.attach(result, call.read(source))
    else:
        ball = shadows.ball(source)
        ball = Ball(ball.value.double(), ball.error, settled=ball.error is None)
        ball.pending = not call.holds_integers(ball.peak)
        if ball.pending or ball.error is not None:
            shadows.attach(result, ball)
    return result


def _holds(wide: torch.dtype, narrow: torch.dtype) -> bool:
    return format_of(wide).unit <= format_of(narrow).unit and format_of(wide).largest >= format_of(narrow).largest


def _narrowed(ball: Ball) -> Ball:
    return Ball(ball.value, ball.error, pending=True)


def _float_to_integer(call: Call, source: Tensor, native: Tensor) -> Any:
    call.trace.computes = True
    if native.dtype is torch.bool:
        with call.spelling_out():
            return source != 0

    def decide() -> Ball:
        whole = steps.step(call, call.read_to_round(source), torch.trunc)
        limits = torch.iinfo(native.dtype)
        reach = 0.0 if whole.error is None else whole.error
        # Out of range and for NaN the cast is undefined: CPUs wrap, and devices saturate.
        undefined = ~((whole.value - reach >= float(limits.min)) & (whole.value + reach < float(limits.max + 1)))
        error = total(whole.error, unknown_where(undefined)) if anywhere(undefined) else whole.error
        return Ball(whole.value.to(native.dtype), error)

    return call.trace.decide(decide)


def _item(call: Call) -> Any:
    number = call.native()
    if isinstance(number, float) and not call.is_exact:
        ball = call.read(call.args[0])
        if ball.error is not None:
            call.trace.escaped[number] = float(ball.error) + abs(float(ball.value) - number)
    return number


RULES: dict[str, Rule] = {"_to_copy": _cast, "_local_scalar_dense": _item}
