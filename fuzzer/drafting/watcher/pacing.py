"""Shares the time of a recording among the tests: which parameters run, for how long, and with real launches."""

import inspect
import itertools
import math
import random
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from fuzzer.drafting.watcher.kernels import Kernels

_SETS_IN_ALL, _LEAST_SETS, _MOST_SETS = 900, 6, 48
# A launch that is only recorded costs no compile, and shows all but whether the test passes.
_REAL_SECONDS_IN_ALL, _MOST_REAL_SECONDS = 60, 15
_FIRST_REAL_SECONDS = 2.0
TEST_SECONDS = 20
# After this, a function's other sets are skipped. Most have ended long before.
_SECONDS_IN_ALL, _LEAST_SECONDS, _MOST_SECONDS = 240, 4, 25


class OutOfTime(BaseException):
    """No `except Exception` in a test may take it for the test's own."""


def function_of(item: Any) -> str:
    return str(item.nodeid).partition("[")[0]


def chosen(items: Sequence[Any]) -> list[Any]:
    """Of each function, the sets of parameters that differ most."""
    groups = [list(group) for _, group in itertools.groupby(_together(items), function_of)]
    most = min(max(_SETS_IN_ALL // max(len(groups), 1), _LEAST_SETS), _MOST_SETS)
    return [item for group in groups for item in _varied(group, most)]


def _together(items: Sequence[Any]) -> list[Any]:
    order = {name: place for place, name in enumerate(dict.fromkeys(map(function_of, items)))}
    return sorted(items, key=lambda item: order[function_of(item)])


def _weight(value: object) -> float:
    if isinstance(value, tuple | list):
        return sum(map(_weight, value))
    return math.log(value) if type(value) is int and value > 0 else 0


def _is_skipped(item: Any) -> bool:
    conditions = (each.args[0] for each in item.iter_markers("skipif") if each.args)
    return any(True for _ in item.iter_markers("skip")) or any(each is True for each in conditions)


def _varied(items: list[Any], most: int) -> list[Any]:
    """The smallest first, and then each time the one with most values, and pairs of values, that are new."""
    values = {item: getattr(getattr(item, "callspec", None), "params", {}) for item in items}
    left = sorted(items, key=lambda item: (_is_skipped(item), _weight(list(values[item].values()))))
    left = [item for item in left if not _is_skipped(item)] or left[:1]
    singles = {item: {(name, _label(value)) for name, value in values[item].items()} for item in left}
    pairs = {item: set(itertools.combinations(sorted(singles[item]), 2)) for item in left}
    taken, covered = [left.pop(0)], set[object]()
    while left and len(taken) < most:
        covered |= singles[taken[-1]] | pairs[taken[-1]]
        taken.append(max(left, key=lambda item: (len(singles[item] - covered), len(pairs[item] - covered))))
        left.remove(taken[-1])
    return taken


def _label(value: object) -> str:
    return repr(value) if isinstance(value, int | float | str | tuple | list | dict | None) else str(id(value))


def seed() -> None:
    """So that the same tests give the same drafts."""
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


class Pace:
    def __init__(self, kernels: Kernels, functions: int) -> None:
        self._kernels = kernels
        self._real_seconds = min(_REAL_SECONDS_IN_ALL / max(functions, 1), _MOST_REAL_SECONDS)
        self._seconds = min(max(_SECONDS_IN_ALL / max(functions, 1), _LEAST_SECONDS), _MOST_SECONDS)
        self._began: dict[str, float] = {}

    def is_spent(self, name: str) -> bool:
        return time.monotonic() > self._began.get(name, math.inf) + self._seconds

    @contextmanager
    def running(self, name: str, function: Any = None) -> Iterator[None]:
        now, is_first = time.monotonic(), name not in self._began
        until = self._began.setdefault(name, now) + self._real_seconds
        # A call is run whole or not at all, as far as can be. And only a real launch can be refused.
        self._kernels.run_until = max(until, now + _FIRST_REAL_SECONDS) if is_first or now < until else 0
        with suppress(OSError, TypeError):
            if "aises" in inspect.getsource(function):
                self._kernels.run_until = math.inf
        seed()
        before = signal.signal(signal.SIGALRM, _give_up)
        signal.setitimer(signal.ITIMER_REAL, TEST_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)


def _give_up(*_: object) -> None:
    raise OutOfTime(f"it was stopped after {TEST_SECONDS} s")
