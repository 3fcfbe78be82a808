"""Runs the steps of a sequence on either side. Exports copy this: only torch here."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from fuzzer.cases.transfers import copy_to_host, map_tensors
from fuzzer.steps import RESULT, run_steps, split_step


def launchers_steps(step: Any, inputs: Mapping[str, Any]) -> list[Any]:
    """Each result is copied, since it may be a view of the state."""
    return run_steps("the launcher", step, inputs, lambda _, result: map_tensors(copy_to_host, result))


def references_steps(step: Any, inputs: Mapping[str, Any], writes: Collection[str]) -> list[Any]:
    def keep(number: int, result: Any) -> Any:
        written = [inputs[name] for name in writes if split_step(name)[0] in (0, number) and inputs[name] is not None]
        if written and RESULT in inputs:  # One side may return what it wrote.
            theirs, storages = inputs[RESULT][number - 1], [each.untyped_storage() for each in written]
            if result is None:
                result = map_tensors(lambda tensor: _nearest(tensor, written), theirs)
            elif theirs is None and all(_is_in(leaf, storages) for leaf in tree_leaves(result)):
                result = None
        return map_tensors(torch.Tensor.clone, result)

    return run_steps("the reference", step, inputs, keep)


def _is_in(value: Any, storages: list[torch.UntypedStorage]) -> bool:
    return torch.is_tensor(value) and any(value.untyped_storage() is each for each in storages)


def _nearest(tensor: torch.Tensor, written: list[torch.Tensor]) -> Any:
    """The launcher's results are copies, so only their values tell which input each was."""
    alike = [each for each in written if each.shape == tensor.shape]
    with _disable_current_modes(), torch.no_grad():
        return min(alike, key=lambda each: float((each.double() - tensor).abs().nan_to_num(0).sum()), default=None)
