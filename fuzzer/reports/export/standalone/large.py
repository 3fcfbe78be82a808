"""Runs a case that may be too large for the reference."""

import torch

from fuzzer.cases.transfers import default_device
from fuzzer.reports.export.standalone.device import DEVICE
from fuzzer.reports.export.standalone.inputs import make_inputs
from fuzzer.reports.export.standalone.running import Trial, on_host

MOST_COPIED = 2**27  # Elements of one input.


def check_large(trial: Trial) -> None:
    """The launcher must run without a fault, and the element that was wrong must have its expected value."""
    memory = trial.memory(trial.fills[0])
    inputs = make_inputs(trial.inputs, memory.place, DEVICE)
    torch.manual_seed(trial.seed)
    with memory.allocating(), default_device(), trial.tuning(trial.seed // 2):
        result = trial.call_launcher(inputs)
    getattr(torch, DEVICE).synchronize()
    if trial.wrong:
        small = {
            name: each for name, each in inputs.items() if not torch.is_tensor(each) or each.numel() <= MOST_COPIED
        }
        trial.wrong.check(trial.outputs(on_host(result), on_host(small))[trial.wrong.output], None, 0.0)
