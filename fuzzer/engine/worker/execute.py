"""Runs one case in a worker, as often as its checks take."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from fuzzer.backends.interface import Execution, LastStage, only_when_awaited
from fuzzer.cases.case import Case
from fuzzer.cases.validity import without_numbers
from fuzzer.engine.common import gradients
from fuzzer.engine.common.effort import NO_EFFORT, Effort
from fuzzer.engine.common.messages import PICK_SHIFT, Outcome, Symptom
from fuzzer.engine.worker.agreement import Results
from fuzzer.engine.worker.case_run import CaseRun, Runtime
from fuzzer.engine.worker.large import LargeRun
from fuzzer.errors import ReferenceRaised, Unsupported
from fuzzer.faults import RAISED_KINDS, Fault, Kind
from fuzzer.steps import without_steps
from fuzzer.targets.model import Target

_FORWARD_FAILS = "the forward operator fails, which is a finding of its own"
_NOT_OF_A_SECOND_PASS = (Kind.IMPRECISE, Kind.CONTRACT, *RAISED_KINDS)  # Some graphs cannot be retained at all.
_AFTER_TUNING = ", in a second call, when the autotuner has its winner and runs no trials"


class Executor(Runtime):
    def run(
        self,
        target: Target,
        case: Case,
        measure: bool = False,
        picture: bool = False,
        pick_shift: int = 0,
        last_stage: LastStage | None = None,
        first_stage: Results | None = None,
        effort: Effort = NO_EFFORT,
        begun: CaseRun | None = None,
    ) -> tuple[Outcome, Execution]:
        """`measure` asks for the worst error in ulp too, and `picture` for where the output is wrong.

        `begun` is the case's first run, if the caller has made it.
        """
        case_run = partial(LargeRun if case.is_large else CaseRun, self, target, last_stage)
        try:
            for call in case.earlier:
                case_run(call).launch()
            attempt = begun or case_run(case, measure, earlier=first_stage, effort=effort._replace(twice=False))
            if pick_shift:
                attempt.call = replace(attempt.call, tuner_pick=attempt.call.tuner_pick + pick_shift)
            outcome, execution = attempt.run()
            shifted = {PICK_SHIFT: execution.pick_shift} if execution.pick_shift else {}
            if execution.winners and not (_fails(outcome) or outcome.skipped or case.is_large):
                # Trials leave their results in the outputs, which hides what the winner alone fails to write.
                later = case_run(case, winners=execution.winners, earlier=outcome.results)
                if _fails((again := later.run())[0]):
                    again[0].tuner_configs = outcome.tuner_configs
                    attempt, (outcome, execution) = later, again
                    outcome.faults = [replace(each, summary=each.summary + _AFTER_TUNING) for each in outcome.faults]
            if effort.twice and target.gradients and not (_fails(outcome) or outcome.skipped or case.broken):
                second = case_run(case, earlier=outcome.results, effort=Effort(twice=True))
                second.call = replace(second.call, tuner_pick=attempt.call.tuner_pick)
                if wrong := [each for each in second.run()[0].faults if each.kind not in _NOT_OF_A_SECOND_PASS]:
                    attempt, outcome.faults = second, list(map(gradients.of_second_pass, wrong))
            if (
                attempt.target.only_backward
                and not self.is_spoilt
                and outcome.faults
                and _fails(case_run(gradients.without_upstream(case)).run()[0])
            ):
                return Outcome(skipped=_FORWARD_FAILS), execution
            if gradients.may_hide_forward(case, outcome) and not outcome.is_partial:
                alone, _ = case_run(gradients.without_upstream(case)).run()
                gradients.add_forward_faults(outcome, alone)
        except Unsupported as reason:
            return Outcome(skipped=f"unsupported: {reason}", is_unsupported=True), Execution()
        except ReferenceRaised as error:
            if not (target.is_inferred and error.reason):
                raise
            return Outcome(skipped=without_numbers(f"under the oracle, {error.reason}")), Execution()
        outcome.draws_numbers = execution.draws_numbers
        if target.with_steps:
            outcome.faults, outcome.shadowed = _of_any_step(outcome.faults), _of_any_step(outcome.shadowed)
        if shifted:
            outcome.faults = [replace(each, details=each.details | shifted) for each in outcome.faults]
        if last_stage:
            outcome.wrong = {name: each.places for name, each in attempt.wrong.items()}
        if picture:
            outcome.picture = attempt.picture(outcome)
        return outcome, execution

    def trace(self, target: Target, case: Case, records: int) -> Execution:
        """Only launches it, and has the kernels note their decisions: the operands of so many, and the sides of all."""
        attempt = CaseRun(self, target, None, case)
        attempt.call = replace(attempt.call, traced=records)
        with only_when_awaited(), suppress(Unsupported):
            return attempt.launch()
        return Execution()


def _fails(outcome: Outcome) -> bool:
    return any(fault.kind is not Kind.IMPRECISE for fault in outcome.faults)


def _of_any_step(faults: list[Fault]) -> list[Fault]:
    """A bug is the same whichever step shows it."""
    named = [replace(each, signature=without_steps(each.signature)) for each in faults]
    return list({Symptom.of(each): each for each in reversed(named)}.values())[::-1]
