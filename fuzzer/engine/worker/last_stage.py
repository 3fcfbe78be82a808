"""Runs a case at the compiler's last stage, where no guess of the executor's may decide the verdict."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fuzzer.backends.interface import Execution, GuiltyPass, LastStage
from fuzzer.cases.case import Case
from fuzzer.engine.common.heartbeat import Phase
from fuzzer.engine.common.messages import BY_GUESS, Outcome, Symptom
from fuzzer.engine.common.traits import WRONG_KINDS
from fuzzer.engine.worker.execute import Executor
from fuzzer.faults import LAST_STAGE, Artifact, Fault, Kind
from fuzzer.targets.model import Target

GUESSED = "the result rests on behaviour that the compiler's source does not settle"
REFUSED = "the later passes refuse a kernel"
_FILLS = (0x7F, 0xFB)  # As floats and as integers: huge, and hugely negative.
_MOST_COMBINATIONS = 96
_MOST_STEPS_IN_ALL = 2_000_000  # For one case, under all guesses and after all passes.


class LastStageRun:
    def __init__(self, executor: Executor, target: Target, case: Case, asked: LastStage, **options: Any) -> None:
        """`options` are those of `Executor.run`."""
        self._heartbeat, self._run = executor.heartbeat, partial(executor.run, target, case, **options)
        self._asked = replace(asked, fill=_FILLS[case.seed % 2])
        self._steps = 0

    def run(self, picture: bool = False, only: tuple[int, int] | None = None) -> tuple[Outcome, Execution]:
        """Keeps the faults that every combination of guesses gives, a wrong value only if it stays in its place."""
        asked = replace(self._asked, only=only)
        outcome, execution = self._once(asked, picture)
        if not outcome.faults:
            return outcome, execution
        for other in self._under_other_guesses(asked, execution):
            outcome.wrong = {name: np.intersect1d(at, other.wrong.get(name, ())) for name, at in outcome.wrong.items()}
            outcome.faults = [fault for fault in outcome.faults if _holds(fault, outcome, other)]
            if not outcome.faults:
                return Outcome(skipped=other.skipped or GUESSED), execution
        outcome.wrong = {}
        return outcome, execution

    def clear(self) -> tuple[Outcome, Execution]:
        """Whatever on-chip memory held. If it passes, it has the faults that other guesses would give, marked so."""
        for fill in _FILLS:
            outcome, execution = self._once(replace(self._asked, fill=fill))
            if outcome.skipped or _is_wrong(outcome):
                return replace(outcome, wrong={}), execution
        for other in self._under_other_guesses(self._asked, execution):
            if other.skipped:
                return other, execution
            wrong = (fault for fault in (*other.faults, *other.shadowed) if fault.kind in WRONG_KINDS)
            outcome.faults += [replace(fault, details={**fault.details, BY_GUESS: True}) for fault in wrong]
        return replace(outcome, wrong={}), execution

    def guilty_pass(self, symptom: Symptom, execution: Execution) -> GuiltyPass | None:
        """`execution` has shown the symptom. One kernel at a time runs as the later passes leave it."""
        for number, variant in execution.variants.items():
            self._heartbeat.enter(Phase.WAITING)
            right, wrong = -1, len(variant.passes()) - 1
            if wrong < 1 or not self._shows(symptom, (number, wrong)):
                continue
            untried = list(range(wrong))
            while untried:
                index = untried.pop(len(untried) // 2)
                if (shows := self._shows(symptom, (number, index))) is not None:
                    right, wrong = (right, index) if shows else (index, wrong)
                    untried = [each for each in untried if right < each < wrong]
            self._heartbeat.enter(Phase.WAITING)
            return variant.describe_pass(wrong) if 0 <= right == wrong - 1 else None
        return None

    def _shows(self, symptom: Symptom, only: tuple[int, int]) -> bool | None:
        """None if that IR cannot be run. Until memory is planned, one fault may show as another kind of wrong."""
        outcome = self.run(only=only)[0]
        if outcome.skipped not in ("", GUESSED):
            return None
        kinds = WRONG_KINDS if symptom.kind in WRONG_KINDS else (symptom.kind,)
        return any(fault.kind in kinds for fault in (*outcome.faults, *outcome.shadowed))

    def _once(self, asked: LastStage, picture: bool = False) -> tuple[Outcome, Execution]:
        if self._steps > _MOST_STEPS_IN_ALL:
            return Outcome(skipped="its reruns are too slow at the last stage", is_unsupported=True), Execution()
        outcome, execution = self._run(picture=picture, last_stage=asked)
        self._steps += asked.most_steps if outcome.is_unsupported and "too slow" in outcome.skipped else execution.steps
        if any(check.result() for check in execution.deferred):
            return Outcome(skipped=REFUSED), execution
        outcome.faults, outcome.shadowed = list(map(_labelled, outcome.faults)), list(map(_labelled, outcome.shadowed))
        return outcome, execution

    def _under_other_guesses(self, asked: LastStage, first: Execution) -> Iterator[Outcome]:
        """One answer may lead to a further question."""
        questions, tried = dict(first.guesses), [dict[str, int]()]
        while guesses := next((each for each in _combinations(questions) if each not in tried), None):
            if math.prod(questions.values()) > _MOST_COMBINATIONS:
                yield Outcome(skipped=GUESSED)
                return
            outcome, execution = self._once(replace(asked, guesses=guesses))
            tried.append(guesses)
            questions |= execution.guesses
            yield outcome


def texts(execution: Execution) -> dict[str, str]:
    """The compiler's output differs from one compile to the next, so a finding keeps the one that failed."""
    modules = [variant.last_stage() for number, variant in execution.variants.items() if number in execution.reached]
    return execution.artifacts() | ({str(Artifact.LAST_STAGE): "\n".join(modules)} if modules else {})


def refusing_pass(execution: Execution) -> GuiltyPass | None:
    return next(filter(None, (variant.refusing_pass() for variant in execution.variants.values())), None)


def _combinations(questions: dict[str, int]) -> Iterator[dict[str, int]]:
    """Those with the fewest changed answers come first."""
    every = itertools.islice(itertools.product(*map(range, questions.values())), _MOST_COMBINATIONS + 1)
    for answers in sorted(every, key=np.count_nonzero):
        yield {name: answer for name, answer in zip(questions, answers, strict=True) if answer}


def _holds(fault: Fault, common: Outcome, other: Outcome) -> bool:
    places = common.wrong.get(str(fault.details.get("output")))
    return Symptom.of(fault) in map(Symptom.of, other.faults) and (places is None or bool(places.size))


def _is_wrong(outcome: Outcome) -> bool:
    return any(fault.kind in WRONG_KINDS for fault in (*outcome.faults, *outcome.shadowed))


def _labelled(fault: Fault) -> Fault:
    if fault.kind in (Kind.COMPILE_ERROR, Kind.LIMIT):
        return fault
    return replace(fault, signature=LAST_STAGE + fault.signature, summary=LAST_STAGE + fault.summary)
