"""torch's operators on the `npu` device: the CPU's kernels, run on the same memory. A library's own come first."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from fuzzer.backends.standin import allocator, generators
from fuzzer.backends.standin.allocator import CPU, NPU, ON_CPU, deliver, is_npu, on_host
from fuzzer.errors import Unsupported

# These only set fields.
_ON_FIELDS = """as_strided view _reshape_alias unfold view_as_real view_as_complex is_set_to set_.source_Storage
    set_.source_Storage_storage_offset set_.source_Tensor"""
# torch would make each of these from other operators, which is slower, and has no convolution for other devices.
_WHOLE = "clone zeros ones full zeros_like ones_like full_like convolution convolution_backward"
_COMPOSITES = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
# The CPU's kernels say this of calls that a card takes, such as `abs` of bool or a fill with a value out of range.
_CPU_LIMIT = re.compile(r"not implemented for '|cannot be converted to type .* without overflow")
_torch: Any = torch._C._VariableFunctions  # `torch`'s own factories are wrapped.
_libraries: list[torch.library.Library] = []  # A registration ends with its library.


class _Traits(NamedTuple):
    call: Callable[..., Any]
    written: list[tuple[int, str]]  # The place and the name of each argument that it changes.
    tensors: list[int]  # The places of those that must be tensors, where torch may have wrapped a number.
    indices: int | None  # The place of the indices, which may be on the host.
    is_random: bool


@functools.cache
def _traits(op: Any) -> _Traits:
    arguments = list(enumerate(op._schema.arguments))
    takes_numbers = torch._C._should_allow_numbers_as_tensors(op._opname)
    return _Traits(
        op._op,
        [(place, each.name) for place, each in arguments if each.is_write],
        [place for place, each in arguments if str(each.type) == "Tensor" and not (takes_numbers or each.kwarg_only)],
        next((place for place, each in arguments if str(each.type) == "List[Optional[Tensor]]"), None),
        torch.Tag.nondeterministic_seeded in op.tags,
    )


def _run_on_host(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    traits, is_for_host = _traits(op), allocator.is_for_host()
    is_random = traits.is_random and not is_for_host
    originals: dict[int, Tensor] = {}  # By the identity of their host tensors.
    given: list[torch.Generator] = []

    def down(value: Any, may_be_on_host: bool = False) -> Any:
        if isinstance(value, Tensor):
            host = on_host(value)
            if host is value and value.dim() and value.numel() and not (may_be_on_host or is_for_host):
                _refuse_mixture(op, value)
            originals[id(host)] = value
            return host
        if isinstance(value, list | tuple):
            return [down(each, may_be_on_host) for each in value]
        if is_random and isinstance(value, torch.Generator):
            return given.append(value)
        return CPU if isinstance(value, torch.device) and value.type == "npu" else value

    def up(value: Any) -> Any:
        if isinstance(value, Tensor):
            if value.layout is not torch.strided or value.is_quantized:
                _refuse_layout(op)
            return originals[id(value)] if id(value) in originals else deliver(value)
        return type(value)(map(up, value)) if isinstance(value, list | tuple) else value

    host_args = [down(each, place == traits.indices) for place, each in enumerate(args)]
    host_kwargs = {name: down(each) for name, each in kwargs.items()}
    # Python is given a wrapped number as a plain one, which another overload takes.
    call = traits.call if all(isinstance(args[place], Tensor) for place in traits.tensors) else op.overloadpacket
    if is_random:
        call = functools.partial(generators.drawing_from(given), call)
    slots: list[tuple[Any, Any]] = [(host_args, place) for place, _ in traits.written if place < len(args)]
    slots += [(host_kwargs, name) for _, name in traits.written if name in kwargs]
    written = [(holder, key, originals[id(holder[key])]) for holder, key in slots if isinstance(holder[key], Tensor)]
    for _, _, tensor in written:
        if not (is_npu(tensor) or is_for_host):
            _refuse_mixture(op, tensor)
    with torch._C._DisableAutocast(), _cpu_limits(op):
        try:
            result = call(*host_args, **host_kwargs)
        except RuntimeError as error:
            if "not resizable" not in str(error) or not written:
                raise
            for holder, key, tensor in written:  # One has to grow, as an empty `out` does. A copy can.
                holder[key] = on_host(tensor).clone()
                originals[id(holder[key])] = tensor
            result = call(*host_args, **host_kwargs)
            for holder, key, tensor in written:
                if holder[key].shape != tensor.shape:
                    _resize(tensor, holder[key].shape)
                holder[key] = on_host(tensor).copy_(holder[key])
    for holder, key, tensor in written:
        if (tensor.shape, tensor.stride()) != (holder[key].shape, holder[key].stride()):
            allocator.seat(tensor, holder[key])
    return up(result)


@contextmanager
def _cpu_limits(op: Any) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if _CPU_LIMIT.search(str(error)) and not allocator.is_for_host():
            raise Unsupported(f"{op.name()} needs a card for this call: on the CPU, {error}") from None
        raise


def _refuse_mixture(op: Any, stranger: Tensor) -> NoReturn:
    found = f"found at least two devices, {NPU} and {stranger.device}"
    raise RuntimeError(f"Expected all tensors to be on the same device, but {found}, in {op.name()}")


def _refuse_layout(op: Any, /, *args: object, **kwargs: object) -> NoReturn:
    raise Unsupported(f"{op.name()} on a sparse or quantized tensor needs a card")


def _empty(size: list[int], dtype: Any = None, memory_format: Any = None, **placement: object) -> Tensor:
    allocator.require_room(size, dtype)
    return allocator.allocate(_torch.empty(size, dtype=dtype, device=CPU, memory_format=memory_format))


def _empty_strided(size: list[int], stride: list[int], dtype: Any = None, **placement: object) -> Tensor:
    return allocator.allocate(_torch.empty_strided(size, stride, dtype=dtype, device=CPU))


def _host_side(device: torch.device | None) -> torch.device:
    return CPU if device is None or device.type == "npu" else device


def _to_copy(tensor: Tensor, dtype: Any = None, device: Any = None, memory_format: Any = None, **_: Any) -> Tensor:
    """As with torch_npu, an upload keeps the strides of a dense tensor only, and a download keeps none."""
    stays = device is None or device.type == "npu"
    if memory_format is None:
        memory_format = torch.preserve_format if stays else torch.contiguous_format
    copy = on_host(tensor).to(_host_side(device), dtype, copy=True, memory_format=memory_format)
    return deliver(copy) if stays else copy


def _copy(target: Tensor, source: Tensor | float, non_blocking: bool = False) -> Tensor:
    if isinstance(source, Tensor) and source.untyped_storage() is target.untyped_storage():
        source = on_host(source).clone()  # Between views that overlap, the CPU would read what it has just written.
    on_host(target).copy_(on_host(source) if isinstance(source, Tensor) else source)  # type: ignore[arg-type]
    return target


def _resize(tensor: Tensor, size: list[int], memory_format: Any = None) -> Tensor:
    host, offset = on_host(tensor), int(tensor.storage_offset())
    needed = (offset + torch.Size(size).numel()) * host.itemsize
    if all(size) and needed > host.untyped_storage().nbytes():
        storage = allocator.resized(tensor.untyped_storage(), needed)
        moved = allocator.over(storage, host.dtype, offset, host.shape, host.stride())
        host = on_host(moved)
    return allocator.seat(tensor, torch._C.TensorBase.resize_(host, size, memory_format=memory_format))


_DIRECT: dict[str, Callable[..., Any]] = {
    "empty.memory_format": _empty,
    "empty_strided": _empty_strided,
    "_to_copy": _to_copy,
    "copy_": _copy,
    "_copy_from": lambda source, target, non_blocking=False: _copy(target, source),
    "_local_scalar_dense": lambda tensor: on_host(tensor).item(),
    "resize_": _resize,
    "set_": lambda tensor: allocator.seat(tensor, _torch.empty(0, dtype=tensor.dtype, device=CPU)),
    "_efficientzerotensor": lambda size, dtype=None, **_: deliver(_torch.zeros(size, dtype=dtype, device=CPU)),
    "record_stream": lambda tensor, stream: None,
}


@functools.cache
def _operator(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def _kernel(name: str) -> Callable[..., Any]:
    if name in _ON_FIELDS.split():
        return functools.partial(_operator(name)._handle.redispatch_boxed, ON_CPU)
    return _DIRECT.get(name) or (lambda *args, **kwargs: _whole(_operator(name), *args, **kwargs))


def _whole(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`zeros_like` and its like may be asked for another device than that of their argument."""
    device = kwargs.get("device")
    if device is None:
        return _run_on_host(op, *args, **kwargs)
    if op._opname in ("zeros", "ones", "full"):
        allocator.require_room(args[0], kwargs.get("dtype"))
    args = tuple(on_host(each) if isinstance(each, Tensor) else each for each in args)
    with _cpu_limits(op):
        made = op(*args, **kwargs | {"device": _host_side(device), "pin_memory": None})
    return deliver(made) if device.type == "npu" else made


