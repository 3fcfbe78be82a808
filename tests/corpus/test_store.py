import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.encoding import fingerprint
from fuzzer.cli.app import app
from fuzzer.corpus import triaged
from fuzzer.corpus.records import Finding, Occasion, Reproducer, Status
from fuzzer.corpus.store import Corpus
from fuzzer.errors import CorpusError
from fuzzer.faults import Blame, Fault, Kind, Site

FINDING = Finding("abc123", "t'; DROP TABLE runs", "ops.py", Kind.MISMATCH, Blame.KERNEL, "[red]x", 2, "emulator", "s")


def reproducer(*values, source="the source"):
    case = Case({"N": len(values), "x": TensorData(np.array(values, np.float32), (2**31,), 3)}, seed=9)
    fault = Fault(Kind.MISMATCH, "s", "wrong", Site("f", "/a/ops.py", 3, "x"), {"got": "nan"}, {"ttir": "module"})
    return Reproducer(case, fault, Path("/a/ops.py"), source, "Ascend910B3", {"device": "a card", "torch": "2"})


@pytest.fixture
def corpus(tmp_path):
    with closing(Corpus(tmp_path / "new folder" / "corpus.db")) as opened:
        yield opened


def test_a_finding_comes_back_as_stored_from_the_corpus_and_from_json(corpus, tmp_path):
    stored = reproducer(np.nan, -0.0)
    corpus.record(None, FINDING, stored)
    finding, back = corpus.look_up("ABC")
    assert (finding, replace(back, case=stored.case)) == (FINDING, stored)
    from_json, saved = triaged.read(triaged.write(tmp_path, finding, back))
    assert from_json == FINDING
    assert fingerprint(saved.case) == fingerprint(back.case) == fingerprint(stored.case)
    assert "/a/" not in (tmp_path / "abc123.json").read_text()


def test_the_simplest_reproducer_of_the_current_source_is_kept_until_a_decision(corpus):
    corpus.record(None, FINDING, reproducer(5, 6))
    for offered, kept in [
        (reproducer(1, 1, 1), [5, 6]),
        (reproducer(0, 1), [0, 1]),
        (reproducer(7, 7, 7, source=""), [7] * 3),
    ]:
        corpus.record(None, FINDING, offered)
        assert corpus.reproducer("abc123").case.tensors["x"].values.tolist() == kept
    corpus.triage("abc", Status.CONFIRMED, "seen")
    corpus.record(None, FINDING, reproducer(0, source=""))
    assert corpus.reproducer("abc123").case.tensors["x"].values.tolist() == [7] * 3
    assert corpus.findings() == [replace(FINDING, status=Status.CONFIRMED, note="seen")]


def test_hits_add_up_over_runs_and_a_fixed_finding_regresses(corpus):
    corpus.record(None, FINDING, reproducer(1))
    corpus.add_hits(corpus.start_run("emulator", 1, {}), {"abc123": 3}, Occasion("run 1", "", "emulator", {}))
    corpus.triage("abc", Status.FIXED, None)
    corpus.add_hits(corpus.start_run("emulator", 2, {}), {"abc123": 4}, Occasion("run 1", "", "emulator", {}))
    assert corpus.findings() == [replace(FINDING, hits=7, status=Status.REGRESSED)]


@pytest.mark.parametrize(("decision", "status"), [(None, Status.CONFIRMED), (Status.NEW, Status.NEW)])
def test_the_triage_that_is_bundled_reaches_a_finding_that_was_hit_before_it_shipped(corpus, decision, status):
    known = next(each for each, _ in triaged.bundled_findings().values() if each.status is Status.CONFIRMED)
    corpus.record(None, replace(FINDING, id=known.id, hits=5), reproducer(1))
    if decision:
        corpus.triage(known.id, decision, None)
    corpus.add_hits(corpus.start_run("emulator", 1, {}), {known.id: 1}, Occasion("run 1", "", "emulator", {}))
    assert corpus.finding(known.id).status is status


def test_an_id_must_be_known_and_unique(corpus):
    for identifier in ("abc123", "abc456"):
        corpus.record(None, replace(FINDING, id=identifier), reproducer(1))
    for prefix, said in [
        ("abc", "2 findings start with"),
        ("abd9", "no finding"),
        ("%", "no finding"),
        ("", "no finding"),
    ]:
        with pytest.raises(CorpusError, match=said):
            corpus.look_up(prefix)


def test_many_writers_can_create_and_share_one_corpus(tmp_path):
    def write(index):
        with closing(Corpus(tmp_path / "corpus.db")) as own:
            own.record(None, FINDING, reproducer(1))
            own.add_hits(own.start_run("emulator", index, {}), {"abc123": 1}, Occasion("run 1", "", "emulator", {}))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    with closing(Corpus(tmp_path / "corpus.db")) as corpus:
        assert corpus.findings()[0].hits == 8


def altered(path, *statements):
    with closing(sqlite3.connect(path)) as db, db:
        for statement in statements:
            db.execute(statement)


def newer(statement):
    return lambda path: (Corpus(path).close(), altered(path, statement))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: path.write_text("my notes\n" * 100), "is not an npufuzz corpus"),
        (lambda path: path.write_text("x"), "is not an npufuzz corpus"),
        (lambda path: altered(path, "CREATE TABLE findings (id)"), "is not an npufuzz corpus"),
        (newer("PRAGMA user_version = 99"), "newer version"),
        (newer("INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('npufuzz', '9999')"), "newer version"),
    ],
)
def test_a_file_that_we_cannot_read_is_refused_and_left_untouched(tmp_path, make, said):
    path = tmp_path / "file.db"
    make(path)
    before = path.read_bytes()
    with pytest.raises(CorpusError, match=f"{re.escape(str(path))} .*{said}"):
        app(["run", "--corpus", str(path), "--cases", "1"])
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_reading_a_corpus_imports_neither_torch_nor_triton():
    code = "import sys, fuzzer.cli.app; print({'torch', 'triton', 'hypothesis'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
