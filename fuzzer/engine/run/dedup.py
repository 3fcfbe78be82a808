"""Decides which finding each failure of a target belongs to, and has the others investigated."""

import time
from collections import Counter
from collections.abc import Sequence
from importlib.util import decode_source

from fuzzer.cases.case import Case
from fuzzer.cases.encoding import fingerprint
from fuzzer.cases.recipe import Recipe
from fuzzer.corpus.records import DECIDED, Finding, Reproducer, Status, finding_id
from fuzzer.engine.common import traits
from fuzzer.engine.common.effort import DRAWS
from fuzzer.engine.common.messages import BatchReport, Bucket, Description, Failure, Symptom
from fuzzer.engine.investigation import suspects
from fuzzer.engine.investigation.investigate import Conclusion, Identity, Investigation
from fuzzer.engine.investigation.later_passes import checked_again
from fuzzer.engine.investigation.profile import Profiler
from fuzzer.engine.investigation.reproduce import is_timeout
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.investigation.worst import mismatch_near
from fuzzer.engine.pool.health import check_health
from fuzzer.engine.run.known import Entry, KnownBugs
from fuzzer.engine.run.recorder import Recorder, Subject
from fuzzer.faults import Blame, Fault, Kind
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot

# An audit investigates a failure that a known finding explains, in case it is a second bug. Audits get this long.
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
        self.masked: frozenset[Symptom] = frozenset()  # Those that only masked findings have.
        self._snapshot, self._peers, self.known = snapshot, peers, KnownBugs(self.outline)
        self._set_aside: set[Symptom] = set()  # Consequences of another finding.
        self._provisional: dict[str, Failure] = {}  # Stored under these IDs, and not yet investigated.
        self.taken: set[str] = set()  # IDs whose triage is about another bug than any that this target now has.
        self._insisted: set[Bucket] = set()  # To be investigated even if a finding explains or shadows them.
        self._history: list[Recipe] = []
        self._audit_seconds = 0.0
        self.is_brief = False  # Whether to leave out what a finding can do without.

    @property
    def is_investigating(self) -> bool:
        return bool(self._provisional)

    @property
    def has_work_left(self) -> bool:
        """Whether an investigation was cut short, and the file is still the one that it began with."""
        return self.is_investigating and not self._snapshot.is_stale

    @property
    def has_timed_out(self) -> bool:
        return any(is_timeout(entry.conclusion.fault) for entry in self.known.entries.values())

    def add_batch(self, runner: Runner, report: BatchReport, search_seconds: float) -> None:
        self.hits += report.hits
        self._history = report.earlier_calls
        # Stored before anything else is run: whatever happens from here on, no failure is lost.
        failures = [(each, self.store_provisionally(runner, each)) for each in report.failures]
        self._process(runner, failures, report.hits, search_seconds)

    def finish_interrupted(self, runner: Runner) -> None:
        """Finishes the investigations of a group that was lost."""
        pending = [(failure, identifier) for identifier, failure in self._provisional.items()]
        self._process(runner, pending, Counter(failure.bucket for failure, _ in pending), 0)

    def profile(self, runner: Runner, identifier: str) -> None:
        """Records a finding's profile before any decision, since `triage` runs nothing."""
        finding = self.corpus.finding(identifier)
        if finding and finding.status not in DECIDED and finding.kind is not Kind.IMPRECISE and not self.is_brief:
            recorded = Profiler(runner, self.outline, self.corpus.reproducer(identifier)).record({})
            if not self._snapshot.is_stale:
                self.corpus.set_profile(identifier, recorded)

    def explain(self, runner: Runner, identifier: str, seen_first: Sequence[Case] = ()) -> None:
        """Adds the trace and the suspects to a reproducer that lacks them, or whose lines have moved."""
        finding = self.corpus.finding(identifier)
        if not finding or not finding.investigated or (self.is_brief and not finding.is_failure):
            return
        stored = self.corpus.reproducer(identifier)
        if stored.explanation is None or suspects.has_moved(stored.explanation):
            found = suspects.explain(runner, finding, stored, seen_first, suspects.BRIEF_SHARE if self.is_brief else 1)
            if found and (found.suspects or not stored.explanation) and not self._snapshot.is_stale:
                self.corpus.set_explanation(identifier, found)

    def reuse(self, runner: Runner, finding: Finding, stored: Reproducer, bucket: Bucket, signature: str = "") -> None:
        """Takes a stored finding as it is, since what was concluded about it still holds."""
        identity = Identity.of(finding)._replace(signature=signature or finding.signature)
        finding = checked_again(runner, finding, stored)
        if identity not in self.known.entries:
            conclusion = Conclusion(identity, stored.case, stored.fault, masked=finding.masked)
            self.known.add(finding.id, conclusion).symptoms.add(bucket.symptom)
        self.corpus.record(self.recorder.run, finding, stored)
        self.recorder.announce(self.subject, finding.id, hits=1)
        self.explain(runner, finding.id)
        self._update_transparency()

    def add_failure(self, runner: Runner, failure: Failure, stored_as: str | None, at_any_cost: bool = False) -> None:
        """Takes in one failure from outside the search. `stored_as` is its provisional ID."""
        if stored_as:
            self._provisional[stored_as] = failure
        self._insisted |= {failure.bucket} if at_any_cost else set()
        self._process(runner, [(failure, stored_as)], Counter([failure.bucket]), 0)
        self._insisted.discard(failure.bucket)

    def store_provisionally(self, runner: Runner, failure: Failure) -> str | None:
        """Returns its ID, unless it is accounted for."""
        bucket, fault, case = failure
        is_waiting = any(bucket == each.bucket for each in self._provisional.values())
        if is_waiting or self.known.owner(bucket) or bucket.symptom in self._set_aside:
            return None
        identifier = finding_id(*self.subject[:2], *bucket.symptom, fingerprint(case).hex())
        as_seen = Conclusion(Identity(*bucket.symptom, fault.blame, frozenset()), case, fault, fault.evidence)
        self.recorder.store_provisionally(
            self.subject, identifier, as_seen, runner.group.main, cause=self._cause(as_seen)
        )
        self._provisional[identifier] = failure
        return identifier

    def _process(
        self, runner: Runner, failures: Sequence[tuple[Failure, str | None]], hits: Counter[Bucket], seconds: float
    ) -> None:
        """Each failure comes with its provisional ID. Advice is last, since it is often a weak form of another."""
        try:
            for failure, provisional in sorted(failures, key=lambda each: each[0].fault.kind is Kind.IMPRECISE):
                self._investigate(runner, failure, provisional, seconds)
        finally:
            self.recorder.add_hits(self.subject, self.known.hits_by_finding(hits))
        self._update_transparency()

    def _investigate(self, runner: Runner, failure: Failure, provisional: str | None, search_seconds: float) -> None:
        bucket, fault, case = failure
        owner = self.known.owner(bucket)
        is_due = not owner or bucket in self._insisted or self._is_audit_due(owner, fault, search_seconds)
        if is_due and bucket.symptom not in self._set_aside:
            started = time.monotonic()
            shadowed_too = bool(self.transparent) or bucket in self._insisted
            investigation = Investigation(runner, self.outline, case, fault, shadowed_too, self._history, self.is_brief)
            conclusion = investigation.conclude(self.known.is_known)
            if owner:
                self._audit_seconds += time.monotonic() - started
            check_health(runner.group)
            # Its workers may have run two versions. The failure stays stored, as first seen.
            if self._snapshot.is_stale:
                return
            self._record(runner, bucket, conclusion, provisional)
            if entry := self.known.entries.get(conclusion.identity):
                self.explain(runner, entry.id, [case] if entry.conclusion is conclusion else [])
        if provisional:
            owner = self.known.owner(bucket)
            self.recorder.discard(self.subject, provisional, owner.id if owner else None)
            self._provisional.pop(provisional, None)
        if not owner and fault.kind is Kind.IMPRECISE and not self.is_brief:
            self.look_for_worse(runner, bucket)

    def look_for_worse(self, runner: Runner, bucket: Bucket) -> None:
        """Advice is judged by its worst case, which the search may be slow to meet."""
        entry = self.known.owner(bucket)
        is_advice = entry and entry.identity.kind is Kind.IMPRECISE
        there = runner.where(entry.conclusion.fault) if entry else runner
        if entry and is_advice and (worse := mismatch_near(there, self.outline, entry.conclusion.case)):
            self.add_failure(runner, worse, self.store_provisionally(runner, worse))

    def _is_audit_due(self, owner: Entry, fault: Fault, search_seconds: float) -> bool:
        # A kernel with one wrong result is the likeliest to hide another, however many targets the run has.
        is_suspect = (owner.identity.kind, owner.identity.blame) == (Kind.MISMATCH, Blame.KERNEL)
        allowed = _AUDIT_SECONDS / (1 if is_suspect else self._peers) + _AUDIT_SHARE * search_seconds
        is_costly = fault.fatal or DRAWS in fault.details or traits.Trait.EARLIER_CALL in owner.identity.needs
        return self._audit_seconds < allowed and fault.kind in _AUDITED_KINDS and not is_costly

    def _record(self, runner: Runner, bucket: Bucket, conclusion: Conclusion, provisional: str | None) -> None:
        identity = conclusion.identity
        if conclusion.is_shadowed and identity.blame is not Blame.KERNEL:
            self._set_aside.add(bucket.symptom)
            return
        known = self.known.entries.get(identity) or self.known.stronger(conclusion)
        entry = known or self.known.add(self._free_id(identity), conclusion)
        if conclusion.is_complete and entry.identity == identity and not entry.conclusion.is_shared:
            cause = self._cause(conclusion)
            self.recorder.store(self.subject, entry.id, conclusion, runner.group.main, provisional, cause=cause)
        self.known.assign(bucket, entry, conclusion.symptoms)
        if not known:
            self.recorder.announce(self.subject, entry.id, hits=0)  # They are counted once its batch is settled.
            self.profile(runner, entry.id)
        self._absorb_weaker_findings()

    def _cause(self, conclusion: Conclusion) -> str:
        """Targets that somebody wrote share no finding."""
        return ""

    def _free_id(self, identity: Identity) -> str:
        identifier = identity.finding_id(*self.subject[:2])
        while identifier in self.taken:
            identifier = finding_id(identifier)
        return identifier

    def _absorb_weaker_findings(self) -> None:
        for entry in list(self.known.entries.values()):
            stronger, finding = self.known.stronger(entry.conclusion), self.corpus.finding(entry.id)
            if stronger and finding and finding.status is Status.NEW and not entry.conclusion.is_shared:
                self.known.absorb(entry, stronger)
                self.recorder.add_hits(self.subject, {stronger.id: finding.hits})
                self.recorder.discard(self.subject, entry.id, stronger.id)

    def _update_transparency(self) -> None:
        """A finding that the kernel's author cannot or will not fix must not hide those that they can."""
        findings, entries = self.recorder.findings(*self.subject[:2]), self.known.entries.values()
        masked = {each.id for each in findings if each.masked}
        waived = masked | {each.id for each in findings if each.status is Status.WONTFIX}
        lasting = [each for each in entries if each.identity.blame is Blame.COMPILER or each.id in waived]
        self.transparent = frozenset(symptom for entry in lasting for symptom in entry.symptoms)
        self.masked = self.transparent.difference(*(each.symptoms for each in entries if each.id not in masked))
