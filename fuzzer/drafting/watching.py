"""Starts the watcher, and gathers what it saw, however it ends."""

import contextlib
import os
import pickle
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from fuzzer.drafting.records import Call, Callee, Ending, Job, Observation
from fuzzer.engine.pool.process import Stopped
from fuzzer.portable import python_command

_POLL_SECONDS = 0.05
_OUTPUT_BYTES = 8000
_OUTPUT_LINES = 20

_START = "import runpy; runpy.run_module('fuzzer.drafting.watcher', run_name='__main__', alter_sys=True)"


def watch(job: Job, seconds: float, stop: threading.Event) -> Observation:
    with tempfile.TemporaryDirectory(prefix="npufuzz-") as folder:
        records, log = Path(folder, "records"), Path(folder, "log")
        records.touch()
        with log.open("wb") as output:
            command = [*python_command(_START, "-u", "-B"), str(records)]
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output)
        seen = Observation(trouble=_wait(child, job, time.monotonic() + seconds, stop))
        calls = {}
        for record in _read(records):
            match record:
                case Call():
                    calls[record.serial] = record
                case Callee():
                    seen.reference = record
                case Ending():
                    seen.trouble = record.trouble
        seen.calls, seen.output = list(calls.values()), _end_of(log)
        return seen


def _wait(child: subprocess.Popen[bytes], job: Job, deadline: float, stop: threading.Event) -> str:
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
        code = child.returncode
        return f"the process died: {signal.Signals(-code).name if code < 0 else f'exit code {code}'}"
    finally:
        if child.poll() is None:
            watcher = psutil.Process(child.pid)
            for process in [*watcher.children(recursive=True), watcher]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        child.communicate()


def _read(records: Path) -> Iterator[object]:
    with records.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):  # A kill may cut the last.
        while True:
            yield pickle.load(file)


def _end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(-min(_OUTPUT_BYTES, log.stat().st_size), os.SEEK_END)
        text = file.read().decode(errors="replace").partition("\nExtension modules:")[0]
    return "\n".join(text.strip().splitlines()[-_OUTPUT_LINES:])
