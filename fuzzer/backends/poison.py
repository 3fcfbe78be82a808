"""Fills the memory that a launcher gets from `torch.empty` and its kin, so that using it unwritten shows."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from fuzzer.backends.patching import substitute
from fuzzer.cases.storage import as_integers

# One byte repeated, so that it suits every dtype. As floats: NaN, huge, hugely negative and zero; as signed integers:
# -1, huge, hugely negative and zero. A result that depends on unwritten memory moves under at least one of them.
POISONS = (0xFF, 0x7B, 0xF7, 0x00)

AllocationHook = Callable[[torch.Tensor], torch.Tensor]
_hooks: list[AllocationHook] = []


def poison_value(byte: int, itemsize: int) -> int:
    """The signed integer whose every byte is this one."""
    return int.from_bytes(bytes([byte]) * itemsize, signed=True)


def fill(tensor: torch.Tensor, byte: int) -> torch.Tensor:
    """Poisons the tensor's elements, and not the gaps between them, which may be huge."""
    if not tensor.is_complex():
        as_integers(tensor).fill_(poison_value(byte, tensor.element_size()))
    return tensor


@functools.cache
def intercept_allocations() -> None:
    """Wraps torch's uninitialised factories, for good. Call it before targets load: they may import these by name."""
    for owner, names in (
        (torch, ("empty", "empty_like", "empty_strided", "empty_permuted")),
        (torch.Tensor, ("new_empty", "new_empty_strided")),
    ):
        for name in names:
            substitute(owner, name, _hooked(getattr(owner, name)))
    for name, wrap in (("new", _sized_new), ("resize_", _resizing_from_nothing)):
        setattr(torch.Tensor, name, wrap(getattr(torch.Tensor, name)))


def _hooked(factory: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    @functools.wraps(factory)
    def allocate(*args: Any, **kwargs: Any) -> torch.Tensor:
        tensor = factory(*args, **kwargs)
        if not _hooks:
            return tensor
        hook = _hooks.pop()  # The hook may allocate too.
        try:
            return hook(tensor)
        finally:
            _hooks.append(hook)

    return allocate


def _sized_new(new: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """`x.new(2, 3)` is `new_empty` by an older name. Given data, it copies."""

    def allocate(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        is_sized = bool(args) and all(isinstance(each, int | torch.Size) for each in args)
        return tensor.new_empty(*args, **kwargs) if is_sized else new(tensor, *args, **kwargs)

    return allocate


def _resizing_from_nothing(resize: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def allocate(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        was_empty = not tensor.untyped_storage().nbytes()
        resize(tensor, *args, **kwargs)
        if was_empty and _hooks:
            tensor.data = torch.empty_like(tensor)
        return tensor

    return allocate


@contextmanager
def on_allocation(hook: AllocationHook) -> Iterator[None]:
    """Within the block, each uninitialised tensor passes through `hook`, whose result the caller gets."""
    intercept_allocations()
    _hooks.append(hook)
    try:
        yield
    finally:
        _hooks.pop()
