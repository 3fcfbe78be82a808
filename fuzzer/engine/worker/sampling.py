"""Chooses which of a target's cases also run at the compiler's last stage, which is tens of times slower.

Each variant gets a case. Then each of its behaviours gets the cheapest case that showed it: the shapes of its masks,
the trips of its loops, its branches, the kinds of values that it was given, and a grid that the cores cannot share
evenly. A few more follow, for other values.
"""

import math
import time
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from dataclasses import dataclass

import numpy as np

from fuzzer.backends.interface import Check, Execution, LastStage
from fuzzer.cases.case import Case
from fuzzer.cases.describing import describe_case
from fuzzer.cases.recipe import Recipe
from fuzzer.cases.storage import to_torch
from fuzzer.dtypes import Array, is_float
from fuzzer.engine.common.heartbeat import Phase
from fuzzer.engine.common.messages import NO_CREDIT, Outcome, Sampling
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.last_stage import GUESSED, REFUSED, LastStageRun
from fuzzer.targets.model import Target

_FIRST, _LATER = (
    LastStage(most_steps=100_000),
    LastStage(most_steps=25_000),
)  # For a variant's first case and one that cannot be small, and for the rest.
_ELEMENTS_PER_PROGRAM = 2048  # That cost as much.
_MOST_TRIES = 3  # For a variant's first case, each with a case of under half the cost.
_LOOKED_AT = 96  # The values of so many of a variant's small cases are looked at.
_SMALL = 1 << 14  # Elements. A case is small too if it has at most twice those of its variant's smallest.
_FIRST_EXTRAS, _CASES_PER_EXTRA, _MOST_EXTRAS = 12, 48, 96
_UNEVEN_CASES = 4  # For a variant. One will not do: with some values, a program that runs twice does no harm.
_MOST_BEHAVIOURS = 1 << 15
_WAIT_SECONDS = 3.0  # For the later passes, at the end of one batch.


@dataclass(eq=False)
class _Candidate:
    recipe: Recipe
    cost: int
    variants: frozenset[int]
    behaviours: frozenset[int]
    checks: list[Check]
    has_bad_read: bool  # In the front end's output, where it has been reported.
    is_uneven: bool


