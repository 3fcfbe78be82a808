"""Says who is to blame, by asking whether the same check fires one rung lower: card, emulator, interpreter."""

import math
from typing import NamedTuple

from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.engine.common.messages import Outcome
from fuzzer.engine.common.traits import VALUE_KINDS, shaken
from fuzzer.engine.investigation.reproduce import (
    BACKGROUND_KINDS,
    KNOWN_HANG_SPEEDUP,
    STOPPING_KINDS,
    is_timeout,
    resembles,
)
from fuzzer.engine.investigation.runner import Runner
from fuzzer.errors import BackendUnavailable
from fuzzer.faults import Blame, Fault, Kind

_WRONG_RESULT_KINDS = (*VALUE_KINDS, Kind.UNINITIALIZED)
# What a card shows of a bad access or a race is a wrong result, a fault or a hang, and seldom the thing itself.
_HIDDEN_CAUSE_KINDS = (Kind.OUT_OF_BOUNDS, Kind.RACE)
# Two sound orders of summation differ by about an allowance, so an error this near to one may pass on the next rung.
_NEAR_MISS = 4
_SHAKES = 6


class Attribution(NamedTuple):
    blame: Blame
    evidence: str
    cause: Fault | None = None  # The bad access or race that a card showed only by its effects.


class _CrossCheck(NamedTuple):
    fires: Fault | None = None
    none_because: str = ""  # Why the rung has no opinion. With neither, the case is clean there.


def assign_blame(runner: Runner, case: Case, fault: Fault, tries: int = 1) -> Attribution:
    """A fault that comes and goes needs as many `tries` on each rung as it does where it was found."""
    backend = runner.group.main.settings.name
    if fault.blame is not Blame.UNKNOWN:
        return Attribution(fault.blame, fault.evidence)
    if backend == "interpreter":
        return Attribution(Blame.KERNEL, "it fires in Triton's interpreter, where no compiler is involved")
    interpreter = _ask(runner, "interpreter", case, fault, tries)
    if interpreter.fires:
        cause = interpreter.fires if backend != "emulator" and interpreter.fires.kind in _HIDDEN_CAUSE_KINDS else None
        return Attribution(Blame.KERNEL, f"it fires in Triton's interpreter too: {interpreter.fires.summary}", cause)
    if interpreter.none_because:
        return Attribution(Blame.UNKNOWN, f"Triton's interpreter gave no opinion: {interpreter.none_because}")
    clean = "the same case does not show it in Triton's interpreter"
    if fires := _fires_nearby(runner, case, fault):
        return Attribution(
            Blame.KERNEL, f"with its inputs shaken, it fires in Triton's interpreter too: {fires.summary}"
        )
    if _is_near_miss(fault):
        return Attribution(
            Blame.UNKNOWN, f"{clean}, but the error is small enough for another order of rounding to hide"
        )
    if fault.kind in BACKGROUND_KINDS:
        return Attribution(Blame.COMPILER, "Triton's interpreter runs the kernel that the compiler refuses")
    if fault.kind in (Kind.EXCEPTION, Kind.CONTRACT):
        return Attribution(Blame.UNKNOWN, f"{clean}, which checks less of a launch than the compiler does")
    if backend == "emulator":
        return Attribution(Blame.COMPILER, f"it shows in the Ascend front end's output, and {clean}")
    if backend == "cuda":
        return Attribution(Blame.UNKNOWN, f"{clean}, and nothing tells this compiler from this device")
    emulator = _ask(runner, "emulator", case, fault, tries)
    if emulator.fires:
        return Attribution(Blame.COMPILER, f"{clean}, but it does on the emulator: {emulator.fires.summary}")
    if emulator.none_because:
        return Attribution(Blame.UNKNOWN, f"{clean}, and the emulator gave no opinion: {emulator.none_because}")
    return Attribution(
        Blame.DEVICE, f"{clean} or on the emulator: it arises in the compiler's later passes or the card"
    )


def _ask(runner: Runner, backend: str, case: Case, fault: Fault, tries: int) -> _CrossCheck:
    worker = runner.group.main
    timeout = 2 * worker.limits.case_seconds / KNOWN_HANG_SPEEDUP if is_timeout(fault) else None
    for _ in range(tries):
        try:
            outcome = runner.run(case, backend=backend, timeout=timeout)
        except BackendUnavailable as error:
            return _CrossCheck(none_because=str(error))
        if fires := _counterpart(fault, outcome, on_card=worker.settings.name != "emulator"):
            return _CrossCheck(fires)
        stopped = [other.summary for other in outcome.faults if other.kind in STOPPING_KINDS]
        if outcome.skipped or stopped:
            return _CrossCheck(none_because=outcome.skipped or stopped[0])
    return _CrossCheck()


def _fires_nearby(runner: Runner, case: Case, fault: Fault) -> Fault | None:
    """An unstable formula fails or not by how its roundings fall, so one clean run one rung lower does not clear it."""
    for seed in range(_SHAKES) if fault.kind in VALUE_KINDS and fault.details.get("allowance") else ():
        nearby = runner.fit(case, Edit(shaken(case, seed)))
        if nearby and (fires := _ask(runner, "interpreter", nearby, fault, 1).fires) and fires.kind is fault.kind:
            return fires
    return None


def _counterpart(fault: Fault, outcome: Outcome, on_card: bool) -> Fault | None:
    kinds: tuple[Kind, ...] = _WRONG_RESULT_KINDS if fault.kind in _WRONG_RESULT_KINDS else ()
    if on_card and fault.kind not in BACKGROUND_KINDS:
        kinds = (*kinds, *_HIDDEN_CAUSE_KINDS)
    others = (*outcome.faults, *outcome.shadowed)
    return next((other for other in others if other.kind in kinds or resembles(fault, other)), None)


def _is_near_miss(fault: Fault) -> bool:
    got, expected, allowance = (fault.details.get(key) for key in ("got", "expected", "allowance"))
    if not (isinstance(got, float) and isinstance(expected, float) and isinstance(allowance, float)):
        return False
    return math.isfinite(allowance) and abs(got - expected) < _NEAR_MISS * allowance
