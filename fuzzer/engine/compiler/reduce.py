"""From a failing generated kernel to a conclusion: reduces it, assigns blame, and runs it as a replay will."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.engine.common.generated import Try
from fuzzer.engine.common.kernel_symptoms import KernelFailure, KernelSymptom, failure_in
from fuzzer.engine.common.messages import Address, Outcome
from fuzzer.engine.investigation.blame import Attribution, assign_blame
from fuzzer.engine.investigation.reproduce import COLD, Recurrence
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import FRONT_END_SECONDS, WorkerGroup, compile_limit
from fuzzer.engine.pool.process import Died
from fuzzer.faults import Blame, CompileFailure, Fault, Kind
from fuzzer.generator.case import KernelCase
from fuzzer.generator.find_traits import traits
from fuzzer.generator.reducing.reducer import MOST_TRIES, Candidate, Reducer, evaluated, if_valid, tidied
from fuzzer.generator.slicing import outputs, sliced
from fuzzer.generator.target_file import case_of, target_source
from fuzzer.generator.traits import Traits
from fuzzer.generator.vetting import TARGET, vet, written

# Each step that keeps a compiler spinning costs the whole wait, so there is less of both.
_SPINNING_SECONDS, _TRIES_IF_SPINNING = 1.5, 60
_RERUNS = 3
_MORE_RERUNS = 8  # For a failure that has once not come back.
_SLACKS = (0, 4, 32, 256)  # With room after each buffer, a wrong address shows as a wrong value.
_UNCONFIRMED = "it is no proof against the compiler, since the kernel or its evaluator may be at fault"


class OutOfTime(Exception):
    """The run's time is up."""


class KernelRunner(NamedTuple):
    group: WorkerGroup
    folder: Path  # For the files of reduced kernels.
    deadline: float

    def run(self, candidate: Candidate, later_passes: bool, seconds: float = FRONT_END_SECONDS) -> Outcome:
        if time.monotonic() > self.deadline:
            raise OutOfTime
        kernel, evaluation = candidate.case.kernel, candidate.evaluation
        vet(target_source(kernel, evaluation, with_values=False))  # It may have come from a corpus.
        return attempt(self.group, Try(kernel, [evaluation], later_passes), seconds)[0]

    def of_source(self, source: str) -> Runner:
        """For a kernel as it is stored."""
        return Runner(self.group, Address(written(source, self.folder), TARGET), compile_limit(self.group))


def attempt(group: WorkerGroup, request: Try, seconds: float = FRONT_END_SECONDS) -> list[Outcome]:
    """Whatever it does to the worker."""
    try:
        outcomes = group.main.ask(replace(request, compile_seconds=compile_limit(group, seconds)))
    except Died as death:
        outcomes = [death.outcome()]
    if any(fault.fatal for outcome in outcomes for fault in outcome.faults):
        group.main.retire()
    return outcomes


class Verdict(NamedTuple):
    candidate: Candidate
    failure: KernelFailure
    attribution: Attribution
    recurrence: Recurrence
    is_reduced: bool = False

    @property
    def is_flaky(self) -> bool:
        return self.recurrence.returns < self.recurrence.reruns


