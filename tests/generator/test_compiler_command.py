"""`npufuzz compiler` on the real front end, and its findings through the other commands."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from commands import npufuzz

from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED, Status
from fuzzer.corpus.store import Corpus
from fuzzer.generator.vetting import kernel_and_launch, vet

BUNDLED = {identifier: each for identifier, each in triaged.bundled_findings().items() if each[0].file == GENERATED}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return tmp_path_factory.mktemp("compiler") / "the corpus.db"


@pytest.fixture(scope="module")
def found(corpus):
    return npufuzz(
        "compiler", "--backend", "emulator", "--cases", 4, "--seed", 3, "--jobs", 1, "--corpus", corpus, "--json"
    )


def test_a_short_run_meets_bugs_that_are_bundled_and_raises_no_alarm(found):
    findings = found.json["findings"]
    assert len(findings) >= 2 and found.code == 0
    assert all(each["id"] in BUNDLED and each["blame"] == "compiler" and not each["duplicate_of"] for each in findings)


def test_a_finding_is_shown_with_its_kernel_and_replays_from_another_folder(found, corpus, tmp_path):
    identifier = found.json["findings"][0]["id"]
    assert "def kernel(" in npufuzz("show", identifier, "--corpus", corpus, cwd=tmp_path).out
    done = npufuzz("replay", identifier, "--corpus", corpus, "--json", cwd=tmp_path)
    assert (done.code, done.json["findings"][0]["reproduced"]) == (1, True)


def test_an_exported_finding_fails_on_the_emulator(tmp_path):
    finding, _ = BUNDLED["29fb13d8e776"]
    assert npufuzz("export", finding.id, "--output", "test_bug.py", cwd=tmp_path).code == 0
    command = [sys.executable, "-m", "pytest", "--npu-emulator", "-q", "test_bug.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert "1 failed" in done.stdout and finding.summary.partition(" (")[0] in done.stdout, done.stdout


def test_replay_and_export_refuse_a_stored_kernel_that_does_more(found, corpus, tmp_path):
    tampered, mark = tmp_path / "tampered.db", tmp_path / "mark"
    with closing(sqlite3.connect(corpus)) as source, closing(sqlite3.connect(tampered)) as copy:
        source.backup(copy)
        copy.execute("UPDATE reproducers SET source = source || ?", [f"open({json.dumps(str(mark))}, 'w')\n"])
        copy.commit()
    done = npufuzz("replay", found.json["findings"][0]["id"], "--corpus", tampered)
    assert (done.code, "no generated one does" in done.err, mark.exists()) == (2, True, False)
    done = npufuzz("export", found.json["findings"][0]["id"], "--corpus", tampered, "--output", tmp_path / "bug.py")
    assert (done.code, "no generated one does" in done.err) == (2, True)


def test_each_bundled_bug_is_small_and_each_duplicate_leads_to_one():
    for finding, reproducer in BUNDLED.values():
        vet(reproducer.source)
        if finding.status is Status.DUPLICATE:
            assert triaged.bundled_findings()[finding.duplicate_of][0].status is not Status.DUPLICATE
        elif finding.status is Status.CONFIRMED:
            assert finding.returns < finding.reruns or kernel_and_launch(reproducer.source).count("\n    ") <= 16


def test_fail_fast_ends_the_run_at_the_first_new_finding(found, tmp_path):
    corpus, first = tmp_path / "reopened.db", found.json["findings"][0]["id"]
    with closing(Corpus(corpus)) as store:
        store.triage(first, Status.NEW, None)
    limits = ("--fail-fast", "--case-time", 5, "--case-memory", 64, "--shrink-time", 5)
    done = npufuzz("compiler", "--cases", 50, "--seed", 3, "--jobs", 1, *limits, "--corpus", corpus, "--json")
    assert (done.code, done.target("program")["ended_by"]) == (1, "--fail-fast") and done.target("program")[
        "cases"
    ] < 50


def test_a_bundled_bug_has_its_stage(found):
    assert {each["stage"] for each in found.json["findings"]} - {"later-passes"} == {"front-end"}
