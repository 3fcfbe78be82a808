"""Says when a target's search has tested too little to pass."""

from collections import Counter
from collections.abc import Sequence

from fuzzer.corpus.records import Finding
from fuzzer.engine.common.messages import Tally
from fuzzer.faults import Kind

# Each target that the user names gets these, however short --time is: a bug in a fifth of the cases then shows 99 times
# in 100.
LEAST_CASES = 24
NARROW_ITS_SPECS = "; narrow its specs to what can be"
_MOST_OWED_CONFIGS = 256
_HOPELESS_SKIPS = 48
_HOPELESS_REFUSALS = 4  # In dtypes already refused, which the planner tries again only for want of another.
_UNTESTED_PER_CASE = 10


def least_cases(tally: Tally) -> int:
    """The first case shows how many autotune configs there are, and then each must win one."""
    return max(LEAST_CASES, 1 + min(max(tally.tuner_configs, default=1), _MOST_OWED_CONFIGS))


def is_hopeless(tally: Tally) -> bool:
    """Whether to give up on the target."""
    repeated = tally.refused.total() - len(tally.refused)
    cannot_run = not tally.cases and (tally.attempts >= _HOPELESS_SKIPS or repeated >= _HOPELESS_REFUSALS)
    return cannot_run or _is_mostly_untested(tally)


def why_no_case_ran(tally: Tally) -> str:
    reasons = tally.skipped + tally.untested + Counter({why: count for (_, why), count in tally.refused.items()})
    advice = "; if `unsupported` is not meant to cover them all, narrow it" * bool(tally.excused)
    return f"no case could be run: {reasons.most_common(1)[0][0]}{advice}"


def shortfall(tally: Tally, findings: Sequence[Finding]) -> str:
    """Why a finished search has tested too little to pass, and what to change. A new finding fails it anyway."""
    if any(finding.is_alarming for finding in findings) or not (tally.attempts or tally.untested):
        return ""
    if tally.caveats:
        return "; ".join(sorted(tally.caveats))
    if not tally.cases:
        return why_no_case_ran(tally)
    if _is_mostly_untested(tally):
        return f"in {tally.untested.total():,} cases, {tally.untested.most_common(1)[0][0]}"
    # The cases of a dtype that the chip lacks are refused until the planner has learnt to avoid them.
    excused = Counter(
        {why: count for (_, why), count in tally.refused.items() if tally.cases < LEAST_CASES < tally.attempts}
    )
    if (skipped := tally.skipped + excused).total() > tally.cases:
        why = skipped.most_common(1)[0][0]
        return f"only {tally.cases:,} of {tally.attempts:,} cases were tested: {why}{NARROW_ITS_SPECS}"
    if not (tally.judged or tally.unreferenced or any(finding.kind is not Kind.IMPRECISE for finding in findings)):
        return f"`rejects` forbids all {tally.cases:,} of its cases, so no kernel was tested: give it more cases"
    return ""


def _is_mostly_untested(tally: Tally) -> bool:
    return tally.untested.total() >= _HOPELESS_SKIPS + _UNTESTED_PER_CASE * tally.cases
