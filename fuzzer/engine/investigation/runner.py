"""Runs chosen cases of one target, whatever they do to their worker."""

from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.engine.common.messages import Address, Fit, Outcome, Run
from fuzzer.engine.pool.group import WorkerGroup, outside_any_case
from fuzzer.engine.pool.process import Died
from fuzzer.errors import ReferenceRaised, TargetError


class Runner:
    def __init__(self, group: WorkerGroup, target: Address, compile_seconds: float | None = None) -> None:
        self.group, self.target, self.compile_seconds = group, target, compile_seconds

    def fit_or_reason(self, case: Case, edit: Edit) -> Case | str:
        try:
            with outside_any_case():
                return self.group.main.ask(Fit(self.target, case, edit))
        except TargetError as error:
            return str(error)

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
    ) -> Outcome:
        """`cold` runs it in a spare worker, which starts with an empty compile cache.

        A target that turns out broken on this case only makes it skipped: a finding must not be lost over that.
        """
        worker = self.group.worker(backend, cold)
        request = Run(self.target, case, wait, artifacts, compile_seconds=self.compile_seconds)
        try:
            try:
                outcome = worker.ask(request, timeout)
            except Died as death:
                outcome = death.outcome()
        except TargetError as error:
            outcome = Outcome(
                skipped=str(error), reference_error=error.reason if isinstance(error, ReferenceRaised) else ""
            )
        if any(fault.fatal for fault in outcome.faults):
            worker.retire()
        return outcome
