"""Unites another corpus with ours.

Every rule is a union or a choice by a total order. So merges may be repeated, and made in any order.
"""

import json
import os.path
from dataclasses import asdict, dataclass, replace

from fuzzer.cases.encoding import fingerprint
from fuzzer.cases.recipe import Recipe
from fuzzer.corpus import history, regressions, reproducers, runs, succession
from fuzzer.corpus.database import Database, Row, with_json
from fuzzer.corpus.records import MOST_KEPT_CASES, Finding, Reproducer, fault_to_json
from fuzzer.errors import CorpusError

_TRIAGE = ("status", "note", "duplicate_of")
_TALLY = ("hits", "first_seen", "last_seen")


@dataclass(frozen=True)
class Merged:
    added: int  # Findings.
    updated: int  # Findings that were here, and now have another reproducer, triage or count.
    runs: int


def merge(ours: Database, theirs: Database) -> Merged:
    """Inside a transaction of each."""
    before, runs_before = _digests(ours), set(ours.column("SELECT key FROM runs"))
    try:
        _Merge(ours, theirs).run()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CorpusError(f"cannot merge {theirs.path}: a record is damaged: {error!r}") from None
    after = _digests(ours)
    updated = sum(after[each] != before[each] for each in after.keys() & before.keys())
    return Merged(len(after.keys() - before.keys()), updated, len({*ours.column("SELECT key FROM runs")} - runs_before))


class _Merge:
    def __init__(self, ours: Database, theirs: Database) -> None:
        self.ours, self.theirs = ours, theirs

    def run(self) -> None:
        numbers = {run["id"]: self._unite_run(run) for run in self.theirs.rows("SELECT * FROM runs ORDER BY key")}
        for finding in self.theirs.rows("SELECT * FROM findings"):
            self._unite_finding(finding, numbers)
        self._unite_successors()
        for kept in self.theirs.rows("SELECT * FROM kept_cases"):
            self._unite_kept_cases(kept)
        runs.forget_old(self.ours)
        regressions.reconcile(self.ours)

    def _unite_run(self, run: Row) -> int:
        """Returns its number here. Of two copies of one run, the later is the fuller."""
        is_new = self.ours.insert("runs", {**run, "id": None}, "IGNORE")
        number: int = self.ours.column("SELECT id FROM runs WHERE key = ?", run["key"])[0]
        if is_new or _progress(self.theirs, run["id"]) > _progress(self.ours, number):
            self.ours.update("runs", number, {"finished": run["finished"]})
            for table in ("run_targets", "run_samples"):
                self.ours.execute(f"DELETE FROM {table} WHERE run_id = ?", number)
                for row in self.theirs.rows(f"SELECT * FROM {table} WHERE run_id = ?", run["id"]):
                    self.ours.insert(table, {**row, "run_id": number})
        return number

    def _unite_finding(self, their: Row, numbers: dict[int, int]) -> None:
        identifier = Finding.from_json(with_json(their, "needs", "conditions", "cann", "also")).id
        offered = reproducers.read(self.theirs, identifier)
        (run,) = self.theirs.column("SELECT run_id FROM reproducers WHERE finding_id = ?", identifier)
        own = next(iter(self.ours.rows("SELECT * FROM findings WHERE id = ?", identifier)), None)
        if own is None:
            self.ours.insert("findings", own := their)
            reproducers.write(self.ours, numbers.get(run), identifier, offered)
        elif _rank(their, offered) < _rank(own, held := reproducers.read(self.ours, identifier)):
            self.ours.update("findings", identifier, _description(their))
            path = held.path if os.path.isfile(held.path) else offered.path  # noqa: PTH113 (Path's may raise)
            reproducers.write(self.ours, numbers.get(run), identifier, replace(offered, path=path))
        self._unite_hits(own, their)
        for row in self.theirs.rows("SELECT * FROM sharers WHERE finding_id = ?", identifier):
            self.ours.insert("sharers", row, "IGNORE")
        succession.list_sharers(self.ours, identifier)
        for row in history.rows(self.theirs, identifier):
            self.ours.insert("history", row, "IGNORE")
        history.settle(self.ours, identifier)

    def _unite_hits(self, own: Row, their: Row) -> None:
        """Each run's hits count once, by whatever way they come."""
        identifier = their["id"]
        outside_runs = max(
            own["hits"] - _hits_of_runs(self.ours, identifier) if own is not their else 0,
            their["hits"] - _hits_of_runs(self.theirs, identifier),
        )
        for row in self.theirs.rows("SELECT finding_id, run_key, hits FROM run_hits WHERE finding_id = ?", identifier):
            self.ours.execute(
                "INSERT INTO run_hits VALUES (?, ?, ?) "
                "ON CONFLICT (finding_id, run_key) DO UPDATE SET hits = max(hits, excluded.hits)",
                *row.values(),
            )
        tally = {
            "hits": outside_runs + _hits_of_runs(self.ours, identifier),
            "first_seen": min(own["first_seen"], their["first_seen"]),
            # Without hits, it is only the time of a load.
            "last_seen": max((each["hits"] > 0, each["last_seen"]) for each in (own, their))[1],
        }
        self.ours.update("findings", identifier, tally)

    def _unite_successors(self) -> None:
        """A provisional finding that either side has investigated does not come back."""
        for row in self.theirs.rows("SELECT id, successor FROM successors"):
            self.ours.execute(
                "INSERT INTO successors VALUES (?, ?) "
                "ON CONFLICT (id) DO UPDATE SET successor = min(successor, excluded.successor)",
                *row.values(),
            )
        for old in self.ours.column("SELECT id FROM successors EXCEPT SELECT id FROM findings WHERE investigated"):
            for new in self.ours.column("SELECT successor FROM successors WHERE id = ?", old):
                succession.supersede(self.ours, old, new)

    def _unite_kept_cases(self, their: Row) -> None:
        sql = "SELECT recipes FROM kept_cases WHERE file = ? AND target = ?"
        own = [each for text in self.ours.column(sql, their["file"], their["target"]) for each in json.loads(text)]
        united = {_canonical(each): each for each in [*json.loads(their["recipes"]), *own]}
        cheapest = sorted(united, key=lambda text: (Recipe.from_json(united[text]).budget, text))[:MOST_KEPT_CASES]
        if set(cheapest) != set(map(_canonical, own)):
            self.ours.insert("kept_cases", {**their, "recipes": [united[text] for text in cheapest]}, "REPLACE")


