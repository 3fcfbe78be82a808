"""A small error at the last stage gets the same finding, whichever case showed it first."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from fuzzer.cases.edits import Outline
from fuzzer.corpus import triaged
from fuzzer.engine.common.messages import Outcome
from fuzzer.engine.investigation.investigate import Conclusion, Identity
from fuzzer.engine.investigation.worst import clearest_near
from fuzzer.engine.run.known import KnownBugs
from fuzzer.faults import LAST_STAGE, Blame, Kind

# `tanh` at 0.02, where its error is under twice the allowance.
_, TANH = triaged.bundled_findings()["bb7fa1116712"]
NO_CHOICES = Outline({}, frozenset(), frozenset())


def concluded(kind, blame, stage="", masked=False):
    return Conclusion(
        Identity(kind, f"{stage}result: values", blame, frozenset()), TANH.case, TANH.fault, masked=masked
    )


@pytest.mark.parametrize(
    ("kind", "blame", "masked", "is_same"),
    [
        (Kind.IMPRECISE, Blame.UNKNOWN, False, True),
        (Kind.IMPRECISE, Blame.UNKNOWN, True, False),
        (Kind.MISMATCH, Blame.COMPILER, False, False),
    ],
)
def test_only_advice_counts_as_a_hit_of_an_unmasked_bug_of_the_front_ends(kind, blame, masked, is_same):
    known = KnownBugs(NO_CHOICES)
    known.add("earlier", concluded(Kind.MISMATCH, Blame.COMPILER, masked=masked))
    assert bool(known.stronger(concluded(kind, blame, LAST_STAGE))) is is_same


def test_an_error_near_its_allowance_gives_way_to_a_clear_one_of_the_same_bug():
    def size(case):
        return float(case.inputs["x"].values[0])

    def observe(case):
        details = dict(got=size(case) + 2e-8, expected=size(case), allowance=7e-7 * size(case))
        return replace(TANH.fault, details=details), Outcome()

    runner = SimpleNamespace(fit=lambda case, edit: replace(case, inputs={**case.inputs, **edit.inputs}))
    probe = SimpleNamespace(observe=observe, runner=runner)
    assert size(clearest_near(probe, TANH.case, lambda case: True)) < size(TANH.case) / 10
    assert clearest_near(probe, TANH.case, lambda case: False) is TANH.case
