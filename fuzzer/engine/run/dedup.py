"""Decides which finding each failure of a target belongs to, and has the others investigated."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import decode_source

from fuzzer.cases.edits import Outline
from fuzzer.cases.encoding import fingerprint
from fuzzer.corpus.records import Finding, Reproducer, Status, finding_id
from fuzzer.engine.common import traits
from fuzzer.engine.common.messages import BatchReport, Bucket, Failure, Symptom
from fuzzer.engine.investigation.investigate import Conclusion, Identity, Investigation
from fuzzer.engine.investigation.reproduce import is_timeout, see_again
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import check_health
from fuzzer.engine.run.recorder import Recorder
from fuzzer.faults import Blame, Fault, Kind
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot

# Failures that a known finding explains are still looked into, for a second bug among them, but only for this long.
_AUDIT_SECONDS = 6  # Shared among the run's targets, as a rule.
_AUDIT_SHARE = 0.2  # And this share of a target's time of search.
# Their blame can differ from case to case under one symptom.
_AUDITED_KINDS = (*traits.VALUE_KINDS, Kind.OUT_OF_BOUNDS, Kind.UNINITIALIZED, Kind.RACE)


@dataclass(eq=False)
class Entry:
    id: str
    conclusion: Conclusion
    symptoms: set[Symptom]

    @property
    def identity(self) -> Identity:
        return self.conclusion.identity


class KnownBugs:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self.entries: dict[Identity, Entry] = {}
        self._investigated: dict[Bucket, Entry] = {}

    def add(self, identifier: str, conclusion: Conclusion) -> Entry:
        entry = self.entries[conclusion.identity] = Entry(identifier, conclusion, set())
        return entry

    def assign(self, bucket: Bucket, entry: Entry, symptoms: frozenset[Symptom]) -> None:
        """An investigation has shown that this bucket's failures, and these symptoms, are the entry's."""
        entry.symptoms |= symptoms
        self._investigated[bucket] = entry

    def absorb(self, faint: Entry, fuller: Entry) -> None:
        fuller.symptoms |= faint.symptoms
        self._investigated = {bucket: fuller if old is faint else old for bucket, old in self._investigated.items()}
        del self.entries[faint.identity]

    def is_known(self, identity: Identity) -> bool:
        return any(known == identity or _only_blame_differs(identity, known) for known in self.entries)

    def owner(self, bucket: Bucket) -> Entry | None:
        """The finding that explains these failures: one with their symptom, all of whose needs they meet."""
        alike = [entry for entry in self.entries.values() if bucket.symptom in entry.symptoms]
        fitting = [entry for entry in alike if entry.identity.needs <= bucket.traits]
        return self._investigated.get(bucket) or min(fitting, key=lambda entry: len(entry.identity.needs), default=None)

    def fuller(self, conclusion: Conclusion) -> Entry | None:
        """The finding of which this is a faint showing: one with a blame, or the mismatch behind this advice."""
        faint = conclusion.identity
        present = traits.traits_of(conclusion.case, self._outline) | {traits.LONG}
        for known, entry in self.entries.items():
            is_graver = (faint.kind, known.kind, known.signature) == (Kind.IMPRECISE, Kind.MISMATCH, faint.signature)
            is_graver &= faint.blame in (known.blame, Blame.UNKNOWN) and known.needs <= present
            if is_graver or _only_blame_differs(faint, known):
                return entry
        return None

    def hits_by_finding(self, hits: Counter[Bucket]) -> Counter[str]:
        """Symptoms of one kind that one bug shows together count once."""
        counts: dict[tuple[str, Kind], Counter[Symptom]] = defaultdict(Counter)
        for bucket, count in hits.items():
            if owner := self.owner(bucket):
                counts[owner.id, bucket.symptom.kind][bucket.symptom] += count
        totals: Counter[str] = Counter()
        for (identifier, _), by_symptom in counts.items():
            totals[identifier] += max(by_symptom.values())
        return totals


def _only_blame_differs(unblamed: Identity, blamed: Identity) -> bool:
    return blamed.blame is not Blame.UNKNOWN and unblamed == blamed._replace(blame=Blame.UNKNOWN)


class Deduplicator:
    def __init__(self, recorder: Recorder, file: TargetFile, snapshot: Snapshot, target: str, outline: Outline) -> None:
        self.recorder, self.corpus, self.file, self.target, self.outline = (
            recorder,
            recorder.corpus,
            file,
            target,
            outline,
        )
        self._snapshot = snapshot
        self.source = decode_source(file.path.read_bytes())
        self.hits: Counter[Bucket] = Counter()
        self.transparent: frozenset[Symptom] = frozenset()  # These shadow no other fault of their case.
        self._known = KnownBugs(outline)
        self._set_aside: set[Symptom] = set()  # Consequences of another finding.
        self._provisional: dict[str, Failure] = {}  # Stored under these IDs, and not yet investigated.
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

    def resume(self, runner: Runner) -> list[Failure]:
        """Replays what is known of the target, so that a rare bug is reported by every run and not by a lucky one."""
        failures = []
        for finding, stored in self.corpus.known(self.file.label, self.target):
            is_bundled = not stored.source
            is_current = finding.backend == self.recorder.backend and (is_bundled or stored.source == self.source)
            is_expected = is_current and finding.status is not Status.FIXED
            if not (seen := see_again(runner, finding, stored, is_expected)):
                continue
            check_health(runner.group)
            fault, outcome = seen
            bucket = traits.bucket_of(fault, stored.case, self.outline, outcome.tiles)
            failures.append(Failure(bucket, fault, stored.case))
            if finding.investigated and is_current:
                self._take_over(finding, stored, bucket)
            elif fault in outcome.faults:
                if not finding.investigated:
                    self._provisional[finding.id] = failures[-1]
                self._settle(
                    runner, [(failures[-1], None if finding.investigated else finding.id)], Counter([bucket]), 0
                )
        self._update_transparency()
        return failures

    def finish_interrupted(self, runner: Runner) -> None:
        """The investigations of a worker group that was lost."""
        pending = [(failure, identifier) for identifier, failure in self._provisional.items()]
        self._settle(runner, pending, Counter(failure.bucket for failure, _ in pending), 0)

    def _take_over(self, finding: Finding, stored: Reproducer, bucket: Bucket) -> None:
        """Nothing has changed since it was investigated, so what was concluded then holds."""
        identity = Identity(finding.kind, finding.signature, finding.blame, frozenset(finding.needs))
        if identity not in self._known.entries:
            self._known.add(finding.id, Conclusion(identity, stored.case, stored.fault)).symptoms.add(bucket.symptom)
            self.corpus.record(self.recorder.run, finding, stored)
            self._announce(finding.id, hits=1)

    def enter(self, runner: Runner, report: BatchReport, search_seconds: float) -> None:
        self.hits += report.hits
        # Stored before anything else is run: whatever happens from here on, no failure is lost.
        failures = [(each, self._store_provisionally(runner, each)) for each in report.failures]
        self._settle(runner, failures, report.hits, search_seconds)

    def _settle(
        self,
        runner: Runner,
        failures: Sequence[tuple[Failure, str | None]],
        hits: Counter[Bucket],
        search_seconds: float,
    ) -> None:
        """Each failure comes with its provisional ID. Advice is last, since it is often a faint showing of another."""
        try:
            for failure, provisional in sorted(failures, key=lambda each: each[0].fault.kind is Kind.IMPRECISE):
                self._look_into(runner, failure, provisional, search_seconds)
        finally:
            self.recorder.add_hits(self._known.hits_by_finding(hits), self.source)
        self._update_transparency()

    def _look_into(self, runner: Runner, failure: Failure, provisional: str | None, search_seconds: float) -> None:
        bucket, fault, case = failure
        owner = self._known.owner(bucket)
        if bucket.symptom not in self._set_aside and (not owner or self._is_audit_due(owner, fault, search_seconds)):
            started = time.monotonic()
            investigation = Investigation(runner, self.outline, case, fault, shadowed_too=bool(self.transparent))
            conclusion = investigation.conclude(self._known.is_known)
            if owner:
                self._audit_seconds += time.monotonic() - started
            check_health(runner.group)
            # Its workers may have run two versions. The failure stays stored, as first seen.
            if self._snapshot.is_stale:
                return
            self._file(runner, bucket, conclusion, provisional)
        if provisional:
            owner = self._known.owner(bucket)
            self.corpus.discard(provisional, owner.id if owner else None)
            self._provisional.pop(provisional, None)

    def _is_audit_due(self, owner: Entry, fault: Fault, search_seconds: float) -> bool:
        # A kernel with one wrong result is the likeliest to hide another, however many targets the run has.
        is_suspect = (owner.identity.kind, owner.identity.blame) == (Kind.MISMATCH, Blame.KERNEL)
        allowed = _AUDIT_SECONDS / (1 if is_suspect else self.recorder.targets) + _AUDIT_SHARE * search_seconds
        return self._audit_seconds < allowed and fault.kind in _AUDITED_KINDS and not fault.fatal

    def _file(self, runner: Runner, bucket: Bucket, conclusion: Conclusion, provisional: str | None) -> None:
        identity = conclusion.identity
        if conclusion.is_shadowed and identity.blame is not Blame.KERNEL:
            self._set_aside.add(bucket.symptom)
            return
        known = self._known.entries.get(identity) or self._known.fuller(conclusion)
        parts = (self.file.label, self.target, *identity[:3], sorted(identity.needs))
        entry = known or self._known.add(finding_id(*parts), conclusion)
        if conclusion.is_complete and entry.identity == identity:
            finding = self._finding(runner, entry.id, conclusion)
            self.corpus.record(self.recorder.run, finding, self._reproducer(runner, conclusion), provisional)
        self._known.assign(bucket, entry, conclusion.symptoms)
        if not known:
            self._announce(entry.id, hits=0)  # They are counted once all of its batch's failures are settled.
        self._absorb_faint_findings()

    def _announce(self, identifier: str, hits: int) -> None:
        """With the status that being hit gives it."""
        self.recorder.add_hits({identifier: hits}, self.source)
        if finding := self.corpus.finding(identifier):
            self.recorder.announce(finding)

    def _absorb_faint_findings(self) -> None:
        for entry in list(self._known.entries.values()):
            fuller, finding = self._known.fuller(entry.conclusion), self.corpus.finding(entry.id)
            if fuller and finding and finding.status is Status.NEW:
                self._known.absorb(entry, fuller)
                self.recorder.add_hits({fuller.id: finding.hits}, self.source)
                self.corpus.discard(entry.id, fuller.id)

    def _update_transparency(self) -> None:
        """A finding that the kernel's author cannot or will not fix must not hide those that they can."""
        waived = {finding.id for finding in self.findings() if finding.status is Status.WONTFIX}
        entries = self._known.entries.values()
        lasting = [each for each in entries if each.identity.blame is Blame.COMPILER or each.id in waived]
        self.transparent = frozenset(symptom for entry in lasting for symptom in entry.symptoms)

    def _store_provisionally(self, runner: Runner, failure: Failure) -> str | None:
        """Returns its ID, unless it is accounted for."""
        bucket, fault, case = failure
        is_waiting = any(bucket == each.bucket for each in self._provisional.values())
        if is_waiting or self._known.owner(bucket) or bucket.symptom in self._set_aside:
            return None
        identifier = finding_id(self.file.label, self.target, *bucket.symptom, fingerprint(case).hex())
        as_seen = Conclusion(Identity(*bucket.symptom, fault.blame, frozenset()), case, fault, fault.evidence)
        finding = replace(self._finding(runner, identifier, as_seen), investigated=False, hits=1)
        self.corpus.record(self.recorder.run, finding, self._reproducer(runner, as_seen))
        self._provisional[identifier] = failure
        return identifier

    def _finding(self, runner: Runner, identifier: str, conclusion: Conclusion) -> Finding:
        kind, signature, blame, needs = conclusion.identity
        return Finding(
            identifier,
            self.target,
            self.file.label,
            kind,
            blame,
            conclusion.fault.summary,
            conclusion.case.elements,
            runner.group.main.settings.name,
            signature,
            sorted(needs),
            conclusion.evidence,
            conclusion.conditions,
            reruns=conclusion.recurrence.reruns,
            returns=conclusion.recurrence.returns,
        )

    def _reproducer(self, runner: Runner, conclusion: Conclusion) -> Reproducer:
        soc, environment = runner.group.main.settings.soc, self.recorder.environment | runner.group.main.environment()
        case, fault = conclusion.case, conclusion.fault
        return Reproducer(case, fault, self.file.path, self.source, soc, environment, conclusion.survey)
