"""Runs the trials of launchers that are modelled in torch, in the test's own process."""

import random
import tempfile
from pathlib import Path

import torch

import fuzzer
from fuzzer.backends.diagnosis import diagnose
from fuzzer.backends.interface import Execution
from fuzzer.cases.drawing import quick_recipe
from fuzzer.cases.expansion import expand
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.storage import lay_out, materialize, to_numpy
from fuzzer.engine.common.heartbeat import Heartbeat
from fuzzer.engine.worker.execute import Executor
from fuzzer.targets import declare

SUBJECTS = Path(__file__).with_name("subjects")

torch.set_num_threads(1)  # As in a worker. More only spin on tensors so small.


class TorchBackend:
    def repeat_on_device(self, reference):
        pass

    def execute(self, call):
        inputs = materialize(call.inputs, lambda _, data: lay_out(data, call.poison))
        execution = Execution(after={name: to_numpy(x) for name, x in inputs.items() if torch.is_tensor(x)})
        try:
            execution.result, execution.completed = call.launcher(inputs), True
        except Exception as error:
            execution.faults.append(diagnose(error))
        return execution


def make(launcher, reference, inputs, **keywords):
    scope = {"declare": fuzzer.target(reference, inputs, **keywords), "launcher": launcher}
    exec("declare(launcher)", scope)
    return scope[declare.DECLARED][0]


def draw(target, count):
    """Without Hypothesis, which takes longer to start than these cases take to run."""
    rng = random.Random(0)
    return [expand(target, quick_recipe(target, rng), Landmarks(), 1 << 24).case for _ in range(count)]


def outcomes(target, cases):
    with tempfile.NamedTemporaryFile() as page:
        executor = Executor(TorchBackend(), Heartbeat(Path(page.name)))
        return [executor.run(target, case)[0] for case in cases]


def fused(forward, backward, *inputs):
    """As a pair of kernels does it: each pass computes in float32 from what is stored, and rounds its results once.

    `backward` takes the upstream gradient, the stored result and the inputs.
    """

    def wide(tensors):
        return [x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in tensors]

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(context, *inputs):
            result = forward(*wide(inputs)).to(inputs[0].dtype)
            context.save_for_backward(result, *inputs)
            return result

        @staticmethod
        def backward(context, upstream):
            gradients = backward(*wide([upstream, *context.saved_tensors]))
            gradients = gradients if isinstance(gradients, tuple) else (gradients,)
            return *gradients, *[None] * (len(inputs) - len(gradients))

    return Fused.apply(*inputs)
