"""Runs the reference, and says what each output should be."""

import math
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch

from fuzzer.cases.storage import as_integers
from fuzzer.errors import NpufuzzError
from fuzzer.faults import Fault
from fuzzer.oracle import slopes
from fuzzer.oracle.ball import Ball, widen
from fuzzer.oracle.call import Trace, tensors_in
from fuzzer.oracle.comparison import Expectation
from fuzzer.oracle.precision import Precision, Rigour, format_of
from fuzzer.oracle.rules.constants import ConstantTensors
from fuzzer.oracle.structure import Pair, pairs
from fuzzer.oracle.tracer import Tracer
from fuzzer.oracle.verdict import Outputs, Question, ReferenceFailed


@dataclass(frozen=True)
class Evaluation:
    question: Question
    trace: Trace
    faults: list[Fault]  # Of structure, shape and dtype.
    outputs: dict[str, tuple[torch.Tensor, Expectation]]  # By name: what the launcher gave, and what it should have.

    def again(self, rigour: Rigour) -> "Evaluation":
        """With the same decisions, so that a wider allowance does not excuse a wrong tie rule."""
        return evaluate(self.question, rigour, self.trace.decisions)

    def is_inexact(self, name: str) -> bool:
        got, expected = self.outputs[name]
        return got.is_floating_point() and (expected.allowance is not None or self.trace.exact_sums)


def _run_reference(question: Question, inputs: dict[str, Any], *modes: AbstractContextManager[Any]) -> Outputs:
    try:
        if not modes:
            return question.reference(inputs)
        with ExitStack() as stack:
            for mode in modes:
                stack.enter_context(mode)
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


def with_floats(question: Question, change: Callable[[torch.Tensor], torch.Tensor]) -> Question:
    """The same question about other values of the float inputs. `change` works in float64."""

    def inputs() -> dict[str, Any]:
        fresh = question.inputs()
        for tensor in tensors_in(fresh):
            if (
                tensor.is_floating_point()
            ):  # By way of NumPy, since torch does not write to a view that overlaps itself.
                changed = change(widen(tensor.detach())).to(tensor.dtype)
                as_integers(tensor.detach()).numpy()[...] = as_integers(changed).numpy()
        return fresh

    return replace(question, inputs=inputs)


def evaluate(question: Question, rigour: Rigour, decisions: Iterable[Ball] = (), **noise: Any) -> Evaluation:
    """`noise` is the trace's `dither` or `shake`."""
    inputs = question.inputs()
    precision = Precision.of_launcher(tensor.dtype for tensor in tensors_in([inputs, question.got]))
    numbers = [number for number in inputs.values() if isinstance(number, float) and math.isfinite(number)]
    precision = replace(precision, rigour=rigour)
    trace = Trace(precision, numbers, earlier_decisions=iter(decisions), blurred=question.blurred, **noise)
    trace.sure_indices = question.sure_indices
    lost = slopes.blur(inputs, question, trace) if question.blurred else 0.0
    constants = [ConstantTensors(trace, inputs)] if question.unrounded else []
    expected = _run_reference(question, inputs, Tracer(trace), *constants)
    for name in question.gradients:
        if isinstance(gradient := expected.get(name), torch.Tensor):
            expected[name] = slopes.opened(gradient, trace, lost)
    items = pairs(question.got, expected, trace.widened)
    outputs = {item.name: (item.got, _expectation(item, trace)) for item in items if isinstance(item, Pair)}
    return Evaluation(question, trace, [item for item in items if isinstance(item, Fault)], outputs)


def evaluate_firmly(question: Question) -> Evaluation:
    plain = evaluate(question, Rigour.PLAIN)
    return evaluate(question, Rigour.SHARP) if plain.trace.may_tie else plain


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
