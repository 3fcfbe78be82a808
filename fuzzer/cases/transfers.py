"""Keeps npufuzz's own work with tensors apart from a launcher's. Exports copy this: only torch here."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch


def own_operators() -> contextlib.AbstractContextManager[object]:
    """With no card, keeps the block clear of the operators that a library has registered, which are under test."""
    return getattr(getattr(torch, "npu", None), "own_operators", contextlib.nullcontext)()


def set_default_device_aside() -> None:
    """It is kept beside torch's own record, where every export in a pytest session finds it."""
    record = vars(torch._GLOBAL_DEVICE_CONTEXT)  # `torch.get_default_device` would make a tensor on the device.
    if chosen := record.get("device_context"):
        record["set_aside"] = chosen.device
        torch.set_default_device(None)


@contextlib.contextmanager
def default_device() -> Iterator[None]:
    """A `torch.set_default_device` in the user's code holds only within this block, which is for a launcher."""
    set_default_device_aside()
    if chosen := vars(torch._GLOBAL_DEVICE_CONTEXT).pop("set_aside", None):
        torch.set_default_device(chosen)
    try:
        yield
    finally:
        set_default_device_aside()


class _CopyToHost(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: torch.Tensor) -> torch.Tensor:
        context.set_materialize_grads(False)
        context.device = tensor.device
        with own_operators():
            return tensor.to("cpu", copy=True)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor | None) -> torch.Tensor | None:
        with own_operators():
            return None if gradient is None else gradient.to(context.device)


def copy_to_host(tensor: torch.Tensor) -> torch.Tensor:
    """A gradient flows back through the copy."""
    return tensor.clone() if tensor.is_cpu else _CopyToHost.apply(tensor)


def fixed_gradient(output: torch.Tensor) -> torch.Tensor:
    """An upstream gradient on the host, where no reference could tell an output's shape beforehand."""
    return torch.randn(output.shape, generator=torch.Generator().manual_seed(0), device="cpu").to(output.dtype)


def spread_over(output: torch.Tensor, period: torch.Tensor) -> torch.Tensor:
    """An upstream gradient on the host that repeats these values. It is broadcast, or has gaps, if they do."""
    values = copy_to_host(period)
    if not period.stride(0):
        return values[0].expand(output.shape)
    spread = values.repeat(output.numel() // len(values) + 1)[: output.numel()].view(output.shape)
    return spread if period.stride(0) == 1 else torch.stack([spread, spread], -1)[..., 0]


def map_tensors(change: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    """Unlike torch's pytree, it sees into subclasses and dataclasses, and keeps whatever holds no tensor as it is."""
    if isinstance(value, torch.Tensor):
        return change(value)
    parts: dict[Any, Any]
    if isinstance(value, dict | tuple | list):
        parts = value if isinstance(value, dict) else dict(enumerate(value))
    elif isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value)):
        names = vars(value) if hasattr(value, "__dict__") else value.__dataclass_fields__
        parts = {name: getattr(value, name, None) for name in names}
    else:
        return value
    changed = {key: new for key, old in parts.items() if (new := map_tensors(change, old)) is not old}
    if not changed:
        return value
    if isinstance(value, tuple):
        return getattr(type(value), "_make", type(value))(list((parts | changed).values()))
    made = copy.copy(value)
    for key, new in changed.items():
        (type(made).__setitem__ if isinstance(made, dict | list) else object.__setattr__)(made, key, new)
    return made
