"""Calls the bundled launchers on the emulator. It runs in a process of its own, which can hold only one Triton."""

import importlib.util
import io
import sys
from functools import cache
from typing import NamedTuple

import torch

from fuzzer.backends import selection
from fuzzer.backends.interface import Call, Settings
from fuzzer.cases.case import TensorData
from fuzzer.cases.storage import to_numpy


class Outcome(NamedTuple):
    result: object  # Or the message of a ValueError.
    after: dict
    launches: list


@cache
def _backend():
    return selection.load(Settings("emulator"))


@cache
def _module(path):
    spec = importlib.util.spec_from_file_location(f"library_{abs(hash(path))}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def pack(value):
    """Plain pickling fails on tensors of the wider unsigned types."""
    torch.save(value, stream := io.BytesIO())
    return stream.getvalue()


def unpack(packed):
    return torch.load(io.BytesIO(packed), weights_only=False)


def call(path, name, packed):
    backend, function = _backend(), getattr(_module(path), name)

    def launcher(given):
        try:
            return function(**given)
        except ValueError as error:
            return str(error)

    inputs = {
        key: TensorData(to_numpy(value).copy(), value.stride()) if isinstance(value, torch.Tensor) else value
        for key, value in unpack(packed).items()
    }
    tensors = frozenset(key for key, value in inputs.items() if isinstance(value, TensorData))
    execution = backend.execute(Call(launcher, inputs, writable=tensors))
    faults = [*execution.faults, *filter(None, (check.result() for check in execution.deferred))]
    assert execution.completed and not faults, faults
    result = tuple(execution.result) if isinstance(execution.result, tuple) else execution.result
    return pack(Outcome(result, execution.after, execution.launches))
