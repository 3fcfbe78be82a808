"""Blame is that of the first stage at which a case fails."""

from dataclasses import replace

import pytest
from scripted import LONG, WRONG, failing_on, scripted

from fuzzer.backends import registry
from fuzzer.engine.common.messages import Outcome
from fuzzer.engine.investigation.blame import assign_blame
from fuzzer.errors import BackendUnavailable
from fuzzer.faults import Blame, Fault, Kind, Stage

REFUSED = Fault(Kind.COMPILE_ERROR, "refused: no", "the compiler refused the kernel")


def blame(backend, script, fault=WRONG, **more):
    found = assign_blame(scripted(backend, script, **more), LONG, fault)
    return found.blame, found.stage


@pytest.mark.parametrize(
    ("failing", "expected"),
    [
        (["interpreter"], ("kernel", "triton-ir")),
        (["emulator", "interpreter"], ("kernel", "triton-ir")),
        (["emulator"], ("compiler", "front-end")),
        (["npu", "emulator", "interpreter"], ("kernel", "triton-ir")),
        (["npu", "emulator"], ("compiler", "front-end")),
        (["npu"], ("device", "card")),
        (["cuda", "interpreter"], ("kernel", "triton-ir")),
        (["cuda", "emulator"], ("unknown", "card")),
    ],
)
def test_the_first_stage_that_fails_has_the_blame(failing, expected):
    assert blame(failing[0], failing_on(*failing)) == expected


def test_a_pass_on_another_front_end_does_not_put_the_blame_on_the_card():
    found = assign_blame(scripted("npu", failing_on("npu"), npu="3.2.2"), LONG, WRONG)
    assert (found.blame, found.stage) == ("unknown", None)
    assert "triton-ascend 3.2.0 in place of 3.2.2" in found.evidence


def test_a_stage_that_cannot_run_leaves_the_blame_unknown():
    def without_an_emulator(backend, case):
        if backend == "emulator":
            raise BackendUnavailable("no llvmlite")

    assert blame("npu", without_an_emulator) == ("unknown", None)
    assert blame("emulator", lambda backend, case: Outcome(skipped="unsupported: sort")) == ("unknown", None)


def test_an_error_near_its_allowance_is_not_put_on_the_compiler():
    slight = replace(WRONG, details={"got": 1.002, "expected": 1.0, "allowance": 0.001})
    assert blame("emulator", failing_on("emulator"), slight) == ("unknown", None)


@pytest.mark.parametrize(
    ("backend", "stated", "stage"),
    [("emulator", None, "front-end"), ("emulator", Stage.LATER_PASSES, "later-passes"), ("npu", None, None)],
)
def test_a_refusal_is_the_compilers(backend, stated, stage):
    assert blame(backend, failing_on(), replace(REFUSED, stage=stated)) == ("compiler", stage)


def test_a_cards_wrong_result_is_put_down_to_the_bad_access_behind_it():
    overrun = Fault(Kind.OUT_OF_BOUNDS, "kernel: read x", "read of x[9]")
    assert assign_blame(scripted("npu", failing_on("interpreter", fault=overrun)), LONG, WRONG).cause == overrun


def test_a_cards_failure_that_the_last_stage_shows_is_the_compilers():
    assert blame("npu", failing_on("npu"), last_stage=lambda case: WRONG) == ("compiler", "later-passes")


@pytest.mark.parametrize(
    ("front_end", "last_stage", "masked"),
    [
        ([WRONG] * 20, None, True),
        ([WRONG] * 20, WRONG, False),
        ([WRONG, None], None, False),
        ([], Outcome(skipped="no"), None),
    ],
)
def test_only_a_steady_failure_that_passes_at_the_last_stage_is_masked(front_end, last_stage, masked):
    answers = iter(front_end)
    runner = scripted(
        "emulator", lambda backend, case: backend == "emulator" and next(answers), lambda case: last_stage
    )
    assert assign_blame(runner, LONG, WRONG).masked is masked


def test_a_new_stage_is_a_row_and_an_executor(monkeypatch):
    later = registry.StageSpec(Stage.LATER_PASSES, "machine code", Blame.COMPILER, "in the machine code")
    *earlier, card = registry.NPU.stages
    monkeypatch.setitem(registry.BACKENDS, "npu", registry.NPU._replace(stages=(*earlier, later, card)))
    assert blame("npu", failing_on("npu", "machine code")) == ("compiler", "later-passes")
