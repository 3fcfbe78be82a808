"""Runs the steps of a sequence on either side. Exports copy this: only torch here."""

from collections.abc import Collection, Mapping
from typing import Any

import torch

from fuzzer.cases.transfers import copy_to_host, map_tensors
from fuzzer.steps import RESULT, run_steps, split_step


def launchers_steps(step: Any, inputs: Mapping[str, Any]) -> list[Any]:
    """Each result is copied, since it may be a view of the state."""
    return run_steps("the launcher", step, inputs, lambda _, result: map_tensors(copy_to_host, result))


def references_steps(step: Any, inputs: Mapping[str, Any], writes: Collection[str]) -> list[Any]:
    def keep(number: int, result: Any) -> Any:
        written = [inputs[name] for name in writes if split_step(name)[0] in (0, number) and inputs[name] is not None]
        is_written = torch.is_tensor(result) and any(result.untyped_storage() is t.untyped_storage() for t in written)
        if written and (is_written or result is None) and RESULT in inputs:  # One side may return what it wrote.
            theirs = inputs[RESULT][number - 1]
            alike = (each for each in written if each.shape == getattr(theirs, "shape", None))
            result = None if theirs is None else next(alike, None) if result is None else result
        return map_tensors(torch.Tensor.clone, result)

    return run_steps("the reference", step, inputs, keep)
