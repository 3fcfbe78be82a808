"""Answers one question for an investigation: does this case show the fault?"""

import time

from fuzzer.cases.case import Case
from fuzzer.cases.encoding import fingerprint
from fuzzer.engine.lab import Lab
from fuzzer.engine.messages import Outcome, Symptom
from fuzzer.faults import Fault, Kind

# The faults that the vendor's later passes give, in the background.
BACKGROUND_KINDS = (Kind.LIMIT, Kind.COMPILE_ERROR)
STOPPING_KINDS = (Kind.EXCEPTION, Kind.CRASH, Kind.HANG, *BACKGROUND_KINDS)
# Once a target is known to hang, waiting out the whole limit each time would use up any budget.
IMPATIENCE = 10
RERUNS = 20  # A fault that shows in a fifth of its runs comes back in these 99 times in 100.


def is_timeout(fault: Fault) -> bool:
    return fault.kind is Kind.HANG and fault.site is None


def resembles(one: Fault, other: Fault) -> bool:
    """Whether two faults are the same check firing, though on another back end or after an edit."""
    if one.kind is not other.kind:
        return False
    if one.kind is Kind.OUT_OF_BOUNDS:
        return all(one.details.get(key) == other.details.get(key) for key in ("argument", "access"))
    return one.signature == other.signature or one.kind in (Kind.HANG, Kind.CRASH, Kind.RACE)


class Probe:
    def __init__(self, lab: Lab, fault: Fault, shadowed_too: bool) -> None:
        self.lab, self.symptom, self.shadowed_too = lab, Symptom.of(fault), shadowed_too
        limits = lab.crew.main.limits
        self.patience = limits.case_seconds / IMPATIENCE if is_timeout(fault) else None
        self.tries = 1  # More for a fault that comes and goes.
        self.is_cold = False  # Whether each try needs a new process and a new compile.
        self._answers: dict[bytes, bool] = {}
        self.renew()

    def renew(self, tries: int = 0) -> None:
        """Starts the time budget anew. With more tries for each case, the answers so far no longer hold."""
        self._deadline = time.monotonic() + self.lab.crew.main.limits.shrink_seconds
        if tries:
            self.tries, self._answers = tries, {}

    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def fails(self, case: Case) -> bool:
        key = fingerprint(case)
        if key not in self._answers:
            self._answers[key] = self.observe(case) is not None
        return self._answers[key]

    def observe(self, case: Case, in_full: bool = False) -> tuple[Fault, Outcome] | None:
        """`in_full` allows the whole time limit, and fetches the compiler's texts."""
        if not self.is_cold:
            return self._observe(case, self.tries, in_full)
        return next(filter(None, (self.observe_cold(case, 1, in_full) for _ in range(self.tries))), None)

    def observe_cold(self, case: Case, tries: int, in_full: bool = False) -> tuple[Fault, Outcome] | None:
        """All the tries in one new process, with an empty compile cache."""
        seen = self._observe(case, tries, in_full, cold=True)
        self.lab.crew.worker(cold=True).retire()
        return seen

    def _observe(self, case: Case, tries: int, in_full: bool, cold: bool = False) -> tuple[Fault, Outcome] | None:
        wait, patience = self.symptom.kind in BACKGROUND_KINDS, None if in_full else self.patience
        for _ in range(tries):
            outcome = self.lab.run(case, wait=wait, artifacts=in_full, patience=patience, cold=cold)
            for fault in (*outcome.faults, *(outcome.shadowed if self.shadowed_too else ())):
                if Symptom.of(fault) == self.symptom:
                    return fault, outcome
        return None
