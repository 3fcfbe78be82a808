"""From a failing case to a conclusion: confirm it, find what it needs, shrink it, and say who is to blame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fuzzer.backends.interface import GuiltyPass, Launch
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit, Outline
from fuzzer.cases.encoding import fingerprint
from fuzzer.cases.recipe import Recipe
from fuzzer.corpus.records import Finding, Survey, finding_id
from fuzzer.engine.common import traits
from fuzzer.engine.common.effort import DRAWS, Effort
from fuzzer.engine.common.messages import VARIES, Outcome, Symptom
from fuzzer.engine.investigation.blame import Attribution, assign_blame
from fuzzer.engine.investigation.conditions import conditions, unlike_seen
from fuzzer.engine.investigation.earlier import shrink_earlier_calls, with_earlier_calls
from fuzzer.engine.investigation.later_passes import guilty_pass, releases_showing
from fuzzer.engine.investigation.related import cause_nearby, companions
from fuzzer.engine.investigation.reproduce import (
    COLD,
    RERUNS,
    Probe,
    Recurrence,
    is_timeout,
    measure_recurrence,
    try_cold,
)
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.investigation.shrinker import MOST_VALUE_TRIES, Shrinker
from fuzzer.engine.investigation.survey import survey
from fuzzer.engine.investigation.worst import clearest_near, with_fewer_draws
from fuzzer.faults import LAST_STAGE, Blame, Fault, Kind, Manner, Stage

_CONFIRMATIONS = 4  # A fault that is taken for steady gets one try at everything, cross-checks too.
_VALUE_TRIES_FOR_ADVICE = 120  # The search waits meanwhile, and may have a real failure to find.
_VALUE_TRIES_IF_SLOW, _VALUE_TRIES_WITH_DRAWS = 12, 32
_BRIEF_SHARE = 0.2  # Of the time for shrinking.
_SMALL_ENOUGH = 1 << 14  # Elements. A larger case is cut down before its blame, for the last stage is slow.
_SMALL_WITH_NUMBERS = 16  # It draws random numbers one at a time.
_ONLY_AFTER_OTHER_CALLS = (
    "it passes in a new process, so the cause may be state that another target's calls left behind"
)


class Identity(NamedTuple):
    """What makes a bug the bug that it is, on any machine and from any seed."""

    kind: Kind
    signature: str
    blame: Blame
    needs: frozenset[str]
    guilty_pass: str | None = None  # Only of a failure at the last stage.

    @classmethod
    def of(cls, finding: Finding) -> "Identity":
        guilty = finding.guilty_pass if finding.signature.startswith(LAST_STAGE) else None
        return cls(finding.kind, finding.signature, finding.blame, frozenset(finding.needs), guilty)

    def finding_id(self, file: str, target: str) -> str:
        guilty = [self.guilty_pass] if self.guilty_pass else []
        return finding_id(file, target, self.kind, self.signature, self.blame, sorted(self.needs), *guilty)


@dataclass(frozen=True)
class Conclusion:
    identity: Identity
    case: Case
    fault: Fault
    evidence: str = ""
    conditions: list[str] = field(default_factory=list)
    symptoms: frozenset[Symptom] = frozenset()  # All the ways in which this one bug shows.
    is_complete: bool = False  # False when it stopped early, at a known bug.
    is_shadowed: bool = False  # It never showed but beside a fault that may be its cause.
    recurrence: Recurrence = field(default_factory=Recurrence)
    survey: Survey = field(default_factory=Survey)
    stage: Stage | None = None
    guilty_pass: str | None = None
    cann: list[str] = field(default_factory=list)
    masked: bool = False
    launches: Sequence[Launch] = ()
    is_shared: bool = False  # Another target's finding stands for it.


class Investigation:
    def __init__(
        self,
        runner: Runner,
        outline: Outline,
        case: Case,
        fault: Fault,
        shadowed_too: bool = False,
        history: Sequence[Recipe] = (),
        is_brief: bool = False,
    ) -> None:
        """`history` is what the worker had run before. A brief one has no cold rerun and no survey."""
        case, fault = with_fewer_draws(runner, outline, case, fault)
        self._is_brief = is_brief = is_brief or Effort.to_show(fault).is_slow
        self.runner, self.outline, self.case, self.fault = runner.where(fault), outline, case, fault
        self.seen_first, self._history, self._may_need_earlier = case, history, not (case.earlier or is_timeout(fault))
        self.probe = Probe(runner, fault, shadowed_too, _BRIEF_SHARE if is_brief else 1)
        self.probe.runner.effort = self.runner.effort.frugal()
        self.needs: frozenset[str] = frozenset()
        self.recurrence = Recurrence()
        self._guilty: dict[bytes, GuiltyPass | None] = {}  # By the case's fingerprint.

    def conclude(self, is_known: Callable[[Identity], bool]) -> Conclusion:
        """Stops early, with the case half shrunk, once it is plain that the bug is a known one."""
        is_costly = (
            self.fault.kind in (Kind.HANG, Kind.CRASH) or self.fault.fatal or self.case.earlier or self.case.is_large
        )
        confirmations = 1 if is_costly or DRAWS in self.fault.details else _CONFIRMATIONS
        if not all(self.recurrence.count(self.probe.observe(self.case)) for _ in range(confirmations)):
            return self._conclude_flaky(is_known)
        if conclusion := self._shrink_and_blame(is_known):
            return conclusion
        self.case, self.needs = self.seen_first, frozenset()  # It was only luck that it came back so far.
        return self._conclude_flaky(is_known)

    def _conclude_with_earlier_calls(self, is_known: Callable[[Identity], bool]) -> Conclusion | None:
        """It takes several new processes, so it is tried once, and only on a sign that the launcher keeps state."""
        is_due, self._may_need_earlier = self._may_need_earlier, False
        if not (is_due and (case := with_earlier_calls(self.probe, self.seen_first, self._history))):
            return None
        return self._of(case, self.fault, self.probe.shadowed_too).conclude(is_known)

    def _of(self, case: Case, fault: Fault, shadowed_too: bool = False) -> "Investigation":
        return Investigation(self.runner, self.outline, case, fault, shadowed_too, is_brief=self._is_brief)

    def _conclude_flaky(self, is_known: Callable[[Identity], bool]) -> Conclusion:
        if conclusion := self._conclude_with_earlier_calls(is_known):
            return conclusion
        self.recurrence = measure_recurrence(self.probe, self.case)
        return (self.recurrence.returns and self._shrink_and_blame(is_known, is_last_try=True)) or self._unconfirmed()

    def _shrink_and_blame(self, is_known: Callable[[Identity], bool], is_last_try: bool = False) -> Conclusion | None:
        if of_cause := self._conclude_cause(is_known):
            return of_cause
        if self.fault.kind in traits.VALUE_KINDS and self.runner.last_stage:
            self.probe.is_only_last = not self.probe.fails_earlier(self.case)
        if self.fault.kind is Kind.MISMATCH:
            self._find_needs()
            if masked := self._masked_by_layout():
                return masked.conclude(is_known)
        if self.fault.kind is Kind.OUT_OF_BOUNDS:
            # A layout is part of its identity, so one that it does not need must go even if time runs out.
            self.case = Shrinker(self.case, self.outline, self.runner.fit, self._fails, lambda: True).shrink_layouts()
        if not self.case.is_large:
            self._cut_down()
        if self.probe.is_only_last:
            self.case = clearest_near(self.probe, self.case, self._fails)
        if self._is_brief:
            (shrinker := self._shrinker(self._fails)).shrink()
            is_shrunk = self.probe.has_time()
            return self._finish(shrinker, self._attribution(shrinker.case), is_shrunk, is_known, is_last_try)
        start, first = self.case, self._attribution(self.case)
        self.probe.renew()  # The cross-checks may have taken all of the time.
        shrinker = self._shrinker(self._fails)
        if self.fault.kind in traits.VALUE_KINDS:
            shrinker.shrink_sizes()
        is_new = not is_known(identity := self._identity(self.fault, shrinker, first))
        if self.fault.kind in traits.VALUE_KINDS and not is_new:
            return Conclusion(identity, shrinker.case, self.fault, symptoms=frozenset([self.probe.symptom]))
        is_one_process = self.fault.is_at_last_stage and first.stage is Stage.LATER_PASSES
        if is_new and first.blame is not Blame.KERNEL and self.fault.blame is Blame.UNKNOWN and not is_one_process:
            # The stages may differ only in what the launcher remembers in each.
            if conclusion := self._conclude_with_earlier_calls(is_known):
                return conclusion
            first = self._attribution(start, fresh=True)
            self.probe.renew()
        shrinker.shrink()
        last = first if shrinker.case is start else self._attribution(shrinker.case)
        if last.blame is not first.blame:
            last = self._attribution(shrinker.case, fresh=True)
        if last.differs_from(first):
            # It slipped to another party's bug. Asking at every step is slow, so only now.
            self.probe.renew()
            shrinker = self._shrinker(lambda case: self._fails(case) and self._is_like(case, first))
            last = self._attribution(shrinker.shrink())
        attribution = first if last.blame is Blame.UNKNOWN else last
        return self._finish(shrinker, attribution, self.probe.has_time(), is_known, is_last_try)

    def _finish(
        self,
        shrinker: Shrinker,
        attribution: Attribution,
        is_shrunk: bool,
        is_known: Callable[[Identity], bool],
        is_last_try: bool,
    ) -> Conclusion | None:
        self.probe.renew()
        if seen := self.probe.observe(shrinker.case, in_full=True):
            return self._conclusion(shrinker, attribution, *seen, is_shrunk, is_known)
        if not (is_last_try or is_timeout(self.fault)):
            return None
        # Slow and not endless, or gone for now: the case first seen is the one known to fail.
        identity = Identity(*self.probe.symptom, attribution.blame, self.needs | self._state_needs)
        return replace(self._as_first_seen(identity, attribution.evidence), stage=attribution.stage)

    def _is_like(self, case: Case, first: Attribution) -> bool:
        return (found := self._attribution(case)).blame is first.blame and not found.differs_from(first)

    def _unconfirmed(self) -> Conclusion:
        kind = Kind.NONDETERMINISTIC if self.fault.kind is Kind.MISMATCH else self.fault.kind
        identity = Identity(kind, self.fault.signature, self.fault.blame, frozenset())
        evidence = self.fault.evidence or "it did not come back, so there was nothing to cross-check"
        return self._as_first_seen(identity, evidence)

    def _as_first_seen(self, identity: Identity, evidence: str) -> Conclusion:
        said, symptoms, fault = self.recurrence.remarks(), frozenset([self.probe.symptom]), self._marked(self.fault)
        return Conclusion(identity, self.seen_first, fault, evidence, said, symptoms, True, False, self.recurrence)

    def _marked(self, fault: Fault) -> Fault:
        return replace(fault, details={**fault.details, COLD: True}) if self.recurrence.is_cold else fault

    def _find_needs(self) -> None:
        """Strips each trait that the failure can do without. Sizes stay, so that no other bug takes its place."""
        while untested := sorted((removable := traits.removable_traits(self.case, self.outline)).keys() - self.needs):
            trait = untested[0]
            stripped = (case for edit in removable[trait]() if (case := self._without(trait, self.case, edit)))
            if failing := next(filter(self.probe.fails, stripped), None):
                self.case = failing
            else:
                self.needs |= {trait}
        self.needs &= traits.traits_of(self.case, self.outline)
        # One bug behind several options is known by the first of them.
        for name, options in self.outline.choices_among(self.case.inputs).items():
            if (trait := traits.Trait.OPTION.format(name, self.case.inputs[name])) in self.needs:
                others = (self.runner.fit(self.case, Edit({name: option})) for option in options)
                self.case = next((case for case in others if case and self.probe.fails(case)), self.case)
                self.needs = self.needs - {trait} | {traits.Trait.OPTION.format(name, self.case.inputs[name])}

    def _conclude_cause(self, is_known: Callable[[Identity], bool]) -> Conclusion | None:
        """For a wrong gradient that comes of another fault. One bug has many such, so a known cause costs no shrink."""
        if not (cause := cause_nearby(self.runner, self.outline, self.case, self.fault)):
            return None
        symptom = Symptom.of(cause[1])
        if is_known(identity := Identity(*symptom, Blame.KERNEL, frozenset())):
            return Conclusion(identity, *cause, symptoms=frozenset([symptom]))
        return self._of(*cause).conclude(is_known)

    def _masked_by_layout(self) -> "Investigation | None":
        """A stride of 0 keeps an overrun inside its tensor. Laid out densely, the same case shows it for what it is."""
        if traits.Trait.LAYOUT not in self.needs:
            return None
        dense = self.runner.fit(
            self.case, next(traits.removable_traits(self.case, self.outline)[traits.Trait.LAYOUT]())
        )
        outcome = self.runner.run(dense) if dense else Outcome()
        # A card shows an overrun as a result that moves with the poison beside the tensor.
        kinds = (Kind.UNINITIALIZED, *[Kind.OUT_OF_BOUNDS] * bool(outcome.shadowed))
        overruns = [fault for fault in outcome.faults if fault.kind in kinds]
        return self._of(dense, overruns[0]) if dense and overruns else None

    def _cut_down(self) -> None:
        small_enough = _SMALL_WITH_NUMBERS if self.probe.draws_numbers else _SMALL_ENOUGH

        def go_on() -> bool:
            # A timeout says something only of a case so small that being slow cannot explain it.
            is_large = is_timeout(self.fault) or shrinker.case.elements > small_enough
            return is_large and self.probe.has_time()

        shrinker = Shrinker(
            self.case, self.outline, self.runner.fit, self._fails, go_on, self.fault.kind is Kind.MISMATCH
        )
        if isinstance(index := self.fault.details.get("index"), list):
            shrinker.shift_to(index)
        self.case = shrinker.shrink_sizes()

    def _without(self, trait: str, case: Case, edit: Edit) -> Case | None:
        stripped = self.runner.fit(case, edit)
        return stripped if stripped and trait not in traits.traits_of(stripped, self.outline) else None

    def _fails(self, case: Case) -> bool:
        """And still for the same reason: it must pass once any of the traits that the bug needs is taken away."""
        removable = traits.removable_traits(case, self.outline) if self.needs else {}
        if not (self.needs <= removable.keys() and self.probe.fails(case)):
            return False
        controls = (self._without(trait, case, next(removable[trait]())) for trait in sorted(self.needs))
        return not any(control and self.probe.fails(control) for control in controls)

    def _shrinker(self, fails: Callable[[Case], bool]) -> Shrinker:
        wary = self.fault.kind is Kind.MISMATCH
        tries = _VALUE_TRIES_FOR_ADVICE if self.fault.kind is Kind.IMPRECISE else MOST_VALUE_TRIES
        if self.case.earlier or self.case.is_large:  # Each try needs a new process, or takes as long.
            wary, tries = False, _VALUE_TRIES_IF_SLOW
        elif DRAWS in self.fault.details:
            wary, tries = False, _VALUE_TRIES_WITH_DRAWS
        return Shrinker(self.case, self.outline, self.runner.fit, fails, self.probe.has_time, wary, tries)

    def _attribution(self, case: Case, fresh: bool = False) -> Attribution:
        seen = self.probe.observe(case) if self.fault.kind in traits.VALUE_KINDS else None
        fault = seen[0] if seen else self.fault
        return assign_blame(self.runner, case, fault, RERUNS if VARIES in fault.details else self.probe.tries, fresh)

    def _identity(self, fault: Fault, shrinker: Shrinker, attribution: Attribution) -> Identity:
        fault = attribution.cause or fault
        signature, needs = fault.signature, frozenset() if attribution.cause else self.needs
        # A longer case only has more samples.
        may_need_length = not (self.case.earlier or fault.manner is Manner.SAMPLE)
        if fault.kind is Kind.MISMATCH and may_need_length and self._needs_length(shrinker):
            needs |= {traits.Trait.LONG}
        if fault.kind is Kind.OUT_OF_BOUNDS and (needs := traits.layout_traits(shrinker.case)) and fault.site:
            # A kernel that mishandles a layout does so for each tensor that has it.
            signature = LAST_STAGE * fault.is_at_last_stage + f"{fault.site.function}: {fault.details.get('access')}"
        guilty = self._guilty_pass(shrinker.case, fault, attribution) if fault.is_at_last_stage else None
        return Identity(fault.kind, signature, attribution.blame, needs | self._state_needs, guilty and guilty.name)

    def _guilty_pass(self, case: Case, fault: Fault, attribution: Attribution) -> GuiltyPass | None:
        if (key := fingerprint(case)) not in self._guilty:
            self._guilty[key] = guilty_pass(self.runner, case, fault, attribution.stage)
        return self._guilty[key]

    @property
    def _state_needs(self) -> frozenset[str]:
        return frozenset([traits.Trait.EARLIER_CALL] * bool(self.case.earlier))

    def _needs_length(self, shrinker: Shrinker) -> bool:
        """Whether it starts at some length whatever the values, unlike a rounding error that merely grows with it."""
        sizes = traits.integers(shrinker.case, self.outline)
        if shrinker.case.is_large:
            return max(sizes.values(), default=0) > traits.SHORT_SIZE
        for name in (name for name, size in sizes.items() if size > traits.SHORT_SIZE):
            if self.runner.fit(shrinker.case, Edit({name: traits.SHORT_SIZE})) and shrinker.is_threshold(name):
                varied = self.runner.fit(shrinker.case, Edit(traits.perturbed(shrinker.case)))
                shorter = varied and self.runner.fit(varied, Edit({name: sizes[name] - 1}))
                if varied and shorter and self.probe.fails(varied) and not self.probe.fails(shorter):
                    return True
        return False

    def _needs_used_process(self, case: Case, fault: Fault) -> bool:
        """With the same compiled kernels, a new process passes. So the compiler's output is not the cause."""
        if self.recurrence.returns or fault.blame is not Blame.UNKNOWN:
            return False
        outcomes = (self.runner.run(case, fresh=True) for _ in range(max(self.probe.tries, 2)))
        return all(self.probe.symptom not in map(Symptom.of, (*each.faults, *each.shadowed)) for each in outcomes)

    def _conclusion(
        self,
        shrinker: Shrinker,
        attribution: Attribution,
        fault: Fault,
        outcome: Outcome,
        is_shrunk: bool,
        is_known: Callable[[Identity], bool],
    ) -> Conclusion:
        case, is_shadowed = shrinker.case, fault not in outcome.faults
        fault, *others = companions(self.runner, self.outline, case, fault, outcome, attribution.blame)
        said = conditions(shrinker, self.probe) if is_shrunk else ["shrinking ran out of time (see --shrink-time)"]
        identity, symptoms = self._identity(fault, shrinker, attribution), frozenset(map(Symptom.of, (fault, *others)))
        if is_known(identity):
            return Conclusion(identity, case, fault, symptoms=symptoms, is_shadowed=is_shadowed)
        if case.earlier:
            self.probe.renew()
            case, said = shrink_earlier_calls(self.probe, self.outline, case), [*said, "needs an earlier call"]
            fault = seen[0] if (seen := self.probe.observe(case)) else fault
        elif fault.kind is not Kind.IMPRECISE and not (self.recurrence.is_cold or self._is_brief):
            if not self.probe.has_passed_cold and self.probe.observe_cold(case, 1):
                self.recurrence.count(True)
            elif conclusion := self._conclude_with_earlier_calls(is_known):
                return conclusion
            else:
                self.recurrence = try_cold(self.probe, case, self.recurrence)
                if attribution.blame is Blame.COMPILER and self._needs_used_process(case, fault):
                    attribution = Attribution(Blame.UNKNOWN, _ONLY_AFTER_OTHER_CALLS)
                    identity = identity._replace(blame=Blame.UNKNOWN)
        self.probe.renew()
        is_costly = self.probe.is_cold or fault.fatal or case.earlier or self._is_brief or DRAWS in fault.details
        around = Survey() if is_costly else survey(self.probe, self.outline, case, self.seen_first)
        rate = self.recurrence
        said += [f"with it, {other.summary}" for other in others] + rate.remarks() + unlike_seen(case, self.outline)
        keeps_texts = attribution.blame is not Blame.KERNEL or rate.returns < rate.reruns
        blame, evidence, stage, _, masked = attribution
        guilty = self._guilty_pass(case, fault, attribution) if blame is Blame.COMPILER else None
        cann, remarks = releases_showing(self.runner, case, fault, blame, stage)
        texts = {**(outcome.artifacts if keeps_texts else {}), **fault.artifacts, **(guilty.texts if guilty else {})}
        found = (identity, case, self._marked(replace(fault, artifacts=texts)), evidence, said + remarks, symptoms)
        return Conclusion(
            *found, True, is_shadowed, rate, around, stage, guilty and guilty.name, cann, bool(masked), outcome.launches
        )
