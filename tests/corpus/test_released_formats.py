"""A corpus that an earlier release stored opens whole."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from commands import ROOT, npufuzz

from fuzzer.corpus.format import FORMAT


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_its_finding_keeps_its_triage_and_still_replays(number, tmp_path):
    corpus = tmp_path / "corpus.db"
    with closing(sqlite3.connect(corpus)) as db:
        db.executescript((Path(__file__).with_name("released") / f"format_{number}.sql").read_text())
    (finding,) = npufuzz("replay", "--json", "--corpus", corpus, cwd=ROOT).json["findings"]
    kept = (finding["id"], finding["status"], finding["note"], finding["hits"])
    assert kept == ("f5eba6f820cc", "confirmed", "Reads before the start", 12)
    assert finding["reproduced"]
