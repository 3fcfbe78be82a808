"""Looks near a case with a small error or bias for one in which it is plain."""

import itertools
import time
from collections.abc import Callable, Iterator

from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit, Outline
from fuzzer.engine.common import traits
from fuzzer.engine.common.effort import USUAL_DRAWS
from fuzzer.engine.common.messages import Failure, Symptom
from fuzzer.engine.investigation.reproduce import Probe, is_near_miss
from fuzzer.engine.investigation.runner import Runner
from fuzzer.faults import Fault, Kind

_SECONDS = 3.0
_ROWS = 32  # Enough for a bias to stand out from rounding, and for a rare row to be among them.
_MORE_ELEMENTS = 256
_SCALES = (1, 8, 64)
_STEPS = (2.0**-4, 2.0**4, 2.0**-8, 2.0**8)


def mismatch_near(runner: Runner, outline: Outline, case: Case) -> Failure | None:
    deadline = time.monotonic() + _SECONDS
    for near in itertools.takewhile(lambda _: time.monotonic() < deadline, _neighbours(runner, outline, case)):
        outcome = runner.run(near)
        if fault := next((each for each in outcome.faults if each.kind is Kind.MISMATCH), None):
            return Failure(traits.bucket_of(fault, near, outline, outcome.tiles), fault, near)
    return None


def clearest_near(probe: Probe, case: Case, fails: Callable[[Case], bool]) -> Case:
    """An error near its allowance gets no blame, so without this the blame would depend on the case that came first."""

    def is_clear(each: Case) -> bool:
        return bool((seen := probe.observe(each)) and not is_near_miss(seen[0]))

    if is_clear(case):
        return case
    scaled = (probe.runner.fit(case, Edit(traits.perturbed(case, scale))) for scale in _STEPS)
    return next((each for each in scaled if each and fails(each) and is_clear(each)), case)


def with_fewer_draws(runner: Runner, outline: Outline, case: Case, fault: Fault) -> tuple[Case, Fault]:
    """Each draw is a launch, so a larger case shows a slight bias far sooner."""
    runner = runner.where(fault)
    if not runner.effort.is_slow:
        return case, fault
    runner.effort = runner.effort._replace(draws=USUAL_DRAWS).frugal()
    sizes = {
        name: size for name, size in traits.integers(case, outline).items() if name in outline.sizes or not case.tensors
    }
    for name in sizes:
        grown = runner.fit(case, Edit({name: _MORE_ELEMENTS * max(sizes[name], 1)}))
        for other in runner.run(grown).faults if grown and grown.inputs[name] != sizes[name] else ():
            if grown and Symptom.of(other) == Symptom.of(fault):
                return grown, other
    return case, fault


def _neighbours(runner: Runner, outline: Outline, case: Case) -> Iterator[Case]:
    """Each size grows in turn while the others stay small, since an error such as n - 1 for n shrinks with its size."""
    sizes = traits.integers(case, outline)
    edits = [{name: max(size, _ROWS)} for name, size in sizes.items()]
    edits += [{name: _ROWS, other: 2} for name, other in itertools.permutations(sizes, 2)]
    shapes = list(filter(None, (runner.fit(case, Edit({**edit})) for edit in edits))) or [case]
    for seed, scale in enumerate(_SCALES):
        for shape in shapes:
            for values in (traits.randomized(shape, seed, scale), traits.perturbed(shape, scale)):
                yield from filter(None, [runner.fit(shape, Edit(values))])
