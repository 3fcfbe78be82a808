"""Moves the front end's in-process steps to a fork, for a process that must outlive their crash, as pytest must."""

import faulthandler
import gc
import os
import signal
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from triton.compiler import ASTSource

from fuzzer.backends import toolchain

_LOG_LINES = 12


def install(on_crash: Callable[[str], NoReturn]) -> None:
    """`on_crash` is given a description, and must raise what Triton does not take for a refusal: no `Exception`."""
    make_ir = ASTSource.make_ir

    def build(source: Any, *arguments: Any) -> Any:
        """A module cannot leave its process, so the fork only shows that building it is safe."""
        arguments[-1].disable_multithreading()  # The context's threads would be missing in a fork.
        name = source.fn.__name__
        _in_fork(lambda: str(make_ir(source, *arguments)), name, on_crash)
        module = make_ir(source, *arguments)
        names[:] = [name]
        return module

    def optimize(module: Any, metadata: dict[str, Any], options: Any) -> Any:
        """A next stage that is a program takes text. Passes that raise an error are run again, to raise it here."""
        text = _in_fork(lambda: str(make_ttir(module, metadata, options)), names[-1], on_crash)
        return (not front_end.has_passes_in_process and text) or make_ttir(module, metadata, options)

    def convert(module: Any, *arguments: Any, **options: Any) -> Any:
        _in_fork(lambda: str(to_linalg(module, *arguments, **options)), names[-1], on_crash)
        return to_linalg(module, *arguments, **options)

    names, front_end = ["a kernel"], toolchain.front_end()
    ASTSource.make_ir = build
    if front_end.is_ascend:
        from triton.backends.ascend import compiler as vendor

        make_ttir, to_linalg, vendor.make_ttir = vendor.make_ttir, vendor.ttir_to_linalg, optimize
        vendor.ttir_to_linalg = convert if front_end.has_passes_in_process else to_linalg


def _in_fork(step: Callable[[], str], kernel: str, on_crash: Callable[[str], NoReturn]) -> str:
    """The step's result, or nothing if it raised."""
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as log:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of other threads, whose locks the step does not take.
            pid = os.fork()
        if not pid:
            try:
                gc.disable()  # Freeing an earlier context would wait for its threads.
                faulthandler.disable()
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                result.write(step().encode())
                result.flush()
            finally:
                os._exit(0)
        try:
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except BaseException:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            raise
        log.seek(0)
        result.seek(0)
        if code:
            cause = signal.Signals(-code).name if code < 0 else f"exit code {code}"
            said = log.read().decode(errors="replace").splitlines()[-_LOG_LINES:]
            on_crash("\n".join([f"compile-error: the compiler took its process down on {kernel}: {cause}", *said]))
        return result.read().decode()
