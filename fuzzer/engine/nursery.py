"""Starts and ends workers.

Importing torch takes seconds, and a kernel may kill its worker on every case. So one fresh process imports torch,
touches no device, and forks the workers. Each worker leads a process group, compilers included, which the kernel
kills when the supervisor's end of the worker's lifeline closes: nothing outlives even a SIGKILL of the supervisor.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing import Pipe, reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from fuzzer.errors import BackendUnavailable

_FOLDER_VARIABLE = "NPUFUZZ_NURSERY"
# Collecting garbage during the imports takes half a second and finds none.
_START = "import gc; gc.disable(); import fuzzer.engine.worker; fuzzer.engine.worker.main()"
_DYING_SECONDS = 0.4
_ENVIRONMENT = {
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",  # Or torch imports torch_npu, which fails without CANN.
    "PYTHONHASHSEED": "0",
    "HYPOTHESIS_NO_PLUGINS": "1",  # They are slow to import, and what else is installed must not change the cases.
    # A worker stands for one core, and a sum's order must not depend on the machine.
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # Or glibc returns each case's arrays to the system, and faults the next case's in again page by page.
    **dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(32 << 20)),
}


@dataclass(frozen=True)
class Child:
    pid: int
    connection: Connection
    lifeline: socket.socket


class Nursery:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="npufuzz-", ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)
        self._lock = threading.Lock()
        self._connection, theirs = Pipe()
        self._is_ready = False
        folders = {_FOLDER_VARIABLE: self._folder.name, "HYPOTHESIS_STORAGE_DIRECTORY": str(self.folder / "hypothesis")}
        with theirs, (self.folder / "nursery.log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno())],
                env={**os.environ, **_ENVIRONMENT, **folders},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def is_ready(self, seconds: float) -> bool:
        """Waits that long for its imports. One that has died is ready too, and `fork` says why."""
        with self._lock, contextlib.suppress(EOFError, OSError):
            if not self._is_ready and self._connection.poll(seconds):
                self._is_ready = True
                self._connection.recv()
        return self._is_ready

    def fork(self, log: Path) -> Child:
        """A new worker, whose standard output and error go to `log`."""
        (connection, their_connection), (lifeline, their_lifeline) = Pipe(), socket.socketpair()
        with their_connection, their_lifeline:
            pid = self._ask(log, their_connection.fileno(), their_lifeline.fileno())
        return Child(pid, connection, lifeline)

    def end(self, child: Child) -> int:
        """Kills the worker and its children, if they are still there. Returns its exit code, negative for a signal."""
        with child.connection, child.lifeline:
            return self._ask(child.pid)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._folder.cleanup()

    def _ask(self, request: Path | int, *descriptors: int) -> int:
        with self._lock:
            try:
                self._connection.send(request)
                for descriptor in descriptors:
                    reduction.send_handle(self._connection, descriptor, self._process.pid)
                return int(self._connection.recv())
            except (EOFError, OSError):
                said = (self.folder / "nursery.log").read_text(errors="replace").strip().rpartition("\n")[2]
                raise BackendUnavailable(f"cannot start a worker: {said or 'its parent process died'}") from None


def breed(supervisor: Connection, serve: Callable[[Connection], None]) -> None:
    """The nursery's own loop."""
    folder = os.environ.pop(_FOLDER_VARIABLE)
    dying: set[int] = set()
    with contextlib.suppress(EOFError, ConnectionError):
        supervisor.send(None)
        while True:
            request = supervisor.recv()
            if isinstance(request, int):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(request, signal.SIGKILL)
                dying = {pid for pid in dying if not os.waitpid(pid, os.WNOHANG)[0]}
                supervisor.send(_exit_code(request, dying))
                continue
            connection, lifeline = reduction.recv_handle(supervisor), reduction.recv_handle(supervisor)
            if not (pid := os.fork()):
                supervisor.close()
                _live(request, connection, lifeline, serve)
            os.setpgid(pid, pid)
            os.close(connection)
            os.close(lifeline)
            supervisor.send(pid)
    shutil.rmtree(folder, ignore_errors=True)  # The supervisor was killed before it could.


def _exit_code(pid: int, dying: set[int]) -> int:
    """A process inside a wedged driver cannot die, and must not hold up the other cards' workers."""
    deadline = time.monotonic() + _DYING_SECONDS
    while time.monotonic() < deadline:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        time.sleep(0.002)
    dying.add(pid)
    return -signal.SIGKILL


def _live(log: Path, connection: int, lifeline: int, serve: Callable[[Connection], None]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        with log.open("ab") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
            os.dup2(file.fileno(), sys.stderr.fileno())
        serve(Connection(connection))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # Skips exit hooks: torch_npu's waits for a card that may be hung.
