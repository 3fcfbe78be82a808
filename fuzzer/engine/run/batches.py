"""Has a worker run a batch, and makes up its report if the batch kills the worker."""

from collections import Counter

from fuzzer.cases.edits import Outline
from fuzzer.engine.common.messages import Batch, BatchReport, Expand, Failure, Tally
from fuzzer.engine.common.traits import bucket_of, dtypes_of
from fuzzer.engine.pool.group import Worker, outside_any_case
from fuzzer.engine.pool.process import Died
from fuzzer.errors import TargetError


def run_batch(worker: Worker, batch: Batch, outline: Outline, timeout: float | None) -> BatchReport:
    try:
        report = worker.ask(batch, timeout)
    except Died as death:
        return _from_heartbeat(worker, batch, outline, death)
    if report.fatal:
        worker.retire()
    return report


def _from_heartbeat(worker: Worker, batch: Batch, outline: Outline, death: Died) -> BatchReport:
    outcome = death.outcome()
    report = BatchReport(Tally(death.beat.cases, death.beat.elements), inherited_used=death.beat.cases + 1, fatal=True)
    if outcome.skipped:
        if death.timed_out and not batch.so_far.cases + death.beat.cases:
            raise TargetError(outcome.skipped)
        report.tally.skipped[outcome.skipped] += 1
        return report
    assert death.recipe, "a batch notes each case before it launches"
    with outside_any_case():
        case = worker.ask(Expand(batch.target, death.recipe))
    report.tally.add(Tally(cases=1, elements=case.elements))
    report.tally.cells[dtypes_of(case, outline)].count({fault.kind for fault in outcome.faults})
    report.failures = [Failure(bucket_of(fault, case, outline, ()), fault, case) for fault in outcome.faults]
    report.hits = Counter(failure.bucket for failure in report.failures)
    return report
