"""Ops that only move elements. Errors move with them, and nothing is added."""

from typing import Any

import torch
from torch import Tensor

from fuzzer.oracle.ball import Ball, distance, total, unknown_part, unknown_where
from fuzzer.oracle.call import Call, Rule, rules, tensors_in

_SELECTORS = ("index", "indices", "mask", "condition", "repeats")


def selectors(call: Call) -> list[Tensor]:
    return tensors_in([call[name] for name in _SELECTORS])


def is_among(tensor: Tensor, tensors: list[Tensor]) -> bool:
    return any(tensor is other for other in tensors)


def _move(call: Call) -> Any:
    native = call.native()
    if call.is_exact:
        return native
    shadows, choosing = call.trace.shadows, selectors(call)
    is_data = [not is_among(tensor, choosing) for tensor in call.tensors]
    if call.name == "where":  # The condition may be passed as a branch too.
        is_data = [False, True, True]
    balls = [
        call.read(tensor)
        if data and native.is_floating_point() and tensor.dtype != native.dtype
        else shadows.ball(tensor)
        for tensor, data in zip(call.tensors, is_data, strict=True)
    ]
    result = _moved(call, balls, is_data)
    doubts = [ball for ball, data in zip(balls, is_data, strict=True) if not data and ball.error is not None]
    if doubts and call.name in ("where", "masked_fill"):
        flipped = [Ball(ball.value ^ ball.doubtful()) if ball is doubts[0] else ball for ball in balls]
        other = _moved(call, flipped, is_data)
        jump = total(distance(other.value, result.value), other.error)
        assert jump is not None
        result.error = jump if result.error is None else torch.maximum(result.error, jump)
    elif doubts:
        result.error = total(result.error, misplaced(call, native))
    if result.error is not None or result.pending:
        shadows.attach(native, result)
    return native


def _moved(call: Call, balls: list[Ball], is_data: list[bool]) -> Ball:
    data = [ball for ball, moves in zip(balls, is_data, strict=True) if moves]
    result = Ball(call.apply(ball.value for ball in balls), pending=any(ball.pending for ball in data))
    result.settled = (
        len(data) == 1 and data[0].settled and all(ball.error is None for ball in balls if ball is not data[0])
    )
    if any(ball.error is not None for ball in data):
        fill = {"value": 0.0} if isinstance(call["value"], int | float) else {}
        errors = [_error(ball) if moves else ball.value for ball, moves in zip(balls, is_data, strict=True)]
        result.error = call.apply(errors, **fill)
    return result


def _error(ball: Ball) -> Tensor:
    return torch.zeros(ball.value.shape, dtype=torch.float64) if ball.error is None else ball.error


def misplaced(call: Call, result: Tensor) -> Tensor | None:
    """Unknown wherever an index that is itself in doubt may have chosen the element."""
    choosing = selectors(call)
    balls = [call.trace.shadows.ball(tensor) for tensor in choosing if not call.trace.shadows.is_exact(tensor)]
    doubts = [ball.doubtful() for ball in balls if ball.error is not None]
    if not doubts:
        return None
    doubt = doubts[0]
    leading = call.name == "index" and len(call["indices"]) == 1 and choosing[0].dtype is not torch.bool
    if call.name == "embedding" or leading:
        doubt = doubt.reshape(*doubt.shape, *[1] * (result.ndim - doubt.ndim))
    elif call.name == "index_select" and result.ndim:
        doubt = doubt.reshape(-1, *[1] * (result.ndim - 1 - call["dim"] % result.ndim))
    elif call.name.startswith("scatter") and doubt.sum(call["dim"]).shape == result.sum(call["dim"]).shape:
        doubt = doubt.any(call["dim"], keepdim=True)
    elif call.name in ("gather", "take") or (call.name == "index" and all(d.shape == result.shape for d in doubts)):
        doubt = torch.stack(doubts).any(0)
    else:
        doubt = torch.stack([each.any() for each in doubts]).any()
    return unknown_where(doubt)


def _nan_to_num(call: Call) -> Any:
    """What replaces an infinity depends on the type, so it is taken from torch's own result."""
    native = call.native()
    if not call.is_exact:
        ball = call.trace.shadows.ball(call.args[0])
        value = torch.where(call.args[0].isfinite(), ball.value, native.to(ball.value.dtype))
        overflow = unknown_part(call.trace.read(call.args[0]).error)
        call.trace.shadows.attach(native, Ball(value, total(ball.error, overflow), ball.pending))
    return native


RULES: dict[str, Rule] = {
    **rules(
        _move,
        """clone cat stack where masked_fill masked_select masked_scatter fill zero flip roll rot90 repeat
        repeat_interleave tril triu diag_embed block_diag constant_pad_nd reflection_pad1d reflection_pad2d
        reflection_pad3d replication_pad1d replication_pad2d replication_pad3d gather take index _unsafe_index
        index_select embedding index_put _index_put_impl _unsafe_index_put index_copy index_fill scatter put
        slice_scatter select_scatter diagonal_scatter slice_backward select_backward diagonal_backward pixel_shuffle
        pixel_unshuffle channel_shuffle im2col upsample_nearest1d upsample_nearest2d upsample_nearest3d
        _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d""",
    ),
    "nan_to_num": _nan_to_num,
}
