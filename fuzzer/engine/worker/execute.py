"""Runs one case in a worker: the launcher on the back end, then the checks that need the reference."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from fuzzer.backends.interface import Backend, Call, Execution, LastStage
from fuzzer.backends.launches import reference_running
from fuzzer.backends.poison import POISONS
from fuzzer.cases.case import Case, gradient_name
from fuzzer.cases.describing import describe_case
from fuzzer.cases.fitting import outline
from fuzzer.corpus.records import Picture
from fuzzer.engine.common import gradients
from fuzzer.engine.common.heartbeat import Heartbeat, Phase
from fuzzer.engine.common.messages import LATER, PICK_SHIFT, VARIES, Outcome, Symptom
from fuzzer.engine.common.traits import dtypes_of, integers
from fuzzer.engine.worker.checks import as_of_first_item, fault_of_good_call, faults_of_bad_call, first_moved
from fuzzer.engine.worker.outputs import ComparedOutputs, conform
from fuzzer.errors import ReferenceRaised, TargetError, Unsupported
from fuzzer.faults import Blame, Fault, Kind, Manner
from fuzzer.oracle.gradients import judge_with_gradients
from fuzzer.oracle.judge import judge
from fuzzer.oracle.picture import draw
from fuzzer.oracle.ulp import worst_ulp
from fuzzer.oracle.verdict import Outputs, Question, ReferenceFailed, Verdict, Wrong
from fuzzer.targets.loading import describe_error
from fuzzer.targets.model import Target

# One fault gets one kind, the first of these that fits: it may be the cause of any later one.
PRECEDENCE = (Kind.OUT_OF_BOUNDS, Kind.RACE, Kind.UNINITIALIZED, Kind.INPUT_MODIFIED, Kind.MISMATCH, Kind.IMPRECISE)

# The vendor documents that A2 and A3 load no unsigned type, no float64 and no 8-bit float.
_LACKED = re.compile("uint|float64|float8")
_ABOUT_TYPES = re.compile(r"support|dtype|\b(?:uint|fp|float|f)(?:8|16|32|64)")
_AFTER_TUNING = ", in a second call, when the autotuner has its winner and runs no trials"


class Executor:
    def __init__(self, backend: Backend, heartbeat: Heartbeat) -> None:
        self.backend, self.heartbeat = backend, heartbeat

    def run(
        self,
        target: Target,
        case: Case,
        measure: bool = False,
        picture: bool = False,
        pick_shift: int = 0,
        last_stage: LastStage | None = None,
    ) -> tuple[Outcome, Execution]:
        """`measure` asks for the worst error in ulp too, and `picture` for where the output is wrong."""
        case_run = partial(_CaseRun, self, target, last_stage)
        try:
            for call in case.earlier:
                case_run(call).launch()
            attempt = case_run(case, measure)
            if pick_shift:
                attempt.call = replace(attempt.call, tuner_pick=attempt.call.tuner_pick + pick_shift)
            outcome, execution = attempt.run()
            shifted = {PICK_SHIFT: execution.pick_shift} if execution.pick_shift else {}
            if execution.winners and not (_fails(outcome) or outcome.skipped):
                # Trials leave their results in the outputs, which hides what the winner alone fails to write.
                later = case_run(case, winners=execution.winners)
                if _fails((again := later.run())[0]):
                    again[0].tuner_configs = outcome.tuner_configs
                    attempt, (outcome, execution) = later, again
                    outcome.faults = [replace(each, summary=each.summary + _AFTER_TUNING) for each in outcome.faults]
            if target.gradients and gradients.may_hide_forward(case, outcome):
                alone, _ = case_run(gradients.without_upstream(case)).run()
                gradients.add_forward_faults(outcome, alone)
        except Unsupported as reason:
            return Outcome(skipped=f"unsupported: {reason}", is_unsupported=True), Execution()
        if shifted:
            outcome.faults = [replace(each, details=each.details | shifted) for each in outcome.faults]
        if last_stage:
            outcome.wrong = {name: each.places for name, each in attempt.wrong.items()}
        if picture:
            outcome.picture = attempt.picture(outcome)
        return outcome, execution


class _CaseRun:
    def __init__(
        self,
        executor: Executor,
        target: Target,
        last_stage: LastStage | None,
        case: Case,
        measure: bool = False,
        winners: Mapping[object, object] | None = None,
    ) -> None:
        self.backend, self.heartbeat, self.target, self.case = executor.backend, executor.heartbeat, target, case
        self.measure, self.compared = measure, ComparedOutputs(target, case)
        self.varies = False  # Whether two runs of the launcher, alike in every way, gave different results.
        self.wrong: dict[str, Wrong] = {}  # By output.
        # Two poisons take turns, since either is the right answer to some unwritten output.
        self.call = Call(
            self.compared.launch,
            case.inputs,
            writable=self.compared.writable,
            poison=POISONS[case.seed % 2],
            tuner_pick=case.seed // 2,
            winners=winners or {},
            last_stage=last_stage,
        )

    def launch(self) -> Execution:
        return self._execute(self.call)

    def run(self) -> tuple[Outcome, Execution]:
        execution = self.launch()
        if refusal := self._documented_refusal(execution):
            return Outcome(skipped=refusal.summary, refused=True), replace(execution, deferred=[])
        outcome = Outcome(launches=execution.launches)
        outcome.tuner_configs = execution.tuner_configs
        outcome.is_idle = not execution.has_launched and not self.case.broken and _has_elements(self.case)
        faults = list(execution.faults)
        if self.case.broken:
            outcome.faults = faults_of_bad_call(self.case, execution)
            return outcome, replace(execution, deferred=[])
        if not execution.completed or any(fault.fatal for fault in faults):
            if any(fault.kind is Kind.EXCEPTION for fault in faults):
                self._judge({})  # If the reference raises too, the fault is in the specs and not in the kernel.
            outcome.faults = list(map(fault_of_good_call, faults)) if self.target.rules else faults
            return outcome, execution

        faults += self._changed_inputs(execution)
        try:
            got = self.compared.of_launcher(execution)
        except TargetError as error:
            self._judge({})  # It is the target's error if `compare` cannot take the reference's result either.
            outcome.faults = [
                *faults,
                Fault(Kind.MISMATCH, f"result: {Manner.FORM}", f"on the launcher's result, {error}"),
            ]
            return outcome, execution
        verdict = self._judge(got)
        outcome.outputs, outcome.judged, self.wrong = verdict.elements, verdict.judged, verdict.wrong
        if self.measure and not verdict.faults:
            with suppress(ReferenceFailed):  # Under a stated tolerance, it has only had to run as torch runs it.
                outcome.worst_ulp = worst_ulp(self._question(got))
        # Later outputs are computed from earlier ones as a rule. Where not, some case gets only the later one wrong.
        ranked = sorted(verdict.faults, key=lambda fault: fault.kind is Kind.IMPRECISE)
        wrong = (
            gradients.told_apart(ranked, self.case, self.compared.passes.seen) if self.target.gradients else ranked[:1]
        )
        wrong_elements = sum(len(each.places) for each in verdict.wrong.values())
        poisoned = self._dependence_on_poison(execution, got, bool(wrong))
        # How much is wrong tells later whether this is still the same bug.
        poisoned = [replace(each, details={**each.details, "wrong": wrong_elements}) for each in poisoned]
        if self.varies:
            wrong = [replace(fault, details={**fault.details, VARIES: True}) for fault in wrong]
        faults += [as_of_first_item(fault, self.target) for fault in poisoned or wrong]
        outcome.faults, outcome.shadowed = _rank(faults, bool(poisoned))
        outcome.shadowed += self._later_outputs([*ranked, *self._values_behind(verdict, got)], [*poisoned, *wrong])
        if self.target.gradients and not outcome.faults:
            outcome.skipped = gradients.why_not_run(self.case, self.compared.passes.seen)
            outcome.caveats = gradients.caveats(self.case, self.compared.passes.seen)
        return outcome, execution

    def _values_behind(self, verdict: Verdict, got: Outputs) -> list[Fault]:
        """The wrong values of outputs that have the wrong dtype or shape, once that is put right."""
        conformed = conform(got, verdict.faults)
        return (
            [] if conformed is got else [each for each in self._judge(conformed).faults if each.manner is Manner.VALUES]
        )

    def _later_outputs(self, wrong: list[Fault], reported: list[Fault]) -> list[Fault]:
        """They tell whether a known bug is still the only one."""
        taken = {Symptom.of(as_of_first_item(fault, self.target)) for fault in reported}
        later = (as_of_first_item(fault, self.target) for fault in wrong if fault.kind is Kind.MISMATCH)
        distinct = {Symptom.of(fault): fault for fault in later if Symptom.of(fault) not in taken}
        return [replace(fault, details={**fault.details, LATER: True}) for fault in distinct.values()]

    def picture(self, outcome: Outcome) -> Picture | None:
        """Of the output that the gravest fault names."""
        named = (str(fault.details.get("output")) for fault in (*outcome.faults, *outcome.shadowed))
        if (output := next((name for name in named if name in self.wrong), None)) is None:
            return None
        wrong, sizes = self.wrong[output], integers(self.case, outline(self.target))
        return Picture(output, list(wrong.shape), sizes, *draw(wrong), sorted(set(outcome.tiles)))

    def _documented_refusal(self, execution: Execution) -> Fault | None:
        if not (self.case.unsupported or _LACKED.search(dtypes_of(self.case, outline(self.target)))):
            return None
        self.heartbeat.enter(Phase.WAITING)
        faults = filter(None, [*execution.faults, *(check.result() for check in execution.deferred)])
        return next(filter(self._is_refusal, faults), None)

    def _is_refusal(self, fault: Fault) -> bool:
        """A crash is the compiler's fault whatever the input, and a slip in the kernel says nothing of types."""
        if fault.kind is not Kind.COMPILE_ERROR or fault.blame is Blame.COMPILER:
            return False
        return self.case.unsupported or fault.blame is Blame.UNKNOWN or bool(_ABOUT_TYPES.search(fault.summary))

    def _execute(self, call: Call) -> Execution:
        self.heartbeat.enter(Phase.LAUNCHING)
        torch.default_generator.manual_seed(self.case.seed)
        execution = self.backend.execute(call)
        self.heartbeat.enter(Phase.JUDGING)
        return execution

    def _question(self, got: Outputs) -> Question:
        variables = {gradient_name(name): name for name in self.target.gradients}
        return Question(self.compared.host_inputs, self._references_outputs, got, self.target.tolerance, variables)

    def _judge(self, got: Outputs) -> Verdict:
        try:
            with reference_running():
                verdict = (judge_with_gradients if self.target.gradients else judge)(self._question(got))
                self.backend.repeat_on_device(lambda: self.target.reference(self.compared.host_inputs()))
                return verdict
        except ReferenceFailed as failure:
            cause = failure.__cause__ or failure
            what = str(cause) if isinstance(cause, TargetError) else f"the reference raised {describe_error(cause)}"
            error = ReferenceRaised(f"{what}, with {describe_case(self.case)}")
            if not isinstance(cause, TargetError):
                error.reason = f"the reference raised {describe_error(cause, with_place=False)}"
            raise error from None

    def _references_outputs(self, inputs: dict[str, Any]) -> Outputs:
        self.heartbeat.enter(Phase.JUDGING)  # The oracle may run it many times, and the time limit is for one.
        torch.default_generator.manual_seed(self.case.seed)
        return self.compared.of_reference(inputs)

    def _changed_inputs(self, execution: Execution) -> list[Fault]:
        faults = []
        for name, index in self.compared.changes(execution):
            before, after = self.case.tensors[name].values[tuple(index)], execution.after[name][tuple(index)]
            summary = f"{name}{index or ''} was {before!s} and is now {after!s}, but {name} is not in writes"
            fault = Fault(Kind.INPUT_MODIFIED, name, summary, details={"input": name, "element": index})
            leads = [lead for lead in execution.leads if lead.details.get("input") == name]
            faults.append(_with_lead(fault, leads, Kind.INPUT_MODIFIED))
        return faults

    def _dependence_on_poison(self, execution: Execution, got: Outputs, is_wrong: bool) -> list[Fault]:
        """Runs the case under other poisons, if there is cause to. A result that moves depends on unwritten memory."""
        read_poison = any(fault.kind in (Kind.UNINITIALIZED, Kind.OUT_OF_BOUNDS) for fault in execution.faults)
        read_poison |= any(lead.kind is Kind.UNINITIALIZED for lead in execution.leads)
        others = [poison for poison in reversed(POISONS) if poison != self.call.poison]
        for poison in others if read_poison else others[: int(is_wrong)]:
            other = self._outputs_under(poison)
            moved = first_moved(got, other)
            # What also moves under the same poison is a race on a card, or state that the launcher keeps.
            again = [(got, self.call.poison), (other, poison)] if moved else []
            self.varies |= any(first_moved(outputs, self._outputs_under(byte)) for outputs, byte in again)
            if moved and not self.varies:
                self.wrong = {moved.output: moved.wrong} if moved.wrong else {}
                summary = f"{moved.place} depends on memory that nobody wrote: it is {moved.one!s} or {moved.other!s}"
                details: dict[str, object] = {"output": moved.output, "element": moved.element}
                fault = Fault(Kind.UNINITIALIZED, moved.output, summary, details=details)
                return [_with_lead(fault, execution.leads, Kind.UNINITIALIZED)]
        return []

    def _outputs_under(self, poison: int) -> Outputs:
        execution = self._execute(replace(self.call, poison=poison))
        try:
            return self.compared.of_launcher(execution) if execution.completed else {}
        except TargetError:
            return {}


