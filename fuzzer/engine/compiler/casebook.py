"""Puts each failure of a generated program down to a cause, and keeps the corpus in step.

A cause is a symptom with the traits that a reduced program could not do without.
"""

import random
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED, Finding, Occasion, Reproducer, Status, finding_id
from fuzzer.engine.blame import Ruling
from fuzzer.engine.checkup import examine
from fuzzer.engine.compiler.inquiry import Inquiry, Verdict
from fuzzer.engine.compiler.symptoms import READ_OUTSIDE, WRITE_OUTSIDE, WRONG_RESULT, Failure
from fuzzer.engine.lab import Crew
from fuzzer.engine.ledger import Books
from fuzzer.engine.recurrence import Recurrence
from fuzzer.faults import Blame, Kind
from fuzzer.programs.edits import Specimen
from fuzzer.programs.reducer import Candidate, examined
from fuzzer.programs.slicing import outputs, sliced
from fuzzer.programs.target_file import case_of, target_source
from fuzzer.programs.traits import Traits, traits
from fuzzer.programs.vetting import TARGET

# No program can be reduced to what such a failure needs, so all those with one symptom are one finding.
FLAKY = "only in some compiles"
# In the other programs a known cause is let be, so that its hits go on and a bug that needs more than it can show.
_STEERING_CHANCE = 0.93
_AUDITED_HITS = frozenset(4**power for power in range(2, 12))


class Cause(NamedTuple):
    symptom: str
    needs: Traits

    @classmethod
    def of(cls, finding: Finding) -> "Cause":
        return cls(finding.signature, frozenset(finding.needs))

    def explains(self, symptom: str, present: Traits) -> bool:
        """A wrong address may also go astray without reaching a result."""
        is_faint = self.symptom == WRONG_RESULT and symptom in (READ_OUTSIDE, WRITE_OUTSIDE, Kind.RACE)
        return (symptom == self.symptom or is_faint) and bool(self.needs) and self.needs <= present


