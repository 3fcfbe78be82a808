"""Says who is to blame, by asking whether the same check fires one rung lower: card, emulator, interpreter."""

import math
from typing import NamedTuple

from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.engine.lab import Lab
from fuzzer.engine.messages import Outcome
from fuzzer.engine.probe import BACKGROUND_KINDS, IMPATIENCE, STOPPING_KINDS, is_timeout, resembles
from fuzzer.engine.traits import VALUE_KINDS, shaken
from fuzzer.errors import BackendUnavailable
from fuzzer.faults import Blame, Fault, Kind

_WRONG_RESULT_KINDS = (*VALUE_KINDS, Kind.UNINITIALIZED)
# What a card shows of a bad access or a race is a wrong result, a fault or a hang, and seldom the thing itself.
_HIDDEN_CAUSE_KINDS = (Kind.OUT_OF_BOUNDS, Kind.RACE)
# Two sound orders of summation differ by about an allowance, so an error this near to one may pass on the next rung.
_NEAR_MISS = 4
_SHAKES = 6


class Ruling(NamedTuple):
    blame: Blame
    evidence: str
    cause: Fault | None = None  # The bad access or race that a card showed only by its effects.


class _Opinion(NamedTuple):
    fires: Fault | None = None
    none_because: str = ""  # Why the rung has no opinion. With neither, the case is clean there.


def rule(lab: Lab, case: Case, fault: Fault, tries: int = 1) -> Ruling:
    """A fault that comes and goes needs as many `tries` on each rung as it does where it was found."""
    backend = lab.crew.main.settings.name
    if fault.blame is not Blame.UNKNOWN:
        return Ruling(fault.blame, fault.evidence)
    if backend == "interpreter":
        return Ruling(Blame.KERNEL, "it fires in Triton's interpreter, where no compiler is involved")
    interpreter = _ask(lab, "interpreter", case, fault, tries)
    if interpreter.fires:
        cause = interpreter.fires if backend != "emulator" and interpreter.fires.kind in _HIDDEN_CAUSE_KINDS else None
        return Ruling(Blame.KERNEL, f"it fires in Triton's interpreter too: {interpreter.fires.summary}", cause)
    if interpreter.none_because:
        return Ruling(Blame.UNKNOWN, f"Triton's interpreter gave no opinion: {interpreter.none_because}")
    clean = "the same case does not show it in Triton's interpreter"
    if fires := _fires_nearby(lab, case, fault):
        return Ruling(Blame.KERNEL, f"with its inputs shaken, it fires in Triton's interpreter too: {fires.summary}")
    if _is_near_miss(fault):
        return Ruling(Blame.UNKNOWN, f"{clean}, but the error is small enough for another order of rounding to hide")
    if fault.kind in BACKGROUND_KINDS:
        return Ruling(Blame.COMPILER, "Triton's interpreter runs the kernel that the compiler refuses")
    if fault.kind in (Kind.EXCEPTION, Kind.CONTRACT):
        return Ruling(Blame.UNKNOWN, f"{clean}, which checks less of a launch than the compiler does")
    if backend == "emulator":
        return Ruling(Blame.COMPILER, f"it shows in the Ascend front end's output, and {clean}")
    if backend == "cuda":
        return Ruling(Blame.UNKNOWN, f"{clean}, and nothing tells this compiler from this device")
    emulator = _ask(lab, "emulator", case, fault, tries)
    if emulator.fires:
        return Ruling(Blame.COMPILER, f"{clean}, but it does on the emulator: {emulator.fires.summary}")
    if emulator.none_because:
        return Ruling(Blame.UNKNOWN, f"{clean}, and the emulator gave no opinion: {emulator.none_because}")
    return Ruling(Blame.DEVICE, f"{clean} or on the emulator: it arises in the compiler's later passes or the card")


def _ask(lab: Lab, backend: str, case: Case, fault: Fault, tries: int) -> _Opinion:
    worker = lab.crew.main
    patience = 2 * worker.limits.case_seconds / IMPATIENCE if is_timeout(fault) else None
    for _ in range(tries):
        try:
            outcome = lab.run(case, backend=backend, patience=patience)
        except BackendUnavailable as error:
            return _Opinion(none_because=str(error))
        if fires := _counterpart(fault, outcome, on_card=worker.settings.name != "emulator"):
            return _Opinion(fires)
        stopped = [other.summary for other in outcome.faults if other.kind in STOPPING_KINDS]
        if outcome.skipped or stopped:
            return _Opinion(none_because=outcome.skipped or stopped[0])
    return _Opinion()


def _fires_nearby(lab: Lab, case: Case, fault: Fault) -> Fault | None:
    """An unstable formula fails or not by how its roundings fall, so one clean run one rung lower does not clear it."""
    for seed in range(_SHAKES) if fault.kind in VALUE_KINDS and fault.details.get("allowance") else ():
        nearby = lab.fit(case, Edit(shaken(case, seed)))
        if nearby and (fires := _ask(lab, "interpreter", nearby, fault, 1).fires) and fires.kind is fault.kind:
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
