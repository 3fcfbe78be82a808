"""Decides which finding each of a target's failures belongs to, and keeps the corpus in step."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import decode_source

from fuzzer.cases.edits import Outline
from fuzzer.cases.encoding import fingerprint
from fuzzer.corpus.records import Finding, Occasion, Reproducer, Status, finding_id, source_hash
from fuzzer.corpus.store import Corpus
from fuzzer.engine import traits
from fuzzer.engine.checkup import examine
from fuzzer.engine.investigation import Conclusion, Identity, Investigation
from fuzzer.engine.lab import Lab
from fuzzer.engine.messages import Bucket, Sighting, Symptom, TurnReport
from fuzzer.engine.probe import is_timeout
from fuzzer.engine.recurrence import see_again
from fuzzer.faults import Blame, Kind
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot

# Failures that a known finding explains are still looked into, for a second bug among them, but only for this long.
_AUDIT_SECONDS = 6  # Shared among the run's targets, as a rule.
_AUDIT_SHARE = 0.2  # And this share of a target's time of search.
# Their blame can differ from case to case under one symptom.
_AUDITED_KINDS = (*traits.VALUE_KINDS, Kind.OUT_OF_BOUNDS, Kind.UNINITIALIZED, Kind.RACE)


@dataclass(frozen=True)
class Books:
    """What all the ledgers of a run share."""

    corpus: Corpus
    run: int
    backend: str
    targets: int
    environment: dict[str, str]
    announce: Callable[[Finding], None]
    note: Callable[[str], None]


@dataclass
class _Entry:
    id: str
    conclusion: Conclusion
    symptoms: set[Symptom]

    @property
    def identity(self) -> Identity:
        return self.conclusion.identity


class Ledger:
    def __init__(self, books: Books, file: TargetFile, snapshot: Snapshot, target: str, outline: Outline) -> None:
        self.books, self.corpus, self.file, self.target, self.outline = books, books.corpus, file, target, outline
        self._snapshot = snapshot
        self.source = decode_source(file.path.read_bytes())
        self.hits: Counter[Bucket] = Counter()
        self.transparent: frozenset[Symptom] = frozenset()
        self._entries: dict[Identity, _Entry] = {}
        self._audited: dict[Bucket, _Entry] = {}
        self._set_aside: set[Symptom] = set()  # Consequences of another finding.
        self._provisional: dict[str, Sighting] = {}
        self._audit_seconds = 0.0

    @property
    def count(self) -> int:
        return len(self._entries)

    @property
    def is_investigating(self) -> bool:
        return bool(self._provisional)

    @property
    def has_work_left(self) -> bool:
        """Whether an investigation was cut short, and the file is still the one that it began with."""
        return self.is_investigating and not self._snapshot.is_stale

    @property
    def has_timed_out(self) -> bool:
        return any(is_timeout(entry.conclusion.fault) for entry in self._entries.values())

    def findings(self) -> list[Finding]:
        identifiers = [*(entry.id for entry in list(self._entries.values())), *self._provisional]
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
        if identity in self._entries:
            return
        self._entries[identity] = _Entry(finding.id, Conclusion(identity, stored.case, stored.fault), {bucket.symptom})
        self.corpus.record(self.books.run, finding, stored)
        self._add_hits({finding.id: 1})
        self.books.announce(self.corpus.finding(finding.id) or finding)

    def enter(self, lab: Lab, report: TurnReport, search_seconds: float) -> None:
        self.hits += report.hits
        # Stored before anything else is run: whatever happens from here on, no failure is lost.
        stored = [
            None if self._owner(each.bucket) else self._store_provisionally(lab, each) for each in report.sightings
        ]
        # Advice comes last, since it is often a faint showing of a failure beside it.
        for is_advice in (False, True):
            sightings = [
                each for each in zip(report.sightings, stored, strict=True) if _is_advice(each[0].bucket) is is_advice
            ]
            hits = Counter({bucket: count for bucket, count in report.hits.items() if _is_advice(bucket) is is_advice})
            if sightings or hits or not is_advice:
                self._settle(lab, sightings, hits, search_seconds)

    def _settle(
        self, lab: Lab, sightings: Sequence[tuple[Sighting, str | None]], hits: Counter[Bucket], search_seconds: float
    ) -> None:
        announced = set(self._entries)
        try:
            for sighting, provisional in sightings:
                self._look_into(lab, sighting, provisional, search_seconds)
        finally:
            self._add_hits(self._hits_by_finding(hits))
            for identity in self._entries.keys() - announced:
                if finding := self.corpus.finding(self._entries[identity].id):
                    self.books.announce(finding)
        self._update_transparency()

    def _look_into(self, lab: Lab, sighting: Sighting, provisional: str | None, search_seconds: float) -> None:
        bucket, fault, case = sighting
        owner = self._owner(bucket)
        is_audit = owner is not None
        # A kernel with one wrong result is the likeliest to hide another, however many targets the run has.
        is_suspect = owner and (owner.identity.kind, owner.identity.blame) == (Kind.MISMATCH, Blame.KERNEL)
        floor = _AUDIT_SECONDS / (1 if is_suspect else self.books.targets)
        has_time = self._audit_seconds < floor + _AUDIT_SHARE * search_seconds
        is_due = not is_audit or (has_time and fault.kind in _AUDITED_KINDS and not fault.fatal)
        if is_due and bucket.symptom not in self._set_aside:
            started = time.monotonic()
            investigation = Investigation(lab, self.outline, case, fault, shadowed_too=bool(self.transparent))
            conclusion = investigation.conclude(self._is_known)
            self._audit_seconds += is_audit * (time.monotonic() - started)
            examine(lab.crew)
            # Its workers may have run two versions. The failure stays stored, as first seen.
            if self._snapshot.is_stale:
                return
            self._file(lab, bucket, conclusion, provisional)
        if provisional:
            owner = self._owner(bucket)
            self.corpus.discard(provisional, owner.id if owner else None)
            self._provisional.pop(provisional, None)

    def _file(self, lab: Lab, bucket: Bucket, conclusion: Conclusion, provisional: str | None) -> None:
        identity = conclusion.identity
        entry = self._entries.get(identity) or self._fuller(conclusion)
        if conclusion.is_shadowed and identity.blame is not Blame.KERNEL:
            self._set_aside.add(bucket.symptom)
            return
        if entry is None:
            parts = (self.file.label, self.target, *identity[:3], sorted(identity.needs))
            entry = self._entries[identity] = _Entry(finding_id(*parts), conclusion, set())
        if conclusion.is_complete and entry.identity == identity:
            finding = self._finding(lab, entry.id, conclusion)
            self.corpus.record(self.books.run, finding, self._reproducer(lab, conclusion), provisional)
        entry.symptoms |= conclusion.symptoms
        self._audited[bucket] = entry
        self._absorb_faint_findings()

    def _add_hits(self, hits: dict[str, int]) -> None:
        books = self.books
        if hits:
            occasion = Occasion(f"run {books.run}", source_hash(self.source), books.backend, books.environment)
            self.corpus.add_hits(books.run, hits, occasion)

    def _is_known(self, identity: Identity) -> bool:
        return any(known == identity or _only_blame_differs(identity, known) for known in self._entries)

    def _fuller(self, conclusion: Conclusion) -> _Entry | None:
        """The finding of which this is a faint showing: one with a blame, or the mismatch behind this advice."""
        faint = conclusion.identity
        present = traits.traits_of(conclusion.case, self.outline) | {traits.LONG}
        for known, entry in self._entries.items():
            is_graver = (faint.kind, known.kind, known.signature) == (Kind.IMPRECISE, Kind.MISMATCH, faint.signature)
            is_graver &= faint.blame in (known.blame, Blame.UNKNOWN) and known.needs <= present
            if is_graver or _only_blame_differs(faint, known):
                return entry
        return None

    def _absorb_faint_findings(self) -> None:
        for entry in list(self._entries.values()):
            fuller, finding = self._fuller(entry.conclusion), self.corpus.finding(entry.id)
            if fuller and finding and finding.status is Status.NEW:
                fuller.symptoms |= entry.symptoms
                self._audited = {bucket: fuller if old is entry else old for bucket, old in self._audited.items()}
                del self._entries[entry.identity]
                self._add_hits({fuller.id: finding.hits})
                self.corpus.discard(entry.id, fuller.id)

    def _owner(self, bucket: Bucket) -> _Entry | None:
        """The finding that explains these failures: one with their symptom, all of whose needs they meet."""
        entries = [entry for entry in self._entries.values() if bucket.symptom in entry.symptoms]
        fitting = [entry for entry in entries if entry.identity.needs <= bucket.traits]
        return self._audited.get(bucket) or min(fitting, key=lambda entry: len(entry.identity.needs), default=None)

    def _hits_by_finding(self, hits: Counter[Bucket]) -> dict[str, int]:
        """Symptoms of one kind that one bug shows together count once."""
        counts: dict[str, Counter[Symptom]] = defaultdict(Counter)
        for bucket, count in hits.items():
            if owner := self._owner(bucket):
                counts[owner.id][bucket.symptom] += count
        return {identifier: max(by_symptom.values()) for identifier, by_symptom in counts.items()}

    def _update_transparency(self) -> None:
        """A finding that the kernel's author cannot or will not mend must not hide those that they can."""
        waived = {finding.id for finding in self.findings() if finding.status is Status.WONTFIX}
        lasting = [
            each for each in self._entries.values() if each.identity.blame is Blame.COMPILER or each.id in waived
        ]
        self.transparent = frozenset(symptom for entry in lasting for symptom in entry.symptoms)

    def _store_provisionally(self, lab: Lab, sighting: Sighting) -> str | None:
        bucket, fault, case = sighting
        if bucket.symptom in self._set_aside or any(bucket == each.bucket for each in self._provisional.values()):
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


def _is_advice(bucket: Bucket) -> bool:
    return bucket.symptom.kind is Kind.IMPRECISE


def _only_blame_differs(unblamed: Identity, blamed: Identity) -> bool:
    return blamed.blame is not Blame.UNKNOWN and unblamed == blamed._replace(blame=Blame.UNKNOWN)
