"""Has a worker run a batch, and says when a target's batches have tested too little to pass."""

from collections import Counter
from collections.abc import Sequence

from fuzzer.cases.edits import Outline
from fuzzer.corpus.records import Finding
from fuzzer.engine.common.messages import Batch, BatchReport, Expand, Failure, Tally
from fuzzer.engine.common.traits import bucket_of, dtypes_of
from fuzzer.engine.pool.group import Worker, outside_any_case
from fuzzer.engine.pool.process import Died
from fuzzer.errors import TargetError
from fuzzer.faults import Kind

_HOPELESS_SKIPS = 48
_HOPELESS_REFUSALS = 4  # In dtypes already refused, which the planner tries again only for want of another.
# Fewer cases may all be empty or refused ones, for which a launcher rightly launches nothing.
_HOPELESS_WITHOUT_A_LAUNCH = 8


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


def is_hopeless(tally: Tally) -> bool:
    """Whether to give up on running a first case."""
    repeated = tally.refused.total() - len(tally.refused)
    return not tally.cases and (tally.attempts >= _HOPELESS_SKIPS or repeated >= _HOPELESS_REFUSALS)


def why_no_case_ran(tally: Tally) -> str:
    return f"no case could be run: {next(iter([*tally.skipped, *(why for _, why in tally.refused)]))}"


def shortfall(tally: Tally, findings: Sequence[Finding], had_all_its_cases: bool) -> str:
    """The error that a finished search is, unless a finding explains it."""
    if not tally.cases:
        return "" if findings or tally.excused == tally.attempts else why_no_case_ran(tally)
    had_work = had_all_its_cases and tally.outputs
    is_explained = any(finding.kind is not Kind.IMPRECISE for finding in findings)
    if tally.kernels or is_explained or not (had_work or tally.cases >= _HOPELESS_WITHOUT_A_LAUNCH):
        return ""
    return (
        f"its launcher launched no Triton kernel in {tally.cases:,} cases, so none was tested; "
        "if it calls a library, that may have fallen back to torch"
    )
