"""Decides which finding each failure of a generated kernel belongs to, and has the others reduced."""

import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path

from fuzzer.corpus.records import GENERATED, Finding, Status, finding_id
from fuzzer.engine.common.kernel_symptoms import KernelFailure, KernelSymptom
from fuzzer.engine.compiler.causes import Cause, most_particular
from fuzzer.engine.compiler.known import KnownCauses
from fuzzer.engine.compiler.reduce import OutOfTime, Reduction, Verdict
from fuzzer.engine.compiler.steering import Steering
from fuzzer.engine.investigation.blame import Attribution
from fuzzer.engine.investigation.investigate import Conclusion, Identity
from fuzzer.engine.investigation.reproduce import Recurrence
from fuzzer.engine.investigation.suspects import BRIEF_SHARE, explain
from fuzzer.engine.pool.group import Lost
from fuzzer.engine.pool.health import check_health
from fuzzer.engine.pool.process import Stopped
from fuzzer.engine.run.recorder import Recorder, Subject
from fuzzer.errors import BackendUnavailable, TargetError
from fuzzer.faults import Blame, CompileFailure, Kind
from fuzzer.generator.saving import saved
from fuzzer.generator.target_file import case_of, target_source
from fuzzer.generator.traits import Traits, coarse, label
from fuzzer.generator.vetting import TARGET

# Failures that a known cause explains are reduced all the same at these counts, in case another hides among them.
_AUDITS = frozenset(4**power for power in range(1, 12))
_AUDITS_IF_LOOSE = frozenset(2**power for power in range(1, 24))
_AUDITS_OF_READS = frozenset(8**power for power in range(2, 8))
_SUBJECT = Subject(GENERATED, TARGET, Path(GENERATED))
# The artifact from which a later run goes on reducing.
TREE = "tree"


