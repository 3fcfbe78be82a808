"""The checks that need no reference, and specs that are only a guess."""

import shutil
from pathlib import Path

import pytest
from commands import fuzz, npufuzz
from export_support import export, fixed, run_tests

EXPECTED = {
    "unwritten": ("uninitialized", "kernel", "triton-ir", "result"),
    "layout": ("mismatch", "kernel", "triton-ir", "between layouts: result: values"),
    "config": ("mismatch", "kernel", "triton-ir", "between configs: result: values"),
    "backward": ("uninitialized", "kernel", "triton-ir", "x.grad"),
    "front_end": ("mismatch", "compiler", "front-end", "between stages: result: values"),
    "later_passes": ("mismatch", "compiler", "later-passes", "last stage: between stages: result: values"),
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return Path(shutil.copy(Path(__file__).with_name("subjects") / "unreferenced.py", tmp_path_factory.mktemp("own")))


@pytest.fixture(scope="module")
def done(file):
    return fuzz(file, file.with_name("corpus.db"), cases=60)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_bug_is_found_and_blamed_with_no_reference(done, name):
    finding = done.only(name)
    assert tuple(finding[key] for key in ("kind", "blame", "stage", "signature")) == EXPECTED[name]


def test_another_order_of_roundings_is_no_finding_and_the_run_says_that_there_was_no_reference(done):
    assert done.code == 1
    assert not done.findings("right")
    assert done.target("right")["cases"] == 60
    assert [each["name"] for each in done.json["targets"] if each["has_reference"]] == ["guessed"]


def test_with_seen_calls_a_refusal_is_no_finding_and_a_finding_names_the_nearest_call(done):
    finding = done.only("guessed")
    assert finding["kind"] == "mismatch"
    assert "differs from the nearest recorded call in N=102 (there 64)" in finding["conditions"]


def test_the_findings_replay_and_their_exports_fail_until_they_are_fixed(done, file):
    corpus, folder = file.with_name("corpus.db"), file.with_name("exports")
    replayed = npufuzz("replay", "--corpus", corpus, "--json").json["findings"]
    assert [each["reproduced"] for each in replayed] == [True] * (len(EXPECTED) + 1)
    folder.mkdir()
    own = [name for name, (_, blame, *_) in EXPECTED.items() if blame == "kernel"]
    for name in EXPECTED:
        text = export(done.only(name)["id"], corpus, folder / f"test_{name}.py")
        if name in own:
            (folder / f"test_{name}_fixed.py").write_text(fixed(text))
    said = run_tests(folder, "--npu-emulator", "--npu-cann=9.1")
    assert len(said) == len(EXPECTED) + len(own)
    assert {name for name, failure in said.items() if failure} == {f"test_{name}" for name in EXPECTED}
