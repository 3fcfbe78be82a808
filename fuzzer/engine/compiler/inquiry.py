"""From a failing program to a finding: reduces it, says who is to blame, and runs it as a replay will."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.engine.blame import Ruling, rule
from fuzzer.engine.compiler.desk import Desk
from fuzzer.engine.compiler.patience import FRONT_END_SECONDS
from fuzzer.engine.compiler.symptoms import NO_END, WRITE_OUTSIDE, WRONG_RESULT, Failure, failure_in
from fuzzer.engine.messages import Outcome
from fuzzer.engine.recurrence import COLD, Recurrence
from fuzzer.faults import Blame, Fault, Kind
from fuzzer.programs.reducing.reducer import MOST_TRIES, Candidate, Reducer, examined, if_valid, tidied
from fuzzer.programs.slicing import outputs, sliced
from fuzzer.programs.specimen import Specimen
from fuzzer.programs.survey import traits
from fuzzer.programs.target_file import case_of, target_source
from fuzzer.programs.traits import Traits

# Each step that keeps a compiler spinning costs the whole wait, so there is less of both.
_SPINNING_SECONDS, _TRIES_IF_SPINNING = 1.5, 60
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


class Inquiry:
    def __init__(self, desk: Desk, seen: Candidate, failure: Failure, later_passes: bool) -> None:
        self.desk, self.crew, self.later_passes = desk, desk.crew, later_passes
        self.best, self.failure = seen, failure  # The smallest program so far that fails so, and how it did.
        self._rate, self._spins = Recurrence(), failure.symptom == NO_END
        self._leads: dict[tuple[str, Traits], tuple[Candidate, Failure]] = {}

    @classmethod
    def of_stored(cls, desk: Desk, specimen: Specimen, finding: Finding) -> "Inquiry | None":
        """If it still fails so. Raises Invalid and TargetError."""
        seen = examined(specimen)
        for later_passes in (False, True)[: 1 + (finding.kind is Kind.COMPILE_ERROR)]:
            failure = failure_in(desk.run(seen, later_passes))
            if failure and failure.symptom == finding.signature:
                return cls(desk, seen, failure, later_passes)
        return None

    @property
    def traits(self) -> Traits:
        return self.best.traits | self.failure.marks

    @property
    def is_flaky(self) -> bool:
        return self._rate.returns < self._rate.reruns

    def suspects(self) -> list[Traits]:
        """The traits behind each output that the failure may belong to."""
        program, name = self.best.specimen.program, self.failure.buffer
        names = outputs(program)
        parts = [sliced(program, [each]) for each in ([name] if name in names else names)]
        using = [part for part in parts if any(each.name == name for each in part.parameters())]
        return [traits(part, self.best.evaluation.facts) | self.failure.marks for part in using or parts]

    def single_out(self) -> bool:
        """Keeps only the output that is wrong, unless another has a part in it: then its own traits explain nothing."""
        specimen, name = self.best.specimen, str(self.failure.buffer)
        names = outputs(specimen.program)
        if self.failure.symptom != WRONG_RESULT or name not in names or len(names) == 1:
            return True
        alone = if_valid(replace(specimen, program=sliced(specimen.program, [name])))
        return alone is not None and self._adopts(alone)

    def reduce(self, known_causes: Callable[[Traits], set[str]], is_known: Callable[[Traits], bool]) -> bool:
        """Returns whether it is as small as it gets, or need get."""
        if self.failure.fault.kind is Kind.COMPILE_ERROR and not self.later_passes:
            self._rate = self._recurrence(self.best)
            if self.is_flaky:
                return False

        def fails(candidate: Candidate) -> bool:
            """It must not slide into a known bug, or this one would be lost."""
            is_clear = known_causes(candidate.traits | self.failure.marks) <= known_causes(self.traits)
            return is_clear and self._adopts(candidate)

        reducer = Reducer(self.best, fails, _TRIES_IF_SPINNING if self._spins else MOST_TRIES)
        return reducer.reduce(lambda: is_known(self.traits))

    def leads(self) -> list["Inquiry"]:
        """Bugs lie close together, and steering will soon keep away from here: so the steps that failed otherwise."""
        return [Inquiry(self.desk, *lead, later_passes=False) for lead in self._leads.values()]

    def conclude(self, is_reduced: bool) -> Verdict:
        """The deadline is lifted for this alone."""
        timed, self.desk = self.desk, self.desk._replace(deadline=math.inf)
        try:
            return self._verdict(is_reduced)
        finally:
            self.desk = timed

    def _verdict(self, is_reduced: bool) -> Verdict:
        if not self.is_flaky:
            any(map(self._adopts, tidied(self.best)))
        candidate = self.best
        if self.failure.symptom == WRONG_RESULT:
            roomier = filter(None, (if_valid(replace(candidate.specimen, slack=slack)) for slack in _SLACKS))
            candidate = next(filter(self._is_plain_mismatch, roomier), candidate)
        rate = self._rate if self._rate.reruns else self._recurrence(candidate)
        case = case_of(candidate.evaluation.arguments)
        lab = self.desk.lab(target_source(candidate.specimen.program, candidate.evaluation))
        outcome = lab.run(case, wait=self.later_passes, artifacts=True)
        failure = self._same_in(outcome) or self.failure
        fault = self._as_reported(failure, outcome)
        details = {**fault.details, COLD: True} if rate.returns < rate.reruns else fault.details
        fault = replace(fault, details=details, artifacts={**outcome.artifacts, **fault.artifacts})
        ruling = rule(lab, case, fault)
        if ruling.blame is Blame.KERNEL:
            ruling = Ruling(Blame.UNKNOWN, f"{ruling.evidence}; so {_UNCONFIRMED}")
        return Verdict(candidate, self.failure._replace(fault=fault), ruling, rate, is_reduced)

    def seen_again(self, finding: Finding, stored: Reproducer) -> Fault | None:
        """With the compiler's texts, if a finding that ships shows with this toolchain too."""
        outcome = self.desk.lab(stored.source).run(stored.case, wait=finding.kind is Kind.COMPILE_ERROR, artifacts=True)
        if not (failure := failure_in(outcome)) or failure.symptom != finding.signature:
            return None
        return replace(stored.fault, artifacts={**outcome.artifacts, **failure.fault.artifacts})

    def _as_reported(self, failure: Failure, outcome: Outcome) -> Fault:
        """A wrong result that comes of a stray access is known by the access, as for any target."""
        is_shadowed = failure.fault in outcome.shadowed
        return outcome.faults[0] if is_shadowed else failure.fault

    def _recurrence(self, candidate: Candidate) -> Recurrence:
        rate = Recurrence(is_cold=True)
        while rate.reruns < (_RERUNS if rate.returns == rate.reruns else _MORE_RERUNS):
            failure = failure_in(self._run(candidate))  # Of two lost values, either may be the one that a log names.
            rate.count(failure and failure.symptom == self.failure.symptom)
        return rate

    def _run(self, candidate: Candidate) -> Outcome:
        return self.desk.run(candidate, self.later_passes, _SPINNING_SECONDS if self._spins else FRONT_END_SECONDS)

    def _same_in(self, outcome: Outcome) -> Failure | None:
        failure = failure_in(outcome)
        return failure if failure and failure.is_like(self.failure) else None

    def _adopts(self, candidate: Candidate) -> bool:
        if not (failure := failure_in(self._run(candidate))):
            return False
        if failure.is_like(self.failure):
            self.best, self.failure = candidate, failure
        elif failure.symptom in (WRONG_RESULT, WRITE_OUTSIDE):
            self._leads[failure.symptom, failure.marks] = candidate, failure
        return self.best is candidate

    def _is_plain_mismatch(self, candidate: Candidate) -> bool:
        faults = self._run(candidate).faults
        return bool(faults) and all(fault.kind is Kind.MISMATCH for fault in faults)
