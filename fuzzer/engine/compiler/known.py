"""Which finding each cause belongs to, among those in the corpus and the bundled ones."""

from dataclasses import replace

from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED, Status, finding_id
from fuzzer.engine.common.kernel_symptoms import KernelFailure, KernelSymptom, Mark
from fuzzer.engine.compiler.causes import Cause, most_particular
from fuzzer.engine.compiler.reduce import Reduction, Verdict
from fuzzer.engine.investigation.later_passes import checked_again
from fuzzer.engine.run.recorder import Recorder
from fuzzer.faults import Kind
from fuzzer.generator.traits import Traits, coarse, marks
from fuzzer.versions import differences


class KnownCauses:
    """A bundled finding only names a cause that a run has met by itself. It never steers the generator before that."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, backend = recorder, recorder.settings.spec
        bundled = [each for each, _ in triaged.bundled_findings().values() if each.backend in backend.compilers]
        # These explain no failure that the last stage shows.
        self.masked = {each.id for each in bundled if each.masked}
        self._checked: set[str] = set()  # Those of which this run knows whether they are masked.
        # Bundled, or stored under another toolchain. The duplicates of a bundled bug all lead to one finding.
        self.unconfirmed = {Cause.of(each): each.duplicate_of or each.id for each in bundled if each.file == GENERATED}
        self._fixed: set[str] = set()  # The findings, duplicates too, that this toolchain no longer has.
        self.met: dict[Cause, str] = {}
        for each in recorder.corpus.findings("file = ? AND backend = ? AND investigated", GENERATED, backend.name):
            if each.status is not Status.FIXED:
                is_current = not differences(recorder.corpus.reproducer(each.id).environment, recorder.environment)
                (self.met if is_current else self.unconfirmed)[Cause.of(each)] = each.id
                self.note_masked(each.id, each.masked, is_checked=False)

    def note_masked(self, identifier: str, masked: bool, is_checked: bool = True) -> None:
        self.masked = self.masked - {identifier} | set([identifier] * masked)
        self._checked.update([identifier] * is_checked)

    def check_masked(self, identifier: str, reduction: Reduction) -> bool:
        """Whether that stored finding is masked under this run's release."""
        if identifier not in self._checked:
            recorder, (finding, stored) = self._recorder, self._recorder.corpus.look_up(identifier)
            now = checked_again(reduction.runner.of_source(stored.source), finding, stored)
            if now != finding:
                recorder.corpus.record(recorder.run, now, stored)
            self.note_masked(identifier, now.masked)
        return identifier in self.masked

    def explaining(self, symptom: str, suspects: list[Traits]) -> list[Cause]:
        """Of those that were met."""
        eligible = self._eligible(list(self.met), suspects)
        return [cause for cause in eligible if any(cause.explains(symptom, each) for each in suspects)]

    def explaining_roughly(self, symptom: str, suspects: list[Traits]) -> list[Cause]:
        eligible = self._eligible(self._all(), suspects)
        return [cause for cause in eligible if any(cause.explains_roughly(symptom, each) for each in suspects)]

    def named_by(self, failure: KernelFailure) -> Cause | None:
        alike = [each for each in self._all() if (each.symptom, marks(each.needs)) == (failure.symptom, failure.marks)]
        return alike[0] if alike and failure.names_its_cause else None

    def behind(self, reduced: Cause, is_finished: bool) -> Cause | None:
        eligible = self._eligible(self._all(), [reduced.needs])
        return most_particular((each for each in eligible if each.is_behind(reduced, is_finished)), reduced.symptom)

    def identifier(self, cause: Cause) -> str | None:
        return self.met.get(cause) or self.unconfirmed.get(cause)

    def take_in(self, cause: Cause, reduction: Reduction) -> str | None:
        """The ID of its finding. An unconfirmed one is run first, and stored if this toolchain has it."""
        if (identifier := self.identifier(cause)) and identifier not in list(self.met.values()):
            (finding, stored), recorder = self._recorder.corpus.look_up(identifier), self._recorder
            if not (fault := reduction.seen_again(finding, stored)):
                self.unconfirmed = {each: owner for each, owner in self.unconfirmed.items() if owner != identifier}
                if differences(stored.environment, recorder.environment):
                    every = (each for each, _ in triaged.bundled_findings().values())
                    self._fixed |= {identifier, *(each.id for each in every if identifier == each.duplicate_of)}
                return None
            stored = replace(stored, fault=fault, environment=recorder.environment)
            recorder.corpus.record(recorder.run, replace(finding, backend=recorder.settings.name), stored)
        return identifier

    def name(self, verdict: Verdict, present: Traits) -> tuple[str, Cause]:
        """The ID and the cause of a new finding. What is left of a fixed bug must not take over its triage."""
        identifier, cause = self._name(verdict, present)
        return finding_id(identifier) if identifier in self._fixed else identifier, cause

    def _name(self, verdict: Verdict, present: Traits) -> tuple[str, Cause]:
        failure = verdict.failure
        # Such a kernel cannot be reduced, and whether its compile crashes or is refused, and so its blame, is chance.
        if verdict.is_flaky:
            is_compile = failure.fault.kind is Kind.COMPILE_ERROR
            symptom = KernelSymptom.FLAKY_COMPILE if is_compile else KernelSymptom.FLAKY.format(failure.symptom)
            return finding_id(GENERATED, symptom, None, []), Cause(symptom)
        cause = Cause(failure.symptom, present - {Mark.SHOWN})
        parts, needs = (GENERATED, cause.symptom, verdict.attribution.blame), coarse(cause.needs)
        if failure.names_its_cause:
            return finding_id(*parts, sorted(failure.marks)), cause
        # Marks enter it only to tell it from another bug of the same needs.
        twins = [each for each in self._all() if (each.symptom, coarse(each.needs)) == (cause.symptom, needs)]
        if Mark.SHOWN in present and any(self.identifier(each) in self.masked for each in twins):
            cause = Cause(failure.symptom, present)
        ways = marks(cause.needs)
        is_taken = failure.fault.is_at_last_stage or any(marks(each.needs) != ways for each in twins)
        return finding_id(*parts, sorted(needs), *[sorted(ways)] * is_taken), cause

    def rename(self, old: str, new: str) -> None:
        self.met.update({cause: new for cause, identifier in list(self.met.items()) if identifier == old})

    def _eligible(self, causes: list[Cause], suspects: list[Traits]) -> list[Cause]:
        is_shown = any(Mark.SHOWN in each for each in suspects)
        return [each for each in causes if not (is_shown and self.identifier(each) in self.masked)]

    def _all(self) -> list[Cause]:
        return [*self.met, *self.unconfirmed]