class OwnOperators(TorchDispatchMode):
    """Within the block, no library's operators are called. For npufuzz's own work on the device's tensors."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch imports it, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = (each for each in torch.utils._pytree.tree_leaves(args) if isinstance(each, Tensor))
        if getattr(kwargs.get("device"), "type", None) != "npu" and not any(map(is_npu, tensors)):
            return func(*args, **kwargs)
        return _kernel(func.name().removeprefix("aten::"))(*args, **kwargs)


def install() -> None:
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    # Where the CPU has a kernel of its own, torch's general one for other devices might round otherwise.
    on_cpu = [
        name for name in torch._C._dispatch_get_registrations_for_dispatch_key("CPU") if name.startswith("aten::")
    ]
    names = [name.removeprefix("aten::") for name in on_cpu if any(has(name, key) for key in _COMPOSITES)]
    everything, aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    _libraries.extend((everything, aten))
    everything.fallback(_run_on_host, "PrivateUse1")
    for key in ("SparsePrivateUse1", "SparseCsrPrivateUse1", "QuantizedPrivateUse1"):
        everything.fallback(_refuse_layout, key)
    # Below `Library.impl`, which would refuse a library's own kernel as a second one from Python.
    register = aten.m.impl  # type: ignore[union-attr]
    for name in dict.fromkeys([*_DIRECT, *_ON_FIELDS.split(), *_WHOLE.split(), *names]):
        register(name, "PrivateUse1", _kernel(name), False)
    register("_pin_memory", "CPU", lambda tensor, device=None: tensor.clone(), False)
