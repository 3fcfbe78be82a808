"""Reads findings: by a query, or by the start of an ID. None of it needs NumPy but a look at the bundled ones."""

import json

from fuzzer.corpus.database import Database, with_json
from fuzzer.corpus.queries import AS_JSON, WORST_FIRST, Query, storable
from fuzzer.corpus.records import Finding, Occasion, Reproducer, source_hash
from fuzzer.errors import CorpusError

_MOST_NAMED = 8  # Of the findings that a prefix matches.


def where(db: Database, condition: str, *values: object) -> list[Finding]:
    return _read(db, f"WHERE {condition} ORDER BY file, target, first_seen, id", *values)


def by_id(db: Database, identifier: str) -> Finding | None:
    return next(iter(where(db, "id = ?", identifier)), None)


def select(db: Database, query: Query, limit: int | None, offset: int) -> list[Finding]:
    clauses, values = _page(query, limit, offset)
    return _read(db, clauses, *values)


def select_json(db: Database, query: Query, limit: int | None, offset: int) -> list[str]:
    clauses, values = _page(query, limit, offset)
    return db.column(f"SELECT {AS_JSON} FROM findings {clauses}", *values)


def count(db: Database, query: Query) -> int:
    condition, values = query.where()
    return int(db.column(f"SELECT count(*) FROM findings WHERE {condition}", *values)[0])


def resolve(db: Database, prefix: str) -> str:
    start = storable(prefix.strip().lower())
    # IDs are hexadecimal, so "g" sorts after whatever follows the prefix.
    starting = f"WHERE id >= ?1 AND id < ?1 || 'g' AND ?1 != '' ORDER BY id LIMIT {_MOST_NAMED + 1}"
    matches: list[str] = (
        db.column(f"SELECT id FROM findings {starting}", start)
        or db.column(f"SELECT DISTINCT successor FROM successors {starting}", start)
        or bundled_starting_with(prefix)
    )
    if not matches:
        raise CorpusError(f"there is no finding '{prefix}': see `npufuzz list`")
    if len(matches) > 1:
        many = len(matches) if len(matches) <= _MOST_NAMED else f"more than {_MOST_NAMED}"
        raise CorpusError(f"{many} findings start with '{prefix}': {', '.join(matches[:_MOST_NAMED])}")
    return matches[0]


def occasion(db: Database, by: str, finding: Finding) -> Occasion:
    """For a change that runs nothing: its source and toolchain are those of the stored reproducer."""
    rows = db.rows("SELECT source, environment FROM reproducers WHERE finding_id = ?", finding.id)
    source, environment = rows[0].values() if rows else ("", "{}")
    return Occasion(by, source_hash(source), finding.backend, json.loads(environment))


def bundled_findings() -> dict[str, tuple[Finding, Reproducer]]:
    from fuzzer.corpus import triaged

    return triaged.bundled_findings()


def bundled_starting_with(prefix: str) -> list[str]:
    start = prefix.strip().lower()
    return [identifier for identifier in bundled_findings() if start and identifier.startswith(start)]


def _read(db: Database, clauses: str, *values: object) -> list[Finding]:
    rows = db.rows(f"SELECT * FROM findings {clauses}", *values)
    try:
        return [Finding.from_json(with_json(row, "needs", "conditions", "cann", "also")) for row in rows]
    except (ValueError, TypeError) as error:
        raise CorpusError(f"a finding in {db.path} is damaged: {error}") from None


def _page(query: Query, limit: int | None, offset: int) -> tuple[str, list[object]]:
    condition, values = query.where()
    if query.text:  # A search reads every row, which is quicker as they lie. The index still gives order and JSON.
        condition = f"+rowid IN (SELECT rowid FROM findings NOT INDEXED WHERE {condition})"
    clauses = f"WHERE {condition} ORDER BY {WORST_FIRST} LIMIT ? OFFSET ?"
    return clauses, [*values, -1 if limit is None else limit, offset]
