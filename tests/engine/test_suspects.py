"""A finding names the line to change, and tells how its wrong value came about."""

import json
import re
from pathlib import Path

import pytest
from commands import KNOWN_BUGS, fuzz, npufuzz, write

from fuzzer import bundled
from fuzzer.corpus import triaged
from fuzzer.faults import Kind

SUBJECTS = Path(__file__).with_name("subjects") / "suspected.py"
GUILTY = {
    marked[1]: number
    for number, line in enumerate(SUBJECTS.read_text().splitlines(), 1)
    if (marked := re.search(r"# Bug of (\w+)", line))
}
OF_THE_COMPILER = {"compiler/scalar_div_rn": "tt.precise_divf", "later/dot_ignores_other": "dot summed 16 products"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return tmp_path_factory.mktemp("suspects") / "corpus.db"


@pytest.fixture(scope="module")
def run(corpus):
    others = [KNOWN_BUGS / f"{name}.py" for name in OF_THE_COMPILER]
    return fuzz(SUBJECTS, corpus, *others, cases=30, full=["suspects"])


def shown(identifier, corpus):
    return npufuzz("show", identifier, "--corpus", corpus, "--json").json


def story(finding):
    return [f"{each['line']}: {each['what']}" for each in finding["trace"]]


@pytest.mark.parametrize("name", GUILTY)
def test_the_guilty_line_is_first(run, corpus, name):
    suspects = shown(run.findings(name)[0]["id"], corpus)["suspects"]
    assert (suspects[0]["file"], suspects[0]["line"]) == (str(SUBJECTS), GUILTY[name]), suspects
    assert len(suspects) <= 3 and all(each["why"].endswith(".") for each in suspects)


def test_the_trace_goes_from_the_fill_to_the_store(run, corpus):
    line, finding = GUILTY["wrong_fill"], shown(run.only("wrong_fill")["id"], corpus)
    assert story(finding)[1:] == [
        f"{line}: lanes 1..31 were masked and took other=0.0",
        f"{line + 1}: min picked lane 1, which held 0.0",
        f"{line + 2}: program 0 stored 0.0 to out[0]; expected 1.0",
    ]
    assert "other=inf in place of 0.0" in finding["suspects"][0]["why"]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("last_trip_only", "the sum of its results over the loop's trips"),
        ("wrong_constant", "0.73 in place of 0.37"),
        ("wrong_half", "offsets[0] + the slice's size"),
        ("misplaced_term", "is the first value that the reference does not compute"),
    ],
)
def test_the_reason_fits_the_bug(run, corpus, name, why):
    assert why in shown(run.findings(name)[0]["id"], corpus)["suspects"][0]["why"]


def test_the_trace_of_a_race_has_both_accesses(run, corpus):
    told = story(shown(run.findings("races")[0]["id"], corpus))
    assert [re.sub(r" = .*| \S+ to", "", each) for each in told[1:]] == [
        f"{GUILTY['races']}: program 0 stored out[0]",
        f"{GUILTY['races'] - 1}: program 1 read out[0]",
    ]


def test_the_suspects_of_a_triaged_finding_follow_their_lines(tmp_path):
    file, corpus = write(tmp_path / "ops.py", SUBJECTS.read_text(), header=""), tmp_path / "corpus.db"
    identifier = fuzz(f"{file}::wrong_fill", corpus, cases=5).only("wrong_fill")["id"]
    npufuzz("triage", identifier, "confirmed", "--corpus", corpus)
    write(file, SUBJECTS.read_text(), header="\n" * 3)
    fuzz(f"{file}::wrong_fill", corpus, cases=5)
    assert shown(identifier, corpus)["suspects"][0]["line"] == GUILTY["wrong_fill"] + 3


def test_the_trace_goes_through_slices_of_a_tile(run, corpus):
    told = "\n".join(story(shown(run.findings("wrong_half")[0]["id"], corpus)))
    assert re.search(
        r"(?s)extract_slice took lane (\d), which held (\S+).*insert_slice put \2 in lane \1.*stored \2", told
    )


def test_a_wrong_dtype_is_no_fault_of_the_kernels_arithmetic(run, corpus):
    (finding,) = (each for each in run.findings("wrong_dtype") if "dtype" in each["summary"])
    assert [each["line"] for each in shown(finding["id"], corpus)["suspects"]] == [GUILTY["wrong_dtype"]]


def test_the_trace_crosses_launches(run, corpus):
    told = "\n".join(story(shown(run.only("two_launches")["id"], corpus)))
    assert re.search(r"(?s)launched _less_one.*1.0 \+ 1.0 = 2.0.*launched _square.*= 4.0.*expected 0.0", told)


@pytest.mark.parametrize(("name", "why"), OF_THE_COMPILER.items())
def test_a_bug_of_the_compiler_has_the_line_of_its_op(run, corpus, name, why):
    (finding,) = (each for each in run.findings("valid") if each["file"].endswith(f"{name}.py"))
    first = shown(finding["id"], corpus)["suspects"][0]
    source = Path(first["file"]).read_text().splitlines()[first["line"] - 1]
    assert why in first["why"] and re.search(r"tl\.(div_rn|dot)\(", source)


def test_show_the_report_and_a_saved_finding_carry_them(run, corpus, tmp_path):
    identifier, line = run.only("wrong_fill")["id"], GUILTY["wrong_fill"]
    npufuzz("export", identifier, "--corpus", corpus, "--output", tmp_path / "bug.md")
    npufuzz("save", tmp_path / "saved", identifier, "--corpus", corpus)
    npufuzz("load", tmp_path / "saved", "--corpus", tmp_path / "other.db")
    texts = [npufuzz("show", identifier, "--corpus", each).out for each in (corpus, tmp_path / "other.db")]
    for text in (*texts, (tmp_path / "bug.md").read_text()):
        assert f"1. suspected.py:{line}  values = tl.load(" in text and f"line {line + 1}: min picked lane 1" in text
    saved = json.loads((tmp_path / "saved" / f"{identifier}.json").read_text())
    assert {each["file"] for each in saved["explanation"]["suspects"]} == {"suspected.py"}


def test_the_bundled_findings_have_suspects_that_match_their_source():
    wrong = [each for each in triaged.bundled_findings().values() if each[0].kind is Kind.MISMATCH]
    assert all(reproducer.explanation and reproducer.explanation.suspects for _, reproducer in wrong)
    for finding, reproducer in triaged.bundled_findings().values():
        lines = (reproducer.source or (bundled.ROOT / finding.file).read_text()).splitlines()
        found = reproducer.explanation
        for each in (*found.suspects, *found.trace) if found else ():
            is_elsewhere = not reproducer.source and Path(each.file).name != Path(finding.file).name
            assert is_elsewhere or lines[each.line - 1].strip() == each.text, finding.id
