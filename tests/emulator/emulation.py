"""What the emulator's tests share. `triton` and `tl` are real in the worker, and inert where pytest collects."""

import os
from contextlib import nullcontext
from unittest import mock

from sharing import share_host_tensors

from fuzzer.backends import selection, toolchain
from fuzzer.backends.interface import Call, Check, Settings

triton = tl = backend = mock.MagicMock()


def start(cache):
    global triton, tl, backend
    os.environ[toolchain.CACHE_VARIABLE] = cache
    backend = selection.load(Settings("emulator"))
    share_host_tensors()
    import triton
    import triton.language as tl


def _fits(*arguments):
    future = Check()
    future.set_result(None)
    return future


def run(launcher, *, writable=(), poison=0xFF, limits=False, last_stage=None, **inputs):
    """Executes `launcher(**inputs)`, with tensors as drawn inputs. The slow check of limits is off unless asked for."""
    import torch

    from fuzzer.backends.emulator.later.limits import LimitChecker
    from fuzzer.cases.case import TensorData
    from fuzzer.cases.storage import to_numpy

    drawn = {
        name: TensorData(to_numpy(value).copy(), value.stride()) if isinstance(value, torch.Tensor) else value
        for name, value in inputs.items()
    }
    with nullcontext() if limits or last_stage else mock.patch.object(LimitChecker, "check", _fits):
        return backend.execute(
            Call(lambda given: launcher(**given), drawn, frozenset(writable), poison, last_stage=last_stage)
        )


def clean(launcher, **inputs):
    """The launcher's result, which must come with no fault."""
    execution = run(launcher, **inputs)
    assert execution.completed and not execution.faults, execution.faults
    return execution.result


def only_fault(execution, kind):
    assert [fault.kind for fault in execution.faults] == [kind], execution.faults
    return execution.faults[0]


def launched(kernel, grid, out, *arguments, **options):
    """`out`, after a launch that takes it first."""
    kernel[grid](out, *arguments, **options)
    return out
