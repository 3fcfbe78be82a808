"""Has autograd follow one call of a launcher or a reference, from the inputs in `gradients` to its outputs."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from fuzzer.cases.copies import kept_for_compare
from fuzzer.cases.sides import call_reference
from fuzzer.cases.transfers import copy_to_host, map_tensors
from fuzzer.errors import TargetError
from fuzzer.targets.gradients import DIFFERENTIABLE_NAMES
from fuzzer.targets.loading import describe_error
from fuzzer.targets.model import Function, Target

DIFFERENTIABLE = tuple(getattr(torch, name) for name in DIFFERENTIABLE_NAMES)


class _Entry(torch.autograd.Function):
    """Passes an input on as an activation: in the same memory, and unlike a leaf open to a change in place."""

    @staticmethod
    def forward(context: Any, anchor: Tensor, tape: "Tape", name: str) -> Tensor:
        context.set_materialize_grads(False)
        context.gradients, context.input = tape.gradients, name
        tensor: Tensor = tape.inputs[name]
        return tensor.data

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> tuple[None, None, None]:
        context.gradients[context.input] = gradient
        return None, None, None


class Tape:
    def __init__(self, target: Target, inputs: Mapping[str, Any]) -> None:
        self.target, self.inputs = target, dict(inputs)
        self.anchor = torch.zeros((), device="cpu", requires_grad=True)  # Every path of the backward pass ends here.
        # By input, once the backward pass has run. An optional or integer input has no entry.
        self.gradients: dict[str, Tensor | None] = {}
        self._kept: dict[str, Tensor] = {}
        for name in target.gradients:
            if isinstance(inputs[name], Tensor) and inputs[name].dtype in DIFFERENTIABLE:
                self.gradients[name] = None
                self.inputs[name] = _Entry.apply(self.anchor, self, name)

    def run_reference(self) -> object:
        """Autograd keeps copies, so that `x.copy_(x.sin())` has a gradient and a write to an alias spoils none."""
        self._kept = kept_for_compare(self.target, self.inputs)
        copying = torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda saved: saved)
        with copying if self.target.overwritten else nullcontext():
            return call_reference(self.target, self.inputs)

    def outputs(self, result: object) -> dict[str, Tensor]:
        """By name, the compared tensors that a gradient can flow back from. One may go by two names."""
        written = {name: self.inputs[name] for name in self.target.writes if self.inputs[name] is not None}
        for name, tensor in written.items():
            # What a launcher returns of a written input is on the graph, even if it did not call `mark_dirty`.
            written[name] = next((leaf for _, leaf in named_tensors("", result) if _is_same_view(leaf, tensor)), tensor)
        if self.target.compare:
            result = self._compared(self.target.compare, result)
        found = {**written, **dict(named_tensors("result", result))}
        return {name: each for name, each in found.items() if each.requires_grad and each.dtype in DIFFERENTIABLE}

    def _compared(self, compare: Function, result: object) -> object:
        inputs = self.inputs | self._kept
        needed = map_tensors(lambda tensor: tensor.data, {name: inputs.get(name) for name in compare.needs})
        arguments = map_tensors(copy_to_host, {**needed, "result": result})
        try:
            return compare(arguments)
        except Exception as error:
            raise TargetError(f"compare raised {describe_error(error)}") from error


def named_tensors(name: str, value: object) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, dict | tuple | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_tensors(f"{name}[{key!r}]", part)


def _is_same_view(one: Tensor, other: Tensor) -> bool:
    forms = [(each.dtype, each.shape, each.stride(), each.storage_offset()) for each in (one, other)]
    return one.untyped_storage() is other.untyped_storage() and forms[0] == forms[1]
