"""Makes the recorded calls again with drawn values, and mends the draft until those that passed in the tests pass.

Where a test passed, a failure of the like call is the draft's fault as a rule, and would be a false alarm.
"""

import math
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fuzzer.drafting import trying
from fuzzer.drafting.choosing import Subject
from fuzzer.drafting.inference.draft import FUNCTION, Draft, infer
from fuzzer.drafting.inference.feedback import Feedback
from fuzzer.drafting.inference.rehearsals import Rehearsal
from fuzzer.drafting.writing import render
from fuzzer.engine.common.messages import Address, Outcome
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import WorkerGroup, load
from fuzzer.errors import NpufuzzError, TargetError
from fuzzer.faults import LOST_MASK, Fault, Kind
from fuzzer.targets.locate import TargetFile

_SMALL, _LARGE = 1 << 16, 1 << 21  # The elements of a first try, and of a last.
_MOST_ROUNDS = 24
_MENDING_SECONDS = 30  # Then a reference that disagrees is dropped at once.
_NO_GRADIENT = "gives the launcher no gradient"
_STRAYS = (Kind.OUT_OF_BOUNDS, Kind.RACE, Kind.HANG, Kind.CRASH)


@dataclass
class _Try:
    rehearsal: Rehearsal
    outcome: Outcome

    def faults(self, *kinds: Kind) -> list[Fault]:
        return [each for each in (*self.outcome.faults, *self.outcome.shadowed) if each.kind in kinds]

    @property
    def outputs(self) -> set[str]:
        """Those that are wrong."""
        return {str(each.details.get("output")) for each in self.faults(Kind.MISMATCH, Kind.UNINITIALIZED)}

    @property
    def stray(self) -> str:
        """An access out of bounds that the source asks for, and not only the compiler."""
        return next((each.summary for each in self.faults(Kind.OUT_OF_BOUNDS) if LOST_MASK not in each.summary), "")

    @property
    def has_raised(self) -> bool:
        return bool(self.faults(Kind.EXCEPTION)) and self.rehearsal.has_returned

    @property
    def is_clean(self) -> bool:
        is_skipped = self.outcome.skipped and not (self.outcome.is_unsupported or self.outcome.refused)
        return not (is_skipped or self.has_raised or self.outputs or self.faults(*_STRAYS))


