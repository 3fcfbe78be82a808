"""What happens when one finding takes another's place: the triage moves, and the old ID leads to the new."""

import json

from fuzzer.corpus import history
from fuzzer.corpus.database import Database


def supersede(db: Database, old: str, new: str) -> None:
    if old == new or not db.column("SELECT id FROM findings WHERE id = ?", new):
        return
    moved = db.execute("UPDATE OR IGNORE history SET finding_id = ? WHERE finding_id = ? AND decided", new, old)
    for table, column in (("findings", "duplicate_of"), ("history", "duplicate_of"), ("successors", "successor")):
        db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", new, old)
    db.execute("UPDATE OR IGNORE sharers SET finding_id = ? WHERE finding_id = ?", new, old)
    list_sharers(db, new)
    db.execute("DELETE FROM findings WHERE id = ?", old)
    db.insert("successors", {"id": old, "successor": new}, "REPLACE")
    if moved or db.column("SELECT id FROM findings WHERE id = ? AND duplicate_of = id", new):
        history.settle(db, new)
        history.break_circles(db)


def list_sharers(db: Database, identifier: str) -> None:
    """Adds their names to `also`, which a saved finding keeps without their cases."""
    names = db.column("SELECT target FROM sharers WHERE finding_id = ?", identifier)
    for row in db.rows("SELECT target, also FROM findings WHERE id = ?", identifier) if names else ():
        db.update("findings", identifier, {"also": sorted({*json.loads(row["also"]), *names} - {row["target"]})})


def discard(db: Database, identifier: str, successor: str | None) -> None:
    """With no successor to take it, a person's triage keeps the finding itself in the corpus."""
    if not db.column("SELECT id FROM findings WHERE id = ?", identifier):
        return
    if successor := successor or _only_one_alike(db, identifier):
        supersede(db, identifier, successor)
    elif not history.standing(db, identifier).decided:
        db.execute("DELETE FROM findings WHERE id = ?", identifier)


def _only_one_alike(db: Database, identifier: str) -> str | None:
    alike: list[str] = db.column(
        """SELECT other.id FROM findings AS own JOIN findings AS other USING (file, target, kind, signature)
        WHERE own.id = ? AND other.id != own.id AND other.investigated""",
        identifier,
    )
    return alike[0] if len(alike) == 1 else None
