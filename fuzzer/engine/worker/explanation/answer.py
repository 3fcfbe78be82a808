"""Answers `Explain`."""

import time
from contextlib import suppress
from typing import Any, cast

import numpy as np

from fuzzer.corpus.records import Explanation
from fuzzer.engine.common.messages import Explain
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.explanation.compiler_bugs import of_compile_error, of_wrong_value
from fuzzer.engine.worker.explanation.kernel_bugs import of_kernel, untraced
from fuzzer.engine.worker.explanation.ranking import as_explanation, ranked_leads
from fuzzer.engine.worker.explanation.trials import Bench, Trial
from fuzzer.faults import Kind
from fuzzer.localisation.machine import Machine
from fuzzer.localisation.programs import Abandoned
from fuzzer.targets.model import Target


def explain(executor: Executor, target: Target, request: Explain) -> Explanation:
    if request.fault.kind is Kind.COMPILE_ERROR:
        return as_explanation(list(of_compile_error(request.fault, request.seconds)), [])
    bench, started = Bench(executor, Machine(), target, request), time.monotonic()
    untraceable = suppress(Abandoned, Exception)  # The suspects then say so.
    with bench.machine.in_place_of(cast(Any, executor.backend).driver), np.errstate(all="ignore"), untraceable:
        if request.compiled:
            return of_wrong_value(bench, request.compiled)
        if request.case.is_large or request.fault.kind is Kind.LIMIT:
            Trial.launch_nothing(bench)
        elif found := of_kernel(bench, started):
            return found
    return as_explanation(ranked_leads(list(untraced(bench))), [])
