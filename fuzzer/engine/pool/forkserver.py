"""Starts and ends workers.

Importing torch takes seconds, and a kernel may kill its worker on every case. So one fresh process imports torch,
touches no device, and forks the workers. With no card, they are forks of a fork that has imported their Triton too.
Each worker leads a process group, compilers included, which the kernel kills when the supervisor's end of the
worker's lifeline closes: nothing outlives even a SIGKILL of the supervisor.
"""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from multiprocessing import Pipe, reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from fuzzer.errors import BackendUnavailable
from fuzzer.portable import python_command

if TYPE_CHECKING:  # A command starts the fork server before it imports anything slow.
    from fuzzer.backends.interface import Settings

# Collecting garbage during the imports takes half a second and finds none.
_START = "import gc; gc.disable(); from fuzzer.engine.worker.start import start; start()"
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


class Parent:
    """A process that forks workers."""

    def __init__(self, connection: Connection, pid: int, is_ready: bool = False) -> None:
        self._connection, self._pid, self._lock, self._is_ready = connection, pid, threading.Lock(), is_ready

    def is_ready(self, seconds: float) -> bool:
        """Waits that long for its imports. One that has died is ready too, and `fork` says why."""
        with self._lock, contextlib.suppress(EOFError, OSError):
            if not self._is_ready and self._connection.poll(seconds):
                self._is_ready = True
                self._connection.recv()
        return self._is_ready

    def fork(self, log: Path, shared: "Settings | None" = None) -> Child:
        """A new worker, whose standard output and error go to `log`. With `shared`, it is to be a parent instead."""
        (connection, their_connection), (lifeline, their_lifeline) = Pipe(), socket.socketpair()
        with their_connection, their_lifeline:
            pid = self._ask((log, shared), their_connection.fileno(), their_lifeline.fileno())
        return Child(pid, connection, lifeline)

    def end(self, child: Child) -> int:
        """Kills the worker and its children, if they are still there. Returns its exit code, negative for a signal."""
        with child.connection, child.lifeline:
            return self._ask(child.pid)

    def _ask(self, request: object, *descriptors: int) -> int:
        with self._lock:
            try:
                self._connection.send(request)
                for descriptor in descriptors:
                    reduction.send_handle(self._connection, descriptor, self._pid)
                return int(self._connection.recv())
            except (EOFError, OSError):
                raise BackendUnavailable(
                    f"cannot start a worker: {self._last_words() or 'its parent process died'}"
                ) from None

    def _last_words(self) -> str:
        return ""


class ForkServer(Parent):
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="npufuzz-", ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)
        connection, theirs = Pipe()
        self._parents: dict[Settings, tuple[Child, Parent]] = {}
        self._parents_lock = threading.Lock()
        with theirs, (self.folder / "forkserver.log").open("wb") as log:
            self._process = subprocess.Popen(
                [*python_command(_START), str(theirs.fileno()), self._folder.name],
                env={**os.environ, **_ENVIRONMENT, "HYPOTHESIS_STORAGE_DIRECTORY": str(self.folder / "hypothesis")},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        super().__init__(connection, self._process.pid)

    def parent_for(self, shared: "Settings") -> Parent:
        """The fork that preloads this `selection.shared_part`. It starts now if it has not yet."""
        with self._parents_lock:
            if shared not in self._parents:
                child = self.fork(self.folder / "parents.log", shared)
                self._parents[shared] = child, Parent(child.connection, child.pid)
            return self._parents[shared][1]

    def close(self) -> None:
        while self._parents:
            with contextlib.suppress(BackendUnavailable):  # Then it has gone with its lifeline.
                self.end(self._parents.popitem()[1][0])
        with contextlib.suppress(ProcessLookupError):
            if self._process.returncode is None:  # Or its ID may be another's by now.
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._folder.cleanup()

    def _last_words(self) -> str:
        return (self.folder / "forkserver.log").read_text(errors="replace").strip().rpartition("\n")[2]
