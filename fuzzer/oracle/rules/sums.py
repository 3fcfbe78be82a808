"""Sums, scans, products of matrices and atomic updates, in any order that a kernel may choose."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzer.oracle.ball import UNKNOWN, Ball, anywhere, by_numpy, fits, largest, total, unknown_where
from fuzzer.oracle.call import Call, Rule, rules
from fuzzer.oracle.precision import HALVES, LENIENCE, Format, Precision, format_of
from fuzzer.oracle.rules import arithmetic, moves

# Roundings of terms with mixed signs wander like a random walk. This many times the root of their number covers it,
# and also the drift of separate lanes that each see one sign.
WANDER = 6
_LEAST_NORMAL_HALF = torch.finfo(torch.float16).tiny


def _summation_error(result: Ball, mass: Tensor, count: int, precision: Precision) -> Tensor:
    """For `count` terms whose magnitudes add up to `mass`.

    Adding equal terms one by one rounds the same way each time, which comes to at most count / 2 roundings of the
    result. The worst case for any terms in any order is `count` roundings of the mass.
    """
    unit = precision.format.unit
    if precision.lenient:
        return mass * ((count + 2 * LENIENCE) * unit)
    if count <= WANDER**2:
        return mass * (count * unit)
    return by_numpy(lambda mass: mass * (WANDER * math.sqrt(count) * unit) + result.sizes * (count / 2 * unit), mass)


def _finish(result: Ball, error: Tensor, carried: Tensor | None, mass: Tensor, into: Format) -> Ball:
    """Whether a partial sum overflows depends on the order, though a NaN stays NaN in all of them."""
    if not largest(mass) < into.largest:
        error = error + unknown_where((mass >= into.largest) & ~result.value.isnan())
    result.error, result.pending = total(error, carried), True
    return result


def _quantum(ball: Ball) -> float:
    """The largest power of two of which all finite values are multiples, or 0 if they span more than 52 bits."""
    if not ball.peak:
        return math.inf
    step = math.ldexp(1.0, math.frexp(ball.peak)[1] - 52)
    scaled = ball.sizes / step
    whole = scaled.astype(np.int64)
    if np.count_nonzero(whole != scaled):
        return 0.0
    bits = int(np.bitwise_or.reduce(whole, axis=None))
    return step * (bits & -bits)


def _never_rounds(call: Call, factors: list[tuple[Tensor, Ball]], result: Ball, mass: Tensor, into: Format) -> bool:
    """Whether all terms lie on one grid that holds their whole mass: then every order gives the exact sum."""
    shadows, precision = call.trace.shadows, call.precision
    for tensor, ball in factors:
        sure = (
            not anywhere(ball.doubtful()) if precision.sharp else shadows.is_settled(tensor) and not precision.lenient
        )
        if not (sure or ball.error is None):
            return False
    step = max(largest(mass) * into.unit, precision.format.underflow)
    if not step < into.largest * into.unit or not mass.numel():
        return False
    sample = float(result.sizes.flat[0])
    if sample % math.ldexp(0.5, math.frexp(step)[1]):  # A quick test that most data fails.
        return False
    if not math.prod(_quantum(ball) for _, ball in factors) >= step:
        return False
    halves = [(tensor, ball) for tensor, ball in factors if ball.error is not None and tensor.dtype.itemsize < 4]
    return not any(anywhere(~fits(ball.size, tensor.dtype)) for tensor, ball in halves)


def _exact(result: Ball, call: Call) -> Ball:
    """A kernel may scale the terms where the reference scales the sum, so the error stays for what comes after."""
    result.settled = call.trace.exact_sums = True
    if call.precision.sharp:
        result.error = None
    return result


def _sum_like(call: Call, add_up: Callable[[Tensor], Tensor], count: int) -> Ball:
    terms, precision = call.read(call.args[0]), call.precision
    # log_softmax's backward pass sums the upstream gradient. For a cross entropy that is one term, and no sum.
    if terms.error is not None and "_log_softmax_backward_data" not in call.trace.decomposing and precision.term_format:
        terms = terms.rounded(precision.term_format)
    result, mass = Ball(add_up(terms.value)), add_up(terms.size)
    error = _summation_error(result, mass, count, precision)
    if call.name == "cumsum" and precision.lenient and count:  # As the total less a sum from the other end.
        error += mass.amax(call["dim"], keepdim=True) * (math.sqrt(count) * precision.unit)
    _finish(result, error, None if terms.error is None else add_up(terms.error), mass, precision.format)
    exact = _never_rounds(call, [(call.args[0], terms)], result, mass, precision.format)
    return _exact(result, call) if exact else result


def reduced_count(tensor: Tensor, dims: Any) -> int:
    if isinstance(dims, int):
        dims = [dims]
    return math.prod(tensor.shape[dim] for dim in dims) if dims and tensor.ndim else tensor.numel()


def _sum(call: Call) -> Any:
    if not call.dtype.is_floating_point:
        with call.spelling_out():
            return call.op(call.args[0].to(call.dtype), *call.args[1:], **call.kwargs)
    return _sum_like(call, lambda terms: call.apply([terms]), reduced_count(call.args[0], call["dim"]))


def _mean(call: Call) -> Ball:
    count = reduced_count(call.args[0], call["dim"])
    summed = _sum_like(call, lambda terms: terms.sum(call["dim"], keepdim=bool(call["keepdim"])), count)
    if summed.error is not None:  # Each term may be divided first, and underflow.
        summed.error = summed.error + count * count * call.precision.format.underflow * (summed.error > 0)
    summed.value = call.trace.dither(summed.value)
    return arithmetic.divide(summed, Ball(torch.tensor(count, dtype=torch.float64)), call.precision)


def _factor(call: Call, tensor: Tensor) -> Ball:
    """Matrix units take half precision, so a kernel for half inputs rounds to it whatever it has computed."""
    ball, half = call.read(tensor), call.precision.half
    if tensor.dtype not in HALVES and (coarse := call.precision.term_format):
        return ball.rounded(coarse)
    if half is None or tensor.dtype in HALVES or (ball.error is None and not call.precision.half_unit):
        return ball
    into = format_of(half)._replace(largest=call.precision.format.largest)
    return ball.rounded(into, half if call.precision.sharp else None)


def _as_aligned(sizes: Tensor, precision: Precision) -> Tensor:
    """Matrix units line products up by their exponents and cut off the rest, without normalising subnormals first."""
    if precision.half is not torch.float16:
        return sizes
    return by_numpy(lambda size: np.where(size > 0, np.maximum(size, _LEAST_NORMAL_HALF), size), sizes)


def _sum_of_products(
    call: Call,
    left: Ball,
    right: Ball,
    multiply: Callable[[Tensor, Tensor], Tensor],
    count: int,
    start: Ball | None = None,
) -> tuple[Ball, Tensor]:
    """A sum of `count` products, added onto `start`, and its mass."""
    precision = call.precision
    result = Ball(multiply(left.value, right.value))
    mass = multiply(_as_aligned(left.size, precision), _as_aligned(right.size, precision))
    carried = None
    if left.error is not None:
        carried = multiply(left.error, right.size if right.error is None else right.size + right.error)
    if right.error is not None:
        carried = total(carried, multiply(left.size, right.error))
    if carried is not None and (left.special or right.special):  # An infinity times what may be zero.
        carried = carried.masked_fill(result.value.isinf(), UNKNOWN)
    if start is not None:
        result, mass, carried = Ball(result.value + start.value), mass + start.size, total(carried, start.error)
    error = _summation_error(result, mass, count + 2, precision).add_(
        mass.clamp(max=count * precision.format.underflow)
    )
    return _finish(result, error, carried, mass, precision.format), mass


def _matmul(call: Call) -> Ball:
    first, second = call.tensors[-2:]
    if first.dtype is not second.dtype:
        raise TypeError("the factors' types differ")
    left, right = _factor(call, first), _factor(call, second)
    start = call.read(call.args[0]) if call["beta"] else None
    if call["alpha"] not in (None, 1):
        left = call.trace.stored(arithmetic.multiply(left, call.read(call["alpha"])), torch.float64)
    if start is not None and call["beta"] != 1:
        start = call.trace.stored(arithmetic.multiply(start, call.read(call["beta"])), torch.float64)
    result, mass = _sum_of_products(call, left, right, torch.matmul, first.shape[-1], start)
    plain = call["beta"] is None
    exact = plain and _never_rounds(call, [(first, left), (second, right)], result, mass, call.precision.format)
    return _exact(result, call) if exact else result


def _convolution(call: Call) -> Ball:
    image, weight, bias = call.args[:3]
    start = None
    if bias is not None:
        ball, shape = call.read(bias), (-1, *[1] * (image.ndim - 2))
        start = Ball(ball.value.reshape(shape), None if ball.error is None else ball.error.reshape(shape))
    count = weight.numel() // max(weight.shape[int(call["transposed"])], 1)

    def convolve(left: Tensor, right: Tensor) -> Any:
        return call.op(left, right, None, *call.args[3:])

    return _sum_of_products(call, _factor(call, image), _factor(call, weight), convolve, count, start)[0]


def _pool(call: Call) -> Ball:
    terms = call.read(call.args[0])
    result, mass = Ball(call.apply([terms.value])), call.apply([terms.size]).abs_()
    window = call["kernel_size"]
    count = (
        math.prod(window) ** (1 if len(window) > 1 else 2)
        if window
        else 4 * terms.value.numel() // max(mass.numel(), 1)
    )
    error = _summation_error(result, mass, count + arithmetic.DIVISION_ROUNDINGS, call.precision)
    carried = None if terms.error is None else call.apply([terms.error]).abs_()
    return _finish(result, error, carried, mass * count, call.precision.format)


def accumulates(call: Call) -> bool:
    """Whether an op that usually moves elements adds them instead."""
    return bool(call["accumulate"] or call["reduce"])


def _scatter(call: Call) -> Any:
    """Atomic updates come in any order, and each is rounded to the destination's type."""
    precision, choosing = call.precision, moves.selectors(call)
    if call.name == "bincount":
        choosing = [call.args[0]]
    if call["reduce"] not in (None, "add", "sum", "mean", "amax", "amin") or call["value"] is not None:
        raise ValueError("not a sum of tensors")
    if call["reduce"] in ("amax", "amin") and call.is_exact:
        return call.native()
    data = {id(tensor): call.read(tensor) for tensor in call.tensors if not moves.is_among(tensor, choosing)}

    def apply(part: Callable[[Ball], Tensor], **changes: Any) -> Any:
        return call.apply((part(data[id(t)]) if id(t) in data else t for t in call.tensors), **changes)

    result = Ball(apply(lambda ball: ball.value))
    adding = {"reduce": "sum"} if call["reduce"] in ("mean", "amax", "amin") else {}
    scaled = {"alpha": abs(call["alpha"])} if call["alpha"] else {}
    mass = apply(lambda ball: ball.size, **adding, **scaled)
    count = apply(lambda ball: (ball.size > 0).double(), **adding, **dict.fromkeys(scaled, 1))
    carried = moves.misplaced(call, mass)
    if any(ball.error is not None for ball in data.values()):
        errors = apply(
            lambda ball: torch.zeros_like(ball.value) if ball.error is None else ball.error, **adding, **scaled
        )
        carried = total(carried, errors)
    into = format_of(precision.held_in(call.dtype))
    unscaled = not adding and call["alpha"] in (None, 1) and not call["scale_grad_by_freq"]
    roundings = (count - 1).clamp_(min=0) if unscaled else count + arithmetic.DIVISION_ROUNDINGS
    error = roundings * (mass * max(into.unit, precision.unit)).add_(mass.clamp(max=into.underflow))
    _finish(result, error, carried, mass, into)
    if unscaled and carried is None:
        terms = Ball(torch.cat([ball.value.reshape(-1) for ball in data.values()]))
        if _never_rounds(call, [(call.args[0], terms)], result, mass, into):
            return _exact(result, call)
    return result


