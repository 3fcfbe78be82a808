"""Assigns blame: runs a failing case at each stage before its back end's own, and names the first that fails."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

from fuzzer.backends.interface import LastStage
from fuzzer.backends.registry import StageSpec
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.edits import Edit
from fuzzer.cases.layouts import with_values
from fuzzer.engine.common.effort import DRAWS
from fuzzer.engine.common.messages import PICK_SHIFT, Outcome
from fuzzer.engine.common.traits import VALUE_KINDS, shaken
from fuzzer.engine.investigation.later_passes import are_in_two_outputs, is_masked
from fuzzer.engine.investigation.reproduce import (
    BACKGROUND_KINDS,
    KNOWN_HANG_SPEEDUP,
    STOPPING_KINDS,
    is_near_miss,
    is_timeout,
    resembles,
)
from fuzzer.engine.investigation.runner import Runner
from fuzzer.errors import BackendUnavailable
from fuzzer.faults import RAISED_KINDS, Blame, Fault, Kind, Stage
from fuzzer.targets.model import is_seed
from fuzzer.versions import differences

_WRONG_RESULT_KINDS = (*VALUE_KINDS, Kind.UNINITIALIZED)
# What a card shows of a bad access or a race is a wrong result, a fault or a hang, and seldom the thing itself.
_HIDDEN_CAUSE_KINDS = (Kind.OUT_OF_BOUNDS, Kind.RACE)
_MADE_BY_THE_LANGUAGE = (Kind.MISMATCH, Kind.UNINITIALIZED, Kind.OUT_OF_BOUNDS, Kind.COMPILE_ERROR)
_SHAKES = 6
_OTHER_SEEDS, _CONTROL_SEEDS = 64, 8


class Attribution(NamedTuple):
    blame: Blame
    evidence: str
    stage: Stage | None = None
    cause: Fault | None = None  # The bad access or race that a card showed only by its effects.
    masked: bool | None = False  # None if the last stage could not tell.

    def differs_from(self, other: "Attribution") -> bool:
        """Whether the two cannot be one bug's."""
        if Blame.UNKNOWN in (self.blame, other.blame) or {self.masked, other.masked} == {None, True}:
            return False
        return (self.blame, self.stage, bool(self.masked)) != (other.blame, other.stage, bool(other.masked))


class _CrossCheck(NamedTuple):
    fault: Fault | None = None
    obstacle: str = ""  # Why the stage could not tell. With neither, the case passes there.
    draws_numbers: bool = False


def assign_blame(runner: Runner, case: Case, fault: Fault, tries: int = 1, fresh: bool = False) -> Attribution:
    """A fault that comes and goes needs as many `tries` at each stage as it does where it was found.

    `fresh` starts each stage in a new process, where the launcher has no state from other cases.
    """
    found = first_failing_stage(runner, case, fault, tries, fresh)
    if not (masked := tries == 1 and is_masked(runner, case, fault, found.blame)):
        return found._replace(masked=masked)
    evidence = f"{found.evidence}; but it passes at the compiler's last stage, so a card would not show it"
    return Attribution(Blame.COMPILER, evidence, Stage.FRONT_END, masked=True)


def first_failing_stage(runner: Runner, case: Case, fault: Fault, tries: int, fresh: bool) -> Attribution:
    backend, passed = runner.group.main.settings.spec, ""
    *earlier, own = backend.stages[: -1 if backend.samples_last_stage and not fault.is_at_last_stage else None]
    # A card's compile is several stages in one.
    compile_stage = fault.stage or (None if backend.card else own.stage)
    if fault.blame is not Blame.UNKNOWN:
        return Attribution(fault.blame, fault.evidence, compile_stage if fault.blame is Blame.COMPILER else fault.stage)
    for stage in earlier:
        seen, obstacle, draws_numbers = _cross_check(runner, stage, case, fault, tries, fresh)
        if seen:
            is_cause = backend.card and stage.blame is Blame.KERNEL and seen.kind in _HIDDEN_CAUSE_KINDS
            evidence = f"{passed}it fails {stage.place} too: {seen.summary}"
            found = Attribution(stage.blame, evidence, stage.stage, seen if is_cause else None)
            return _with_upstreams_word(found, runner, stage, case, seen, tries)
        if obstacle:
            return Attribution(Blame.UNKNOWN, f"{passed}it could not be cross-checked {stage.place}: {obstacle}")
        passed += f"the same case passes {stage.place}; "
        if stage.blame is Blame.KERNEL:
            if draws_numbers and (doubt := _doubt_about_the_seed(runner, stage, case, fault, passed)):
                return doubt
            if doubt := _doubt_about_a_pass(runner, stage, case, fault, passed):
                return doubt
            if fault.kind in BACKGROUND_KINDS:
                return Attribution(Blame.COMPILER, f"{passed}the compiler refuses it", compile_stage)
    found = Attribution(own.blame, f"{passed}it fails {own.place}", own.stage)
    return _with_upstreams_word(found, runner, own, case, fault, tries)