class Settling:
    def __init__(self, subject: Subject, folder: Path, group: WorkerGroup, files: ExitStack) -> None:
        """`files` keeps the drafts that are tried, since a worker that has lost one imports the library again."""
        self._subject, self._folder, self._group, self._files = subject, folder, group, files
        self._deadline = math.inf if subject.is_to_be_read else time.monotonic() + _MENDING_SECONDS

    def draft(self, narrows: bool) -> Draft:
        """Raises `NpufuzzError` if no draft can make the tests' calls, unless somebody is there to mend it."""
        feedback, settled = Feedback(), set[str]()
        for _ in range(_MOST_ROUNDS):
            draft = infer(self._subject, feedback)
            try:
                revised = self._revised(draft, feedback, settled)
            except TargetError:
                if self._subject.is_to_be_read and (self._subject.is_reference_given or not draft.reference_body):
                    return draft
                if not draft.reference_body:
                    raise
                keys = {each.reference for each in draft.rehearsals}  # Its import may be what fails.
                revised = replace(feedback, distrusted=feedback.distrusted | keys)
            if revised == feedback:
                break
            feedback = revised
        else:
            keys = {each.reference for each in infer(self._subject, feedback).rehearsals} - settled
            feedback = replace(feedback, distrusted=feedback.distrusted | keys | {FUNCTION} - settled)
        return infer(self._subject, self._narrowed(feedback) if narrows else feedback)

    def _runner(self, draft: Draft) -> Runner:
        """Its file is beside the output, where its imports mean the same."""
        options: dict[str, Any] = {"dir": self._folder, "prefix": "npufuzz_draft_", "suffix": ".py", "buffering": 0}
        file = self._files.enter_context(tempfile.NamedTemporaryFile(**options))  # noqa: SIM115
        file.write(render(draft, self._subject, self._folder, with_seen=False).encode())
        load(self._group.main, TargetFile(Path(file.name), "its draft"))
        return Runner(self._group, Address(Path(file.name), draft.name))

    def _narrowed(self, feedback: Feedback) -> Feedback:
        def probe(draft: Draft) -> Feedback:
            roomy = [each for each in draft.rehearsals if all(each.values.get(size.name, 0) > 1 for size in draft.free)]
            found = trying.narrowed(self._runner(draft), draft, (roomy or draft.rehearsals)[0].within(_SMALL))
            return replace(feedback, narrowed=found, stuck=[name for name, within in found.items() if not within.step])

        first = probe(draft := infer(self._subject, feedback))
        tied = infer(self._subject, replace(feedback, stuck=first.stuck))
        return replace(probe(tied), stuck=first.stuck) if len(tied.free) < len(draft.free) else first

    def _tries(self, runner: Runner, draft: Draft, key: str) -> list[_Try]:
        """Of the calls with that reference. It must hold for each set of recorded integers, since that never varies."""
        calls = [each for each in draft.rehearsals if each.reference == key]
        calls, tries = [each for each in calls if each.has_returned] or calls, list[_Try]()
        for integers in dict.fromkeys(each.integers for each in calls):
            tries = self._until_clean(runner, draft, [each for each in calls if each.integers == integers])
            if not tries[-1].is_clean:
                break
        return tries

    def _until_clean(self, runner: Runner, draft: Draft, calls: list[Rehearsal]) -> list[_Try]:
        plan = [each.within(_SMALL) for each in (calls * 2)[:2]] + [each.within(_LARGE) for each in calls[:1]]
        plan = plan[:1] if plan[0].elements > _LARGE else plan
        tries: list[_Try] = []
        for seed, rehearsal in enumerate(plan, 1):
            try:
                outcome = runner.run(trying.case_of(runner, draft, rehearsal, seed))
            except TargetError as error:
                outcome = Outcome(skipped=str(error))
            tries.append(_Try(rehearsal, outcome))
            is_slow = "time" in outcome.skipped or any(each.fatal for each in outcome.faults)
            if tries[-1].is_clean or is_slow or time.monotonic() > self._deadline:
                break
        return tries

    def _revised(self, draft: Draft, feedback: Feedback, settled: set[str]) -> Feedback:
        runner = self._runner(draft)
        for key in dict.fromkeys(each.reference for each in draft.rehearsals):
            if key not in settled:
                if (revised := self._mended(draft, feedback, key, self._tries(runner, draft, key))) != feedback:
                    return revised
                settled.add(key)
        return feedback

    def _tries_with(self, feedback: Feedback, key: str) -> list[_Try]:
        """Empty once the time for mending is up."""
        draft = infer(self._subject, feedback)
        return self._tries(self._runner(draft), draft, key) if time.monotonic() < self._deadline else []

    def _helps(self, feedback: Feedback, key: str) -> bool:
        return any(each.is_clean for each in self._tries_with(feedback, key))

    def _fails_only_further_out(self, feedback: Feedback, key: str) -> bool:
        """Whether it is right to the last digits for the tests' values, and far off beyond them: a bug, that is."""
        if not any(each.is_clean for each in self._tries_with(replace(feedback, is_narrow=True), key)[:1]):
            return False
        return any(e.outputs for e in self._tries_with(replace(feedback, is_loose=True, is_narrow=False), key)[-1:])

    def _mended(self, draft: Draft, feedback: Feedback, key: str, tries: list[_Try]) -> Feedback:
        last, has_gradients = tries[-1], "gradients" in draft.sheet.keywords
        changed = {str(fault.details["input"]) for each in tries for fault in each.faults(Kind.INPUT_MODIFIED)}
        if has_gradients and not changed <= set(feedback.overwritten):
            return replace(feedback, overwritten=tuple(sorted({*feedback.overwritten, *changed})))
        wrong = [fault for each in tries for fault in each.faults(Kind.MISMATCH, Kind.IMPRECISE)]
        frozen = {
            str(each.details.get("output")).removesuffix(".grad") for each in wrong if _NO_GRADIENT in each.summary
        }
        if not frozen <= feedback.frozen and not self._subject.is_reference_given:
            return replace(feedback, frozen=feedback.frozen | frozen)
        if (
            key == FUNCTION
            and any(parts := _common_parts(last))
            and not feedback.launchers_part + feedback.references_part
        ):
            return replace(feedback, launchers_part=parts[0], references_part=parts[1])
        if last.is_clean or (key == FUNCTION and self._subject.is_reference_given):
            return feedback
        if stray := last.rehearsal.integers and last.stray:
            # A test passes as a rule though its made-up indices point astray. That is no bug of the kernel's.
            if all(each.integers == last.rehearsal.integers for each in draft.rehearsals):
                return self._given_up(feedback, f"the indices in its tests may not be valid: {stray}")
            return replace(feedback, invalid=feedback.invalid | {last.rehearsal.integers})
        is_only_backward = bool(last.outputs) and all(each.endswith(".grad") for each in last.outputs)
        remedies: list[dict[str, Any]] = [{"holds_integers": True}] * draft.has_integers
        remedies += [{"only_first_gradient": True}] * (has_gradients and is_only_backward and bool(key))
        is_idle = has_gradients and not key and bool(draft.reference_body)  # It returns nothing to differentiate.
        if is_idle and not last.has_raised:
            return feedback
        remedies += [{"has_gradients": False}] * (has_gradients and bool(last.has_raised or last.outcome.skipped))
        has_failed = any(each.has_failed for each in draft.rehearsals if each.reference == key)
        if key and last.outputs and not has_failed:
            remedies += [{"keeps_constants": True}] * bool(draft.constants) + [{"is_loose": True}] * (key != FUNCTION)
        for remedy in remedies:
            if (revised := replace(feedback, **remedy)) != feedback and self._helps(revised, key):
                # A kernel that is right only for weights of 1, which the reference is handed too, has a bug.
                is_a_bug = "keeps_constants" in remedy and not draft.copied_constants and _has_others(draft)
                is_a_bug |= "is_loose" in remedy and self._fails_only_further_out(feedback, key)
                return feedback if is_a_bug else revised
        if key == FUNCTION and last.outputs and self._fails_only_further_out(feedback, key):
            return feedback
        return self._unmended(feedback, key, tries, has_failed or is_only_backward)

    def _unmended(self, feedback: Feedback, key: str, tries: list[_Try], may_be_wrong: bool) -> Feedback:
        last = tries[-1]
        if all(each.has_raised for each in tries) and any(each.rehearsal.was_run for each in tries):
            return self._given_up(feedback, f"outside its tests it raises {last.faults(Kind.EXCEPTION)[0].summary}")
        if key:
            is_trusted = not last.outcome.skipped and (may_be_wrong or not last.outputs)
            return feedback if is_trusted else replace(feedback, distrusted=feedback.distrusted | {key})
        if all(each.outcome.skipped for each in tries):
            return self._given_up(feedback, f"the tests' calls cannot be made again: {last.outcome.skipped}")
        unwritten = {str(each.details.get("output")) for each in last.faults(Kind.UNINITIALIZED)}
        is_by_design = all(each.faults(Kind.UNINITIALIZED) for each in tries) and not last.faults(*_STRAYS)
        return replace(feedback, unwritten=feedback.unwritten | unwritten) if is_by_design else feedback

    def _given_up(self, feedback: Feedback, why: str) -> Feedback:
        if not self._subject.is_to_be_read:
            raise NpufuzzError(why)
        return feedback


def _has_others(draft: Draft) -> bool:
    """Whether the tests gave some tensor varied values. If none, the reference may be right only for theirs."""
    return len(draft.rehearsals[0].tensors) > len(draft.constants)


def _common_parts(tried: _Try) -> tuple[str, str]:
    """One side may return more than the other, such as what a backward pass will need. That comes last, as a rule."""
    for fault in tried.faults(Kind.MISMATCH):
        lengths: Any = fault.details.get("lengths", [None])  # 0 for a single tensor.
        if fault.details.get("output") == "result" and None not in lengths:
            part = f"[:{min(lengths)}]" if min(lengths) else "[0]"
            return (part, "") if lengths[0] > lengths[1] else ("", part)
    return "", ""
