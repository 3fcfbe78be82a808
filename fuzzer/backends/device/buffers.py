"""Tensors on a card, each inside a flat buffer whose other bytes are poison that must stay as it is.

torch_npu loses gaps, offsets and zero strides in a copy, so only contiguous pieces of flat buffers are copied, and the
views are made on the card. A huge stride takes its full span there, but only the pieces around its elements are used.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from fuzzer.backends import poison
from fuzzer.cases.case import Alias, TensorData, span
from fuzzer.cases.storage import TORCH_DTYPES, as_integers, to_torch
from fuzzer.dtypes import DTYPES, Array
from fuzzer.errors import Unsupported
from fuzzer.faults import Fault, Kind

# Both allocators align to this, so bands made of whole blocks leave a tensor as aligned as it would have been.
BLOCK_BYTES = 512
# Before and after every tensor: a whole tile of 1024 float32.
BAND_BYTES = 8 * BLOCK_BYTES
# A tile that reads past an input's last row runs on by whole strides, so an input's bands hold this many, up to a size
# that is still quick to copy.
BAND_STRIDES, MOST_BAND_BYTES = 64, 1 << 18
# Gaps up to this total are poisoned and checked whole.
MOST_WHOLE_GAP_BYTES = 1 << 22
# Each piece is a copy each way. So many take about a second.
MOST_PIECES = 1 << 14


class _Layout(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int  # The first element's place in the buffer, in bytes, as are `stop` and `places`.

    @classmethod
    def of(cls, tensor: TensorData | Alias, band: int) -> "_Layout":
        dtype = DTYPES[tensor.dtype] if isinstance(tensor, Alias) else tensor.values.dtype
        return cls(dtype, tensor.shape, tensor.strides, band + tensor.offset * dtype.itemsize)

    @property
    def stop(self) -> int:
        return self.start + span(self.shape, self.strides) * self.dtype.itemsize

    def places(self) -> Array:
        axes = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.asarray(self.start + sum(index * stride for index, stride in axes) * self.dtype.itemsize)


class _Buffer:
    _flat: torch.Tensor
    _layouts: dict[str, _Layout]

    def views(self) -> dict[str, torch.Tensor]:
        return {
            name: _view(self._flat, TORCH_DTYPES[layout.dtype], layout.shape, layout.strides, layout.start)
            for name, layout in self._layouts.items()
        }


class InputBuffer(_Buffer):
    """One drawn tensor and its aliases. The host keeps an image: the buffer's used pieces, end to end."""

    def __init__(self, name: str, data: TensorData, aliases: dict[str, Alias], byte: int, device: torch.device) -> None:
        self._name, self._byte = name, byte
        reach = BAND_STRIDES * max(data.strides, default=1) * data.values.itemsize
        band = _whole_blocks(min(max(reach, BAND_BYTES), MOST_BAND_BYTES))
        self._layouts = {name: _Layout.of(data, band)} | {key: _Layout.of(each, band) for key, each in aliases.items()}
        size = _whole_blocks(max(layout.stop for layout in self._layouts.values())) + band
        is_sparse = size - data.values.nbytes > MOST_WHOLE_GAP_BYTES
        whole = np.array([0]), np.array([size])
        self._starts, stops = _pieces(list(self._layouts.values()), size, band) if is_sparse else whole
        self._image_starts = np.concatenate([[0], np.cumsum(stops - self._starts)])
        self._flat = _allocate(size, TORCH_DTYPES[data.values.dtype], device)
        image = np.full(self._image_starts[-1], byte, np.uint8)
        elements, where = self._locate(image, self._layouts[name])
        elements[where] = data.values
        for on_card, on_host in self._pairs(image):
            on_card.copy_(on_host)

    def download(self) -> tuple[dict[str, Array], Fault | None]:
        """The values of the tensor and its aliases now, and the fault if any other byte has changed."""
        image = np.empty(self._image_starts[-1], np.uint8)
        for on_card, on_host in self._pairs(image):
            on_host.copy_(on_card)
        located = {name: self._locate(image, layout) for name, layout in self._layouts.items()}
        values = {name: np.array(elements[where], order="C") for name, (elements, where) in located.items()}
        own = self._layouts[self._name]
        elements, where = self._locate(image, own._replace(dtype=np.dtype(f"i{own.dtype.itemsize}")))
        elements[where] = poison.poison_value(self._byte, own.dtype.itemsize)
        changed = image != self._byte
        if not changed.any():
            return values, None
        first = changed.argmax()
        piece = np.searchsorted(self._image_starts, first, side="right") - 1
        place = int(self._starts[piece] + first - self._image_starts[piece])
        index = (place - own.start) // own.dtype.itemsize
        return values, _stray_write(self._name, self._name, index, span(own.shape, own.strides))

    def _pairs(self, image: Array) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each piece on the card, with its part of the image."""
        itemsize = self._flat.element_size()
        host = torch.from_numpy(image).view(self._flat.dtype).split((np.diff(self._image_starts) // itemsize).tolist())
        starts = (self._starts // itemsize).tolist()
        return [(self._flat[start : start + len(part)], part) for start, part in zip(starts, host, strict=True)]

    def _locate(self, image: Array, layout: _Layout) -> tuple[Array, Any]:
        """An array over the image, and the index of the layout's elements in it."""
        itemsize = layout.dtype.itemsize
        if len(self._starts) == 1:
            strides = [stride * itemsize for stride in layout.strides]
            return np.ndarray(layout.shape, layout.dtype, image, layout.start, strides), ...
        places = layout.places()
        piece = np.searchsorted(self._starts, places, side="right") - 1
        return image.view(layout.dtype), (places - self._starts[piece] + self._image_starts[piece]) // itemsize


