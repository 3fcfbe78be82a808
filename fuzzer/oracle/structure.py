"""Pairs the tensors of two nested results, and names any difference of structure, shape or dtype."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzer.faults import Fault, Kind, Manner


@dataclass(frozen=True)
class Pair:
    name: str  # Such as "result[1]".
    got: Tensor
    expected: Tensor
    number: float | None = None  # The reference's value, if it returned a Python float.


def pairs(got: dict[str, object], expected: dict[str, object], widened: Collection[torch.dtype]) -> list[Pair | Fault]:
    """`widened` holds the types that the reference cast upward."""
    return [item for name in {**expected, **got} for item in _walk(name, got.get(name), expected.get(name), widened)]


def narrowed(expected: object, got: object, dtypes: Collection[torch.dtype]) -> object:
    """Casts each wider float tensor to its counterpart's dtype, if it is float64 or that is one of `dtypes`."""
    if isinstance(got, tuple | list) and isinstance(expected, tuple | list) and len(got) == len(expected):
        parts = [narrowed(*items, dtypes) for items in zip(expected, got, strict=True)]
        return getattr(expected, "_make", type(expected))(parts)
    if isinstance(got, dict) and isinstance(expected, dict):
        return {key: narrowed(part, got.get(key), dtypes) for key, part in expected.items()}
    if isinstance(got, Tensor) and isinstance(expected, Tensor) and got.is_floating_point():
        return expected.to(got.dtype) if _may_stand_for(got.dtype, expected.dtype, dtypes) else expected
    return expected


def _walk(name: str, got: object, expected: object, widened: Collection[torch.dtype]) -> Iterator[Pair | Fault]:
    if isinstance(got, tuple | list) and isinstance(expected, tuple | list) and len(got) == len(expected):
        for place, items in enumerate(zip(got, expected, strict=True)):
            yield from _walk(f"{name}[{place}]", items[0], items[1], widened)
    elif isinstance(got, dict) and isinstance(expected, dict) and got.keys() == expected.keys():
        for key in expected:
            yield from _walk(f"{name}[{key!r}]", got[key], expected[key], widened)
    elif (ours := _as_tensor(got)) is not None and (theirs := _as_tensor(expected)) is not None:
        typed = isinstance(got, Tensor) and isinstance(expected, Tensor)
        if ours.shape != theirs.shape:
            yield _fault(name, Manner.SHAPE, str(list(ours.shape)), str(list(theirs.shape)))
        elif typed and not _may_stand_for(ours.dtype, theirs.dtype, widened):
            yield wrong_dtype(name, ours.dtype, theirs.dtype)
        elif ours.is_complex() and theirs.is_complex():
            yield Pair(name, torch.view_as_real(ours.resolve_conj()), torch.view_as_real(theirs.resolve_conj()))
        else:
            yield Pair(name, ours, theirs, expected if isinstance(expected, float) else None)
    elif _describe(got) != _describe(expected):
        yield _fault(
            name, Manner.STRUCTURE, _describe(got), _describe(expected), lengths=[_length(got), _length(expected)]
        )


def _as_tensor(leaf: object) -> Tensor | None:
    if isinstance(leaf, Tensor):
        return leaf.detach() if leaf.requires_grad else leaf
    if isinstance(leaf, int | float | np.generic | np.ndarray):
        array = np.array(leaf)
        return torch.from_numpy(array if array.dtype.kind in "biuf" else array.astype(np.float64))
    return None


def _may_stand_for(got: torch.dtype, expected: torch.dtype, widened: Collection[torch.dtype]) -> bool:
    """A reference may be wider for accuracy's sake, and the width of indices, counts and masks is a kernel's choice."""
    if got is expected or expected is torch.complex128:
        return got.is_complex == expected.is_complex
    if got.is_complex or expected.is_complex:
        return False
    if expected is torch.float64:
        return True
    if expected.is_floating_point:
        return got in widened and got.itemsize < expected.itemsize
    return not got.is_floating_point


def _length(result: object) -> int | None:
    """0 for a single tensor."""
    return 0 if isinstance(result, Tensor) else (len(result) or None) if isinstance(result, tuple | list) else None


def _describe(result: object) -> str:
    if isinstance(result, tuple | list):
        return f"a sequence of {len(result)}"
    if isinstance(result, dict):
        return f"a dict with keys {sorted(result, key=repr)}"
    if isinstance(result, Tensor | np.ndarray):
        return "a tensor"
    return repr(result)


def wrong_dtype(name: str, got: torch.dtype, expected: torch.dtype) -> Fault:
    return _fault(name, Manner.DTYPE, *(str(side).removeprefix("torch.") for side in (got, expected)))


def _fault(name: str, manner: Manner, got: str, expected: str, **more: object) -> Fault:
    verb = "is" if manner is Manner.STRUCTURE else f"has {manner}"
    details: dict[str, object] = {"output": name, "got": got, "expected": expected, **more}
    return Fault(Kind.MISMATCH, f"{name}: {manner}", f"{name} {verb} {got}, expected {expected}", details=details)
