"""The record of runs, and its bounds."""

import secrets
from collections.abc import Mapping
from dataclasses import asdict

from fuzzer.corpus import history, liveness
from fuzzer.corpus.database import Database, Row, with_json
from fuzzer.corpus.records import Cell, LastStageResult, Run, RunState, Sample, TargetResult
from fuzzer.errors import CorpusError

MOST_RUNS = 1000  # And as many unfinished ones, so that short runs never push out one that goes on for days.
MOST_SAMPLES = 512  # For one run. Past it, every other one goes.

_COLUMNS = "id, started, finished, backend, seed, environment"


def start(db: Database, backend: str, seed: int, environment: Mapping[str, str]) -> int:
    """Its key is the same in every corpus that it is merged into, and sorts by age."""
    started = history.now()
    key = f"{started} {secrets.token_hex(8)}"
    run = {"started": history.to_the_second(started), "backend": backend, "seed": seed, "environment": {**environment}}
    db.insert("runs", {"key": key, "process": liveness.this_process(), **run})
    forget_old(db, sparing=key)
    return int(db.column("SELECT id FROM runs WHERE key = ?", key)[0])


def forget_old(db: Database, sparing: str = "") -> None:
    for state in ("NULL", "NOT NULL"):
        old = f"SELECT id FROM runs WHERE finished IS {state} ORDER BY key DESC LIMIT -1 OFFSET {MOST_RUNS}"
        db.execute(f"DELETE FROM runs WHERE id IN ({old}) AND key != ?", sparing)


def newest_first(db: Database) -> list[Run]:
    sampled = "iif(finished IS NULL, (SELECT max(seconds) FROM run_samples WHERE run_id = id), NULL) AS sampled"
    found = []
    for row in db.rows(f"SELECT {_COLUMNS}, process, {sampled} FROM runs ORDER BY key DESC"):
        process, seconds = row.pop("process"), row.pop("sampled") or 0
        state = RunState.FINISHED if row["finished"] else liveness.state(process, row["started"], seconds)
        found.append(Run(**with_json(row, "environment"), state=state))
    return found


def hits(db: Database, run: int) -> dict[str, int]:
    return {row["finding_id"]: row["hits"] for row in db.rows("SELECT * FROM run_findings WHERE run_id = ?", run)}


def add_sample(db: Database, run: int, sample: Sample) -> None:
    db.insert("run_samples", {"run_id": run, **asdict(sample)})
    rows = db.column("SELECT rowid FROM run_samples WHERE run_id = ? ORDER BY seconds", run)
    for row in rows[1:-1:2] if len(rows) > MOST_SAMPLES else ():
        db.execute("DELETE FROM run_samples WHERE rowid = ?", row)


def samples(db: Database, run: int) -> list[Sample]:
    sql = "SELECT seconds, cases, coverage, findings FROM run_samples WHERE run_id = ? ORDER BY seconds"
    return [Sample(**row) for row in db.rows(sql, run)]


def results(db: Database, run: int | None) -> tuple[Row, list[TargetResult]]:
    runs = db.rows(f"SELECT {_COLUMNS} FROM runs WHERE id = coalesce(?, id) ORDER BY key DESC LIMIT 1", run)
    if not runs:
        raise CorpusError(f"there is no run {run}" if run is not None else "there is no run yet: see `npufuzz run`")
    targets = []
    for row in db.rows("SELECT * FROM run_targets WHERE run_id = ? ORDER BY file, name", runs[0]["id"]):
        fields = with_json(row, "rejected", "skipped", "kernels", "dtypes", "last_stage", "advice", "out_of_reach")
        del fields["run_id"]
        fields["dtypes"] = {dtype: Cell(**cell) for dtype, cell in fields["dtypes"].items()}
        fields["last_stage"] = LastStageResult(**fields["last_stage"])
        fields["has_reference"] = bool(fields["has_reference"])
        targets.append(TargetResult(**fields))
    return with_json(runs[0], "environment"), targets