class HugeBuffer(_Buffer):
    """A periodic tensor that is made on the card, and never copied back. It has no bands."""

    def __init__(self, name: str, data: TensorData, aliases: dict[str, Alias], device: torch.device) -> None:
        period = to_torch(data.values.copy())
        self._flat = as_integers(period).to(device).repeat(-(-data.size // len(period))).view(period.dtype)
        self._layouts = {name: _Layout.of(data, 0)} | {key: _Layout.of(each, 0) for key, each in aliases.items()}

    def download(self) -> tuple[dict[str, Array], Fault | None]:
        return {}, None


class FreshBuffer:
    """Takes the place of a dense tensor that the launcher has just allocated."""

    def __init__(self, like: torch.Tensor, byte: int, label: str, origin: str) -> None:
        self._byte, self._label, self._origin, self._count = byte, label, origin, like.numel()
        self._flat = _allocate(_whole_blocks(like.nbytes) + 2 * BAND_BYTES, like.dtype, like.device)
        poison.fill(self._flat, byte)
        self.tensor = _view(self._flat, like.dtype, tuple(like.shape), like.stride(), BAND_BYTES)

    def stray_write(self) -> Fault | None:
        if self.tensor.numel() > self._count:  # The launcher resized it into its band, as it may.
            return None
        itemsize = self._flat.element_size()
        band = BAND_BYTES // itemsize
        for start, stop in ((band + self._count, len(self._flat)), (0, band)):
            changed = self._flat[start:stop].cpu().view(torch.uint8).numpy() != self._byte
            if changed.any():
                index = start + int(changed.argmax()) // itemsize - band
                return _stray_write(self._label, self._origin, index, self._count)
        return None


def _whole_blocks(size: int) -> int:
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES


def _pieces(layouts: Sequence[_Layout], size: int, band: int) -> tuple[Array, Array]:
    """Starts and stops, in bytes, of the blocks that hold elements, the blocks beside them and the buffer's ends."""
    held = np.unique(np.concatenate([layout.places().ravel() // BLOCK_BYTES for layout in layouts]))
    end = np.arange(band // BLOCK_BYTES)
    blocks = np.unique(np.concatenate([end, held - 1, held, held + 1, size // BLOCK_BYTES - 1 - end]))
    breaks = np.flatnonzero(np.diff(blocks) > 1)
    if len(breaks) >= MOST_PIECES:
        raise Unsupported(f"a tensor lies in more than {MOST_PIECES} pieces, which take too long to copy")
    return blocks[np.append(0, breaks + 1)] * BLOCK_BYTES, (blocks[np.append(breaks, -1)] + 1) * BLOCK_BYTES


def _allocate(size: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    # A copy of booleans may turn any poison into 1.
    carrier = torch.uint8 if dtype is torch.bool else dtype
    return torch.empty(size // carrier.itemsize, dtype=carrier, device=device)


def _view(
    flat: torch.Tensor, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...], start: int
) -> torch.Tensor:
    """Detached, so that autograd takes it for a tensor of its own."""
    typed = flat if flat.dtype is dtype else flat.view(dtype)
    return typed.as_strided(shape, strides, start // dtype.itemsize).detach()


def _stray_write(label: str, identity: str, index: int, extent: int) -> Fault:
    where = (
        "before its start" if index < 0 else "past its end" if index >= extent else "into a gap between its elements"
    )
    return Fault(
        Kind.OUT_OF_BOUNDS,
        signature=f"write outside {identity}",
        summary=f"write to element {index} of {label}, {where}: the poison there has changed",
        details={"access": "write", "argument": label, "index": index},
    )