def _with_upstreams_word(
    found: Attribution, runner: Runner, stage: StageSpec, case: Case, fault: Fault, tries: int
) -> Attribution:
    """The vendor's Python layer has made the IR, so a kernel that is right in upstream's is not to blame."""
    may_be = fault.kind in _MADE_BY_THE_LANGUAGE and not is_near_miss(fault) and tries == 1
    if stage.blame is not Blame.KERNEL or not (may_be and runner.group.has_vendors_ir):
        return found
    upstream, shift = runner.on_upstream(), cast(int, fault.details.get(PICK_SHIFT, 0))

    def run(case: Case, fresh: bool = False) -> Outcome:
        try:
            return upstream.run(case, fresh=fresh, pick_shift=shift)
        except BackendUnavailable as error:
            return Outcome(skipped=str(error))

    def unchecked(reason: str) -> Attribution:
        return found._replace(evidence=f"{found.evidence}; upstream Triton could not check the vendor's IR: {reason}")

    def is_right(outcome: Outcome) -> bool:
        return not (outcome.faults or outcome.shadowed or outcome.skipped or outcome.is_idle)

    if not is_right(theirs := run(case)):
        refusals = [each.summary for each in theirs.faults if each.kind in RAISED_KINDS and each.kind is not fault.kind]
        return unchecked(reason) if (reason := theirs.skipped or next(iter(refusals), "")) else found
    if theirs.draws_numbers and fault.kind is not Kind.COMPILE_ERROR:
        return unchecked("it draws other random numbers")
    if not _launches_alike(runner.at(None).run(case, backend=stage.executor, pick_shift=shift), theirs):
        return unchecked("the launcher makes other launches there")
    # New processes show that the two do not merely differ in what the launcher remembers.
    if not (is_right(run(case, True)) and _cross_check(runner, stage, case, fault, 1, True).fault):
        return found
    if not all(is_right(run(each)) for each in _nearby(runner, case, fault)):
        return found
    evidence = f"{found.evidence}; but it passes in upstream Triton's IR, so the vendor's Python layer is wrong"
    return Attribution(Blame.COMPILER, evidence, stage.stage)


def _launches_alike(failing: Outcome, passing: Outcome) -> bool:
    """A library may choose its code by Triton's version. Tuners' trials differ in number, and a failure ends early."""
    made = [(each.source, each.constants) for each in passing.launches]
    return all((each.source, each.constants) in made for each in failing.launches)


def _nearby(runner: Runner, case: Case, fault: Fault) -> Iterator[Case]:
    """An unstable formula fails or not by how its roundings fall, so one pass does not clear the kernel."""
    seeds = range(_SHAKES) if fault.kind in VALUE_KINDS and fault.details.get("allowance") else ()
    return filter(None, (runner.fit(case, Edit(shaken(case, seed))) for seed in seeds))


