"""Judges gradients only where they are defined. At a kink torch picks one slope, and a kernel may pick another.

So the reference runs a second time, with its inputs blurred: each stands for all the points close by. That leaves every
exact tie in doubt, and the doubt widens the allowance of just those gradients that jump there.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from torch import Tensor

from fuzzer.dtypes import Array
from fuzzer.faults import Fault, Kind
from fuzzer.oracle.comparison import Expectation, describe, flat
from fuzzer.oracle.evaluation import evaluate
from fuzzer.oracle.judge import judge
from fuzzer.oracle.precision import Rigour
from fuzzer.oracle.slopes import HUGE, has_extremes
from fuzzer.oracle.stated import stated_expectation
from fuzzer.oracle.verdict import Question, Verdict, Wrong

# A gradient jumps if the blur widens its allowance by more than this share of it, which no slope of a float32 explains.
JUMP = 2.0**-20


def judge_with_gradients(question: Question) -> Verdict:
    verdict = judge(question)
    accused = verdict.wrong.keys() & question.gradients.keys()
    if question.tolerance not in ("auto", "strict"):
        return _with_non_finite(_without_jumps(verdict, accused, question), accused, question) if accused else verdict
    # Without a fault, the second run is for an honest count of what is judged.
    if not (accused or verdict.has_steps or has_extremes(question.inputs())):
        return verdict
    second = judge(replace(question, blurred=True))
    seconds = {fault.details["output"]: fault for fault in second.faults}
    for name in accused:
        verdict = _amended(verdict, name, seconds.get(name), second.wrong.get(name))
    verdict = replace(verdict, judged=min(verdict.judged, second.judged))
    return _with_non_finite(verdict, question.gradients, question) if verdict.has_steps else verdict


def _with_non_finite(verdict: Verdict, names: Collection[str], question: Question) -> Verdict:
    """NaN or an infinity is no slope, so neither a jump nor a tie between finite gradients excuses one."""
    reported = {fault.details.get("output") for fault in verdict.faults if fault.kind is Kind.MISMATCH}
    got = {name: question.got.get(name) for name in names if name not in reported}
    suspects = {name: ~np.isfinite(flat(each)) for name, each in got.items() if isinstance(each, Tensor)}
    if not any(each.any() for each in suspects.values()):
        return verdict
    sure = judge(replace(question, tolerance="auto", blurred=True, sure_indices=True))
    for name in (str(fault.details.get("output")) for fault in sure.faults if fault.kind is Kind.MISMATCH):
        if name in suspects and (wrong := sure.wrong.get(name)) and suspects[name][wrong.places].any():
            places = wrong.places[suspects[name][wrong.places]]
            with np.errstate(all="ignore"):
                ours, expected = evaluate(question, Rigour.PLAIN).outputs[name]
                fault = describe(Kind.MISMATCH, name, ours, Expectation(expected.centre), places)
            faults = [*(each for each in verdict.faults if each.details.get("output") != name), fault]
            verdict = replace(verdict, faults=faults, wrong=verdict.wrong | {name: Wrong(wrong.shape, places)})
    return verdict


def _amended(verdict: Verdict, name: str, fault: Fault | None, wrong: Wrong | None) -> Verdict:
    """With a second verdict on one output in place of the first, unless that says the same."""
    old = next(each for each in verdict.faults if each.details["output"] == name)
    if fault and wrong and fault.kind is old.kind and wrong.places.size >= verdict.wrong[name].places.size:
        return verdict
    faults = list(filter(None, (fault if each is old else each for each in verdict.faults)))
    others = {output: each for output, each in verdict.wrong.items() if output != name}
    return replace(verdict, faults=faults, wrong=others | ({name: wrong} if wrong else {}))


def _without_jumps(verdict: Verdict, accused: Collection[str], question: Question) -> Verdict:
    """A stated tolerance knows no allowance to widen, so an element whose gradient jumps is left out."""
    with np.errstate(all="ignore"):
        runs = [evaluate(replace(question, blurred=each), Rigour.PLAIN).outputs for each in (False, True)]
        for name in accused:
            (got, sharp), (_, blurred) = (run[name] for run in runs)
            places = verdict.wrong[name].places
            narrow, wide = (_allowance(each, places) for each in (sharp, blurred))
            size = np.nan_to_num(np.abs(flat(sharp.centre, places), dtype=np.float64))
            left = places[wide <= 2 * narrow + JUMP * size + HUGE * np.finfo(np.float32).tiny]
            if left.size:
                fault = describe(
                    Kind.MISMATCH, name, got, stated_expectation(got, sharp.centre, question.tolerance), left
                )
                verdict = _amended(verdict, name, fault, Wrong(got.shape, left))
            else:
                verdict = _amended(verdict, name, None, None)
    return verdict


def _allowance(expected: Expectation, places: Array) -> Array | float:
    return 0.0 if expected.allowance is None else flat(expected.allowance, places)
