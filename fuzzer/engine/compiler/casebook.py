"""Puts each failure of a generated program down to a cause, and keeps the corpus in step."""

import threading
from collections import Counter
from dataclasses import replace

from fuzzer.corpus.records import GENERATED, Finding, Status
from fuzzer.engine.books import Books
from fuzzer.engine.checkup import examine
from fuzzer.engine.compiler import filing
from fuzzer.engine.compiler.catalogue import Catalogue
from fuzzer.engine.compiler.causes import Cause, most_particular
from fuzzer.engine.compiler.desk import Overdue
from fuzzer.engine.compiler.inquiry import Inquiry, Verdict
from fuzzer.engine.compiler.steering import Steering
from fuzzer.engine.compiler.symptoms import NO_END, READ_OUTSIDE, Failure
from fuzzer.engine.supervisor import Stopped
from fuzzer.faults import Kind
from fuzzer.programs.traits import Traits, coarse

# Failures that a known cause explains are reduced all the same at these counts, in case another hides among them.
_AUDITS = frozenset(4**power for power in range(1, 12))
_AUDITS_IF_LOOSE = frozenset(2**power for power in range(1, 24))
_AUDITS_OF_READS = frozenset(8**power for power in range(2, 8))


class Casebook:
    def __init__(self, books: Books, soc: str) -> None:
        self.books, self.corpus, self.soc = books, books.corpus, soc
        self.catalogue = Catalogue(books)
        self.steering = Steering(self.catalogue.met)
        self.hits: Counter[str] = Counter()
        self.inquiries: set[Inquiry] = set()  # Those that are reducing.
        self._unexplained: Counter[str] = Counter()  # Of each finding: the hits that its name alone explained.
        self._provisional: set[str] = set()
        self._lock = threading.Lock()

    def findings(self) -> list[Finding]:
        return list(filter(None, map(self.corpus.finding, [*self.hits, *self._provisional])))

    def unfinished(self) -> list[Finding]:
        """Those that earlier runs stored and did not reduce."""
        stored = self.corpus.findings("file = ? AND backend = ? AND NOT investigated", GENERATED, self.books.backend)
        return [each for each in stored if each.status is not Status.FIXED]

    def enter(self, inquiry: Inquiry, provisional: str | None = None) -> None:
        """And then what its reduction came upon. `provisional` is the ID under which it is already stored."""
        owner = None
        try:
            owner, is_audit_due = self._owner_at_sight(inquiry)
            if not owner:
                provisional = provisional or self._store_provisionally(inquiry)
            if not owner or is_audit_due:
                owner = self._look_into(inquiry, provisional, is_audit=bool(owner))
        except (Stopped, Overdue):
            if not owner:
                self._store_provisionally(inquiry, provisional)
            raise
        finally:
            if owner:
                self._hit(owner, provisional)
            leads = [(each, self._store_provisionally(each)) for each in inquiry.leads() if not self._likely(each)]
        for lead, stored in leads:
            self.enter(lead, stored)

    def _owner_at_sight(self, inquiry: Inquiry) -> tuple[str | None, bool]:
        """The finding that explains it with no reducing, and whether it is to be reduced all the same."""
        catalogue, is_alone = self.catalogue, inquiry.single_out()
        failure, suspects = inquiry.failure, inquiry.suspects()
        if not is_alone:
            return None, False
        symptom, is_silent = failure.symptom, failure.fault.kind is not Kind.COMPILE_ERROR

        def fitting(causes: list[Cause]) -> list[Cause]:
            """Only a reduction can show that two diagnostics which are merely alike have one cause."""
            return [each for each in causes if is_silent or each.symptom == symptom]

        if cause := most_particular(fitting(catalogue.explaining(symptom, suspects)), symptom):
            self.steering.note_failure(cause)
            return catalogue.met[cause], self._is_audit_due(cause, failure)
        rough = fitting(catalogue.explaining_roughly(symptom, suspects))
        # A silent bug that was met in a load says little of a store: that may well be another.
        owners = set(map(catalogue.identifier, rough))
        is_clear = not is_silent or (len(owners) == 1 and owners.isdisjoint(list(catalogue.met.values())))
        if is_clear and (cause := most_particular(rough, symptom)) and (owner := catalogue.take_in(cause, inquiry)):
            present = next(each for each in suspects if cause.explains_roughly(symptom, each))
            self._learn(cause.as_met_in(present), owner)
            return owner, False
        if (cause := catalogue.named_by(failure)) and (owner := catalogue.take_in(cause, inquiry)):
            # It was reached in another way, which can be avoided too once it is reduced.
            catalogue.met.setdefault(Cause(symptom, failure.marks), owner)
            self._unexplained[owner] += 1
            return owner, self._unexplained[owner] in _AUDITS_IF_LOOSE
        return None, False

    def _is_audit_due(self, cause: Cause, failure: Failure) -> bool:
        count = self.hits[self.catalogue.met[cause]] + 1
        if failure.names_its_cause or failure.symptom == NO_END:
            return False
        if failure.symptom == READ_OUTSIDE:
            return count in _AUDITS_OF_READS
        return count in (_AUDITS_IF_LOOSE if self.steering.is_loose(cause) else _AUDITS)

    def _look_into(self, inquiry: Inquiry, provisional: str | None, is_audit: bool) -> str:
        """Returns the ID of its finding."""
        catalogue, symptom = self.catalogue, inquiry.failure.symptom

        def is_known(present: Traits) -> bool:
            cause = catalogue.behind(Cause(symptom, present), is_finished=False)
            return cause is not None and not (is_audit and coarse(cause.needs) != coarse(present))

        def known_causes(present: Traits) -> set[str]:
            """Roughly, so that a step from one kind of access to another can show that the kind does not matter."""
            rough = catalogue.explaining_roughly(symptom, [present])
            return {catalogue.met[each] for each in rough if each in catalogue.met}

        self.inquiries.add(inquiry)
        try:
            is_reduced = inquiry.reduce(known_causes, is_known)
        finally:
            self.inquiries.discard(inquiry)
        failure, reduced = inquiry.failure, Cause(inquiry.failure.symptom, inquiry.traits)
        known = catalogue.named_by(failure) or catalogue.behind(reduced, is_finished=True)
        if not (known or is_reduced):
            known = most_particular(catalogue.explaining_roughly(symptom, [reduced.needs]), symptom)
        if known and not inquiry.is_flaky and (owner := catalogue.take_in(known, inquiry)):
            self._learn(reduced if failure.names_its_cause else known.as_met_in(reduced.needs), owner)
            return owner
        return self._file(inquiry, inquiry.conclude(is_reduced), provisional)

    def _file(self, inquiry: Inquiry, verdict: Verdict, provisional: str | None) -> str:
        examine(inquiry.crew)
        identifier, cause = self.catalogue.name(verdict)
        records = filing.records(self.books, self.soc, identifier, cause, verdict)
        self.corpus.record(self.books.run, *records, provisional)
        self._learn(cause, identifier)
        for other in self.findings():
            is_open = other.status is Status.NEW and other.investigated and other.id != identifier
            if is_open and cause.supersedes(Cause.of(other)):
                self.corpus.discard(other.id, identifier)
                self.catalogue.rename(other.id, identifier)
                self.hits.pop(other.id, None)
        return identifier

    def _learn(self, cause: Cause, identifier: str) -> None:
        self.catalogue.met.setdefault(cause, identifier)
        self.steering.note_failure(cause)

    def _hit(self, identifier: str, provisional: str | None) -> None:
        books = self.books
        if provisional:
            self.corpus.discard(provisional, identifier)
            self._provisional.discard(provisional)
        books.add_hits({identifier: 1})
        with self._lock:
            self.hits[identifier] += 1
            if self.hits[identifier] == 1 and (finding := self.corpus.finding(identifier)):
                books.announce(finding)

    def _likely(self, inquiry: Inquiry) -> Cause | None:
        symptom = inquiry.failure.symptom
        return most_particular(self.catalogue.explaining_roughly(symptom, inquiry.suspects()), symptom)

    def _store_provisionally(self, inquiry: Inquiry, identifier: str | None = None) -> str:
        """As far as it is reduced."""
        catalogue, failure = self.catalogue, inquiry.failure
        likely = self._likely(inquiry) or catalogue.named_by(failure)
        finding, reproducer = filing.provisional_records(
            self.books, self.soc, inquiry.best, failure, likely and catalogue.identifier(likely)
        )
        finding = replace(finding, id=identifier or finding.id)
        self.corpus.record(self.books.run, finding, reproducer)
        self._provisional.add(finding.id)
        return finding.id
