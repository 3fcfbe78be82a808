"""Runs the reference, and says what each output should be."""

import math
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from fuzzer.dtypes import Array
from fuzzer.errors import NpufuzzError
from fuzzer.faults import Fault
from fuzzer.oracle import slopes
from fuzzer.oracle.ball import Ball, widen
from fuzzer.oracle.call import Trace, tensors_in
from fuzzer.oracle.comparison import Expectation, flat
from fuzzer.oracle.precision import Precision, Rigour, format_of
from fuzzer.oracle.structure import Pair, pairs
from fuzzer.oracle.tracer import Tracer
from fuzzer.oracle.verdict import Outputs, Question, ReferenceFailed


@dataclass(frozen=True)
class Evaluation:
    trace: Trace
    faults: list[Fault]  # Of structure, shape and dtype.
    outputs: dict[str, tuple[torch.Tensor, Expectation]]  # By name: what the launcher gave, and what it should have.


def _run_reference(
    question: Question, inputs: dict[str, Any], under: AbstractContextManager[Any] | None = None
) -> Outputs:
    try:
        with under or nullcontext():
            return question.reference(inputs)
    except NpufuzzError:
        raise
    except Exception as error:
        raise ReferenceFailed(f"{type(error).__name__}: {error}") from error


def run_natively(question: Question, widened: Collection[torch.dtype] = ()) -> list[Pair | Fault] | None:
    """Against the reference just as torch runs it, or None if torch cannot."""
    try:
        return pairs(question.got, _run_reference(question, question.inputs()), widened)
    except ReferenceFailed:
        return None


def evaluate(question: Question, rigour: Rigour, decisions: Iterable[Ball] = (), *, flush: bool = False) -> Evaluation:
    """With `flush`, subnormal inputs are read as zero."""
    inputs = question.inputs()
    precision = Precision.of_launcher(tensor.dtype for tensor in tensors_in([inputs, question.got]))
    if flush:
        for tensor in tensors_in(inputs):
            if tensor.is_floating_point():
                kept = torch.as_tensor(~subnormal(tensor, precision))
                tensor.detach().copy_(widen(tensor.detach()) * kept)
    numbers = [number for number in inputs.values() if isinstance(number, float) and math.isfinite(number)]
    trace = Trace(
        replace(precision, rigour=rigour), numbers, earlier_decisions=iter(decisions), blurred=question.blurred
    )
    lost = slopes.blur(inputs, question, trace) if question.blurred else 0.0
    expected = _run_reference(question, inputs, Tracer(trace))
    for name in question.gradients:
        if isinstance(gradient := expected.get(name), torch.Tensor):
            expected[name] = slopes.opened(gradient, trace, lost)
    items = pairs(question.got, expected, trace.widened)
    outputs = {item.name: (item.got, _expectation(item, trace)) for item in items if isinstance(item, Pair)}
    return Evaluation(trace, [item for item in items if isinstance(item, Fault)], outputs)


def subnormal(tensor: torch.Tensor, precision: Precision) -> Array:
    size = np.abs(flat(tensor.detach()))
    return np.reshape((size < precision.format.underflow) & (size > 0), tensor.shape)


def _expectation(pair: Pair, trace: Trace) -> Expectation:
    precision, expected = trace.precision, pair.expected
    flushed_below = precision.format.underflow if trace.computes else 0.0
    if (number := pair.number) is not None and math.isfinite(number):
        # Python computed it in float64, and the launcher perhaps not.
        allowance = trace.escaped_error(number) + (not number.is_integer()) * abs(number) * precision.unit
        return Expectation(expected, None, expected.new_tensor(allowance), flushed_below)
    held_narrower = pair.got.is_floating_point() and expected.is_floating_point()
    held_narrower = held_narrower and format_of(precision.held_in(expected.dtype)).unit > format_of(pair.got.dtype).unit
    if trace.shadows.is_settled(expected) and not held_narrower:
        return Expectation(expected, flushed_below=flushed_below)
    ball = trace.read(expected) if held_narrower else trace.shadows.ball(expected)
    return Expectation(expected, ball.value, ball.error, flushed_below)
