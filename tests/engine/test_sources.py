"""A list of samples feeds the same search as specs do."""

import math
from dataclasses import replace

import numpy as np
import pytest
from commands import declare
from forking import fresh_process

from fuzzer.backends import selection
from fuzzer.backends.interface import Settings
from fuzzer.cases.assembly import Rejected
from fuzzer.cases.case import TensorData
from fuzzer.cases.edits import Edit
from fuzzer.cases.sources import source_of
from fuzzer.engine.common.heartbeat import Heartbeat
from fuzzer.engine.common.messages import Batch
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.search import Search
from fuzzer.limits import Limits
from fuzzer.targets.model import Function

SAMPLES = tuple({"x": TensorData.dense(np.array(each, np.float32))} for each in ([1, 2], [3], [4, -5, 6], [7]))


def search(folder):
    launcher, reference = Function(lambda x: x.abs(), ("x",)), Function(lambda x: x, ("x",))
    target = replace(declare(""), launcher=launcher, reference=reference, samples=SAMPLES)
    heartbeat = Heartbeat(folder / "beat")
    executor = Executor(selection.load(Settings("interpreter")), heartbeat)
    return Search(executor, heartbeat, Limits()).run_batch(target, Batch(None, 0, len(SAMPLES), math.inf))


def test_the_search_runs_samples_in_order_and_reports_the_one_that_fails(tmp_path):
    with fresh_process() as process:
        (failure,) = process.submit(search, tmp_path).result().failures
    assert (failure.fault.kind, failure.case.tensors["x"].values.tolist()) == ("mismatch", [4, -5, 6])
    source = source_of(replace(declare(""), samples=SAMPLES), Limits.case_bytes)
    assert source.fit(failure.case, Edit()) is failure.case
    with pytest.raises(Rejected):
        source.fit(failure.case, Edit(SAMPLES[0]))
