"""Runs a known bug's witness as the fuzzer would."""

import runpy
from pathlib import Path
from unittest.mock import Mock

from interpreter_worker import backends, data_of

from fuzzer.cases.case import Case
from fuzzer.engine.worker.execute import Executor
from fuzzer.targets.loading import Loader


def kinds_shown(path, name):
    """The kind of finding that the file expects, and those that its witness shows."""
    module, target = runpy.run_path(path), Loader().load(Path(path))[name]
    inputs = {key: data_of(value) if hasattr(value, "stride") else value for key, value in module["witness"]().items()}
    # A witness leaves out the names of its dtypes, which a case has.
    typed = {key: spec for key, spec in target.inputs.items() if getattr(spec, "dtype_is_drawn", False)}
    inputs |= {spec.dtype: inputs[key].values.dtype.name for key, spec in typed.items()}
    outcome, _ = Executor(backends[0], heartbeat=Mock()).run(target, Case(inputs))
    assert not outcome.skipped, outcome.skipped
    return module["KIND"], {str(fault.kind) for fault in outcome.faults}
