"""A finding whose input the specs no longer allow can be set aside, so that `replay` is not an error for good."""

from contextlib import closing

from commands import npufuzz, write
from stocking import sql, stock

from fuzzer.corpus.records import Status
from fuzzer.corpus.store import Corpus


def test_only_an_open_one_is_an_error(tmp_path):
    file = write(tmp_path / "ops.py", '@target(lambda x: x, dict(N=Int(8, 9), x=Tensor("N")))\ndef add(x): ...')
    with closing(Corpus(tmp_path / "corpus.db")) as corpus:
        stock(corpus, "aa", size=4, status=Status.WONTFIX)
        stock(corpus, "bb", size=4)
    sql(corpus.path, f"UPDATE reproducers SET path = '{file}'")
    done = npufuzz("replay", "--json", "--corpus", corpus.path)
    (error,) = [line for line in done.err.splitlines() if line.startswith(("error:", "cannot"))]
    assert done.code == 2 and error.startswith("error: cannot replay bb") and error.endswith("triage bb as wontfix")
    assert "warning: cannot replay aa: its case no longer fits" in done.err
