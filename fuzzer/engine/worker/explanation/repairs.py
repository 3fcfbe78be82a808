"""Tries small changes on a failing case and its neighbours, and weighs each by the cases that it puts right."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from fuzzer.engine.worker.explanation.trials import Trial
from fuzzer.localisation.changes import OTHER_VALUE
from fuzzer.localisation.record import Change, Line
from fuzzer.wording import counted

COMPLETE = 88  # The least weight of a change that leaves no case failing.
CONVINCING = 100 - OTHER_VALUE + 1  # Below this a change rewires the kernel, and may work by another road.
_MOST_MISSES = 2


class Repair(NamedTuple):
    change: Change
    why: str
    weight: float


def repairs(trials: Sequence[Trial], changes: Iterable[Change], deadline: float) -> Iterator[Repair]:
    """The first trial is the finding's own. The changes are tried in order, and each line gets its best."""
    first, *others = trials
    failing = sorted((each for each in others if each.fails), key=lambda each: each.steps)
    passing = [each for each in others if not each.fails]
    best: dict[Line, float] = {}
    for change in takewhile(lambda _: time.monotonic() < deadline, changes):
        is_needless = max(best.values(), default=0) >= COMPLETE and change.cost >= OTHER_VALUE
        if is_needless or best.get(change.line, 0) >= 100 - change.cost or not first.may_pass(change):
            continue
        hopeful, misses = [first], 0
        for trial in failing:
            if trial.may_pass(change):
                hopeful.append(trial)
            elif (misses := misses + 1) >= _MOST_MISSES + len(hopeful) // 2:
                break
        if _weight(len(hopeful), len(failing) + 1, change) <= best.get(change.line, 0) or not first.passes(change):
            continue
        fixed = 1 + sum(each.passes(change) for each in hopeful[1:])
        broken = sum(not each.passes(change) for each in passing) if fixed > min(1, len(failing)) else 0
        if (weight := _weight(fixed, len(failing) + 1, change, broken)) > best.get(change.line, 0):
            best[change.line] = weight
            yield Repair(change, _why(change, fixed, len(failing) + 1, broken), weight)


def _weight(fixed: int, failing: int, change: Change, broken: int = 0) -> float:
    if fixed == failing and not broken:
        return 100 - change.cost
    if fixed == 1 < failing - 1 and not change.widens:  # Many a change suits one small case by chance.
        return 0
    return 30 + 50 * (fixed - 1) / failing - 12 * min(broken, 3) - change.cost


def _why(change: Change, fixed: int, failing: int, broken: int) -> str:
    some = f"{fixed} of {failing}" if fixed < failing else "both" if fixed == 2 else f"all {failing}"
    passed = "the failing case passes" if failing == 1 else f"{some} failing cases pass"
    return f"with {change.what}, {passed}" + f" and {counted(broken, 'other')} would fail" * bool(broken)
