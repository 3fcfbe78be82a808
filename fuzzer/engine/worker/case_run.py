"""One run of a case: the launcher on the back end, then the checks that need the reference."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import torch

from fuzzer.backends.interface import Backend, Call, Execution, LastStage, only_when_awaited
from fuzzer.backends.launches import reference_running
from fuzzer.backends.poison import POISONS
from fuzzer.cases.assembly import Rejected
from fuzzer.cases.case import Case, gradient_name, is_gradient
from fuzzer.cases.describing import describe_case
from fuzzer.cases.edits import Edit
from fuzzer.cases.fitting import fit, outline
from fuzzer.cases.sides import NoResult
from fuzzer.cases.storage import all_values
from fuzzer.corpus.records import Picture
from fuzzer.engine.common import gradients
from fuzzer.engine.common.effort import NO_EFFORT, Effort
from fuzzer.engine.common.heartbeat import Heartbeat, Phase
from fuzzer.engine.common.messages import LATER, REFUSED_CALL, VARIES, Outcome, Symptom
from fuzzer.engine.common.traits import dtypes_of, integers
from fuzzer.engine.worker.agreement import Results
from fuzzer.engine.worker.checks import arrays_of, as_of_first_item, fault_of_good_call, faults_of_bad_call, first_moved
from fuzzer.engine.worker.outputs import ComparedOutputs, conform
from fuzzer.engine.worker.refusals import is_about_the_dtype, lacks_backward, may_refuse_dtype, refusal_of_call
from fuzzer.engine.worker.samples import Samples, Stopped
from fuzzer.engine.worker.unreferenced import disagreement
from fuzzer.errors import ReferenceRaised, TargetError, Unsupported
from fuzzer.faults import Blame, Fault, Kind, Manner
from fuzzer.libraries.forms import DTYPES
from fuzzer.limits import Limits
from fuzzer.oracle.gradients import judge_with_gradients
from fuzzer.oracle.judge import judge
from fuzzer.oracle.picture import draw
from fuzzer.oracle.tiers import pass_at_once
from fuzzer.oracle.ulp import worst_ulp
from fuzzer.oracle.verdict import Outputs, Question, ReferenceFailed, Verdict, Wrong
from fuzzer.targets.loading import describe_error
from fuzzer.targets.model import Target

# One fault gets one kind, the first of these that fits: it may be the cause of any later one.
PRECEDENCE = (Kind.OUT_OF_BOUNDS, Kind.RACE, Kind.UNINITIALIZED, Kind.INPUT_MODIFIED, Kind.MISMATCH, Kind.IMPRECISE)

# The vendor documents that A2 and A3 load no unsigned type, no float64 and no 8-bit float.
_LACKED = re.compile("uint|float64|float8")
_ABOUT_TYPES = re.compile(r"support|dtype|\b(?:uint|fp|float|f)(?:8|16|32|64)")
_NO_BACKWARD = "the library's operator has no backward pass, so its inputs get no gradient"

Answer = TypeVar("Answer")


class Runtime:
    """What the runs of one worker share."""

    def __init__(self, backend: Backend, heartbeat: Heartbeat, limits: Limits | None = None) -> None:
        self.backend, self.heartbeat, self.limits = backend, heartbeat, limits or Limits()
        self.is_spoilt = False  # By a fatal fault in any launch, even one that was made only to compare with.


class CaseRun:
    def __init__(
        self,
        runtime: Runtime,
        target: Target,
        last_stage: LastStage | None,
        case: Case,
        measure: bool = False,
        winners: Mapping[object, object] | None = None,
        earlier: Results | None = None,
        effort: Effort = NO_EFFORT,
    ) -> None:
        self.backend, self.heartbeat, self.case, self.earlier = runtime.backend, runtime.heartbeat, case, earlier
        self._runtime, self._effort = runtime, effort
        self.target = target.for_inputs(case.inputs)
        self.measure, self.compared = measure, ComparedOutputs(self.target, case, effort.twice)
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
            most_bytes=runtime.limits.allocation_bytes,
        )

    def launch(self) -> Execution:
        execution = self._execute(self.call)
        if self.compared.misfit:
            raise TargetError(str(self.compared.misfit))
        return execution

    def run(self) -> tuple[Outcome, Execution]:
        return self._outcome(self.launch())

    def _outcome(self, execution: Execution) -> tuple[Outcome, Execution]:
        if refusal := self._documented_refusal(execution) or self._refusal_of_dtype(execution):
            return Outcome(skipped=refusal.summary, refused=True), replace(execution, deferred=[])
        if refusal := refusal_of_call(self.target, self.case, execution.faults):
            return Outcome(
                skipped=f"{REFUSED_CALL}: {refusal.site.text if refusal.site else refusal.kind}"
            ), Execution()
        if self.target.is_operator and not self.target.only_backward and lacks_backward(execution):
            return Outcome(skipped=_NO_BACKWARD), execution
        outcome = Outcome(launches=execution.launches, lacks_reference=not self.target.reference)
        outcome.tuner_configs = execution.tuner_configs
        is_excused = self.case.broken or self.target.is_operator
        outcome.is_idle = not (execution.has_launched or is_excused) and _has_elements(self.case)
        faults = list(execution.faults)
        if self.case.broken:
            outcome.faults = faults_of_bad_call(self.case, execution)
            return outcome, replace(execution, deferred=[])
        if not execution.completed or any(fault.fatal for fault in faults):
            if self.target.reference and any(fault.kind is Kind.EXCEPTION for fault in faults):
                self._try_reference()  # If the reference raises too, the fault is in the specs and not in the kernel.
            outcome.faults = list(map(fault_of_good_call, faults)) if self.target.rules else faults
            return outcome, execution

        faults += self._changed_inputs(execution)
        try:
            got = self._launchers_outputs(execution)
        except TargetError as error:
            if not self.target.reference:
                raise
            self._try_reference()  # It is the target's error if `compare` cannot take the reference's result either.
            outcome.faults = [
                *faults,
                Fault(Kind.MISMATCH, f"result: {Manner.FORM}", f"on the launcher's result, {error}"),
            ]
            return outcome, execution
        if not self.target.reference:
            return self._without_reference(outcome, execution, got, faults), execution
        try:
            verdict = self._judge_in_tiers(got, outcome)
        except ReferenceRaised:
            with reference_running():
                if not (error_text := self.compared.why_result_is_refused()):
                    raise
            summary = f"the reference cannot take the launcher's result, though it takes zeros: {error_text}"
            outcome.faults = [*faults, Fault(Kind.MISMATCH, f"result: {Manner.FORM}", summary)]
            return outcome, execution
        if self.compared.may_take_result and any(map(is_gradient, verdict.wrong)):
            with suppress(Exception), reference_running():  # The reference may not run in the launcher's dtype.
                verdict = self._judge(self.compared.where_undecided(got))
        if self.compared.has_distributions and not verdict.faults:
            verdict = self._with_samples_judged(verdict, got, outcome)
        if self.target.is_operator:
            others = (fault for fault in verdict.faults if fault.manner is not Manner.DTYPE)
            verdict.faults[:] = [*self.compared.other_dtypes(), *others]
        outcome.outputs, outcome.judged, self.wrong = verdict.elements, verdict.judged, verdict.wrong
        if self.measure and not (verdict.faults or self.compared.has_distributions):
            with suppress(ReferenceFailed):  # Under a stated tolerance, it has only had to run as torch runs it.
                outcome.worst_ulp = worst_ulp(self._question(got), verdict)
        if faults or verdict.faults or execution.leads:
            self._add_faults(outcome, execution, got, verdict, faults)
        if self.target.gradients and not outcome.faults:
            outcome.skipped = gradients.why_not_run(self.case, self.compared.passes.seen, verdict.elements)
            outcome.caveats |= gradients.caveats(self.case, self.compared.passes.seen)
        return outcome, execution

    def _launchers_outputs(self, execution: Execution) -> Outputs:
        return self.compared.of_launcher(execution)

    def _add_faults(
        self, outcome: Outcome, execution: Execution, got: Outputs, verdict: Verdict, faults: list[Fault]
    ) -> None:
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

    def _with_samples_judged(self, verdict: Verdict, got: Outputs, outcome: Outcome) -> Verdict:
        steps = 0

        def launch(compared: ComparedOutputs) -> Outputs:
            nonlocal steps
            call = replace(self.call, launcher=compared.launch, inputs=compared.case.inputs)
            execution = self._execute(call, compared.case)
            steps += execution.steps
            if self.call.last_stage and steps > self.call.last_stage.most_steps:
                raise Unsupported("its draws are too slow at the last stage")
            if stops := [each for each in execution.faults if each.fatal or not execution.completed]:
                raise Stopped(stops)
            return compared.of_launcher(execution)

        judged = Samples(self.compared, launch).judge(got, self._effort)
        outcome.pooled, outcome.samples, outcome.caveats = judged.pooled, judged.samples, judged.caveats
        return replace(verdict, faults=judged.faults, judged=verdict.judged - judged.unjudged)

    def _try_reference(self) -> None:
        with suppress(NoResult):
            self._judge({})

    def _without_reference(self, outcome: Outcome, execution: Execution, got: Outputs, faults: list[Fault]) -> Outcome:
        outcome.results = arrays_of(got)
        poisoned = self._dependence_on_poison(execution, got, is_wrong=True)
        found = None
        if not (poisoned or self.varies):
            found = disagreement(
                self.case, self.call, execution, outcome.results, self._results_of, self.earlier, self._effort.twice
            )
        if found:
            self.wrong = {str(found[0].details.get("output")): found[1]}
        outcome.faults, outcome.shadowed = _rank([*faults, *poisoned, *(found[:1] if found else ())], bool(poisoned))
        return outcome

    def _results_of(self, case: Case, call: Call) -> Results:
        compared = ComparedOutputs(self.target, case)
        with only_when_awaited(), suppress(TargetError):
            if (
                execution := self._execute(replace(call, launcher=compared.launch, inputs=case.inputs), case)
            ).completed:
                return arrays_of(compared.of_launcher(execution))
        return {}

    def _refusal_of_dtype(self, execution: Execution) -> Fault | None:
        """A library's operator need not take every dtype that torch's does. Another dtype shows if that is all."""
        refusal = next(filter(may_refuse_dtype, execution.faults), None) if self.target.is_operator else None
        for dtype in DTYPES if refusal and not self.case.broken else ():
            with suppress(Rejected), only_when_awaited():
                other = fit(self.target, self.case, Edit({"T": dtype}), Limits.case_bytes)
                if dtype != self.case.inputs["T"]:
                    call = replace(self.call, launcher=ComparedOutputs(self.target, other).launch, inputs=other.inputs)
                    if refusal and is_about_the_dtype(refusal, self._execute(call).faults):
                        return refusal
        return None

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
        may_be_refused = execution.faults or not all(each.done() and not each.result() for each in execution.deferred)
        if (
            self.target.is_operator
            or not may_be_refused
            or not (self.case.unsupported or _LACKED.search(dtypes_of(self.case, outline(self.target))))
        ):
            return None
        self.heartbeat.enter(Phase.WAITING)
        faults = filter(None, [*execution.faults, *(check.result() for check in execution.deferred)])
        return next(filter(self._is_refusal, faults), None)

    def _is_refusal(self, fault: Fault) -> bool:
        """A crash is the compiler's fault whatever the input, and a slip in the kernel says nothing of types."""
        if fault.kind is not Kind.COMPILE_ERROR or fault.blame is Blame.COMPILER:
            return False
        return self.case.unsupported or fault.blame is Blame.UNKNOWN or bool(_ABOUT_TYPES.search(fault.summary))

    def _execute(self, call: Call, case: Case | None = None) -> Execution:
        self.heartbeat.enter(Phase.LAUNCHING)
        torch.default_generator.manual_seed((case or self.case).seed)
        execution = self.backend.execute(call)
        self._runtime.is_spoilt |= any(fault.fatal for fault in execution.faults)
        self.heartbeat.enter(Phase.JUDGING)
        return execution

    def _question(self, got: Outputs) -> Question:
        variables = {gradient_name(name): name for name in self.target.gradients}
        return Question(self.compared.host_inputs, self._references_outputs, got, self.target.tolerance, variables)

    def _judge_in_tiers(self, got: Outputs, outcome: Outcome) -> Verdict:
        """A case that is measured goes through both."""
        first = self._in_first_tier(got)
        # A sample stands in for its own distribution, so being equal to it says nothing.
        outcome.equals_torch = first is not None and not self.compared.has_distributions
        return first if first and outcome.equals_torch and not self.measure else self._judge(got)

    def _in_first_tier(self, got: Outputs) -> Verdict | None:
        return self._ask(pass_at_once, got) if self._effort.quick or self.measure else None

    def _judge(self, got: Outputs) -> Verdict:
        return self._ask(judge_with_gradients if self.target.gradients else judge, got)

    def _ask(self, oracle: Callable[[Question], Answer], got: Outputs) -> Answer:
        try:
            with reference_running():
                answer = oracle(self._question(got))
                self.backend.repeat_on_device(lambda: self.compared.of_reference(self.compared.host_inputs()))
                return answer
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
            before, after = all_values(self.case.tensors[name])[tuple(index)], execution.after[name][tuple(index)]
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
