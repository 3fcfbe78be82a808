"""The fork server's own process: it imports torch once, and forks a worker whenever the supervisor asks."""

import contextlib
import fcntl
import gc
import os
import shutil
import signal
import sys
import time
import traceback
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from hypothesis.internal.conjecture import providers

from fuzzer.backends import selection
from fuzzer.backends.interface import Settings
from fuzzer.engine.worker.service import Service, serve

_DYING_SECONDS = 0.4
_OBJECTS_PER_COLLECTION = 20_000  # Python's 700 would have a compile's syntax trees and IR traversed again and again.


def main() -> None:
    # Hypothesis would parse each module outside site-packages for constants, which mean nothing as our seeds.
    if hasattr(providers, "_local_constants"):
        vars(providers)["_get_local_constants"] = lambda: providers._local_constants
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    _fork_workers(Connection(int(sys.argv[1])), None)
    shutil.rmtree(sys.argv[2], ignore_errors=True)  # The supervisor was killed before it could.


def _fork_workers(supervisor: Connection, service: Service | None) -> None:
    """A process ID asks for that worker's end, and the arguments of `Parent.fork` for a new one."""
    gc.freeze()  # Or each worker's first collection copies all the pages that it shares with this process.
    gc.enable()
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
                _become_worker(connection, lifeline, service, *request)
            os.setpgid(pid, pid)
            os.close(connection)
            os.close(lifeline)
            supervisor.send(pid)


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


def _become_worker(
    connection: int, lifeline: int, service: Service | None, log: Path, shared: Settings | None
) -> NoReturn:
    try:
        os.setpgid(0, 0)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        with log.open("ab") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
            os.dup2(file.fileno(), sys.stderr.fileno())
        supervisor = Connection(connection)
        if shared:
            gc.disable()
            selection.preload(shared)
        else:
            service = serve(supervisor, service)
        _fork_workers(supervisor, service)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # Skips exit hooks: torch_npu's waits for a card that may be hung.
