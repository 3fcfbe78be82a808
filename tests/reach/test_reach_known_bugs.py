"""Bugs that need a large case, a decision point, a sequence or samples are found, shrunk, replayed and exported."""

import re
import sys

import pytest
from commands import KNOWN_BUGS, ROOT, fuzz, npufuzz

sys.path.append(str(ROOT / "tests" / "export"))
from export_support import export, run_tests

# By file: the kind, the cases that it gets, and some of the reproducer's inputs.
BUGS = {
    "conv_state_sequence": ("mismatch", 30, {"D": 1}),
    "second_backward": ("mismatch", 24, {"N": 1}),
    "draft_always_accepted": ("mismatch", 12, {}),
    "dropout_backward_mask": ("mismatch", 6, {}),
    "grid_per_token": ("limit", 50, {"T": 65536, "D": 64}),
    "packed_last_token": ("out-of-bounds", 50, {"B": 1, "T": 2**18 + 1, "D": 8192}),
    "split_launch_sum": ("mismatch", 50, {"R": 32 * 65535 + 1, "D": 1}),
    "quantize_near_tie": ("mismatch", 600, {"N": 1}),
    "gumbel_closed_interval": ("mismatch", 1000, {"B": 1, "V": 1}),
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return tmp_path_factory.mktemp("reach") / "corpus.db"


@pytest.fixture(scope="module")
def found(corpus):
    runs = {
        name: fuzz(f"{KNOWN_BUGS}/reach/{name}.py::buggy", corpus, "--fail-fast", cases=BUGS[name][1]) for name in BUGS
    }
    return {
        name: npufuzz("show", run.only("buggy")["id"], "--corpus", corpus, "--json").json for name, run in runs.items()
    }


@pytest.mark.parametrize("name", BUGS)
def test_it_is_one_shrunk_finding_of_the_kernels(found, name):
    kind, _, inputs = BUGS[name]
    assert (found[name]["kind"], found[name]["blame"]) == (kind, "kernel")
    assert {key: found[name]["inputs"][key] for key in inputs} == inputs


def test_a_sequence_is_shown_step_by_step(found, corpus):
    finding = found["conv_state_sequence"]
    first, second = finding["steps"]
    assert first["T"] == second["T"] == 1 and first["source"] != first["own"]
    assert finding["summary"].startswith("step 2's result[0, 0] is ") and "needs 2 steps" in finding["conditions"]
    assert re.search(r"(?s)step 1 of 2:.*own = .*step 2 of 2:", npufuzz("show", finding["id"], "--corpus", corpus).out)


def test_a_large_reproducer_is_stored_as_one_period(found, corpus):
    x = found["split_launch_sum"]["inputs"]["dy"]
    assert (x["shape"], x["period"], x["values"]) == ([32 * 65535 + 1, 1], 1, [1.0])
    assert corpus.stat().st_size < 2**22


def test_each_replays(found, corpus):
    replayed = npufuzz("replay", "--corpus", corpus, "--json").json["findings"]
    assert {each["id"] for each in replayed if each["reproduced"]} == {each["id"] for each in found.values()}


def test_each_export_fails_until_its_kernel_is_fixed(found, corpus, tmp_path):
    for name, finding in found.items():
        text = export(finding["id"], corpus, tmp_path / f"test_{name}.py")
        fixed, count = re.subn(r"(def buggy\(.*\n.*)True", r"\1False", text)
        assert count == 1
        (tmp_path / f"test_{name}_fixed.py").write_text(fixed)
    said = run_tests(tmp_path, "--npu-emulator")
    assert {name: text for name, text in said.items() if name.endswith("_fixed") and text} == {}
    symptoms = {
        "grid_per_token": "65536",
        "packed_last_token": "out-of-bounds",
        "draft_always_accepted": "distribution",
    }
    for name in BUGS:
        assert symptoms.get(name, "expected") in said[f"test_{name}"]
