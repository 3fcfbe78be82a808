"""Runs chosen cases of one target, whatever they do to their worker."""

import copy
import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from fuzzer.backends.interface import LastStage
from fuzzer.backends.registry import INTERPRETER
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.cases.recipe import Recipe
from fuzzer.dtypes import Array
from fuzzer.engine.common.effort import NO_EFFORT, Effort
from fuzzer.engine.common.messages import Address, DrawSmall, Expand, Fit, Outcome, Request, Run, Symptom
from fuzzer.engine.pool.group import Worker, WorkerGroup, outside_any_case
from fuzzer.engine.pool.process import Died
from fuzzer.errors import BackendUnavailable, ReferenceRaised, TargetError
from fuzzer.faults import Fault


class OutOfTime(Exception):
    pass


class Runner:
    def __init__(
        self, group: WorkerGroup, target: Address, compile_seconds: float | None = None, always_fresh: bool = False
    ) -> None:
        self.group, self.target, self.compile_seconds = group, target, compile_seconds
        self._always_fresh = always_fresh
        self._unused: set[Worker] = set()  # Those known to have called no launcher since they started.
        self.last_stage: LastStage | None = None
        self.effort = NO_EFFORT
        self.wait_seconds: float | None = None
        self.deadline = math.inf  # On the monotonic clock. Past it, `run` raises OutOfTime.

    def at(self, last_stage: LastStage | None) -> "Runner":
        """One that runs its cases at the last stage, or with None as the search does."""
        other = copy.copy(self)
        other.last_stage = last_stage
        return other

    def on_upstream(self) -> "Runner":
        other = self.at(None)
        other.group = self.group.on_upstream()
        return other

    def where(self, fault: Fault) -> "Runner":
        """One that runs its cases at the stage where that was seen, and with the effort that it took."""
        is_there = fault.is_at_last_stage and self.group.main.settings.spec.samples_last_stage
        other = self.at(LastStage() if is_there else None)
        other.effort = Effort.to_show(fault)
        return other

    def fit_or_reason(self, case: Case, edit: Edit) -> Case | str:
        return self._make(Fit(self.target, case, edit))

    def draw(self, how: Recipe | int) -> Case | None:
        """From a recipe, or a small one from a seed."""
        drawn = self._make(DrawSmall(self.target, how) if isinstance(how, int) else Expand(self.target, how))
        return drawn if isinstance(drawn, Case) else None

    def _make(self, request: Fit | Expand | DrawSmall) -> Case | str:
        try:
            with outside_any_case():
                made: Case | str = self.group.main.ask(cast("Request[Any]", request))
        except TargetError as error:
            return str(error)
        return made

    def fit(self, case: Case, edit: Edit) -> Case | None:
        fitted = self.fit_or_reason(case, edit)
        return fitted if isinstance(fitted, Case) else None

    def run(
        self,
        case: Case,
        *,
        backend: str = "",
        wait: bool = False,
        artifacts: bool = False,
        timeout: float | None = None,
        cold: bool = False,
        fresh: bool = False,
        pick_shift: int = 0,
        to_clear: bool = False,
        name_pass: Symptom | None = None,
    ) -> Outcome:
        """`cold` runs it in a spare worker, which starts with an empty compile cache. `fresh` runs it in a new process,
        as a case with earlier calls always is.

        A target that turns out broken on this case only makes it skipped: a finding must not be lost over that.
        """
        if time.monotonic() > self.deadline:
            raise OutOfTime
        worker = self.group.worker(backend, cold)
        if (fresh := fresh or self._always_fresh or bool(case.earlier)) and worker not in self._unused:
            worker.retire()
        self._unused.discard(worker)
        asked = (wait, self.last_stage, to_clear, name_pass, artifacts)
        request = Run(
            self.target, case, *asked, pick_shift=pick_shift, effort=self.effort, compile_seconds=self.compile_seconds
        )
        request = request if wait else replace(request, wait_seconds=self.wait_seconds)
        if self.last_stage and (problem := worker.install(self.last_stage.cann or worker.settings.cann)):
            return Outcome(skipped=problem)
        try:
            try:
                outcome = worker.ask(request, timeout)
                if (
                    outcome.lacks_reference
                    and not case.is_large
                    and (results := self._first_stage(worker, request, outcome))
                ):
                    outcome = worker.ask(replace(request, first_stage=results), timeout)
            except Died as death:
                outcome = (
                    Outcome(skipped=f"it is too slow: {death.cause}")
                    if death.timed_out and case.is_large
                    else death.outcome()
                )
        except TargetError as error:
            outcome = Outcome(
                skipped=str(error), reference_error=error.reason if isinstance(error, ReferenceRaised) else ""
            )
        if fresh or outcome.spoils_worker or any(fault.fatal for fault in outcome.faults):
            worker.retire()
            self._unused.add(worker)
        return outcome

    def _first_stage(self, worker: Worker, request: Run, outcome: Outcome) -> dict[str, Array]:
        """The results there stand in for the reference that a case lacks."""
        if worker.settings.name == INTERPRETER.name or (outcome.faults and not self.last_stage):
            return {}
        asked = Run(self.target, request.case, pick_shift=request.pick_shift, results=True)
        with suppress(Died, TargetError, BackendUnavailable):
            there = self.group.worker(INTERPRETER.name).ask(asked)
            # A library may choose other kernels there, which need not give the same answer.
            is_alike = {each.source for each in there.launches} == {each.source for each in outcome.launches}
            return there.results if is_alike and not there.faults else {}
        return {}
