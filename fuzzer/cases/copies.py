"""A case's inputs as a reference gets them."""

from collections.abc import Mapping
from typing import Any

import torch

from fuzzer.cases.case import Alias, TensorData
from fuzzer.cases.storage import lay_out, materialize, to_torch


def host_copies(inputs: Mapping[str, object]) -> dict[str, Any]:
    """Fresh and dense, except that aliases and their bases keep their layout and share memory."""
    bases = {value.base for value in inputs.values() if isinstance(value, Alias)}

    def place(name: str, data: TensorData) -> torch.Tensor:
        return lay_out(data) if name in bases else to_torch(data.values.copy())

    return materialize(inputs, place)
