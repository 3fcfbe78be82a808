"""Runs a draft: to learn what the launcher and the reference refuse and return, and to see that it works."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from fuzzer.backends.sites import statement_at
from fuzzer.cases.case import Case
from fuzzer.cases.describing import describe_case
from fuzzer.cases.edits import Edit
from fuzzer.cases.recipe import Pick, Recipe
from fuzzer.drafting.inference.draft import Draft
from fuzzer.drafting.inference.rehearsals import Rehearsal
from fuzzer.drafting.inference.sizes import Range, Size, widest
from fuzzer.engine.common.messages import Address, Batch, Expand, Outcome, Tally
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import WorkerGroup, load, outside_any_case
from fuzzer.engine.pool.process import Died
from fuzzer.engine.run.shortfall import why_no_case_ran
from fuzzer.errors import TargetError
from fuzzer.faults import RAISED_KINDS, Fault, Kind
from fuzzer.targets.locate import TargetFile

_CHECK_SECONDS = 15
_PROBE_SECONDS = 60
_LARGEST_PROBE = 1 << 22  # Elements.
_ON_PURPOSE = re.compile(r"^(assert|raise)\b|static_assert")


@dataclass(frozen=True)
class Trial:
    cases: int = 0
    failure: str = ""  # Of the first case that failed.
    error: str = ""  # Why the target cannot run.


def case_of(runner: Runner, draft: Draft, rehearsal: Rehearsal, seed: int) -> Case:
    """With ordinary values. Raises `TargetError` if the specs do not allow it."""
    choices = {name: list(map(repr, options)) for name, options in draft.sheet.choices.items()}
    picks = {name: Pick("dense", int(name not in rehearsal.absent)) for name in draft.sheet.inputs}
    picks |= {
        name: Pick("", choices[name].index(repr(value))) for name, value in rehearsal.values.items() if name in choices
    }
    with outside_any_case():
        return runner.group.main.ask(Expand(runner.target, Recipe(picks, {}, 1 << 40, seed, rehearsal.values)))


def narrowed(runner: Runner, draft: Draft, rehearsal: Rehearsal) -> dict[str, Range]:
    """Moves each size alone from a call that was seen. Only a refusal narrows it: any other failure is a finding."""
    deadline = time.monotonic() + _PROBE_SECONDS
    try:
        base = case_of(runner, draft, rehearsal, 1)
    except TargetError:  # The check says what is wrong.
        return {}
    if _refusal(runner.run(base)):
        return {}

    @cache
    def refusal(name: str, length: int) -> str:
        is_small = rehearsal.elements * length <= _LARGEST_PROBE * max(rehearsal.values.get(name, 1), 1)
        case = runner.fit(base, Edit({name: length})) if is_small and time.monotonic() < deadline else None
        return _refusal(runner.run(case)) if case else ""

    found = {size.name: narrow(size, refusal) for size in draft.free}
    return {name: within for name, within in found.items() if within.why}


def narrow(size: Size, refusal: Callable[[str, int], str]) -> Range:
    """`refusal` gives the reason for which a length is refused, if it is."""
    within, least, most = widest(size), min(size.series.values()), max(size.series.values())
    common, why = math.gcd(*size.series.values()), ""
    divisors = {each for low in range(1, math.isqrt(common) + 1) if not common % low for each in (low, common // low)}
    for step in sorted(divisors):
        # The odd multiples on either side of the least, which no coarser rule allows. One may be past a limit.
        count = least // step
        beside = [each * step for each in ((count + 1) | 1, (count - 2) | 1) if each > bool(count)]
        beside = [each for each in beside if within.low <= each <= within.high] or beside
        if not all(refusal(size.name, length) for length in beside):
            break
        why = why or refusal(size.name, beside[0])
    else:
        return replace(within, step=0, why=why) if why else within
    within = replace(within, low=-(-within.low // step) * step, high=within.high // step * step, step=step, why=why)
    if reason := refusal(size.name, within.low or step):
        within = replace(within, low=least, why=within.why or reason)
    if reason := refusal(size.name, within.high):
        within = replace(within, high=most, why=within.why or reason)
    return replace(within, step=0) if within.low == within.high else within


def _refusal(outcome: Outcome) -> str:
    refusals = (f"the launcher gave {fault.summary}" for fault in outcome.faults if _is_on_purpose(fault))
    return outcome.reference_error or next(refusals, "")


def _is_on_purpose(fault: Fault) -> bool:
    is_raised = fault.kind in RAISED_KINDS
    return bool(is_raised and fault.site and _ON_PURPOSE.search(statement_at(fault.site)))


def check(group: WorkerGroup, file: TargetFile, name: str, cases: int) -> Trial:
    """Stops at the first failure, which it neither shrinks nor stores: the draft has yet to be read."""
    tally, deadline = Tally(), time.monotonic() + _CHECK_SECONDS
    try:
        load(group.main, file)
        for seed in range(cases):
            left = (cases - tally.attempts, deadline - time.monotonic())
            batch = Batch(Address(file.path, name), seed, *left, tally)
            try:
                report = group.main.ask(batch)
            except Died as death:
                outcome = death.outcome()
                failure = "".join(f"{fault.kind}: {fault.summary}" for fault in outcome.faults)
                return Trial(tally.cases + death.beat.cases + bool(failure), failure, outcome.skipped)
            tally.add(report.tally)
            for _, fault, case in report.failures:
                if fault.kind is not Kind.IMPRECISE:
                    return Trial(tally.cases, f"{fault.kind}: {fault.summary}, with {describe_case(case)}")
            if tally.attempts >= cases or time.monotonic() > deadline:
                break
    except TargetError as error:
        return Trial(tally.cases, error=str(error))
    return Trial(tally.cases, error="" if tally.cases else why_no_case_ran(tally))
