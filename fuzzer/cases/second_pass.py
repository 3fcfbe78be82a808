"""Runs a backward pass twice over one graph, as two losses do. Exports copy this: only torch here."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from fuzzer.cases.transfers import copy_to_host, map_tensors, own_operators


def backward_twice(
    run: Callable[[dict[str, torch.Tensor]], None],
    upstream: dict[str, torch.Tensor],
    gradients: dict[str, Any],
    names: Sequence[str],
    scratch: Sequence[torch.Tensor],
) -> None:
    """`run` puts gradients under these names. They end as the second pass's, or as the first's if the second raises.

    The target allows a pass to overwrite its upstream gradients and its `scratch`, so the second gets those anew.
    """
    unset = {name: gradients[name] for name in names}
    with own_operators():
        spare = {name: with_same_strides(each) for name, each in upstream.items()}
        before = [each.data.clone() for each in scratch]
    run(upstream)
    first = map_tensors(copy_to_host, {name: gradients[name] for name in names})
    with own_operators():
        for tensor, old in zip(scratch, before, strict=True):
            tensor.data.copy_(old)
    gradients.update(unset)
    try:
        run(spare)
    except Exception:  # torch raises too, once a saved tensor has changed.
        gradients.update(first)


def with_same_strides(tensor: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """A copy, unless it is empty."""
    if not tensor.numel():
        return tensor
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((span,), (1,)).to(dtype=dtype, copy=True).as_strided(tensor.shape, tensor.stride())
