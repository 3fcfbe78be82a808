"""Opens a corpus file, and brings it up to today's format.

A released migration is never edited: add the next one. `PRAGMA user_version` is the number applied.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlite_utils import Database, Migrations

from fuzzer.errors import CorpusError

APPLICATION_ID = int.from_bytes(b"NPUF")
_BUSY_SECONDS = 30

migrations = Migrations("npufuzz")


@migrations(name="0001_runs_findings_and_reproducers")
def _first(db: Database) -> None:
    for statement in (
        """CREATE TABLE runs (
            id INTEGER PRIMARY KEY, started TEXT NOT NULL, finished TEXT, backend TEXT NOT NULL, seed INTEGER NOT NULL,
            environment TEXT NOT NULL)""",
        """CREATE TABLE run_targets (
            run_id INTEGER NOT NULL REFERENCES runs(id), file TEXT NOT NULL, name TEXT NOT NULL, cases INTEGER NOT NULL,
            elements INTEGER NOT NULL, judged REAL NOT NULL, seconds REAL NOT NULL, rejected TEXT NOT NULL,
            skipped TEXT NOT NULL, unchecked INTEGER NOT NULL, kernels TEXT NOT NULL, dtypes TEXT NOT NULL,
            ended_by TEXT NOT NULL, error TEXT, PRIMARY KEY (run_id, file, name))""",
        """CREATE TABLE findings (
            id TEXT PRIMARY KEY, target TEXT NOT NULL, file TEXT NOT NULL, kind TEXT NOT NULL, blame TEXT NOT NULL,
            status TEXT NOT NULL, summary TEXT NOT NULL, elements INTEGER NOT NULL, hits INTEGER NOT NULL,
            backend TEXT NOT NULL, signature TEXT NOT NULL, needs TEXT NOT NULL, evidence TEXT NOT NULL,
            conditions TEXT NOT NULL, note TEXT NOT NULL, investigated INTEGER NOT NULL, duplicate_of TEXT,
            reruns INTEGER NOT NULL, returns INTEGER NOT NULL,
            first_seen TEXT NOT NULL, last_seen TEXT NOT NULL)""",
        "CREATE INDEX findings_by_target ON findings (file, target)",
        """CREATE TABLE run_findings (
            run_id INTEGER NOT NULL REFERENCES runs(id),
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, hits INTEGER NOT NULL,
            PRIMARY KEY (finding_id, run_id))""",
        """CREATE TABLE reproducers (
            finding_id TEXT PRIMARY KEY REFERENCES findings(id) ON DELETE CASCADE, run_id INTEGER REFERENCES runs(id),
            inputs TEXT NOT NULL, fault TEXT NOT NULL, path TEXT NOT NULL, source TEXT NOT NULL, device TEXT NOT NULL,
            soc TEXT NOT NULL, environment TEXT NOT NULL, survey TEXT NOT NULL)""",
        """CREATE TABLE history (
            id INTEGER PRIMARY KEY, finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE,
            at TEXT NOT NULL, status TEXT NOT NULL, note TEXT NOT NULL, by TEXT NOT NULL, source TEXT NOT NULL,
            backend TEXT NOT NULL, environment TEXT NOT NULL)""",
        "CREATE INDEX history_by_finding ON history (finding_id)",
        """CREATE TABLE run_samples (
            run_id INTEGER NOT NULL REFERENCES runs(id), seconds REAL NOT NULL, cases INTEGER NOT NULL,
            coverage INTEGER NOT NULL, findings INTEGER NOT NULL)""",
        "CREATE INDEX samples_by_run ON run_samples (run_id)",
        """CREATE TABLE tensors (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, name TEXT NOT NULL,
            bytes BLOB NOT NULL, PRIMARY KEY (finding_id, name))""",
        """CREATE TABLE artifacts (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, name TEXT NOT NULL,
            text TEXT NOT NULL, PRIMARY KEY (finding_id, name))""",
        """CREATE TABLE kept_cases (
            file TEXT NOT NULL, target TEXT NOT NULL, recipes TEXT NOT NULL, PRIMARY KEY (file, target))""",
    ):
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute("PRAGMA user_version = 1")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise _not_sqlite(path) from None
        raise CorpusError(f"cannot use the corpus {path}: {error}") from None


@contextmanager
def writing(db: Database) -> Iterator[None]:
    """One transaction that holds the write lock from its start, so that it never fails halfway for another writer."""
    db.conn.execute("BEGIN IMMEDIATE")
    with db.conn:
        yield


def connect(path: Path) -> Database:
    """Creates the file if it is missing or empty. One that is not ours, or is newer than we are, is left untouched."""
    if path.is_dir():
        raise CorpusError(f"{path} is a folder, not an npufuzz corpus: name a file, such as {path / 'corpus.db'}")
    with explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
        try:
            db = Database(connection, execute_plugins=False)
            _check(db, path)
            if migrations.pending(db):
                db.enable_wal()
                with writing(db):
                    migrations.apply(db)
            db.execute("PRAGMA foreign_keys = ON")
        except BaseException:
            connection.close()
            raise
    return db


def _check(db: Database, path: Path) -> None:
    # SQLite takes a file of one byte for an empty one, and would write over it.
    if path.is_file() and path.stat().st_size == 1:
        raise _not_sqlite(path)
    # One statement, so that another process that is creating the file is seen either before or after.
    identifier, version, objects = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if identifier != APPLICATION_ID and (identifier or objects or version):
        raise CorpusError(f"{path} is not an npufuzz corpus: it is another program's database")
    known = len(migrations.pending(Database(memory=True)))
    if max(version, len(migrations.applied(db))) > known:
        raise CorpusError(f"{path} comes from a newer version of npufuzz (this one reads format {known}): upgrade")


def _not_sqlite(path: Path) -> CorpusError:
    return CorpusError(f"{path} is not an npufuzz corpus: it is not an SQLite file")
