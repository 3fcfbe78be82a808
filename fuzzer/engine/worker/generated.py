"""A worker's part in a compiler run: draws kernels, and runs them as it does any target."""

import itertools
import linecache
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuzzer.backends import front_ends, toolchain
from fuzzer.backends.interface import LastStage, only_when_awaited
from fuzzer.cases.storage import to_torch
from fuzzer.engine.common.generated import Draw, Try
from fuzzer.engine.common.heartbeat import Phase
from fuzzer.engine.common.kernel_symptoms import KernelFailure, KernelSymptom, failure_in
from fuzzer.engine.common.messages import Outcome, Symptom
from fuzzer.engine.worker import last_stage
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.last_stage import LastStageRun
from fuzzer.faults import Kind
from fuzzer.generator.drawing import Drawn, draw
from fuzzer.generator.evaluation import Evaluation
from fuzzer.generator.target_file import case_of, target_source
from fuzzer.targets.declare import DECLARED
from fuzzer.targets.model import Function

_LAST_STAGE = LastStage(most_steps=100_000)
_serial = itertools.count()


def answer(request: Draw | Try, executor: Executor, folder: Path) -> Drawn | list[Outcome]:
    executor.heartbeat.enter(Phase.DRAWING)
    if isinstance(request, Draw):
        return draw(request.seed, request.is_ascend, request.avoided)
    # The emulator's compile cache knows a kernel by its file too, so this makes each try a new compile.
    path = folder / f"kernel-{os.getpid()}-{next(_serial)}.py"
    source = target_source(request.kernel, request.evaluations[0], with_values=False)
    path.write_text(front_ends.in_its_names(source, toolchain.front_end()))
    try:
        with only_when_awaited():
            return _run(request, executor, path)
    finally:
        path.unlink()
        linecache.cache.pop(str(path), None)


def _run(request: Try, executor: Executor, path: Path) -> list[Outcome]:
    scope: dict[str, Any] = {"__name__": path.stem, "__file__": str(path)}
    exec(compile(path.read_text(), path, "exec"), scope)  # Not imported, or the worker would keep every one.
    target, outcomes, runs = scope[DECLARED][0], [], []
    for evaluation in request.evaluations:
        judged, case = replace(target, reference=_reference(evaluation)), case_of(evaluation.arguments)
        outcome, execution = executor.run(judged, case)
        runs.append(LastStageRun(executor, judged, case, _LAST_STAGE))
        failure = failure_in(outcome)
        if failure and request.must_show and not _shows_alike(failure, runs[-1].run()[0]):
            outcome, failure = Outcome(), None
        outcomes.append(outcome)
        outcome.artifacts = execution.artifacts() if outcome.faults else {}
        if outcome.skipped or (failure and failure.symptom != KernelSymptom.BAD_READ):
            return outcomes
    if not request.later_passes:
        return outcomes
    executor.heartbeat.enter(Phase.WAITING)
    if refusals := list(filter(None, (check.result() for check in execution.deferred))):
        outcome.faults, outcome.obstacle = [*outcome.faults, *refusals], last_stage.REFUSED
        return outcomes
    for count, (outcome, run) in enumerate(zip(outcomes, runs, strict=True), 1):
        last, execution = run.run()
        outcome.obstacle = "" if last.skipped == last_stage.GUESSED else last.skipped
        failure = failure_in(last)
        if failure and not (outcome.faults and failure.manner == KernelSymptom.BAD_READ):
            last.obstacle, last.artifacts = "", last_stage.texts(execution)
            last.guilty = run.guilty_pass(Symptom.of(failure.fault), execution) if request.name_pass else None
            return [*outcomes[: count - 1], last]
    return outcomes


def _shows_alike(failure: KernelFailure, last: Outcome) -> bool:
    """Another wrong value there is another bug's. One that comes of unwritten memory is never the same twice."""
    other = failure_in(last)
    if not other or other.manner != failure.symptom:
        return False
    got = (str(each.fault.details.get("got")) for each in (failure, other))
    return failure.fault.kind is not Kind.MISMATCH or len(set(got)) == 1


def _reference(evaluation: Evaluation) -> Function:
    def reference(**outputs: Any) -> None:
        for name, values in evaluation.expected.items():
            outputs[name].copy_(to_torch(values))

    return Function(reference, tuple(evaluation.expected))
