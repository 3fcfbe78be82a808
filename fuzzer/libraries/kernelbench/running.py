"""Runs either module of a KernelBench file with given weights. Exports copy this: only torch here."""

from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from fuzzer.cases.transfers import map_tensors, own_operators


def build(model: Any, arguments: Any, seed: int = 0) -> Any:
    """From one seed, as KernelBench does, and out of the oracle's sight."""
    with _disable_current_modes(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return model(*arguments)


def run_model(
    model: Any, arguments: Any, weights: dict[str, Any], inputs: list[Any], device: str, is_training: bool
) -> Any:
    module = build(model, arguments)
    with own_operators(), _disable_current_modes():
        module.to(device).train(is_training)
    set_weights(module, weights)
    with torch.no_grad():
        return map_tensors(torch.Tensor.detach, module(*inputs))


def set_weights(module: Any, weights: dict[str, Any]) -> None:
    """In every place that holds each, as tied weights are held in two."""
    new = {id(module.get_parameter(name)): weight for name, weight in weights.items()}
    for part in module.modules():
        part._parameters.update({name: new[id(old)] for name, old in part._parameters.items() if id(old) in new})
        if isinstance(part, torch.nn.RNNBase):
            part._init_flat_weights()
