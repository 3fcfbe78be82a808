"""Teaches torch the device "npu", and makes moves to and from it copy as they do on a card.

All memory is the CPU's. A tensor that was made on one side or moved there carries a note that says so, which its views
share. The result of an operation carries none, as that would tax every operation.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device

from fuzzer.backends.patching import substitute

_Device = torch.device
# What `torch.device("npu")` gives. It equals every tensor's device, and is told from the host's by identity.
CARD = _Device("cpu")

_FACTORIES = """arange as_tensor asarray empty empty_permuted empty_strided eye full linspace logspace normal ones rand
    randint randn randperm range scalar_tensor tensor tril_indices triu_indices zeros bartlett_window blackman_window
    hamming_window hann_window kaiser_window"""
_LIKE_FACTORIES = "empty_like full_like ones_like rand_like randint_like randn_like zeros_like"
_NEW_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
# These may return their argument, or keep its device.
_CONVERTERS = ("as_tensor", "asarray", "normal")

_card_names = {"npu"}
_unnoted_on_card = True


def presume_host() -> None:
    """Takes a tensor with no note to be the host's, so that moving it to the card copies it.

    That suits a test, which starts from host tensors. A launcher starts from the card's, and that is the default.
    """
    global _unnoted_on_card
    _unnoted_on_card = False


def pose_as_cuda() -> None:
    """Lets the card be called "cuda" too, for a cross-check on launchers that were written for a GPU."""
    _card_names.add("cuda")
    for cudas, ours in (("cuda", "npu"), ("is_cuda", "is_npu")):
        setattr(torch.Tensor, cudas, getattr(torch.Tensor, ours))


def _names_card(device: object) -> bool | None:
    """None when it does not tell: `x.device` is the same on both sides."""
    if isinstance(device, str):
        return device.partition(":")[0] in _card_names
    # A bare index means the accelerator.
    return True if device is CARD or type(device) is int else None


def _on_card(tensor: torch.Tensor) -> bool | None:
    note: bool | None = tensor.__dict__.get("_on_card")
    return _on_card(tensor._base) if note is None and tensor._base is not None else note


def _noted(tensor: torch.Tensor, on_card: bool | None) -> torch.Tensor:
    tensor.__dict__["_on_card"] = on_card
    return tensor


def _forget_side(tensor: torch.Tensor) -> None:
    _noted(tensor, None)
    if tensor._base is not None:
        _noted(tensor._base, None)


def _factory(make: Callable[..., torch.Tensor], by_default: Callable[..., bool | None]) -> Callable[..., torch.Tensor]:
    @functools.wraps(make)
    def make_anywhere(*args: Any, **kwargs: Any) -> torch.Tensor:
        device = kwargs.get("device")
        on_card = by_default(args) if device is None else _names_card(device)
        if on_card and device is not None:
            kwargs["device"] = CARD
        kwargs.pop("pin_memory", None)  # torch would ask for a real accelerator.
        return _noted(make(*args, **kwargs), on_card)

    return make_anywhere


def _beside_first(args: tuple[object, ...]) -> bool | None:
    return _on_card(args[0]) if args and isinstance(args[0], torch.Tensor) else None


def _moved(source: torch.Tensor, result: torch.Tensor, to_card: bool) -> torch.Tensor:
    """Finishes a move that torch, seeing the CPU on both sides, may have skipped."""
    if result is source:
        was_on_card = _on_card(source)
        if was_on_card is to_card or (was_on_card is None and to_card and _unnoted_on_card):
            return source
        # An upload keeps the strides of a dense tensor only, and a download keeps none.
        result = source.clone(memory_format=torch.preserve_format if to_card else torch.contiguous_format)
    return _noted(result, to_card)


def _to(convert: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    @functools.wraps(convert)
    def to(self: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        device = args[0] if args else kwargs.get("device")
        if (to_card := _names_card(device)) is None:
            if isinstance(device, _Device | torch.Tensor) and _on_card(self) is False:
                _forget_side(self)  # As in `.to(x.device)`, which may be an upload.
            return convert(self, *args, **kwargs)
        if to_card and args:
            args = (CARD, *args[1:])
        elif to_card:
            kwargs["device"] = CARD
        return _moved(self, convert(self, *args, **kwargs), to_card)

    return to


def _accepting_card(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose first parameter is `device`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if args and _names_card(args[0]):
            args = (CARD, *args[1:])
        if _names_card(kwargs.get("device")):
            kwargs["device"] = CARD
        return function(*args, **kwargs)

    return call


def _autocasting_card(initialise: Callable[..., None]) -> Callable[..., None]:
    """The CPU's autocast stands for the card's, whose default type is float16."""

    @functools.wraps(initialise)
    def start(self: object, device_type: str, dtype: torch.dtype | None = None, *args: Any, **kwargs: Any) -> None:
        if _names_card(device_type):
            device_type, dtype = "cpu", dtype or torch.float16
        initialise(self, device_type, dtype, *args, **kwargs)

    return start


def _asking_autocast(question: Callable[..., Any]) -> Callable[..., Any]:
    """`torch.amp.custom_fwd` asks these."""

    def ask(device_type: str | None = None) -> Any:
        return question() if device_type is None else question("cpu" if _names_card(device_type) else device_type)

    return ask


def _impersonate(original: type, construct: Callable[..., object]) -> type:
    """A class that passes for one of torch's, whose constructor cannot be wrapped."""

    class Impersonator(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> object:
            return construct(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original)

        def __getattr__(cls, name: str) -> object:
            return getattr(original, name)

    return Impersonator(original.__name__, (), {"__module__": "torch"})


def _device(*args: Any, **kwargs: Any) -> torch.device:
    return CARD if _names_card(args[0] if args else kwargs.get("type")) else _Device(*args, **kwargs)


def install() -> None:
    # torch lists its factories on first use, for `with torch.device(...)`, and must list the originals.
    torch.utils._device._device_constructors()
    for name in _FACTORIES.split():
        by_default = _beside_first if name in _CONVERTERS else lambda args: False
        substitute(torch, name, _factory(getattr(torch, name), by_default))
    for owner, names in ((torch, _LIKE_FACTORIES), (torch.Tensor, _NEW_METHODS)):
        for name in names.split():
            substitute(owner, name, _factory(getattr(owner, name), _beside_first))
    patches: list[tuple[object, str, object]] = [
        (torch.Tensor, "to", _to(torch.Tensor.to)),
        (torch.Tensor, "npu", lambda self, device=None, non_blocking=False, **options: self.to(CARD, **options)),
        (torch.Tensor, "cpu", lambda self, **options: self.to("cpu", **options)),
        (torch.Tensor, "is_npu", property(lambda self: _on_card(self) is not False)),
        (torch.Tensor, "pin_memory", lambda self, device=None: self),
        (torch.Tensor, "record_stream", lambda self, stream: None),
        (torch.nn.Module, "npu", lambda self, device=None: self),
        (torch._C._nn, "_parse_to", _accepting_card(torch._C._nn._parse_to)),  # For `Module.to`.
        (torch, "set_default_device", _accepting_card(torch.set_default_device)),
        (torch.autocast, "__init__", _autocasting_card(torch.autocast.__init__)),
        (torch, "is_autocast_enabled", _asking_autocast(torch.is_autocast_enabled)),
        (torch, "get_autocast_dtype", _asking_autocast(torch.get_autocast_dtype)),
        (torch, "Generator", _impersonate(torch.Generator, _accepting_card(torch.Generator))),
        (torch, "device", _impersonate(_Device, _device)),
    ]
    for patched, name, replacement in patches:
        substitute(patched, name, replacement)
