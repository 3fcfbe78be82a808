"""A corpus as the rest of npufuzz sees it. Each method is one transaction, and safe to call from any thread.

Whatever needs NumPy is imported where it is used, so that `list` and `triage` start without it.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fuzzer.cases.recipe import Recipe
from fuzzer.corpus import decisions, findings, history, regressions, runs, succession
from fuzzer.corpus.database import MEMORY, Database
from fuzzer.corpus.queries import Query
from fuzzer.corpus.records import Change, Explanation, Finding, Occasion, Reproducer, Run, Sample, Status, TargetResult
from fuzzer.errors import CorpusError

if TYPE_CHECKING:
    from fuzzer.corpus.merging import Merged
    from fuzzer.corpus.sharers import Sharer
    from fuzzer.corpus.triaged import Saved

DEFAULT_PATH = Path("corpus/corpus.db")


class Corpus:
    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path = path
        self._db = Database(path, read_only)

    @classmethod
    def existing(cls, path: Path, sought: Sequence[str] = (), read_only: bool = False) -> "Corpus":
        """Creates no file. A mistyped path is an error, unless the IDs `sought` are all bundled."""
        if _exists(path):
            return cls(path, read_only)
        if path != DEFAULT_PATH and not (sought and all(map(findings.bundled_starting_with, sought))):
            raise CorpusError(f"{path}: no such corpus")
        return cls(MEMORY)

    def close(self) -> None:
        self._db.close()

    def reading(self) -> AbstractContextManager[None]:
        """All that is read inside is of one moment, whatever a run writes meanwhile."""
        return self._db.reading()

    def writing(self) -> AbstractContextManager[None]:
        """The methods that are called inside make one transaction."""
        return self._db.writing()

    def findings(self, where: str = "1", *values: object) -> list[Finding]:
        return findings.where(self._db, where, *values)

    def select(self, query: Query, limit: int | None = None, offset: int = 0) -> list[Finding]:
        """Worst first."""
        return findings.select(self._db, query, limit, offset)

    def select_json(self, query: Query, limit: int | None = None, offset: int = 0) -> list[str]:
        """The same, each as a JSON object. An index holds them ready made."""
        return findings.select_json(self._db, query, limit, offset)

    def count(self, query: Query) -> int:
        return findings.count(self._db, query)

    def targets_with_findings(self) -> list[str]:
        """Each as FILE::NAME."""
        return self._db.column("SELECT file || '::' || target FROM findings GROUP BY file, target")

    def backends_with_findings(self) -> list[str]:
        return self._db.column("SELECT DISTINCT backend FROM findings")

    def finding(self, identifier: str) -> Finding | None:
        return findings.by_id(self._db, identifier)

    def duplicates(self, identifier: str) -> list[Finding]:
        """Those that are marked as duplicates of this one."""
        return self.findings("duplicate_of = ?", identifier)

    def resolve(self, prefix: str) -> str:
        """The ID that starts so: of a stored finding, of the one that took its place, or of a bundled one."""
        return findings.resolve(self._db, prefix)

    def look_up(self, prefix: str) -> tuple[Finding, Reproducer]:
        """By the start of an ID. A bundled finding is there even before a run has hit it."""
        with self._db.reading():
            finding = self.finding(identifier := self.resolve(prefix))
            return (finding, self.reproducer(identifier)) if finding else findings.bundled_findings()[identifier]

    def reproducer(self, identifier: str) -> Reproducer:
        from fuzzer.corpus import reproducers

        return reproducers.read(self._db, identifier)

    def history(self, identifier: str) -> list[Change]:
        """Oldest first."""
        return history.changes(self._db, identifier)

    def triaged_at(self, identifier: str) -> str | None:
        """When it got its status, if a person has ever triaged it."""
        return history.triaged_at(self._db, identifier)

    def runs(self) -> list[Run]:
        """Newest first."""
        return runs.newest_first(self._db)

    def run_hits(self, run: int) -> dict[str, int]:
        """That run's alone, by finding."""
        return runs.hits(self._db, run)

    def samples(self, run: int) -> list[Sample]:
        return runs.samples(self._db, run)

    def known(self, file: str, target: str, with_bundled: bool = False) -> list[tuple[Finding, Reproducer]]:
        """A target's stored findings, and then the bundled ones for it."""
        with self._db.reading():
            own = self.findings("file = ? AND target = ?", file, target)
            stored = {each.id: (each, self.reproducer(each.id)) for each in own}
        bundled = findings.bundled_findings().values() if with_bundled else ()
        more = [each for each in bundled if (each[0].file, each[0].target) == (file, target)]
        return [*stored.values(), *(each for each in more if each[0].id not in stored)]

    def is_thought_fixed(self, finding: Finding) -> bool:
        return regressions.is_thought_fixed(self._db, finding)

    def originals(self, finding: Finding) -> list[Finding]:
        """The stored finding that it duplicates, the one that this duplicates, and so on."""
        return regressions.originals(self._db, finding)

    def save(self, identifier: str, folder: Path) -> tuple[Path, bool]:
        """Its file, and whether that was written. One with a later decision is left as it is."""
        from fuzzer.corpus import recording

        finding, reproducer = self.look_up(identifier)
        with self._db.reading():
            return recording.save(self._db, finding, reproducer, folder)

    def successor(self, identifier: str) -> str | None:
        """The ID that a finding has now."""
        sql = "SELECT id FROM findings WHERE id = ?1 UNION ALL SELECT successor FROM successors WHERE id = ?1"
        return next(iter(self._db.column(sql, identifier)), None)

    def sharers(self, identifier: str) -> list["Sharer"]:
        from fuzzer.corpus import sharers

        return sharers.read(self._db, identifier)

    def add_sharer(self, identifier: str, sharer: "Sharer") -> None:
        from fuzzer.corpus import sharers

        with self._db.writing():
            if current := self.successor(identifier):
                sharers.add(self._db, current, sharer)

    def remove_sharer(self, identifier: str, file: str, target: str) -> None:
        from fuzzer.corpus import sharers

        with self._db.writing():
            sharers.remove(self._db, identifier, file, target)

    def set_profile(self, identifier: str, profile: Mapping[str, str]) -> None:
        with self._db.writing():
            self._db.execute("UPDATE reproducers SET profile = ? WHERE finding_id = ?", json.dumps(profile), identifier)

    def set_explanation(self, identifier: str, explanation: Explanation) -> None:
        with self._db.writing():
            self._db.execute(
                "UPDATE reproducers SET explanation = ? WHERE finding_id = ?",
                json.dumps(asdict(explanation)),
                identifier,
            )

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
            self._db.update("runs", run, {"finished": history.this_second()})

    def save_progress(self, run: int, result: TargetResult, kept: list[Recipe]) -> None:
        with self._db.writing():
            self._db.insert("run_targets", {"run_id": run, **asdict(result)}, "REPLACE")
            if kept:
                row = {"file": result.file, "target": result.name, "recipes": [vars(recipe) for recipe in kept]}
                self._db.insert("kept_cases", row, "REPLACE")

    def record(self, run: int | None, finding: Finding, reproducer: Reproducer, superseding: str | None = None) -> None:
        """Adds a finding, or gives a known one this reproducer if it is the better. Its triage and hits stay."""
        from fuzzer.corpus import recording

        with self._db.writing():
            recording.record(self._db, run, finding, reproducer)
            if superseding:
                succession.supersede(self._db, superseding, finding.id)

    def add_hits(self, run: int, hits: Mapping[str, int], occasion: Occasion) -> None:
        """A finding that was thought fixed has regressed. An untriaged one takes the bundled triage."""
        from fuzzer.corpus import recording

        with self._db.writing():
            for identifier, count in hits.items():
                recording.add_hits(self._db, run, identifier, count, occasion)

    def change_status(self, finding: Finding, status: Status, occasion: Occasion) -> Finding:
        """Unless somebody has changed it since `finding` was read. Returns it as it now stands."""
        with self._db.writing():
            if (now := self.finding(finding.id)) and now.status is finding.status:
                history.change(self._db, now.id, history.Entry(status, was=now.status), occasion)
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
        with self._db.writing():
            return decisions.triage(self._db, prefixes, status, note, duplicate_of)

    def load(self, saved: Sequence["Saved"]) -> tuple[int, int]:
        """Takes in findings from their files, all or none. Returns how many were added, and how many updated."""
        from fuzzer.corpus import recording

        with self._db.writing():
            return recording.load(self._db, saved)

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


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError as error:
        raise CorpusError(f"cannot use the corpus {path}: {error.strerror}") from None
