"""What the compiler's later passes say of a failure: whether they mask it, which releases show it, and which pass."""

import math
from dataclasses import replace
from typing import NamedTuple, cast

from fuzzer.backends.interface import GuiltyPass, LastStage
from fuzzer.backends.releases import RELEASES
from fuzzer.cases.case import Case
from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.engine.common.effort import DRAWS
from fuzzer.engine.common.messages import BY_GUESS, PICK_SHIFT, VARIES, Outcome, Symptom
from fuzzer.engine.common.traits import WRONG_KINDS
from fuzzer.engine.investigation.reproduce import COLD, is_near_miss, resembles
from fuzzer.engine.investigation.runner import Runner
from fuzzer.errors import BackendUnavailable
from fuzzer.faults import Blame, Fault, Kind, Stage

# The last stage is checked for no race between programs and no assertion, so there a pass says nothing of those.
_CHECKED_KINDS = (*WRONG_KINDS, Kind.OUT_OF_BOUNDS, Kind.HANG)
_CONTROLS = 8
_TO_CLEAR = LastStage(most_steps=150_000)


class Releases(NamedTuple):
    showing: list[str]
    remarks: list[str]


def is_masked(runner: Runner, case: Case, fault: Fault, blame: Blame) -> bool | None:
    """Whether a failure of the front end's output passes at the last stage. None if that cannot be told."""
    # A kernel's bad access or race is its bug wherever it shows, and a small error may pass by luck of rounding.
    is_by_rule = fault.kind is Kind.MISMATCH and not (is_near_miss(fault) or DRAWS in fault.details)
    may_be = fault.kind in _CHECKED_KINDS if blame is Blame.COMPILER else is_by_rule
    is_steady = not {COLD, VARIES} & fault.details.keys()
    if fault.is_at_last_stage or not (may_be and is_steady and runner.group.main.settings.spec.samples_last_stage):
        return False
    outcome = runner.at(_TO_CLEAR).run(case, pick_shift=shift_of(fault), to_clear=True)
    # A guess keeps it only by giving its very value. Another value would be another finding, made of that guess.
    got = str(fault.details.get("got"))
    faults = [each for each in outcome.faults if BY_GUESS not in each.details or str(each.details.get("got")) == got]
    faults += outcome.shadowed
    if any(_stands_for(fault, other) for other in faults):
        return False
    minor = [each for each in faults if each.details.get("access") == "read" or each.kind is Kind.RACE]
    minor += [each for each in faults if each.kind is Kind.IMPRECISE and blame is Blame.COMPILER]
    minor += [each for each in faults if are_in_two_outputs(fault, each)]
    if outcome.skipped or any(each not in minor for each in faults):
        return None
    # The pass says nothing if the failure comes and goes, or if the launcher's state has changed meanwhile.
    controls = (runner.at(None).run(case, pick_shift=shift_of(fault)) for _ in range(_CONTROLS))
    return all(any(resembles(fault, other) for other in (*each.faults, *each.shadowed)) for each in controls)


def releases_showing(runner: Runner, case: Case, fault: Fault, blame: Blame, stage: Stage | None) -> Releases:
    """For a finding of the compiler's."""
    if blame is not Blame.COMPILER or not runner.group.main.settings.spec.last_stage:
        return Releases([], [])
    is_refusal = fault.kind is Kind.COMPILE_ERROR
    if is_refusal and stage is Stage.FRONT_END:  # No release gets to see the kernel.
        return Releases(list(RELEASES), [])
    found, unknown = [], []
    for release in RELEASES:
        if math.isfinite(runner.deadline) and release != runner.group.main.settings.cann:
            unknown.append(f"not tried under CANN {release}")
            continue
        outcome = _run(runner.at(LastStage(release)), case, fault, wait=is_refusal)
        if any(_stands_for(fault, other) for other in (*outcome.faults, *outcome.shadowed)):
            found.append(release)
        elif outcome.skipped and not (is_refusal and outcome.is_unsupported):
            unknown.append(f"not known for CANN {release}: {outcome.skipped.partition(chr(10))[0].rstrip(':')}")
    return Releases(found, unknown)


def checked_again(runner: Runner, finding: Finding, stored: Reproducer) -> Finding:
    """For a stored finding that still shows. Whether it is masked depends on the release, and on today's source."""
    masked = finding.returns == finding.reruns and bool(is_masked(runner, stored.case, stored.fault, finding.blame))
    if masked == finding.masked and (masked or finding.cann):
        return finding
    showing = releases_showing(runner, stored.case, stored.fault, finding.blame, finding.stage).showing
    return replace(finding, masked=masked, cann=showing)


def guilty_pass(runner: Runner, case: Case, fault: Fault, stage: Stage | None) -> GuiltyPass | None:
    if stage is not Stage.LATER_PASSES or fault.kind is Kind.LIMIT:
        return None
    if fault.kind is Kind.COMPILE_ERROR:
        return _run(runner.at(None), case, fault, wait=True, name_pass=Symptom.of(fault)).guilty
    last = runner.at(LastStage())
    # A card's fault has another name at the last stage.
    seen = [fault] if fault.is_at_last_stage else _run(last, case, fault).faults
    return _run(last, case, fault, name_pass=Symptom.of(seen[0])).guilty if seen else None


def _run(runner: Runner, case: Case, fault: Fault, wait: bool = False, name_pass: Symptom | None = None) -> Outcome:
    stage = runner.group.main.settings.spec.last_stage
    assert stage, "only the Ascend compiler has later passes"
    try:
        return runner.run(case, backend=stage.executor, wait=wait, pick_shift=shift_of(fault), name_pass=name_pass)
    except BackendUnavailable as error:
        return Outcome(skipped=str(error))


def shift_of(fault: Fault) -> int:
    return cast(int, fault.details.get(PICK_SHIFT, 0))


def _stands_for(fault: Fault, other: Fault) -> bool:
    if fault.kind is Kind.RACE:  # One between programs is not one between pipes.
        return fault.is_at_last_stage and other.kind is Kind.RACE
    if fault.kind in (Kind.COMPILE_ERROR, Kind.OUT_OF_BOUNDS):
        return other.kind is fault.kind and other.details.get("access") == fault.details.get("access")
    is_wrong_too = other.kind in WRONG_KINDS and fault.kind in (*WRONG_KINDS, Kind.IMPRECISE)
    return resembles(fault, other) or (is_wrong_too and not are_in_two_outputs(fault, other))


def are_in_two_outputs(fault: Fault, other: Fault) -> bool:
    outputs = {each.details.get("output") for each in (fault, other)}
    return len(outputs) == 2 and None not in outputs