class Reduction:
    def __init__(self, runner: KernelRunner, seen: Candidate, failure: KernelFailure, later_passes: bool) -> None:
        self.runner, self.group, self.later_passes = runner, runner.group, later_passes
        self.best, self.failure = seen, failure  # The smallest kernel so far that fails so, and how it did.
        self._rate, self._spins = Recurrence(), failure.symptom == CompileFailure.NO_END
        self._leads: dict[tuple[str, Traits], tuple[Candidate, KernelFailure]] = {}

    @classmethod
    def of_stored(cls, runner: KernelRunner, case: KernelCase, finding: Finding) -> "Reduction | None":
        """Returns one if the stored case still fails in the same way. Raises Invalid and TargetError."""
        seen = evaluated(case)
        for later_passes in (False, True)[: 1 + (finding.kind is Kind.COMPILE_ERROR)]:
            failure = failure_in(runner.run(seen, later_passes))
            if failure and failure.symptom == finding.signature:
                return cls(runner, seen, failure, later_passes)
        return None

    @property
    def traits(self) -> Traits:
        return self.best.traits | self.failure.marks

    @property
    def is_flaky(self) -> bool:
        return self._rate.returns < self._rate.reruns

    def suspects(self) -> list[Traits]:
        """The traits behind each output that the failure may belong to."""
        kernel, name = self.best.case.kernel, self.failure.buffer
        names = outputs(kernel)
        parts = [sliced(kernel, [each]) for each in ([name] if name in names else names)]
        using = [part for part in parts if any(each.name == name for each in part.parameters())]
        return [traits(part, self.best.evaluation.facts) | self.failure.marks for part in using or parts]

    def single_out(self) -> bool:
        """Keeps only the output that is wrong, unless another has a part in it: then its own traits explain nothing."""
        case, name = self.best.case, str(self.failure.buffer)
        names = outputs(case.kernel)
        if self.failure.symptom != KernelSymptom.WRONG_RESULT or name not in names or len(names) == 1:
            return True
        alone = if_valid(replace(case, kernel=sliced(case.kernel, [name])))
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
        deadline = time.monotonic() + self.group.main.limits.shrink_seconds
        is_finished = reducer.reduce(lambda: is_known(self.traits) or time.monotonic() > deadline)
        return is_finished and time.monotonic() <= deadline

    def leads(self) -> list["Reduction"]:
        """Bugs lie close together, and steering will soon keep away from here: so the steps that failed otherwise."""
        return [Reduction(self.runner, *lead, later_passes=False) for lead in self._leads.values()]

    def conclude(self, is_reduced: bool) -> Verdict:
        """The deadline is lifted for this alone."""
        timed, self.runner = self.runner, self.runner._replace(deadline=math.inf)
        try:
            return self._verdict(is_reduced)
        finally:
            self.runner = timed

    def _verdict(self, is_reduced: bool) -> Verdict:
        if not self.is_flaky:
            any(map(self._adopts, tidied(self.best)))
        candidate = self.best
        if self.failure.symptom == KernelSymptom.WRONG_RESULT:
            roomier = filter(None, (if_valid(replace(candidate.case, slack=slack)) for slack in _SLACKS))
            candidate = next(filter(self._is_plain_mismatch, roomier), candidate)
        rate = self._rate if self._rate.reruns else self._recurrence(candidate)
        case = case_of(candidate.evaluation.arguments)
        runner = self.runner.of_source(target_source(candidate.case.kernel, candidate.evaluation))
        outcome = runner.run(case, wait=self.later_passes, artifacts=True)
        failure = self._same_in(outcome) or self.failure
        fault = self._as_reported(failure, outcome)
        details = {**fault.details, COLD: True} if rate.returns < rate.reruns else fault.details
        fault = replace(fault, details=details, artifacts={**outcome.artifacts, **fault.artifacts})
        attribution = assign_blame(runner, case, fault)
        if attribution.blame is Blame.KERNEL:
            attribution = Attribution(Blame.UNKNOWN, f"{attribution.evidence}; so {_UNCONFIRMED}")
        return Verdict(candidate, self.failure._replace(fault=fault), attribution, rate, is_reduced)

    def seen_again(self, finding: Finding, stored: Reproducer) -> Fault | None:
        """Runs a known finding. Returns its fault, with the compiler's texts, if this toolchain shows it too."""
        outcome = self.runner.of_source(stored.source).run(
            stored.case, wait=finding.kind is Kind.COMPILE_ERROR, artifacts=True
        )
        if not (failure := failure_in(outcome)) or failure.symptom != finding.signature:
            return None
        return replace(stored.fault, artifacts={**outcome.artifacts, **failure.fault.artifacts})

    def _as_reported(self, failure: KernelFailure, outcome: Outcome) -> Fault:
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
        return self.runner.run(candidate, self.later_passes, _SPINNING_SECONDS if self._spins else FRONT_END_SECONDS)

    def _same_in(self, outcome: Outcome) -> KernelFailure | None:
        failure = failure_in(outcome)
        return failure if failure and failure.is_like(self.failure) else None

    def _adopts(self, candidate: Candidate) -> bool:
        if not (failure := failure_in(self._run(candidate))):
            return False
        if failure.is_like(self.failure):
            self.best, self.failure = candidate, failure
        elif failure.symptom in (KernelSymptom.WRONG_RESULT, KernelSymptom.BAD_WRITE):
            self._leads[failure.symptom, failure.marks] = candidate, failure
        return self.best is candidate

    def _is_plain_mismatch(self, candidate: Candidate) -> bool:
        faults = self._run(candidate).faults
        return bool(faults) and all(fault.kind is Kind.MISMATCH for fault in faults)
