"""Estimates for what no rule can see into: unknown ops, complex numbers, and tensors computed outside torch."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from fuzzer.oracle.ball import Ball, distance, total, unknown_part
from fuzzer.oracle.call import Call, Rule, tensors_in
from fuzzer.oracle.dither import undithered
from fuzzer.oracle.precision import format_of
from fuzzer.oracle.rules.functions import SPECIAL
from fuzzer.oracle.rules.moves import is_among

# An unknown op is run this many times on shaken operands, and allowed that many times the widest swing.
SHAKES = 4


def opaque(call: Call) -> Any:
    native = call.native()  # If the reference is wrong, this says how.
    if not any(tensor.is_floating_point() for tensor in call.tensors):
        return native
    if not any(part.is_complex() for part in tensors_in(native)):
        with suppress(RuntimeError):  # The op may refuse float64, or shaken operands.
            return _shaken(call)
    return _estimated(call, native)


def _shaken(call: Call) -> Any:
    balls = [call.trace.read(tensor) for tensor in call.tensors]
    result = call.apply(ball.value for ball in balls)
    values = [part for part in tensors_in(result) if part.is_floating_point()]
    if not values:
        return result
    unit = max(SPECIAL * call.precision.unit, call.precision.half_unit)
    if call.precision.half and call.trace.dither is not undithered:  # The roundings inside it cannot be imitated.
        unit = format_of(call.precision.half).unit
    swings = [torch.zeros_like(value) for value in values]
    generator = torch.Generator().manual_seed(0)
    for _ in range(SHAKES):
        shaken = call.apply(_shake(ball, unit, generator) for ball in balls)
        others = [part for part in tensors_in(shaken) if part.is_floating_point()]
        for place, (value, other) in enumerate(zip(values, others, strict=True)):
            if other.shape == value.shape:
                swings[place] = swings[place].maximum(distance(other, value))
    unknown = total(*(part.sum() for ball in balls if (part := unknown_part(ball.error)) is not None))
    bounded = {
        id(value): Ball(value, total(SHAKES * swing + unit * Ball(value).peak, unknown), pending=True)
        for value, swing in zip(values, swings, strict=True)
    }
    return bounded[id(result)] if isinstance(result, Tensor) else tuple(bounded.get(id(part), part) for part in result)


def _shake(ball: Ball, unit: float, generator: torch.Generator) -> Tensor:
    if not ball.value.is_floating_point():
        return ball.value
    signs = torch.randint(2, ball.value.shape, generator=generator) * 2 - 1
    reach = ball.size * unit
    return ball.value + signs * (reach if ball.error is None else reach + ball.error.nan_to_num(0.0, 0.0))


def complex_op(call: Call) -> Any:
    """Rotary embeddings are often written as a complex product, so that is followed. The rest is estimated."""
    if call.name in ("polar", "complex") or (call.name == "mul" and len(call.tensors) == 2):
        with call.spelling_out():
            left, right = call.args
            if call.name == "polar":
                left, right = left * right.cos(), left * right.sin()
            elif call.name == "mul":
                (a, b), (c, d) = (_parts(factor) for factor in call.args)
                left, right = a * c - b * d, a * d + b * c
            return torch.view_as_complex(torch.stack(torch.broadcast_tensors(left, right), -1))
    return _estimated(call, call.native())


def _parts(number: Tensor) -> tuple[Tensor, ...]:
    return (number.real, number.imag) if number.is_complex() else (number, torch.zeros_like(number))


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor) if tensor.is_complex() else tensor


def overwriting(call: Call, targets: list[Tensor]) -> Any:
    """For an op with no pure form, such as a fused optimiser's step."""
    shadows, relative = call.trace.shadows, _worst_relative_error(call)
    shadows.before_write()
    call.trace.computes = True
    result = call.native()
    for target in targets:
        shadows.write(target, _off_by(relative, target.clone(), call))
    _off_by(relative, [part for part in tensors_in(result) if not is_among(part, targets)], call)
    return result


def _estimated(call: Call, result: Any) -> Any:
    """The result is taken to be as accurate, against its largest element, as the least accurate operand."""
    return _off_by(_worst_relative_error(call), result, call)


def _worst_relative_error(call: Call) -> float:
    relative = SPECIAL * call.precision.unit
    for ball in (call.trace.read(_real(tensor)) for tensor in call.tensors):
        if ball.error is not None and ball.value.is_floating_point() and ball.peak:
            relative += float(ball.error.max()) / ball.peak
    return relative


def _off_by(relative: float, result: Any, call: Call) -> Any:
    for part in map(_real, tensors_in(result)):
        if part.is_floating_point():
            ball = call.trace.shadows.ball(part)
            call.trace.shadows.attach(part, Ball(ball.value, ball.value.new_tensor(relative * ball.peak), pending=True))
    return result


def _foreign(call: Call) -> Tensor:
    """A tensor made from Python or NumPy numbers: a table of constants, or perhaps a function computed there."""
    tensor: Tensor = call.args[0]
    if tensor.is_floating_point() and tensor.ndim and call.is_exact and tensor.is_contiguous():
        ball, precision = call.trace.shadows.ball(tensor), call.precision
        fills_storage = tensor.nbytes == tensor.untyped_storage().nbytes()
        if fills_storage and not torch.equal(ball.size, ball.size.round()):
            scale = ball.size + ball.peak if precision.lenient else ball.size
            error = scale * (0.0 if precision.sharp else SPECIAL * precision.unit)
            call.trace.shadows.attach(tensor, Ball(ball.value, error, pending=True))
    return tensor


RULES: dict[str, Rule] = {"lift_fresh": _foreign}
