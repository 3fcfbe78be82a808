"""Finds the earlier calls that a failure needs, when its launcher keeps state from one call to the next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit, Outline
from fuzzer.cases.recipe import Recipe
from fuzzer.engine.common import traits
from fuzzer.engine.investigation.reproduce import Probe
from fuzzer.engine.investigation.shrinker import Shrinker

_MOST_ELEMENTS = 1 << 22  # Of all the earlier calls together.
_CONFIRMATIONS = 2
_VALUE_TRIES = 12  # Each try needs a new process.


def with_earlier_calls(probe: Probe, case: Case, history: Sequence[Recipe]) -> Case | None:
    """The case behind the fewest calls that make it fail in a new process, if it passes there alone."""

    def fails(calls: Sequence[Case]) -> bool:
        return probe.observe_cold(replace(case, earlier=tuple(calls)), 1) is not None

    if fails([]) or not (calls := next(filter(fails, _candidates(probe, case, history)), None)):
        return None
    probe.renew()
    calls = _fewest(calls, lambda some: probe.has_time() and fails(some))
    # A failure that comes and goes by chance must not pass for one that needs them.
    is_needed = all(not fails([]) and fails(calls) for _ in range(_CONFIRMATIONS))
    return replace(case, earlier=tuple(calls)) if is_needed else None


def shrink_earlier_calls(probe: Probe, outline: Outline, case: Case) -> Case:
    for index, call in enumerate(case.earlier):

        def with_call(new: Case, whole: Case = case, index: int = index) -> Case:
            return replace(whole, earlier=(*whole.earlier[:index], new, *whole.earlier[index + 1 :]))

        def fails(new: Case, with_call: Callable[[Case], Case] = with_call) -> bool:
            return probe.fails(with_call(new))

        case = with_call(Shrinker(call, outline, probe.runner.fit, fails, probe.has_time, False, _VALUE_TRIES).shrink())
    return case


def _candidates(probe: Probe, case: Case, history: Sequence[Recipe]) -> Iterator[list[Case]]:
    """A cache whose key leaves something out is filled by a call with the same sizes. Otherwise, what really ran."""
    if alike := probe.runner.fit(case, Edit(traits.randomized(case, case.seed, integers_too=True))):
        yield [replace(alike, seed=case.seed + 2)]
    yield [case]
    calls: list[Case] = []
    for call in filter(None, map(probe.runner.draw, reversed(history))):
        if sum(each.elements for each in (call, *calls)) <= _MOST_ELEMENTS:
            calls.insert(0, call)
    yield from [calls] * bool(calls)


def _fewest(calls: list[Case], fails: Callable[[list[Case]], bool]) -> list[Case]:
    """Drops stretches of calls, the longest first."""
    length = len(calls)
    while len(calls) > 1 and length > 1:
        length, start = (length + 1) // 2, 0
        while start < len(calls):
            if (rest := calls[:start] + calls[start + length :]) and fails(rest):
                calls = rest
            else:
                start += length
    return calls
