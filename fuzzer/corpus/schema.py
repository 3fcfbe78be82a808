"""The tables of a corpus, and the steps that bring an older file up to them.

A released migration is never edited: add the next one, and raise FORMAT in format.py.
"""

import sqlite3

from sqlite_utils import Database, Migrations

from fuzzer.corpus.format import APPLICATION_ID
from fuzzer.corpus.queries import AS_JSON, WORST_FIRST

migrations = Migrations("npufuzz")


@migrations(name="0001_runs_findings_and_reproducers")
def _first(db: Database) -> None:
    for statement in (
        """CREATE TABLE runs (
            id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, started TEXT NOT NULL, finished TEXT,
            backend TEXT NOT NULL, seed INTEGER NOT NULL, environment TEXT NOT NULL)""",
        """CREATE TABLE run_targets (
            run_id INTEGER NOT NULL REFERENCES runs(id) ON DELETE CASCADE, file TEXT NOT NULL, name TEXT NOT NULL,
            cases INTEGER NOT NULL, elements INTEGER NOT NULL, judged REAL NOT NULL, seconds REAL NOT NULL,
            rejected TEXT NOT NULL, skipped TEXT NOT NULL, unchecked INTEGER NOT NULL, kernels TEXT NOT NULL,
            dtypes TEXT NOT NULL, ended_by TEXT NOT NULL, error TEXT, PRIMARY KEY (run_id, file, name))""",
        """CREATE TABLE findings (
            id TEXT PRIMARY KEY, target TEXT NOT NULL, file TEXT NOT NULL, kind TEXT NOT NULL, blame TEXT NOT NULL,
            status TEXT NOT NULL, summary TEXT NOT NULL, elements INTEGER NOT NULL, hits INTEGER NOT NULL,
            backend TEXT NOT NULL, signature TEXT NOT NULL, needs TEXT NOT NULL, evidence TEXT NOT NULL,
            conditions TEXT NOT NULL, note TEXT NOT NULL, investigated INTEGER NOT NULL, duplicate_of TEXT,
            reruns INTEGER NOT NULL, returns INTEGER NOT NULL,
            first_seen TEXT NOT NULL, last_seen TEXT NOT NULL)""",
        "CREATE INDEX findings_by_target ON findings (file, target)",
        "CREATE INDEX findings_by_original ON findings (duplicate_of) WHERE duplicate_of IS NOT NULL",
        # `list` reads this in order, JSON and all. A file made with other expressions is only slower to list.
        f"""CREATE INDEX findings_worst_first ON findings (
            {WORST_FIRST}, kind, blame, status, backend, file, target, {AS_JSON})""",
        # These outlive their runs, or a merge could not tell which hits it has counted.
        """CREATE TABLE run_hits (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, run_key TEXT NOT NULL,
            hits INTEGER NOT NULL, PRIMARY KEY (finding_id, run_key)) WITHOUT ROWID""",
        "CREATE INDEX hits_by_run ON run_hits (run_key)",
        """CREATE VIEW run_findings AS
            SELECT id AS run_id, finding_id, hits FROM run_hits JOIN runs ON key = run_key""",
        """CREATE TABLE reproducers (
            finding_id TEXT PRIMARY KEY REFERENCES findings(id) ON DELETE CASCADE,
            run_id INTEGER REFERENCES runs(id) ON DELETE SET NULL,
            inputs TEXT NOT NULL, fault TEXT NOT NULL, path TEXT NOT NULL, source TEXT NOT NULL, device TEXT NOT NULL,
            soc TEXT NOT NULL, environment TEXT NOT NULL, survey TEXT NOT NULL)""",
        "CREATE INDEX reproducers_by_run ON reproducers (run_id)",
        """CREATE TABLE history (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, key TEXT NOT NULL, at TEXT NOT NULL,
            step INTEGER NOT NULL, status TEXT NOT NULL, was TEXT, note TEXT, duplicate_of TEXT,
            decided INTEGER NOT NULL, by TEXT NOT NULL, run_key TEXT, source TEXT NOT NULL, backend TEXT NOT NULL,
            environment TEXT NOT NULL, PRIMARY KEY (finding_id, key))""",
        "CREATE INDEX history_by_original ON history (duplicate_of) WHERE duplicate_of IS NOT NULL",
        """CREATE TABLE successors (
            id TEXT PRIMARY KEY, successor TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE)""",
        "CREATE INDEX successors_by_finding ON successors (successor)",
        """CREATE TABLE run_samples (
            run_id INTEGER NOT NULL REFERENCES runs(id) ON DELETE CASCADE, seconds REAL NOT NULL,
            cases INTEGER NOT NULL, coverage INTEGER NOT NULL, findings INTEGER NOT NULL)""",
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


def migrate(connection: sqlite3.Connection) -> None:
    migrations.apply(Database(connection, execute_plugins=False))
