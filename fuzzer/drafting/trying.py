"""Runs a draft: to learn what the launcher and the reference refuse and return, and to see that it works."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from fuzzer.backends.sites import statement_at
from fuzzer.cases.case import Case
from fuzzer.cases.describing import describe_case
from fuzzer.cases.edits import Edit
from fuzzer.cases.recipe import Pick, Recipe
from fuzzer.drafting.inference.draft import Draft, Feedback
from fuzzer.drafting.inference.sizes import Range, Size, widest
from fuzzer.engine.common.messages import Address, Batch, Expand, Outcome, Tally
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import WorkerGroup, load, outside_any_case
from fuzzer.engine.pool.process import Died
from fuzzer.engine.run.shortfall import why_no_case_ran
from fuzzer.errors import NpufuzzError, TargetError
from fuzzer.faults import RAISED_KINDS, Fault, Kind
from fuzzer.targets.locate import TargetFile

_CHECK_SECONDS = 15
_PROBE_SECONDS = 60
_ON_PURPOSE = re.compile(r"^(assert|raise)\b|static_assert")


@dataclass(frozen=True)
class Trial:
    cases: int = 0
    failure: str = ""  # Of the first case that failed.
    error: str = ""  # Why the target cannot run.


def probe(group: WorkerGroup, file: TargetFile, draft: Draft) -> Feedback:
    """Moves each size alone from a call that was seen. Only a refusal narrows it: any other failure is a finding."""
    runner, deadline = Runner(group, Address(file.path, draft.name)), time.monotonic() + _PROBE_SECONDS
    if not (base := _as_seen(runner, file, draft)) or _refusal(outcome := runner.run(base)):
        return Feedback()

    @cache
    def refusal(name: str, length: int) -> str:
        case = runner.fit(base, Edit({name: length})) if time.monotonic() < deadline else None
        return _refusal(runner.run(case)) if case else ""

    found = {size.name: narrow(size, refusal) for size in draft.free}
    narrowed = {name: within for name, within in found.items() if within.why}
    stuck = [name for name, within in narrowed.items() if within.step == 0]
    changes = [fault for fault in (*outcome.faults, *outcome.shadowed) if fault.kind is Kind.INPUT_MODIFIED]
    return Feedback(narrowed, stuck, *_common_parts(outcome), sorted({str(each.details["input"]) for each in changes}))


def _common_parts(outcome: Outcome) -> tuple[str, str]:
    """One side may return more than the other, such as what a backward pass will need. That comes last, as a rule."""
    for fault in (*outcome.faults, *outcome.shadowed):
        lengths: Any = fault.details.get("lengths", [None])  # 0 for a single tensor.
        if fault.details.get("output") == "result" and None not in lengths:
            part = f"[:{min(lengths)}]" if min(lengths) else "[0]"
            return (part, "") if lengths[0] > lengths[1] else ("", part)
    return "", ""


def narrow(size: Size, refusal: Callable[[str, int], str]) -> Range:
    """`refusal` gives the reason for which a length is refused, if it is."""
    within, least, most = widest(size), min(size.series.values()), max(size.series.values())
    common, why = math.gcd(*size.series.values()), ""
    for step in (each for each in range(1, common + 1) if common % each == 0):
        # The odd multiples on either side of the least, which no coarser rule allows. One may be past a limit.
        count = least // step
        beside = [each * step for each in ((count + 1) | 1, (count - 2) | 1) if each > bool(count)]
        if not all(refusal(size.name, length) for length in beside):
            break
        why = why or refusal(size.name, beside[0])
    else:
        return replace(within, step=0, why=why) if why else within
    within = replace(within, low=within.low * step, high=within.high // step * step, step=step, why=why)
    if reason := refusal(size.name, step):
        within = replace(within, low=least, why=within.why or reason)
    if reason := refusal(size.name, within.high):
        within = replace(within, high=most, why=within.why or reason)
    return replace(within, step=0) if within.low == within.high else within


def _as_seen(runner: Runner, file: TargetFile, draft: Draft) -> Case | None:
    """A case with the sizes of the smallest call that had them all, and no size of 0 or 1 if there is such a call."""
    calls = set(range(draft.calls)).intersection(*(size.series for size in draft.free))
    lengths = {index: {size.name: size.series[index] for size in draft.free} for index in calls}
    ranks = {index: (min(each.values(), default=2) < 2, math.prod(each.values())) for index, each in lengths.items()}
    index = min(ranks, key=ranks.__getitem__, default=None)
    if index is None:
        return None
    batches = {name: series.get(index, ()) for name, series in draft.batches.items()}
    try:
        firsts = dict.fromkeys(load(runner.group.main, file)[draft.name].outline.choices, Pick("", 0))
        recipe = Recipe(firsts, {}, 1 << 40, 1, lengths[index] | batches)
        with outside_any_case():
            return runner.group.main.ask(Expand(runner.target, recipe))
    except NpufuzzError:  # The check says what is wrong.
        return None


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
