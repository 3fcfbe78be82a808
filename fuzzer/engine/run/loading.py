"""A run's targets: loads them at its start, and again when their files change."""

from collections.abc import Callable, Sequence
from pathlib import Path

from fuzzer.engine.common.messages import Description
from fuzzer.engine.pool.group import Worker, load
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.recorder import Recorder
from fuzzer.engine.run.target_job import TargetJob
from fuzzer.errors import TargetError, suggestion
from fuzzer.targets.locate import TargetFile, told_apart
from fuzzer.targets.neighbours import Snapshot


class TargetJobs:
    def __init__(self, plan: Plan, labels: dict[Path, str], note: Callable[[str], None]) -> None:
        self.plan, self.note = plan, note
        self.jobs: list[TargetJob] = []
        self._has_reloaded = False
        self._files = [[told_apart(file, labels) for file in each.files] for each in plan.selections]
        self._snapshots = {file: Snapshot(file.path) for files in self._files for file in files}

    def load(self, worker: Worker) -> list[tuple[TargetFile, Description]]:
        """Any fault here ends the run at once, while the person who started it is still looking."""
        chosen: dict[tuple[str, str], tuple[TargetFile, Description]] = {}
        for selection, files in zip(self.plan.selections, self._files, strict=True):
            found = [(file, each) for file in files for each in load(worker, file).values()]
            wanted = [(file, each) for file, each in found if selection.name in (None, each.name)]
            if not found:
                raise TargetError(f"{selection.written}: no target there; decorate a launcher with @target")
            if not wanted:
                hint = suggestion(selection.name, [each.name for _, each in found])
                raise TargetError(f"{selection.written}: there is no target '{selection.name}'{hint}")
            for file, each in wanted:
                other = chosen.setdefault((file.label, each.name), (file, each))[0]
                if other.path != file.path:
                    raise TargetError(
                        f"{other.path} and {file.path} both hold {file.label}::{each.name}: run them apart"
                    )
        for file, each in chosen.values():
            for note in each.notes:
                self.note(f"{file.label}::{each.name}: {note}")
        return list(chosen.values())

    def enrol(self, recorder: Recorder, targets: Sequence[tuple[TargetFile, Description]]) -> None:
        self.jobs += [TargetJob(recorder, file, self._snapshots[file], each, self.plan) for file, each in targets]

    def changed(self) -> list[TargetFile]:
        return [file for file, snapshot in self._snapshots.items() if snapshot.is_stale]

    def is_being_edited(self) -> bool:
        """Then a run with no target left waits, since what an edit broke or removed another may bring back."""
        return self._has_reloaded or bool(self.changed())

    def reload(self, recorder: Recorder, worker: Worker, file: TargetFile) -> None:
        """`worker` has not yet imported the file. No batch is in flight."""
        snapshot = Snapshot(file.path)
        own = [each for each in self.jobs if each.file == file]
        even = min((each.charge for each in self.jobs if each.wants_a_batch), default=0)
        try:
            descriptions = load(worker, file)
            for job in own:
                job.renew(snapshot, descriptions.pop(job.name, None), even)
            for added in descriptions.values():
                if self._is_selected(file, added.name):
                    self.jobs.append(TargetJob(recorder, file, snapshot, added, self.plan, even))
        except (TargetError, FileNotFoundError) as error:
            for job in own:
                job.error, job.ended_by = str(error), "an error"
            self.note(f"error: {error}. Its targets wait until it is fixed.")
        else:
            self.note(f"Reloaded {file.label}")
        self._snapshots[file], self._has_reloaded = snapshot, True

    def _is_selected(self, file: TargetFile, name: str) -> bool:
        selections = zip(self.plan.selections, self._files, strict=True)
        return any(file in files and selection.name in (None, name) for selection, files in selections)
