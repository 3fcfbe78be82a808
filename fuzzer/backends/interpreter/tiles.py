"""The operations that make tiles, or move and count their elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from fuzzer.backends.interpreter.dialect import Handle, handle, plain
from fuzzer.dtypes import Array, widened
from fuzzer.errors import Unsupported


def _window(offsets: Sequence[Handle], sizes: Sequence[Any], strides: Sequence[Any], whole: Array) -> tuple[Array, ...]:
    axes = [
        int(offset.data.flat[0]) + plain(stride) * np.arange(plain(size))
        for offset, size, stride in zip(offsets, sizes, strides, strict=True)
    ]
    for axis, length in zip(axes, whole.shape, strict=True):
        _require_inside(axis, length)
    return np.ix_(*axes)


def _require_inside(indices: Array, length: int) -> None:
    if indices.min() < 0 or indices.max() >= length:
        raise Unsupported("an index lies outside its tile, and the language does not say what that gives")


class Tiles:
    def create_splat(self, first: Any, second: Any) -> Handle:
        # Upstream passes a type and a value, triton-ascend a value and a shape.
        value, shape = (first, second) if isinstance(first, TensorHandle) else (second, first.shape)
        return TensorHandle(np.full([plain(size) for size in shape], value.data.flat[0]), value.dtype)

    def create_make_range(self, *arguments: Any) -> Handle:
        # Upstream passes a type first, and triton-ascend's `set_element` leaves a bound wrapped.
        return handle(np.arange(*map(plain, arguments[-2:])), tl.int32)

    def create_broadcast(self, source: Handle, shape: Sequence[Any]) -> Handle:
        return TensorHandle(np.broadcast_to(source.data, [plain(size) for size in shape]), source.dtype)

    def create_split(self, source: Handle) -> tuple[Handle, ...]:
        return tuple(TensorHandle(np.atleast_1d(source.data[..., half]), source.dtype) for half in (0, 1))

    def create_histogram(self, source: Handle, bins: Any, mask: Handle | None = None) -> Handle:
        counted = (source.data >= 0) & (source.data < plain(bins)) & (True if mask is None else mask.data)
        return handle(np.bincount(source.data[counted], minlength=plain(bins)), tl.int32)

    def create_gather(self, source: Handle, indices: Handle, axis: int) -> Handle:
        _require_inside(indices.data, source.data.shape[axis])
        return TensorHandle(np.take_along_axis(source.data, indices.data, axis), source.dtype)

    def create_flip(self, source: Handle, axis: int) -> Handle:
        return TensorHandle(np.flip(source.data, axis), source.dtype)

    def create_sort(self, source: Handle, axis: int, descending: bool) -> Handle:
        keys = widened(source.data) if source.dtype.is_floating() else source.data  # NaN sorts last, as in torch.
        ascending = np.take_along_axis(source.data, np.argsort(keys, axis, kind="stable"), axis)
        return TensorHandle(np.flip(ascending, axis) if descending else ascending, source.dtype)

    def create_extract_slice(self, whole: Handle, offsets: list[Handle], sizes: Any, strides: Any) -> Handle:
        return TensorHandle(whole.data[_window(offsets, sizes, strides, whole.data)], whole.dtype)

    def create_insert_slice(
        self, whole: Handle, part: Handle, offsets: list[Handle], sizes: Any, strides: Any
    ) -> Handle:
        data = whole.data.copy()
        data[_window(offsets, sizes, strides, data)] = part.data
        return TensorHandle(data, whole.dtype)

    def create_extract_scalar(self, whole: Handle, indices: list[Handle]) -> Handle:
        ones = [1] * len(indices)
        return TensorHandle(self.create_extract_slice(whole, indices, ones, ones).data.reshape(1), whole.dtype)
