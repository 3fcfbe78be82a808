"""Sums up live arguments as plain data."""

import dataclasses
import enum
import inspect
from collections.abc import Iterable
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl

from fuzzer.drafting.records import Device, Dtype, Elements, Group, Kind, Opaque, Origin, TensorSeen
from fuzzer.drafting.watcher import summaries
from fuzzer.drafting.watcher.callees import parameters_of
from fuzzer.drafting.watcher.origins import origin_in, own_origin, users_frames
from fuzzer.dtype_names import dtype_name

_MOST_ITEMS = 64
_DEEPEST = 4
PLAIN = (type(None), bool, int, float, str)
_CARDS = ("npu", "cuda")


def holds_tensor(value: object, depth: int = 0) -> bool:
    """Quick, since it is asked of every argument of every function of the user's."""
    kind = type(value)
    if issubclass(kind, torch.Tensor):
        return True
    if depth == _DEEPEST:
        return False
    items: Any = value
    if issubclass(kind, dict):
        items = items.values()
    elif kind is SimpleNamespace or dataclasses.is_dataclass(kind):
        items = getattr(value, "__dict__", {}).values()
    elif not issubclass(kind, tuple | list):
        return False
    return len(items) <= _MOST_ITEMS and any(holds_tensor(item, depth + 1) for item in items)


def is_device(value: object) -> bool:
    return isinstance(value, torch.device) or (type(value) is str and value.partition(":")[0] in _CARDS)


class Read(NamedTuple):
    """A tensor, and what it held when it was read."""

    tensor: torch.Tensor
    seen: TensorSeen
    sample: torch.Tensor
    checksum: int


class Reader:
    """Reads the values of one call, and remembers its tensors."""

    def __init__(self, frame: FrameType) -> None:
        self.is_brief = False  # Then a tensor's values are only sampled.
        self._namespaces = [each.f_globals for each in users_frames(frame)]
        self.tensors: list[Read] = []

    def changed(self) -> frozenset[tuple[object, ...]]:
        """By their values, since a kernel writes behind torch's back."""
        try:
            return frozenset(
                each.seen.view for each in self.tensors if summaries.checksum(each.tensor) != each.checksum
            )
        except RuntimeError:  # The card reports its fault now.
            return frozenset()

    def read(self, value: object, depth: int = 0) -> object:
        try:
            return self._read(value, depth)
        except Exception:  # A sparse tensor, or a property that raises. The user's own call must go on undisturbed.
            return Opaque(type(value).__name__)

    def _read(self, value: Any, depth: int) -> object:
        if is_device(value):
            return Device()
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in PLAIN:
            return value
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if isinstance(value, torch.dtype):
            return Dtype(str(value).removeprefix("torch."))
        if isinstance(value, tl.dtype):
            return Origin("triton.language", next(name for name, each in vars(tl).items() if each is value))
        if isinstance(value, enum.Enum) and (home := own_origin(type(value))):
            is_member = str(value.name).isidentifier()  # Flags that are combined have no name to go by.
            return dataclasses.replace(home, path=f"{home.path}.{value.name}") if is_member else Opaque(repr(value))
        return own_origin(value) or self._composite(value, depth + 1)

    def _composite(self, value: Any, depth: int) -> object:
        kind = type(value)
        if kind in (tuple, list, torch.Size) and all(type(item) in PLAIN for item in value):
            return list(value) if kind is list else tuple(value)
        if depth > _DEEPEST:
            return Opaque(kind.__name__)
        if kind in (tuple, list) and len(value) <= _MOST_ITEMS:
            return self._group(kind.__name__, enumerate(value), depth)
        if isinstance(value, dict) and len(value) <= _MOST_ITEMS and all(type(key) in PLAIN for key in value):
            return self._group("dict", value.items(), depth)
        if kind.__module__ == "unittest.mock":
            return Opaque("mock")
        if isinstance(value, torch.nn.Module) and value.state_dict():
            return Opaque(f"{kind.__name__} with weights of its own")
        if (maker := own_origin(kind)) and (keywords := constructors_keywords(value)) is not None:
            return self._group(maker, keywords.items(), depth)
        names = (origin_in(each, name) for each in self._namespaces for name, item in each.items() if item is value)
        return next(names, Opaque(kind.__name__))

    def _group(self, maker: str | Origin, items: Iterable[tuple[object, object]], depth: int) -> Group:
        return Group(maker, tuple((key, self.read(item, depth)) for key, item in items))

    def _tensor(self, tensor: torch.Tensor) -> object:
        if not (dtype := dtype_name(str(tensor.dtype))):
            return Opaque(f"tensor of {tensor.dtype}")
        sample = summaries.sample(tensor)
        form = (tuple(tensor.shape), dtype, tensor.stride(), tensor.data_ptr(), tensor.untyped_storage().data_ptr())
        checksum = 0 if self.is_brief else summaries.checksum(tensor)
        elements = Elements(tensor.numel()) if self.is_brief else summaries.elements_of(tensor, checksum)
        seen = TensorSeen(*form, summaries.digest(sample), elements, tensor.requires_grad, tensor.is_cpu)
        self.tensors += [] if self.is_brief else [Read(tensor, seen, sample, checksum)]
        return seen


def constructors_keywords(value: object) -> dict[str, Any] | None:
    """If it keeps each under the parameter's name, as a dataclass or a named tuple does."""
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, torch.autograd.function.FunctionCtx) or inspect.isroutine(value):
        return None
    parameters = parameters_of(inspect.signature(type(value)))
    named = [each for each in parameters if not each.is_starred]
    if len(named) < len(parameters) and type(value).__init__ is not torch.nn.Module.__init__:
        return None  # What it passed on to its base class is lost.
    if all(hasattr(value, each.name) and each.kind is not Kind.POSITIONAL_ONLY for each in named):
        return {each.name: getattr(value, each.name) for each in named}
    return None
