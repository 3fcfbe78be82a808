"""Puts the tensors that a launcher allocates on the card between guard bands."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from fuzzer.backends import poison
from fuzzer.backends.device.buffers import FreshBuffer
from fuzzer.backends.diagnosis import users_frame
from fuzzer.backends.sites import place, site_at
from fuzzer.cases.case import span
from fuzzer.faults import Fault

# A guarded tensor lives until the case ends. Past these, a launcher that allocates in a loop gets only poison.
MOST_BUFFERS = 128
MOST_BYTES = 1 << 30

# `poison` covers the factories that leave memory unwritten. Kernels accumulate into what these give.
_FILLING_FACTORIES = {
    *(getattr(torch, name) for name in ("zeros", "ones", "full", "zeros_like", "ones_like", "full_like", "clone")),
    *(getattr(torch.Tensor, name) for name in ("new_zeros", "new_ones", "new_full", "clone")),
}


class Allocations(TorchFunctionMode):
    def __init__(self, device_type: str, byte: int) -> None:
        super().__init__()
        self._device_type, self._byte = device_type, byte
        self._buffers: list[FreshBuffer] = []
        self._bytes = 0

    @contextmanager
    def guarding(self) -> Iterator[None]:
        with self, poison.on_allocation(self._unwritten):
            yield

    def stray_writes(self) -> list[Fault]:
        return [fault for buffer in self._buffers if (fault := buffer.stray_write())]

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func in _FILLING_FACTORIES and kwargs.get("out") is None and self._can_guard(result):
            return self._guard(result).copy_(result.detach()).requires_grad_(result.requires_grad)
        return result

    def _unwritten(self, tensor: torch.Tensor) -> torch.Tensor:
        if self._can_guard(tensor):
            return self._guard(tensor).requires_grad_(tensor.requires_grad)
        return poison.fill(tensor, self._byte)

    def _can_guard(self, tensor: torch.Tensor) -> bool:
        has_room = len(self._buffers) < MOST_BUFFERS and self._bytes + tensor.nbytes <= MOST_BYTES
        is_plain = tensor.layout is torch.strided and tensor.is_leaf and not tensor.is_complex()
        is_ours = tensor.device.type == self._device_type
        return is_ours and is_plain and has_room and 0 < tensor.numel() == span(tensor.shape, tensor.stride())

    def _guard(self, tensor: torch.Tensor) -> torch.Tensor:
        label = origin = "a tensor that the launcher allocated"
        if frame := users_frame(sys._getframe()):
            site = site_at(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
            label, origin = f"the tensor allocated at {place(site)}", f"{site.function}: {site.text}"
        self._buffers.append(FreshBuffer(tensor, self._byte, label, origin))
        self._bytes += tensor.nbytes
        return self._buffers[-1].tensor
