"""Replays a target's stored findings before its search, so that every run reports a rare bug."""

from typing import NamedTuple

from fuzzer import bundled
from fuzzer.corpus import triaged
from fuzzer.corpus.records import DECIDED, Finding, Reproducer, Status
from fuzzer.engine.common.messages import Failure, Outcome, Symptom
from fuzzer.engine.common.traits import bucket_of
from fuzzer.engine.investigation.investigate import Identity
from fuzzer.engine.investigation.profile import Comparison, Profiler
from fuzzer.engine.investigation.reproduce import see_again
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.health import check_health
from fuzzer.engine.run.dedup import Deduplicator
from fuzzer.faults import Fault
from fuzzer.versions import differences


class _Decided(NamedTuple):
    finding: Finding
    stored: Reproducer
    profiler: Profiler
    comparison: Comparison


def resume(dedup: Deduplicator, runner: Runner) -> list[Failure]:
    """Returns the failures of the reproducers."""
    resumer, (file, target, path, _) = _Resumer(dedup, runner), dedup.subject
    is_bundled, bundled_ids = bundled.is_kernel(path, file), triaged.bundled_findings()
    dedup.taken |= set(() if is_bundled else bundled_ids)
    undecided, decided = [], []
    for finding, stored in dedup.corpus.known(file, target, with_bundled=is_bundled):
        if finding.id in bundled_ids and not dedup.corpus.triaged_at(finding.id):
            undecided += [(finding, stored)] * is_bundled
            continue
        dedup.taken.discard(finding.id)
        if finding.investigated and finding.status in DECIDED:
            decided.append(resumer.check_decision(finding, stored))
        else:
            undecided.append((finding, stored))
    for finding, stored in undecided:
        resumer.replay(finding, stored)
    # A later bug explains what an earlier one does not, so that one comes first.
    for each in sorted(decided, key=lambda each: len(each.comparison.unexplained)):
        resumer.apply_decision(each)
    return resumer.failures


class _Resumer:
    def __init__(self, dedup: Deduplicator, runner: Runner) -> None:
        self.dedup, self.runner, self.recorder = dedup, runner, dedup.recorder
        self.failures: list[Failure] = []

    def replay(self, finding: Finding, stored: Reproducer) -> None:
        dedup, is_as_found = self.dedup, self._is_as_found(finding, stored)
        # A finding that is bundled, or was loaded from a file, has no source.
        is_current = is_as_found and stored.source in ("", dedup.subject.source)
        if not (seen := see_again(self.runner, finding, stored, is_current and finding.status is not Status.FIXED)):
            return
        failure = self._note(stored, *seen)
        if finding.investigated and is_current:
            dedup.reuse(self.runner, finding, stored, failure.bucket)
            dedup.profile(self.runner, finding.id)  # A module that it imports may have changed.
            dedup.look_for_worse(self.runner, failure.bucket)
        elif failure.fault in seen[1].faults:
            has_new_toolchain = (
                finding.investigated and finding.backend == self.runner.group.main.settings.name and not is_as_found
            )
            dedup.add_failure(self.runner, failure, None if finding.investigated else finding.id, has_new_toolchain)
            if has_new_toolchain:
                self._follow_blame(finding, failure)

    def check_decision(self, finding: Finding, stored: Reproducer) -> _Decided:
        """If the decision no longer covers the failures that look like its bug, they must not get its ID."""
        profiler, is_flaky = Profiler(self.runner, self.dedup.outline, stored), finding.returns < finding.reruns
        comparison = profiler.compare(is_flaky)
        is_gone = not (comparison.shows or is_flaky) and self._is_as_found(finding, stored)
        if comparison.unexplained or is_gone:
            self.dedup.taken.add(finding.id)
        return _Decided(finding, stored, profiler, comparison)

    def apply_decision(self, decided: _Decided) -> None:
        dedup, (finding, stored, profiler, comparison) = self.dedup, decided
        for failure in map(self._at_first_stage, comparison.unexplained):
            if not dedup.known.owner(failure.bucket):
                check_health(self.runner.group)
                # The old bug must not take part, and it does if a process has run other cases.
                runner = Runner(self.runner.group, self.runner.target, always_fresh=bool(stored.case.earlier))
                dedup.add_failure(runner, failure, dedup.store_provisionally(self.runner, failure), True)
        if comparison.shows:
            dedup.taken.discard(finding.id)  # Other findings now explain the rest.
        if comparison.seen and self._is_as_found(finding, stored):
            failure = self._note(stored, *comparison.seen)
            # After a harmless edit it may have another signature.
            signature = failure.fault.signature if finding.signature == stored.fault.signature else ""
            dedup.reuse(self.runner, finding, stored, failure.bucket, signature)
            if not comparison.unexplained and (profile := profiler.record(stored.profile)) != stored.profile:
                dedup.corpus.set_profile(finding.id, profile)
        elif finding.id not in dedup.taken:
            self.replay(finding, stored)

    def _at_first_stage(self, failure: Failure) -> Failure:
        """A new bug of the kernel's shows at the last stage too, but the search knows it by its earlier symptom."""
        outcome = self.runner.run(failure.case) if failure.fault.is_at_last_stage else Outcome()
        for fault in outcome.faults:
            if fault.kind is failure.fault.kind and Symptom.of(fault) not in self.dedup.masked:
                return Failure(bucket_of(fault, failure.case, self.dedup.outline, outcome.tiles), fault, failure.case)
        return failure

    def _note(self, stored: Reproducer, fault: Fault, outcome: Outcome) -> Failure:
        check_health(self.runner.group)
        self.failures.append(
            Failure(bucket_of(fault, stored.case, self.dedup.outline, outcome.tiles), fault, stored.case)
        )
        return self.failures[-1]

    def _is_as_found(self, finding: Finding, stored: Reproducer) -> bool:
        main = self.runner.group.main
        return finding.backend == main.settings.name and not differences(stored.environment, main.environment())

    def _follow_blame(self, old: Finding, failure: Failure) -> None:
        """The blame is part of the ID, so if another toolchain changes only that, the old ID leads to the new."""
        new = self.dedup.known.owner(failure.bucket)
        if (
            new
            and new.identity.blame is not old.blame
            and Identity.of(old)[:4] == new.identity._replace(blame=old.blame)[:4]
        ):
            self.recorder.discard(self.dedup.subject, old.id, new.id)
