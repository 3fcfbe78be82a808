"""The forward and the backward pass of a target with `gradients`, on either side."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from fuzzer.cases.autograd import Tape
from fuzzer.cases.budget import is_huge
from fuzzer.cases.case import EVERY_UPSTREAM, span, upstream_name
from fuzzer.cases.second_pass import backward_twice
from fuzzer.cases.sides import call_launcher
from fuzzer.cases.transfers import copy_to_host, fixed_gradient, map_tensors, own_operators, spread_over
from fuzzer.engine.common.gradients import Backward
from fuzzer.errors import TargetError
from fuzzer.targets.model import Target


class Passes(NamedTuple):
    result: object
    gradients: dict[str, Tensor | None]  # By input.
    seen: Backward = Backward()


@torch.enable_grad()  # Another target's file may have switched it off.
def through_launcher(target: Target, inputs: dict[str, Any], twice: bool = False) -> Passes:
    """With `twice`, the gradients are those of a second backward pass over the same graph."""
    tape = Tape(target, inputs)
    result = call_launcher(target, tape.inputs)
    # Taken now, since a backward kernel may use a saved output as its scratch.
    kept = map_tensors(lambda tensor: tensor.data if is_huge(tensor) else copy_to_host(tensor.data), result)
    try:
        outputs = tape.outputs(result)
    except TargetError:  # From `compare`, which will raise again where that is dealt with.
        outputs = {}
    if not (target.reference or EVERY_UPSTREAM in inputs):
        tape.inputs |= {upstream_name(name): fixed_gradient(each) for name, each in outputs.items()}
    upstream = _upstream(outputs, tape.inputs)
    outputs = {name: outputs[name] for name in upstream}
    given = [each for name, each in inputs.items() if isinstance(each, Tensor) and name not in target.overwritten]
    builds_on_forward = not outputs or _holds_more_than(given, outputs.values())
    if twice:
        scratch = [inputs[name] for name in target.scratch if inputs[name] is not None]
        run = partial(_backward, tape, outputs, to_all_leaves=True, retain_graph=True)
        backward_twice(run, upstream, tape.gradients, list(tape.gradients), scratch)
    else:
        _backward(tape, outputs, upstream, to_all_leaves=True)
    unreached = [name for name, gradient in tape.gradients.items() if gradient is None]
    return Passes(kept, tape.gradients, Backward(list(outputs), list(tape.gradients), unreached, builds_on_forward))


@torch.enable_grad()
def through_reference(target: Target, inputs: dict[str, Any], seeded: Collection[str]) -> Passes:
    """An output that the launcher keeps off the graph, as it may a row's statistics, gets no gradient here either."""
    tape = Tape(target, inputs)
    result = tape.run_reference()
    outputs = {name: output for name, output in tape.outputs(result).items() if name in seeded or not seeded}
    upstream = _upstream(outputs, inputs)
    _backward(tape, {name: outputs[name] for name in upstream}, upstream)
    return Passes(map_tensors(Tensor.detach, result), tape.gradients)


def _upstream(outputs: dict[str, Tensor], inputs: Mapping[str, Any]) -> dict[str, Tensor]:
    """For each output that the case has one for."""
    upstream = {}
    for name, output in outputs.items():
        if EVERY_UPSTREAM in inputs and is_huge(output):  # Then no value is judged.
            upstream[name] = torch.empty_like(output)
        elif EVERY_UPSTREAM in inputs:
            with _disable_current_modes():
                upstream[name] = _like(spread_over(output, inputs[EVERY_UPSTREAM]), output)
        elif getattr(drawn := inputs.get(upstream_name(name)), "shape", None) == output.shape:
            upstream[name] = _like(cast(Tensor, drawn), output)
    return upstream


def _backward(
    tape: Tape,
    outputs: dict[str, Tensor],
    upstream: dict[str, Tensor],
    to_all_leaves: bool = False,
    retain_graph: bool = False,
) -> None:
    """`to_all_leaves` is as `Tensor.backward` does it, which a reentrant checkpoint demands."""
    if not outputs:
        return
    # A card's backward pass would get a thread of its own, and `torch.autograd.grad` would switch off the mode that
    # guards the launcher's allocations, as well as import SymPy.
    with torch.autograd.set_multithreading_enabled(False):
        torch.autograd.graph._engine_run_backward(
            tuple(outputs.values()),
            tuple(upstream.values()),
            retain_graph,
            False,
            () if to_all_leaves else (tape.anchor,),
            True,
            accumulate_grad=to_all_leaves,
        )


def _like(upstream: Tensor, output: Tensor) -> Tensor:
    """In the output's dtype, with the same strides. The oracle must not take this for a cast of the reference's."""
    if (upstream.device, upstream.dtype) == (output.device, output.dtype):
        return upstream
    with _disable_current_modes(), nullcontext() if upstream.is_cpu and output.is_cpu else own_operators():
        memory = upstream.as_strided((span(upstream.shape, upstream.stride()),), (1,))
        return memory.to(output.device, output.dtype).as_strided(upstream.shape, upstream.stride())


def _holds_more_than(given: list[Tensor], outputs: Collection[Tensor]) -> bool:
    storages = {id(storage): storage for storage in (each.untyped_storage() for each in given)}
    try:
        return any(id(each.untyped_storage()) not in storages for each in _saved(outputs))
    except RuntimeError:  # One has been changed in place. If the backward pass needs it, that will say so.
        return True


def _saved(outputs: Collection[Tensor]) -> Iterator[Tensor]:
    """The tensors that the graph holds for its backward pass."""
    waiting: list[Any] = [output.grad_fn for output in outputs]
    seen = {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            held = [getattr(node, name) for name in vars(type(node)) if name.startswith("_saved_")]
            held += [getattr(node, "saved_tensors", ()), getattr(node, "__dict__", {})]
            yield from (each for each in tree_leaves(held) if isinstance(each, Tensor))
