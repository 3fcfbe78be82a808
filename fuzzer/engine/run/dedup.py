"""Decides which finding each failure of a target belongs to, and has the others investigated."""

import time
from collections import Counter
from collections.abc import Sequence
from importlib.util import decode_source

from fuzzer.cases.encoding import fingerprint
from fuzzer.corpus.records import Finding, Reproducer, Status, finding_id
from fuzzer.engine.common import traits
from fuzzer.engine.common.messages import BatchReport, Bucket, Description, Failure, Symptom
from fuzzer.engine.investigation.investigate import Conclusion, Identity, Investigation
from fuzzer.engine.investigation.reproduce import is_timeout, see_again
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import check_health
from fuzzer.engine.run.known import Entry, KnownBugs
from fuzzer.engine.run.recorder import Recorder, Subject
from fuzzer.faults import Blame, Fault, Kind
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot
from fuzzer.versions import differences

# Failures that a known finding explains are still looked into, for a second bug among them, but only for this long.
_AUDIT_SECONDS = 6  # Shared among the run's targets, as a rule.
_AUDIT_SHARE = 0.2  # And this share of a target's time of search.
# Their blame can differ from case to case under one symptom.
_AUDITED_KINDS = (*traits.VALUE_KINDS, Kind.OUT_OF_BOUNDS, Kind.UNINITIALIZED, Kind.RACE)


