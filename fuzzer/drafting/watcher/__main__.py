"""Runs one job. Each record is written at once, so that a crash or a time limit loses none."""

import builtins
import contextlib
import faulthandler
import os
import pickle
import sys
import threading
from dataclasses import replace
from pathlib import Path

from fuzzer.backends import launches, selection
from fuzzer.backends.interface import NO_CALL, Execution, only_when_awaited
from fuzzer.drafting.observations import Ending
from fuzzer.drafting.records import Job
from fuzzer.errors import NpufuzzError


def watch(job: Job, records: Path) -> None:
    file = records.open("ab", buffering=0)

    def record(what: object) -> None:
        file.write(pickle.dumps(what))

    try:
        backend = selection.load(job.settings)
    except (NpufuzzError, ImportError) as error:
        record(Ending(f"the {job.settings.name} back end cannot start: {error}"))
        return
    # These import torch, which had to wait for the toolchain.
    import torch

    from fuzzer.backends import host, poison
    from fuzzer.backends.standin import allocator
    from fuzzer.drafting.watcher import huge, rewriting
    from fuzzer.drafting.watcher.running import run_script, run_tests
    from fuzzer.drafting.watcher.tracing import Tracer

    torch.set_num_threads(1)  # Its threads spin for each other, which is slow beside the workers.
    execution = Execution()
    tracer = Tracer(job, execution.launches, record, isinstance(backend, host.HostBackend))
    vars(builtins)[rewriting.LISTENER] = tracer.listener
    trouble = "a kernel was stopped"
    with contextlib.ExitStack() as stack:
        stack.enter_context(launches.recording(NO_CALL, replace(job.settings, on_compile=tracer.pause), execution))
        stack.enter_context(only_when_awaited())
        tracer.kernels.install()
        # Or a recycled buffer might already hold what a launcher writes to it.
        if not isinstance(backend, host.HostBackend):
            stack.enter_context(poison.Allocations(NO_CALL.poison).watching())
        else:
            stack.enter_context(allocator.poisoned(NO_CALL.poison))
            # A fault goes unremarked, since a launcher with a bug is just the one to draft a target for.
            stack.enter_context(backend.checking(host.Memory(), execution))
            stack.enter_context(huge.kept_small())
        trouble = (run_tests if job.is_test else run_script)(job, tracer)
    tracer.seek_reference(may_import=True)
    record(Ending(trouble))


def _end_with(lifeline: int) -> None:
    """Nothing more is ever sent on it, so the read returns only when the command has gone."""
    os.read(lifeline, 1)
    os._exit(1)


if __name__ == "__main__":
    faulthandler.enable()
    asked = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    watch(asked, Path(sys.argv[1]))
    sys.stdout.flush()
    os._exit(0)  # Skips exit hooks and the user's threads: torch_npu's waits for a card that may be hung.
