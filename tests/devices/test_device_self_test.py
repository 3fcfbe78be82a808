"""`npufuzz doctor` on the stand-in card."""

import os
import re

import pytest
from commands import ROOT, npufuzz
from device_harness import FAKE_CANN, FAKE_CARD, require

from fuzzer.engine.common.messages import Outcome
from fuzzer.faults import Fault, Kind
from fuzzer.selftest.steps import LAUNCH, Step, verdict


def test_a_broken_card_is_named_and_a_sound_one_takes_every_step(tmp_path):
    require("npu")
    (tmp_path / "broken0").touch()
    cards = {"ASCEND_RT_VISIBLE_DEVICES": "0,1", "FAKE_BROKEN": str(tmp_path / "broken")}
    env = os.environ | FAKE_CANN | cards | {"PYTHONPATH": os.pathsep.join(map(str, (FAKE_CARD, ROOT)))}
    done = npufuzz("doctor", "--provoke", env=env)
    steps = re.findall(r"^(\w+) +(npu:\d .+?)  ", done.out, re.MULTILINE)
    failed = [name for status, name in steps if status != "ok"]
    # The stand-in never asks the vendor's later passes, so it is a card that fails to refuse too large a tile.
    assert (done.code, len(steps), failed) == (2, 13, ["npu:0 launch", "npu:1 buffer limit"]), done.out
    to_send = done.out.partition("The self-test failed. Please send us")[2]
    for fact in ("device: Ascend910B3", "cann: 8.5.0", "ASCEND_RT_VISIBLE_DEVICES: 0,1", "error code is 507035"):
        assert fact in to_send


@pytest.mark.parametrize(
    ("expected", "outcome", "status"),
    [
        (Kind.LIMIT, Outcome([Fault(Kind.LIMIT, "", "")]), "ok"),
        (Kind.OUT_OF_BOUNDS, Outcome(), "problem"),
        (Kind.OUT_OF_BOUNDS, Outcome([Fault(Kind.CRASH, "", "an error with no name")]), "problem"),
        (None, Outcome(skipped="the worker was lost"), "problem"),
        (None, Outcome(skipped="unsupported: this chip saturates", is_unsupported=True), "warning"),
    ],
)
def test_a_step_passes_only_on_what_it_expects(expected, outcome, status):
    assert verdict(Step("", "", "", expected), [outcome])[0] == status


def test_a_card_that_cannot_launch_fails_whatever_the_reason():
    assert verdict(LAUNCH, [Outcome(skipped="unsupported: no room on the card", is_unsupported=True)])[0] == "problem"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--backend npu --no-self-test", "needs an Ascend card"),
        ("--backend cuda --no-self-test", "needs an NVIDIA GPU"),
        ("--backend npu", "needs an Ascend card"),
        ("--provoke --devices 0", "needs an Ascend card"),
        ("--backend emulator --devices 0", "uses none: leave it out"),
    ],
)
def test_a_card_that_is_not_there_is_a_problem_in_the_document(options, words):
    env = os.environ | {"ASCEND_RT_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": ""}
    done = npufuzz("doctor", "--json", *options.split(), env=env)
    last = done.json["checks"][-1]
    assert (done.code, last["name"], last["status"]) == (2, "back end", "problem")
    assert words in last["detail"] and done.err.startswith("error: ")
