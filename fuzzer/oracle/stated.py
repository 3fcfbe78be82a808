"""Tolerances that the target states: "exact", "vendor", or an rtol and an atol."""

from dataclasses import replace

import numpy as np
from torch import Tensor
from torch.utils._pytree import tree_leaves

from fuzzer.dtypes import Array
from fuzzer.faults import Kind
from fuzzer.oracle.ball import widen
from fuzzer.oracle.comparison import Expectation, Places, count_judged, describe, flat, round_to, wrong_places
from fuzzer.oracle.evaluation import evaluate, evaluate_firmly, run_natively
from fuzzer.oracle.precision import Rigour
from fuzzer.oracle.structure import Pair
from fuzzer.oracle.verdict import Question, Tolerance, Verdict, Wrong

# Both rtol and atol, by the output's size in bytes, as `validate_cmp` in triton-ascend's tests has them.
VENDOR = {1: 1e-3, 2: 1e-3, 4: 1e-4, 8: 1e-4}


def judge_stated(question: Question) -> Verdict:
    """An element is right if it is that near to torch's own result, or else to the float64 one."""
    items = run_natively(question)
    native = [item for item in items or () if isinstance(item, Pair)]
    missed = {pair.name: _wrong(pair.got, pair.expected, _tolerance(pair.got, question)) for pair in native}
    if items is not None and len(native) == len(items) and not any(places.size for places in missed.values()):
        expectations = (stated_expectation(pair.got, pair.expected, _tolerance(pair.got, question)) for pair in native)
        return Verdict([], sum(pair.got.numel() for pair in native), sum(map(count_judged, expectations)))
    golden = evaluate(replace(question, unrounded=True), Rigour.PLAIN)
    faults, elements, judged = list(golden.faults), 0, 0
    by_output, free = {}, _free_by_ties(golden.question) if golden.trace.has_indices else {}
    for name, (got, exact) in golden.outputs.items():
        tolerance = _tolerance(got, question)
        wrong = _wrong(got, exact.centre, tolerance)
        if name in missed:
            wrong = np.intersect1d(wrong, missed[name], assume_unique=True)
        expected = stated_expectation(got, exact.centre, tolerance)
        left = np.setdiff1d(wrong, free[name], assume_unique=True) if name in free else wrong
        if left.size:
            faults.append(describe(Kind.MISMATCH, name, got, expected, left))
            by_output[name] = Wrong(got.shape, left)
        elements += got.numel()
        judged += max(count_judged(expected) - (wrong.size - left.size), 0)
    return Verdict(faults, elements, judged, by_output)


def _tolerance(got: Tensor, question: Question) -> Tolerance:
    """An index or a count is exact, unless the tolerance is absolute and has no float to be meant for."""
    tolerance = question.tolerance
    if got.is_floating_point() or isinstance(tolerance, str):
        return tolerance
    leaves = tree_leaves(question.got)
    has_floats = any(
        each.is_floating_point() if isinstance(each, Tensor) else isinstance(each, float) for each in leaves
    )
    return "exact" if has_floats or tolerance.get("rtol") else tolerance


def _free_by_ties(question: Question) -> Places:
    """The elements that are right by another choice among equal values. Gradients have their own rule for that."""
    run = evaluate_firmly(question)
    sure = evaluate(replace(question, sure_indices=True), run.trace.precision.rigour).outputs
    free = {}
    for name, (got, expected) in run.outputs.items():
        if expected.allowance is not None and name in sure and name not in question.gradients:
            narrow = 0.0 if (allowance := sure[name][1].allowance) is None else flat(allowance)
            places = np.flatnonzero(~(flat(expected.allowance) <= narrow) & np.isfinite(narrow))  # NaN is unknown.
            free[name] = np.setdiff1d(places, wrong_places(got, expected, places), assume_unique=True)
    return free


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
