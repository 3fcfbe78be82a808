"""The worker's side of the interpreter's tests."""

import ast
import importlib
from pathlib import Path

from sharing import share_host_tensors

from fuzzer.backends import selection
from fuzzer.backends.interface import Call, Settings

backends = []


def scenarios(module):
    """The public plain functions of a module that only a worker can import."""
    tree = ast.parse((Path(__file__).parent / f"{module}.py").read_text())
    return [node.name for node in tree.body if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")]


def start(name, upstream):
    backends.append(selection.load(Settings(name, upstream=upstream)))
    share_host_tensors()


def run(module, function, *args):
    return getattr(importlib.import_module(module), function)(*args)


def data_of(tensor):
    from fuzzer.cases.case import TensorData
    from fuzzer.cases.storage import to_numpy

    return TensorData(to_numpy(tensor).copy(), tensor.stride(), tensor.storage_offset())


def execute(launcher, writable=(), tuner_pick=0, **inputs):
    inputs = {name: data_of(value) if hasattr(value, "stride") else value for name, value in inputs.items()}
    call = Call(lambda placed: launcher(**placed), inputs, frozenset(writable), tuner_pick=tuner_pick)
    return backends[0].execute(call)


def result_of(kernel, out, *args, grid=(1,), **options):
    """What a kernel leaves in its first argument, after a launch with no fault."""
    execution = execute(lambda: kernel[grid](out, *args, **options))
    assert not execution.faults, [(each.summary, each.artifacts.get("traceback")) for each in execution.faults]
    return out
