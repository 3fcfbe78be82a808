"""Lets a launcher allocate huge tensors, which get addresses and no memory."""

import math
from typing import Any

import torch

from fuzzer.backends.interface import Execution
from fuzzer.backends.standin import allocator
from fuzzer.cases.budget import Budget
from fuzzer.cases.case import dense_strides, span
from fuzzer.cases.periodic import MOST_MAPPED_BYTES, untouched_pages

_ZEROED = ("empty", "empty_strided", "empty_like", "new_empty", "zeros", "zeros_like", "new_zeros")
_FILLED = ("ones", "ones_like", "new_ones", "full", "full_like", "new_full", "clone", "_to_copy")
_FILLS = ("zero_", "fill_", "copy_")
_NOT_FILLED = "the launcher fills or copies a tensor that is too large for that (see --case-memory)"


class LauncherBudget(Budget):
    def __init__(self, execution: Execution) -> None:
        super().__init__("the launcher's own torch code")
        self._execution = execution

    def on_huge(self, func: Any, args: Any, kwargs: Any) -> Any:
        return func(*args, **kwargs)

    def instead(self, func: Any, named: dict[str, Any]) -> Any:
        """A fill is left out, so that the addresses of the launches after it are still checked."""
        name, like = func.overloadpacket.__name__, named.get("self")
        device = named.get("device") or getattr(like, "device", None)
        if name not in (*_ZEROED, *_FILLED, *_FILLS) or getattr(device, "type", "cpu") == "cpu":
            return super().instead(func, named)
        if name not in _ZEROED:
            self._execution.leave_out(_NOT_FILLED)
        if name in _FILLS:
            return like
        shape = named["size"] if "size" in named else named["self"].shape
        dtype = named.get("dtype") or getattr(like, "dtype", None) or torch.get_default_dtype()
        strides = named.get("stride") or dense_strides(shape)
        if (size := max(span(shape, strides), math.prod(shape)) * dtype.itemsize) > MOST_MAPPED_BYTES:
            return super().instead(func, named)
        memory = torch.frombuffer(untouched_pages(size), dtype=torch.uint8).untyped_storage()
        return allocator.over(allocator.adopt(memory), dtype, 0, shape, strides)
