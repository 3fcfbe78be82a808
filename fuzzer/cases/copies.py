"""A case's inputs as a reference gets them."""

from collections.abc import Mapping
from typing import Any

import torch

from fuzzer.cases.case import Alias, TensorData
from fuzzer.cases.storage import lay_out, materialize, share_memory, to_torch
from fuzzer.targets.model import Target


def host_copies(inputs: Mapping[str, object]) -> dict[str, Any]:
    """Fresh and dense, except that aliases and their bases keep their layout and share memory."""
    bases = {value.base for value in inputs.values() if isinstance(value, Alias)}

    def place(name: str, data: TensorData) -> torch.Tensor:
        return lay_out(data) if name in bases or data.repeated_to else to_torch(data.values.copy())

    return materialize(inputs, place)


def kept_for_compare(target: Target, inputs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """Copies of the inputs that `compare` takes and that a launcher leaves alone. A reference may work in them."""
    if not target.compare:
        return {}
    tensors = {name: each for name, each in inputs.items() if isinstance(each, torch.Tensor)}
    changed = [tensors[name] for name in target.overwritten if name in tensors]
    return {
        name: tensors[name].detach().clone()
        for name in target.compare.needs
        if name in tensors and not any(share_memory(tensors[name], each) for each in changed)
    }
