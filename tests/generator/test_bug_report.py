"""The notes of the bundled bugs, and the report that is made from them."""

from dataclasses import replace

import pytest
from commands import ROOT

from fuzzer.corpus import triaged
from fuzzer.corpus.records import Status
from fuzzer.errors import CorpusError
from fuzzer.faults import Blame, Kind, Stage
from fuzzer.reports import bugs, notes
from fuzzer.reports.bugs import Group

BUNDLED = triaged.bundled_findings()
LATER = "Title.\nCause.\nSource: `a/b.cpp:1`.\nLater source: Not determined.\nWorkaround: None known."
FRONT = f"{LATER}\nPass: `p`."


def bug(identifier="a0", like="29fb13d8e776", **fields):
    finding, reproducer = BUNDLED[like]
    return replace(finding, **{"id": identifier, "note": FRONT, "cann": ["8.5"], "masked": False, **fields}), reproducer


def test_every_confirmed_note_is_well_formed_or_leads_to_one_that_is():
    for finding, _ in BUNDLED.values():
        if original := notes.original_of(finding):
            assert BUNDLED[original][0].status is not Status.DUPLICATE, finding.id
        elif finding.status is Status.CONFIRMED and finding.blame is Blame.COMPILER:
            notes.parse(finding)


def test_the_report_is_that_of_the_bundled_findings():
    assert (ROOT / "reports" / "triton-ascend-3.2.0.md").read_text() == bugs.report(list(BUNDLED.values()))


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        ("Only a title.", "a title and a cause"),
        (FRONT.replace("Cause.\n", ""), "a title and a cause"),
        (LATER, "no 'Pass' line"),
        (FRONT.replace("\nWorkaround: None known.", ""), "no 'Workaround' line"),
        (FRONT.replace(":1`", "`"), "'Source' line starts"),
        (FRONT.replace("Not determined", "Perhaps"), "'Later source' line starts"),
        (f"{FRONT}\nClass: Documented limit.", "'Class' line starts"),
        (f"{FRONT}\nStage: early", "unknown or repeated"),
    ],
)
def test_a_malformed_note_is_refused_with_its_cause(note, cause):
    with pytest.raises(CorpusError, match=cause):
        notes.parse(bug(note=note)[0])


@pytest.mark.parametrize(
    ("fields", "group"),
    [
        ({}, Group.FRONT_END),
        ({"masked": True}, Group.FRONT_END),
        ({"note": LATER, "stage": Stage.LATER_PASSES}, Group.LATER_PASSES),
        ({"masked": True, "cann": []}, Group.UNDONE),
        ({"cann": ["9.0", "9.1"]}, Group.UNPAIRED),
        ({"note": f"{FRONT}\nClass: Documented limit. A page."}, Group.DOCUMENTED),
        ({"note": f"{FRONT}\nClass: Upstream Triton shares it. A run."}, Group.UPSTREAM),
    ],
)
def test_the_class_follows_from_the_fields_and_the_note(fields, group):
    assert [each.group for each in bugs.distinct([bug(**fields)])] == [group]


def test_a_finding_of_unknown_blame_is_listed_only_with_a_class():
    shared = f"{FRONT}\nClass: Upstream Triton shares it. A run."
    known = [bug("a0", blame=Blame.UNKNOWN), bug("b0", blame=Blame.UNKNOWN, note=shared)]
    assert [each.finding.id for each in bugs.distinct(known)] == ["b0"]


def test_severity_follows_from_the_fault():
    write, read, wrong_by_a_read, refusal = "1bd8a90b5c6c", "2369f8257761", "e84b51554e0b", "7648818b2949"
    found = [bugs.distinct([bug(like=each)])[0].severity for each in (write, read, wrong_by_a_read, refusal)]
    assert found == ["high", "medium", "high", "low"]


def test_the_headline_counts_each_bug_once_and_leaves_the_classes_out():
    known = [
        bug("a0"),
        bug("a1", status=Status.DUPLICATE, duplicate_of="a0"),
        bug("a2", file="kernels/k.py", note="Free text.\nSame cause as: a0"),
        bug("b0", file="kernels/k.py", kind=Kind.COMPILE_ERROR),
        bug("c0", masked=True, cann=[]),
        bug("d0", status=Status.WONTFIX),
    ]
    page = bugs.report(known)
    assert "**2 distinct bugs, 1 of them silent**" in page and "1 more are" in " ".join(page.split())
    assert "Also seen as: `a1`, `a2`." in page
