"""Has a worker take a turn of search, and makes up its report if the turn kills it."""

from collections import Counter

from fuzzer.cases.edits import Outline
from fuzzer.engine.lab import Runner, outside_any_case
from fuzzer.engine.messages import Expand, Sighting, Tally, Turn, TurnReport
from fuzzer.engine.supervisor import Died
from fuzzer.engine.traits import bucket_of, dtypes_of
from fuzzer.errors import TargetError


def take_turn(worker: Runner, turn: Turn, outline: Outline, patience: float | None) -> TurnReport:
    try:
        report = worker.ask(turn, patience)
    except Died as death:
        return _from_heartbeat(worker, turn, outline, death)
    if report.fatal:
        worker.retire()
    return report


def _from_heartbeat(worker: Runner, turn: Turn, outline: Outline, death: Died) -> TurnReport:
    outcome = death.outcome()
    report = TurnReport(Tally(death.beat.cases, death.beat.elements), inherited_used=death.beat.cases + 1, fatal=True)
    if outcome.skipped:
        if death.timed_out and not turn.so_far.cases + death.beat.cases:
            raise TargetError(outcome.skipped)
        report.tally.skipped[outcome.skipped] += 1
        return report
    assert death.recipe, "a turn notes each case before it launches"
    with outside_any_case():
        case = worker.ask(Expand(turn.target, death.recipe))
    report.tally.add(Tally(cases=1, elements=case.elements))
    report.tally.cells[dtypes_of(case, outline)].count({fault.kind for fault in outcome.faults})
    report.sightings = [Sighting(bucket_of(fault, case, outline, ()), fault, case) for fault in outcome.faults]
    report.hits = Counter(sighting.bucket for sighting in report.sightings)
    return report
