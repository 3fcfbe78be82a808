"""Whether a case shows a fault, how often the fault comes back, and how many clean tries show that it has gone."""

import math
import time
from dataclasses import dataclass

from fuzzer.cases.case import Case
from fuzzer.cases.encoding import fingerprint
from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.engine.common.messages import Outcome, Symptom
from fuzzer.engine.investigation.runner import Runner
from fuzzer.faults import LAST_STAGE, Fault, Kind

# The faults that the vendor's later passes give, in the background.
BACKGROUND_KINDS = (Kind.LIMIT, Kind.COMPILE_ERROR)
STOPPING_KINDS = (Kind.EXCEPTION, Kind.CRASH, Kind.HANG, *BACKGROUND_KINDS)
# Once a target is known to hang, waiting out the whole limit each time would use up any budget.
KNOWN_HANG_SPEEDUP = 10
RERUNS = 20  # A fault that shows in a fifth of its runs comes back in these 99 times in 100.
# Among a fault's details, if it turns on a new process or a new compile: then only such a try counts as one.
COLD = "cold"
_COLD_RERUNS = 5
_COLD_RETURNS = 3  # Each cold try takes seconds, and these are enough for a rough rate.
_MOST_TRIES = 30
# Two sound orders of summation differ by about an allowance, so an error this near to one may pass at another stage.
_NEAR_MISS = 4
_DOUBT = 1e-3  # The chance that a bug which is still there passes all its tries.


def is_timeout(fault: Fault) -> bool:
    return fault.kind is Kind.HANG and fault.site is None


def is_near_miss(fault: Fault) -> bool:
    got, expected, allowance = (fault.details.get(key) for key in ("got", "expected", "allowance"))
    if not (isinstance(got, float) and isinstance(expected, float) and isinstance(allowance, float)):
        return False
    return math.isfinite(allowance) and abs(got - expected) < _NEAR_MISS * allowance


def resembles(one: Fault, other: Fault) -> bool:
    """Whether two faults are the same check firing, though on another back end or after an edit."""
    if one.kind is not other.kind:
        return False
    if one.kind is Kind.OUT_OF_BOUNDS:
        return all(one.details.get(key) == other.details.get(key) for key in ("argument", "access"))
    signatures = {each.signature.removeprefix(LAST_STAGE) for each in (one, other)}
    return len(signatures) == 1 or one.kind in (Kind.HANG, Kind.CRASH, Kind.RACE)


class Probe:
    def __init__(self, runner: Runner, fault: Fault, shadowed_too: bool, time_share: float = 1) -> None:
        self.runner, self.symptom, self.shadowed_too = runner.where(fault), Symptom.of(fault), shadowed_too
        limits = runner.group.main.limits
        self.timeout = limits.case_seconds / KNOWN_HANG_SPEEDUP if is_timeout(fault) else None
        self.tries = 1  # More for a fault that comes and goes.
        self.is_cold = False  # Whether each try needs a new process and a new compile.
        self.has_passed_cold = self.draws_numbers = False
        self.is_only_last = False  # Whether a case that is wrong in the front end's output counts as another bug's.
        self._answers: dict[bytes, bool] = {}
        self._seconds = time_share * limits.shrink_seconds
        self.renew()

    def renew(self, tries: int = 0) -> None:
        """Starts the time budget anew. With more tries for each case, the answers so far no longer hold."""
        self._deadline = time.monotonic() + self._seconds
        if tries:
            self.tries, self._answers = tries, {}

    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def fails(self, case: Case) -> bool:
        key = fingerprint(case)
        if key not in self._answers:
            self._answers[key] = bool(self.observe(case)) and not (self.is_only_last and self.fails_earlier(case))
        return self._answers[key]

    def fails_earlier(self, case: Case) -> bool:
        """For a fault of the last stage: whether the front end's output shows the like."""
        symptom = Symptom(self.symptom.kind, self.symptom.signature.removeprefix(LAST_STAGE))
        return symptom in map(Symptom.of, self.runner.at(None).run(case).faults)

    def observe(self, case: Case, in_full: bool = False) -> tuple[Fault, Outcome] | None:
        """`in_full` allows the whole time limit, and fetches the compiler's texts."""
        if not self.is_cold:
            return self._observe(case, self.tries, in_full)
        return next(filter(None, (self.observe_cold(case, 1, in_full) for _ in range(self.tries))), None)

    def observe_cold(self, case: Case, tries: int, in_full: bool = False) -> tuple[Fault, Outcome] | None:
        """All the tries in one new process, with an empty compile cache."""
        seen = self._observe(case, tries, in_full, cold=True)
        self.runner.group.worker(cold=True).retire()
        self.has_passed_cold |= not (seen or case.earlier)
        return seen

    def _observe(self, case: Case, tries: int, in_full: bool, cold: bool = False) -> tuple[Fault, Outcome] | None:
        wait, timeout = self.symptom.kind in BACKGROUND_KINDS, None if in_full else self.timeout
        for _ in range(tries):
            outcome = self.runner.run(case, wait=wait, artifacts=in_full, timeout=timeout, cold=cold)
            for fault in (*outcome.faults, *(outcome.shadowed if self.shadowed_too else ())):
                if Symptom.of(fault) == self.symptom:
                    self.draws_numbers = outcome.draws_numbers
                    return fault, outcome
        return None