def _fails(outcome: Outcome) -> bool:
    return any(fault.kind is not Kind.IMPRECISE for fault in outcome.faults)


def _has_elements(case: Case) -> bool:
    return all(data.values.size for data in case.tensors.values())


def _with_lead(fault: Fault, leads: list[Fault], kind: Kind) -> Fault:
    """Adds the access behind a fault, where the back end saw it."""
    lead = next((lead for lead in leads if lead.kind is kind), None)
    if lead is None:
        return fault
    summary = f"{fault.summary} ({lead.summary})"
    return replace(fault, summary=summary, site=lead.site, details={**lead.details, **fault.details})


def _rank(faults: list[Fault], poisoned: bool) -> tuple[list[Fault], list[Fault]]:
    """Splits off the faults that an earlier kind may have caused. A bad read that reached no result caused none."""

    def is_harmless(fault: Fault) -> bool:
        return fault.kind is Kind.OUT_OF_BOUNDS and fault.details.get("access") == "read" and not poisoned

    ranks = [PRECEDENCE.index(fault.kind) if fault.kind in PRECEDENCE else -1 for fault in faults]
    causes = [rank for rank, fault in zip(ranks, faults, strict=True) if rank >= 0 and not is_harmless(fault)]
    first = min(causes, default=len(PRECEDENCE))
    return (
        [fault for rank, fault in zip(ranks, faults, strict=True) if rank <= first],
        [fault for rank, fault in zip(ranks, faults, strict=True) if rank > first],
    )
