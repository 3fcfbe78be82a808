"""Lays a case's tensors out in host memory as torch tensors. Huge strides reserve addresses, not memory."""

import mmap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from fuzzer.cases.case import Alias, TensorData, span
from fuzzer.cases.transfers import copy_to_host
from fuzzer.dtypes import DTYPES, Array

TORCH_DTYPES: dict[np.dtype[Any], torch.dtype] = {dtype: getattr(torch, name) for name, dtype in DTYPES.items()}
NUMPY_DTYPES = {torch_dtype: dtype for dtype, torch_dtype in TORCH_DTYPES.items()}
_IN_BOTH = frozenset(torch_dtype for dtype, torch_dtype in TORCH_DTYPES.items() if dtype.isbuiltin == 1)
_SAME_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

_MAP_NORESERVE = 0x4000  # Linux's value, which Python names only from 3.13 on.
# A layout whose gaps exceed this is left to the kernel's untouched zero pages instead of being filled.
MOST_FILLED_GAP_BYTES = 1 << 22
_default_device: torch.device | None = None  # That the user's code has chosen, while it is set aside.


def as_integers(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory as signed integers, on which every copy and comparison works for every dtype."""
    return tensor.detach().view(_SAME_WIDTH[tensor.element_size()])


def to_numpy(tensor: torch.Tensor) -> Array:
    """A view of a CPU tensor or a copy of a device's, for any dtype that we know."""
    if not tensor.is_cpu:
        tensor = copy_to_host(tensor)
    if tensor.dtype in _IN_BOTH and not tensor.requires_grad:
        return tensor.numpy()
    return as_integers(tensor).numpy().view(NUMPY_DTYPES[tensor.dtype])


def to_torch(values: Array) -> torch.Tensor:
    """A view of a writable array, for any dtype that we know."""
    dtype = TORCH_DTYPES[values.dtype]
    return (
        torch.from_numpy(values)
        if dtype in _IN_BOTH
        else torch.from_numpy(values.view(f"i{values.itemsize}")).view(dtype)
    )


def untouched_pages(size: int) -> mmap.mmap:
    """Zeroed address space, which takes memory only where it is touched."""
    pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    return pages


def lay_out(data: TensorData, gap_byte: int = 0) -> torch.Tensor:
    """A fresh tensor with exactly these values, strides and offset."""
    values = data.values
    size = (data.offset + span(data.shape, data.strides)) * values.itemsize
    if size - values.nbytes > MOST_FILLED_GAP_BYTES:
        flat = torch.frombuffer(untouched_pages(size), dtype=torch.uint8)
    else:
        flat = torch.full((size,), gap_byte, dtype=torch.uint8)
    byte_strides = [stride * values.itemsize for stride in data.strides]
    if values.size:
        np.ndarray(data.shape, values.dtype, flat.numpy(), data.offset * values.itemsize, byte_strides)[...] = values
    return flat.view(TORCH_DTYPES[values.dtype]).as_strided(data.shape, data.strides, data.offset)


def view_of(base: torch.Tensor, alias: Alias) -> torch.Tensor:
    """The alias as a view of its base, on whatever device that is. The base's storage must begin at its offset 0."""
    view = base.new_zeros(0, dtype=TORCH_DTYPES[DTYPES[alias.dtype]])
    return view.set_(base.untyped_storage(), alias.offset, alias.shape, alias.strides)


def share_memory(one: torch.Tensor, other: torch.Tensor) -> bool:
    return one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()


def _set_default_device_aside() -> None:
    global _default_device
    if torch._C._len_torch_function_stack() and (chosen := torch.get_default_device()).type != "cpu":
        _default_device = chosen
        torch.set_default_device(None)


@contextmanager
def default_device() -> Iterator[None]:
    """A `torch.set_default_device` in the user's code holds only within this block, which is for a launcher."""
    if _default_device:
        torch.set_default_device(_default_device)
    try:
        yield
    finally:
        _set_default_device_aside()


def materialize(inputs: Mapping[str, object], place: Callable[[str, TensorData], torch.Tensor]) -> dict[str, Any]:
    """The inputs with each TensorData turned into a tensor by `place`, and each alias into a view of its base."""
    _set_default_device_aside()  # A target's file may have chosen one, and what follows is the host's work.
    placed: dict[str, Any] = {}
    for name, value in inputs.items():
        if isinstance(value, TensorData):
            placed[name] = place(name, value)
        elif isinstance(value, Alias):
            placed[name] = view_of(placed[value.base], value)
        else:
            placed[name] = value
    return placed
