"""From a failing generated kernel to a conclusion: reduces it, assigns blame, and runs it as a replay will."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.engine.common.generated import Try
from fuzzer.engine.common.kernel_files import written
from fuzzer.engine.common.kernel_symptoms import KernelFailure, KernelSymptom, Mark, failure_in
from fuzzer.engine.common.messages import Address, Outcome
from fuzzer.engine.investigation.blame import Attribution, assign_blame
from fuzzer.engine.investigation.later_passes import Releases, guilty_pass, releases_showing
from fuzzer.engine.investigation.reproduce import COLD, Recurrence
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import FRONT_END_SECONDS, WorkerGroup, compile_limit
from fuzzer.engine.pool.process import Died
from fuzzer.faults import LAST_STAGE, Blame, CompileFailure, Fault, Kind
from fuzzer.generator.case import KernelCase
from fuzzer.generator.find_traits import operation_traits, traits
from fuzzer.generator.reducing.reducer import MOST_TRIES, Candidate, Reducer, evaluated, if_valid, tidied
from fuzzer.generator.slicing import outputs, sliced
from fuzzer.generator.target_file import case_of, target_source
from fuzzer.generator.traits import Traits
from fuzzer.generator.tree import Kernel
from fuzzer.generator.vetting import TARGET, vet

# Each step that keeps a compiler spinning costs the whole wait, so there is less of both.
_SPINNING_SECONDS = 1.5
_FEWER_TRIES: dict[str, int] = {CompileFailure.NO_END: 60, CompileFailure.TOO_SLOW: 30}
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

    def run(self, candidate: Candidate, later_passes: bool, seconds: float = FRONT_END_SECONDS, **more: Any) -> Outcome:
        """`more` are fields of `Try`."""
        if time.monotonic() > self.deadline:
            raise OutOfTime
        kernel, evaluation = candidate.case.kernel, candidate.evaluation
        vet(target_source(kernel, evaluation, with_values=False))  # It may have come from a corpus.
        return attempt(self.group, Try(kernel, [evaluation], later_passes, **more), seconds)[0]

    def of_source(self, source: str) -> Runner:
        """For a kernel as it is stored."""
        path = written(source, self.folder, self.group.main.environment())
        return Runner(self.group, Address(path, TARGET), compile_limit(self.group))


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
    guilty_pass: str | None = None
    releases: Releases = Releases([], [])

    @property
    def is_flaky(self) -> bool:
        return self.recurrence.returns < self.recurrence.reruns


class Reduction:
    def __init__(self, runner: KernelRunner, seen: Candidate, failure: KernelFailure, must_show: bool = False) -> None:
        """With `must_show`, a failure of the front end's output is kept only in forms that the last stage shows too."""
        self.runner, self.group, self.must_show = runner, runner.group, must_show
        self.later_passes, self._keeps_pass = failure.is_late, False
        self.best, self.failure = seen, failure  # The smallest kernel so far that fails so, and how it did.
        self._rate, self._spins = Recurrence(), failure.symptom == CompileFailure.NO_END
        self._leads: dict[tuple[str, Traits], tuple[Candidate, KernelFailure]] = {}

    @classmethod
    def of_stored(cls, runner: KernelRunner, case: KernelCase, finding: Finding) -> "Reduction | None":
        """Returns one if the stored case still fails in the same way. Raises Invalid and TargetError."""
        seen = evaluated(case)
        is_late = finding.kind is Kind.COMPILE_ERROR or finding.signature.startswith(LAST_STAGE)
        failure = failure_in(runner.run(seen, is_late and runner.group.main.settings.spec.samples_last_stage))
        return cls(runner, seen, failure) if failure and failure.symptom == finding.signature else None

    @property
    def traits(self) -> Traits:
        return self._traits(self.best)

    @property
    def is_flaky(self) -> bool:
        return self._rate.returns < self._rate.reruns

    def suspects(self) -> list[Traits]:
        """The traits behind each output that the failure may belong to."""
        kernel, name = self.best.case.kernel, self.failure.buffer
        names = outputs(kernel)
        parts = [sliced(kernel, [each]) for each in ([name] if name in names else names)]
        using = [part for part in parts if any(each.name == name for each in part.parameters())]
        return [traits(part, self.best.evaluation.facts) | self._further(part) for part in using or parts]

    def single_out(self) -> bool:
        """Keeps only the output that is wrong, unless another has a part in it: then its own traits explain nothing."""
        case, name = self.best.case, str(self.failure.buffer)
        names = outputs(case.kernel)
        if self.failure.manner != KernelSymptom.WRONG_RESULT or name not in names or len(names) == 1:
            return True
        alone = if_valid(replace(case, kernel=sliced(case.kernel, [name])))
        return alone is not None and self._adopts(alone)

    def name_pass(self) -> None:
        """Marks a failure at the last stage with the pass that brings it in."""
        if self.failure.fault.is_at_last_stage:
            self.failure = self._same_in(self.runner.run(self.best, later_passes=True, name_pass=True)) or self.failure

    def as_shown(self) -> "Reduction | None":
        """Of the same failure of the front end's output, if the last stage shows it too."""
        shown = Reduction(self.runner, self.best, self.failure, must_show=True)
        return shown if not (self.must_show or self.later_passes) and shown._adopts(self.best) else None

    def reduce(
        self, known_causes: Callable[[Traits], set[str]], is_known: Callable[[Traits], bool], is_rough: bool = False
    ) -> bool:
        """Returns whether it is as small as it gets, or need get."""
        if self.failure.fault.kind is Kind.COMPILE_ERROR and not self.later_passes:
            self._rate = self._recurrence(self.best)
            if self.is_flaky:
                return False

        def fails(candidate: Candidate) -> bool:
            """It must not slide into a known bug, or this one would be lost."""
            is_clear = known_causes(self._traits(candidate)) <= known_causes(self.traits)
            return is_clear and self._adopts(candidate)

        def reduce() -> bool:
            reducer = Reducer(self.best, fails, _FEWER_TRIES.get(self.failure.symptom, MOST_TRIES))
            return reducer.reduce(lambda: is_known(self.traits) or time.monotonic() > deadline, is_rough)

        deadline, first = time.monotonic() + self.group.main.limits.shrink_seconds, (self.best, self.failure)
        is_finished = reduce()
        self.name_pass()
        if self.failure.fault.is_at_last_stage and first[1].marks not in (self.failure.marks, frozenset()):
            # It slipped to another pass's bug. Naming the pass at every step is slow, so only now.
            self._leads[self.failure.symptom, self.failure.marks] = self.best, self.failure
            (self.best, self.failure), self._keeps_pass = first, True
            is_finished = reduce()
        return is_finished and time.monotonic() <= deadline

    def leads(self) -> list["Reduction"]:
        """Bugs lie close together, and steering will soon keep away from here: so the steps that failed otherwise."""
        return [Reduction(self.runner, *lead) for lead in self._leads.values()]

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
        if self.failure.manner == KernelSymptom.WRONG_RESULT:
            roomier = filter(None, (if_valid(replace(candidate.case, slack=slack)) for slack in _SLACKS))
            candidate = next(filter(self._is_plain_mismatch, roomier), candidate)
        rate = self._rate if self._rate.reruns else self._recurrence(candidate)
        case = case_of(candidate.evaluation.arguments)
        runner = self.runner.of_source(target_source(candidate.case.kernel, candidate.evaluation))
        outcome = runner.where(self.failure.fault).run(case, wait=self.later_passes, artifacts=True)
        failure = self._same_in(outcome) or self.failure
        fault = self._as_reported(failure, outcome)
        details = {**fault.details, COLD: True} if rate.returns < rate.reruns else fault.details
        attribution = assign_blame(runner, case, fault := replace(fault, details=details))
        if attribution.blame is Blame.KERNEL:
            attribution = Attribution(Blame.UNKNOWN, f"{attribution.evidence}; so {_UNCONFIRMED}")
        guilty = guilty_pass(runner, case, fault, attribution.stage)
        releases = releases_showing(runner, case, fault, attribution.blame, attribution.stage)
        fault = replace(fault, artifacts={**outcome.artifacts, **fault.artifacts, **(guilty.texts if guilty else {})})
        name = guilty.name if guilty else None
        return Verdict(candidate, self.failure._replace(fault=fault), attribution, rate, is_reduced, name, releases)

    def seen_again(self, finding: Finding, stored: Reproducer) -> Fault | None:
        """Runs a known finding. Returns its fault, with the compiler's texts, if this toolchain shows it too."""
        runner = self.runner.of_source(stored.source).where(stored.fault)
        outcome = runner.run(stored.case, wait=finding.kind is Kind.COMPILE_ERROR, artifacts=True)
        if not (failure := failure_in(outcome)) or failure.symptom != finding.signature:
            return None
        return replace(
            stored.fault, artifacts={**stored.fault.artifacts, **outcome.artifacts, **failure.fault.artifacts}
        )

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
        seconds = _SPINNING_SECONDS if self._spins else FRONT_END_SECONDS
        return self.runner.run(
            candidate, self.later_passes, seconds, name_pass=self._keeps_pass, must_show=self.must_show
        )

    def _traits(self, candidate: Candidate) -> Traits:
        return candidate.traits | self._further(candidate.case.kernel)

    def _further(self, kernel: Kernel) -> Traits:
        operations = operation_traits(kernel) if self.failure.fault.is_at_last_stage else frozenset()
        return self.failure.marks | operations | frozenset([Mark.SHOWN] * self.must_show)

    def _same_in(self, outcome: Outcome) -> KernelFailure | None:
        failure = failure_in(outcome)
        return failure if failure and failure.is_like(self.failure) else None

    def _adopts(self, candidate: Candidate) -> bool:
        if not (failure := failure_in(self._run(candidate))):
            return False
        if failure.fault.is_at_last_stage and self.failure.fault.is_at_last_stage and not self._keeps_pass:
            failure = failure._replace(marks=self.failure.marks)
        if failure.is_like(self.failure) and not (self._keeps_pass and failure.marks != self.failure.marks):
            self.best, self.failure = candidate, failure
            return True
        if failure.manner in (KernelSymptom.WRONG_RESULT, KernelSymptom.BAD_WRITE):
            self._leads[failure.symptom, failure.marks] = candidate, failure
        return False

    def _is_plain_mismatch(self, candidate: Candidate) -> bool:
        faults = self._run(candidate).faults
        return bool(faults) and all(fault.kind is Kind.MISMATCH for fault in faults)
