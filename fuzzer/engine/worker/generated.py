"""A worker's part in a compiler run: draws kernels, and runs them as it does any target."""

import itertools
import linecache
import os
import random
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuzzer.backends.interface import only_when_awaited
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.sources import source_of
from fuzzer.cases.storage import to_torch
from fuzzer.engine.common.generated import Draw, Try
from fuzzer.engine.common.heartbeat import Phase
from fuzzer.engine.common.kernel_symptoms import KernelSymptom, failure_in
from fuzzer.engine.common.messages import Outcome
from fuzzer.engine.worker.execute import Executor
from fuzzer.generator.drawing import Drawn, draw
from fuzzer.generator.evaluation import Evaluation
from fuzzer.generator.target_file import case_of, target_source
from fuzzer.limits import Limits
from fuzzer.targets.declare import DECLARED
from fuzzer.targets.model import Function

_serial = itertools.count()


def answer(request: Draw | Try, executor: Executor, folder: Path) -> Drawn | list[Outcome]:
    executor.heartbeat.enter(Phase.DRAWING)
    if isinstance(request, Draw):
        return draw(request.seed, request.is_ascend, request.avoided)
    # The emulator's compile cache knows a kernel by its file too, so this makes each try a new compile.
    path = folder / f"kernel-{os.getpid()}-{next(_serial)}.py"
    path.write_text(target_source(request.kernel, request.evaluations[0], with_values=False))
    try:
        with only_when_awaited():
            return _run(request, executor, path)
    finally:
        path.unlink()
        linecache.cache.pop(str(path), None)


def _run(request: Try, executor: Executor, path: Path) -> list[Outcome]:
    scope: dict[str, Any] = {"__name__": path.stem, "__file__": str(path)}
    exec(compile(path.read_text(), path, "exec"), scope)  # Not imported, or the worker would keep every one.
    target = replace(scope[DECLARED][0], samples=tuple(case_of(each.arguments).inputs for each in request.evaluations))
    source, outcomes = source_of(target, Limits.case_bytes), []
    for evaluation, recipe in zip(request.evaluations, source.recipes(random.Random(0), 0), strict=False):
        case = source.draw(recipe, Landmarks()).case
        outcome, execution = executor.run(replace(target, reference=_reference(evaluation)), case)
        outcomes.append(outcome)
        outcome.artifacts = execution.artifacts() if outcome.faults else {}
        if outcome.skipped or ((failure := failure_in(outcome)) and failure.symptom != KernelSymptom.BAD_READ):
            return outcomes
    if request.later_passes:
        executor.heartbeat.enter(Phase.WAITING)
        outcome.faults += filter(None, (check.result() for check in execution.deferred))
    return outcomes


def _reference(evaluation: Evaluation) -> Function:
    def reference(**outputs: Any) -> None:
        for name, values in evaluation.expected.items():
            outputs[name].copy_(to_torch(values))

    return Function(reference, tuple(evaluation.expected))