class Deduplicator:
    def __init__(
        self, recorder: Recorder, file: TargetFile, snapshot: Snapshot, described: Description, peers: int
    ) -> None:
        self.recorder, self.corpus, self.outline = recorder, recorder.corpus, described.outline
        self.subject = Subject(file.label, described.name, file.path, decode_source(file.path.read_bytes()))
        self.hits: Counter[Bucket] = Counter()
        self.transparent: frozenset[Symptom] = frozenset()  # These shadow no other fault of their case.
        self._snapshot, self._peers, self._known = snapshot, peers, KnownBugs(self.outline)
        self._set_aside: set[Symptom] = set()  # Consequences of another finding.
        self._provisional: dict[str, Failure] = {}  # Stored under these IDs, and not yet investigated.
        self._audit_seconds = 0.0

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

    def resume(self, runner: Runner) -> list[Failure]:
        """Replays what is known of the target, so that a rare bug is reported by every run and not by a lucky one."""
        failures = []
        for finding, stored in self.corpus.known(*self.subject[:2]):
            is_here = finding.backend == self.recorder.settings.name
            has_moved = is_here and bool(differences(stored.environment, self.recorder.environment))
            # A finding that is bundled, or was loaded from a file, has no source.
            is_current = is_here and not has_moved and stored.source in ("", self.subject.source)
            if not (seen := see_again(runner, finding, stored, is_current and finding.status is not Status.FIXED)):
                continue
            check_health(runner.group)
            fault, outcome = seen
            bucket = traits.bucket_of(fault, stored.case, self.outline, outcome.tiles)
            failures.append(failure := Failure(bucket, fault, stored.case))
            if finding.investigated and is_current:
                self._take_over(finding, stored, bucket)
            elif fault in outcome.faults:
                if not finding.investigated:
                    self._provisional[finding.id] = failure
                self._settle(runner, [(failure, None if finding.investigated else finding.id)], Counter([bucket]), 0)
                if has_moved and finding.investigated:
                    self._follow_blame(finding, self._known.owner(bucket))
        self._update_transparency()
        return failures

    def enter(self, runner: Runner, report: BatchReport, search_seconds: float) -> None:
        self.hits += report.hits
        # Stored before anything else is run: whatever happens from here on, no failure is lost.
        failures = [(each, self._store_provisionally(runner, each)) for each in report.failures]
        self._settle(runner, failures, report.hits, search_seconds)

    def finish_interrupted(self, runner: Runner) -> None:
        """The investigations of a group that was lost."""
        pending = [(failure, identifier) for identifier, failure in self._provisional.items()]
        self._settle(runner, pending, Counter(failure.bucket for failure, _ in pending), 0)

    def _take_over(self, finding: Finding, stored: Reproducer, bucket: Bucket) -> None:
        """Nothing has changed since it was investigated, so what was concluded then holds."""
        if (identity := Identity.of(finding)) not in self._known.entries:
            self._known.add(finding.id, Conclusion(identity, stored.case, stored.fault)).symptoms.add(bucket.symptom)
            self.corpus.record(self.recorder.run, finding, stored)
            self.recorder.announce(self.subject, finding.id, hits=1)

    def _follow_blame(self, old: Finding, new: Entry | None) -> None:
        """The blame is part of the ID, so if another toolchain changes only that, the old ID leads to the new."""
        if new and new.id != old.id and new.identity._replace(blame=old.blame) == Identity.of(old):
            self.recorder.discard(self.subject, old.id, new.id)

    def _store_provisionally(self, runner: Runner, failure: Failure) -> str | None:
        """Returns its ID, unless it is accounted for."""
        bucket, fault, case = failure
        is_waiting = any(bucket == each.bucket for each in self._provisional.values())
        if is_waiting or self._known.owner(bucket) or bucket.symptom in self._set_aside:
            return None
        identifier = finding_id(*self.subject[:2], *bucket.symptom, fingerprint(case).hex())
        as_seen = Conclusion(Identity(*bucket.symptom, fault.blame, frozenset()), case, fault, fault.evidence)
        self.recorder.store_provisionally(self.subject, identifier, as_seen, runner.group.main)
        self._provisional[identifier] = failure
        return identifier

    def _settle(
        self, runner: Runner, failures: Sequence[tuple[Failure, str | None]], hits: Counter[Bucket], seconds: float
    ) -> None:
        """Each failure comes with its provisional ID. Advice is last, since it is often a faint showing of another."""
        try:
            for failure, provisional in sorted(failures, key=lambda each: each[0].fault.kind is Kind.IMPRECISE):
                self._look_into(runner, failure, provisional, seconds)
        finally:
            self.recorder.add_hits(self.subject, self._known.hits_by_finding(hits))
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
            self._record(runner, bucket, conclusion, provisional)
        if provisional:
            owner = self._known.owner(bucket)
            self.recorder.discard(self.subject, provisional, owner.id if owner else None)
            self._provisional.pop(provisional, None)

    def _is_audit_due(self, owner: Entry, fault: Fault, search_seconds: float) -> bool:
        # A kernel with one wrong result is the likeliest to hide another, however many targets the run has.
        is_suspect = (owner.identity.kind, owner.identity.blame) == (Kind.MISMATCH, Blame.KERNEL)
        allowed = _AUDIT_SECONDS / (1 if is_suspect else self._peers) + _AUDIT_SHARE * search_seconds
        return self._audit_seconds < allowed and fault.kind in _AUDITED_KINDS and not fault.fatal

    def _record(self, runner: Runner, bucket: Bucket, conclusion: Conclusion, provisional: str | None) -> None:
        identity = conclusion.identity
        if conclusion.is_shadowed and identity.blame is not Blame.KERNEL:
            self._set_aside.add(bucket.symptom)
            return
        known = self._known.entries.get(identity) or self._known.fuller(conclusion)
        entry = known or self._known.add(identity.finding_id(*self.subject[:2]), conclusion)
        if conclusion.is_complete and entry.identity == identity:
            self.recorder.store(self.subject, entry.id, conclusion, runner.group.main, provisional)
        self._known.assign(bucket, entry, conclusion.symptoms)
        if not known:
            self.recorder.announce(self.subject, entry.id, hits=0)  # They are counted once its batch is settled.
        self._absorb_faint_findings()

    def _absorb_faint_findings(self) -> None:
        for entry in list(self._known.entries.values()):
            fuller, finding = self._known.fuller(entry.conclusion), self.corpus.finding(entry.id)
            if fuller and finding and finding.status is Status.NEW:
                self._known.absorb(entry, fuller)
                self.recorder.add_hits(self.subject, {fuller.id: finding.hits})
                self.recorder.discard(self.subject, entry.id, fuller.id)

    def _update_transparency(self) -> None:
        """A finding that the kernel's author cannot or will not fix must not hide those that they can."""
        waived = {each.id for each in self.recorder.findings(*self.subject[:2]) if each.status is Status.WONTFIX}
        entries = self._known.entries.values()
        lasting = [each for each in entries if each.identity.blame is Blame.COMPILER or each.id in waived]
        self.transparent = frozenset(symptom for entry in lasting for symptom in entry.symptoms)
