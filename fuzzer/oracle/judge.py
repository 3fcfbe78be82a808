"""The verdict on one case. docs/oracle.md says how it is reached."""

import math
from dataclasses import replace

import numpy as np

from fuzzer.faults import Kind
from fuzzer.oracle.ball import largest
from fuzzer.oracle.call import tensors_in
from fuzzer.oracle.comparison import Expectation, Places, count_judged, describe, flat, still_wrong, wrong_places
from fuzzer.oracle.evaluation import Evaluation, evaluate, evaluate_firmly, run_natively, with_floats
from fuzzer.oracle.lost_digits import beyond_low_digits
from fuzzer.oracle.precision import Rigour
from fuzzer.oracle.stated import judge_stated
from fuzzer.oracle.structure import Pair
from fuzzer.oracle.verdict import Question, Verdict, Wrong


def judge(question: Question) -> Verdict:
    """Raises ReferenceFailed if the reference cannot run."""
    with np.errstate(all="ignore"):
        return _judge_derived(question) if question.tolerance in ("auto", "strict") else judge_stated(question)


def _judge_derived(question: Question) -> Verdict:
    first = evaluate_firmly(question)
    plain = None if first.trace.precision.sharp else first.outputs
    wrong = {name: places for name, output in first.outputs.items() if (places := wrong_places(*output)).size}
    if wrong:
        wrong = _unlike_torch(wrong, first)
    if wrong and first.trace.precision.half:
        # Watching for constants slows the reference, so only a failure pays for it.
        second = evaluate_firmly(replace(question, unrounded=True))
        if second.trace.has_constants:
            first, wrong = second, still_wrong(wrong, second.outputs)
    if first.trace.precision.sharp and (floats := {n: at for n, at in wrong.items() if first.is_inexact(n)}):
        # The sharp run was only for the ties. Around them, a kernel may still take steps of its own.
        relaxed = still_wrong(floats, first.again(Rigour.PLAIN).outputs)
        wrong = {name: places for name, places in wrong.items() if name not in floats} | relaxed
    runs = [first]
    if wrong and first.trace.computes and (flushed := _with_subnormals_flushed(first)):
        runs.append(evaluate_firmly(flushed))
        wrong = still_wrong(wrong, runs[-1].outputs)
    gross = wrong if question.tolerance == "strict" or not wrong else beyond_low_digits(wrong, runs)
    if not gross and (beyond := _beyond_a_pole(first)):
        first, wrong, gross = beyond[0], beyond[1], beyond[1]
    worst = {name: Wrong(first.outputs[name][0].shape, gross.get(name, places)) for name, places in wrong.items()}
    faults = [
        describe(Kind.MISMATCH if name in gross else Kind.IMPRECISE, name, *first.outputs[name], each.places)
        for name, each in worst.items()
    ]
    elements = sum(got.numel() for got, _ in first.outputs.values())
    judged = sum(count_judged(expected) for _, expected in first.outputs.values())
    return Verdict(first.faults + faults, elements, judged, worst, first.trace.has_steps, plain)


def _unlike_torch(wrong: Places, run: Evaluation) -> Places:
    """What the reference itself returns is never wrong, even where torch overflows or loses digits inside an op."""
    own = [item for item in run_natively(run.question, run.trace.widened) or () if isinstance(item, Pair)]
    return still_wrong(wrong, {pair.name: (pair.got, Expectation(pair.expected)) for pair in own})


def _beyond_a_pole(run: Evaluation) -> tuple[Evaluation, Places] | None:
    """Beside a pole, as for the logarithm of the float below 1, a rounding could give anything. But if the steps that
    lead there are exact, nothing excuses NaN or an infinity.
    """
    suspects: Places = {}
    for name, (got, expected) in run.outputs.items():
        if (
            got.is_floating_point()
            and expected.allowance is not None
            and not math.isfinite(largest(expected.allowance))
        ):
            ours, value = flat(got), flat(expected.centre)
            is_odd = ~np.isfinite(ours) & (ours != value) & ~np.isnan(value) & ~np.isfinite(flat(expected.allowance))
            suspects |= {name: np.flatnonzero(is_odd)} if is_odd.any() else {}
    if not suspects or run.trace.precision.sharp or run.question.blurred or _with_subnormals_flushed(run):
        return None
    sharp = evaluate(run.question, Rigour.SHARP)
    wrong = still_wrong({name: at for name, at in suspects.items() if name in sharp.outputs}, sharp.outputs)
    wrong = wrong and _unlike_torch(wrong, sharp)
    return (sharp, wrong) if wrong else None


def _with_subnormals_flushed(run: Evaluation) -> Question | None:
    """None if no input is subnormal."""
    least = run.trace.precision.format.underflow
    sizes = (np.abs(flat(each.detach())) for each in tensors_in(run.question.inputs()) if each.is_floating_point())
    if any(((size < least) & (size > 0)).any() for size in sizes):
        return with_floats(run.question, lambda values: values * ~(values.abs() < least))
    return None
