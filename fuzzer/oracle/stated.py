"""Tolerances that the target states: "exact", "vendor", or an rtol and an atol."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from fuzzer.dtypes import Array
from fuzzer.faults import Kind
from fuzzer.oracle.ball import widen
from fuzzer.oracle.comparison import Expectation, count_judged, describe, flat, round_to, wrong_places
from fuzzer.oracle.evaluation import evaluate, run_natively
from fuzzer.oracle.precision import Rigour
from fuzzer.oracle.structure import Pair
from fuzzer.oracle.verdict import Question, Tolerance, Verdict, Wrong

# Both rtol and atol, by the output's size in bytes, as `validate_cmp` in triton-ascend's tests has them.
VENDOR = {1: 1e-3, 2: 1e-3, 4: 1e-4, 8: 1e-4}


def judge_stated(question: Question) -> Verdict:
    """An element is right if it is that near to torch's own result, or else to the float64 one."""
    tolerance = question.tolerance
    items = run_natively(question)
    native = [item for item in items or () if isinstance(item, Pair)]
    missed = {pair.name: _wrong(pair.got, pair.expected, tolerance) for pair in native}
    if items is not None and len(native) == len(items) and not any(places.size for places in missed.values()):
        judged = sum(count_judged(stated_expectation(pair.got, pair.expected, tolerance)) for pair in native)
        return Verdict([], sum(pair.got.numel() for pair in native), judged)
    golden = evaluate(replace(question, unrounded=True), Rigour.PLAIN)
    faults, elements, judged = list(golden.faults), 0, 0
    by_output = {}
    for name, (got, exact) in golden.outputs.items():
        wrong = _wrong(got, exact.centre, tolerance)
        if name in missed:
            wrong = np.intersect1d(wrong, missed[name], assume_unique=True)
        expected = stated_expectation(got, exact.centre, tolerance)
        if wrong.size:
            faults.append(describe(Kind.MISMATCH, name, got, expected, wrong))
            by_output[name] = Wrong(got.shape, wrong)
        elements, judged = elements + got.numel(), judged + count_judged(expected)
    return Verdict(faults, elements, judged, by_output)


def stated_expectation(got: Tensor, expected: Tensor, tolerance: Tolerance) -> Expectation:
    if tolerance == "exact" or (tolerance == "vendor" and not got.is_floating_point()):
        return Expectation(expected)
    if isinstance(tolerance, str):
        rtol = atol = VENDOR[got.itemsize]
    else:
        rtol, atol = tolerance.get("rtol", 0.0), tolerance.get("atol", 0.0)
    return Expectation(expected, None, widen(expected).abs().nan_to_num_(0.0, 0.0).mul_(rtol).add_(atol))


def _wrong(got: Tensor, expected: Tensor, tolerance: Tolerance) -> Array:
    """As torch.testing.assert_close with NaNs equal. Only "exact" tells the zeros apart."""
    allowance = stated_expectation(got, expected, tolerance).allowance
    if not got.is_floating_point():
        return wrong_places(got, Expectation(expected, None, allowance))
    ours, value = (
        flat(got),
        flat(expected) if expected.dtype is got.dtype else round_to(flat(widen(expected)), got.dtype),
    )
    if allowance is None:
        right = (ours == value) & (np.signbit(ours) == np.signbit(value))
    else:
        right = (ours == value) | (np.abs(ours.astype(np.float64) - value) <= flat(allowance))
    return np.flatnonzero(~(right | (np.isnan(ours) & np.isnan(value))))