def _prod(call: Call) -> Ball:
    factors, precision = call.read(call.args[0]), call.precision
    result = Ball(call.apply([factors.value]), pending=True)
    error = result.size * (reduced_count(call.args[0], call["dim"]) * precision.unit)
    if factors.error is not None:
        error += call.apply([factors.size + factors.error]) - call.apply([factors.size])
    # In some order the large factors meet first and overflow, or the small ones and underflow.
    growth = call.apply([factors.size.clamp(min=1.0)])
    dwindling = call.apply([by_numpy(lambda size: np.where(size > 0, np.minimum(size, 1.0), 1.0), factors.size)])
    underflows = dwindling < precision.format.underflow
    error += torch.where(underflows, growth * precision.format.underflow, 0.0)
    unknown = (growth > precision.format.largest) | (underflows & result.value.isinf())
    result.error = error + unknown_where(
        unknown & ~call.apply([torch.where(factors.value.isnan(), torch.nan, 1.0)]).isnan()
    )
    return result


RULES: dict[str, Rule] = {
    **rules(_sum, "sum cumsum"),
    **rules(_matmul, "mm bmm mv dot vdot addmm addmv baddbmm"),
    **rules(_pool, "avg_pool2d avg_pool3d _adaptive_avg_pool2d"),
    **rules(
        _scatter,
        """index_add scatter_add scatter scatter_reduce index_put _index_put_impl _unsafe_index_put put bincount
        embedding_dense_backward""",
    ),
    **rules(_prod, "prod cumprod"),
    "mean": _mean,
    "convolution": _convolution,
}