@dataclass
class Recurrence:
    reruns: int = 0
    returns: int = 0
    is_cold: bool = False

    def count(self, came_back: object) -> bool:
        self.reruns, self.returns = self.reruns + 1, self.returns + bool(came_back)
        return bool(came_back)

    def remarks(self) -> list[str]:
        where = ", each in a new process with an empty cache" * self.is_cold
        return [f"came back in {self.returns} of {self.reruns} reruns{where}"] * (self.returns < self.reruns)

    @property
    def tries_to_see(self) -> int:
        """For a case that fails to show it, 99 times in 100."""
        if self.returns == self.reruns:
            return 1
        return min(math.ceil(5 * self.reruns / self.returns), _MOST_TRIES) if self.returns else _MOST_TRIES

    @property
    def tries_to_clear(self) -> int:
        """Takes the rate for half of what was measured, since the reruns were few."""
        rate = self.returns / (self.reruns + 1) / 2
        return max(RERUNS, math.ceil(math.log(_DOUBT, 1 - rate))) if rate else RERUNS


def measure_recurrence(probe: Probe, case: Case) -> Recurrence:
    """For a failure that has once not come back. Leaves `probe` with the tries that it needs."""
    probe.runner.group.main.retire()
    probe.renew(tries=1)
    found = Recurrence()
    while found.reruns < RERUNS and probe.has_time():
        found.count(probe.observe(case))
    # One return may be that of the new process's first call.
    if found.returns <= 1:
        probe.is_cold, cold = True, Recurrence(is_cold=True)
        while cold.reruns < (_COLD_RETURNS if found.returns else RERUNS) and cold.returns < _COLD_RETURNS:
            cold.count(probe.observe(case))
        probe.is_cold = cold.returns > found.returns
        found = cold if probe.is_cold else Recurrence(found.reruns + cold.reruns, found.returns + cold.returns)
    probe.renew(tries=found.tries_to_see if found.returns else 1)
    return found


def try_cold(probe: Probe, case: Case, warm: Recurrence) -> Recurrence:
    """For a failure that has passed one try in a new process with an empty cache, as when a compile decides it."""
    cold = Recurrence(reruns=int(probe.tries == 1), is_cold=True)
    if probe.tries > 1 and cold.count(probe.observe_cold(case, max(probe.tries, _COLD_RETURNS))):
        warm.count(True)
        return warm
    while cold.reruns < _COLD_RERUNS:
        cold.count(probe.observe_cold(case, max(probe.tries, _COLD_RETURNS)))
    return cold


def see_again(runner: Runner, finding: Finding, stored: Reproducer, is_expected: bool) -> tuple[Fault, Outcome] | None:
    """At the start of a run. A finding that is expected to be still there gets the tries that its rate calls for."""
    probe, in_full = Probe(runner, stored.fault, shadowed_too=True), is_timeout(stored.fault)
    if is_expected:
        probe.tries = Recurrence(finding.reruns, finding.returns).tries_to_see if finding.investigated else RERUNS
    seen = probe.observe(stored.case, in_full)
    # Cold tries take seconds each, which every run would pay: so few, and only for a finding that fails a run.
    if not seen and is_expected and finding.is_alarming and COLD in stored.fault.details:
        probe.is_cold, probe.tries = True, min(probe.tries, _COLD_RERUNS)
        return probe.observe(stored.case, in_full)
    return seen
