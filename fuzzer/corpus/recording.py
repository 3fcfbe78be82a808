"""Takes findings in from a run or from saved files, and saves them. All inside a transaction."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from fuzzer.cases.encoding import fingerprint
from fuzzer.corpus import findings, history, regressions, reproducers, triaged
from fuzzer.corpus.database import Database
from fuzzer.corpus.history import Entry
from fuzzer.corpus.records import DECIDED, Finding, Occasion, Reproducer, Status
from fuzzer.errors import CorpusError

_KEPT_WITH_A_NEW_REPRODUCER = ("id", "status", "note", "duplicate_of", "hits", "also")


def record(db: Database, run: int | None, finding: Finding, reproducer: Reproducer) -> None:
    if not (known := findings.by_id(db, finding.id)):
        _add(db, run, finding, reproducer)
        occasion = findings.occasion(db, f"run {run}" if run else "import", finding)
        history.append(db, finding.id, Entry(finding.status, finding.note, finding.duplicate_of), occasion)
        return
    held = reproducers.read(db, finding.id)
    if finding.investigated:  # These tell of the latest run, whichever reproducer is kept.
        db.update("findings", finding.id, {"masked": finding.masked, "cann": finding.cann})
    if known.status not in DECIDED:
        if reproducers.is_better(reproducer, held):
            _describe_again(db, run, finding, reproducer)
    elif reproducers.has_new_toolchain(reproducer, held):  # Otherwise it stays the one that was triaged.
        _describe_again(db, run, finding, replace(reproducer, profile=held.profile, decided=held.decided))


def add_hits(db: Database, run: int, identifier: str, count: int, occasion: Occasion) -> None:
    if not (finding := findings.by_id(db, identifier)):
        return
    known, _ = triaged.bundled_findings().get(identifier, (None, None))
    if regressions.is_thought_fixed(db, finding):
        history.change(db, identifier, Entry(Status.REGRESSED, was=finding.status), occasion)
    elif finding.status is Status.NEW and known and not history.triaged_at(db, identifier):
        history.change(db, identifier, Entry(known.status, known.note, known.duplicate_of), occasion)
    moment = max(history.now(), history.last_hit(db, identifier))
    db.update("findings", identifier, {"hits": finding.hits + count, "last_seen": moment})
    db.execute(
        "INSERT INTO run_hits SELECT ?, key, ? FROM runs WHERE id = ? "
        "ON CONFLICT (finding_id, run_key) DO UPDATE SET hits = hits + excluded.hits",
        *(identifier, count, run),
    )


def load(db: Database, saved: Sequence[triaged.Saved]) -> tuple[int, int]:
    before = {each.finding.id: findings.by_id(db, each.finding.id) for each in saved}
    for each in saved:
        if not findings.by_id(db, each.finding.id):
            _add(db, None, each.finding, each.reproducer)
        else:
            _take_if_better(db, each)
        history.adopt(db, each.finding, each.triaged, each.fixed, findings.occasion(db, "import", each.finding))
    regressions.reconcile(db)
    updated = [old for old in before.values() if old and old != findings.by_id(db, old.id)]
    return list(before.values()).count(None), len(updated)


def save(db: Database, finding: Finding, reproducer: Reproducer, folder: Path) -> tuple[Path, bool]:
    path, held = triaged.file_of(folder, finding), history.standing(db, finding.id)
    with suppress(CorpusError):  # There is no file, or it is damaged.
        old = triaged.load(path)
        triage = attrgetter("status", "note", "duplicate_of")
        is_same = triage(old.finding) == triage(finding) and (old.triaged or old.fixed) == held.since
        if not is_same and history.yields_to(db, old.finding, old.triaged, old.fixed):
            return path, False
    fixed = held.since if finding.status is Status.FIXED and not held.decided else None
    return triaged.write(folder, finding, reproducer, held.since if held.decided else None, fixed), True


def _take_if_better(db: Database, saved: triaged.Saved) -> None:
    """A decision brings the reproducer that it was made about, since this corpus may hold another bug under its ID."""
    new, held = saved.reproducer, reproducers.read(db, saved.finding.id)
    if (fingerprint(new.case), new.fault.summary) == (fingerprint(held.case), held.fault.summary):
        better = replace(held, explanation=held.explanation or new.explanation)
        if new.decided > held.decided:
            better = replace(better, profile=new.profile or held.profile, decided=new.decided)
        if (better.decided, better.explanation) != (held.decided, held.explanation):
            reproducers.write(db, None, saved.finding.id, better)
    elif (-new.decided, reproducers.size(new)) < (-held.decided, reproducers.size(held)):
        _describe_again(db, None, saved.finding, new)


def _add(db: Database, run: int | None, finding: Finding, reproducer: Reproducer) -> None:
    now = history.this_second()
    db.insert("findings", {**finding.to_json(), "first_seen": now, "last_seen": now})
    reproducers.write(db, run, finding.id, reproducer)


def _describe_again(db: Database, run: int | None, finding: Finding, reproducer: Reproducer) -> None:
    changes = {name: value for name, value in finding.to_json().items() if name not in _KEPT_WITH_A_NEW_REPRODUCER}
    db.update("findings", finding.id, changes)
    reproducers.write(db, run, finding.id, reproducer)
