"""A stand-in for torch_npu that keeps its traps, for testing the `npu` back end. Kernels run on the emulator.

Tensors are on a real torch device named "npu", and the card's memory is host memory that only this module sees.
- A copy to the card keeps only a dense layout, a copy back is contiguous, and float64 becomes float32.
- A kernel may overrun a tensor within its allocation. Beyond that it faults, which is raised only at the next wait.
- The fault is raised once. From then on, operations and copies are dropped without a word.
- The first tensor resets the time limit of operations. Under FAKE_NO_COMPILER, setting `conv.allow_hf32` fails.
- While a file exists that is named by FAKE_BROKEN and a card's index, that card drops every launch.
"""

import math
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

CAPACITY_BYTES = 5 << 30
FAULT = (
    "npuSynchronizeDevice: NPU function error: AclrtSynchronizeDeviceWithTimeout, error code is 507035\n"
    "EZ9999: The DDR address of the MTE instruction is out of range."
)
aten = torch.ops.aten
# torch imports this to see whether a tensor of a subclass is a DTensor, which would cost each worker seconds.
torch.distributed.tensor = sys.modules.setdefault("torch.distributed.tensor", SimpleNamespace(DTensor=SimpleNamespace))
queue = SimpleNamespace(failed=False, reported=False, copied_bytes=0, card=0, has_stream=False, timeout_ms=0)


def synchronize():
    if queue.failed and not queue.reported:
        queue.reported = True
        raise RuntimeError(FAULT)


class CardTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, memory):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, memory.shape, memory.stride(), memory.storage_offset(), dtype=memory.dtype, device=f"npu:{queue.card}"
        )
        tensor.memory = memory
        return tensor

    def data_ptr(self):
        return self.memory.data_ptr()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        to_host = kwargs.get("device") == torch.device("cpu")
        if to_host or func is aten._local_scalar_dense.default:
            host = _copy(aten.zeros(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype), args[0])
            return host if to_host else host.item()
        if func is aten.copy_.default and not all(isinstance(each, cls) for each in args[:2]):
            return _copy(*args[:2])
        if any(type(each) is torch.Tensor and each.dim() for each in tree_leaves(args)):
            raise RuntimeError("Expected all tensors to be on the same device")
        if queue.failed and func._schema.is_mutable:
            return args[0]
        inner_args, inner_kwargs = tree_map_only(cls, lambda each: each.memory, (args, kwargs))
        if "device" in kwargs:
            inner_kwargs["device"] = "cpu"
        if kwargs.get("dtype") is torch.float64:
            inner_kwargs["dtype"] = torch.float32
        result = tree_map_only(torch.Tensor, cls, func(*inner_args, **inner_kwargs))
        return return_and_correct_aliasing(func, args, kwargs, result)


def _copy(target, source):
    synchronize()
    if not queue.failed:
        queue.copied_bytes += source.nbytes
        getattr(target, "memory", target).copy_(getattr(source, "memory", source))
    return target


def _empty_strided(size, stride, dtype=None, **options):
    if not queue.has_stream:  # From CANN 8.3, the first use of a stream sets the default.
        queue.has_stream, queue.timeout_ms = True, 547_000
    dtype = torch.float32 if dtype in (None, torch.float64) else dtype
    if math.prod(size) * dtype.itemsize > CAPACITY_BYTES:
        raise RuntimeError("NPU out of memory. Tried to allocate too much")
    return CardTensor(aten.empty_strided(size, stride, dtype=dtype))


def _empty(size, **options):
    return _empty_strided(size, aten.empty.memory_format(size, device="meta").stride(), **options)


def _rest_of_allocation(value):
    if not isinstance(value, CardTensor):
        return value
    from fuzzer.backends.standin.allocator import from_host

    memory = value.memory
    count = memory.untyped_storage().nbytes() // memory.element_size() - memory.storage_offset()
    return from_host(memory.as_strided([count], [1]))


def set_device(index):
    queue.card = index
    from fuzzer.backends.emulator import driver
    from fuzzer.backends.interface import Settings

    emulator = driver.install(Settings("emulator"))
    emulated_launcher = emulator.launcher_cls

    def make_launcher(source, metadata):
        run = emulated_launcher(source, metadata)

        def launch(*arguments):
            try:
                if not (queue.failed or Path(f"{os.environ.get('FAKE_BROKEN')}{index}").exists()):
                    run(*map(_rest_of_allocation, arguments))
            except RuntimeError as error:
                queue.failed = "out-of-bounds" in str(error)

        return launch

    emulator.launcher_cls = make_launcher


class _NeedsTheOperatorCompiler:
    def __setattr__(self, name, value):
        raise RuntimeError("AclSetCompileopt failed, error code is 500001")


npu = SimpleNamespace(
    is_available=lambda: True,
    is_initialized=lambda: True,
    _is_in_bad_fork=lambda: False,
    manual_seed_all=lambda seed: None,
    current_device=lambda: queue.card,
    device_count=lambda: len(os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "0").split(",")),
    get_device_name=lambda index: "Ascend910B3",
    set_device=set_device,
    synchronize=synchronize,
    set_op_timeout_ms=lambda limit: setattr(queue, "timeout_ms", limit),
    memory_reserved=lambda: 0,
    config=SimpleNamespace(allow_internal_format=True),
    matmul=SimpleNamespace(allow_hf32=False),
    conv=_NeedsTheOperatorCompiler() if "FAKE_NO_COMPILER" in os.environ else SimpleNamespace(allow_hf32=True),
    utils=SimpleNamespace(
        get_cann_version=lambda: "8.5.0", is_support_inf_nan=lambda: "FAKE_SATURATES" not in os.environ
    ),
)
_setup_privateuseone_for_python_backend("npu", npu)
_library = torch.library.Library("aten", "IMPL", "PrivateUse1")
_library.impl("empty.memory_format", _empty)
_library.impl("empty_strided", _empty_strided)
