"""Gathers the bad accesses that one mend would put right, as after one missing bound, so that they are one finding."""

from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit, Outline
from fuzzer.engine import traits
from fuzzer.engine.blame import rule
from fuzzer.engine.lab import Lab
from fuzzer.engine.messages import Outcome, Symptom
from fuzzer.faults import Blame, Fault, Kind


def companions(lab: Lab, outline: Outline, case: Case, fault: Fault, outcome: Outcome, blame: Blame) -> list[Fault]:
    """`fault` and those of `outcome` that come and go with it, in the order that they ran."""
    alike = [other for other in outcome.faults if _may_share_a_cause(fault, other)]
    if fault.kind not in (Kind.OUT_OF_BOUNDS, Kind.RACE) or len(alike) < 2:
        return [fault]
    names, tile = list(traits.integers(case, outline)), max(outcome.tiles, default=64)
    edits = [dict.fromkeys(some, tile) for some in [names, *([name] for name in names)]]
    trials = [lab.run(grown) for edit in edits if (grown := lab.fit(case, Edit({**edit})))]

    def pattern(one: Fault) -> list[bool]:
        return [Symptom.of(one) in map(Symptom.of, trial.faults) for trial in trials]

    return [
        other
        for other in alike
        if other is fault or (pattern(other) == pattern(fault) and rule(lab, case, other).blame is blame)
    ]


def _may_share_a_cause(one: Fault, other: Fault) -> bool:
    """A bad read and a bad write on two lines take two mends, even when one bound is missing from both."""
    is_alike = one.site == other.site or one.details.get("access") == other.details.get("access")
    return one.kind is other.kind and (is_alike or one.kind is Kind.RACE)
