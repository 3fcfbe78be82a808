"""Each finding's changes of status. Its standing follows from them alone, so corpora that share them agree on it."""

import json
import re
import secrets
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timezone
from functools import reduce

from fuzzer.corpus.database import Database, Row
from fuzzer.corpus.records import Change, Finding, Occasion, Status

# `step` orders changes of one moment, and `key` those that two corpora made at one moment.
_IN_ORDER = "ORDER BY at, step, history.key"


@dataclass(frozen=True)
class Entry:
    status: Status
    note: str | None = None  # None leaves the note as it is.
    duplicate_of: str | None = None
    decided: bool = False  # By a person.
    was: Status | None = None  # What a run or a replay changed it from. None when the finding is first stored.


@dataclass(frozen=True)
class Standing:
    status: Status = Status.NEW
    note: str = ""
    duplicate_of: str | None = None
    since: str = ""
    decided: bool = False  # Whether a person has ever triaged it.
    fixed: str = ""  # When it was last fixed, if it is `fixed` or `regressed`.

    def after(self, row: Row) -> "Standing":
        """A person's decision always applies. Another change overrides one only if it was made in knowledge of it."""
        status, note = Status(row["status"]), self.note if row["note"] is None else row["note"]
        is_first_stored = row["was"] is None and status is Status.NEW and self.since
        # A later hit from another corpus makes these two `regressed`, and leaves no row.
        was_reopened = row["was"] == Status.REGRESSED and self.status in (Status.FIXED, Status.DUPLICATE)
        is_informed = row["was"] == self.status or was_reopened
        if not row["decided"] and (is_first_stored or (self.decided and not is_informed)):
            return self
        if row["duplicate_of"] == row["finding_id"]:  # The two have become one finding.
            return replace(self, note=note)
        fixed = {Status.FIXED: row["at"], Status.REGRESSED: self.fixed or row["at"]}.get(status, "")
        return Standing(status, note, row["duplicate_of"], row["at"], self.decided or bool(row["decided"]), fixed)


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


def to_the_second(moment: str) -> str:
    return re.sub(r"\.\d+", "", moment)


def this_second() -> str:
    return to_the_second(now())


def last_hit(db: Database, identifier: str) -> str:
    """Empty for a finding that was only loaded."""
    return str(next(iter(db.column("SELECT last_seen FROM findings WHERE id = ? AND hits", identifier)), ""))


def append(db: Database, identifier: str, entry: Entry, occasion: Occasion, at: str | None = None) -> None:
    """Unless it is dated, it goes after all that is known, even what came from a machine whose clock is ahead."""
    (last,) = db.rows("SELECT max(at) AS at, max(step) AS step FROM history WHERE finding_id = ?", identifier)
    # A run has another number in each corpus that it is merged into.
    run = db.column("SELECT key FROM runs WHERE id = ?", occasion.by.removeprefix("run "))
    row = {
        "finding_id": identifier,
        "key": secrets.token_hex(8),
        "at": at or max(now(), last["at"] or "", last_hit(db, identifier)),
        "step": (last["step"] or 0) + 1,
        "run_key": next(iter(run), None),
    }
    db.insert("history", {**row, **asdict(entry), **asdict(occasion)})


def change(db: Database, identifier: str, entry: Entry, occasion: Occasion) -> None:
    append(db, identifier, entry, occasion)
    noted = {} if entry.note is None else {"note": entry.note}
    db.update("findings", identifier, {"status": entry.status, "duplicate_of": entry.duplicate_of, **noted})


def adopt(db: Database, saved: Finding, triaged: str | None, fixed: str | None, occasion: Occasion) -> None:
    """The triage in a saved file counts from the time that it gives. Without one, it yields to any person's."""
    if not _is_news(db, saved, triaged, fixed, occasion.by):
        return
    is_edited = any(row["at"] == triaged and row["status"] != saved.status for row in rows(db, saved.id))
    entry = Entry(saved.status, saved.note, saved.duplicate_of, decided=bool(triaged))
    append(db, saved.id, entry, occasion, triaged or fixed)
    if is_edited and standing(db, saved.id).fixed == triaged and saved.status is Status.FIXED:
        # The file's time is from before the edit, and the hits since then are no regression.
        append(db, saved.id, Entry(Status.FIXED, was=Status.FIXED), occasion)
    settle(db, saved.id)


