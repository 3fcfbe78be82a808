"""A page of shared memory on which a worker notes what it is doing, so that the supervisor knows even after a crash."""

import marshal
import mmap
import struct
import time
from collections import defaultdict
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from fuzzer.cases.recipe import Recipe


class Phase(IntEnum):
    LOADING = 0
    DRAWING = 1  # And all else between cases. `Derived` functions and `assume` run here.
    LAUNCHING = 2
    COMPILING = 3
    JUDGING = 4  # The reference runs here.
    WAITING = 5  # For a background check, which has its own time limit.


class Beat(NamedTuple):
    phase: Phase
    since: float  # On the monotonic clock, which processes share.
    cases: int  # Finished in this batch, as are the elements.
    elements: int


_PHASE = struct.Struct("<dq")
_COUNTS = struct.Struct("<qq")
_RECIPE_START = _PHASE.size + _COUNTS.size
_SIZE = 1 << 20


class Heartbeat:
    def __init__(self, path: Path) -> None:
        with path.open("a+b") as file:
            file.truncate(_SIZE)
            self._page = mmap.mmap(file.fileno(), _SIZE)
        self._phase, self._entered = Phase.LOADING, time.thread_time()
        self._spent: defaultdict[Phase, float] = defaultdict(float)
        self._imported: set[str] = set()

    def enter(self, phase: Phase) -> None:
        # Not `pack_into`, which zeroes its place first: the supervisor would see a phase begun at time 0.
        self._page[: _PHASE.size] = _PHASE.pack(time.monotonic(), phase)
        if phase is not self._phase:
            self._charge()
            self._phase = phase

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """On `sys.meta_path`. A launcher may import its library on first use, so each new module restarts the clock."""
        if name not in self._imported:
            self._imported.add(name)
            self.enter(self._phase)

    def _charge(self) -> None:
        now = time.thread_time()  # A system call, unlike the monotonic clock.
        self._spent[self._phase] += now - self._entered
        self._entered = now

    def take_spent(self) -> dict[Phase, float]:
        """This thread's CPU seconds in each phase since it was last asked."""
        self._charge()
        spent, self._spent = self._spent, defaultdict(float)
        return dict(spent)

    def count(self, cases: int, elements: int) -> None:
        _COUNTS.pack_into(self._page, _PHASE.size, cases, elements)

    def note(self, recipe: Recipe) -> None:
        """This runs for every case, and pickling takes several times as long."""
        self._page.seek(_RECIPE_START)
        self._page.write(
            marshal.dumps({**vars(recipe), "picks": {name: tuple(pick) for name, pick in recipe.picks.items()}})
        )

    def read(self) -> Beat:
        since, phase = _PHASE.unpack_from(self._page)
        return Beat(Phase(phase), since, *_COUNTS.unpack_from(self._page, _PHASE.size))

    def recipe(self) -> Recipe | None:
        """Of the case in flight. Read it only once the worker is dead."""
        return Recipe.from_json(marshal.loads(self._page[_RECIPE_START:])) if self._page[_RECIPE_START] else None
