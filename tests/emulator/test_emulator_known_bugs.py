"""Each known bug shows on its witness, and its repaired twin is right there."""

import importlib.util
from pathlib import Path

import pytest
import torch
from emulation import run

from fuzzer.backends.interface import LastStage

FOLDER = Path(__file__).parent.parent / "known_bugs"
LATER = sorted(FOLDER.glob("later/*.py"))
NATIVE_KINDS = ("out-of-bounds", "race", "compile-error")


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def is_right(module, execution):
    inputs = module.witness()
    expected = module.reference(**inputs)
    got = torch.from_numpy(execution.after["out"]) if expected is None else execution.result
    rtol = 0 if getattr(got, "dtype", None) is torch.int32 else 2e-3
    try:
        torch.testing.assert_close(got, inputs["out"] if expected is None else expected, rtol=rtol, atol=0)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize(
    "path", sorted({*FOLDER.glob("*/*.py")} - {*LATER, *FOLDER.glob("reach/*.py")}), ids=lambda path: path.stem
)
def test_the_bug_shows(path):
    module = load(path)
    execution = run(getattr(module, "buggy", None) or module.valid, writable=["out"], **module.witness())
    assert {fault.kind for fault in execution.faults} == {module.KIND} & set(NATIVE_KINDS), execution.faults
    if module.KIND == "input-modified":
        assert [lead.details["input"] for lead in execution.leads] == ["logits"]
    elif module.KIND not in NATIVE_KINDS:
        assert not is_right(module, execution)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("kernels/*.py")), ids=lambda path: path.stem)
def test_the_twin_is_right(path):
    module = load(path)
    execution = run(module.fixed, writable=["out"], **module.witness())
    assert not execution.faults and not execution.leads, execution.faults
    assert is_right(module, execution)


@pytest.mark.parametrize("path", LATER, ids=lambda path: path.stem)
def test_a_bug_of_the_later_passes_shows_only_at_the_last_stage(path):
    module = load(path)
    assert is_right(module, run(module.valid, **module.witness()))
    execution = run(module.valid, last_stage=LastStage(getattr(module, "CANN", "8.5")), **module.witness())
    assert [fault.kind for fault in execution.faults] == [module.KIND] * (module.KIND in ("race", "crash"))
    assert module.KIND == "crash" or is_right(module, execution) == (module.KIND == "race")
