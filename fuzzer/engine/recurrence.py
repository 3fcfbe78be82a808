"""How often a failure comes back, and so how many clean tries it takes to believe that it has gone."""

import math
from dataclasses import dataclass

from fuzzer.cases.case import Case
from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.engine.lab import Lab
from fuzzer.engine.messages import Outcome
from fuzzer.engine.probe import RERUNS, Probe, is_timeout
from fuzzer.faults import Fault

# Among a fault's details, if it turns on a new process or a new compile: then only such a try counts as one.
COLD = "cold"
_COLD_RERUNS = 5
_COLD_RETURNS = 3  # Each cold try takes seconds, and these are enough for a rough rate.
_MOST_TRIES = 30
_DOUBT = 1e-3  # The chance that a bug which is still there passes all its tries.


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


def measure(probe: Probe, case: Case) -> Recurrence:
    """For a failure that has once not come back. Leaves `probe` with the tries that it needs."""
    probe.lab.crew.main.retire()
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


def from_cold(probe: Probe, case: Case, warm: Recurrence) -> Recurrence:
    """Tries a failure in a new process with an empty cache. One that a compile or a process decides shows here."""
    if warm.is_cold:
        return warm
    cold = Recurrence(is_cold=True)
    if cold.count(probe.observe_cold(case, max(probe.tries, _COLD_RETURNS))):
        warm.count(True)
        return warm
    while cold.reruns < _COLD_RERUNS:
        cold.count(probe.observe_cold(case, max(probe.tries, _COLD_RETURNS)))
    return cold


def see_again(lab: Lab, finding: Finding, stored: Reproducer, is_expected: bool) -> tuple[Fault, Outcome] | None:
    """At the start of a run. A finding that is expected to be still there gets the tries that its rate calls for."""
    probe, in_full = Probe(lab, stored.fault, shadowed_too=True), is_timeout(stored.fault)
    if is_expected:
        probe.tries = Recurrence(finding.reruns, finding.returns).tries_to_see if finding.investigated else RERUNS
    seen = probe.observe(stored.case, in_full)
    # Cold tries take seconds each, which every run would pay: so few, and only for a finding that fails a run.
    if not seen and is_expected and finding.is_alarming and COLD in stored.fault.details:
        probe.is_cold, probe.tries = True, min(probe.tries, _COLD_RERUNS)
        return probe.observe(stored.case, in_full)
    return seen
