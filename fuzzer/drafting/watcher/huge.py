"""Lets a test with gigabytes of input run in a moment: a huge tensor is mapped lazily, and only a corner is filled.

Its shape, strides and the kind of its values are right, which is all that a draft needs.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from fuzzer.backends.standin import allocator
from fuzzer.cases.periodic import untouched_pages

HUGE = 1 << 23  # Elements. Drawing so many takes a tenth of a second, and a test does far more with them.
FILLED = 1 << 16
_LONGEST_ROW = 1 << 18  # As long as a vocabulary.
_HUGE_PRODUCT = 1 << 31  # Multiplications.
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "matmul", "linear"}
_SIZED = ("size", "repeats")
# These cost what they are asked for, however large the table.
_LOOK_UPS = {"index", "index_select", "gather", "embedding", "index_put_", "index_copy_", "_index_put_impl_"}
_ON_FIELDS = {"_unsafe_view", "set_", "_local_scalar_dense", "is_same_size", "record_stream", "resize_"}
_FOR_META = {"device": torch.device("meta"), "generator": None}
_NOISE = torch.Generator()


def is_huge(tensor: torch.Tensor) -> bool:
    return tensor.numel() > HUGE


def _corner_shape(shape: Sequence[int], most: int) -> list[int]:
    """Whole rows if they fit, so that the corner of a contiguous tensor is its start."""
    most = max([most, *(size for size in shape[-1:] if size <= _LONGEST_ROW)])
    return [min(size, max(1, most // (math.prod(shape[axis + 1 :]) or 1))) for axis, size in enumerate(shape)]


def _cut(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Axes are matched from the last, as in broadcasting."""
    limits = [*tensor.shape[: max(tensor.dim() - len(shape), 0)], *shape[max(len(shape) - tensor.dim(), 0) :]]
    return tensor.as_strided([*map(min, tensor.shape, limits)], tensor.stride(), tensor.storage_offset())


def corner(tensor: torch.Tensor, most: int = FILLED) -> torch.Tensor:
    return _cut(tensor, _corner_shape(tensor.shape, most))


