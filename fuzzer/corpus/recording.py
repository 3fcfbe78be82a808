"""Takes findings in, with their reproducers and hits: from a run, or from saved files. All inside a transaction."""

from collections.abc import Sequence
from dataclasses import asdict

from fuzzer.corpus import findings, history, reproducers, triaged
from fuzzer.corpus.database import Database
from fuzzer.corpus.history import Entry
from fuzzer.corpus.records import Finding, Occasion, Reproducer, Status

_KEPT_WITH_A_NEW_REPRODUCER = ("id", "status", "note", "duplicate_of", "hits")


def record(db: Database, run: int | None, finding: Finding, reproducer: Reproducer) -> None:
    if not findings.by_id(db, finding.id):
        _add(db, run, finding, reproducer)
        occasion = findings.occasion(db, f"run {run}" if run else "import", finding)
        history.append(db, finding.id, Entry(finding.status, finding.note, finding.duplicate_of), occasion)
    elif reproducers.is_better(reproducer, reproducers.read(db, finding.id)):
        _describe_again(db, run, finding, reproducer)


def add_hits(db: Database, run: int, identifier: str, count: int, occasion: Occasion) -> None:
    if not (finding := findings.by_id(db, identifier)):
        return
    known, _ = triaged.bundled_findings().get(identifier, (None, None))
    if finding.status is Status.FIXED:
        history.change(db, identifier, Entry(Status.REGRESSED, was=Status.FIXED), occasion)
    elif finding.status is Status.NEW and known and not history.triaged_at(db, identifier):
        history.change(db, identifier, Entry(known.status, known.note, known.duplicate_of), occasion)
    db.update("findings", identifier, {"hits": finding.hits + count, "last_seen": history.this_second()})
    db.execute(
        "INSERT INTO run_hits SELECT ?, key, ? FROM runs WHERE id = ? "
        "ON CONFLICT DO UPDATE SET hits = hits + excluded.hits",
        *(identifier, count, run),
    )


def load(db: Database, saved: Sequence[triaged.Saved]) -> tuple[int, int]:
    before = {each.finding.id: findings.by_id(db, each.finding.id) for each in saved}
    for each in saved:
        if not findings.by_id(db, each.finding.id):
            _add(db, None, each.finding, each.reproducer)
        elif reproducers.size(each.reproducer) < reproducers.size(reproducers.read(db, each.finding.id)):
            _describe_again(db, None, each.finding, each.reproducer)
        history.adopt(db, each.finding, each.triaged, findings.occasion(db, "import", each.finding))
    history.break_circles(db)
    updated = [old for old in before.values() if old and old != findings.by_id(db, old.id)]
    return list(before.values()).count(None), len(updated)


def _add(db: Database, run: int | None, finding: Finding, reproducer: Reproducer) -> None:
    now = history.this_second()
    db.insert("findings", {**asdict(finding), "first_seen": now, "last_seen": now})
    reproducers.write(db, run, finding.id, reproducer)


def _describe_again(db: Database, run: int | None, finding: Finding, reproducer: Reproducer) -> None:
    changes = {name: value for name, value in asdict(finding).items() if name not in _KEPT_WITH_A_NEW_REPRODUCER}
    db.update("findings", finding.id, changes)
    reproducers.write(db, run, finding.id, reproducer)