def _rank(finding: Row, reproducer: Reproducer) -> tuple[object, ...]:
    """Lower is kept: the last triaged, the simpler, then the one that tells more. The rest breaks ties."""
    case, fault, survey = reproducer.case, reproducer.fault, reproducer.survey
    lacks = (not reproducer.source, -len(reproducer.profile), -finding["reruns"], not survey.picture, not survey.grid)
    rest = [_description(finding), fault_to_json(fault), fault.artifacts, asdict(survey), reproducer.environment]
    return (
        not finding["investigated"],
        -reproducer.decided,
        reproducers.size(reproducer),
        (*lacks, not reproducer.explanation),
        fingerprint(case),
        _canonical([*rest, reproducer.soc, reproducer.source, reproducer.profile, repr(reproducer.explanation)]),
    )


def _description(finding: Row) -> Row:
    """The columns that go with the reproducer."""
    return {name: value for name, value in finding.items() if name not in ("id", "also", *_TRIAGE, *_TALLY)}


def _progress(db: Database, run: int) -> tuple[object, ...]:
    (row,) = db.rows(
        """SELECT coalesce(finished, ''), (SELECT total(cases) FROM run_targets WHERE run_id = id),
        (SELECT total(seconds) FROM run_targets WHERE run_id = id),
        (SELECT coalesce(max(seconds), -1) FROM run_samples WHERE run_id = id) FROM runs WHERE id = ?""",
        run,
    )
    return tuple(row.values())


def _hits_of_runs(db: Database, identifier: str) -> int:
    return sum(db.column("SELECT hits FROM run_hits WHERE finding_id = ?", identifier))


def _digests(db: Database) -> dict[str, int]:
    sql = "SELECT findings.*, inputs FROM findings LEFT JOIN reproducers ON finding_id = id"
    return {row["id"]: hash(tuple(row.values())) for row in db.rows(sql)}


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)
