"""One bug is one finding and two are two, whatever the seed."""

from pathlib import Path

import pytest
from commands import fuzz, npufuzz, write

SUBJECTS = Path(__file__).with_name("subjects")
CASES = 120


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return tmp_path_factory.mktemp("planted") / "corpus.db"


@pytest.fixture(scope="module")
def run(corpus):
    return fuzz(SUBJECTS / "planted.py", corpus, cases=CASES, full=["audits"])


@pytest.mark.parametrize(
    "name",
    [
        "correct",
        "in_place",
        "keeps_scratch_beside_its_output",
        "in_place_returning_nothing",
        "uses_scratch",
        "writes_through_an_alias",
        "skips_what_compare_drops",
    ],
)
def test_a_correct_target_is_clean_and_judged(run, name):
    assert run.findings(name) == []
    assert [run.target(name)[key] for key in ("cases", "judged", "error")] == [CASES, 1, None]


@pytest.mark.parametrize(
    ("name", "kind", "elements", "conditions"),
    [
        ("long_rows", "mismatch", 513, ["needs N > 512"]),
        ("drops_nan", "mismatch", 1, ["needs nan in x"]),
        ("wrong_in_half", "mismatch", 1, ["only float16"]),
        ("wrong_in_two_modes", "mismatch", 4, ["only mode='b' or 'c'"]),
        ("overwrites", "out-of-bounds", 1, []),
        ("writes_beside_its_scratch", "input-modified", 8, []),
        ("slips_in_a_dtype_that_ascend_lacks", "compile-error", 1, []),
        ("skips_last", "uninitialized", 1, []),
        ("allocates_in_old_ways", "uninitialized", 4, []),
    ],
)
def test_one_bug_is_one_shrunk_finding(run, name, kind, elements, conditions):
    finding = run.only(name)
    assert (finding["kind"], finding["blame"], finding["status"]) == (kind, "kernel", "new")
    assert (finding["elements"], finding["conditions"]) == (elements, conditions)
    assert 1 < finding["hits"] <= CASES


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("long_rows_and_nan", [("mismatch", 1), ("mismatch", 513)]),
        ("long_rows_and_values", [("mismatch", 1), ("mismatch", 513)]),
        ("overread_and_values", [("mismatch", 1), ("out-of-bounds", 1)]),
    ],
)
def test_two_bugs_are_two_findings(run, name, expected):
    assert sorted((finding["kind"], finding["elements"]) for finding in run.findings(name)) == expected


def test_an_unstable_formula_is_the_kernels_however_the_interpreter_rounds(run):
    assert [(each["kind"], each["blame"]) for each in run.findings("unstable")] == [("mismatch", "kernel")]


def test_a_fault_that_comes_and_goes_is_kept(run, corpus):
    findings = run.findings("wrong_every_third_call")
    assert [finding["kind"] for finding in findings] == ["mismatch"]
    assert npufuzz("replay", findings[0]["id"], "--corpus", corpus).code == 1


def test_ids_survive_another_seed_another_place_and_moved_lines(run, tmp_path):
    (tmp_path / "pyproject.toml").touch()
    label = run.target("correct")["file"]
    moved = write(tmp_path / label, (SUBJECTS / "planted.py").read_text(), header="# A new line.\n\n")
    # One for each thing that an ID can be made of.
    names = ["long_rows_and_nan", "overread_and_values", "wrong_in_half", "wrong_in_two_modes", "skips_last"]
    first, *others = (f"{moved}::{name}" for name in names)
    again = fuzz(first, tmp_path / "corpus.db", *others, cases=CASES, seed=2)
    for name in names:
        assert {each["id"] for each in again.findings(name)} == {each["id"] for each in run.findings(name)} != set()


def test_contracts(tmp_path):
    done = fuzz(SUBJECTS / "contracts.py", tmp_path / "corpus.db", cases=150)
    assert done.findings("keeps_it") == []
    assert {(finding["kind"], finding["blame"]) for finding in done.json["findings"]} == {("contract", "kernel")}
    assert "accepted a call that breaks rule 'cramped'" in done.only("lets_one_short_through")["summary"]
    assert "refused a call that breaks no rule" in done.only("refuses_an_exact_fit")["summary"]
    assert "had already changed out" in done.only("writes_before_refusing")["summary"]
