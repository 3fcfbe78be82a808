"""Finds the faults that one fix would remove together, so that they are one finding."""

from collections.abc import Iterator

from fuzzer.cases.case import Case, is_gradient
from fuzzer.cases.edits import Edit, Outline
from fuzzer.engine.common import traits
from fuzzer.engine.common.gradients import may_be_a_consequence, may_come_of
from fuzzer.engine.common.messages import Outcome, Symptom
from fuzzer.engine.investigation.blame import first_failing_stage
from fuzzer.engine.investigation.runner import Runner
from fuzzer.faults import Blame, Fault, Kind

_ROOMY = 4  # In a shorter row, a normalisation's gradient is zero or nearly.
_SMALL = 2.0**-10  # Values at which an epsilon matters.


def companions(
    runner: Runner, outline: Outline, case: Case, fault: Fault, outcome: Outcome, blame: Blame
) -> list[Fault]:
    """`fault` and those of `outcome` that come and go with it, in the order that they ran."""
    alike = [other for other in outcome.faults if _may_share_a_cause(fault, other)]
    if fault.kind not in (Kind.OUT_OF_BOUNDS, Kind.RACE) or len(alike) < 2:
        return [fault]
    names, tile = list(traits.integers(case, outline)), max(outcome.tiles, default=64)
    edits = [dict.fromkeys(some, tile) for some in [names, *([name] for name in names)]]
    outcomes = [runner.run(grown) for edit in edits if (grown := runner.fit(case, Edit({**edit})))]

    def pattern(one: Fault) -> list[bool]:
        return [Symptom.of(one) in map(Symptom.of, outcome.faults) for outcome in outcomes]

    def blames(other: Fault) -> Iterator[Blame]:
        return (first_failing_stage(runner, case, other, 1, fresh).blame for fresh in (False, True))

    return [other for other in alike if other is fault or (pattern(other) == pattern(fault) and blame in blames(other))]


def _may_share_a_cause(one: Fault, other: Fault) -> bool:
    """A bad read and a bad write on two lines take two fixes, even when one bound is missing from both."""
    is_alike = one.site == other.site or one.details.get("access") == other.details.get("access")
    return one.kind is other.kind and (is_alike or one.kind is Kind.RACE)


def cause_nearby(runner: Runner, outline: Outline, case: Case, fault: Fault) -> tuple[Case, Fault] | None:
    """A case like this one, and its fault of which `fault` may come."""
    if not may_be_a_consequence(fault):
        return None

    def shown(by: Case | None) -> list[tuple[Case, Fault]]:
        return [(by, other) for other in runner.run(by).faults] if by else []

    seen = shown(_ordinary(runner, case))
    # A gradient that is wrong by itself on ordinary values owes nothing to a bug that needs others.
    if Symptom.of(fault) not in (Symptom.of(other) for _, other in seen):
        seen += shown(runner.fit(case, Edit(traits.perturbed(case)))) + shown(_ordinary(runner, case, _SMALL))
    # More rows may wake a second bug in the forward pass, so there only gradients count.
    if (roomy := _roomy(runner, outline, case)) is not case:
        seen += [
            (by, other) for by, other in shown(_ordinary(runner, roomy)) if is_gradient(other.details.get("output"))
        ]
    return next(((by, other) for by, other in seen if may_come_of(fault, other)), None)


def _ordinary(runner: Runner, case: Case, scale: float = 1) -> Case | None:
    return runner.fit(case, Edit(traits.randomized(case, 0, scale)))


def _roomy(runner: Runner, outline: Outline, case: Case) -> Case:
    for name, size in traits.integers(case, outline).items():
        grown = runner.fit(case, Edit({name: _ROOMY})) if 0 < size < _ROOMY else None
        case = grown if grown and grown.elements > case.elements else case
    return case
