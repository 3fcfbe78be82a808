"""Starts commands and fork servers by forking processes that have done their imports, which takes seconds less.

Each of the servers is this file, run as a script. The code that then runs is the product's own, but for the
budgets in `_SHORT`, which a test gets in full only if it asks.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from fuzzer.backends import toolchain
from fuzzer.engine.pool import forkserver, group, process
from fuzzer.portable import python_command

_IMPORTS = {
    "worker": [
        "fuzzer.engine.worker.main",
        "fuzzer.backends.emulator.lowering.kernel",
        "fuzzer.backends.emulator.later.launching",
    ],
    "command": [
        *("fuzzer.cli.app", "fuzzer.cli.progress", "fuzzer.corpus.schema", "fuzzer.corpus.recording", "rich.table"),
        *("fuzzer.engine.compiler.job", "fuzzer.engine.run.loading", "fuzzer.engine.run.loop"),
    ],
}
_SHORT = {
    "slow compiles": ("fuzzer.engine.run.library_job", "_COMPILE_SECONDS", 4),
    "audits": ("fuzzer.engine.run.dedup", "_AUDIT_SECONDS", 0.2),
    "suspects": ("fuzzer.engine.investigation.suspects", "SECONDS", 0),
    "profile": ("fuzzer.engine.investigation.profile", "CASES", 9),
}
_ADDRESS = "NPUFUZZ_TEST_{}_SERVER"
_AT_START = {
    name: os.environ.get(name) for name in ("PYTHONPATH", "PYTHONIOENCODING", "LC_ALL", "LANG", "XDG_CACHE_HOME")
}
_making = threading.local()


def can_serve(env):
    return all(env.get(name) == value for name, value in _AT_START.items())


class Process:
    """What is needed of a `Popen`."""

    def __init__(self, role, arguments, env, cwd, descriptors, full=()):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(os.environ.get(_ADDRESS.format(role)) or _start(role))
        request = {"arguments": arguments, "env": dict(env), "cwd": os.fspath(cwd or Path.cwd()), "full": full}
        socket.send_fds(self._socket, [b"."], descriptors)
        self._socket.sendall(json.dumps(request).encode() + b"\n")
        self._answers = self._socket.makefile()
        self.pid = int(self._answers.readline())
        self.returncode = None

    def wait(self, timeout=None):
        if self.returncode is None:
            self._socket.settimeout(timeout)
            with self._socket, self._answers:
                self.returncode = int(self._answers.readline())
        return self.returncode

    def kill(self):
        if self.returncode is None and Path(f"/proc/{self.pid}").exists():
            os.kill(self.pid, signal.SIGKILL)


def run_command(arguments, cwd, full):
    """Returns the exit code of `npufuzz`, and what it wrote to each stream."""
    for role in ("worker", "upstream"):
        os.environ.get(_ADDRESS.format(role)) or _start(role)
    with Path(os.devnull).open() as nothing, tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = Process("command", arguments, os.environ, cwd, [each.fileno() for each in (nothing, out, err)], full)
        try:
            code = process.wait(900)
        finally:
            process.kill()
        out.seek(0)
        err.seek(0)
        return code, out.read(), err.read()


def serve_fork_servers():
    """From here on, this process's fork servers start warm."""

    def start(command, env, stdout, pass_fds, **options):
        if not can_serve(env):
            return subprocess.Popen(command, env=env, stdout=stdout, pass_fds=pass_fds, **options)
        with Path(os.devnull).open() as nothing:
            descriptors = [nothing.fileno(), *[stdout.fileno()] * 2, *pass_fds]
            return Process(getattr(_making, "role", "worker"), command[-1:], env, None, descriptors)

    forkserver.subprocess = SimpleNamespace(Popen=start, DEVNULL=subprocess.DEVNULL)
    group.LocalWorker = _worker


def _worker(fork_server, settings, *others):
    """A warm fork server has imported one Triton, so the other needs its own."""
    if settings.upstream and can_serve(os.environ):
        if not hasattr(fork_server, "upstream"):
            _making.role = "upstream"
            other, close = forkserver.ForkServer(), fork_server.close
            fork_server.upstream, fork_server.close = other, lambda: (other.close(), close())
            del _making.role
        fork_server = fork_server.upstream
    return process.LocalWorker(fork_server, settings, *others)


@cache
def _start(role):
    folder = tempfile.TemporaryDirectory(prefix="warm-", dir="/tmp")  # A socket's path must be short.
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address := f"{folder.name}/socket")
    listener.listen()
    env = {**os.environ, **(forkserver._ENVIRONMENT if role != "command" else {})}
    env = {name: value for name, value in (env | _AT_START).items() if value is not None}
    server = subprocess.Popen(
        [*python_command(f"import runpy; runpy.run_path({__file__!r}, run_name='__main__')"), role],
        stdin=listener,
        env=env,
        cwd="/",
    )
    atexit.register(lambda: (server.kill(), server.wait(), listener.close(), folder.cleanup()))
    os.environ[_ADDRESS.format(role)] = address
    return address


def _serve(role):
    gc.disable()
    for module in _IMPORTS["command" if role == "command" else "worker"]:
        importlib.import_module(module)
    if role != "command" and not toolchain.platform_problem():
        is_upstream = role == "upstream" or bool(toolchain.front_end_problem())
        toolchain.activate(is_upstream)
        for name in ["interpreter"] + ["emulator"] * (not is_upstream):
            importlib.import_module(f"fuzzer.backends.{name}.backend")
        plugin = sys.modules["fuzzer.backends.emulator.plugin"]
        plugin.library.version(), plugin.toolchain_key()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener, parent = socket.socket(fileno=os.dup(0)), os.getppid()
    listener.settimeout(5)
    while os.getppid() == parent:
        try:
            client = listener.accept()[0]
        except TimeoutError:
            continue
        if not os.fork():
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _watch(role, client)
        client.close()


def _watch(role, client):
    descriptors = socket.recv_fds(client, 1, 4)[1]
    with client.makefile() as lines:
        request = json.loads(lines.readline())
    if not (pid := os.fork()):
        client.close()
        _become(role, request, descriptors)
    try:
        for each in descriptors:
            os.close(each)
        client.sendall(b"%d\n" % pid)
        client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _become(role, request, descriptors):
    code = 1
    try:
        os.setsid()
        for number, each in enumerate(descriptors[:3]):
            os.dup2(each, number)
            os.close(each)
        os.chdir(request["cwd"])
        os.environ.clear()
        os.environ.update(request["env"])
        tempfile.tempdir, sys.argv = None, ["npufuzz", *map(str, descriptors[3:]), *request["arguments"]]
        if role != "command":
            sys.modules["fuzzer.engine.worker.main"].main()
        else:
            gc.enable()
            serve_fork_servers()
            for module, name, value in (budget for key, budget in _SHORT.items() if key not in request["full"]):
                assert hasattr(sys.modules[module], name)
                setattr(sys.modules[module], name, value)
            runpy.run_module("fuzzer", run_name="__main__")
        code = 0
    except SystemExit as end:
        code = int(end.code or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    _serve(sys.argv[1])
