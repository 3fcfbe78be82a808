"""The tables of a corpus, and the steps that bring an older file up to them.

A released migration is never edited, and takes nothing from today's records: add the next one, and raise FORMAT.
"""

import json
import sqlite3
from pathlib import Path

from sqlite_utils import Database, Migrations

from fuzzer.corpus.format import APPLICATION_ID

migrations = Migrations("npufuzz")

# `list` reads this in order, JSON and all, as long as its expressions are those of queries.py.
_LISTING_INDEX = """CREATE INDEX findings_worst_first ON findings ({first}
    CASE status WHEN 'regressed' THEN 0 WHEN 'new' THEN 1 WHEN 'confirmed' THEN 2 ELSE 99 END = 99, CASE kind WHEN
    'mismatch' THEN 0 WHEN 'out-of-bounds' THEN 1 WHEN 'race' THEN 2 WHEN 'uninitialized' THEN 3 WHEN
    'input-modified' THEN 4 WHEN 'nondeterministic' THEN 5 WHEN 'crash' THEN 6 WHEN 'hang' THEN 7 WHEN 'contract'
    THEN 8 WHEN 'exception' THEN 9 WHEN 'compile-error' THEN 10 WHEN 'limit' THEN 11 WHEN 'imprecise' THEN 12 ELSE
    99 END, CASE status WHEN 'regressed' THEN 0 WHEN 'new' THEN 1 WHEN 'confirmed' THEN 2 ELSE 99 END, hits DESC,
    id, kind, blame, status, backend, file, target, json_object('id', id, 'target', target, 'file', file, 'kind',
    kind, 'blame', blame, 'summary', summary, 'elements', elements, 'backend', backend, 'signature', signature,
    'needs', json(needs), 'evidence', evidence, 'conditions', json(conditions), 'investigated',
    json(iif(investigated, 'true', 'false')), 'status', status, 'note', note, 'hits', hits, 'duplicate_of',
    duplicate_of, 'reruns', reruns, 'returns', returns{more}))"""
_STAGES = ", 'stage', stage, 'pass', pass, 'cann', json(cann), 'masked', json(iif(masked, 'true', 'false'))"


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
        _LISTING_INDEX.format(first="", more=""),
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


@migrations(name="0002_stages_and_compiler_marks")
def _second(db: Database) -> None:
    for statement in (
        "ALTER TABLE run_targets ADD COLUMN oversized INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE run_targets ADD COLUMN last_stage TEXT NOT NULL DEFAULT '{}'",
        "ALTER TABLE run_targets ADD COLUMN advice TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE findings ADD COLUMN stage TEXT",
        "ALTER TABLE findings ADD COLUMN pass TEXT",
        "ALTER TABLE findings ADD COLUMN cann TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE findings ADD COLUMN masked INTEGER NOT NULL DEFAULT 0",
        # The blame tells the stage, except where the later passes may have refused the kernel.
        """UPDATE findings SET stage = CASE blame WHEN 'kernel' THEN 'triton-ir' WHEN 'compiler' THEN 'front-end'
            WHEN 'device' THEN 'card' END WHERE investigated AND kind NOT IN ('compile-error', 'limit')""",
        "ALTER TABLE reproducers ADD COLUMN profile TEXT NOT NULL DEFAULT '{}'",
        "ALTER TABLE reproducers ADD COLUMN decided REAL NOT NULL DEFAULT 0",
        """UPDATE reproducers SET decided = coalesce((
            SELECT strftime('%s', max(at)) FROM history WHERE finding_id = reproducers.finding_id AND history.decided
            AND status IN ('confirmed', 'wontfix', 'duplicate')), 0)""",
        "DROP INDEX findings_worst_first",
        _LISTING_INDEX.format(first="masked,", more=_STAGES),
        "PRAGMA user_version = 2",
    ):
        db.execute(statement)
    # Early releases stored these bundled bugs with needs that explain other bugs' failures too.
    for identifier, needs in json.loads(Path(__file__).with_name("needs_0002.json").read_text()).items():
        db.execute("UPDATE findings SET needs = ? WHERE id = ?", [json.dumps(needs), identifier])


@migrations(name="0003_shared_causes")
def _third(db: Database) -> None:
    for statement in (
        "ALTER TABLE run_targets ADD COLUMN has_reference INTEGER NOT NULL DEFAULT 1",
        "ALTER TABLE run_targets ADD COLUMN out_of_reach TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE runs ADD COLUMN process TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE reproducers ADD COLUMN explanation TEXT NOT NULL DEFAULT 'null'",
        "ALTER TABLE findings ADD COLUMN cause TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE findings ADD COLUMN also TEXT NOT NULL DEFAULT '[]'",
        """CREATE TABLE sharers (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, file TEXT NOT NULL,
            target TEXT NOT NULL, path TEXT NOT NULL, inputs TEXT NOT NULL, elements TEXT NOT NULL, fault TEXT NOT NULL,
            PRIMARY KEY (finding_id, file, target))""",
        "CREATE INDEX findings_by_cause ON findings (cause) WHERE cause != ''",
        "DROP INDEX findings_worst_first",
        _LISTING_INDEX.format(
            first="masked, status NOT IN ('new', 'regressed'),", more=f"{_STAGES}, 'cause', cause, 'also', json(also)"
        ),
        "PRAGMA user_version = 3",
    ):
        db.execute(statement)


def migrate(connection: sqlite3.Connection) -> None:
    migrations.apply(Database(connection, execute_plugins=False))
