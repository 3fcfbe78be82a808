"""Fills what `torch.empty` and its kin return, so that using it unwritten shows. Exports copy this: only torch here."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

# One byte repeated, so that it suits every dtype. As floats: NaN, huge, hugely negative and zero; as signed integers:
# -1, huge, hugely negative and zero. A result that depends on unwritten memory moves under at least one of them.
POISONS = (0xFF, 0x7B, 0xF7, 0x00)

UNWRITTEN = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided", "new")
RESIZING = ("resize_", "resize_as_")
# Kernels accumulate into what these give.
WRITTEN = (
    "zeros",
    "zeros_like",
    "new_zeros",
    "ones",
    "ones_like",
    "new_ones",
    "full",
    "full_like",
    "new_full",
    "clone",
)


def poison_value(byte: int, itemsize: int) -> int:
    """The signed integer whose every byte is this one."""
    return int.from_bytes(bytes([byte]) * itemsize, "little", signed=True)


def fill(tensor: torch.Tensor, byte: int) -> torch.Tensor:
    """Poisons the tensor's elements, and not the gaps between them, which may be huge."""
    parts = torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()
    parts.view(getattr(torch, f"int{8 * parts.itemsize}")).fill_(poison_value(byte, parts.itemsize))
    return tensor


class Allocations(torch.overrides.TorchFunctionMode):
    """Poisons unwritten tensors, and passes each new tensor through `guard`, whose result the caller gets."""

    def __init__(self, byte: int, only_host: bool = False, guard: Callable[[Any], Any] = lambda tensor: tensor) -> None:
        super().__init__()
        self.byte, self.only_host, self.guard, self.is_on = byte, only_host, guard, False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """The mode sees a function however it was imported. Wrappers see into operators, where torch turns it off."""
        with self, self.wrap_factories() as undo:
            self.is_on = True
            undo.callback(setattr, self, "is_on", False)
            yield

    def wrap_factories(self) -> ExitStack:
        """Until the result is closed."""
        from torch.utils._device import _device_constructors

        _device_constructors()  # It must list the originals, for `with torch.device(...)`.
        undo, scripted = ExitStack(), torch.jit._builtins._get_builtin_table()
        for name in (*UNWRITTEN, *RESIZING):
            owner = torch if name.startswith("empty") else torch.Tensor
            undo.callback(setattr, owner, name, original := getattr(owner, name))
            setattr(owner, name, wrapper := self.wrapped(original))
            scripted[id(wrapper)] = f"aten::{name}"  # TorchScript knows functions by identity.
            undo.callback(scripted.pop, id(wrapper))
        return undo

    def wrapped(self, func: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(func)(lambda *args, **kwargs: self.__torch_function__(func, (), args, kwargs))

    def __torch_function__(self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").partition(".")[0], kwargs or {}
        if not self.is_on or name not in (*UNWRITTEN, *RESIZING, *WRITTEN) or kwargs.get("out") is not None:
            return func(*args, **kwargs)
        self.is_on = False  # `guard` allocates too.
        try:
            has_data = name in RESIZING and args[0].untyped_storage().nbytes()
            has_data |= name == "new" and not all(isinstance(each, int | torch.Size) for each in args[1:])
            tensor = func(*args, **kwargs)
            if (self.only_host and not tensor.is_cpu) or has_data or tensor.layout is not torch.strided:
                return tensor
            guarded = self.guard(tensor if name in WRITTEN else fill(tensor, self.byte))
            if name in RESIZING:
                tensor.data = guarded
            return tensor if name in RESIZING else guarded
        finally:
            self.is_on = True
