"""Reads and writes a corpus. Each method is one transaction, and safe to call from any thread.

Whatever needs NumPy is imported where it is used, so that `list` and `triage` start without it.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fuzzer.cases.recipe import Recipe
from fuzzer.corpus import history, runs, succession
from fuzzer.corpus.database import MEMORY, Database, with_json
from fuzzer.corpus.history import Entry
from fuzzer.corpus.queries import AS_JSON, WORST_FIRST, Query, storable
from fuzzer.corpus.records import Change, Finding, Occasion, Reproducer, Run, Sample, Status, TargetResult, source_hash
from fuzzer.errors import CorpusError

if TYPE_CHECKING:
    from fuzzer.corpus.merging import Merged
    from fuzzer.corpus.triaged import Saved

DEFAULT_PATH = Path("corpus/corpus.db")

_MOST_NAMED = 8  # Of the findings that a prefix matches.


class Corpus:
    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path = path
        self._db = Database(path, read_only)

    @classmethod
    def existing(cls, path: Path, sought: Sequence[str] = (), read_only: bool = False) -> "Corpus":
        """Creates no file. A mistyped path is an error, unless the IDs `sought` all ship with npufuzz."""
        if _exists(path):
            return cls(path, read_only)
        if path != DEFAULT_PATH and not (sought and all(map(_shipped_starting_with, sought))):
            raise CorpusError(f"{path}: no such corpus")
        return cls(MEMORY)

    def close(self) -> None:
        self._db.close()

    def findings(self, where: str = "1", *values: object) -> list[Finding]:
        return self._findings(f"WHERE {where} ORDER BY file, target, first_seen, id", *values)

    def select(self, query: Query, limit: int | None = None, offset: int = 0) -> list[Finding]:
        """Worst first."""
        clauses, values = _page(query, limit, offset)
        return self._findings(clauses, *values)

    def select_json(self, query: Query, limit: int | None = None, offset: int = 0) -> list[str]:
        """The same, each as a JSON object. An index holds them ready made."""
        clauses, values = _page(query, limit, offset)
        return self._db.column(f"SELECT {AS_JSON} FROM findings {clauses}", *values)

    def count(self, query: Query) -> int:
        where, values = query.where()
        return int(self._db.column(f"SELECT count(*) FROM findings WHERE {where}", *values)[0])

    def finding(self, identifier: str) -> Finding | None:
        return next(iter(self.findings("id = ?", identifier)), None)

    def duplicates(self, identifier: str) -> list[Finding]:
        """Those that are marked as duplicates of this one."""
        return self.findings("duplicate_of = ?", identifier)

    def resolve(self, prefix: str) -> str:
        """The ID that starts so: of a stored finding, of the one that took its place, or of one that ships."""
        start = storable(prefix.strip().lower())
        starting = f"WHERE id >= ?1 AND id < ?1 || 'g' AND ?1 != '' ORDER BY id LIMIT {_MOST_NAMED + 1}"
        matches: list[str] = (
            self._db.column(f"SELECT id FROM findings {starting}", start)
            or self._db.column(f"SELECT DISTINCT successor FROM successors {starting}", start)
            or _shipped_starting_with(prefix)
        )
        if not matches:
            raise CorpusError(f"there is no finding '{prefix}': see `npufuzz list`")
        if len(matches) > 1:
            count = len(matches) if len(matches) <= _MOST_NAMED else f"more than {_MOST_NAMED}"
            raise CorpusError(f"{count} findings start with '{prefix}': {', '.join(matches[:_MOST_NAMED])}")
        return matches[0]

    def look_up(self, prefix: str) -> tuple[Finding, Reproducer]:
        """By the start of an ID. A finding that ships with npufuzz is there even before a run has hit it."""
        with self._db.reading():
            finding = self.finding(identifier := self.resolve(prefix))
            return (finding, self.reproducer(identifier)) if finding else _shipped()[identifier]

    def reproducer(self, identifier: str) -> Reproducer:
        from fuzzer.corpus import reproducers

        return reproducers.read(self._db, identifier)

    def history(self, identifier: str) -> list[Change]:
        """Oldest first."""
        return history.changes(self._db, identifier)

    def triaged_at(self, identifier: str) -> str | None:
        """When it got its status, if a person has ever triaged it."""
        standing = history.standing(self._db, identifier)
        return standing.since if standing.decided else None

    def runs(self) -> list[Run]:
        """Newest first."""
        return runs.newest_first(self._db)

    def samples(self, run: int) -> list[Sample]:
        return runs.samples(self._db, run)

    def known(self, file: str, target: str) -> list[tuple[Finding, Reproducer]]:
        """A target's stored findings, and those that ship for it."""
        with self._db.reading():
            own = self.findings("file = ? AND target = ?", file, target)
            stored = {each.id: (each, self.reproducer(each.id)) for each in own}
        shipped = [each for each in _shipped().values() if (each[0].file, each[0].target) == (file, target)]
        return [*stored.values(), *(each for each in shipped if each[0].id not in stored)]

    def run_results(self, run: int | None) -> tuple[dict[str, Any], list[TargetResult]]:
        """A run's own row and its targets' results: the latest run's if none is named."""
        return runs.results(self._db, run)

    def labels(self) -> dict[Path, str]:
        """By where each finding's file was."""
        rows = self._db.rows("SELECT DISTINCT path, file FROM reproducers JOIN findings ON id = finding_id")
        return {Path(row["path"]): row["file"] for row in rows}

    def kept_recipes(self, file: str, target: str) -> list[Recipe]:
        texts = self._db.column("SELECT recipes FROM kept_cases WHERE file = ? AND target = ?", file, target)
        return [Recipe.from_json(fields) for text in texts for fields in json.loads(text)]

    def start_run(self, backend: str, seed: int, environment: Mapping[str, str]) -> int:
        with self._db.writing():
            return runs.start(self._db, backend, seed, environment)

    def add_sample(self, run: int, sample: Sample) -> None:
        with self._db.writing():
            runs.add_sample(self._db, run, sample)

    def finish_run(self, run: int) -> None:
        with self._db.writing():
            self._db.update("runs", run, {"finished": _now()})

    def save_progress(self, run: int, result: TargetResult, kept: list[Recipe]) -> None:
        with self._db.writing():
            self._db.insert("run_targets", {"run_id": run, **asdict(result)}, "REPLACE")
            if kept:
                row = {"file": result.file, "target": result.name, "recipes": [vars(recipe) for recipe in kept]}
                self._db.insert("kept_cases", row, "REPLACE")

    def record(self, run: int | None, finding: Finding, reproducer: Reproducer, superseding: str | None = None) -> None:
        """Adds a finding, or gives a known one this reproducer if it is the better. Its triage and hits stay."""
        from fuzzer.corpus import reproducers

        with self._db.writing():
            if not self.finding(finding.id):
                self._add(run, finding, reproducer)
                entry = Entry(finding.status, finding.note, finding.duplicate_of)
                history.append(self._db, finding.id, entry, self._occasion(f"run {run}" if run else "import", finding))
            elif reproducers.is_better(reproducer, self.reproducer(finding.id)):
                self._describe_again(run, finding, reproducer)
            if superseding:
                succession.supersede(self._db, superseding, finding.id)

    def add_hits(self, run: int, hits: Mapping[str, int], occasion: Occasion) -> None:
        """A `fixed` finding that is hit has regressed. An untriaged one takes the triage that ships for it."""
        with self._db.writing():
            for identifier, count in hits.items():
                if not (finding := self.finding(identifier)):
                    continue
                is_fresh = finding.status is Status.NEW and not finding.hits
                if finding.status is Status.FIXED:
                    history.change(self._db, identifier, Entry(Status.REGRESSED, was=Status.FIXED), occasion)
                elif is_fresh and identifier in _shipped() and not self.triaged_at(identifier):
                    shipped = _shipped()[identifier][0]
                    history.change(
                        self._db, identifier, Entry(shipped.status, shipped.note, shipped.duplicate_of), occasion
                    )
                self._db.update("findings", identifier, {"hits": finding.hits + count, "last_seen": _now()})
                self._db.execute(
                    "INSERT INTO run_hits SELECT ?, key, ? FROM runs WHERE id = ? "
                    "ON CONFLICT DO UPDATE SET hits = hits + excluded.hits",
                    *(identifier, count, run),
                )

    def change_status(self, finding: Finding, status: Status, occasion: Occasion) -> Finding:
        """Unless somebody has changed it since `finding` was read. Returns it as it now stands."""
        with self._db.writing():
            if (now := self.finding(finding.id)) and now.status is finding.status:
                history.change(self._db, now.id, Entry(status, was=now.status), occasion)
            return self.finding(finding.id) or finding

    def discard(self, identifier: str, successor: str | None = None) -> None:
        """For a failure that turned out to be another finding's: if none is named, the only one with its symptom."""
        with self._db.writing():
            succession.discard(self._db, identifier, successor)

    def triage(self, prefix: str, status: Status, note: str | None, duplicate_of: str | None = None) -> Finding:
        return self.triage_all([prefix], status, note, duplicate_of)[0]

    def triage_all(
        self, prefixes: Sequence[str], status: Status, note: str | None, duplicate_of: str | None = None
    ) -> list[Finding]:
        """All of them or none."""
        if duplicate_of is not None and status is not Status.DUPLICATE:
            raise CorpusError(f"a finding that duplicates another has the status duplicate, not {status}")
        with self._db.writing():
            findings = {finding.id: finding for finding in map(self._stored, prefixes)}
            original = None if duplicate_of is None else self._original(duplicate_of, list(findings))
            for finding in findings.values():
                of = (original or finding.duplicate_of) if status is Status.DUPLICATE else None
                entry = Entry(status, note and storable(note), of, decided=True)
                history.change(self._db, finding.id, entry, self._occasion("triage", finding))
            return list(filter(None, map(self.finding, findings)))

    def load(self, saved: Sequence["Saved"]) -> tuple[int, int]:
        """Takes in findings from their files, all or none. Returns how many were added, and how many updated."""
        from fuzzer.corpus import reproducers

        with self._db.writing():
            before = {each.finding.id: self.finding(each.finding.id) for each in saved}
            for each in saved:
                if not self.finding(each.finding.id):
                    self._add(None, each.finding, each.reproducer)
                elif reproducers.is_simpler(each.reproducer, self.reproducer(each.finding.id)):
                    self._describe_again(None, each.finding, each.reproducer)
                history.adopt(self._db, each.finding, each.triaged, self._occasion("import", each.finding))
            history.break_circles(self._db)
            updated = [old for old in before.values() if old and old != self.finding(old.id)]
            return list(before.values()).count(None), len(updated)

    def merge(self, others: Sequence[Path]) -> list["Merged"]:
        """All of them or none. They are only read."""
        from fuzzer.corpus import merging

        merged = []
        with self._db.writing():
            for path in others:
                if not _exists(path):
                    raise CorpusError(f"{path}: no such corpus")
                with closing(Database(path, read_only=True)) as other, other.reading():
                    merged.append(merging.merge(self._db, other))
        return merged

    def _findings(self, clauses: str, *values: object) -> list[Finding]:
        rows = self._db.rows(f"SELECT * FROM findings {clauses}", *values)
        try:
            return [Finding.from_json(with_json(row, "needs", "conditions")) for row in rows]
        except (ValueError, TypeError) as error:
            raise CorpusError(f"a finding in {self.path} is damaged: {error}") from None

    def _stored(self, prefix: str) -> Finding:
        """One that only ships is stored first."""
        if finding := self.finding(identifier := self.resolve(prefix)):
            return finding
        self.record(None, *_shipped()[identifier])
        return _shipped()[identifier][0]

    def _original(self, prefix: str, duplicates: Sequence[str]) -> str:
        chain = [self._stored(prefix).id]
        while (last := self.finding(chain[-1])) and last.duplicate_of and last.duplicate_of not in chain:
            chain.append(last.duplicate_of)
        if circular := next((each for each in chain if each in duplicates), None):
            way = "" if circular == chain[0] else f", by way of {chain[0]}"
            raise CorpusError(f"{circular} cannot be a duplicate of itself{way}")
        return chain[0]

    def _add(self, run: int | None, finding: Finding, reproducer: Reproducer) -> None:
        from fuzzer.corpus import reproducers

        self._db.insert("findings", {**asdict(finding), "first_seen": _now(), "last_seen": _now()})
        reproducers.write(self._db, run, finding.id, reproducer)

    def _describe_again(self, run: int | None, finding: Finding, reproducer: Reproducer) -> None:
        from fuzzer.corpus import reproducers

        kept = ("id", "status", "note", "duplicate_of", "hits")
        self._db.update("findings", finding.id, {k: value for k, value in asdict(finding).items() if k not in kept})
        reproducers.write(self._db, run, finding.id, reproducer)

    def _occasion(self, by: str, finding: Finding) -> Occasion:
        rows = self._db.rows("SELECT source, environment FROM reproducers WHERE finding_id = ?", finding.id)
        source, environment = rows[0].values() if rows else ("", "{}")
        return Occasion(by, source_hash(source), finding.backend, json.loads(environment))


def _page(query: Query, limit: int | None, offset: int) -> tuple[str, list[object]]:
    where, values = query.where()
    if query.text:  # A search reads every row, which is quicker as they lie. The index still gives order and JSON.
        where = f"+rowid IN (SELECT rowid FROM findings NOT INDEXED WHERE {where})"
    clauses = f"WHERE {where} ORDER BY {WORST_FIRST} LIMIT ? OFFSET ?"
    return clauses, [*values, -1 if limit is None else limit, offset]


def _shipped() -> dict[str, tuple[Finding, Reproducer]]:
    from fuzzer.corpus import triaged

    return triaged.shipped()


def _shipped_starting_with(prefix: str) -> list[str]:
    start = prefix.strip().lower()
    return [identifier for identifier in _shipped() if start and identifier.startswith(start)]


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError as error:
        raise CorpusError(f"cannot use the corpus {path}: {error.strerror}") from None


def _now() -> str:
    return history.to_the_second(history.now())
