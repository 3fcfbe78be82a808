"""Keeps one worker alive and within its limits, and says what its death means."""

import itertools
import os
import re
import shutil
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from fuzzer.backends import selection, toolchain
from fuzzer.backends.interface import Settings
from fuzzer.backends.registry import INTERPRETER
from fuzzer.backends.sites import site_at
from fuzzer.cases.recipe import Recipe
from fuzzer.engine.common.heartbeat import Beat, Heartbeat, Phase
from fuzzer.engine.common.messages import Answer, BecomeParent, GlobalState, Outcome, Request
from fuzzer.engine.pool.clock import PhaseClock
from fuzzer.engine.pool.forkserver import Child, ForkServer, Parent
from fuzzer.errors import BackendUnavailable, NpufuzzError, TargetError
from fuzzer.faults import Blame, CompileFailure, Fault, Hang, Kind
from fuzzer.limits import MIB, Limits
from fuzzer.targets.loading import is_users_file
from fuzzer.targets.locate import is_written
from fuzzer.targets.neighbours import Snapshot

_POLL_SECONDS = 0.05
_SLOW_SECONDS = 300  # For importing, compiling and the compiler's own checks, which are slow on a busy machine.
_QUICK_COMPILE_SECONDS = 2  # After that, a compiler may be spinning and eating memory.
_REFERENCE_SLOWNESS = 3
_LOG_BYTES = MIB  # Only the end of a worker's output is ever read.
_LEAST_FREE_BYTES = 2 * MIB
_WHILE_DRAWING = "running a Derived function or assume, or the reference of a target with gradients"
_UPSTREAM = Settings(INTERPRETER.name, upstream=True)
_serial = itertools.count()


class Stopped(BaseException):
    """The user asked the command to end."""


@dataclass
class Died(Exception):
    beat: Beat
    cause: str  # A signal's name, an exit code, or what we killed it for.
    log: str
    timed_out: bool = False
    out_of_memory: bool = False
    recipe: Recipe | None = None  # Of the search's case in flight.

    def __reduce__(self) -> tuple[Any, ...]:
        """An exception is pickled by its `args`, which a dataclass need not fill."""
        return Died, tuple(getattr(self, each.name) for each in fields(self))

    def outcome(self) -> Outcome:
        """What this says of the case in flight. Raises where it says that the target itself is broken."""
        phase, artifacts = self.beat.phase, {"log": self.log} if self.log else {}
        if phase in (Phase.LOADING, Phase.DRAWING):
            doing = "importing it" if phase is Phase.LOADING else _WHILE_DRAWING
            raise TargetError(f"the worker died while {doing}: {self.cause}")
        if self.out_of_memory or phase is Phase.WAITING:
            return Outcome(skipped=f"the worker was lost: {self.cause}")
        if phase is Phase.JUDGING:
            if self.timed_out:
                return Outcome(skipped=f"the reference was stopped: {self.cause}")
            raise TargetError(f"the reference killed its worker: {self.cause}")
        if phase is Phase.COMPILING:
            assertion = re.search(r"Assertion .(.*). failed", self.log)
            signature = assertion[1] if assertion else CompileFailure.NO_END if self.timed_out else self.cause
            summary = f"the compiler took its process down: {assertion[0] if assertion else self.cause}"
            evidence = "a compiler must end with code or an error, whatever the kernel"
            fault = Fault(Kind.COMPILE_ERROR, signature, summary, None, {}, artifacts, Blame.COMPILER, evidence)
        elif self.timed_out:
            fault = Fault(Kind.HANG, Hang.TIME_LIMIT, f"the launcher was stopped: {self.cause}", artifacts=artifacts)
        else:
            frames = re.findall(r'File "(.+)", line (\d+) in (\S+)', self.log.rpartition("Fatal Python error")[2])
            sites = (site_at(file, int(line), name) for file, line, name in frames if is_users_file(Path(file)))
            fault = Fault(Kind.CRASH, self.cause, f"the process died: {self.cause}", next(sites, None), {}, artifacts)
        return Outcome([fault])


class _Template(NamedTuple):
    """A worker that has imported a library and called none of it. That takes seconds, so the next are its forks.

    A card's runtime does not survive a fork.
    """

    process: Child
    origin: Parent  # Which forked it.
    parent: Parent
    file: Path
    snapshot: Snapshot


def _are_of_one_suite(*files: Path) -> bool:
    """The drafts of `--tests` share a process as their tests did, or each would import the library again."""
    return all(is_written(file) and not file.name.startswith("aten-") for file in files)


