"""Exact minima, for failures scripted as functions of a case."""

import numpy as np
import pytest
from commands import declare, draw

from fuzzer.cases.assembly import Rejected
from fuzzer.cases.case import Case, span
from fuzzer.cases.fitting import fit, outline
from fuzzer.cases.simplicity import simplicity
from fuzzer.engine.investigation.shrinker import Shrinker
from fuzzer.limits import Limits

MATRIX = "M=Int(1, 32), N=Int(1, 2000), T=Choice('float32', 'float16'), x=Tensor('M N', 'T', layout='any')"


def minima(inputs, fails, keywords="", wary=False):
    """What each of several failing cases shrinks to."""
    target = declare(inputs, keywords)

    def refit(case, edit):
        try:
            return fit(target, case, edit, Limits().case_bytes)
        except Rejected:
            return None

    def test(case):
        return bool(fails(**case.inputs))

    failing = [case for case in draw(target, 400) if case.elements < 20_000 and test(case)][:4]
    assert failing
    return [Shrinker(case, outline(target), refit, test, lambda: True, wary).shrink().inputs for case in failing]


@pytest.mark.parametrize("wary", [False, True])
def test_a_length_shrinks_to_its_threshold(wary):
    for case in minima(MATRIX, lambda N, **_: N > 512, wary=wary):
        assert (case["M"], case["N"], case["T"]) == (1, 513, "float32")
        assert case["x"].is_dense
        assert not case["x"].values.any()


def test_the_one_element_that_matters_is_kept_wherever_it_is():
    for case in minima(MATRIX, lambda x, **_: (x.values == -np.inf).any()):
        assert case["x"].values.tolist() == [[-np.inf]]


def test_a_value_shrinks_to_a_round_number():
    for case in minima("N=Int(1, 99), x=Tensor('N', 'int32')", lambda x, **_: x.values.max() < -128):
        assert case["x"].values.tolist() == [-200]


def test_a_layout_stays_only_as_far_as_it_is_the_cause():
    for case in minima(MATRIX, lambda x, M, N, **_: M > 1 and N > 1 and 0 < x.strides[0] < x.strides[1]):
        assert (case["x"].shape, case["x"].strides, case["x"].offset) == ((2, 2), (1, 2), 0)


def test_a_huge_stride_grows_as_its_axis_shrinks():
    for case in minima(MATRIX, lambda x, **_: span(x.shape, x.strides) > 2**31 > max(x.strides)):
        assert case["x"].values.size == 3
        assert max(case["x"].strides) == 2**30


def test_indices_follow_what_they_point_at():
    inputs = "N=Int(1, 500), x=Tensor('N', low=-9, high=9), index=Tensor('1', 'int64', low=0, high='N-1')"
    for case in minima(inputs, lambda x, index, **_: x.values[index.values[0]] < -1.5):
        assert (case["x"].values.tolist(), case["index"].values.tolist()) == ([-2], [0])


def test_sizes_tied_by_assume_shrink_together():
    for case in minima(
        "M=Int(1, 99), N=Int(1, 99), x=Tensor('M N')", lambda M, **_: M > 2, "assume=lambda M, N: M == N"
    ):
        assert case["x"].shape == (3, 3)


def test_a_smaller_tile_is_taken_when_it_needs_fewer_elements():
    for case in minima("N=Int(1, 999), B=Choice(256, 8), x=Tensor('N')", lambda N, B, **_: N > B):
        assert (case["N"], case["B"]) == (9, 8)


def test_batches_optional_tensors_floats_and_nested_layouts():
    inputs = "f=Float(-1e6, 1e6), L=Layouts(64), x=Tensor('*b 2'), y=Tensor('3', optional=True)"
    for case in minima(inputs, lambda f, b, **_: f > 30 and len(b) > 1):
        assert (case["f"], case["b"], case["y"], case["L"].size) == (50, (1, 1), None, 1)


def test_a_wary_shrinker_does_not_leap_to_another_bug():
    found = minima("N=Int(1, 2000), x=Tensor('N')", lambda N, **_: N > 512 or N == 1, wary=True)
    assert 513 in {case["N"] for case in found}


def test_the_corpus_finds_each_shrunk_case_simpler_too():
    """Here only the numbers shrink, and no tensor."""
    inputs = "shift=Int(0, 999), scale=Float(1, 99), x=Tensor('1', 'int8', low=0, high=0)"
    first = next(case for case in draw(declare(inputs)) if case.inputs["shift"] > 500)
    for shrunk in minima(inputs, lambda shift, **_: shift > 7):
        assert (shrunk["shift"], shrunk["scale"]) == (8, 1) and simplicity(Case(shrunk)) < simplicity(first)
