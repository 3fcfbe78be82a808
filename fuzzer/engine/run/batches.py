"""Has a worker run a batch, and makes up its report if the batch kills the worker."""

from collections import Counter

from fuzzer.cases.edits import Outline
from fuzzer.engine.common.heartbeat import Phase
from fuzzer.engine.common.messages import SLOW_COMPILE, Batch, BatchReport, Expand, Failure, Symptom, Tally
from fuzzer.engine.common.traits import bucket_of, dtypes_of
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import Worker, outside_any_case
from fuzzer.engine.pool.process import Died
from fuzzer.errors import TargetError
from fuzzer.faults import Rival

_MOST_COMPARED = 12  # Of a batch.


def run_batch(worker: Worker, batch: Batch, outline: Outline, timeout: float | None) -> BatchReport:
    try:
        report = worker.ask(batch, timeout)
    except Died as death:
        return _from_heartbeat(worker, batch, outline, death)
    if report.fatal:
        worker.retire()
    return report


def compare_stages(runner: Runner, report: BatchReport, outline: Outline) -> None:
    """For cases with no reference, whose first stage runs in another process."""

    def shows(failure: Failure) -> bool:
        return failure.bucket.symptom in map(Symptom.of, runner.where(failure.fault).run(failure.case).faults)

    # The last stage was compared with the front end's output, which may be the one that is wrong.
    report.failures = [each for each in report.failures if Rival.STAGE not in each.fault.signature or shows(each)]
    for case in filter(None, map(runner.draw, report.to_compare[:_MOST_COMPARED])):
        for fault in (each for each in runner.run(case).faults if each.signature.startswith(Rival.STAGE)):
            report.failures.append(Failure(bucket := bucket_of(fault, case, outline, ()), fault, case))
            report.hits[bucket] += 1
            report.tally.cells[dtypes_of(case, outline)].wrong += 1
            return


def _from_heartbeat(worker: Worker, batch: Batch, outline: Outline, death: Died) -> BatchReport:
    outcome = death.outcome()
    report = BatchReport(Tally(death.beat.cases, death.beat.elements), inherited_used=death.beat.cases + 1, fatal=True)
    if batch.compile_seconds and death.timed_out and death.beat.phase in (Phase.COMPILING, Phase.WAITING):
        report.tally.skipped[SLOW_COMPILE] += 1
        return report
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
