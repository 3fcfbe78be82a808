"""What a device that is served from Python cannot register with torch, and so gets by wrapping torch's functions.

That is pinned memory, generators, storages, `torch.compile`, and the name "cuda".
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.jit._builtins import _find_builtin, _register_builtin
from torch.utils._device import DeviceContext, _device_constructors

from fuzzer.backends.standin import allocator, generators
from fuzzer.errors import Unsupported

_FACTORIES = """arange as_tensor asarray empty empty_like empty_permuted empty_strided eye full full_like linspace
    logspace normal ones ones_like rand rand_like randint randint_like randn randn_like randperm scalar_tensor tensor
    tril_indices triu_indices zeros zeros_like bartlett_window blackman_window hamming_window hann_window
    kaiser_window"""
_NEW_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_names = {"npu"}


def _wrap(owner: object, name: str, wrap: Callable[[Any], Any]) -> None:
    original = getattr(owner, name)
    wrapper = functools.wraps(original)(wrap(original))
    if operator := _find_builtin(original):  # TorchScript knows functions by identity.
        _register_builtin(wrapper, operator)
    setattr(owner, name, wrapper)


def _wrap_factories(wrap: Callable[[Any], Any]) -> None:
    _device_constructors()  # It must list the originals, for `with torch.device(...)`.
    for owner, names in ((torch, _FACTORIES), (torch.Tensor, _NEW_METHODS)):
        for name in names.split():
            _wrap(owner, name, wrap)


def _is_card(device: object) -> bool:
    return type(device) is int or (isinstance(device, str | torch.device) and str(device).partition(":")[0] in _names)


def _pinning(make: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, pin_memory: bool = False, **kwargs: Any) -> Any:
        return _pinned(make(*args, **kwargs)) if pin_memory else make(*args, **kwargs)

    return call


def _pinned(tensor: Any) -> Any:
    tensor.untyped_storage().counts_as_pinned = True
    return tensor


def _is_pinned(tensor: torch.Tensor, device: object = None) -> bool:
    return hasattr(tensor.untyped_storage(), "counts_as_pinned")


class _OfEitherSide(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)

    def __call__(cls, device: Any = "cpu") -> torch._C.Generator:
        return generators.Generator() if _is_card(device) else torch._C.Generator(device)

    def __getattr__(cls, name: str) -> object:
        return getattr(torch._C.Generator, name)


def _new_storage(cls: Any, *args: Any, **kwargs: Any) -> Any:
    """Pickling and `deepcopy` make these."""
    if not _is_card(kwargs.get("device")):
        return torch._C.StorageBase.__new__(cls, *args, **kwargs)
    if args and not isinstance(args[0], int):
        return allocator.adopt(cls(*args))
    return torch.empty(args or 0, dtype=torch.uint8, device=allocator.NPU).untyped_storage()


def _resize_storage(storage: torch.UntypedStorage, size: int) -> Any:
    if storage.device != allocator.NPU:
        return torch._C.StorageBase.resize_(storage, size)  # type: ignore[attr-defined]
    if allocator.resized(storage, size) is not storage:
        raise Unsupported(f"with torch {torch.__version__}, resizing a storage needs a card")
    return storage


def _without_inductor(compile: Callable[..., Any]) -> Callable[..., Any]:
    """It cannot generate code for this device, so the function runs as it was written."""

    def call(model: Any = None, *, backend: Any = None, **options: Any) -> Any:
        if backend not in (None, "inductor"):
            return compile(model, backend=backend, **options)
        return (lambda model: model) if model is None else model

    return call


def install() -> None:
    _wrap(torch, "compile", _without_inductor)
    _wrap_factories(_pinning)
    _wrap(torch.Tensor, "pin_memory", lambda pin: lambda tensor, device=None: _pinned(pin(tensor)))
    _wrap(torch.Tensor, "is_pinned", lambda _: _is_pinned)
    torch.Generator = _OfEitherSide("Generator", (), {"__module__": "torch"})  # type: ignore[misc, assignment]
    torch.UntypedStorage.resize_ = _resize_storage  # type: ignore[method-assign, assignment]
    torch.UntypedStorage.__new__ = _new_storage  # type: ignore[method-assign]


def _renaming(function: Callable[..., Any]) -> Callable[..., Any]:
    def renamed(value: object) -> object:
        return type(value)(str(value).replace("cuda", "npu")) if isinstance(value, str | torch.device) else value

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*map(renamed, args), **{name: renamed(each) for name, each in kwargs.items()})

    return call


@functools.cache
def pose_as_cuda() -> None:
    """Lets the card be called "cuda" too, for code that was written for a GPU."""
    _names.add("cuda")
    _wrap_factories(_renaming)
    others = {
        torch: "set_default_device get_device_module is_autocast_enabled get_autocast_dtype",
        torch.Tensor: "to",
        torch.nn.Module: "to to_empty",
        torch.autocast: "__init__",
        DeviceContext: "__init__",
    }
    for owner, names in others.items():
        for name in names.split():
            _wrap(owner, name, _renaming)
    for owner, name in ((torch.Tensor, "{}"), (torch.Tensor, "is_{}"), (torch.nn.Module, "{}")):
        setattr(owner, name.format("cuda"), getattr(owner, name.format("npu")))
