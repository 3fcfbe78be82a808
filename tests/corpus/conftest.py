import sqlite3
from contextlib import ExitStack, closing

import pytest

from fuzzer.corpus.store import Corpus


@pytest.fixture
def corpora(tmp_path):
    """Opens a corpus by a name, as a copy of another if one is given."""
    with ExitStack() as stack:

        def opened(name, copy_of=None):
            if copy_of:
                with closing(sqlite3.connect(copy_of.path)) as db:
                    db.execute("VACUUM INTO ?", [str(tmp_path / name)])
            return stack.enter_context(closing(Corpus(tmp_path / name)))

        yield opened
