"""Sums up a tensor's values, in a time that hardly grows with its size."""

import contextlib
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from fuzzer.backends.standin import allocator
from fuzzer.cases.transfers import copy_to_host
from fuzzer.drafting.records import Elements
from fuzzer.drafting.watcher.huge import FILLED, corner, is_huge
from fuzzer.dtypes import Array

_SAMPLE = 1 << 12
_MOST_READ = 1 << 16
_MOST_KEPT = 1 << 13  # Integers that a draft may have to spell out.
_MOST_KNOWN = 256
_known: dict[object, Elements] = {}


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Clear of autograd, of a default device, and of what the tests have put between torch and its operators."""
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad(), torch._C._DisableAutocast():
        yield


def _host(value: torch.Tensor | Array) -> torch.Tensor:
    """All of it that holds values."""
    tensor = torch.from_numpy(np.array(value)) if isinstance(value, np.ndarray) else value.detach()
    if is_huge(tensor):
        tensor = corner(tensor, FILLED // 4)
    return allocator.on_host(tensor) if hasattr(tensor.untyped_storage(), "host") else _downloaded(tensor)


def _downloaded(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.is_cpu else copy_to_host(tensor)


def sample(value: torch.Tensor | Array) -> torch.Tensor:
    """The same for any copy, whatever its shape, layout and device."""
    with unobserved():
        host = _host(value)
        if isinstance(value, torch.Tensor) and is_huge(value):
            host = host.flatten()[:_SAMPLE]
        if host.numel() > _SAMPLE:
            places = torch.arange(_SAMPLE) * (host.numel() - 1) // (_SAMPLE - 1)
            host = host.flatten()[places]
        return host.flatten().to(torch.float64, copy=True)


def are_alike(one: torch.Tensor, other: torch.Tensor, dtype: torch.dtype | None = None) -> bool:
    """Of two samples. The first may be rounded to `dtype` first."""
    with unobserved():
        if one.shape != other.shape:
            return False
        one = one.to(dtype).double() if dtype and dtype.is_floating_point else one
        return bool(((one == other) | (one.isnan() & other.isnan())).all())


def is_uniform(sampled: torch.Tensor) -> bool:
    with unobserved():
        return bool((sampled == sampled[:1]).all() or sampled.isnan().all())


def are_far_apart(one: torch.Tensor | Array, other: torch.Tensor | Array) -> bool:
    """By more than any rounding."""
    with unobserved():
        got, expected = (_host(each).flatten().float().nan_to_num(1e30, 1e20, -1e20) for each in (one, other))
        return got.shape != expected.shape or bool(((got - expected).abs() > 0.03 * expected.abs().max()).any())


def digest(sampled: torch.Tensor) -> int:
    with unobserved():
        return zlib.crc32(sampled.float().numpy().tobytes())


def checksum(tensor: torch.Tensor) -> int:
    """Of all its values, since a kernel may change only a few."""
    with unobserved():
        flat = _host(tensor).resolve_neg().contiguous()
        flat = flat.as_strided([flat.numel()], [1])
        return zlib.crc32(flat.view(torch.uint8).numpy().data) if flat.numel() else 0


def elements_of(tensor: torch.Tensor, own_checksum: int) -> Elements:
    """A tensor is read again by each function that it is passed down to."""
    if len(_known) > _MOST_KNOWN:
        _known.clear()
    if (key := (own_checksum, tensor.shape, tensor.dtype)) not in _known:
        _known[key] = _elements_of(tensor)
    return _known[key]


def _elements_of(tensor: torch.Tensor) -> Elements:
    with unobserved():
        host = _host(tensor)
        if host.is_floating_point():
            part = corner(host, max(_MOST_READ, *host.shape[-1:], 1)).float()
            has_whole_rows = part.shape[-1:] == tensor.shape[-1:]
            forms = frozenset(_forms(part, torch.finfo(host.dtype).eps) if has_whole_rows else ())
            return replace(_of_array(part.numpy()), count=tensor.numel(), forms=forms)
        seen = _of_array(corner(host, 16 * _MOST_READ).long().numpy())
        values = tuple(host.long().flatten().tolist()) if tensor.numel() <= _MOST_KEPT else None
        has_full_rows = host.dtype is torch.bool and host.dim() > 1 and bool(host.any(-1).all())
        return replace(seen, values=values, forms=frozenset(["no empty row"] * has_full_rows))


def _of_array(values: Array) -> Elements:
    flat, is_whole = values.ravel(), values.dtype.kind != "f"
    finite = flat[np.isfinite(flat)]
    specials = tuple(map(str, np.unique(flat[~np.isfinite(flat)])))
    if not finite.size:
        return Elements(flat.size, specials=specials)
    ends: list[Any] = [finite.min(), finite.max()]
    inner = finite[(ends[0] < finite) & (finite < ends[1])]
    ends += [inner.min(), inner.max()] if inner.size else []
    ordered = np.unique(ends).tolist()
    with np.errstate(over="ignore"):
        steps = np.diff(finite) if values.ndim == 1 else np.empty(0)
    return Elements(
        flat.size,
        tuple(ordered[:2]),
        tuple(ordered[:-3:-1]),
        specials,
        int(flat.sum()) if is_whole else 0,
        is_whole and np.unique(flat[flat >= 0]).size == (flat >= 0).sum(),
        (steps.min().item(), steps.max().item()) if steps.size and steps.min() >= 0 else None,
    )


def _forms(rows: torch.Tensor, eps: float) -> Iterator[str]:
    if not rows.dim() or rows.shape[-1] < 2 or not rows.numel():
        return
    if (rows > -1e4).any(-1).all():
        yield "no empty row"
    if is_uniform(rows.flatten()):
        return
    near, half = max(4 * eps, 1e-4), rows.shape[-1] // 2
    if rows.min() >= 0 and ((rows.sum(-1) - 1).abs() < near).all():
        yield "probabilities"
    if rows.max() <= 0 and (rows.logsumexp(-1).abs() < 8 * near).all():
        yield "log-probabilities"
    if ((rows.norm(dim=-1) - 1).abs() < near).all():
        yield "unit rows"
    if torch.equal(rows[..., :half], rows[..., half:]):
        yield "equal halves"
    if rows.dim() > 1 and rows.shape[-1] == rows.shape[-2] > 2:
        triangles = {"strictly lower": rows.tril(-1), "lower": rows.tril(), "upper": rows.triu()}
        yield from (f"{name} triangles" for name, part in triangles.items() if torch.equal(part, rows))
