"""The workers that one thread of the supervisor drives."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from fuzzer.backends import socs
from fuzzer.backends.front_ends import ASCEND
from fuzzer.backends.interface import Settings
from fuzzer.backends.registry import INTERPRETER
from fuzzer.engine.common.messages import (
    Answer,
    Description,
    Load,
    Request,
)
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.process import Died, LocalWorker
from fuzzer.errors import TargetError
from fuzzer.limits import Limits
from fuzzer.targets.locate import TargetFile

# For a generated kernel's compile. The front end takes a fiftieth of that, unless it spins.
FRONT_END_SECONDS = 10


class Lost(Exception):
    """A worker group is gone for good, through no fault of a kernel: its node died, or its card was set aside."""


class Worker(Protocol):
    """A `LocalWorker`, or a proxy for one on another machine."""

    settings: Settings
    limits: Limits

    def environment(self) -> dict[str, str]: ...

    def ask(self, request: Request[Answer], timeout: float | None = None) -> Answer: ...

    def install(self, cann: str) -> str:
        """Makes that release's later passes available to it. Returns why it cannot, or ""."""

    def retire(self) -> object: ...

    def close(self) -> object:
        """Also ends what it keeps to start again quickly."""


class WorkerGroup:
    """One thread's workers: one for its back end, and one for each other setting under which it cross-checks."""

    def __init__(self, make_worker: Callable[[Settings], Worker], settings: Settings, place: str = "") -> None:
        self.main, self.place = make_worker(settings), place  # Its card or node, for messages.
        self._make_worker, self._workers = make_worker, {settings: self.main}
        self._on_upstream: WorkerGroup | None = None

    def worker(self, backend: str = "", cold: bool = False) -> Worker:
        settings = replace(self.main.settings, cold=cold)
        if backend and backend != settings.name:
            settings = replace(settings, name=backend, soc=chip_of(self.main), as_gpu=not settings.spec.is_ascend)
        return self._worker(settings)

    @property
    def has_vendors_ir(self) -> bool:
        return ASCEND in self.main.environment()

    def on_upstream(self) -> "WorkerGroup":
        """A view of this group whose main worker runs upstream Triton's IR."""
        if self.main.settings.upstream or not self.has_vendors_ir:
            return self
        if not self._on_upstream:
            self._on_upstream = other = copy.copy(self)
            other.main = self._worker(
                replace(self.main.settings, name=INTERPRETER.name, soc=chip_of(self.main), upstream=True)
            )
        return self._on_upstream

    def _worker(self, settings: Settings) -> Worker:
        if settings not in self._workers:
            self._workers[settings] = self._make_worker(settings)
        return self._workers[settings]

    def retire(self) -> None:
        for worker in list(self._workers.values()):
            worker.close()


def chip_of(worker: Worker) -> str:
    """A launcher may size its work by the chip, so a cross-check must see the card's own."""
    device = worker.environment().get("device", "") if worker.settings.spec.card else ""
    return device if device in socs.SOCS else worker.settings.soc


def local_group(
    fork_server: ForkServer, settings: Settings, limits: Limits, stop: threading.Event, place: str = ""
) -> WorkerGroup:
    return WorkerGroup(lambda each: LocalWorker(fork_server, each, limits, stop), settings, place)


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


def compile_limit(group: WorkerGroup, seconds: float = FRONT_END_SECONDS) -> float | None:
    """On a card a compile is far more than the front end, and has the usual limit."""
    return None if group.main.settings.spec.card else seconds
