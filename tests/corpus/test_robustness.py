"""Nothing is lost to a full disk, to other users of the file, or to a finding's change of ID."""

import resource
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from stocking import hit, sql, stock

from fuzzer.corpus import database
from fuzzer.corpus.queries import Query
from fuzzer.corpus.records import Status
from fuzzer.corpus.store import Corpus
from fuzzer.errors import CorpusError


def test_a_write_that_finds_no_room_is_explained_and_leaves_the_corpus_whole(corpora):
    corpus = corpora("corpus.db")
    stock(corpus, "0f", investigated=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(CorpusError, match=r"corpus\.db: .*full"):
            stock(corpus, "aa", size=1 << 20, superseding="0f")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sql(corpus.path, "PRAGMA integrity_check") == [("ok",)]
    stock(corpus, "bb")
    assert [finding.id for finding in corpus.findings()] == ["0f", "bb"]


@pytest.mark.parametrize("protected", ["kept", "kept/corpus.db"])
def test_a_write_protected_corpus_can_be_read_and_is_never_written(corpora, tmp_path, protected):
    with closing(corpora("kept/corpus.db")) as corpus:
        hit(corpus, "aa")
    before = corpus.path.read_bytes()
    (tmp_path / protected).chmod(0o555)
    with closing(Corpus.existing(corpus.path)) as opened:
        assert opened.look_up("aa")[0].hits == 1
        with pytest.raises(CorpusError, match="write-protected"):
            opened.triage("aa", Status.FIXED, None)
        assert list(corpus.path.parent.iterdir()) == [corpus.path]
    assert corpus.path.read_bytes() == before


def test_reading_an_empty_file_leaves_it_empty(tmp_path):
    (path := tmp_path / "what?#%41.db").touch()
    with closing(Corpus.existing(path, read_only=True)) as corpus:
        assert corpus.findings() == []
    assert [(each, each.stat().st_size) for each in tmp_path.iterdir()] == [(path, 0)]


def test_runs_readers_and_triage_share_a_corpus(corpora):
    hit(corpus := corpora("corpus.db"), "aa")

    def use(index):
        with closing(Corpus(corpus.path, read_only=index % 3 == 2)) as own:
            if index % 3 == 0:
                hit(own, "aa")
            elif index % 3 == 1:
                own.triage("aa", Status.CONFIRMED, str(index))
            else:
                assert own.look_up(own.select(Query())[0].id)[0].hits

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(use, range(30)))
    finding, history = corpus.finding("aa"), corpus.history("aa")
    assert (finding.hits, len(history), finding.note) == (11, 11, history[-1].note)


def test_the_log_is_cut_back_once_a_reader_lets_go(corpora, monkeypatch):
    monkeypatch.setattr(database, "MOST_WAL_BYTES", 1 << 20)
    corpus = corpora("corpus.db")
    log = corpus.path.with_name("corpus.db-wal")
    with closing(sqlite3.connect(corpus.path)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM findings").fetchall()
        stock(corpus, "aa", size=1 << 19)
        assert log.stat().st_size > 1 << 20
    stock(corpus, "bb")
    assert log.stat().st_size < 1 << 20


@pytest.mark.parametrize(
    "replace_it",
    [
        lambda corpus: stock(corpus, "aa", superseding="0f1"),
        lambda corpus: (stock(corpus, "aa"), corpus.discard("0f1")),
        lambda corpus: (stock(corpus, "aa", signature="another"), corpus.discard("0f1", "aa")),
    ],
)
def test_a_provisional_finding_hands_on_its_triage_and_its_id(corpora, replace_it):
    corpus = corpora("corpus.db")
    stock(corpus, "0f1", investigated=False)
    stock(corpus, "dd", target="other")
    corpus.triage("0f", Status.WONTFIX, "seen early")
    corpus.triage("dd", Status.DUPLICATE, None, "0f")
    replace_it(corpus)
    heir = corpus.look_up("0f")[0]
    assert (heir.id, heir.status, heir.note, corpus.finding("0f1")) == ("aa", "wontfix", "seen early", None)
    assert corpus.finding("dd").duplicate_of == "aa"
    corpus.discard("aa", "dd")
    assert (corpus.resolve("0f"), corpus.finding("dd").duplicate_of) == ("dd", None)


def test_without_a_successor_only_an_untriaged_finding_is_discarded(corpora):
    corpus = corpora("corpus.db")
    for identifier in ("0e", "0f"):
        stock(corpus, identifier, investigated=False)
    corpus.triage("0f", Status.NEW, "look at this")
    corpus.discard("0e"), corpus.discard("0f")
    assert [(each.id, each.note) for each in corpus.findings()] == [("0f", "look at this")]