def scribble(tensor: torch.Tensor) -> None:
    """In place of values that were not computed. They differ each time, so that copies can be told by them."""
    part = corner(tensor) if is_huge(tensor) else tensor
    noise = torch.rand(min(part.numel(), FILLED + 1), generator=_NOISE, device="cpu")
    noise = noise / 2 + 0.25 if tensor.is_floating_point() else noise.round()
    if noise.numel():
        part.copy_(noise.to(part.dtype).repeat(-(-part.numel() // len(noise)))[: part.numel()].view(part.shape))


def _is_costly(name: str, named: dict[str, Any], tensors: list[torch.Tensor]) -> bool:
    if any(map(is_huge, tensors)):
        return True
    if name in _PRODUCTS and len(tensors) > 1:
        one, other = sorted(tensors, key=torch.Tensor.numel)[-2:]
        return one.numel() * max(other.shape[-2:], default=1) > _HUGE_PRODUCT
    sizes = next((named[key] for key in _SIZED if isinstance(named.get(key), list | tuple)), ())
    count = math.prod(sizes) * (tensors[0].numel() if name == "repeat" else 1)
    return count > HUGE or (name == "arange" and named["end"] - named.get("start", 0) > HUGE * named.get("step", 1) > 0)


class _Corners(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch imports it, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func._opname
        flat = (part for each in args for part in (each if isinstance(each, list | tuple) else [each]))
        tensors = [each for each in flat if isinstance(each, torch.Tensor)]
        named = {each.name: value for each, value in zip(func._schema.arguments, args, strict=False)}
        if name in _ON_FIELDS or not _is_costly(name, named, tensors) or any(each.is_meta for each in tensors):
            return func(*args, **kwargs)
        with self:  # In inference mode torch has not yet taken an operator apart.
            if (whole := func.decompose(*args, **kwargs)) is not NotImplemented:
                return whole
            if func.namespace != "aten":  # It may be a launcher.
                key = "CPU" if all(each.is_cpu for each in tensors) else "PrivateUse1"
                return func.redispatch(torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key)), *args, **kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        return _in_corner(func, args, kwargs, tensors)


def _in_corner(func: Any, args: Any, kwargs: dict[str, Any], tensors: list[torch.Tensor]) -> Any:
    is_look_up = func._opname in _LOOK_UPS and not any(map(is_huge, tensors[1:]))
    if func._schema.is_mutable:
        if is_look_up:
            return func(*args, **kwargs)
        written = kwargs.get("out", args[0])
        _on_corners(func, args, kwargs, tree_leaves(written)[0].shape)
        return written
    try:
        on_meta = tree_map_only(torch.Tensor, _as_meta, args)
        forms = func(*on_meta, **kwargs | {key: each for key, each in _FOR_META.items() if key in kwargs})
    except (NotImplementedError, RuntimeError):  # Its shape depends on the values.
        part = _on_corners(func, args, kwargs, max(tensors, key=torch.Tensor.numel).shape) if tensors else None
        return func(*args, **kwargs) if part is None else part
    outputs = [each for each in tree_leaves(forms) if isinstance(each, torch.Tensor)]
    if not outputs or (is_look_up and not is_huge(outputs[0])):
        return func(*args, **kwargs) if outputs else forms
    device = kwargs.get("device") or (tensors[0].device if tensors else torch.device("cpu"))
    largest = max([*outputs, *tensors], key=torch.Tensor.numel)
    parts = iter(tree_leaves(_on_corners(func, args, kwargs, largest.shape)))
    return tree_map(lambda form: _made(form, next(parts, None), device), forms)


def _as_meta(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _on_corners(func: Any, args: Any, kwargs: dict[str, Any], shape: Sequence[int]) -> Any:
    """None if the corners do not fit together."""
    small = _corner_shape(shape, FILLED)
    names = [each.name for each in func._schema.arguments]
    args = [small if name == "size" else each for name, each in zip(names, args, strict=False)]
    if func._opname == "arange":
        args[names.index("end")] = (args[0] if len(args) > 1 else 0) + FILLED
    if func._opname.endswith("empty_strided") or func._opname == "repeat":
        return None
    args, kwargs = tree_map_only(torch.Tensor, lambda tensor: _cut(tensor, small), (args, kwargs))
    with contextlib.suppress(RuntimeError, IndexError, ValueError):
        return func(*args, **kwargs)
    return None


def _made(form: Any, part: Any, device: torch.device) -> Any:
    if not isinstance(form, torch.Tensor):
        return form
    memory = torch.frombuffer(untouched_pages(form.untyped_storage().nbytes()), dtype=torch.uint8).untyped_storage()
    host = torch.empty(0, dtype=form.dtype, device="cpu").set_(memory, 0, form.shape, form.stride())
    if not (isinstance(part, torch.Tensor) and part.dim() == host.dim() and part.numel()):
        scribble(host)
    elif is_huge(host):
        _cut(host, part.shape).copy_(_cut(allocator.on_host(part), host.shape))
    else:
        times = [-(-whole // size) for whole, size in zip(host.shape, part.shape, strict=True)]
        host.copy_(_cut(allocator.on_host(part).repeat(times), host.shape))
    return host if device.type == "cpu" else allocator.from_host(host)


@contextlib.contextmanager
def kept_small() -> Iterator[None]:
    """For the stand-in card. NumPy, whose work cannot be cut short, gets only the corner."""
    to_numpy = torch.Tensor.numpy

    def numpy(tensor: torch.Tensor, **options: Any) -> Any:
        with _disable_current_modes():
            return to_numpy(corner(tensor) if is_huge(tensor) else tensor, **options)

    _NOISE.manual_seed(0)
    torch.Tensor.numpy = numpy  # type: ignore[method-assign, assignment]
    try:
        with _Corners():
            yield
    finally:
        del torch.Tensor.numpy
