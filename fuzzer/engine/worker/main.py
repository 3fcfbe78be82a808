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

from fuzzer.engine.worker.service import Service, serve

_DYING_SECONDS = 0.4


def main() -> None:
    gc.freeze()  # Or each worker's first collection copies all the pages that it shares with the fork server.
    gc.enable()
    _fork_workers(Connection(int(sys.argv[1])), None)
    shutil.rmtree(sys.argv[2], ignore_errors=True)  # The supervisor was killed before it could.


def _fork_workers(supervisor: Connection, service: Service | None) -> None:
    """A path asks for a new worker that logs there, and a process ID for that worker's end."""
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
                _become_worker(request, connection, lifeline, service)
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


def _become_worker(log: Path, connection: int, lifeline: int, service: Service | None) -> NoReturn:
    try:
        os.setpgid(0, 0)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        with log.open("ab") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
            os.dup2(file.fileno(), sys.stderr.fileno())
        service = serve(supervisor := Connection(connection), service)
        gc.freeze()
        _fork_workers(supervisor, service)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # Skips exit hooks: torch_npu's waits for a card that may be hung.
