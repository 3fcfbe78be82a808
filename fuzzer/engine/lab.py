"""Runs chosen cases of one target, whatever they do to their worker."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from fuzzer.backends.seam import Settings
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.engine.messages import Address, Description, Fit, Load, Outcome, Run
from fuzzer.engine.nursery import Nursery
from fuzzer.engine.supervisor import Died, Worker
from fuzzer.errors import TargetError
from fuzzer.limits import Limits
from fuzzer.targets.locate import TargetFile


class Crew:
    """One thread's workers: one for its back end, and one for each other back end whose opinion it asks."""

    def __init__(self, nursery: Nursery, settings: Settings, limits: Limits, stop: threading.Event) -> None:
        self.main = Worker(nursery, settings, limits, stop)
        self._workers = {settings.name: self.main}

    def worker(self, backend: str) -> Worker:
        main = self.main
        if backend not in self._workers:
            settings = replace(main.settings, name=backend, upstream=main.settings.name == "cuda")
            self._workers[backend] = Worker(main.nursery, settings, main.limits, main.stop)
        return self._workers[backend]

    def retire(self) -> None:
        for worker in self._workers.values():
            worker.retire()


@contextmanager
def outside_any_case() -> Iterator[None]:
    """With no launcher running, a worker's death is an error in the target."""
    try:
        yield
    except Died as death:
        raise TargetError(death.outcome().skipped or death.cause) from None


def load(worker: Worker, file: TargetFile) -> dict[str, Description]:
    try:
        with outside_any_case():
            return {description.name: description for description in worker.ask(Load(file.path))}
    except TargetError as error:
        raise TargetError(f"{file.label}: {error}") from None


class Lab:
    def __init__(self, crew: Crew, target: Address) -> None:
        self.crew, self.target = crew, target

    def fit_or_reason(self, case: Case, edit: Edit) -> Case | str:
        try:
            with outside_any_case():
                return self.crew.main.ask(Fit(self.target, case, edit))
        except TargetError as error:
            return str(error)

    def fit(self, case: Case, edit: Edit) -> Case | None:
        fitted = self.fit_or_reason(case, edit)
        return fitted if isinstance(fitted, Case) else None

    def run(
        self,
        case: Case,
        *,
        backend: str = "",
        wait: bool = False,
        artifacts: bool = False,
        patience: float | None = None,
    ) -> Outcome:
        """A target that turns out broken on this case only makes it skipped: a finding must not be lost over that."""
        worker = self.crew.worker(backend) if backend else self.crew.main
        try:
            try:
                outcome = worker.ask(Run(self.target, case, wait, artifacts), patience)
            except Died as death:
                outcome = death.outcome()
        except TargetError as error:
            return Outcome(skipped=str(error))
        if any(fault.fatal for fault in outcome.faults):
            worker.retire()
        return outcome
