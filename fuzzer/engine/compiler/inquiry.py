"""From a failing program to a finding: reduces it, says who is to blame, and runs it as a replay will."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fuzzer.backends.seam import CARD_BACKENDS
from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.engine.blame import Ruling, rule
from fuzzer.engine.compiler.requests import Try
from fuzzer.engine.compiler.symptoms import WRONG_RESULT, Failure, failure_in
from fuzzer.engine.lab import Crew, Lab
from fuzzer.engine.messages import Address, Outcome
from fuzzer.engine.recurrence import COLD, Recurrence
from fuzzer.engine.supervisor import Died
from fuzzer.faults import Blame, Fault, Kind
from fuzzer.programs.reducer import Candidate, Reducer, examined
from fuzzer.programs.slicing import outputs, sliced
from fuzzer.programs.target_file import case_of, target_source
from fuzzer.programs.traits import Traits
from fuzzer.programs.vetting import TARGET, written

_FRONT_END_SECONDS = 20  # It takes a hundredth of that, unless it spins.
_RERUNS = 3
_MORE_RERUNS = 8  # For a failure that has once not come back.
_SLACKS = (0, 4, 32, 256)  # With room after each buffer, a wrong address shows as a wrong value.
_UNCONFIRMED = "it is no proof against the compiler, since the program or its evaluator may be at fault"


class Verdict(NamedTuple):
    candidate: Candidate
    failure: Failure
    ruling: Ruling
    recurrence: Recurrence
    is_reduced: bool = False

    @property
    def is_flaky(self) -> bool:
        return self.recurrence.returns < self.recurrence.reruns


def attempt(crew: Crew, request: Try) -> list[Outcome]:
    """Whatever it does to the worker."""
    if crew.main.settings.name not in CARD_BACKENDS:
        request = replace(request, compile_seconds=_FRONT_END_SECONDS)
    try:
        outcomes = crew.main.ask(request)
    except Died as death:
        outcomes = [death.outcome()]
    if any(fault.fatal for outcome in outcomes for fault in outcome.faults):
        crew.main.retire()
    return outcomes


class Inquiry:
    def __init__(self, crew: Crew, folder: Path, failure: Failure, later_passes: bool) -> None:
        self.crew, self.folder, self.failure, self.later_passes = crew, folder, failure, later_passes

    def lone_output(self, whole: Candidate) -> Candidate | None:
        """The part of the program behind the output that the fault names, if that fails by itself."""
        specimen, name = whole.specimen, str(self.failure.buffer)
        if name not in outputs(specimen.program):
            return None
        part = examined(replace(specimen, program=sliced(specimen.program, [name])))
        return part if self._fails(part) else None

    def reduce(
        self, whole: Candidate, known_causes: Callable[[Traits], set[Any]], is_enough: Callable[[Traits], bool]
    ) -> tuple[Candidate, Recurrence, bool]:
        """And how often it came back, and whether it is as small as it gets."""
        whole, rate = self.lone_output(whole) or whole, Recurrence()
        if self.failure.fault.kind is Kind.COMPILE_ERROR and not self.later_passes:
            rate = self._recurrence(whole)
            if rate.returns < rate.reruns:
                return whole, rate, False

        def fails(candidate: Candidate) -> bool:
            """It must not slide into a known bug, or this one would be lost."""
            return known_causes(candidate.traits) <= known_causes(reducer.best.traits) and self._fails(candidate)

        reducer: Reducer = Reducer(whole.specimen, fails)
        is_reduced = reducer.reduce(lambda candidate: is_enough(candidate.traits))
        return (reducer.best if is_enough(reducer.best.traits) else reducer.tidied()), rate, is_reduced

    def conclude(self, candidate: Candidate, rate: Recurrence, is_reduced: bool) -> Verdict:
        if self.failure.symptom == WRONG_RESULT:
            roomier = (examined(replace(candidate.specimen, slack=slack)) for slack in _SLACKS)
            candidate = next(filter(self._is_plain_mismatch, roomier), candidate)
        rate = rate if rate.reruns else self._recurrence(candidate)
        case = case_of(candidate.evaluation.arguments)
        lab = self._lab(target_source(candidate.specimen.program, candidate.evaluation))
        outcome = lab.run(case, wait=self.later_passes, artifacts=True)
        failure = self._same_in(outcome) or self.failure
        fault = self._as_reported(failure, outcome)
        details = {**fault.details, COLD: True} if rate.returns < rate.reruns else fault.details
        fault = replace(fault, details=details, artifacts={**outcome.artifacts, **fault.artifacts})
        ruling = rule(lab, case, fault)
        if ruling.blame is Blame.KERNEL:
            ruling = Ruling(Blame.UNKNOWN, f"{ruling.evidence}; so {_UNCONFIRMED}")
        return Verdict(candidate, Failure(failure.symptom, fault), ruling, rate, is_reduced)

    def seen_again(self, finding: Finding, stored: Reproducer) -> Fault | None:
        """With the compiler's texts, if a finding that ships shows with this toolchain too."""
        outcome = self._lab(stored.source).run(stored.case, wait=finding.kind is Kind.COMPILE_ERROR, artifacts=True)
        if not (failure := failure_in(outcome)) or failure.symptom != finding.signature:
            return None
        return replace(stored.fault, artifacts={**outcome.artifacts, **failure.fault.artifacts})

    def _lab(self, source: str) -> Lab:
        return Lab(self.crew, Address(written(source, self.folder), TARGET))

    def _as_reported(self, failure: Failure, outcome: Outcome) -> Fault:
        """A wrong result that comes of a stray access is known by the access, as for any target."""
        is_shadowed = failure.fault in outcome.shadowed
        return outcome.faults[0] if is_shadowed else failure.fault

    def _recurrence(self, candidate: Candidate) -> Recurrence:
        rate = Recurrence(is_cold=True)
        while rate.reruns < (_RERUNS if rate.returns == rate.reruns else _MORE_RERUNS):
            rate.count(self._same_in(self._run(candidate)))
        return rate

    def _run(self, candidate: Candidate) -> Outcome:
        return attempt(self.crew, Try(candidate.specimen.program, [candidate.evaluation], self.later_passes))[0]

    def _same_in(self, outcome: Outcome) -> Failure | None:
        failure = failure_in(outcome)
        return failure if failure and failure.symptom == self.failure.symptom else None

    def _fails(self, candidate: Candidate) -> bool:
        return bool(self._same_in(self._run(candidate)))

    def _is_plain_mismatch(self, candidate: Candidate) -> bool:
        faults = self._run(candidate).faults
        return bool(faults) and all(fault.kind is Kind.MISMATCH for fault in faults)
