"""Starts the watcher, and gathers what it saw, however it ends. A test that kills it costs only its own function."""

import contextlib
import math
import os
import pickle
import signal
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import psutil

from fuzzer.drafting.observations import Comparison, Ending, Failed, Observation, Stage
from fuzzer.drafting.records import Call, Callee, Job, Launch
from fuzzer.engine.pool.process import Stopped
from fuzzer.portable import python_command

_POLL_SECONDS = 0.05
_NOTE_SECONDS = 15
# With no new stage. The watcher stops a test long before, unless that is stuck in native code.
_STUCK_TEST_SECONDS, _STUCK_IMPORT_SECONDS = 40, 300
_OUTPUT_BYTES = 8000
_OUTPUT_LINES = 20

_START = "import runpy; runpy.run_module('fuzzer.drafting.watcher', run_name='__main__', alter_sys=True)"


def watch(job: Job, seconds: float, stop: threading.Event, note: Callable[[str], None] = lambda _: None) -> Observation:
    gathering, deadline = _Gathering(note), time.monotonic() + seconds
    while True:
        _watch_once(job, gathering, deadline, stop)
        stage, done = gathering.stage, {*job.done, *gathering.functions}
        if gathering.has_ended or not stage or time.monotonic() > deadline:
            return gathering.observation()
        note(f"Going on without {stage.name}, in which {gathering.seen.trouble}")
        gathering.seen.failures.append(Failed(stage.name, gathering.seen.trouble, is_file=not stage.progress))
        job = replace(job, done=frozenset({*done, stage.name}), first_serial=max(gathering.calls, default=0) + 1)
        gathering.stage = None


class _Gathering:
    def __init__(self, note: Callable[[str], None]) -> None:
        self.seen, self.has_ended = Observation(), False
        self.calls: dict[int, Call] = {}
        self.stage: Stage | None = None
        self.functions: set[str] = set()
        self.stuck_at = math.inf
        self._comparisons: dict[tuple[int, int], Comparison] = {}
        self._note, self._noted_at = note, time.monotonic()

    def add(self, record: object) -> None:
        match record:
            case Call():
                self.calls[record.serial] = record
            case Launch():
                self.seen.launches.append(record)
            case Comparison():
                self._comparisons[record.serial, record.scene] = record
            case Callee():
                self.seen.reference = record
            case Failed() if record not in self.seen.failures:
                self.seen.failures.append(record)
            case Stage():
                self._begin(record)
            case Ending():
                self.seen.trouble, self.has_ended = record.trouble or self.seen.trouble, True

    def _begin(self, stage: Stage) -> None:
        self.stage, now = stage, time.monotonic()
        self.stuck_at = now + (_STUCK_TEST_SECONDS if stage.progress else _STUCK_IMPORT_SECONDS)
        if stage.progress:
            self.functions.add(stage.name)
            if now > self._noted_at + _NOTE_SECONDS:
                self._noted_at = now
                self._note("Recorded {} of {} test functions".format(*stage.progress))

    def observation(self) -> Observation:
        """Each watcher describes a function anew, with what it has imported by then."""
        launches, callees = defaultdict(list), dict[object, Callee]()
        for launch in self.seen.launches:
            for serial in launch.within:
                launches[serial].append(launch)
        failed = {serial for each in self.seen.failures for serial in each.serials}
        for serial, call in self.calls.items():
            callee = callees.setdefault((call.callee.module, call.callee.name, call.callee.parameters), call.callee)
            joined = replace(call, callee=callee, launches=tuple(launches[serial]), failed_its_test=serial in failed)
            self.seen.calls.append(joined)
        self.seen.comparisons = list(self._comparisons.values())
        return self.seen


def _watch_once(job: Job, gathering: _Gathering, deadline: float, stop: threading.Event) -> None:
    with tempfile.TemporaryDirectory(prefix="npufuzz-") as folder:
        records, log = Path(folder, "records"), Path(folder, "log")
        records.touch()
        with log.open("wb") as output:
            command = [*python_command(_START, "-u", "-B"), str(records)]
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output)
        gathering.stuck_at = math.inf
        with records.open("rb") as file:

            def gather() -> float:
                for record in _read(file):
                    gathering.add(record)
                return gathering.stuck_at

            trouble = _wait(child, job, deadline, stop, gather)
            gather()
        if not gathering.has_ended:
            gathering.seen.trouble = trouble
        gathering.seen.output = _end_of(log)


def _wait(
    child: subprocess.Popen[bytes], job: Job, deadline: float, stop: threading.Event, gather: Callable[[], float]
) -> str:
    """Returns what cut the run short, for when it does not say itself how it ended."""
    assert child.stdin
    try:
        pickle.dump(job, child.stdin)  # It stays open: the watcher exits when it closes.
        child.stdin.flush()
        while child.poll() is None:
            if stop.wait(_POLL_SECONDS):
                raise Stopped
            if time.monotonic() > deadline:
                return "the run was stopped at the time limit (see --time)"
            if gather() < time.monotonic():
                return "the process hung"
        code = child.returncode
        return f"the process died: {signal.Signals(-code).name if code < 0 else f'exit code {code}'}"
    finally:
        if child.poll() is None:
            watcher = psutil.Process(child.pid)
            for process in [*watcher.children(recursive=True), watcher]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        child.communicate()


def _read(file: BinaryIO) -> Iterator[object]:
    """Those that are whole so far."""
    while True:
        start = file.tell()
        try:
            yield pickle.load(file)
        except (EOFError, pickle.UnpicklingError):
            file.seek(start)
            return


def _end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(-min(_OUTPUT_BYTES, log.stat().st_size), os.SEEK_END)
        text = file.read().decode(errors="replace").partition("\nExtension modules:")[0]
    return "\n".join(text.strip().splitlines()[-_OUTPUT_LINES:])
