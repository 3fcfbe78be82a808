"""Puts each failure of a generated program down to a cause, and keeps the corpus in step."""

import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path

from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED, Finding, Occasion, Reproducer, Status, finding_id
from fuzzer.engine.blame import Ruling
from fuzzer.engine.books import Books
from fuzzer.engine.checkup import examine
from fuzzer.engine.compiler.causes import Cause, Causes, most_particular
from fuzzer.engine.compiler.inquiry import Inquiry, Verdict
from fuzzer.engine.compiler.symptoms import READ_OUTSIDE, WRONG_RESULT, Failure
from fuzzer.engine.lab import Crew
from fuzzer.engine.recurrence import Recurrence
from fuzzer.faults import Blame, Kind
from fuzzer.programs.edits import Specimen
from fuzzer.programs.reducer import Candidate, examined
from fuzzer.programs.slicing import outputs, sliced
from fuzzer.programs.target_file import case_of, target_source
from fuzzer.programs.traits import INCIDENTAL, Traits, traits
from fuzzer.programs.vetting import TARGET

# No program can be reduced to what such a failure needs, so all those of one sort are one finding.
_FLAKY = "in only some compiles"
# Failures that a known cause explains are reduced all the same at these counts, in case another hides among them.
_AUDITS = frozenset(4**power for power in range(1, 12))
_AUDITS_IF_LOOSE = frozenset(2**power for power in range(24))
_AUDITS_OF_READS = frozenset(8**power for power in range(2, 8))