class LocalWorker:
    """Starts on first use, and again on the first use after a death."""

    def __init__(self, fork_server: ForkServer, settings: Settings, limits: Limits, stop: threading.Event) -> None:
        self.fork_server, self.settings, self.limits, self.stop = fork_server, settings, limits, stop
        stem = fork_server.folder / f"worker-{next(_serial)}"
        self._log, self._heartbeat_file = stem.with_suffix(".log"), stem.with_suffix(".beat")
        self._cold_cache = stem.with_suffix(".cache")
        self._clock = PhaseClock()
        self.heartbeat = Heartbeat(self._heartbeat_file)
        self._child: Child | None = None
        self._parent: Parent = fork_server  # Of that child.
        self._environment: dict[str, str] = {}
        self._states: dict[Path, str] = {}  # By file, the `GlobalState` that it leaves.
        self._imported: dict[Path, None] = {}  # By this process, in order.
        self._is_used = False  # Whether this process has done more than import.
        self._has_run_in_part = False  # A large case. A launcher may have kept a table that was never filled.
        self._template: _Template | None = None

    def environment(self) -> dict[str, str]:
        if not self._environment:
            self._start()
        return self._environment

    def ask(self, request: Request[Answer], timeout: float | None = None) -> Answer:
        """`timeout` overrides the launcher's time limit."""
        limits = {
            Phase.LAUNCHING: timeout,
            Phase.COMPILING: request.compile_seconds,
            Phase.WAITING: request.wait_seconds,
        }
        answer: Answer
        if self._has_run_in_part and not getattr(getattr(request, "case", None), "is_large", False):
            self.retire()
        try:
            answer = self._exchange(self._start_for(request.file), request, limits)
        except Died as death:
            # It comes from the system or a person as a rule. Where the case itself is the cause, it comes again.
            if death.cause not in ("SIGKILL", "SIGTERM"):
                raise
            answer = self._exchange(self._start_for(request.file), request, limits)
        self._has_run_in_part |= isinstance(answer, Outcome) and answer.is_partial
        return answer

    def install(self, cann: str) -> str:
        return toolchain.later_passes_problem(cann)

    def retire(self) -> int:
        child, self._child, self._has_run_in_part = self._child, None, False
        return self._end(self._parent, child) if child else 0

    def close(self) -> None:
        self.retire()
        template, self._template = self._template, None
        if template:
            self._end(template.origin, template.process)

    def _end(self, parent: Parent, child: Child) -> int:
        try:
            return parent.end(child)
        except BackendUnavailable:
            if parent is self.fork_server:
                raise
            return -signal.SIGKILL  # The child has gone with its lifeline.

    def _start_for(self, file: Path | None) -> Child:
        """A file that changes torch's defaults or operators gets a process to itself."""
        if file is None or file.is_relative_to(Path(__file__).parent):
            return self._start()
        last = next(reversed(self._imported), None)
        if last and self._states[last] not in ("", self._states.get(file)) and not _are_of_one_suite(file, last):
            self.retire()
        if self._child is None and (template := self._template):
            is_fit = is_written(file) and (file == template.file or not self._states[template.file])
            if not (is_fit or _are_of_one_suite(file, template.file)) or template.snapshot.is_stale:
                self.close()
        child = self._start()
        if file not in self._imported:
            snapshot = Snapshot(file) if is_written(file) else None
            self._states[file] = self._exchange(child, GlobalState(file), {})
            self._imported[file] = None
            if snapshot and not (self._template or self._is_used or self.settings.cold or self.settings.spec.card):
                self._exchange(child, BecomeParent(), {})
                self._template, self._child = (
                    _Template(child, self._parent, Parent(child.connection, child.pid, is_ready=True), file, snapshot),
                    None,
                )
                return self._start()
        return child

    def _start(self) -> Child:
        if self._child is None and self._template:
            self._log.write_bytes(b"")
            try:
                self._child, self._imported = self._fork(self._template.parent), {self._template.file: None}
            except BackendUnavailable:  # It has been killed.
                self.close()
        if self._child is None:
            self._is_used = False
            self._imported.clear()
            selection.prepare(self.settings)
            self._wait_for(self.fork_server)
            self._log.write_bytes(b"")
            shutil.rmtree(self._cold_cache, ignore_errors=True)
            shared = self.fork_server.folder / "cache" if self.settings.temporary_cache else None
            cache = self._cold_cache if self.settings.cold else shared
            settings = replace(self.settings, cache=cache, launcher_seconds=self._time_limit(Phase.LAUNCHING))
            self._child = self._fork_preloaded() or self._fork(self.fork_server)
            try:
                self._environment = self._exchange(self._child, (settings, self.limits, self._heartbeat_file), {})
            except Died as death:
                raise BackendUnavailable(
                    f"the {self.settings.name} back end died as it started: {death.cause}"
                ) from None
            except NpufuzzError:
                self.retire()
                raise
        return self._child

    def _fork_preloaded(self) -> Child | None:
        """None if the imports failed or their process was killed. A worker then does them, and says what is wrong."""
        if shared := selection.shared_part(self.settings):
            with suppress(BackendUnavailable):
                parent = self.fork_server.parent_for(shared)
                if len(os.sched_getaffinity(0)) > 1 and not (shared.upstream or self.settings.temporary_cache):
                    self.fork_server.parent_for(_UPSTREAM)  # For the first blame, while the other cores are idle.
                return self._fork(parent)
        return None

    def _fork(self, parent: Parent) -> Child:
        self._wait_for(parent)
        self._parent = parent
        return parent.fork(self._log)

    def _wait_for(self, parent: Parent) -> None:
        while not parent.is_ready(_POLL_SECONDS):
            if self.stop.is_set():
                raise Stopped

    def _exchange(self, child: Child, message: object, limits: Mapping[Phase, float | None]) -> Any:
        """`limits` are in seconds, and replace the usual ones."""
        if self.stop.is_set():
            raise Stopped
        self.heartbeat.enter(Phase.LOADING)
        self.heartbeat.count(0, 0)
        self._is_used |= isinstance(message, Request) and not isinstance(message, GlobalState)
        try:
            child.connection.send(message)
            while not child.connection.poll(_POLL_SECONDS):
                self._watch(child, limits)
            answer = child.connection.recv()
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            raise self._death() from None
        self._trim_log()
        self._require_room()
        if isinstance(answer, NpufuzzError):
            raise answer
        return answer

    def _watch(self, child: Child, limits: Mapping[Phase, float | None]) -> None:
        if self.stop.is_set():
            self.retire()
            raise Stopped
        self._trim_log()
        beat = self.heartbeat.read()
        seconds, is_compiling = self._clock.seconds(child.pid, beat.since), beat.phase is Phase.COMPILING
        if seconds > (limit := limits.get(beat.phase) or self._time_limit(beat.phase)):
            raise self._death(f"it had not finished after {limit:g} s (see --case-time)", timed_out=True)
        if (
            _resident_bytes(child.pid, with_children=is_compiling and seconds > _QUICK_COMPILE_SECONDS)
            > self.limits.worker_bytes
        ):
            cause = f"it used more than {self.limits.worker_bytes // MIB} MiB (see --case-memory)"
            raise self._death(cause, out_of_memory=True)

    def _require_room(self) -> None:
        """On a full disk compiles fail and workers die, which must not be pinned on a kernel."""
        for folder in filter(Path.exists, (self.fork_server.folder, toolchain.cache_root())):
            if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
                raise NpufuzzError(f"the disk that holds {folder} is full: free some space and run again")

    def _time_limit(self, phase: Phase) -> float:
        if phase is Phase.LAUNCHING:
            return self.limits.case_seconds
        if phase in (Phase.DRAWING, Phase.JUDGING):
            return self.limits.case_seconds * _REFERENCE_SLOWNESS
        return _SLOW_SECONDS

    def _trim_log(self) -> None:
        if self._log.stat().st_size > _LOG_BYTES:
            self._log.write_bytes(b"")

    def _death(self, cause: str = "", timed_out: bool = False, out_of_memory: bool = False) -> Died:
        beat, code = self.heartbeat.read(), self.retire()
        cause = cause or (signal.Signals(-code).name if code < 0 else f"exit code {code}")
        log = self._log.read_text(errors="replace").partition("\nExtension modules:")[0]
        # The threads' stacks must not crowd out what was said before them, such as a failed assertion.
        log = "".join(part[-8000:] for part in log.rpartition("Fatal Python error"))
        self._require_room()
        return Died(beat, cause, log, timed_out, out_of_memory, self.heartbeat.recipe())


def _resident_bytes(pid: int, with_children: bool) -> int:
    process = psutil.Process(pid)
    total: int = process.memory_info().rss
    for child in process.children(recursive=True) if with_children else ():
        with suppress(psutil.NoSuchProcess):
            total += child.memory_info().rss
    return total
