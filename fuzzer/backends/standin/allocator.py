"""The memory of the `npu` device. It is host memory, so one allocation can be seen as a tensor of either side.

Nothing here goes through torch's dispatch for the device, where a library may have put operators of its own.
"""

import contextlib
import ctypes
import math
import sys
import threading
import traceback
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, cast

import torch

from fuzzer.backends import launches, poison
from fuzzer.cases.periodic import untouched_pages
from fuzzer.cases.storage import MOST_FILLED_GAP_BYTES
from fuzzer.errors import Unsupported
from fuzzer.limits import MIB
from fuzzer.targets.model import Function

NPU, CPU = torch.device("privateuseone", 0), torch.device("cpu")
# The CPU's kernels that only set a tensor's fields work for any device.
ON_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
# A storage that grows by more than this is taken for the span of a huge stride: it gets addresses and no poison.
_MOST_FILLED_GROWTH_BYTES = 1 << 26

_set_fields = torch.ops.aten.set_.source_Storage_storage_offset._handle.redispatch_boxed
_storage_at: Any = torch._C._construct_storage_from_data_pointer
_empty = torch._C._VariableFunctions.empty  # `torch.empty` may be wrapped.
_live: weakref.WeakValueDictionary[int, torch.UntypedStorage] = weakref.WeakValueDictionary()  # By address.
_blocks: list[int] = []  # Those of `poisoned` that are open.
redirected = threading.Event()  # Set whenever a request for the device is served on the host.
# Holds the byte for both sides. Its wrappers poison host tensors, which may be uploaded unwritten.
unwritten = poison.Allocations(poison.POISONS[0], only_host=True)


@contextlib.contextmanager
def poisoned(byte: int) -> Iterator[None]:
    """The block of a launcher or a test. Unwritten memory holds this byte, on the host too."""
    before = unwritten.byte, unwritten.is_on
    unwritten.byte, unwritten.is_on = byte, True
    _blocks.append(byte)
    try:
        yield
    finally:
        unwritten.byte, unwritten.is_on = before
        _blocks.pop()


def require_room(shape: Sequence[int], dtype: torch.dtype | None) -> None:
    """Small inputs may call for a vast output. To fill that would pass for a hang, so it is left to a large case."""
    if math.prod(shape) * (dtype or torch.float32).itemsize > (most := launches.running_call().most_bytes):
        raise Unsupported(f"the launcher allocates a tensor of over {most // MIB:,.0f} MiB (see --case-memory)")


def is_for_host() -> bool:
    """Whether the caller is a target's reference, `Derived` function or other code that is not its launcher.

    The oracle follows only the host's tensors, so what such code asks of the device is done on the host.
    """
    for frame, _ in () if _blocks else traceback.walk_stack(sys._getframe()):
        if frame.f_code is Function.__call__.__code__ or frame.f_code.co_name == "<module>":
            if frame.f_code.co_name != "<module>":
                redirected.set()
                return True
            break
    return False


def deliver(host: torch.Tensor) -> torch.Tensor:
    """An operator's result."""
    return host if is_for_host() else from_host(host)


def is_npu(tensor: torch.Tensor) -> bool:
    return tensor.device == NPU


def adopt(memory: torch.UntypedStorage) -> torch.UntypedStorage:
    """The device's storage over this host memory. There is one for each allocation, so that views stay views."""
    address, size = memory.data_ptr(), memory.nbytes()
    if (storage := _live.get(address)) is None:
        storage = _storage_at(address, NPU, size)
        # The host's view cannot be resized, since that would free the memory under the device's.
        storage.host = _storage_at(address, CPU, size)
        storage.host.owner = memory
        if size:
            _live[address] = storage
    return storage


def over(storage: torch.UntypedStorage, dtype: torch.dtype, offset: int, shape: Any, strides: Any) -> torch.Tensor:
    tensor = torch._C._acc.create_empty_tensor((0,), dtype)
    _set_fields(ON_CPU, tensor, storage, offset, shape, strides)
    return tensor


def from_host(host: torch.Tensor) -> torch.Tensor:
    """The same memory and layout, as a tensor on the device."""
    return seat(torch._C._acc.create_empty_tensor((0,), host.dtype), host)


def seat(tensor: torch.Tensor, host: torch.Tensor) -> torch.Tensor:
    """Gives a tensor on the device the memory and the layout of one on the host."""
    _set_fields(ON_CPU, tensor, adopt(host.untyped_storage()), host.storage_offset(), host.shape, host.stride())
    return _with_lazy_signs(tensor, host)


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory and layout, as a tensor on the host. Any other device's tensor is returned as it is."""
    if not is_npu(tensor):
        return tensor
    storage = tensor.untyped_storage()
    memory = getattr(storage, "host", None)
    if memory is None:  # torch wraps an address in a storage of its own to pickle it.
        memory = _storage_at(storage.data_ptr(), CPU, storage.nbytes())
    host = _empty(0, dtype=tensor.dtype, device=CPU)
    return _with_lazy_signs(host.set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride()), tensor)


def _with_lazy_signs(tensor: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    if like.is_conj() or like.is_neg():
        torch._C._set_conj(tensor, like.is_conj())
        torch._C._set_neg(tensor, like.is_neg())
    return tensor


def allocate(host: torch.Tensor) -> torch.Tensor:
    """Poisons a host tensor that was just allocated, and hands it to the device."""
    memory = host.untyped_storage()
    if (size := memory.nbytes()) - host.nbytes > MOST_FILLED_GAP_BYTES:
        poison.fill(host, unwritten.byte)
    else:
        ctypes.memset(memory.data_ptr(), unwritten.byte, size)
    return host if is_for_host() else over(adopt(memory), host.dtype, 0, host.shape, host.stride())


def resized(storage: Any, size: int) -> torch.UntypedStorage:
    """The storage with other memory of that size: its old bytes, and then poison.

    Not every torch can change a storage's memory from Python. Then this is a new storage, and views keep the old.
    """
    if size - storage.nbytes() > _MOST_FILLED_GROWTH_BYTES:
        memory = torch.frombuffer(untouched_pages(size), dtype=torch.uint8).untyped_storage()
    else:
        memory = torch.UntypedStorage(size)
        ctypes.memset(memory.data_ptr(), unwritten.byte, size)
    ctypes.memmove(memory.data_ptr(), storage.data_ptr(), min(size, storage.nbytes()))
    new: Any = adopt(memory)
    if hasattr(storage, "_swap_data_ptr_"):
        _live.pop(storage.data_ptr(), None)
        for other in (_storage_at(0, NPU, 0), new):  # A swap takes equal sizes, or nothing on one side.
            storage._swap_data_ptr_(other)
        storage.host, new = new.host, storage
        if size:
            _live[storage.data_ptr()] = storage
    return cast(torch.UntypedStorage, new)


def allocations() -> list[torch.UntypedStorage]:
    return list(_live.values())


def whole(storage: torch.UntypedStorage, dtype: torch.dtype = torch.uint8) -> torch.Tensor:
    """All of an allocation, as a flat tensor on the host."""
    flat: torch.Tensor = _empty(0, dtype=dtype, device=CPU)
    return flat.set_(storage.host)  # type: ignore[attr-defined]
