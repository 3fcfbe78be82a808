"""Collects every number that a reference computes, inside torch's fused ops too."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from fuzzer.dtypes import Array
from fuzzer.oracle.call import tensors_in

_MOST_ELEMENTS = 1 << 18  # Of a tensor.


class ReferenceValues(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.values: list[Array] = []
        self._open: set[Any] = set()  # The ops whose definitions are being run.

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first op imports torch._dynamo, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        has_effects = func._schema.is_mutable or torch.Tag.nondeterministic_seeded in func.tags
        if func in decomposition_table and not (has_effects or func.is_view or func in self._open):
            self._open.add(func)
            with self, suppress(Exception):  # Its result is not used.
                decomposition_table[func](*args, **kwargs)
            self._open.remove(func)
        result = func(*args, **kwargs)
        self.values += _floats([args, result])
        self.values.append(np.array([each for each in args if isinstance(each, int | float)], np.float64))
        return result


def _floats(given: object) -> Iterator[Array]:
    for tensor in tensors_in(given):
        if tensor.is_floating_point() and tensor.numel() <= _MOST_ELEMENTS:
            yield tensor.detach().to(torch.float64, copy=True).numpy()
