"""What only some tests run inside: a process of their own, or an autotuner whose choice is made."""

import contextlib
import faulthandler
import functools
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


_winners: dict[int, dict[object, object]] = {}  # By the tuner's ID.


class _AboutToTime(BaseException):
    """Leaves a tuner's own code. It has the configs that are left after pruning."""


@contextlib.contextmanager
def pick_config(pick: int) -> Iterator[None]:
    """Makes each autotuner choose the config that it chose then: all that compile tie, and that one comes first.

    A library's tuner would store those timings, so Triton's own code takes over from it, with a cache in memory.
    With -1, each takes its first config, whatever it has chosen before.
    """
    tritons_run, picks = triton.runtime.Autotuner.run, dict[int, int]()

    def run_once(launch: Callable[[], object], quantiles: object) -> list[float]:
        launch()
        return [1.0] * 3

    def run(tuner: Any, own_run: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal pick
        if pick < 0:
            tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
            with mock.patch.object(tuner, "configs", list(type(tuner).prune_configs(tuner, kwargs))[:1]):
                return tritons_run(tuner, *args, **kwargs)

        def stop(arguments: Any) -> None:
            raise _AboutToTime(*type(tuner).prune_configs(tuner, arguments))

        cache = _winners.setdefault(id(tuner), {})
        with mock.patch.multiple(tuner, create=True, cache=cache, cache_results=False, do_bench=run_once):
            try:
                with mock.patch.object(tuner, "prune_configs", stop):
                    return own_run(tuner, *args, **kwargs)
            except _AboutToTime as left:
                if len(left.args) > 1 and id(tuner) not in picks:  # Each takes the next digit.
                    picks[id(tuner)], pick = pick, pick // len(left.args)
                first = picks.get(id(tuner), 0) % max(len(left.args), 1)
                configs = [*left.args[first:], *left.args[:first]]
            with mock.patch.multiple(tuner, configs=configs, prune_configs=lambda arguments: configs):
                return tritons_run(tuner, *args, **kwargs)

    with contextlib.ExitStack() as stack:
        classes = [triton.runtime.Autotuner]
        for each in classes:
            classes += each.__subclasses__()
            if "run" in vars(each):
                stack.enter_context(mock.patch.object(each, "run", functools.partialmethod(run, each.run)))
        yield
