"""One worker group's workers on a node: the body of a Ray actor. It speaks to the driver in the driver's own paths."""

import threading
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from fuzzer.backends import selection
from fuzzer.backends.interface import Settings
from fuzzer.corpus.records import Explanation
from fuzzer.engine.common.messages import BatchReport, Explain, Outcome, Request
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.process import Died, LocalWorker
from fuzzer.errors import BackendUnavailable, NpufuzzError
from fuzzer.faults import Fault
from fuzzer.limits import Limits


class Host:
    """Its errors are returned, since Ray would wrap a raised one in a class and a traceback of its own."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._fork_server = limits, ForkServer()
        self._mirror = self._fork_server.folder.resolve() / "files"  # Stands for the driver's root folder.
        self._workers: dict[Settings, LocalWorker] = {}

    def prepare(self, settings: Settings, version: str) -> NpufuzzError | None:
        try:
            if (own := metadata.version("npufuzz")) != version:
                raise BackendUnavailable(f"it has npufuzz {own}, and the driver has {version}")
            selection.choose(settings.name, print, settings.cann)
        except NpufuzzError as error:
            return error
        return None

    def receive(self, files: dict[Path, bytes | None]) -> None:
        """None for a file that the driver no longer has."""
        for path, content in files.items():
            copy = self._here(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                copy.unlink(missing_ok=True)
            else:
                copy.write_bytes(content)

    def environment(self, settings: Settings) -> dict[str, str] | NpufuzzError:
        try:
            return self._worker(settings).environment()
        except NpufuzzError as error:
            return error

    def ask(self, settings: Settings, request: Request[Any], timeout: float | None) -> object:
        local = request.with_file(self._here(request.file)) if request.file else request
        if isinstance(local, Explain):
            site = local.fault.site
            site = site and replace(
                site, file=str(mirrored if (mirrored := self._here(Path(site.file))).exists() else site.file)
            )
            local = replace(local, fault=replace(local.fault, site=site))
        try:
            answer = self._worker(settings).ask(local, timeout)
        except Died as death:
            return replace(death, log=self._there(death.log))
        except NpufuzzError as error:
            return type(error)(self._there(str(error)))
        if isinstance(answer, Outcome):
            answer.faults, answer.shadowed = (
                [*map(self._fault_there, each)] for each in (answer.faults, answer.shadowed)
            )
        elif isinstance(answer, BatchReport):
            answer.failures = [each._replace(fault=self._fault_there(each.fault)) for each in answer.failures]
        return answer.with_files(self._there) if isinstance(answer, Explanation) else answer

    def install(self, settings: Settings, cann: str) -> str:
        return self._worker(settings).install(cann)

    def retire(self, settings: Settings) -> None:
        self._worker(settings).retire()

    def _worker(self, settings: Settings) -> LocalWorker:
        if settings not in self._workers:
            # Nothing sets the event: the driver ends the actor, and the workers' lifelines do the rest.
            self._workers[settings] = LocalWorker(self._fork_server, settings, self._limits, threading.Event())
        return self._workers[settings]

    def _here(self, path: Path) -> Path:
        return self._mirror / path.relative_to(path.anchor)

    def _there(self, text: str) -> str:
        return text.replace(str(self._mirror), "")

    def _fault_there(self, fault: Fault) -> Fault:
        site = fault.site and replace(fault.site, file=self._there(fault.site.file))
        return replace(fault, site=site, summary=self._there(fault.summary))