class Sampler:
    def __init__(self, executor: Executor, target: Target, draw: Callable[[Recipe], Case]) -> None:
        self._executor, self._target, self._draw = executor, target, draw
        self.done: set[int] = set()  # Behaviours. A variant's own number is one.
        self._cheapest: dict[int, _Candidate] = {}  # For each behaviour that is not done.
        self._extras: deque[_Candidate] = deque(maxlen=_MOST_EXTRAS)
        self._extras_due = float(_FIRST_EXTRAS)
        self._offers = Counter[frozenset[int]]()
        self._fewest: dict[frozenset[int], int] = {}  # Elements.
        self._failed: dict[frozenset[int], list[int]] = {}  # The costs of the cases that could not be run.

    def offer(self, recipe: Recipe, case: Case, execution: Execution, is_masked: bool, has_bad_read: bool) -> None:
        """For a case that passed in the front end's output, or failed there only as the last stage is known not to."""
        variants = frozenset(execution.variants)
        cost = case.elements + _ELEMENTS_PER_PROGRAM * sum(math.prod(each.grid) for each in execution.launches)
        if not variants or ((failed := self._failed.get(variants)) and 2 * cost >= failed[-1]):
            return
        self._extras_due += 1 if is_masked else 1 / _CASES_PER_EXTRA
        self._fewest[variants] = min(case.elements, self._fewest.get(variants, case.elements))
        is_small = case.elements <= max(_SMALL, 2 * self._fewest[variants])
        self._offers[variants] += is_small
        is_looked_at = is_small and self._offers[variants] <= _LOOKED_AT
        shown = [*execution.coverage, *(_kinds_of_values(case) if is_looked_at else ())]
        shown += [zlib.crc32(f"uneven {each} {case.seed % _UNEVEN_CASES}".encode()) for each in execution.uneven]
        key = hash(variants)
        behaviours = frozenset([*variants, *(key ^ each for each in shown)]) - self.done
        is_uneven = bool(execution.uneven)
        candidate = _Candidate(recipe, cost, variants, behaviours, execution.deferred, has_bad_read, is_uneven)
        for behaviour in behaviours:
            if behaviour not in self._cheapest or cost < self._cheapest[behaviour].cost:
                self._cheapest[behaviour] = candidate
        if is_small and case.elements:
            self._extras.append(candidate)

    def run(self, report: Sampling, credit: float) -> Iterator[tuple[Case, Outcome, Execution, bool]]:
        """Yields the cases that fail, each with its `has_bad_read`. A variant's first case may run on debt."""
        deadline = time.monotonic() + _WAIT_SECONDS
        for candidate in self._in_order():
            is_first = not candidate.variants <= self.done
            if credit == NO_CREDIT or (not is_first and report.seconds >= credit):
                break
            self._executor.heartbeat.enter(Phase.WAITING)
            if wait(candidate.checks, max(0, deadline - time.monotonic())).not_done:
                continue
            if any(check.result() for check in candidate.checks):
                self._give_up(candidate, report, REFUSED, 0)
                continue
            started, case = time.thread_time(), self._draw(candidate.recipe)
            self._executor.heartbeat.note(candidate.recipe)
            must_be_large = candidate.is_uneven or self._fewest.get(candidate.variants, 0) > _SMALL
            asked = _FIRST if is_first or must_be_large else _LATER
            outcome, execution = LastStageRun(self._executor, self._target, case, asked).run()
            report.seconds += time.thread_time() - started
            if outcome.skipped not in ("", GUESSED):
                self._give_up(candidate, report, outcome.skipped, candidate.cost)
                continue
            report.cases, report.reached = report.cases + 1, report.reached | execution.reached
            report.advice = dict.fromkeys(sorted(execution.advice), describe_case(case)) | report.advice
            self.done |= candidate.behaviours
            if outcome.faults:
                yield case, outcome, execution, candidate.has_bad_read
        self._cheapest = {each: best for each, best in self._cheapest.items() if each not in self.done}
        if max(map(len, (self.done, self._cheapest, self._offers))) > _MOST_BEHAVIOURS:
            self.done, self._cheapest, self._offers, self._failed, self._fewest = set(), {}, Counter(), {}, {}

    def _in_order(self) -> Iterator[_Candidate]:
        waiting = list(dict.fromkeys(self._cheapest.values()))
        waiting.sort(key=lambda each: -len(each.behaviours - self.done) / math.sqrt(each.cost + 1))
        for is_first_round in (True, False):
            for candidate in waiting:
                wanted = candidate.variants if is_first_round else candidate.behaviours
                if not wanted <= self.done and self._may_run(candidate):
                    yield candidate
        while self._extras and self._extras_due >= 1:
            if self._may_run(candidate := self._extras.pop()):
                self._extras_due -= 1
                yield candidate

    def _may_run(self, candidate: _Candidate) -> bool:
        return not (failed := self._failed.get(candidate.variants)) or 2 * candidate.cost < failed[-1]

    def _give_up(self, candidate: _Candidate, report: Sampling, reason: str, cost: int) -> None:
        report.obstacles[reason] += 1
        failed = self._failed.setdefault(candidate.variants, [])
        is_hopeless = len(failed) + 1 >= _MOST_TRIES and not candidate.variants <= self.done
        failed.append(0 if is_hopeless else cost)
        self._cheapest = {each: best for each, best in self._cheapest.items() if self._may_run(best)}


def _kinds_of_values(case: Case) -> Iterator[int]:
    numbers = {name: np.array([each]) for name, each in case.inputs.items() if _is_number(each)}
    for name, values in ({name: each.values for name, each in case.tensors.items()} | numbers).items():
        if values.size:
            yield from (zlib.crc32(f"{name} {kind}".encode()) for kind in _kinds(values))


def _is_number(value: object) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**63)


def _kinds(values: Array) -> Iterator[str]:
    """Whether the lowest and the highest value are zero, small, past what a float32 holds exactly, or extreme."""
    numbers = to_torch(values).float().numpy() if is_float(values.dtype) and values.itemsize < 4 else values
    for end in (numbers.min(), numbers.max()):
        size = abs(float(end))
        if not math.isfinite(size):
            yield str(end)
        elif values.dtype.kind in "iu" and end in (np.iinfo(values.dtype).min, np.iinfo(values.dtype).max):
            yield f"the limit {end}"
        else:
            yield f"{np.sign(float(end))} {sum(size > edge for edge in (2.0**-14, 16, 2.0**11, 2.0**24, 2.0**64))}"
