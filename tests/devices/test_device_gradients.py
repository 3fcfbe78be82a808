"""A backward pass gets the same checks as a forward one, on every back end."""

import tempfile
from pathlib import Path

import device_harness
import numpy as np
import pytest
from commands import ROOT, load

from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.edits import Edit
from fuzzer.cases.fitting import fit
from fuzzer.engine.common.heartbeat import Heartbeat
from fuzzer.engine.worker.execute import Executor

VALUES = np.linspace(-3, 4, 18, dtype=np.float32).reshape(2, 9)
LAYOUTS = {
    "dense": TensorData.dense(VALUES),
    "transposed": TensorData(VALUES, (1, 2)),
    "broadcast": TensorData(np.full((2, 9), 3, np.float32), (0, 0)),
    "sliced": TensorData(VALUES, (12, 1), 3),
}
TRIED = [
    *(("planted", "", layout) for layout in LAYOUTS),
    *(("planted", bug, "dense") for bug in ("slope", "missing", "overrun", "unwritten")),
    ("planted", "strides", "transposed"),
    ("compared", "", "dense"),
]


def _try_all():
    targets, found = load(ROOT / "tests/gradients/subjects/trained.py"), {}
    with tempfile.NamedTemporaryFile() as page:
        executor = Executor(device_harness._backend, Heartbeat(Path(page.name)))
        for name, bug, layout in TRIED:
            inputs = {"N": 9, "batch": (2,), "BUG": bug, "x": LAYOUTS["dense"], "w": LAYOUTS["dense"]}
            case = fit(targets[name], Case({**inputs, "upstream(result[0])": LAYOUTS[layout]}), Edit(), 1 << 20)
            found[name, bug, layout] = executor.run(targets[name], case)[0]
    return found


@pytest.fixture(scope="module", params=["emulator", "interpreter", "npu", "cuda"])
def outcomes(request, worker):
    return worker(request.param).ask(_try_all)


def test_a_right_backward_pass_is_judged_and_clean(outcomes):
    right = [outcome for (_, bug, _), outcome in outcomes.items() if not bug]
    assert [(each.faults, each.skipped) for each in right] == [([], "")] * 5
    assert [each.judged for each in right] == [3 * 18 + 1] * 4 + [16 + 2 * 18]


def test_each_bug_of_a_backward_pass_gets_its_kind(outcomes):
    found = {bug: [(f.kind, f.details.get("output")) for f in each.faults] for (_, bug, _), each in outcomes.items()}
    assert found == {
        "": [],
        "slope": [("mismatch", "x.grad")],
        "missing": [("mismatch", "w.grad")],
        "strides": [("mismatch", "x.grad")],
        "overrun": [("out-of-bounds", None)],
        "unwritten": [("uninitialized", "w.grad")],
    }
