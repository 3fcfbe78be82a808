"""Runs the launchers of `device_launchers` on a back end in a process of its own, as a worker does."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from forking import fresh_process

from fuzzer.backends import selection, toolchain
from fuzzer.backends.device import presence
from fuzzer.backends.interface import Call, Settings
from fuzzer.cases.case import TensorData

FAKE_CARD = Path(__file__).with_name("fake_card")
# What `npu` looks for before it starts. The stand-in uses none of it.
FAKE_CANN = {"ASCEND_HOME_PATH": str(FAKE_CARD), "TRITON_NPU_COMPILER_PATH": str(FAKE_CARD), "CC": "c++"}

_backend = None
_compiles = []


def counting(count, dtype="float32"):
    return TensorData.dense(np.arange(count).astype(dtype))


def require(backend):
    if backend == "cuda" and not presence.cards("cuda").names:
        pytest.skip("needs an NVIDIA GPU")
    if backend in ("npu", "emulator") and toolchain.front_end_problem():
        pytest.skip(toolchain.front_end_problem())


class Worker:
    def __init__(self, name, **environment):
        require(name)
        self._process = fresh_process()
        self.ask(_load, name, environment)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.shutdown()

    def ask(self, function, *args):
        return self._process.submit(function, *args).result()

    def execute(self, launcher, inputs, **options):
        """The execution, with its artifacts as a dict, its deferred checks settled, and `compiles` as reported."""
        return self.ask(_execute, launcher, inputs, options)

    def environment(self):
        return self.ask(_environment)


def _load(name, environment):
    global _backend
    if name == "npu":
        sys.path.insert(0, str(FAKE_CARD))
        os.environ.update(FAKE_CANN)
    os.environ.update(environment)
    _backend = selection.load(Settings(name, on_compile=_compiles.append))


def _environment():
    return _backend.environment()


def _execute(name, inputs, options):
    import device_launchers

    _compiles.clear()
    launcher = getattr(device_launchers, name)
    execution = _backend.execute(Call(lambda drawn: launcher(**drawn), inputs, **options))
    refusals = [fault for check in execution.deferred if (fault := check.result())]
    execution = replace(execution, artifacts=execution.artifacts(), deferred=refusals, winners={}, variants={})
    execution.compiles = list(_compiles)
    return execution
