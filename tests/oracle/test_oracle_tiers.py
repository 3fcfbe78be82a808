"""The first tier passes only what the full rules pass."""

import math

import pytest
import torch
from careless_gallery import CARELESS
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle_gallery import GALLERY
from oracle_support import FLOATS, Values, question

from fuzzer.oracle.judge import judge
from fuzzer.oracle.tiers import pass_at_once
from fuzzer.oracle.ulp import worst_ulp
from fuzzer.oracle.verdict import Verdict

ENTRIES = [*GALLERY.values(), *CARELESS.values()]


def with_one_changed(change):
    def changed(result, place):
        flat = result.flatten().clone()
        flat[place % len(flat)] = change(flat[place % len(flat)])
        return flat.view(result.shape)

    return changed


def next_value(x):
    return x.nextafter(torch.full_like(x, math.inf)) if x.is_floating_point() else x ^ True


CHANGES = [
    with_one_changed(next_value),
    with_one_changed(torch.zeros_like),
    with_one_changed(lambda x: math.nan if x.is_floating_point() else ~x),
    lambda result, _: result.half() if result.is_floating_point() else result.int(),
    lambda result, _: result.double(),
    lambda result, _: result[None],
    lambda result, _: [result],
]


@settings(max_examples=250)
@given(st.sampled_from(ENTRIES), st.integers(0, 10**6), st.sampled_from(CHANGES), st.sampled_from(["auto", "strict"]))
def test_the_tiers_never_change_a_verdict(entry, seed, change, tolerance):
    inputs = entry.draw(Values(seed))
    own = entry.reference(*(x.clone() for x in inputs))
    changed = (*own[:-1], change(own[-1], seed)) if isinstance(own, tuple) else change(own, seed)
    for got in (own, changed, *(kernel(*(x.clone() for x in inputs)) for kernel in entry.kernels[:1])):
        asked = question(entry.reference, got, *inputs, tolerance=tolerance)
        first = pass_at_once(asked)
        assert first or got is not own
        if first:
            full = judge(asked)
            assert (full.faults, full.elements) == (first.faults, first.elements)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_float64_reference_is_met_by_its_rounding(dtype):
    x = torch.linspace(0.1, 3, 50).to(dtype)
    got = x.double().exp().to(dtype)
    assert pass_at_once(question(lambda x: x.double().exp(), got, x))
    assert not pass_at_once(question(lambda x: x.double().exp(), next_value(got), x))


def test_a_stated_tolerance_is_left_to_its_own_rule():
    x = torch.tensor([0.0])
    assert not pass_at_once(question(lambda x: x.double(), -x, x, tolerance="exact"))


@pytest.mark.parametrize("reference", [lambda x: x.softmax(0), lambda x: (x * 2).round() / 3])
def test_a_verdict_spares_the_measure_of_its_error_a_run(reference):
    x = torch.tensor([0.25, 0.75, 3.1])
    asked = question(reference, next_value(reference(x)), x)
    assert worst_ulp(asked, judge(asked)) == worst_ulp(asked, Verdict()) > 0
