"""Lays a case's tensors out in host memory as torch tensors. Huge strides reserve addresses, not memory."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from fuzzer.cases.case import Alias, TensorData, span
from fuzzer.cases.periodic import repeated, untouched_pages
from fuzzer.cases.transfers import set_default_device_aside
from fuzzer.dtypes import DTYPES, Array, bits

TORCH_DTYPES: dict[np.dtype[Any], torch.dtype] = {dtype: getattr(torch, name) for name, dtype in DTYPES.items()}
NUMPY_DTYPES = {torch_dtype: dtype for dtype, torch_dtype in TORCH_DTYPES.items()}
IN_NUMPY = frozenset(torch_dtype for dtype, torch_dtype in TORCH_DTYPES.items() if dtype.isbuiltin == 1)
_SAME_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

# A layout whose gaps exceed this is left to the kernel's untouched zero pages instead of being filled.
MOST_FILLED_GAP_BYTES = 1 << 22
_BEYOND_FLOAT32 = np.uint64(2**29 - 1)  # The bits of a float64 that a float32 lacks.
# `torch.empty` may be wrapped.
_empty_bytes = functools.partial(torch._C._VariableFunctions.empty, dtype=torch.uint8, device=torch.device("cpu"))


def as_integers(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory as signed integers, on which every copy and comparison works for every dtype."""
    return (tensor.detach() if tensor.requires_grad else tensor).view(_SAME_WIDTH[tensor.element_size()])


def to_numpy(tensor: torch.Tensor) -> Array:
    """A view of a CPU tensor, for any dtype that we know."""
    if tensor.dtype in IN_NUMPY and not tensor.requires_grad:
        return tensor.numpy()
    return as_integers(tensor).numpy().view(NUMPY_DTYPES[tensor.dtype])


def to_torch(values: Array) -> torch.Tensor:
    """A view of a writable array, for any dtype that we know."""
    dtype = TORCH_DTYPES[values.dtype]
    return (
        torch.from_numpy(values)
        if dtype in IN_NUMPY
        else torch.from_numpy(values.view(f"i{values.itemsize}")).view(dtype)
    )


def as_float16(numbers: Array) -> Array:
    """As `astype` gives, but several times as fast. torch goes by way of float32, and would round a float64 twice."""
    if numbers.itemsize == 8:  # Its last bit as a float32 is set if any later one is, so that no false tie arises.
        words = bits(numbers)
        odd = words & _BEYOND_FLOAT32
        odd += _BEYOND_FLOAT32
        odd |= words
        odd &= ~_BEYOND_FLOAT32
        numbers = odd.view(np.float64).astype(np.float32)
    return torch.from_numpy(numbers).half().numpy()


def image_of(data: TensorData, gap_byte: int = 0) -> tuple[torch.Tensor, Array]:
    """Fresh bytes with the values at exactly these strides and this offset, and the values as a view of them."""
    values = data.values
    if data.repeated_to:
        memory = repeated(values, data.size)
        return torch.from_numpy(memory), memory.view(values.dtype).reshape(data.shape)
    size = (data.offset + span(data.shape, data.strides)) * values.itemsize
    is_sparse = size - values.nbytes > MOST_FILLED_GAP_BYTES
    flat = torch.frombuffer(untouched_pages(size), dtype=torch.uint8) if is_sparse else _empty_bytes(size)
    memory = flat.numpy()
    if not (is_sparse or data.is_dense):
        memory.fill(gap_byte)
    if not values.size:
        return flat, values.copy()
    strides = [stride * values.itemsize for stride in data.strides]
    view: Array = np.ndarray(data.shape, values.dtype, memory, data.offset * values.itemsize, strides)
    view[...] = values
    return flat, view


def all_values(data: TensorData) -> Array:
    return image_of(data)[1] if data.repeated_to else data.values


def lay_out(data: TensorData, gap_byte: int = 0) -> torch.Tensor:
    """A fresh tensor with exactly these values, strides and offset."""
    flat, _ = image_of(data, gap_byte)
    return flat.view(TORCH_DTYPES[data.values.dtype]).as_strided(data.shape, data.strides, data.offset)


def view_of(base: torch.Tensor, alias: Alias) -> torch.Tensor:
    """The alias as a view of its base, on whatever device that is. The base's storage must begin at its offset 0."""
    view = base.new_zeros(0, dtype=TORCH_DTYPES[DTYPES[alias.dtype]])
    return view.set_(base.untyped_storage(), alias.offset, alias.shape, alias.strides)


def share_memory(one: torch.Tensor, other: torch.Tensor) -> bool:
    return one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()


def materialize(inputs: Mapping[str, object], place: Callable[[str, TensorData], torch.Tensor]) -> dict[str, Any]:
    """The inputs with each TensorData turned into a tensor by `place`, and each alias into a view of its base."""
    set_default_device_aside()  # A target's file may have chosen one, and what follows is the host's work.
    placed: dict[str, Any] = {}
    for name, value in inputs.items():
        if isinstance(value, TensorData):
            placed[name] = place(name, value)
        elif isinstance(value, Alias):
            placed[name] = view_of(placed[value.base], value)
        else:
            placed[name] = value
    return placed
