"""Which finding each cause belongs to, among those in the corpus and the bundled ones."""

from dataclasses import replace

from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED, Status, finding_id
from fuzzer.engine.common.signatures import KernelFailure
from fuzzer.engine.compiler.causes import Cause, most_particular
from fuzzer.engine.compiler.reduce import Reduction, Verdict
from fuzzer.engine.run.recorder import Recorder
from fuzzer.faults import Kind
from fuzzer.generator.traits import Traits, coarse, marks

# No kernel can be reduced to what such a failure needs, so all those of one sort are one finding.
_FLAKY = "in only some compiles"
_TOOLCHAIN = ("triton-ascend", "ascendnpu-ir")


class KnownCauses:
    """What ships only names a cause that a run has come upon by itself. It never shapes a kernel before that."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        known = [each for each, _ in triaged.bundled_findings().values() if each.file == GENERATED]
        origin = "emulator" if recorder.backend == "npu" else recorder.backend  # The two have one front end.
        # All the duplicates of a bug lead to one finding.
        self.known = {Cause.of(each): each.duplicate_of or each.id for each in known if each.backend == origin}
        self._fixed: set[str] = set()  # The bundled findings, faces too, that a later toolchain no longer has.
        stored = recorder.corpus.findings("file = ? AND backend = ? AND investigated", GENERATED, recorder.backend)
        today = {each.id: each for each in known}  # An earlier release stored them without marks.
        self.met = {Cause.of(today.get(each.id, each)): each.id for each in stored if each.status is not Status.FIXED}

    def explaining(self, symptom: str, suspects: list[Traits]) -> list[Cause]:
        """Of those that were met."""
        return [cause for cause in list(self.met) if any(cause.explains(symptom, each) for each in suspects)]

    def explaining_roughly(self, symptom: str, suspects: list[Traits]) -> list[Cause]:
        return [cause for cause in self._all() if any(cause.explains_roughly(symptom, each) for each in suspects)]

    def named_by(self, failure: KernelFailure) -> Cause | None:
        alike = [each for each in self._all() if (each.symptom, marks(each.needs)) == (failure.symptom, failure.marks)]
        return alike[0] if alike and failure.names_its_cause else None

    def behind(self, reduced: Cause, is_finished: bool) -> Cause | None:
        return most_particular((each for each in self._all() if each.is_behind(reduced, is_finished)), reduced.symptom)

    def identifier(self, cause: Cause) -> str | None:
        return self.met.get(cause) or self.known.get(cause)

    def take_in(self, cause: Cause, reduction: Reduction) -> str | None:
        """The ID of its finding. A bundled one is stored now, if this toolchain has it."""
        if (identifier := self.identifier(cause)) and identifier not in list(self.met.values()):
            (finding, stored), recorder = triaged.bundled_findings()[identifier], self._recorder
            if not (fault := reduction.seen_again(finding, stored)):
                self.known = {each: owner for each, owner in self.known.items() if owner != identifier}
                if any(recorder.environment.get(part) != stored.environment.get(part) for part in _TOOLCHAIN):
                    every = (each for each, _ in triaged.bundled_findings().values())
                    self._fixed |= {each.id for each in every if identifier in (each.id, each.duplicate_of)}
                return None
            stored = replace(stored, fault=fault, environment=recorder.environment)
            recorder.corpus.record(recorder.run, replace(finding, backend=recorder.backend), stored)
        return identifier

    def name(self, verdict: Verdict) -> tuple[str, Cause]:
        """The ID and the cause of a new finding. What is left of a fixed bug must not take over its triage."""
        identifier, cause = self._name(verdict)
        return finding_id(identifier) if identifier in self._fixed else identifier, cause

    def _name(self, verdict: Verdict) -> tuple[str, Cause]:
        failure = verdict.failure
        if verdict.is_flaky:  # Whether such a compile crashes or is refused, and so its blame, is chance too.
            symptom = f"{'a failure' if failure.fault.kind is Kind.COMPILE_ERROR else failure.symptom} {_FLAKY}"
            return finding_id(GENERATED, symptom, None, []), Cause(symptom)
        cause = Cause(failure.symptom, verdict.candidate.traits | failure.marks)
        parts, needs = (GENERATED, cause.symptom, verdict.attribution.blame), coarse(cause.needs)
        if failure.names_its_cause:
            return finding_id(*parts, sorted(failure.marks)), cause
        # Marks enter it only to tell it from another bug of the same needs.
        twins = [each for each in self._all() if (each.symptom, coarse(each.needs)) == (cause.symptom, needs)]
        is_taken = any(marks(each.needs) != failure.marks for each in twins)
        return finding_id(*parts, sorted(needs), *[sorted(failure.marks)] * is_taken), cause

    def rename(self, old: str, new: str) -> None:
        self.met.update({cause: new for cause, identifier in list(self.met.items()) if identifier == old})

    def _all(self) -> list[Cause]:
        return [*self.met, *self.known]
