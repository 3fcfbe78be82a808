"""What only some tests run inside: a process of their own, or an autotuner whose choice is made."""

import contextlib
import faulthandler
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import triton


def in_own_process(check: Callable[[], None], seconds: float | None = None) -> None:
    """So that a crash or a hang fails this test, and does not end the others."""
    if "--own-process" in sys.argv:
        faulthandler.enable()
        if seconds:
            faulthandler.dump_traceback_later(seconds, exit=True)
        check()
        faulthandler.cancel_dump_traceback_later()
        print("\nthe check ran to its end")
        return
    command = [sys.executable, __file__, "--own-process"]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    ended = child.returncode == 0 and "the check ran to its end" in child.stdout
    assert ended, f"the launcher's process ended with status {child.returncode}:\n{child.stderr[-4000:]}"


@contextlib.contextmanager
def pick_config(pick: int) -> Iterator[None]:
    """Makes each autotuner choose the config that it chose then: all that compile tie, and that one comes first."""
    prune = triton.runtime.Autotuner.prune_configs

    def run_once(launch: Callable[[], object], quantiles: object) -> list[float]:
        launch()
        return [1.0] * 3

    def rotated(tuner: Any, arguments: Any) -> list[Any]:
        configs = list(prune(tuner, arguments))
        tuner.do_bench, first = run_once, pick % max(len(configs), 1)
        return configs[first:] + configs[:first]

    with mock.patch.object(triton.runtime.Autotuner, "prune_configs", rotated):
        yield
