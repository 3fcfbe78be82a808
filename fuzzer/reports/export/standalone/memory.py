"""The memory of one launch: what its unwritten bytes hold, and what is noticed of a stray access."""

import contextlib
from collections.abc import Callable, Iterator
from unittest import mock

import torch

from fuzzer.reports.export.standalone.device import DEVICE
from fuzzer.reports.export.standalone.inputs import MOST_FILLED_BYTES, Stored, as_bits

# Only `pytest --npu-emulator` has this. It makes any access between or beside an input's elements a fault.
CONFINE = getattr(getattr(torch, DEVICE), "confine_to_view", None)
BAND_BYTES = 2**18  # As wide as the widest that a run lays on a card.


class Memory:
    """Fills the gaps in inputs and what `torch.empty` and its kin return, so that nothing is right by luck."""

    factories = "empty empty_like empty_strided new_empty new_empty_strided"

    def __init__(self, fill: int) -> None:
        self.fill = fill

    def place(self, name: str, stored: Stored) -> torch.Tensor:
        tensor = stored.laid_out(DEVICE, self.fill)
        if CONFINE:
            CONFINE(name, tensor)
        return tensor

    def fresh(self, factory: str, tensor: torch.Tensor) -> torch.Tensor:
        if "empty" in factory and not tensor.is_complex():
            word = int.from_bytes(bytes([self.fill]) * tensor.element_size(), "little", signed=True)
            as_bits(tensor.detach()).fill_(word)
        return tensor

    def check(self) -> None:
        """The emulator makes its own checks."""

    @contextlib.contextmanager
    def allocating(self) -> Iterator[None]:
        def wrapped(name: str, factory: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
            return lambda *args, **kwargs: self.fresh(name, factory(*args, **kwargs))

        with contextlib.ExitStack() as patches:
            for name in self.factories.split():
                owner = torch.Tensor if name.startswith("new") else torch
                patches.enter_context(mock.patch.object(owner, name, wrapped(name, getattr(owner, name))))
            yield


class GuardedMemory(Memory):
    """On a card, also fills a band on each side of a tensor, which a stray write changes and a stray read sees."""

    factories = f"{Memory.factories} zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full"

    def __init__(self, fill: int) -> None:
        super().__init__(fill)
        self.watched: list[tuple[str, torch.Tensor, torch.Tensor]] = []

    def place(self, name: str, stored: Stored) -> torch.Tensor:
        return self.surround(name, super().place(name, stored))

    def fresh(self, factory: str, tensor: torch.Tensor) -> torch.Tensor:
        tensor = super().fresh(factory, tensor)
        if tensor.requires_grad or tensor.untyped_storage().nbytes() != tensor.nbytes:  # Its gaps hold anything.
            return tensor
        return self.surround(f"the tensor of shape {tuple(tensor.shape)} from {factory}", tensor)

    def surround(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        size, width = tensor.untyped_storage().nbytes(), tensor.element_size()
        if CONFINE or tensor.device.type != torch.device(DEVICE).type or size >= tensor.nbytes + MOST_FILLED_BYTES:
            return tensor
        memory = torch.tensor([self.fill], dtype=torch.uint8).to(DEVICE).repeat(size + 2 * BAND_BYTES)
        if size:
            memory[BAND_BYTES:-BAND_BYTES] = tensor.as_strided((size // width,), (1,), 0).view(torch.uint8)
        offset = BAND_BYTES // width + tensor.storage_offset()
        moved = memory.view(tensor.dtype).as_strided(tensor.shape, tensor.stride(), offset)
        self.watched.append((name, memory, moved.detach()))  # A launcher may reshape its own in place.
        return moved

    def check(self) -> None:
        for name, memory, tensor in self.watched:
            start = tensor.storage_offset()
            changed = (memory.cpu() != self.fill).view(-1, tensor.element_size()).any(1)
            changed.as_strided(tensor.shape, tensor.stride(), start).fill_(False)
            assert not changed.any(), f"a write outside {name}, at offset {int(changed.nonzero()[0]) - start}"
