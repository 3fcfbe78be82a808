"""Records each launch with its arguments, and leaves out the work of those that would cost much and teach nothing."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import torch
import triton.runtime

from fuzzer.drafting.records import Launch, Number, Pointer
from fuzzer.drafting.watcher import huge
from fuzzer.drafting.watcher.kernel_source import uses_of
from fuzzer.drafting.watcher.summaries import unobserved


class Kernels:
    def __init__(self, record: Callable[[object], None], within: Callable[[], tuple[int, ...]], on_host: bool) -> None:
        self._record, self._within, self._on_host = record, within, on_host
        self._recorded: set[Launch] = set()
        self.count = 0
        self.skipped = 0
        self.run_until = math.inf  # After this time, launches are only recorded.
        self.defaults: set[int] = set()  # Of the integer parameters of the kernels.

    def install(self) -> None:
        run = triton.runtime.JITFunction.run

        @functools.wraps(run)
        def watched(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            if kwargs.get("warmup") or self._admit(kernel, args, kwargs):
                return run(kernel, *args, **kwargs)
            return None

        triton.runtime.JITFunction.run = watched

    def _admit(self, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        defaults = {each.name: each.default for each in kernel.params if each.has_default}
        given = defaults | dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        uses, tensors = uses_of(kernel), {name: each for name, each in given.items() if isinstance(each, torch.Tensor)}
        numbers = tuple(
            Number(
                each.name,
                value,
                each.is_constexpr,
                each.name in uses.bounds,
                frozenset(uses.divisors[each.name]),
                each.name in uses.masked,
            )
            for each in kernel.params
            if type(value := getattr(given.get(each.name), "value", given.get(each.name))) is int
        )
        pointers = tuple(
            Pointer(
                each.untyped_storage().data_ptr(), tuple(each.shape), name in uses.steering, name in uses.scattering
            )
            for name, each in tensors.items()
        )
        launch = Launch(kernel.__name__, self._within(), _grid(kwargs["grid"], given), numbers, pointers, uses.has_dot)
        self.count += 1
        self.defaults |= {each for each in defaults.values() if type(each) is int}
        if launch not in self._recorded:
            self._recorded.add(launch)
            self._record(launch)
        if not self._on_host or not (time.monotonic() > self.run_until or any(map(huge.is_huge, tensors.values()))):
            return True
        self.skipped += 1
        with unobserved():
            for name in sorted(uses.stored & tensors.keys()):
                huge.scribble(tensors[name].data)
        return False


def _grid(grid: Any, arguments: dict[str, Any]) -> tuple[int, ...]:
    try:
        return tuple(map(int, grid(arguments) if callable(grid) else grid))
    except Exception:  # Triton's own complaint must be the one that is raised.
        return ()
