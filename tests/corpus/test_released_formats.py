"""What an earlier release stored opens whole, keeps its triage, replays, and is known to a new run."""

import json
import sqlite3
from contextlib import closing

import pytest
from commands import ROOT, fuzz, npufuzz
from stocking import RELEASED, restored, sql

from fuzzer.corpus import triaged
from fuzzer.corpus.queries import AS_JSON, WORST_FIRST
from fuzzer.corpus.records import GENERATED
from fuzzer.corpus.store import Corpus

SAVED = RELEASED / "saved_71ae9c9"


def triage_of(findings):
    return {each["id"]: (each["status"], each["note"], each["duplicate_of"]) for each in findings}


@pytest.fixture
def project(tmp_path):
    """The corpus of 71ae9c9 in its project, and its triage as that release stored it."""
    corpus = restored("corpus_71ae9c9", tmp_path)
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "ops.py").write_text(sql(corpus, "SELECT source FROM reproducers WHERE path LIKE '%ops.py'")[0][0])
    return corpus, {row[0]: row[1:] for row in sql(corpus, "SELECT id, status, note, duplicate_of FROM findings")}


def test_a_finding_of_format_1_keeps_its_triage_and_still_replays(tmp_path):
    (finding,) = npufuzz("replay", "--json", "--corpus", restored("format_1", tmp_path), cwd=ROOT).json["findings"]
    kept = (finding["id"], finding["status"], finding["note"], finding["hits"], finding["stage"])
    assert kept == ("f5eba6f820cc", "confirmed", "Reads before the start", 12, "triton-ir")
    assert finding["reproduced"]


def test_an_old_corpus_is_read_replayed_and_recognised(project, tmp_path):
    corpus, stored = project
    assert len(stored) == 15 and triage_of(npufuzz("list", "--json", "--corpus", corpus).json["findings"]) == stored
    replayed = npufuzz("replay", "--json", "--corpus", corpus, cwd=tmp_path).json["findings"]
    assert triage_of(each for each in replayed if each["reproduced"]) == stored
    run = fuzz(tmp_path / "ops.py", corpus, cases=20, seed=2)
    hit = triage_of(run.json["findings"])
    assert run.code == 0 and len(hit) == 12 and hit.items() <= stored.items()


def test_old_saved_findings_load_and_a_new_run_gives_every_bug_its_old_id(project, tmp_path):
    """IDs hash signatures and needs, so this fails if any of those is reworded."""
    saved, corpus = triage_of(json.loads(each.read_text()) for each in SAVED.iterdir()), tmp_path / "new.db"
    found = triage_of(fuzz(tmp_path / "ops.py", corpus, cases=40).json["findings"])
    assert found.keys() == {each for (each,) in sql(project[0], "SELECT id FROM findings WHERE file = 'ops.py'")}
    assert npufuzz("load", SAVED, "--corpus", corpus, cwd=tmp_path).code == 0
    replayed = npufuzz("replay", *saved, "--json", "--corpus", corpus, cwd=tmp_path).json["findings"]
    assert len(saved) == 7 and triage_of(each for each in replayed if each["reproduced"]) == saved


def schema(path):
    return {name: "".join((text or "").split()) for name, text in sql(path, "SELECT name, sql FROM sqlite_master")}


@pytest.mark.parametrize("name", ["format_1", "corpus_71ae9c9"])
def test_an_upgraded_corpus_has_the_schema_of_a_new_one(name, tmp_path):
    for path in (old := restored(name, tmp_path), new := tmp_path / "new.db"):
        Corpus(path).close()
    assert schema(old) == schema(new)


def test_the_first_migration_is_the_released_one(tmp_path):
    from sqlite_utils import Database

    from fuzzer.corpus.schema import migrations

    with closing(sqlite3.connect(tmp_path / "first.db")) as db:
        migrations.apply(Database(db), stop_before="0002_stages_and_compiler_marks")
        db.commit()
    assert schema(tmp_path / "first.db") == schema(restored("format_1", tmp_path))


def test_the_index_for_listing_is_of_todays_fields(tmp_path):
    """If a new field fails this, add a migration that makes the index again."""
    Corpus(tmp_path / "new.db").close()
    index = schema(tmp_path / "new.db")["findings_worst_first"]
    assert all("".join(expression.split()) in index for expression in (WORST_FIRST, AS_JSON))


def test_a_bundled_bug_that_was_stored_without_its_marks_gets_them(tmp_path):
    corpus, identifier = restored("format_1", tmp_path), "29fb13d8e776"
    sql(corpus, f"UPDATE findings SET id = '{identifier}', file = '{GENERATED}', needs = '[\"range start\"]'")
    with closing(Corpus(corpus)) as upgraded:
        assert upgraded.finding(identifier).needs == triaged.bundled_findings()[identifier][0].needs