def yields_to(db: Database, saved: Finding, triaged: str | None, fixed: str | None) -> bool:
    """Whether a saved file with a time would change the standing, if it were loaded."""
    if not (at := triaged or fixed) or not _is_news(db, saved, triaged, fixed, "import"):
        return False
    entry = Entry(saved.status, saved.note, saved.duplicate_of, decided=bool(triaged))
    offered = {"finding_id": saved.id, "at": at, **asdict(entry)}
    together = sorted([*rows(db, saved.id), offered], key=lambda row: row["at"])
    return reduce(Standing.after, together, Standing()) != standing(db, saved.id)


def _is_news(db: Database, saved: Finding, triaged: str | None, fixed: str | None, by: str) -> bool:
    known, offered = rows(db, saved.id), (saved.status, saved.note, saved.duplicate_of)
    at = triaged or fixed
    # The versions of this file that have been loaded, or the change from which it was saved.
    alike = [row for row in known if (row["at"] == at if at else row["by"] == by)]
    held = standing(db, saved.id)
    if alike and (alike[-1]["status"], alike[-1]["note"], alike[-1]["duplicate_of"]) == offered:
        return False
    is_held = (held.status, held.note, held.duplicate_of) == offered
    is_held &= held.since >= (at or "")
    is_spent = (is_held and held.decided) if triaged else (is_held or held.decided)
    return not (known and is_spent)


def rows(db: Database, identifier: str) -> list[Row]:
    return db.rows(f"SELECT * FROM history WHERE finding_id = ? {_IN_ORDER}", identifier)


def standing(db: Database, identifier: str, may_be_duplicate: bool = True) -> Standing:
    result = Standing()
    for row in rows(db, identifier):
        result = result.after(row if may_be_duplicate or not row["duplicate_of"] else _as_note(row))
    return result


def triaged_at(db: Database, identifier: str) -> str | None:
    held = standing(db, identifier)
    return held.since if held.decided else None


def settle(db: Database, identifier: str, may_be_duplicate: bool = True) -> None:
    """After changes have come from elsewhere."""
    if (settled := standing(db, identifier, may_be_duplicate)).since:
        triage = {"status": settled.status, "note": settled.note, "duplicate_of": settled.duplicate_of}
        db.update("findings", identifier, triage)


def break_circles(db: Database) -> None:
    """Findings that are each other's duplicates would hide their bug. The oldest of those decisions gives way."""
    marked = db.rows("SELECT id, duplicate_of FROM findings WHERE duplicate_of IS NOT NULL")
    originals = {row["id"]: row["duplicate_of"] for row in marked}
    while originals:
        chain = [next(iter(originals))]
        while chain[-1] in originals:
            chain.append(originals.pop(chain[-1]))
        if circle := chain[chain.index(chain[-1]) : -1]:
            settle(db, min(circle, key=lambda each: (standing(db, each).since, each)), may_be_duplicate=False)


def changes(db: Database, identifier: str) -> list[Change]:
    sql = "SELECT history.*, runs.id AS run FROM history LEFT JOIN runs ON runs.key = run_key WHERE finding_id = ?"
    found, note = [], ""
    for row in db.rows(f"{sql} {_IN_ORDER}", identifier):
        note = note if row["note"] is None else row["note"]
        by = f"run {row['run']}" if row["run"] else "an old run" if row["run_key"] else row["by"]
        occasion = Occasion(by, row["source"], row["backend"], json.loads(row["environment"]))
        found.append(Change(to_the_second(row["at"]), Status(row["status"]), note, occasion))
    return found


def _as_note(row: Row) -> Row:
    return {**row, "duplicate_of": row["finding_id"]}
