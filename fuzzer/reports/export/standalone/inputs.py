"""Builds tensors with exact bits, strides and offsets."""

import base64
import inspect
import mmap
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from fuzzer.cases.transfers import copy_to_host, map_tensors, own_operators, set_default_device_aside
from fuzzer.steps import RESULT, without_steps

MOST_FILLED_BYTES = 2**22  # Of the gaps in one input.


class NaN(NamedTuple):
    bits: int


class ViewOf(NamedTuple):
    base: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


class Recomputed(NamedTuple):
    function: Callable[..., Any]


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view({1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()])


def call_by_name(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    if getattr(function, "takes_all", False):
        return function(values)
    values = {"result": values[RESULT]} | values if RESULT in values else values
    return function(**{name: values[name] for name in inspect.signature(function).parameters if name in values})


class Stored(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    values: list[Any] | str  # In row-major order: listed, or as compressed bytes in base 64. Too few repeat.
    strides: tuple[int, ...] | None = None
    offset: int = 0

    def dense(self) -> torch.Tensor:
        if isinstance(self.values, str):
            data = bytearray(zlib.decompress(base64.b64decode(self.values)))
            return torch.frombuffer(data, dtype=self.dtype).clone().reshape(self.shape)
        flat = torch.tensor([0 if isinstance(each, NaN) else each for each in self.values], dtype=self.dtype)
        for place, each in enumerate(self.values):
            if isinstance(each, NaN):
                width = flat.element_size()
                as_bits(flat)[place] = int.from_bytes(each.bits.to_bytes(width, "little"), "little", signed=True)
        count = torch.Size(self.shape).numel()
        return (as_bits(flat).repeat(-(-count // len(flat)))[:count].view(self.dtype) if count else flat).reshape(
            self.shape
        )

    def repeated(self, device: str) -> torch.Tensor:
        """Made on the device, since it may be huge. The emulator's huge tensors start as zeros that take no memory."""
        period = as_bits(self._replace(shape=(len(self.values),)).dense())
        count = torch.Size(self.shape).numel()
        memory = period.new_zeros(0, device=device).resize_(-(-count // len(period)), len(period))
        if period.any() or memory.nbytes < 2**28 or not hasattr(getattr(torch, device, None), "confine_to_view"):
            memory.copy_(period.to(device))
        return memory.flatten()[:count].view(self.dtype).view(self.shape)

    def laid_out(self, device: str, fill: int) -> torch.Tensor:
        if isinstance(self.values, list) and len(self.values) < torch.Size(self.shape).numel():
            return self.repeated(device)
        dense, places = self.dense(), torch.tensor(self.offset)
        strides = self.strides or dense.stride()
        for length, stride in zip(self.shape, strides, strict=True):
            places = places[..., None] + torch.arange(length) * stride
        size = (int(places.max()) + 1 if dense.numel() else self.offset) * dense.element_size()
        memory = torch.zeros(0, dtype=torch.uint8, device=device)
        if size < dense.nbytes + MOST_FILLED_BYTES:
            memory = torch.full((size,), fill, dtype=torch.uint8, device=device)
        elif memory.device.type == "cpu":  # A huge stride needs addresses, not memory: 0x4000 is MAP_NORESERVE.
            pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000)
            memory.set_(torch.frombuffer(pages, dtype=torch.uint8).untyped_storage())
        else:
            memory.resize_(size)
        flat = memory.view(self.dtype)
        as_bits(flat)[places.flatten().to(device)] = as_bits(dense).flatten().to(device)
        return flat.as_strided(self.shape, strides, self.offset)


def make_inputs(inputs: dict[str, Any], place: Callable[[str, Stored], Any], device: str = "cpu") -> dict[str, Any]:
    set_default_device_aside()
    made: dict[str, Any] = {}
    for name, each in inputs.items():
        with own_operators():
            if isinstance(each, Stored):
                made[name] = place(name, each)
            elif isinstance(each, ViewOf):
                base = made[each.base]
                lead = (base.storage_offset() - inputs[each.base].offset) * base.element_size()  # In bytes.
                offset = each.offset + lead // each.dtype.itemsize
                view = base.new_zeros(0, dtype=each.dtype)
                made[name] = view.set_(base.untyped_storage(), offset, each.shape, each.strides)
            elif isinstance(each, Recomputed):
                step = name.removesuffix(without_steps(name))
                known = made | {key.removeprefix(step): value for key, value in made.items()}
                value = call_by_name(each.function, map_tensors(copy_to_host, known))
                made[name] = map_tensors(lambda tensor: tensor.to(device), value)
            else:
                made[name] = each
    return made
