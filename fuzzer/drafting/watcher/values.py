"""Sums up live arguments as plain data."""

import dataclasses
import enum
import inspect
import zlib
from collections.abc import Iterable
from types import FrameType, SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton.language as tl

from fuzzer.cases.transfers import copy_to_host
from fuzzer.drafting.records import Device, Dtype, Elements, Group, Kind, Opaque, Origin, TensorSeen
from fuzzer.drafting.watcher.callees import parameters_of
from fuzzer.drafting.watcher.origins import origin_in, own_origin, users_frames
from fuzzer.dtype_names import dtype_name
from fuzzer.dtypes import Array

_MOST_ITEMS = 64
_DEEPEST = 4
_PLAIN = (type(None), bool, int, float, str)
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


class Reader:
    """Reads the values of one call, and remembers its tensors."""

    def __init__(self, frame: FrameType) -> None:
        self._namespaces = [each.f_globals for each in users_frames(frame)]
        self._tensors: list[tuple[torch.Tensor, TensorSeen]] = []

    def changed(self) -> frozenset[tuple[object, ...]]:
        """By their values, since a kernel writes behind torch's back."""
        try:
            return frozenset(seen.view for tensor, seen in self._tensors if _digest(_host(tensor)) != seen.digest)
        except RuntimeError:  # The card reports its fault now.
            return frozenset()

    def read(self, value: object, depth: int = 0) -> object:
        try:
            return self._read(value, depth)
        except Exception:  # A sparse tensor, or a property that raises. The user's own call must go on undisturbed.
            return Opaque(type(value).__name__)

    def _read(self, value: Any, depth: int) -> object:
        if isinstance(value, torch.device) or (type(value) is str and value.partition(":")[0] in _CARDS):
            return Device()
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in _PLAIN:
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
        if kind in (tuple, list, torch.Size) and all(type(item) in _PLAIN for item in value):
            return list(value) if kind is list else tuple(value)
        if depth > _DEEPEST:
            return Opaque(kind.__name__)
        if kind in (tuple, list) and len(value) <= _MOST_ITEMS:
            return self._group(kind.__name__, enumerate(value), depth)
        if isinstance(value, dict) and len(value) <= _MOST_ITEMS and all(type(key) in _PLAIN for key in value):
            return self._group("dict", value.items(), depth)
        if isinstance(value, torch.nn.Module) and value.state_dict():
            return Opaque(f"{kind.__name__} with weights of its own")
        if (maker := own_origin(kind)) and (keywords := _constructors_keywords(value)) is not None:
            return self._group(maker, keywords.items(), depth)
        names = (origin_in(each, name) for each in self._namespaces for name, item in each.items() if item is value)
        return next(names, Opaque(kind.__name__))

    def _group(self, maker: str | Origin, items: Iterable[tuple[object, object]], depth: int) -> Group:
        return Group(maker, tuple((key, self.read(item, depth)) for key, item in items))

    def _tensor(self, tensor: torch.Tensor) -> object:
        if not (dtype := dtype_name(str(tensor.dtype))):
            return Opaque(f"tensor of {tensor.dtype}")
        values = _host(tensor)
        has_rows = tensor.dim() > 1 and (tensor.stride(-1) == 1 or tensor.shape[-1] == 1)
        layout = "contiguous" if tensor.is_contiguous() else "rows" if has_rows else "any"
        form = (tuple(tensor.shape), dtype, layout, tensor.stride(), tensor.data_ptr())
        seen = TensorSeen(*form, _digest(values), elements_of(values), tensor.requires_grad)
        self._tensors.append((tensor, seen))
        return seen


def _constructors_keywords(value: object) -> dict[str, Any] | None:
    """If it keeps each under the parameter's name, as a dataclass or a named tuple does."""
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, torch.autograd.function.FunctionCtx) or inspect.isroutine(value):
        return None
    named = [each for each in parameters_of(inspect.signature(type(value))) if not each.is_starred]
    if all(hasattr(value, each.name) and each.kind is not Kind.POSITIONAL_ONLY for each in named):
        return {each.name: getattr(value, each.name) for each in named}
    return None


def _host(tensor: torch.Tensor) -> Array:
    """In one precision, so that the copy which a reference gets in a wider one has the same digest."""
    with torch.no_grad():
        wide = copy_to_host(tensor.data).to(torch.float32 if tensor.is_floating_point() else torch.int64)
        return wide.contiguous().numpy()


def _digest(values: Array) -> int:
    return zlib.crc32(values.tobytes(), zlib.crc32(repr(values.shape).encode()))


def elements_of(values: Array) -> Elements:
    flat, is_whole = values.ravel(), values.dtype.kind != "f"
    finite = flat[np.isfinite(flat)]
    specials = tuple(map(str, np.unique(flat[~np.isfinite(flat)])))
    if not finite.size:
        return Elements(flat.size, specials=specials)
    ends = [finite.min(), finite.max()]
    inner = finite[(ends[0] < finite) & (finite < ends[1])]
    ends += [inner.min(), inner.max()] if inner.size else []
    ordered = np.unique(finite if is_whole else ends).tolist()
    steps = np.diff(finite) if values.ndim == 1 else np.empty(0)
    return Elements(
        flat.size,
        tuple(ordered[:2]),
        tuple(ordered[:-3:-1]),
        specials,
        int(flat.sum()) if is_whole else 0,
        is_whole and len(ordered) == flat.size,
        (steps.min().item(), steps.max().item()) if steps.size and steps.min() >= 0 else None,
    )
