"""Puts the tensors that a launcher allocates on the card between guard bands."""

import sys

import torch

from fuzzer.backends.device.buffers import FreshBuffer
from fuzzer.backends.diagnosis import users_frame
from fuzzer.backends.sites import place, site_at
from fuzzer.cases.case import span
from fuzzer.faults import Fault

# A guarded tensor lives until the case ends. Past these, a launcher that allocates in a loop gets only poison.
MOST_BUFFERS = 128
MOST_BYTES = 1 << 30


class Guards:
    def __init__(self, device_type: str, byte: int) -> None:
        self._device_type, self._byte = device_type, byte
        self._buffers: list[FreshBuffer] = []
        self._bytes = 0

    def stray_writes(self) -> list[Fault]:
        return [fault for buffer in self._buffers if (fault := buffer.stray_write())]

    def _can_guard(self, tensor: torch.Tensor) -> bool:
        has_room = len(self._buffers) < MOST_BUFFERS and self._bytes + tensor.nbytes <= MOST_BYTES
        is_plain = tensor.is_leaf and not tensor.is_complex()
        is_ours = tensor.device.type == self._device_type
        return is_ours and is_plain and has_room and 0 < tensor.numel() == span(tensor.shape, tensor.stride())

    def guard(self, tensor: torch.Tensor) -> torch.Tensor:
        if not self._can_guard(tensor):
            return tensor
        label = origin = "a tensor that the launcher allocated"
        if frame := users_frame(sys._getframe()):
            site = site_at(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
            label, origin = f"the tensor allocated at {place(site)}", f"{site.function}: {site.text}"
        self._buffers.append(FreshBuffer(tensor, self._byte, label, origin))
        self._bytes += tensor.nbytes
        return self._buffers[-1].tensor.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)
