"""Takes several cases through each step together: all are launched, then all are judged, then all are counted.

One case runs more code than the processor's caches hold, so a step is quicker when it is repeated at once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch

from fuzzer.backends.interface import Execution
from fuzzer.backends.launches import reference_running
from fuzzer.cases.case import Case
from fuzzer.cases.recipe import Recipe
from fuzzer.cases.transfers import map_tensors
from fuzzer.engine.common.effort import Effort
from fuzzer.engine.common.messages import Outcome
from fuzzer.engine.worker.case_run import CaseRun
from fuzzer.engine.worker.checks import arrays_of
from fuzzer.engine.worker.execute import Executor
from fuzzer.errors import TargetError, Unsupported
from fuzzer.faults import Fault
from fuzzer.oracle.shadows import whole_storage
from fuzzer.oracle.verdict import Outputs, Verdict
from fuzzer.targets.model import Target

# Failures must be this rare: one that has waited is judged twice, and a crash loses the cases that wait.
_CASES_PER_FAILURE = 128
_MOST_HELD_BYTES = 1 << 21  # For one output.


class Attempt(NamedTuple):
    case: Case
    recipe: Recipe
    dtypes: str
    measure: bool
    effort: Effort


Result = tuple[Attempt, Outcome, Execution]


class Chunks:
    """Of one target."""

    def __init__(self, executor: Executor, target: Target) -> None:
        self._executor, self._target = executor, target
        self._can_wait = bool(target.reference)  # Without one, a case is compared with its own reruns.

    def pays(self, cases: int, failures: int) -> bool:
        """Given those of the target so far."""
        return self._can_wait and cases >= _CASES_PER_FAILURE * (failures + 1)

    def run(self, attempts: Sequence[Attempt], calls: list[Recipe], must_end: Callable[[], bool]) -> Iterator[Result]:
        """Adds each launch's recipe to `calls`. Once `must_end` holds, no more are launched.

        After a fatal fault, no more are judged.
        """
        if len(attempts) == 1:
            calls.append(attempts[0].recipe)
            yield self._finish(attempts[0], None)
            return
        waiting: list[tuple[Attempt, _EarlyRun]] = []
        for attempt, run in [(each, _EarlyRun(self._executor, self._target, each)) for each in attempts]:
            self._executor.heartbeat.note(attempt.recipe)
            calls.append(attempt.recipe)
            if run.launch_early():
                waiting.append((attempt, run))
            else:
                yield self._finish(attempt, run)
            if self._executor.is_spoilt:
                return
            if must_end():
                break
        waiting.sort(key=lambda each: each[1].needs_allowance())
        results: list[Result] = []
        for attempt, run in waiting:
            results.append(result := self._finish(attempt, run))
            self._can_wait &= not run.was_misjudged
            if self._executor.is_spoilt:
                break
            if result[1].faults:  # It may end the batch.
                yield from results
                results.clear()
        yield from results

    def _finish(self, attempt: Attempt, begun: CaseRun | None) -> Result:
        executor, (case, recipe, _, measure, effort) = self._executor, attempt
        executor.heartbeat.note(recipe)
        return attempt, *executor.run(self._target, case, measure, effort=effort, begun=begun)


class _CannotHold(Exception):
    """An output is too large, or of a kind that is not copied."""


class _EarlyRun(CaseRun):
    """Other cases may be launched between its launch and its verdict."""

    def __init__(self, executor: Executor, target: Target, attempt: Attempt) -> None:
        effort = attempt.effort._replace(twice=False)
        super().__init__(executor, target, None, attempt.case, attempt.measure, effort=effort)
        self._recipe = attempt.recipe
        self.was_misjudged = False  # It failed only because it had waited.
        self._execution: Execution | None = None
        self._unchanged: Execution | None = None  # The launch whose inputs were found as they should be.
        self._held: Outputs | None = None
        self._first: list[Verdict | None] = []  # The first tier's answer, until it is used.

    def launch_early(self) -> bool:
        """True if nothing is amiss so far. It then holds nothing that a later launch could change."""
        try:
            self._execution = execution = self.launch()
        except Unsupported:  # `run` meets it again.
            return False
        is_sound = execution.completed and not (execution.faults or execution.leads or self.case.broken)
        if not is_sound or execution.winners or self._changed_inputs(execution):
            return False
        self._unchanged = execution
        # The next launch gets the memory that this frees, which is still in the caches.
        needed = self.compared.writable.union(self.target.compare.needs if self.target.compare else ())
        execution.after = {name: each.copy() for name, each in execution.after.items() if name in needed}
        try:
            execution.result = map_tensors(_own_copy, execution.result)
            self._held = self.compared.of_launcher(execution)
        except (_CannotHold, TargetError):
            return False
        return True

    def needs_allowance(self) -> bool:
        """Tries the first tier."""
        assert self._held is not None
        self.heartbeat.note(self._recipe)  # The reference may crash or hang.
        with suppress(TargetError, Unsupported):  # `run` meets it again.
            self._first = [super()._in_first_tier(self._held)]
        return self.measure or not any(self._first)

    def run(self) -> tuple[Outcome, Execution]:
        execution = self._execution or self.launch()
        if self._held is None:
            return self._outcome(execution)
        with suppress(TargetError):
            if not (result := self._outcome(execution))[0].faults:
                return result
        # The reference may read what the launcher has noted of its last call, which must then be this case's.
        self._held, self.varies = None, False
        before, again = self._expected(), self.launch()
        result = self._outcome(execution if self._expected() == before else again)
        self.was_misjudged = not result[0].faults
        return result

    def _expected(self) -> list[bytes]:
        with suppress(Exception, Unsupported), reference_running():
            outputs = arrays_of(self._references_outputs(self.compared.host_inputs()))
            return [each.tobytes() for each in outputs.values()]
        return []

    def _changed_inputs(self, execution: Execution) -> list[Fault]:
        return [] if execution is self._unchanged else super()._changed_inputs(execution)

    def _launchers_outputs(self, execution: Execution) -> Outputs:
        return super()._launchers_outputs(execution) if self._held is None else self._held

    def _in_first_tier(self, got: Outputs) -> Verdict | None:
        return self._first.pop() if self._first else super()._in_first_tier(got)


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    """With the same strides, which `compare` may look at."""
    if tensor.layout is not torch.strided or tensor.untyped_storage().nbytes() > _MOST_HELD_BYTES:
        raise _CannotHold
    if tensor.is_contiguous():
        return tensor.clone()
    return whole_storage(tensor).clone().as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
