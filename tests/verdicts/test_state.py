"""A launcher that keeps state: the blame holds, and the reproducer has the earlier call that it needs."""

import subprocess
import sys

import pytest
from verdict_support import Project, kernel, negate

STATE = """
_by_length, _longest, _winner = {}, [0], {}

def cached(x):
    return launch_keyed(_by_length.setdefault(len(x), x.clone()))

def after_a_longer(x):
    _longest[0] = max(_longest[0], len(x))
    return launch_longer(x) + (len(x) < _longest[0])

@target(reference=lambda x: -x, inputs=dict(x=Tensor("20", low=1, high=2)))
def remembers_its_winner(x):
    out = x.clone()
    if _winner:
        _tuned.fn[(1,)](x, out, len(x), **_winner)
    else:
        _tuned[(1,)](x, out, len(x))
        _winner.update(BLOCK=16)
    return -x
"""
TUNER = "@triton.autotune([triton.Config(dict(BLOCK=16)), triton.Config(dict(BLOCK=32))], key=[])"


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("state"))
    stateful = negate("keyed", result="cached(x)", sizes="2, 3"), negate("longer", result="after_a_longer(x)")
    hidden = negate("hidden_by_trials", tuner=TUNER, grid="(1,)", block="", sizes="2, 32")
    project.write(STATE, kernel("tuned", tuner=TUNER, loaded="99"), hidden, *stateful)
    return project, project.run("--shrink-time", 8, cases=12)


def test_the_blame_is_the_kernels(story):
    found = {each["target"]: (each["kind"], each["blame"], each["needs"]) for each in story[1].json["findings"]}
    assert len(story[1].json["findings"]) == 4 and found == {
        "hidden_by_trials": ("mismatch", "kernel", ["long"]),
        "keyed": ("mismatch", "kernel", ["an earlier call"]),
        "longer": ("mismatch", "kernel", ["an earlier call"]),
        "remembers_its_winner": ("out-of-bounds", "kernel", []),
    }


def test_the_earlier_call_is_shown_saved_replayed_and_exported(story):
    project, run = story
    identifier = run.only("longer")["id"]
    shown = project.call("show", identifier, "--json").json
    assert [each["N"] > shown["inputs"]["N"] for each in shown["earlier"]] == [True]
    assert "earlier call 1" in project.call("show", identifier).out
    project.call("export", run.only("keyed")["id"], "--output", "test_bug.py")
    project.call("export", run.only("hidden_by_trials")["id"], "--output", "test_tuned.py")
    command = [sys.executable, "-m", "pytest", "--npu-emulator", "-q", "test_bug.py", "test_tuned.py"]
    exported = subprocess.run(command, cwd=project.root, capture_output=True, text=True, timeout=600)
    assert "2 failed" in exported.stdout and exported.stdout.count(" AssertionError: result[") >= 2, exported.stdout
    project.call("save", "saved", identifier)
    project.corpus = project.root / "other.db"
    project.call("load", "saved")
    assert project.call("replay", identifier).code == 1


def test_a_decision_about_the_state_does_not_cover_a_bug_in_the_first_call(story):
    project = Project(story[0].root / "edited")
    for result, phase in (("launch_keyed", "known"), ("(lambda x: launch_keyed(x) + 1)", "new")):
        project.write(
            STATE.partition("def after")[0].replace("launch_keyed", result),
            negate("keyed", result="cached(x)", sizes="2, 3"),
        )
        run = project.run("--shrink-time", 1, cases=12)
        if phase == "known":
            project.call("triage", run.only("keyed")["id"], "confirmed")
            assert project.run(cases=12).code == 0
    assert run.code == 1 and [each["needs"] for each in run.findings("keyed") if each["status"] == "new"] == [[]]