class Casebook:
    def __init__(self, books: Books, folder: Path, soc: str) -> None:
        self.books, self.corpus, self.folder, self.soc = books, books.corpus, folder, soc
        self.hits: Counter[str] = Counter()
        self.inquiries: set[Inquiry] = set()  # In progress.
        stored = self.corpus.findings("file = ? AND backend = ? AND investigated", GENERATED, books.backend)
        self.causes = Causes(each for each in stored if each.status is not Status.FIXED)
        # What ships only names a cause that a run has come upon by itself. It never shapes a program.
        shipped = [each for each, _ in triaged.shipped().values() if each.file == GENERATED]
        self._shipped = {Cause.of(each): each for each in shipped if each.backend == books.backend}
        self._provisional: set[str] = set()
        self._lock = threading.Lock()

    def findings(self) -> list[Finding]:
        return list(filter(None, map(self.corpus.finding, [*self.hits, *self._provisional])))

    def enter(self, crew: Crew, specimen: Specimen, failure: Failure, later_passes: bool) -> None:
        seen, inquiry = examined(specimen), Inquiry(crew, self.folder, failure, later_passes)
        suspects = _suspects(seen, failure)
        cause = most_particular(self.causes, failure.symptom, suspects)
        if (
            cause
            and failure.symptom == WRONG_RESULT
            and failure.buffer in seen.evaluation.expected
            and not inquiry.lone_output(seen)
        ):
            cause = None  # Another output has a part in it, so this one's traits explain nothing.
        owner = self.causes[cause] if cause else self._owner_by_name(inquiry, suspects)
        try:
            if not owner or self._is_audit_due(cause, failure):
                self.inquiries.add(inquiry)
                owner = self._look_into(inquiry, seen, is_audit=bool(owner))
        finally:
            self.inquiries.discard(inquiry)
            if owner:
                self._hit(owner)

    def _owner_by_name(self, inquiry: Inquiry, suspects: list[Traits]) -> str | None:
        if not inquiry.failure.names_its_cause:
            return None
        symptom = inquiry.failure.symptom
        owner = next((each for cause, each in list(self.causes.items()) if cause.symptom == symptom), None)
        return owner or self._owner_of(most_particular(self._shipped, symptom, suspects), inquiry)

    def _is_audit_due(self, cause: Cause | None, failure: Failure) -> bool:
        """With no cause, it is a known assertion that was reached in another way, which can then be avoided too."""
        self.causes.hits[counted := cause or Cause(failure.symptom)] += 1
        count = self.causes.hits[counted]
        if failure.names_its_cause:
            return not cause and count in _AUDITS
        if failure.symptom == READ_OUTSIDE:
            return count in _AUDITS_OF_READS
        return count in (_AUDITS_IF_LOOSE if self.causes.is_loose(counted) else _AUDITS)

    def _look_into(self, inquiry: Inquiry, seen: Candidate, is_audit: bool) -> str:
        """Returns the ID of its finding."""
        symptom = inquiry.failure.symptom
        provisional = None if is_audit else self._store_provisionally(seen, inquiry.failure)

        def known_causes(present: Traits) -> set[Cause]:
            return {cause for cause in list(self.causes) if cause.explains(symptom, present)}

        def is_known(present: Traits) -> bool:
            return Cause(symptom, present) in self.causes or Cause(symptom, present) in self._shipped

        reduced, rate, is_reduced = inquiry.reduce(seen, known_causes, is_known)
        known = self._known_cause(inquiry.failure, reduced.traits, is_strict=is_reduced)
        identifier = self._owner_of(known, inquiry) if rate.returns == rate.reruns else None
        identifier = identifier or self._file(inquiry, inquiry.conclude(reduced, rate, is_reduced), provisional)
        if provisional:
            self.corpus.discard(provisional, identifier)
            self._provisional.discard(provisional)
        return identifier

    def _known_cause(self, failure: Failure, needs: Traits, is_strict: bool) -> Cause | None:
        """The one that would explain it, had that been met first. A finished reduction must fit it closely."""
        cause = most_particular([*self.causes, *self._shipped], failure.symptom, [needs])
        is_close = cause and (
            needs - cause.needs <= INCIDENTAL or failure.symptom == READ_OUTSIDE or failure.names_its_cause
        )
        return cause if is_close or not is_strict else None

    def _file(self, inquiry: Inquiry, verdict: Verdict, provisional: str | None) -> str:
        examine(inquiry.crew)
        failure, cause = verdict.failure, Cause(verdict.failure.symptom, verdict.candidate.traits)
        if verdict.is_flaky:
            cause = Cause(f"{'a failure' if failure.fault.kind is Kind.COMPILE_ERROR else cause.symptom} {_FLAKY}")
        needs = [] if failure.names_its_cause else sorted(cause.needs)
        # Whether such a compile crashes or is refused, and so its blame, is chance too.
        identifier = finding_id(GENERATED, cause.symptom, None if verdict.is_flaky else verdict.ruling.blame, needs)
        face = next((each for each, finding in list(self._shipped.items()) if finding.id == identifier), None)
        if not (owner := None if verdict.is_flaky else self._owner_of(face, inquiry)):
            self.corpus.record(self.books.run, *self._records(identifier, cause, verdict), provisional)
        self.causes[cause] = owner or identifier
        return owner or identifier

    def _owner_of(self, cause: Cause | None, inquiry: Inquiry) -> str | None:
        """One that only ships is taken in, if this toolchain has it. All the faces of a bug lead to one finding."""
        if cause in self.causes or not (cause and (face := self._shipped.get(cause))):
            return self.causes.get(cause) if cause else None
        finding, stored = triaged.shipped()[face.duplicate_of or face.id]
        if finding.id not in self.causes.values():
            if not (fault := inquiry.seen_again(finding, stored)):
                self._shipped.pop(cause, None)
                return None
            self.corpus.record(
                self.books.run, finding, replace(stored, fault=fault, environment=self.books.environment)
            )
        self.causes[cause] = finding.id
        return finding.id

    def _hit(self, identifier: str) -> None:
        books = self.books
        occasion = Occasion(f"run {books.run}", "", books.backend, books.environment)
        self.corpus.add_hits(books.run, {identifier: 1}, occasion)
        with self._lock:
            self.hits[identifier] += 1
            if self.hits[identifier] == 1 and (finding := self.corpus.finding(identifier)):
                books.announce(finding)

    def _store_provisionally(self, seen: Candidate, failure: Failure) -> str:
        verdict = Verdict(seen, failure, Ruling(failure.fault.blame, failure.fault.evidence), Recurrence())
        finding, reproducer = self._records("", Cause(failure.symptom), verdict)
        identifier = finding_id(GENERATED, reproducer.source)
        blame = Blame.UNKNOWN if finding.blame is Blame.KERNEL else finding.blame
        finding = replace(finding, id=identifier, blame=blame, investigated=False, hits=1)
        if likely := most_particular(self._shipped, failure.symptom, _suspects(seen, failure)):
            # So that an interrupt raises no alarm for it.
            finding = replace(finding, status=Status.DUPLICATE, note=f"Probably {self._shipped[likely].id}.")
        self.corpus.record(self.books.run, finding, reproducer)
        self._provisional.add(identifier)
        return identifier

    def _records(self, identifier: str, cause: Cause, verdict: Verdict) -> tuple[Finding, Reproducer]:
        (specimen, evaluation, _), (_, fault), ruling, rate, is_reduced = verdict
        case, needs = case_of(evaluation.arguments), sorted(cause.needs)
        conditions = [f"needs {', '.join(needs)}"] * bool(needs) + rate.remarks()
        conditions += ["not fully reduced"] * (not is_reduced)
        finding = Finding(
            *(identifier, TARGET, GENERATED, fault.kind, ruling.blame, fault.summary, case.elements),
            *(self.books.backend, cause.symptom, needs, ruling.evidence, conditions),
            reruns=rate.reruns,
            returns=rate.returns,
        )
        source = target_source(specimen.program, evaluation)
        return finding, Reproducer(case, fault, Path(GENERATED), source, self.soc, self.books.environment)


def _suspects(seen: Candidate, failure: Failure) -> list[Traits]:
    """The traits behind each output that the failure may belong to."""
    program, name = seen.specimen.program, failure.buffer
    names = outputs(program)
    parts = [sliced(program, [each]) for each in ([name] if name in names else names)]
    using = [part for part in parts if any(each.name == name for each in part.parameters())]
    return [traits(part, seen.evaluation.facts) for part in using or parts]
