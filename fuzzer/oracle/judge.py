"""The verdict on one case. docs/oracle.md says how it is reached."""

import numpy as np
from torch import Tensor

from fuzzer.dtypes import Array
from fuzzer.faults import Kind
from fuzzer.oracle.ball import Ball, widen
from fuzzer.oracle.call import tensors_in
from fuzzer.oracle.comparison import Expectation, count_judged, describe, flat, wrong_places
from fuzzer.oracle.evaluation import Evaluation, evaluate, run_natively, subnormal
from fuzzer.oracle.precision import Rigour, format_of
from fuzzer.oracle.stated import judge_stated
from fuzzer.oracle.structure import Pair
from fuzzer.oracle.verdict import Question, Verdict, Wrong

# Extra roundings to half precision are only imprecise while they stay within this many of the largest value about.
HALF_ROUNDINGS = 4

Places = dict[str, Array]  # The wrong elements of each output that has any.


def judge(question: Question) -> Verdict:
    """Raises ReferenceFailed if the reference cannot run."""
    with np.errstate(all="ignore"):
        return _judge_derived(question) if question.tolerance in ("auto", "strict") else judge_stated(question)


def _judge_derived(question: Question) -> Verdict:
    first = _evaluate_firmly(question, flush=False)
    wrong = {name: places for name, output in first.outputs.items() if (places := wrong_places(*output)).size}
    if wrong:
        wrong = _unlike_torch(question, wrong, first)
    if first.trace.precision.sharp and (floats := {n: at for n, at in wrong.items() if _is_inexact(first, n)}):
        # The sharp run was only for the ties. Around them, a kernel may still take steps of its own.
        relaxed = _still_wrong(floats, evaluate(question, Rigour.PLAIN, first.trace.decisions).outputs)
        wrong = {name: places for name, places in wrong.items() if name not in floats} | relaxed
    runs = {False: first}
    if wrong and first.trace.computes and _has_subnormal_inputs(question, first):
        runs[True] = _evaluate_firmly(question, flush=True)
        wrong = _still_wrong(wrong, runs[True].outputs)
    gross = wrong if question.tolerance == "strict" else _beyond_lost_digits(question, wrong, runs)
    worst = {name: Wrong(first.outputs[name][0].shape, gross.get(name, places)) for name, places in wrong.items()}
    faults = [
        describe(Kind.MISMATCH if name in gross else Kind.IMPRECISE, name, *first.outputs[name], each.places)
        for name, each in worst.items()
    ]
    elements = sum(got.numel() for got, _ in first.outputs.values())
    judged = sum(count_judged(expected) for _, expected in first.outputs.values())
    return Verdict(first.faults + faults, elements, judged, worst, first.trace.has_steps)


def _evaluate_firmly(question: Question, *, flush: bool) -> Evaluation:
    plain = evaluate(question, Rigour.PLAIN, flush=flush)
    return evaluate(question, Rigour.SHARP, flush=flush) if plain.trace.may_tie else plain


def _unlike_torch(question: Question, wrong: Places, run: Evaluation) -> Places:
    """What the reference itself returns is never wrong, even where torch overflows or loses digits inside an op."""
    own = [item for item in run_natively(question, run.trace.widened) or () if isinstance(item, Pair)]
    return _still_wrong(wrong, {pair.name: (pair.got, Expectation(pair.expected)) for pair in own})


def _has_subnormal_inputs(question: Question, run: Evaluation) -> bool:
    floats = [tensor for tensor in tensors_in(question.inputs()) if tensor.is_floating_point()]
    return any(subnormal(tensor, run.trace.precision).any() for tensor in floats)


def _still_wrong(wrong: Places, outputs: dict[str, tuple[Tensor, Expectation]]) -> Places:
    left = {name: wrong_places(*outputs[name], places) if name in outputs else places for name, places in wrong.items()}
    return {name: places for name, places in left.items() if places.size}


def _beyond_lost_digits(question: Question, wrong: Places, runs: dict[bool, Evaluation]) -> Places:
    """The wrong elements that a careless but ordinary way of computing the same thing does not explain."""
    first = runs[False]

    def unexplained(places: Places, rigour: Rigour) -> Places:
        for flush, run in runs.items():
            if places:
                places = _still_wrong(places, evaluate(question, rigour, run.trace.decisions, flush=flush).outputs)
        return places

    inexact = {name: places for name, places in wrong.items() if _is_inexact(first, name)}
    gross = {name: places for name, places in wrong.items() if name not in inexact}
    half = first.trace.precision.half
    if half is None:
        return gross | unexplained(inexact, Rigour.LENIENT)
    gross |= unexplained(inexact, Rigour.LENIENT_HALF)
    limit = HALF_ROUNDINGS * format_of(half).unit
    large = {
        name: _far_off(question, first, name, places, limit) for name, places in inexact.items() if name not in gross
    }
    return gross | unexplained({name: places for name, places in large.items() if places.size}, Rigour.LENIENT)


def _is_inexact(run: Evaluation, name: str) -> bool:
    got, expected = run.outputs[name]
    return got.is_floating_point() and (expected.allowance is not None or run.trace.exact_sums)


def _far_off(question: Question, run: Evaluation, name: str, places: Array, share: float) -> Array:
    """Those of `places` that are off by more than a share of the largest input or result."""
    got, expected = run.outputs[name]
    floats = [tensor for tensor in tensors_in([question.inputs(), expected.centre]) if tensor.is_floating_point()]
    scale = max((Ball(widen(tensor.detach())).peak for tensor in floats), default=0.0)
    far: Array = places[~(np.abs(flat(got, places) - flat(expected.centre, places)) <= share * scale)]
    return far
