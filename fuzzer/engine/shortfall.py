"""When a target's search has tested nothing, and must not pass for a clean one."""

from collections.abc import Sequence

from fuzzer.corpus.records import Finding
from fuzzer.engine.messages import Tally
from fuzzer.faults import Kind

_HOPELESS_SKIPS = 48
_HOPELESS_REFUSALS = 4  # In dtypes already refused, which the planner tries again only for want of another.
# Fewer cases may all be empty or refused ones, for which a launcher rightly launches nothing.
_HOPELESS_WITHOUT_A_LAUNCH = 8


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
