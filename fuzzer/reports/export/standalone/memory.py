"""The memory of one launch: what its unwritten bytes hold, and what is noticed of a stray access."""

from typing import Any

import torch

from fuzzer.backends.poison import Allocations
from fuzzer.reports.export.standalone.device import DEVICE
from fuzzer.reports.export.standalone.inputs import MOST_FILLED_BYTES, Stored

# Only `pytest --npu-emulator` has this. It makes any access between or beside an input's elements a fault.
CONFINE = getattr(getattr(torch, DEVICE), "confine_to_view", None)
BAND_BYTES = 2**18  # As wide as the widest that a run lays on a card.


class Memory:
    """Fills the gaps in inputs and what `torch.empty` and its kin return, so that nothing is right by luck."""

    def __init__(self, fill: int) -> None:
        self.fill = fill

    def allocating(self) -> Any:
        """The emulator's device has an allocator that poisons."""
        if CONFINE:
            return getattr(torch, DEVICE).poisoned(self.fill)
        return Allocations(self.fill, guard=self.guard).watching()

    def place(self, name: str, stored: Stored) -> torch.Tensor:
        tensor = stored.laid_out(DEVICE, self.fill)
        if CONFINE:
            CONFINE(name, tensor)
        return tensor

    def guard(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor

    def check(self) -> None:
        """The emulator makes its own checks."""


class GuardedMemory(Memory):
    """On a card, also fills a band on each side of a tensor, which a stray write changes and a stray read sees."""

    def __init__(self, fill: int) -> None:
        super().__init__(fill)
        self.watched: list[tuple[str, torch.Tensor, torch.Tensor]] = []

    def place(self, name: str, stored: Stored) -> torch.Tensor:
        return self.surround(name, super().place(name, stored))

    def guard(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.requires_grad or tensor.untyped_storage().nbytes() != tensor.nbytes:  # Its gaps hold anything.
            return tensor
        return self.surround(f"the launcher's tensor of shape {tuple(tensor.shape)}", tensor)

    def surround(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        size, width = tensor.untyped_storage().nbytes(), tensor.element_size()
        if CONFINE or tensor.device.type != torch.device(DEVICE).type or size >= tensor.nbytes + MOST_FILLED_BYTES:
            return tensor
        memory = torch.tensor([self.fill], dtype=torch.uint8).to(DEVICE).repeat(size + 2 * BAND_BYTES)
        if size:
            memory[BAND_BYTES:-BAND_BYTES] = tensor.as_strided((size // width,), (1,), 0).view(torch.uint8)
        offset = BAND_BYTES // width + tensor.storage_offset()
        moved = memory.view(tensor.dtype).as_strided(tensor.shape, tensor.stride(), offset)
        self.watched.append((name, memory, moved))  # A launcher may reshape its own in place.
        return moved.detach()

    def check(self) -> None:
        for name, memory, tensor in self.watched:
            start = tensor.storage_offset()
            changed = (memory.cpu() != self.fill).view(-1, tensor.element_size()).any(1)
            changed.as_strided(tensor.shape, tensor.stride(), start).fill_(False)
            assert not changed.any(), f"a write outside {name}, at offset {int(changed.nonzero()[0]) - start}"
