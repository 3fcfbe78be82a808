"""For a target in a library: puts investigations off, and gives a cause that targets share one finding."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fuzzer.corpus.queries import GRAVEST_FIRST
from fuzzer.corpus.records import Finding, Status
from fuzzer.engine.common.messages import Address, Bucket, Failure
from fuzzer.engine.common.traits import Trait
from fuzzer.engine.investigation.investigate import Conclusion
from fuzzer.engine.investigation.reproduce import see_again
from fuzzer.engine.investigation.runner import OutOfTime, Runner
from fuzzer.engine.run import causes
from fuzzer.engine.run.dedup import Deduplicator
from fuzzer.errors import TargetError
from fuzzer.faults import CompileFailure, Kind
from fuzzer.targets.locate import TargetFile, find_again, library_of

_BRIEF_SECONDS = 45  # For one investigation, after which it is left to a run with fewer targets.
_MANY_TARGETS = 24  # With more, investigations are brief.


class LibraryDeduplicator(Deduplicator):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        kind, name = library_of(self.subject.file) or ("", "")
        self._library = name if kind == "aten" else kind
        self.is_brief, self.is_busy = self._peers > _MANY_TARGETS, False
        self._waiting: dict[Bucket, tuple[Failure, str | None]] = {}  # Each with its provisional ID.
        self._uncounted: Counter[Bucket] = Counter()
        self._shared: dict[Bucket, str] = {}  # With the ID of another target's finding, which may since have a new one.
        self._done, self.is_slow = 0, False

    @property
    def has_work_left(self) -> bool:
        """What is left waits for `investigate_next`."""
        return False

    @property
    def has_failures_waiting(self) -> bool:
        return any(each.fault.kind is not Kind.IMPRECISE for each in list(self._provisional.values()))

    @property
    def rank(self) -> tuple[int, ...] | None:
        """Every target's gravest failure comes before any target's second, and advice is last."""
        ranks = [self._rank(*each) for each in list(self._waiting.values())]
        return (
            (*min(ranks)[:2], self.is_slow, self._done, min(ranks)[2])
            if ranks and not self._snapshot.is_stale
            else None
        )

    def investigate_next(self, runner: Runner, compile_seconds: float | None) -> None:
        failure, provisional = min(self._waiting.values(), key=lambda each: self._rank(*each))
        runner.compile_seconds = None if failure.fault.signature == CompileFailure.NO_END else compile_seconds
        if self.is_brief:
            runner.wait_seconds, runner.deadline = compile_seconds, time.monotonic() + _BRIEF_SECONDS
        self.is_busy = True
        try:
            self._investigate(runner, failure, provisional, 0)
        except OutOfTime:  # It stays stored, as first seen.
            self.is_slow = True
        except TargetError:
            self._waiting.clear()  # They stay stored, as first seen.
            raise
        finally:
            self.is_busy = False
        del self._waiting[failure.bucket]
        self._done += 1
        self._process(runner, [], Counter(), 0)

    def store_provisionally(self, runner: Runner, failure: Failure) -> str | None:
        """One failure of each symptom is enough to keep, and none if another target's finding has its cause."""
        bucket = failure.bucket
        if self.known.owner(bucket) or bucket in self._shared:
            return None
        if holder := self._holder(runner, causes.at_one_place(self._library, failure.fault), bucket.traits):
            self._shared[bucket] = holder.id
            self.recorder.share(self.subject, holder, failure.case, failure.fault)
            return None
        if any(each.bucket.symptom == bucket.symptom for each in self._provisional.values()):
            return None
        return super().store_provisionally(runner, failure)

    def _process(
        self, runner: Runner, failures: Sequence[tuple[Failure, str | None]], hits: Counter[Bucket], seconds: float
    ) -> None:
        for failure, provisional in failures:
            if failure.bucket in self._insisted or self.is_busy:
                self._investigate(runner, failure, provisional, seconds)
            elif provisional or failure.bucket not in self._waiting:
                self._waiting[failure.bucket] = failure, provisional
        for bucket, (_, provisional) in list(self._waiting.items()):
            if not (provisional or self.is_busy) and self._is_explained(bucket):
                del self._waiting[bucket]
        self._uncounted += hits
        counted = Counter({bucket: count for bucket, count in self._uncounted.items() if self._is_explained(bucket)})
        self._uncounted -= counted
        shared = Counter[str]()
        for bucket, count in counted.items():
            if bucket in self._shared and (holder := self.corpus.successor(self._shared[bucket])):
                shared[holder] += count
        self.recorder.add_hits(self.subject, shared + self.known.hits_by_finding(counted))
        self._update_transparency()

    def _is_explained(self, bucket: Bucket) -> bool:
        return bool(self.known.owner(bucket) or bucket in self._shared or bucket.symptom in self._set_aside)

    def _is_audit_due(self, *_: Any) -> bool:
        return False

    def _cause(self, conclusion: Conclusion) -> str:
        return (
            causes.in_the_front_end(self._library, conclusion)
            or causes.at_one_place(self._library, conclusion.fault)
            or causes.in_one_kernel(self._library, conclusion.identity, conclusion.launches)
        )

    def _record(self, runner: Runner, bucket: Bucket, conclusion: Conclusion, provisional: str | None) -> None:
        identity, cause = conclusion.identity, self._cause(conclusion)
        is_own = self.known.is_known(identity) or self.corpus.finding(self._free_id(identity))
        is_in_front_end = bool(causes.in_the_front_end(self._library, conclusion))
        traits = frozenset(Trait) if is_in_front_end else identity.needs
        if is_own or not (holder := self._holder(runner, cause, traits, own_too=is_in_front_end)):
            super()._record(runner, bucket, conclusion, provisional)
            return
        self.known.assign(bucket, self.known.add(holder.id, replace(conclusion, is_shared=True)), conclusion.symptoms)
        self.recorder.share(self.subject, holder, conclusion.case, conclusion.fault)

    def _holder(self, runner: Runner, cause: str, traits: frozenset[str], own_too: bool = False) -> Finding | None:
        """The finding with this cause, if the failure has all that it needs. One of this target's goes by its rules."""
        alike = self.corpus.findings("cause = ? AND cause != '' AND status != ?", cause, Status.FIXED) if cause else []
        if not own_too and any((each.file, each.target) == self.subject[:2] for each in alike):
            return None
        return next((each for each in alike if traits >= set(each.needs) and self._still_shows(runner, each)), None)

    def _still_shows(self, runner: Runner, finding: Finding) -> bool:
        """A fix may have cured its own target and not this one, which then needs a finding of its own."""
        if self.recorder.has_met(finding):
            return True
        stored = self.corpus.reproducer(finding.id)
        with suppress(TargetError):
            path = find_again(TargetFile(stored.path, finding.file), self.corpus.path).path
            if see_again(Runner(runner.group, Address(path, finding.target)), finding, stored, False):
                return True
        self.corpus.remove_sharer(finding.id, *self.subject[:2])
        return False

    def _rank(self, failure: Failure, provisional: str | None) -> tuple[int, ...]:
        """Then the plainest case."""
        kind, bucket = failure.fault.kind, failure.bucket
        return kind is Kind.IMPRECISE, not provisional, GRAVEST_FIRST.index(kind), len(bucket.traits)