class Casebook:
    def __init__(self, books: Books, folder: Path, soc: str) -> None:
        self.books, self.corpus, self.folder, self.soc = books, books.corpus, folder, soc
        self.hits: Counter[str] = Counter()
        self.inquiries = 0  # In progress.
        self._lock = threading.RLock()
        self._sightings: Counter[Cause] = Counter()
        # What ships only names a cause once a run has come upon it. It never shapes a program.
        shipped = [each for each, _ in triaged.shipped().values() if each.file == GENERATED]
        self._shipped = {Cause.of(each): each for each in shipped if books.backend in ("emulator", "npu")}
        stored = self.corpus.findings("file = ? AND backend = ? AND investigated", GENERATED, books.backend)
        self._met = {Cause.of(each): each.id for each in stored if each.status is not Status.FIXED}
        self._provisional: set[str] = set()

    def findings(self) -> list[Finding]:
        return list(filter(None, map(self.corpus.finding, [*self.hits, *self._provisional])))

    def avoided(self, rng: random.Random) -> list[Traits]:
        """A read that reaches no result hides nothing, so no program is kept from one."""
        with self._lock:
            causes = [each for each in self._met if each.symptom != READ_OUTSIDE and each.needs]
        return [each.needs for each in causes if rng.random() < _STEERING_CHANCE]

    def enter(self, crew: Crew, specimen: Specimen, failure: Failure, later_passes: bool) -> None:
        seen = examined(specimen)
        suspects = _suspects(seen, failure)
        with self._lock:
            cause = _best(self._met, failure.symptom, suspects)
            owner = self._met[cause] if cause else self._owner_by_name(failure, suspects)
            self._sightings[key := cause or Cause(failure.symptom, frozenset())] += 1
            if owner:
                self._hit(owner)
                # A known assertion is reduced again now and then, to learn another way to it that can be avoided.
                due = self._sightings[key] * (1 if cause else 8)
                if due not in _AUDITED_HITS or (cause and failure.names_its_cause):
                    return
            self.inquiries += 1
        try:
            self._look_into(crew, seen, failure, later_passes, owner)
        finally:
            self.inquiries -= 1

    def _owner_by_name(self, failure: Failure, suspects: list[Traits]) -> str | None:
        if not failure.names_its_cause:
            return None
        if owner := next((each for cause, each in self._met.items() if cause.symptom == failure.symptom), None):
            return owner
        cause = _best(self._shipped, failure.symptom, suspects)
        return self._adopt(self._shipped[cause]) if cause else None

    def _look_into(self, crew: Crew, seen: Candidate, failure: Failure, later_passes: bool, owner: str | None) -> None:
        symptom, provisional = failure.symptom, None if owner else self._store_provisionally(seen, failure)

        def known_causes(present: Traits) -> set[Cause]:
            return {cause for cause in list(self._met) if cause.explains(symptom, present)}

        def is_known(present: Traits) -> bool:
            return Cause(symptom, present) in self._met or Cause(symptom, present) in self._shipped

        inquiry = Inquiry(crew, self.folder, failure, later_passes)
        reduced, rate, is_reduced = inquiry.reduce(seen, known_causes, is_known)
        cause = Cause(symptom, reduced.traits)
        is_settled = is_known(cause.needs) and self.books.backend != "npu"  # There the card may be to blame instead.
        verdict = None if is_settled else inquiry.conclude(reduced, rate, is_reduced)
        examine(crew)
        with self._lock:
            identifier = (
                self._file(verdict, provisional)
                if verdict
                else self._met.get(cause) or self._adopt(self._shipped[cause])
            )
            if provisional:
                self.corpus.discard(provisional, identifier)
                self._provisional.discard(provisional)
            if identifier != owner:
                self._hit(identifier)

    def _file(self, verdict: Verdict, provisional: str | None) -> str:
        failure, blame = verdict.failure, verdict.ruling.blame
        cause = Cause(failure.symptom, verdict.candidate.traits)
        if verdict.is_flaky:
            cause = Cause(
                f"{'a failed compile' if failure.fault.kind is Kind.COMPILE_ERROR else cause.symptom}, {FLAKY}",
                frozenset(),
            )
        elif not verdict.is_reduced and (known := _best(self._met, cause.symptom, [cause.needs])):
            return self._met[known]
        identifier = finding_id(GENERATED, cause.symptom, blame, [] if failure.names_its_cause else sorted(cause.needs))
        shipped = triaged.shipped().get(identifier)
        if shipped and shipped[0].duplicate_of:
            identifier = self._adopt(shipped[0])
        else:
            self.corpus.record(self.books.run, *self._records(identifier, cause, verdict), provisional)
        self._met[cause] = identifier
        return identifier

    def _adopt(self, shipped: Finding) -> str:
        """Takes it in, or the finding of which it is another face."""
        finding, reproducer = triaged.shipped()[shipped.duplicate_of or shipped.id]
        self.corpus.record(self.books.run, finding, reproducer)
        self._met[Cause.of(shipped)] = finding.id
        return finding.id

    def _hit(self, identifier: str) -> None:
        books = self.books
        self.corpus.add_hits(
            books.run, {identifier: 1}, Occasion(f"run {books.run}", "", books.backend, books.environment)
        )
        self.hits[identifier] += 1
        if self.hits[identifier] == 1 and (finding := self.corpus.finding(identifier)):
            books.announce(finding)

    def _store_provisionally(self, seen: Candidate, failure: Failure) -> str:
        verdict = Verdict(seen, failure, Ruling(failure.fault.blame, failure.fault.evidence), Recurrence())
        finding, reproducer = self._records("", Cause(failure.symptom, frozenset()), verdict)
        identifier = finding_id(GENERATED, reproducer.source)
        blame = Blame.UNKNOWN if finding.blame is Blame.KERNEL else finding.blame
        finding = replace(finding, id=identifier, blame=blame, investigated=False, hits=1)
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


def _best(causes: Iterable[Cause], symptom: str, suspects: list[Traits]) -> Cause | None:
    """The most particular of those that explain it."""
    fitting = [cause for cause in causes if any(cause.explains(symptom, each) for each in suspects)]
    return max(
        fitting, key=lambda cause: (cause.symptom == symptom, len(cause.needs), sorted(cause.needs)), default=None
    )
