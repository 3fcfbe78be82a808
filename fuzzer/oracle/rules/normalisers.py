"""Softmax, variance, layer norm and attention.

Their steps share errors that mostly cancel, such as that of a row's maximum or mean. Bounding each as a whole is both
tighter and cheaper than following its steps.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fuzzer.dtypes import Array
from fuzzer.oracle.ball import UNKNOWN, Ball, by_numpy, largest, measure, total, unknown_part
from fuzzer.oracle.call import Call, Rule, rules
from fuzzer.oracle.precision import Precision, format_of
from fuzzer.oracle.rules.arithmetic import DIVISION_ROUNDINGS
from fuzzer.oracle.rules.functions import COMMON, LARGEST_EXPONENT, PER_EXPONENT
from fuzzer.oracle.rules.sums import WANDER, reduced_count

TILE = 1024  # A usual length for the tiles in which a kernel walks along a row.


def _positive_sum_error(count: int, precision: Precision) -> float:
    """Relative, for terms of one sign, and the few steps that follow the sum."""
    return (count if precision.lenient else count / 2 + WANDER) * precision.format.unit + COMMON * precision.unit


class _Exponentials(NamedTuple):
    logits: Ball
    top: Tensor
    shifted: Tensor  # The logits less their maximum.
    powers: Tensor
    total: Tensor
    row_error: Tensor | float  # Of the logarithm of `total`, which is also its relative error.


def _exponentials(call: Call) -> _Exponentials:
    logits, dims, precision = call.read(call.args[0]), call["dim"], call.precision
    top = logits.value.amax(dims, keepdim=True)
    if call.name == "logsumexp":
        top = top.nan_to_num(math.nan, 0.0, 0.0)
    dither = call.trace.dither
    shifted = dither(logits.value - top)
    powers = dither(by_numpy(np.exp, shifted))
    summed = dither(powers.sum(dims, keepdim=True))
    count = reduced_count(shifted, dims)
    # The exponents' own roundings, weighted by their share, come to no more than those of log(count).
    own = math.log(count + 1) * ((1 + PER_EXPONENT) * precision.unit + precision.half_unit) + 3 * precision.half_unit
    row_error: Tensor | float = _positive_sum_error(count, precision) + own
    if precision.lenient:  # As exp(x - logsumexp(x)), or with the logits scaled before the maximum is subtracted.
        row_error = row_error + Ball(top).size * precision.unit
    if logits.error is not None:
        raised = by_numpy(np.exp, shifted + logits.error).sum(dims, keepdim=True)
        carried = (raised / summed).log_().nan_to_num_(0.0, math.inf, 0.0).clamp_(min=0.0)
        carried = carried.minimum(logits.error.amax(dims, keepdim=True))
        row_error = row_error + carried
    return _Exponentials(logits, top, shifted, powers, summed, row_error)


def _softmax(call: Call) -> Any:
    if not call.args[0].numel():
        return call.native()
    logits, top, shifted, powers, summed, row_error = _exponentials(call)
    precision, dim = call.precision, call["dim"]
    shares = powers.div_(call.trace.dither(summed))  # As its reciprocal is rounded too.
    per_exponent = (1 + PER_EXPONENT) * precision.unit + precision.half_unit
    relative = shifted.clamp(min=-LARGEST_EXPONENT).mul_(-per_exponent).add_(row_error)
    if logits.error is None and not precision.lenient:
        error = relative.mul_(shares)
    else:
        exponent = relative if logits.error is None else relative.add_(logits.error)
        error = by_numpy(np.exp, exponent.add_(shifted)).div_(summed).sub_(shares).clamp_(0.0, 1.0)
        # Shares add up to 1, so one of them is as sure as all the others together.
        own = _positive_sum_error(shares.shape[dim] if shares.ndim else 1, precision) + 3 * precision.half_unit
        others = (error.sum(dim, keepdim=True) - error).add_(shares, alpha=own)
        if precision.lenient:
            others += shares * (Ball(top).size * precision.unit).clamp_(max=1.0)
        error = error.minimum(others)
        if precision.half_underflow:
            error += Ball(shares).size.clamp(max=precision.half_underflow)
    if not math.isfinite(largest(summed)):  # Rows that are NaN in any precision.
        error.masked_fill_(summed.isnan(), 0.0)
        if call.name == "_safe_softmax":
            shares.masked_fill_(top == -math.inf, 0.0)
    unknown = unknown_part(logits.error)
    return Ball(shares, error if unknown is None else error + unknown.sum(dim, keepdim=True), pending=True)


def _log_softmax(call: Call) -> Any:
    if not call.args[0].numel():
        return call.native()
    logits, _, shifted, _, summed, row_error = _exponentials(call)
    result = Ball(shifted.sub_(call.trace.dither(summed.log())), pending=True)
    own = result.size * (4 * call.precision.unit + call.precision.half_unit)
    result.error = total(own.add_(row_error), logits.error)
    return result


def _logsumexp(call: Call) -> Any:
    if not call.args[0].numel():
        return call.native()
    _, top, _, _, summed, row_error = _exponentials(call)
    value, error = top + call.trace.dither(summed.log()), Ball(top).size * (4 * call.precision.unit) + row_error
    shape = value.shape if call["keepdim"] else value.sum(call["dim"]).shape
    return Ball(value.reshape(shape), error.reshape(shape), pending=True)


class _Moments(NamedTuple):
    """In NumPy, since most of the steps are on one number a row."""

    operand: Ball
    mean: Array
    mean_error: Array
    centred: Array
    variance: Array  # The mean square of `centred`.
    variance_size: Array
    variance_error: Array


def _mean_roundings(call: Call, operand: Ball, mean_size: Array, deviation: Array, count: int) -> Array | float:
    """A row is summed by a tree, a tile at a time. One long chain loses more, and that is left to the lenient run."""
    if call.precision.lenient:
        return count + COMMON
    roundings = min(count, 2 + math.log2(count) / 2 + count / TILE)
    held = format_of(call.args[0].dtype)
    if (
        roundings <= DIVISION_ROUNDINGS
        or operand.error is not None
        or 2 * count * call.precision.format.unit > held.unit
    ):
        return roundings
    # Short floats that all lie within half of their mean add up exactly, so only the division rounds.
    close = deviation * (2 * math.sqrt(count)) <= mean_size
    return np.where(close, DIVISION_ROUNDINGS, roundings)


def _moments(call: Call, dims: Any) -> _Moments:
    operand, precision, dither = call.read(call.args[0]), call.precision, call.trace.dither
    (unit, underflow, limit), half_unit = precision.format, precision.half_unit
    count = reduced_count(operand.value, dims)

    def mean_square(terms: Tensor) -> Array:
        norm: Array = torch.linalg.vector_norm(terms, dim=dims, keepdim=True).numpy()
        return np.asarray(norm * norm / count)

    # torch does the sums: NumPy's lose more digits along any axis but the last.
    mean = dither(dither(operand.value.sum(dims, keepdim=True).numpy()) / count)
    centred = dither(np.asarray(operand.value.numpy() - mean))
    variance = dither(mean_square(torch.from_numpy(centred)))
    mean_size, size = measure(mean)[0], measure(variance)[0]
    deviation = np.sqrt(size)
    mass = mean_size + deviation  # At least the mean magnitude.
    offset = mass * (_mean_roundings(call, operand, mean_size, deviation, count) * unit + half_unit)
    offset += np.minimum(mass, count * underflow)
    if operand.error is not None:
        offset += np.sqrt(mean_square(operand.error))
    relative = _positive_sum_error(count, precision) + 3 * half_unit
    error = offset * (2 * deviation + offset) + size * relative + np.minimum(size, underflow)
    overflows = mass > limit / count
    error = np.where(overflows | (size + error > limit / count), UNKNOWN, error)
    return _Moments(operand, mean, np.where(overflows, UNKNOWN, offset), centred, variance, size, error)


def _variance(call: Call) -> Any:
    operand = call.args[0]
    dims = call["dim"] or list(range(operand.ndim))
    count = reduced_count(operand, dims)
    freedom = count - (1 if call["correction"] is None else call["correction"])
    if freedom <= 0 or not count:
        return call.native()
    moments = _moments(call, dims)
    value, error = moments.variance * (count / freedom), moments.variance_error * (count / freedom)
    if call.name.startswith("std"):
        size = measure(value)[0]
        value, error = np.sqrt(value), np.sqrt(size + error) - np.sqrt(np.maximum(size - error, 0.0))
    shape = np.shape(value if call["keepdim"] or not operand.ndim else value.squeeze(tuple(dims)))
    spread = Ball.of_arrays(value.reshape(shape), error.reshape(shape))
    if call.name.endswith("mean"):
        return spread, Ball.of_arrays(moments.mean.reshape(shape), moments.mean_error.reshape(shape))
    return spread


def _layer_norm(call: Call) -> Any:
    if not call.args[0].numel():
        return call.native()
    precision, eps, dither = call.precision, call["eps"], call.trace.dither
    dims = list(range(-len(call["normalized_shape"]), 0))
    operand, mean, mean_error, value, variance, size, doubt = _moments(call, dims)
    scale, middle = dither(1 / dither(np.sqrt(variance + eps))), (size + eps) ** -0.5
    most, least = (np.maximum(size - doubt, 0.0) + eps) ** -0.5, (size + doubt + eps) ** -0.5
    relative = np.maximum(most - middle, middle - least) / middle + (COMMON * precision.unit + 4 * precision.half_unit)
    value *= scale
    value = dither(value)
    normal, peak, _ = measure(value)
    error = normal * relative
    error += mean_error * most
    if operand.error is not None:
        error += operand.error.numpy() * most
    if call["weight"] is not None:
        weight = call.read(call["weight"])
        gain = weight.value.numpy()
        if weight.special or peak * weight.peak >= precision.format.largest:
            sign_in_doubt = np.isinf(gain) & (normal <= error)
            error[sign_in_doubt | (normal * weight.sizes >= precision.format.largest)] = UNKNOWN
        if weight.error is None:
            error *= weight.sizes
        else:
            error = error * weight.sizes + (normal + error) * weight.error.numpy()
        value *= gain
    if call["bias"] is not None:
        bias = call.read(call["bias"])
        value = dither(value)
        value += bias.value.numpy()
        error += bias.sizes * (2 * precision.unit) + (0.0 if bias.error is None else bias.error.numpy())
    # The statistics stay in full precision, as a kernel would keep them for its backward pass.
    dtype = torch.promote_types(call.dtype, torch.float32)
    statistics = Ball.of_arrays(mean, mean_error), Ball.of_arrays(scale, relative * middle)
    return Ball.of_arrays(value, error), *(call.trace.shadows.publish(each, dtype) for each in statistics)


def _attention_weights(call: Call) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The widened query, key and value, with a key and value for each query head, and the logits and scale."""
    wide = torch.promote_types(call.dtype, torch.float32)
    query, key, value = (call[name].to(wide) for name in ("query", "key", "value"))
    key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], 1) for part in (key, value))
    scale = torch.tensor(query.shape[-1] ** -0.5 if call["scale"] is None else call["scale"], dtype=wide)
    logits = query @ key.mT * scale
    if call["is_causal"]:
        logits = logits.masked_fill(torch.ones(logits.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
    return query, key, value, logits if call["attn_mask"] is None else logits + call["attn_mask"], scale


def _attention(call: Call) -> Any:
    with call.spelling_out():
        _, _, value, logits, _ = _attention_weights(call)
        # The second result only serves the backward pass, which works from the inputs instead.
        return (torch._safe_softmax(logits, -1) @ value).to(call.dtype), logits.new_zeros(logits.shape[:-1])


def _attention_backward(call: Call) -> Any:
    with call.spelling_out():
        query, key, value, logits, scale = _attention_weights(call)
        weights, upstream = torch._safe_softmax(logits, -1), call["grad_out"].to(logits.dtype)
        through = (upstream * call["out"].to(logits.dtype)).sum(-1, keepdim=True)
        of_logits = weights * (upstream @ value.mT - through) * scale
        shared = [of_logits.mT @ query, weights.mT @ upstream]
        if key.shape != call["key"].shape:
            shared = [gradient.unflatten(1, (call["key"].shape[1], -1)).sum(2) for gradient in shared]
        return tuple(gradient.to(call["query"].dtype) for gradient in (of_logits @ key, *shared))


RULES: dict[str, Rule] = {
    **rules(_softmax, "_softmax _safe_softmax"),
    **rules(_variance, "var std var_mean std_mean"),
    "_log_softmax": _log_softmax,
    "logsumexp": _logsumexp,
    "native_layer_norm": _layer_norm,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _attention_backward,
}
