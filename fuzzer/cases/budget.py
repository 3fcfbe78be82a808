"""Keeps torch's work on a large case within bounds that do not depend on the clock."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

_MOST_OPERATORS = 20_000  # As a loop over rows in Python would call.
_MOST_PASSES = 24  # Over a tensor of the largest size.
_PRODUCTS_PER_ELEMENT = 32  # That take as long.
_GATHERS = ("index", "index_select", "gather", "take", "embedding")
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")

_most_elements = ContextVar("most_elements", default=math.inf)


class OutOfReach(BaseException):
    """It is no `Exception`, which the user's code may catch."""


@contextmanager
def within_budget(elements: int) -> Iterator[None]:
    """Within the block, a tensor with more elements is *huge*: it has addresses, but is never read or written whole."""
    token = _most_elements.set(elements)
    try:
        yield
    finally:
        _most_elements.reset(token)


def has_budget() -> bool:
    return math.isfinite(_most_elements.get())


def exceeds_budget(elements: float) -> bool:
    return elements > _most_elements.get()


def is_huge(tensor: Tensor) -> bool:
    return exceeds_budget(tensor.numel())


class Budget(TorchDispatchMode):
    """Raises OutOfReach before an operator that would do too much. A huge tensor may be sliced or gathered from."""

    def __init__(self, who: str) -> None:
        super().__init__()
        self._who, self._operators, self._elements = who, 0, 0.0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch imports it, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        named = dict(zip((each.name for each in func._schema.arguments), args, strict=False)) | kwargs
        tensors = [each for each in tree_leaves(named) if isinstance(each, Tensor)]
        elements = _work(func, named, tensors)
        if exceeds_budget(elements):
            return self.instead(func, named)
        self._operators, self._elements = self._operators + 1, self._elements + elements
        if self._operators > _MOST_OPERATORS or exceeds_budget(self._elements / _MOST_PASSES):
            raise OutOfReach(f"{self._who} would take too long")
        return self.on_huge(func, args, kwargs) if any(map(is_huge, tensors)) else func(*args, **kwargs)

    def instead(self, func: Any, named: dict[str, Any]) -> Any:
        raise OutOfReach(f"{self._who} would work on more than {_most_elements.get():,} elements (see --case-memory)")

    def on_huge(self, func: Any, args: Any, kwargs: Any) -> Any:
        """The oracle would widen the whole storage behind a view, so it gets only copies of the small parts."""
        with _disable_current_modes():
            return tree_map_only(Tensor, lambda each: each if is_huge(each) else each.clone(), func(*args, **kwargs))


def _work(func: Any, named: dict[str, Any], tensors: list[Tensor]) -> float:
    """About the most elements that it reads or writes."""
    name, sizes = func.overloadpacket.__name__, [each.numel() for each in tensors]
    if func.is_view or name in ("_unsafe_view", "set_") or torch.Tag.inplace_view in func.tags:
        return 0
    if name in _GATHERS and len(tensors) > 1:
        return max(sizes[1:]) * sizes[0] / max(_indexed(name, named, tensors[0]), 1)
    if "size" in named:
        return float(math.prod(named["size"]))
    if not tensors:
        numbers = [abs(named[key]) for key in ("end", "steps", "n", "m") if isinstance(named.get(key), int | float)]
        return float(math.prod(numbers) ** (2 if name == "eye" and len(numbers) == 1 else 1))
    if torch.Tag.pointwise in func.tags:
        rank = max(each.ndim for each in tensors)
        sizes.append(
            math.prod(max(each.shape[axis] for each in tensors if each.ndim >= -axis) for axis in range(-rank, 0))
        )
    elif name in _PRODUCTS:
        left, right = tensors[-2:]
        sizes += [math.prod(left.shape[:-1]) * right.shape[-1], sizes[-2] * right.shape[-1] // _PRODUCTS_PER_ELEMENT]
    elif "attention" in name:
        sizes.append(math.prod(named["query"].shape[:-1]) * named["key"].shape[-2])
    elif name == "repeat":
        sizes.append(sizes[0] * math.prod(named["repeats"]))
    return sum(sizes) if name in ("cat", "stack") else max(sizes)


def _indexed(name: str, named: dict[str, Any], source: Tensor) -> int:
    """The number of parts of `source` that one index chooses among."""
    if name == "index":
        return math.prod(size for size, index in zip(source.shape, named["indices"], strict=False) if index is not None)
    return source.numel() if name in ("gather", "take") or not source.ndim else source.shape[named.get("dim", 0)]
