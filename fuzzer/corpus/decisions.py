"""A person's triage. All inside a transaction."""

from collections.abc import Collection, Sequence
from datetime import datetime

from fuzzer.corpus import findings, history
from fuzzer.corpus.database import Database
from fuzzer.corpus.queries import storable
from fuzzer.corpus.records import DECIDED, Finding, Status
from fuzzer.errors import CorpusError


def triage(
    db: Database, prefixes: Sequence[str], status: Status, note: str | None, duplicate_of: str | None
) -> list[Finding]:
    if duplicate_of is not None and status is not Status.DUPLICATE:
        raise CorpusError(f"a finding that duplicates another has the status duplicate, not {status}")
    chosen = {finding.id: finding for finding in (_stored(db, prefix) for prefix in prefixes)}
    original = None if duplicate_of is None else _original(db, duplicate_of, chosen)
    for finding in chosen.values():
        of = (original or finding.duplicate_of) if status is Status.DUPLICATE else None
        if status is Status.DUPLICATE and not of:
            raise CorpusError(f"say which finding {finding.id} is a duplicate of, with --duplicate-of ID")
        entry = history.Entry(status, note and storable(note), of, decided=True)
        history.change(db, finding.id, entry, findings.occasion(db, "triage", finding))
        if status in DECIDED:
            moment = datetime.fromisoformat(history.standing(db, finding.id).since).timestamp()
            db.execute("UPDATE reproducers SET decided = ? WHERE finding_id = ?", moment, finding.id)
    return [changed for identifier in chosen if (changed := findings.by_id(db, identifier))]


def _stored(db: Database, prefix: str) -> Finding:
    """A bundled one is stored first."""
    if finding := findings.by_id(db, identifier := findings.resolve(db, prefix)):
        return finding
    from fuzzer.corpus import recording  # It needs NumPy, which `triage` starts without.

    finding, reproducer = findings.bundled_findings()[identifier]
    recording.record(db, None, finding, reproducer)
    return finding


def _original(db: Database, prefix: str, duplicates: Collection[str]) -> str:
    chain = [_stored(db, prefix).id]
    while (last := findings.by_id(db, chain[-1])) and last.duplicate_of and last.duplicate_of not in chain:
        chain.append(last.duplicate_of)
    if circular := next((each for each in chain if each in duplicates), None):
        way = "" if circular == chain[0] else f", by way of {chain[0]}"
        raise CorpusError(f"{circular} cannot be a duplicate of itself{way}")
    return chain[0]
