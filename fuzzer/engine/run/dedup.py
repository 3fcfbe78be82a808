"""Decides which finding each failure of a target belongs to, and has the others investigated."""

import time
from collections import Counter
from collections.abc import Sequence
from importlib.util import decode_source
from typing import NamedTuple

from fuzzer import bundled
from fuzzer.cases.encoding import fingerprint
from fuzzer.cases.recipe import Recipe
from fuzzer.corpus import triaged
from fuzzer.corpus.records import DECIDED, Finding, Reproducer, Status, finding_id
from fuzzer.engine.common import traits
from fuzzer.engine.common.messages import BatchReport, Bucket, Description, Failure, Symptom
from fuzzer.engine.investigation.investigate import Conclusion, Identity, Investigation
from fuzzer.engine.investigation.profile import Comparison, Profiler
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


class _Decided(NamedTuple):
    finding: Finding
    stored: Reproducer
    profiler: Profiler
    comparison: Comparison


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
        self._taken: set[str] = set()  # IDs whose triage is about another bug than any that this target now has.
        self._hidden: set[Bucket] = set()  # Failures that a triaged finding may shadow, and does not explain.
        self._history: list[Recipe] = []
        self._audit_seconds, self.has_alarmed = 0.0, False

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
        is_bundled, bundled_ids = bundled.is_kernel(self.subject.path, self.subject.file), triaged.bundled_findings()
        self._taken |= set(() if is_bundled else bundled_ids)
        plain, decided = [], []
        for finding, stored in self.corpus.known(*self.subject[:2], with_bundled=is_bundled):
            if finding.id in bundled_ids and not self.corpus.triaged_at(finding.id):
                plain += [(finding, stored)] * is_bundled
                continue
            self._taken.discard(finding.id)
            if finding.investigated and finding.status in DECIDED:
                decided.append(self._check(runner, finding, stored))
            else:
                plain.append((finding, stored))
        failures = [failure for each in plain for failure in self._see_again(runner, *each)]
        # A later bug explains what an earlier one does not, so that one comes first.
        for each in sorted(decided, key=lambda each: len(each.comparison.unexplained)):
            failures += self._apply_decision(runner, each)
        self._update_transparency()
        return failures

    def enter(self, runner: Runner, report: BatchReport, search_seconds: float) -> None:
        self.hits += report.hits
        self._history = report.earlier_calls
        # Stored before anything else is run: whatever happens from here on, no failure is lost.
        failures = [(each, self._store_provisionally(runner, each)) for each in report.failures]
        self._settle(runner, failures, report.hits, search_seconds)

    def finish_interrupted(self, runner: Runner) -> None:
        """The investigations of a group that was lost."""
        pending = [(failure, identifier) for identifier, failure in self._provisional.items()]
        self._settle(runner, pending, Counter(failure.bucket for failure, _ in pending), 0)

    def _see_again(self, runner: Runner, finding: Finding, stored: Reproducer) -> list[Failure]:
        # A finding that is bundled, or was loaded from a file, has no source.
        is_current = self._is_as_found(finding, stored) and stored.source in ("", self.subject.source)
        if not (seen := see_again(runner, finding, stored, is_current and finding.status is not Status.FIXED)):
            return []
        check_health(runner.group)
        fault, outcome = seen
        failure = Failure(traits.bucket_of(fault, stored.case, self.outline, outcome.tiles), fault, stored.case)
        if finding.investigated and is_current:
            self._take_over(finding, stored, failure.bucket)
            if finding.status not in DECIDED:  # A module that it imports may have changed.
                self._profile(runner, finding.id)
        elif fault in outcome.faults or finding.status in DECIDED:
            if not finding.investigated:
                self._provisional[finding.id] = failure
            self._settle(
                runner, [(failure, None if finding.investigated else finding.id)], Counter([failure.bucket]), 0
            )
            if finding.investigated and finding.backend == self.recorder.settings.name:
                self._follow_blame(finding, stored, self._known.owner(failure.bucket))
        return [failure]

    def _is_as_found(self, finding: Finding, stored: Reproducer) -> bool:
        is_here = finding.backend == self.recorder.settings.name
        return is_here and not differences(stored.environment, self.recorder.environment)

    def _check(self, runner: Runner, finding: Finding, stored: Reproducer) -> _Decided:
        """Whether a decision still covers the failures that look like its bug. If not, they need another ID."""
        profiler, is_flaky = Profiler(runner, self.outline, stored), finding.returns < finding.reruns
        comparison = profiler.compare(is_flaky)
        is_gone = not (comparison.shows or is_flaky) and self._is_as_found(finding, stored)
        if comparison.unexplained or is_gone:
            self._taken.add(finding.id)
        return _Decided(finding, stored, profiler, comparison)

    def _apply_decision(self, runner: Runner, decided: _Decided) -> list[Failure]:
        finding, stored, profiler, comparison = decided
        for failure in comparison.unexplained:
            if not self._known.owner(failure.bucket):
                check_health(runner.group)
                self._hidden.add(failure.bucket)
                self._settle(
                    runner, [(failure, self._store_provisionally(runner, failure))], Counter([failure.bucket]), 0
                )
        if not (comparison.seen and self._is_as_found(finding, stored)):
            if comparison.shows and self._is_as_found(finding, stored):
                self._taken.discard(finding.id)  # Other findings explain the rest.
            return [] if finding.id in self._taken else self._see_again(runner, finding, stored)
        check_health(runner.group)
        fault, outcome = comparison.seen
        bucket = traits.bucket_of(fault, stored.case, self.outline, outcome.tiles)
        # After a harmless edit it may have another signature.
        signature = fault.signature if finding.signature == stored.fault.signature else finding.signature
        self._take_over(finding, stored, bucket, signature)
        if not comparison.unexplained and (profile := profiler.record(stored.profile)) != stored.profile:
            self.corpus.set_profile(finding.id, profile)
        return [Failure(bucket, fault, stored.case)]

    def _profile(self, runner: Runner, identifier: str) -> None:
        """Made before any decision, since `triage` runs nothing."""
        finding = self.corpus.finding(identifier)
        if finding and finding.status not in DECIDED and finding.kind is not Kind.IMPRECISE:
            profile = Profiler(runner, self.outline, self.corpus.reproducer(identifier)).record({})
            if not self._snapshot.is_stale:
                self.corpus.set_profile(identifier, profile)

    def _take_over(self, finding: Finding, stored: Reproducer, bucket: Bucket, signature: str = "") -> None:
        """Nothing has changed since it was investigated, so what was concluded then holds."""
        identity = Identity.of(finding)._replace(signature=signature or finding.signature)
        if identity not in self._known.entries:
            self._known.add(finding.id, Conclusion(identity, stored.case, stored.fault)).symptoms.add(bucket.symptom)
        self.corpus.record(self.recorder.run, finding, stored)
        self._announce(finding.id, hits=1)

    def _announce(self, identifier: str, hits: int) -> None:
        finding = self.recorder.announce(self.subject, identifier, hits)
        self.has_alarmed |= bool(finding and finding.is_alarming)

    def _follow_blame(self, old: Finding, stored: Reproducer, new: Entry | None) -> None:
        """The blame is part of the ID, so if another toolchain changes only that, the old ID leads to the new."""
        is_same_bug = (
            new and new.identity.blame is not old.blame and new.identity._replace(blame=old.blame) == Identity.of(old)
        )
        if new and is_same_bug and not self._is_as_found(old, stored):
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
            shadowed_too = bool(self.transparent) or bucket in self._hidden
            investigation = Investigation(runner, self.outline, case, fault, shadowed_too, self._history)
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
        is_costly = fault.fatal or traits.Trait.EARLIER_CALL in owner.identity.needs
        return self._audit_seconds < allowed and fault.kind in _AUDITED_KINDS and not is_costly

    def _record(self, runner: Runner, bucket: Bucket, conclusion: Conclusion, provisional: str | None) -> None:
        identity = conclusion.identity
        if conclusion.is_shadowed and identity.blame is not Blame.KERNEL:
            self._set_aside.add(bucket.symptom)
            return
        known = self._known.entries.get(identity) or self._known.fuller(conclusion)
        entry = known or self._known.add(self._free_id(identity), conclusion)
        if conclusion.is_complete and entry.identity == identity:
            self.recorder.store(self.subject, entry.id, conclusion, runner.group.main, provisional)
        self._known.assign(bucket, entry, conclusion.symptoms)
        if not known:
            self._announce(entry.id, hits=0)  # They are counted once its batch is settled.
            self._profile(runner, entry.id)
        self._absorb_faint_findings()

    def _free_id(self, identity: Identity) -> str:
        identifier = identity.finding_id(*self.subject[:2])
        while identifier in self._taken:
            identifier = finding_id(identifier)
        return identifier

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