def _doubt_about_the_seed(
    runner: Runner, stage: StageSpec, case: Case, fault: Fault, passed: str
) -> Attribution | None:
    """The vendor's front end gives `tl.rand` another stream, so a wrong kernel may pass in Triton IR by luck."""
    if fault.kind not in VALUE_KINDS or fault.is_at_last_stage:
        return None
    names = [name for name, value in case.inputs.items() if is_seed(name) and name not in case.derived]

    def reseeded(count: int) -> Iterator[Case]:
        for step in range(1, count + 1):
            edit = Edit({name: _moved(case.inputs[name], step) for name in names})
            yield from filter(None, [runner.fit(replace(case, seed=case.seed + 2 * step), edit)])

    # A verdict from many draws does not turn on one seed.
    others = reseeded(1 if fault.details.get(DRAWS) else _OTHER_SEEDS)
    if found := _failing_too(runner, stage, others, fault, "under another seed"):
        return found
    if any(_counterpart(fault, runner.run(other), on_card=False) for other in reseeded(_CONTROL_SEEDS)):
        return None
    return Attribution(Blame.UNKNOWN, f"{passed}but it needs rare random numbers, and there the kernel draws others")


def _moved(seed: object, step: int) -> object:
    if isinstance(seed, TensorData) and seed.values.dtype.kind in "iu":
        return with_values(seed, seed.values ^ step)
    return seed ^ step if type(seed) is int else seed


def _failing_too(runner: Runner, stage: StageSpec, cases: Iterator[Case], fault: Fault, how: str) -> Attribution | None:
    for case in cases:
        if (seen := _cross_check(runner, stage, case, fault, 1).fault) and seen.kind is fault.kind:
            return Attribution(stage.blame, f"{how}, it fails {stage.place} too: {seen.summary}", stage.stage)
    return None


def _doubt_about_a_pass(runner: Runner, stage: StageSpec, case: Case, fault: Fault, passed: str) -> Attribution | None:
    if found := _failing_too(runner, stage, _nearby(runner, case, fault), fault, "with its inputs changed a little"):
        return found
    if is_near_miss(fault):
        return Attribution(
            Blame.UNKNOWN, f"{passed}but the error is small enough for another order of rounding to hide"
        )
    if fault.kind in (Kind.EXCEPTION, Kind.CONTRACT):
        return Attribution(Blame.UNKNOWN, f"{passed}but that checks less of a launch than the compiler does")
    return None


def _cross_check(
    runner: Runner, stage: StageSpec, case: Case, fault: Fault, tries: int, fresh: bool = False
) -> _CrossCheck:
    main, runner = runner.group.main, runner.at(LastStage() if stage.is_sampled else None)
    timeout = 2 * main.limits.case_seconds / KNOWN_HANG_SPEEDUP if is_timeout(fault) else None
    shift = cast(int, fault.details.get(PICK_SHIFT, 0))
    for attempt in range(tries):
        try:
            outcome = runner.run(
                case, backend=stage.executor, timeout=timeout, fresh=fresh and not attempt, pick_shift=shift
            )
        except BackendUnavailable as error:
            return _CrossCheck(obstacle=str(error))
        if seen := _counterpart(fault, outcome, on_card=bool(main.settings.spec.card)):
            return _CrossCheck(seen)
        stopped = [other.summary for other in outcome.faults if other.kind in STOPPING_KINDS]
        if outcome.skipped or stopped:
            return _CrossCheck(obstacle=outcome.skipped or stopped[0])
    others = differences(main.environment(), runner.group.worker(stage.executor).environment(), stage.toolchain)
    obstacle = f"the {stage.executor} has {' and '.join(others)}" if others else ""
    return _CrossCheck(None, obstacle, outcome.draws_numbers)


def _counterpart(fault: Fault, outcome: Outcome, on_card: bool) -> Fault | None:
    kinds: tuple[Kind, ...] = _WRONG_RESULT_KINDS if fault.kind in _WRONG_RESULT_KINDS else ()
    if on_card and fault.kind not in BACKGROUND_KINDS:
        kinds = (*kinds, *_HIDDEN_CAUSE_KINDS)
    others = [*outcome.faults, *outcome.shadowed]
    if fault.is_at_last_stage:  # Another output may have a bug that the later passes repair.
        others = [other for other in others if not are_in_two_outputs(fault, other)]
    return next((other for other in others if other.kind in kinds or resembles(fault, other)), None)
