"""Runs chosen cases of one target, whatever they do to their worker."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from fuzzer.backends.seam import Settings
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.engine.messages import Address, Answer, Description, Fit, Load, Outcome, Request, Run
from fuzzer.engine.nursery import Nursery
from fuzzer.engine.supervisor import Died, Worker
from fuzzer.errors import TargetError
from fuzzer.limits import Limits
from fuzzer.targets.locate import TargetFile


class Lost(Exception):
    """A crew is gone for good, through no fault of a kernel: its node died, or its card was set aside."""


class Runner(Protocol):
    """A `Worker`, on this machine or on another."""

    settings: Settings
    limits: Limits

    def environment(self) -> dict[str, str]: ...

    def ask(self, request: Request[Answer], patience: float | None = None) -> Answer: ...

    def retire(self) -> object: ...


class Crew:
    """One thread's workers: one for its back end, and one for each other setting under which it asks for an opinion."""

    def __init__(self, enlist: Callable[[Settings], Runner], settings: Settings, place: str = "") -> None:
        self.main, self.place = enlist(settings), place  # Its card or node, for messages.
        self._enlist, self._workers = enlist, {settings: self.main}

    def worker(self, backend: str = "", cold: bool = False) -> Runner:
        settings = replace(self.main.settings, cold=cold)
        if backend and backend != settings.name:
            settings = replace(settings, name=backend, upstream=settings.name == "cuda")
        if settings not in self._workers:
            self._workers[settings] = self._enlist(settings)
        return self._workers[settings]

    def retire(self) -> None:
        for worker in list(self._workers.values()):
            worker.retire()


def local_crew(nursery: Nursery, settings: Settings, limits: Limits, stop: threading.Event, place: str = "") -> Crew:
    return Crew(lambda each: Worker(nursery, each, limits, stop), settings, place)


@contextmanager
def outside_any_case() -> Iterator[None]:
    """With no launcher running, a worker's death is an error in the target."""
    try:
        yield
    except Died as death:
        raise TargetError(death.outcome().skipped or death.cause) from None


def load(worker: Runner, file: TargetFile) -> dict[str, Description]:
    try:
        with outside_any_case():
            return {description.name: description for description in worker.ask(Load(file.path))}
    except TargetError as error:
        raise TargetError(f"{file.label}: {error}") from None


class Lab:
    def __init__(self, crew: Crew, target: Address, compile_seconds: float | None = None) -> None:
        self.crew, self.target, self.compile_seconds = crew, target, compile_seconds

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
        cold: bool = False,
    ) -> Outcome:
        """`cold` runs it in a spare worker, which starts with an empty compile cache.

        A target that turns out broken on this case only makes it skipped: a finding must not be lost over that.
        """
        worker = self.crew.worker(backend, cold)
        request = Run(self.target, case, wait, artifacts, compile_seconds=self.compile_seconds)
        try:
            try:
                outcome = worker.ask(request, patience)
            except Died as death:
                outcome = death.outcome()
        except TargetError as error:
            outcome = Outcome(skipped=str(error))
        if any(fault.fatal for fault in outcome.faults):
            worker.retire()
        return outcome
