"""Stores a target's failures, has them investigated, and keeps the corpus in step with what they turn out to be."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import decode_source

from fuzzer.cases.edits import Outline
from fuzzer.cases.encoding import fingerprint
from fuzzer.corpus.records import Finding, Reproducer, Status, finding_id
from fuzzer.engine import traits
from fuzzer.engine.attribution import Attribution, Entry
from fuzzer.engine.books import Books
from fuzzer.engine.checkup import examine
from fuzzer.engine.investigation import Conclusion, Identity, Investigation
from fuzzer.engine.lab import Lab
from fuzzer.engine.messages import Bucket, Sighting, Symptom, TurnReport
from fuzzer.engine.probe import is_timeout
from fuzzer.engine.recurrence import see_again
from fuzzer.faults import Blame, Fault, Kind
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot

# Failures that a known finding explains are still looked into, for a second bug among them, but only for this long.
_AUDIT_SECONDS = 6  # Shared among the run's targets, as a rule.
_AUDIT_SHARE = 0.2  # And this share of a target's time of search.
# Their blame can differ from case to case under one symptom.
_AUDITED_KINDS = (*traits.VALUE_KINDS, Kind.OUT_OF_BOUNDS, Kind.UNINITIALIZED, Kind.RACE)


class Ledger:
    def __init__(self, books: Books, file: TargetFile, snapshot: Snapshot, target: str, outline: Outline) -> None:
        self.books, self.corpus, self.file, self.target, self.outline = books, books.corpus, file, target, outline
        self._snapshot = snapshot
        self.source = decode_source(file.path.read_bytes())
        self.hits: Counter[Bucket] = Counter()
        self.transparent: frozenset[Symptom] = frozenset()  # These shadow no other fault of their case.
        self._known = Attribution(outline)
        self._set_aside: set[Symptom] = set()  # Consequences of another finding.
        self._provisional: dict[str, Sighting] = {}  # Stored under these IDs, and not yet investigated.
        self._audit_seconds = 0.0

    @property
    def count(self) -> int:
        return len(self._known.entries)

    @property
    def is_investigating(self) -> bool:
        return bool(self._provisional)

    @property
    def has_work_left(self) -> bool:
        """Whether an investigation was cut short, and the file is still the one that it began with."""
        return self.is_investigating and not self._snapshot.is_stale

    @property
    def has_timed_out(self) -> bool:
        return any(is_timeout(entry.conclusion.fault) for entry in self._known.entries.values())

    def findings(self) -> list[Finding]:
        identifiers = [*(entry.id for entry in self._known.entries.values()), *self._provisional]
        return [finding for finding in map(self.corpus.finding, identifiers) if finding]

    def resume(self, lab: Lab) -> list[Sighting]:
        """Replays what is known of the target, so that a rare bug is reported by every run and not by a lucky one."""
        sightings = []
        for finding, stored in self.corpus.known(self.file.label, self.target):
            is_shipped = not stored.source
            is_current = finding.backend == self.books.backend and (is_shipped or stored.source == self.source)
            is_expected = is_current and finding.status is not Status.FIXED
            if not (seen := see_again(lab, finding, stored, is_expected)):
                continue
            examine(lab.crew)
            fault, outcome = seen
            bucket = traits.bucket_of(fault, stored.case, self.outline, outcome.tiles)
            sightings.append(Sighting(bucket, fault, stored.case))
            if finding.investigated and is_current:
                self._take_over(finding, stored, bucket)
            elif fault in outcome.faults:
                if not finding.investigated:
                    self._provisional[finding.id] = sightings[-1]
                self._settle(lab, [(sightings[-1], None if finding.investigated else finding.id)], Counter([bucket]), 0)
        self._update_transparency()
        return sightings

    def finish_interrupted(self, lab: Lab) -> None:
        """The investigations of a crew that was lost."""
        pending = [(sighting, identifier) for identifier, sighting in self._provisional.items()]
        self._settle(lab, pending, Counter(sighting.bucket for sighting, _ in pending), 0)

    def _take_over(self, finding: Finding, stored: Reproducer, bucket: Bucket) -> None:
        """Nothing has changed since it was investigated, so what was concluded then holds."""
        identity = Identity(finding.kind, finding.signature, finding.blame, frozenset(finding.needs))
        if identity not in self._known.entries:
            self._known.add(finding.id, Conclusion(identity, stored.case, stored.fault)).symptoms.add(bucket.symptom)
            self.corpus.record(self.books.run, finding, stored)
            self._announce(finding.id, hits=1)

    def enter(self, lab: Lab, report: TurnReport, search_seconds: float) -> None:
        self.hits += report.hits
        # Stored before anything else is run: whatever happens from here on, no failure is lost.
        sightings = [(each, self._store_provisionally(lab, each)) for each in report.sightings]
        self._settle(lab, sightings, report.hits, search_seconds)

    def _settle(
        self, lab: Lab, sightings: Sequence[tuple[Sighting, str | None]], hits: Counter[Bucket], search_seconds: float
    ) -> None:
        """Each sighting comes with its provisional ID. Advice is last, since it is often a faint showing of another."""
        try:
            for sighting, provisional in sorted(sightings, key=lambda each: each[0].fault.kind is Kind.IMPRECISE):
                self._look_into(lab, sighting, provisional, search_seconds)
        finally:
            self.books.add_hits(self._known.hits_by_finding(hits), self.source)
        self._update_transparency()

    def _look_into(self, lab: Lab, sighting: Sighting, provisional: str | None, search_seconds: float) -> None:
        bucket, fault, case = sighting
        owner = self._known.owner(bucket)
        if bucket.symptom not in self._set_aside and (not owner or self._is_audit_due(owner, fault, search_seconds)):
            started = time.monotonic()
            investigation = Investigation(lab, self.outline, case, fault, shadowed_too=bool(self.transparent))
            conclusion = investigation.conclude(self._known.is_known)
            if owner:
                self._audit_seconds += time.monotonic() - started
            examine(lab.crew)
            # Its workers may have run two versions. The failure stays stored, as first seen.
            if self._snapshot.is_stale:
                return
            self._file(lab, bucket, conclusion, provisional)
        if provisional:
            owner = self._known.owner(bucket)
            self.corpus.discard(provisional, owner.id if owner else None)
            self._provisional.pop(provisional, None)

    def _is_audit_due(self, owner: Entry, fault: Fault, search_seconds: float) -> bool:
        # A kernel with one wrong result is the likeliest to hide another, however many targets the run has.
        is_suspect = (owner.identity.kind, owner.identity.blame) == (Kind.MISMATCH, Blame.KERNEL)
        allowed = _AUDIT_SECONDS / (1 if is_suspect else self.books.targets) + _AUDIT_SHARE * search_seconds
        return self._audit_seconds < allowed and fault.kind in _AUDITED_KINDS and not fault.fatal

    def _file(self, lab: Lab, bucket: Bucket, conclusion: Conclusion, provisional: str | None) -> None:
        identity = conclusion.identity
        if conclusion.is_shadowed and identity.blame is not Blame.KERNEL:
            self._set_aside.add(bucket.symptom)
            return
        known = self._known.entries.get(identity) or self._known.fuller(conclusion)
        parts = (self.file.label, self.target, *identity[:3], sorted(identity.needs))
        entry = known or self._known.add(finding_id(*parts), conclusion)
        if conclusion.is_complete and entry.identity == identity:
            finding = self._finding(lab, entry.id, conclusion)
            self.corpus.record(self.books.run, finding, self._reproducer(lab, conclusion), provisional)
        self._known.assign(bucket, entry, conclusion.symptoms)
        if not known:
            self._announce(entry.id, hits=0)  # They are counted once all of its turn's failures are settled.
        self._absorb_faint_findings()

    def _announce(self, identifier: str, hits: int) -> None:
        """With the status that being hit gives it."""
        self.books.add_hits({identifier: hits}, self.source)
        if finding := self.corpus.finding(identifier):
            self.books.announce(finding)

    def _absorb_faint_findings(self) -> None:
        for entry in list(self._known.entries.values()):
            fuller, finding = self._known.fuller(entry.conclusion), self.corpus.finding(entry.id)
            if fuller and finding and finding.status is Status.NEW:
                self._known.absorb(entry, fuller)
                self.books.add_hits({fuller.id: finding.hits}, self.source)
                self.corpus.discard(entry.id, fuller.id)

    def _update_transparency(self) -> None:
        """A finding that the kernel's author cannot or will not mend must not hide those that they can."""
        waived = {finding.id for finding in self.findings() if finding.status is Status.WONTFIX}
        entries = self._known.entries.values()
        lasting = [each for each in entries if each.identity.blame is Blame.COMPILER or each.id in waived]
        self.transparent = frozenset(symptom for entry in lasting for symptom in entry.symptoms)

    def _store_provisionally(self, lab: Lab, sighting: Sighting) -> str | None:
        """Returns its ID, unless it is accounted for."""
        bucket, fault, case = sighting
        is_waiting = any(bucket == each.bucket for each in self._provisional.values())
        if is_waiting or self._known.owner(bucket) or bucket.symptom in self._set_aside:
            return None
        identifier = finding_id(self.file.label, self.target, *bucket.symptom, fingerprint(case).hex())
        as_seen = Conclusion(Identity(*bucket.symptom, fault.blame, frozenset()), case, fault, fault.evidence)
        finding = replace(self._finding(lab, identifier, as_seen), investigated=False, hits=1)
        self.corpus.record(self.books.run, finding, self._reproducer(lab, as_seen))
        self._provisional[identifier] = sighting
        return identifier

    def _finding(self, lab: Lab, identifier: str, conclusion: Conclusion) -> Finding:
        kind, signature, blame, needs = conclusion.identity
        return Finding(
            identifier,
            self.target,
            self.file.label,
            kind,
            blame,
            conclusion.fault.summary,
            conclusion.case.elements,
            lab.crew.main.settings.name,
            signature,
            sorted(needs),
            conclusion.evidence,
            conclusion.conditions,
            reruns=conclusion.recurrence.reruns,
            returns=conclusion.recurrence.returns,
        )

    def _reproducer(self, lab: Lab, conclusion: Conclusion) -> Reproducer:
        soc, environment = lab.crew.main.settings.soc, self.books.environment | lab.crew.main.environment()
        case, fault = conclusion.case, conclusion.fault
        return Reproducer(case, fault, self.file.path, self.source, soc, environment, conclusion.survey)