class KernelDeduplicator:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.corpus, self.causes = recorder, recorder.corpus, KnownCauses(recorder)
        self.steering = Steering(self.causes.met)
        self.hits: Counter[str] = Counter()
        self.reductions: set[Reduction] = set()  # Those in progress.
        self._unexplained: Counter[str] = Counter()  # Of each finding: the hits that its name alone explained.
        self._lock = threading.Lock()

    def unfinished(self) -> list[Finding]:
        """Those that earlier runs stored and did not reduce."""
        stored = self.corpus.findings(
            "file = ? AND backend = ? AND NOT investigated", GENERATED, self.recorder.settings.name
        )
        return [each for each in stored if each.status is not Status.FIXED]

    def enter(self, reduction: Reduction, provisional: str | None = None) -> None:
        """Gives a failure its finding, and then those that its reduction met. `provisional` is its stored ID."""
        owner = shown = None
        try:
            owner, is_audit_due = self._owner_without_reducing(reduction)
            unreduced = Reduction(reduction.runner, reduction.best, reduction.failure, reduction.must_show)
            if not owner:
                provisional = provisional or self._store_provisionally(reduction)
            if not owner or is_audit_due:
                owner = self._look_into(reduction, provisional, is_audit=bool(owner))
            if self.causes.check_masked(owner, reduction):
                shown = unreduced.as_shown()
        except (Stopped, OutOfTime, Lost, BackendUnavailable, TargetError):
            if not owner:
                self._store_provisionally(reduction, provisional)
            raise
        finally:
            if owner:
                self._hit(owner, provisional)
            # A masked bug may only have stood in the way of one that a card would show.
            others = [each for each in (*reduction.leads(), shown) if each and not self._likely(each)]
            leads = [(each, self._store_provisionally(each)) for each in others]
        if self.hits[owner] == 1:
            self._explain(reduction, owner)
        for lead, stored in leads:
            self.enter(lead, stored)

    def _owner_without_reducing(self, reduction: Reduction) -> tuple[str | None, bool]:
        """The finding that explains it with no reducing, and whether it is to be reduced all the same."""
        causes, is_alone = self.causes, reduction.single_out()
        reduction.name_pass()
        failure, suspects = reduction.failure, reduction.suspects()
        if not is_alone:
            return None, False
        symptom, is_silent = failure.symptom, failure.fault.kind is not Kind.COMPILE_ERROR

        def fitting(causes: list[Cause]) -> list[Cause]:
            """Only a reduction can show that two diagnostics which are merely alike have one cause."""
            return [each for each in causes if is_silent or each.symptom == symptom]

        if cause := most_particular(fitting(causes.explaining(symptom, suspects)), symptom):
            self.steering.note_failure(cause)
            return causes.met[cause], self._is_audit_due(cause, failure)
        rough = fitting(causes.explaining_roughly(symptom, suspects))
        # A silent bug that was met in a load says little of a store: that may well be another.
        owners = set(map(causes.identifier, rough))
        is_clear = not is_silent or (len(owners) == 1 and owners.isdisjoint(list(causes.met.values())))
        rough = rough if is_clear else [each for each in rough if each.names_a_rewrite]
        if (cause := most_particular(rough, symptom)) and (owner := causes.take_in(cause, reduction)):
            present = next(each for each in suspects if cause.explains_roughly(symptom, each))
            self._learn(cause.as_met_in(present), owner)
            return owner, False
        if (cause := causes.named_by(failure)) and (owner := causes.take_in(cause, reduction)):
            # It was reached in another way, which can be avoided too once it is reduced.
            causes.met.setdefault(Cause(symptom, failure.marks), owner)
            self._unexplained[owner] += 1
            return owner, self._unexplained[owner] in _AUDITS_IF_LOOSE
        return None, False

    def _is_audit_due(self, cause: Cause, failure: KernelFailure) -> bool:
        count = self.hits[self.causes.met[cause]] + 1
        if failure.names_its_cause or failure.symptom == CompileFailure.NO_END:
            return False
        if failure.manner == KernelSymptom.BAD_READ:
            return count in _AUDITS_OF_READS
        return count in (_AUDITS_IF_LOOSE if self.steering.is_loose(cause) else _AUDITS)

    def _look_into(self, reduction: Reduction, provisional: str | None, is_audit: bool) -> str:
        """Returns the ID of its finding."""
        causes, symptom = self.causes, reduction.failure.symptom

        def is_known(present: Traits) -> bool:
            cause = causes.behind(Cause(symptom, present), is_finished=False)
            return cause is not None and not (is_audit and coarse(cause.needs) != coarse(present))

        def known_causes(present: Traits) -> set[str]:
            """Roughly, so that a step from one kind of access to another can show that the kind does not matter."""
            rough = causes.explaining_roughly(symptom, [present])
            return {causes.met[each] for each in rough if each in causes.met}

        self.reductions.add(reduction)
        try:
            # A failure that names a known cause is reduced only to learn what to keep away from.
            is_rough = is_audit and reduction.failure.names_its_cause
            is_reduced = reduction.reduce(known_causes, is_known, is_rough)
        finally:
            self.reductions.discard(reduction)
        failure, reduced = reduction.failure, Cause(reduction.failure.symptom, reduction.traits)
        known = causes.named_by(failure) or causes.behind(reduced, is_finished=True)
        if not (known or is_reduced):
            known = most_particular(causes.explaining_roughly(symptom, [reduced.needs]), symptom)
        if known and not reduction.is_flaky and (owner := causes.take_in(known, reduction)):
            is_new_way = failure.names_its_cause or not coarse(known.needs) <= reduced.needs
            self._learn(reduced if is_new_way else known.as_met_in(reduced.needs), owner)
            return owner
        return self._record(reduction, reduction.conclude(is_reduced), provisional)

    def _record(self, reduction: Reduction, verdict: Verdict, provisional: str | None) -> str:
        check_health(reduction.group)
        identifier, cause = self.causes.name(verdict, reduction.traits)
        subject, conclusion = _as_stored(verdict, cause)
        self.recorder.store(subject, identifier, conclusion, reduction.group.main, provisional)
        self._learn(cause, identifier)
        self.causes.note_masked(identifier, conclusion.masked)
        for other in self.recorder.findings(GENERATED, TARGET):
            is_open = other.status is Status.NEW and other.investigated and other.id != identifier
            if is_open and other.masked >= conclusion.masked and cause.supersedes(Cause.of(other)):
                self.recorder.discard(_SUBJECT, other.id, identifier)
                self.causes.rename(other.id, identifier)
                self.hits.pop(other.id, None)
        return identifier

    def _explain(self, reduction: Reduction, identifier: str) -> None:
        finding = self.corpus.finding(identifier)
        if finding and (stored := self.corpus.reproducer(identifier)).explanation is None:
            runner = reduction.runner.of_source(stored.source)
            if found := explain(runner, finding, stored, share=BRIEF_SHARE):
                self.corpus.set_explanation(identifier, found.with_files(lambda file: Path(file).name))

    def _learn(self, cause: Cause, identifier: str) -> None:
        self.causes.met.setdefault(cause, identifier)
        self.steering.note_failure(cause)

    def _hit(self, identifier: str, provisional: str | None) -> None:
        if provisional:
            self.recorder.discard(_SUBJECT, provisional, identifier)
        with self._lock:
            self.hits[identifier] += 1
            if self.hits[identifier] == 1:
                self.recorder.announce(_SUBJECT, identifier, hits=1)
            else:
                self.recorder.add_hits(_SUBJECT, {identifier: 1})

    def _likely(self, reduction: Reduction) -> Cause | None:
        symptom = reduction.failure.symptom
        return most_particular(self.causes.explaining_roughly(symptom, reduction.suspects()), symptom)

    def _store_provisionally(self, reduction: Reduction, identifier: str | None = None) -> str:
        """As far as it is reduced. If a known bug is likely to be behind it, it raises no alarm."""
        failure, fault = reduction.failure, reduction.failure.fault
        cause = self._likely(reduction) or self.causes.named_by(failure)
        likely = cause and self.causes.identifier(cause)
        with_tree = replace(fault, artifacts={**fault.artifacts, TREE: saved(reduction.best.case)})
        attribution = Attribution(Blame.UNKNOWN if fault.blame is Blame.KERNEL else fault.blame, fault.evidence)
        verdict = Verdict(reduction.best, failure._replace(fault=with_tree), attribution, Recurrence())
        subject, as_seen = _as_stored(verdict, Cause(failure.symptom))
        identifier = identifier or finding_id(GENERATED, subject.source)
        triage = {"status": Status.DUPLICATE, "duplicate_of": likely, "note": f"Probably {likely}."} if likely else {}
        self.recorder.store_provisionally(subject, identifier, as_seen, reduction.group.main, **triage)
        return identifier


def _as_stored(verdict: Verdict, cause: Cause) -> tuple[Subject, Conclusion]:
    (reduced, evaluation, _), failure, (blame, evidence, stage, _, masked), rate, is_reduced, guilty, releases = verdict
    needs = ", ".join(map(label, sorted(coarse(cause.needs))))
    conditions = [f"needs {needs}"] * bool(needs) + rate.remarks() + ["not fully reduced"] * (not is_reduced)
    identity, case = Identity(failure.fault.kind, cause.symptom, blame, cause.needs), case_of(evaluation.arguments)
    conclusion = Conclusion(identity, case, failure.fault, evidence, conditions + releases.remarks, recurrence=rate)
    conclusion = replace(conclusion, stage=stage, guilty_pass=guilty, cann=releases.showing, masked=bool(masked))
    return _SUBJECT._replace(source=target_source(reduced.kernel, evaluation)), conclusion
