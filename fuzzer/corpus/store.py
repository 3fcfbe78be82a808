"""Reads and writes a corpus. Each method is one transaction, and safe to call from any thread."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fuzzer.cases import encoding
from fuzzer.cases.recipe import Recipe
from fuzzer.cases.simplicity import simplicity
from fuzzer.corpus import schema, triaged
from fuzzer.corpus.queries import WORST_FIRST, Query
from fuzzer.corpus.records import (
    Cell,
    Change,
    Finding,
    Occasion,
    Reproducer,
    Run,
    Sample,
    Status,
    Survey,
    TargetResult,
    fault_from_json,
    fault_to_json,
    source_hash,
)
from fuzzer.errors import CorpusError

DEFAULT_PATH = Path("corpus/corpus.db")
MOST_RUNS = 1000
MOST_SAMPLES = 512  # For one run. Past it, every other one goes.


class Corpus:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = schema.connect(path)
        self._lock = threading.RLock()

    @classmethod
    def existing(cls, path: Path, sought: Sequence[str] = ()) -> "Corpus":
        """For commands that only read. A mistyped path is an error, unless the IDs `sought` all ship with npufuzz."""
        if path.exists():
            return cls(path)
        if path != DEFAULT_PATH and not (sought and all(map(_shipped_starting_with, sought))):
            raise CorpusError(f"{path}: no such corpus")
        return cls(Path(":memory:"))

    def close(self) -> None:
        self._db.close()

    def findings(self, where: str = "1", *values: object) -> list[Finding]:
        rows = self._rows(f"SELECT * FROM findings WHERE {where} ORDER BY file, target, first_seen, id", *values)
        return [Finding.from_json(_with_json(row, "needs", "conditions")) for row in rows]

    def select(self, query: Query, limit: int | None = None, offset: int = 0) -> list[Finding]:
        """Worst first."""
        where, values = query.where()
        sql = f"SELECT * FROM findings WHERE {where} ORDER BY {WORST_FIRST} LIMIT ? OFFSET ?"
        rows = self._rows(sql, *values, -1 if limit is None else limit, offset)
        return [Finding.from_json(_with_json(row, "needs", "conditions")) for row in rows]

    def count(self, query: Query) -> int:
        where, values = query.where()
        return int(self._rows(f"SELECT count(*) AS found FROM findings WHERE {where}", *values)[0]["found"])

    def finding(self, identifier: str) -> Finding | None:
        return next(iter(self.findings("id = ?", identifier)), None)

    def look_up(self, prefix: str) -> tuple[Finding, Reproducer]:
        """By the start of an ID. A finding that ships with npufuzz is there even before a run has hit it."""
        start = prefix.strip().lower()
        stored = self.findings("id >= ? AND id < ?", start, start + "g") if start else []
        matches = [finding.id for finding in stored] or _shipped_starting_with(prefix)
        if len(matches) != 1:
            several = f"{len(matches)} findings start with '{prefix}': {', '.join(matches[:8])}"
            raise CorpusError(several if matches else f"there is no finding '{prefix}': see `npufuzz list`")
        return (stored[0], self.reproducer(matches[0])) if stored else triaged.shipped()[matches[0]]

    def reproducer(self, identifier: str) -> Reproducer:
        with self._lock:
            (row,) = self._rows("SELECT * FROM reproducers WHERE finding_id = ?", identifier)
            tensors = self._rows("SELECT * FROM tensors WHERE finding_id = ?", identifier)
            artifacts = self._rows("SELECT * FROM artifacts WHERE finding_id = ?", identifier)
        try:
            case = encoding.decode(json.loads(row["inputs"]), {tensor["name"]: tensor["bytes"] for tensor in tensors})
            fault = fault_from_json(json.loads(row["fault"]), {each["name"]: each["text"] for each in artifacts})
            environment, survey = json.loads(row["environment"]), Survey.from_json(json.loads(row["survey"]))
        except (ValueError, KeyError, TypeError) as error:
            raise CorpusError(f"the reproducer of {identifier} in {self.path} is damaged: {error!r}") from None
        return Reproducer(case, fault, Path(row["path"]), row["source"], row["soc"], environment, survey)

    def history(self, identifier: str) -> list[Change]:
        """Oldest first."""
        return [
            Change(
                row["at"],
                Status(row["status"]),
                row["note"],
                Occasion(row["by"], row["source"], row["backend"], json.loads(row["environment"])),
            )
            for row in self._rows("SELECT * FROM history WHERE finding_id = ? ORDER BY at, id", identifier)
        ]

    def runs(self) -> list[Run]:
        """Newest first."""
        return [Run(**_with_json(row, "environment")) for row in self._rows("SELECT * FROM runs ORDER BY id DESC")]

    def samples(self, run: int) -> list[Sample]:
        sql = "SELECT seconds, cases, coverage, findings FROM run_samples WHERE run_id = ? ORDER BY seconds"
        return [Sample(**row) for row in self._rows(sql, run)]

    def known(self, file: str, target: str) -> list[tuple[Finding, Reproducer]]:
        """A target's stored findings, and those that ship for it."""
        stored = {
            each.id: (each, self.reproducer(each.id)) for each in self.findings("file = ? AND target = ?", file, target)
        }
        shipped = [each for each in triaged.shipped().values() if (each[0].file, each[0].target) == (file, target)]
        return [*stored.values(), *(each for each in shipped if each[0].id not in stored)]

    def run_results(self, run: int | None) -> tuple[dict[str, Any], list[TargetResult]]:
        """A run's own row and its targets' results: the latest run's if none is named."""
        runs = self._rows("SELECT * FROM runs WHERE id = coalesce(?, (SELECT max(id) FROM runs))", run)
        if not runs:
            raise CorpusError(f"there is no run {run}" if run is not None else "there is no run yet: see `npufuzz run`")
        results = []
        for row in self._rows("SELECT * FROM run_targets WHERE run_id = ? ORDER BY file, name", runs[0]["id"]):
            fields = _with_json(row, "rejected", "skipped", "kernels", "dtypes")
            del fields["run_id"]
            fields["dtypes"] = {dtype: Cell(**cell) for dtype, cell in fields["dtypes"].items()}
            results.append(TargetResult(**fields))
        return _with_json(runs[0], "environment"), results

    def labels(self) -> dict[Path, str]:
        """By where each finding's file was."""
        rows = self._rows("SELECT DISTINCT path, file FROM reproducers JOIN findings ON id = finding_id")
        return {Path(row["path"]): row["file"] for row in rows}

    def kept_recipes(self, file: str, target: str) -> list[Recipe]:
        rows = self._rows("SELECT recipes FROM kept_cases WHERE file = ? AND target = ?", file, target)
        return [Recipe.from_json(fields) for row in rows for fields in json.loads(row["recipes"])]

    def start_run(self, backend: str, seed: int, environment: Mapping[str, str]) -> int:
        with self._writing():
            run = {"started": _now(), "backend": backend, "seed": seed, "environment": dict(environment)}
            number = int(self._db.table("runs").insert(run).last_rowid or 0)
            self._forget_runs(number - MOST_RUNS)
            return number

    def add_sample(self, run: int, sample: Sample) -> None:
        with self._writing():
            self._db.table("run_samples").insert({"run_id": run, **asdict(sample)})
            rows = self._rows("SELECT rowid FROM run_samples WHERE run_id = ? ORDER BY seconds", run)
            if len(rows) > MOST_SAMPLES:
                thinned = [(row["rowid"],) for row in rows[1:-1:2]]
                self._db.conn.executemany("DELETE FROM run_samples WHERE rowid = ?", thinned)

    def finish_run(self, run: int) -> None:
        with self._writing():
            self._db.table("runs").update(run, {"finished": _now()})

    def save_progress(self, run: int, result: TargetResult, kept: list[Recipe]) -> None:
        with self._writing():
            self._db.table("run_targets").insert({"run_id": run, **asdict(result)}, replace=True)
            if kept:
                row = {"file": result.file, "target": result.name, "recipes": [vars(recipe) for recipe in kept]}
                self._db.table("kept_cases").insert(row, replace=True)

    def record(self, run: int | None, finding: Finding, reproducer: Reproducer, superseding: str | None = None) -> None:
        """Adds a finding, or gives a known one this reproducer if it is the better. Its triage and hits stay."""
        with self._writing():
            self._db.execute("DELETE FROM findings WHERE id = ?", [superseding])
            known = self.finding(finding.id)
            if known and not _is_better(reproducer, self.reproducer(finding.id)):
                return
            if known:
                kept = {name: getattr(known, name) for name in ("status", "note", "duplicate_of", "hits")}
                finding = replace(finding, **kept)
                self._db.table("findings").update(finding.id, asdict(finding))
            else:
                self._db.table("findings").insert({**asdict(finding), "first_seen": _now(), "last_seen": _now()})
                by, source = f"run {run}" if run else "import", source_hash(reproducer.source)
                self._set_status(finding, finding.status, Occasion(by, source, finding.backend, reproducer.environment))
            self._write_reproducer(run, finding.id, reproducer)

    def add_hits(self, run: int, hits: Mapping[str, int], occasion: Occasion) -> None:
        """A `fixed` finding that is hit has regressed. An untriaged one takes the triage that ships for it."""
        with self._writing():
            for identifier, count in hits.items():
                if not (finding := self.finding(identifier)):
                    continue
                if finding.status is Status.FIXED:
                    self._set_status(finding, Status.REGRESSED, occasion)
                elif finding.status is Status.NEW and not finding.hits and identifier in triaged.shipped():
                    shipped = triaged.shipped()[identifier][0]
                    self._set_status(replace(finding, note=shipped.note), shipped.status, occasion)
                self._db.table("findings").update(identifier, {"hits": finding.hits + count, "last_seen": _now()})
                self._db.execute(
                    "INSERT INTO run_findings VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET hits = hits + excluded.hits",
                    [run, identifier, count],
                )

    def change_status(self, finding: Finding, status: Status, occasion: Occasion) -> Finding:
        """Unless somebody has changed it since `finding` was read. Returns it as it now stands."""
        with self._writing():
            if (now := self.finding(finding.id)) and now.status is finding.status:
                self._set_status(now, status, occasion)
            return self.finding(finding.id) or finding

    def discard(self, identifier: str) -> None:
        """For a failure that turned out to be another finding's."""
        with self._writing():
            self._db.execute("DELETE FROM findings WHERE id = ?", [identifier])

    def triage(self, prefix: str, status: Status, note: str | None, duplicate_of: str | None = None) -> Finding:
        finding, reproducer = self.look_up(prefix)
        original = self.look_up(duplicate_of)[0].id if duplicate_of else finding.duplicate_of
        if original == finding.id:
            raise CorpusError(f"{finding.id} cannot be a duplicate of itself")
        finding = replace(finding, duplicate_of=original if status is Status.DUPLICATE else None)
        self.record(None, finding, reproducer)
        finding = replace(finding, status=status, note=finding.note if note is None else note)
        with self._writing():
            occasion = Occasion("triage", source_hash(reproducer.source), finding.backend, reproducer.environment)
            self._set_status(finding, status, occasion)
            self._db.table("findings").update(finding.id, {"duplicate_of": finding.duplicate_of})
        return finding

    def _set_status(self, finding: Finding, status: Status, occasion: Occasion) -> None:
        self._db.table("findings").update(finding.id, {"status": status, "note": finding.note})
        change = {"finding_id": finding.id, "at": _now(), "status": status, "note": finding.note}
        self._db.table("history").insert({**change, **asdict(occasion)})

    def _forget_runs(self, up_to: int) -> None:
        self._db.execute("UPDATE reproducers SET run_id = NULL WHERE run_id <= ?", [up_to])
        for table in ("run_targets", "run_findings", "run_samples"):
            self._db.execute(f"DELETE FROM {table} WHERE run_id <= ?", [up_to])
        self._db.execute("DELETE FROM runs WHERE id <= ?", [up_to])

    def _write_reproducer(self, run: int | None, identifier: str, reproducer: Reproducer) -> None:
        inputs, elements = encoding.encode(reproducer.case)
        row = {
            "finding_id": identifier,
            "run_id": run,
            "inputs": inputs,
            "fault": fault_to_json(reproducer.fault),
            "path": str(reproducer.path),
            "source": reproducer.source,
            "device": reproducer.environment.get("device", ""),
            "soc": reproducer.soc,
            "environment": reproducer.environment,
            "survey": asdict(reproducer.survey),
        }
        self._db.table("reproducers").insert(row, replace=True)
        for table, named in (("tensors", elements), ("artifacts", reproducer.fault.artifacts)):
            self._db.execute(f"DELETE FROM {table} WHERE finding_id = ?", [identifier])
            self._db.conn.executemany(
                f"INSERT INTO {table} VALUES (?, ?, ?)", [(identifier, *each) for each in named.items()]
            )

    def _rows(self, sql: str, *values: object) -> list[dict[str, Any]]:
        with self._lock, schema.explained(self.path):
            return list(self._db.query(sql, values))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock, schema.explained(self.path), schema.writing(self._db):
            yield


def _shipped_starting_with(prefix: str) -> list[str]:
    start = prefix.strip().lower()
    return [identifier for identifier in triaged.shipped() if start and identifier.startswith(start)]


def _is_better(new: Reproducer, old: Reproducer) -> bool:
    """One for today's source is, however large: the old one may no longer fail."""
    return (new.source, new.path) != (old.source, old.path) or simplicity(new.case) < simplicity(old.case)


def _with_json(row: dict[str, Any], *columns: str) -> dict[str, Any]:
    return {**row, **{column: json.loads(row[column]) for column in columns}}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
