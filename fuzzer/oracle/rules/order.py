"""Maxima, clamps and sorts. Their values are monotonic and commute with rounding; their indices are decisions."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fuzzer.oracle.ball import Ball, distance, total, unknown_part, unknown_where
from fuzzer.oracle.call import Call, Rule, rules

_ELEMENTWISE = "maximum minimum fmax fmin clamp clamp_min clamp_max relu hardtanh"
_RANKINGS = "sort topk kthvalue median"


def _values(call: Call, native: Tensor, part: int | None = None) -> Tensor:
    """Gives the op's result, or that `part` of it, the spread between all operands at their least and greatest."""
    shadows = call.trace.shadows
    if call.is_exact:
        return native

    def evaluate(values: list[Tensor]) -> Tensor:
        result: Tensor = call.apply(values) if part is None else call.apply(values)[part]
        return result

    balls = [shadows.ball(tensor) if tensor.dtype is native.dtype else call.read(tensor) for tensor in call.tensors]
    result = Ball(evaluate([ball.value for ball in balls]), pending=any(ball.pending for ball in balls))
    result.settled = all(map(shadows.is_settled, call.tensors))
    if any(ball.error is not None for ball in balls):
        ends = [
            evaluate([ball.value.double() if ball.error is None else ball.value + sign * ball.error for ball in balls])
            for sign in (1, -1)
        ]
        result.error = torch.maximum(*(distance(end, result.value) for end in ends))
        unknown = total(*(unknown_part(ball.error) for ball in balls))
        if unknown is not None and call.name in _RANKINGS.split():
            unknown = unknown.sum(call["dim"], keepdim=native.ndim == unknown.ndim)
        elif unknown is not None and call.name not in _ELEMENTWISE.split():
            unknown = evaluate([unknown])
        result.error = total(result.error, unknown)
    shadows.attach(native, result)
    return native


def _extreme_index(call: Call, native: Tensor) -> Any:
    """Any element that may be the greatest is a right answer, except that exact ties go to the first."""
    if call.is_exact:
        return native

    def decide() -> Ball:
        ball, dim = call.trace.read(call.args[0]), call["dim"]
        value, error = -ball.value.double() if "min" in call.name else ball.value.double(), ball.error
        if error is None:
            return Ball(native.clone())
        if call.trace.blurred:  # Equal infinities tie too.
            value = value.nan_to_num(torch.nan)
        if dim is None or not value.ndim:
            value, error, dim = value.reshape(-1), error.reshape(-1), 0
        best = value.argmax(dim, keepdim=True)
        top, slack = value.gather(dim, best), error + error.gather(dim, best)
        rivals = ((top - value <= slack) & (slack > 0) & top.isfinite()) | ~slack.isfinite()
        places = torch.arange(value.shape[dim]).reshape(-1, *[1] * (value.ndim - 1 - dim % value.ndim))
        reach = ((places - best).abs_() * rivals).amax(dim, keepdim=True)
        doubt = call.trace.note_doubt(reach > 0, top)
        return Ball(best.reshape(native.shape), reach.reshape(native.shape).double() if doubt else None)

    return call.trace.decide(decide)


def _ranked_indices(call: Call, native: Tensor) -> Tensor:
    """An index is sure if no other element can trade places with it. Only a stable sort orders equal elements."""
    ordered_ties = bool(call["stable"]) or call.name in ("cummax", "cummin")
    if (call.is_exact and ordered_ties) or not call.args[0].ndim:
        return native
    chosen = native.clone()

    def ball() -> Ball:
        operand, dim = call.trace.read(call.args[0]), call["dim"]
        value, order = operand.value.double().nan_to_num(torch.inf, torch.inf, -torch.inf).movedim(dim, -1).sort()
        error = torch.zeros_like(value) if operand.error is None else operand.error.movedim(dim, -1).gather(-1, order)
        low, high = value - error, value + error
        reaches = torch.gt if ordered_ties else torch.ge
        doubt = (~error.isfinite()).any(-1, keepdim=True).expand(value.shape).clone()
        doubt[..., 1:] |= reaches(high.cummax(-1).values[..., :-1], low[..., 1:])
        doubt[..., :-1] |= reaches(high[..., :-1], low.flip(-1).cummin(-1).values.flip(-1)[..., 1:])
        if operand.error is not None and ordered_ties:
            call.trace.note_doubt(doubt, value)
        by_place = torch.empty_like(doubt).scatter_(-1, order, doubt).movedim(-1, dim)
        open_ranks = by_place.gather(dim, chosen if chosen.ndim == value.ndim else chosen.unsqueeze(dim))
        return Ball(chosen, unknown_where(open_ranks.reshape(chosen.shape)) if open_ranks.any() else None)

    return call.trace.shadows.defer(native, ball, settled=False)


def _pooled_indices(call: Call, native: Tensor) -> Any:
    """Which of a window's equal maxima gets the gradient is a kernel's choice."""
    ball = call.read(call.args[0]) if call.trace.blurred and native.numel() else None
    if ball is None or ball.error is None:
        return native
    axes = -3 if "3d" in call.name else -2
    value, error = ball.value.nan_to_num().flatten(axes), ball.error.flatten(axes)
    # Each winner at its least against the others at their greatest, and of two equal winners the later one ahead.
    signs = torch.ones_like(value).scatter_(-1, native.flatten(axes), -1.0)
    lead = (value.abs() + 2.0**-149) * torch.linspace(0, 2.0**-26, value.shape[-1], dtype=torch.float64)
    rivals = call.apply([(value + signs * error + lead).reshape(ball.value.shape)])[1]
    return Ball(native.clone(), unknown_where((rivals != native) | ~error.isfinite().all()))


def _indices(rule: Callable[[Call, Tensor], Any], call: Call, native: Tensor) -> Any:
    call.trace.has_indices = True
    return native if call.trace.sure_indices else rule(call, native)


def _order(call: Call) -> Any:
    call.trace.has_steps |= call.args[0].is_floating_point()
    native = call.native()
    if call.name in ("argmax", "argmin"):
        return _indices(_extreme_index, call, native)
    if isinstance(native, Tensor):
        return _values(call, native)
    values = _values(call, native[0], 0)
    if call.name == "aminmax":
        return values, _values(call, native[1], 1)
    if call.name in ("max", "min"):
        return values, _indices(_extreme_index, call, native[1])
    return values, _indices(_pooled_indices if "pool" in call.name else _ranked_indices, call, native[1])


RULES: dict[str, Rule] = rules(
    _order,
    f"""{_ELEMENTWISE} {_RANKINGS} max min amax amin aminmax argmax argmin cummax cummin max_pool2d_with_indices
    max_pool3d_with_indices adaptive_max_pool2d""",
)
