"""The jobs of `npufuzz run`, one for each target: loads them at its start, and again when their files change."""

from collections.abc import Sequence
from pathlib import Path

from fuzzer.corpus.records import Ending
from fuzzer.corpus.store import Corpus
from fuzzer.engine.common.messages import Description
from fuzzer.engine.pool.group import WorkerGroup
from fuzzer.engine.run.job import JobSet
from fuzzer.engine.run.libraries import Finder, Found
from fuzzer.engine.run.library_job import LibraryJob
from fuzzer.engine.run.newer_language import load_with_either
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.recorder import Recorder
from fuzzer.engine.run.target_job import TargetJob
from fuzzer.errors import TargetError, suggestion
from fuzzer.targets.locate import EVERYTHING, Only, Selection, TargetFile, library_of, told_apart
from fuzzer.targets.neighbours import Snapshot
from fuzzer.wording import counted

_SAMPLED_SHARE = 1 / 12  # Of another target's time.


class TargetJobSet(JobSet):
    def __init__(
        self,
        selections: Sequence[Selection],
        sampled: Path | None = None,
        finders: Sequence[Finder] = (),
        only: Only = EVERYTHING,
    ) -> None:
        """The targets in the folder `sampled` come last and briefly, and only while there is time."""
        super().__init__()
        self._selections, self._sampled, self._has_reloaded = selections, sampled, False
        self._finders, self._only = finders, only
        self._snapshots: dict[TargetFile, Snapshot] = {}
        self._lacking: dict[TargetFile, str] = {}
        self._chosen: dict[tuple[str, str], tuple[TargetFile, Description]] = {}

    def load(self, group: WorkerGroup, corpus: Corpus) -> str:
        labels = corpus.labels()
        self._files = [[told_apart(file, labels) for file in each.files] for each in self._selections]
        self._snapshots = {file: Snapshot(file.path) for files in self._files for file in files}
        for selection, files in zip(self._selections, self._files, strict=True):
            found = [(file, each) for file in files for each in self._load(group, file).values()]
            wanted = [(file, each) for file, each in found if selection.name in (None, each.name)]
            if not found:
                raise TargetError(f"{selection.written}: no target there; decorate a launcher with @target")
            if not wanted:
                hint = suggestion(selection.name, [each.name for _, each in found])
                raise TargetError(f"{selection.written}: there is no target '{selection.name}'{hint}")
            for file, each in wanted:
                self._choose(file, each)
        for find in self._finders:
            self._load_library(group, find(group))
        self._only.require_matches()
        if not self._chosen:
            reasons = "".join(f"\n{name}: {reason}" for name, reason in self.not_covered.items())
            raise TargetError(f"there is nothing to fuzz{reasons}")
        return counted(len(self._chosen), "target")

    def _load_library(self, group: WorkerGroup, found: Found) -> None:
        self.not_covered |= found.not_covered
        for file in found.files:
            try:
                descriptions = self._load(group, file)
            except TargetError as error:
                self.not_covered[file.path.stem.rpartition(".")[2]] = str(error)
                continue
            self._snapshots[file] = Snapshot(file.path)
            for each in descriptions.values():
                if each.name not in found.not_covered:
                    self._choose(file, each)

    def _choose(self, file: TargetFile, described: Description) -> None:
        if self._only(described.name):
            other = self._chosen.setdefault((file.label, described.name), (file, described))[0].path
            if other != file.path:
                raise TargetError(f"{other} and {file.path} both hold {file.label}::{described.name}: run them apart")

    def start(self, recorder: Recorder, plan: Plan) -> None:
        self._recorder, self._plan, self._note = recorder, plan, recorder.observer.note
        for file, description in self._chosen.values():
            for note in () if library_of(file.label) else description.notes:
                self._note(f"{file.label}::{description.name}: {note}")
            self._add(file, self._snapshots[file], description, charge=0)

    def has_changed(self) -> bool:
        return any(snapshot.is_stale for snapshot in self._snapshots.values())

    def is_being_edited(self) -> bool:
        return self._has_reloaded or self.has_changed()

    def reload(self, group: WorkerGroup) -> None:
        for file in [file for file, snapshot in self._snapshots.items() if snapshot.is_stale]:
            snapshot = Snapshot(file.path)
            own = [each for each in self.jobs if isinstance(each, TargetJob) and each.source_file == file]
            even = min((each.charge for each in self.jobs if each.wants_a_batch), default=0)
            try:
                descriptions = self._load(group, file)
                for job in own:
                    job.renew(snapshot, descriptions.pop(job.name, None), even)
                    job.lacking = self._lacking[file]
                for added in descriptions.values():
                    if self._is_selected(file, added.name) and self._only(added.name):
                        self._add(file, snapshot, added, even)
                self._note(f"Reloaded {file.label}")
            except (TargetError, FileNotFoundError) as error:
                for job in own:
                    job.error, job.ended_by = str(error), Ending.ERROR
                self._note(f"error: {error}. Its targets wait until it is fixed.")
            self._snapshots[file], self._has_reloaded = snapshot, True

    def _load(self, group: WorkerGroup, file: TargetFile) -> dict[str, Description]:
        descriptions, self._lacking[file] = load_with_either(group, file)
        return descriptions

    def _add(self, file: TargetFile, snapshot: Snapshot, description: Description, charge: float) -> None:
        kind = LibraryJob if library_of(file.label) else TargetJob
        job = kind(self._recorder, self._plan, file, snapshot, description, peers=len(self._chosen))
        job.charge, job.share = charge, _SAMPLED_SHARE if file.path.parent == self._sampled else 1
        job.lacking = self._lacking[file]
        self.jobs.append(job)

    def _is_selected(self, file: TargetFile, name: str) -> bool:
        selections = zip(self._selections, self._files, strict=True)
        return any(file in files and selection.name in (None, name) for selection, files in selections)
