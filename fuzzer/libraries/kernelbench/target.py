"""Makes the target of a KernelBench file."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from fuzzer.dtype_names import dtype_name
from fuzzer.errors import TargetError
from fuzzer.libraries.kernelbench.running import build, run_model
from fuzzer.libraries.kernelbench.sizes import SMALL, Shapes, Sizes
from fuzzer.libraries.kernelbench.source import NAME, Plan
from fuzzer.libraries.kernelbench.weights import matching_weights
from fuzzer.libraries.overrides import card_name
from fuzzer.targets import specs
from fuzzer.targets.declare import DECLARED, target
from fuzzer.targets.loading import describe_error
from fuzzer.targets.model import FORM, Target

_PARTS = ("Model", NAME, "get_inputs", "get_init_inputs")
_LEAST_REACH, _MOST_REACH = 1 << 12, 1 << 15
_MOST_VOLUME = 1 << 24  # The product of all sizes, which bounds the work of a convolution or a matrix product.


def targets_in(module: ModuleType) -> dict[str, Target]:
    if not hasattr(module, NAME):
        return {}
    if missing := [name for name in _PARTS if not callable(getattr(module, name, None))]:
        raise TargetError(f"it has {NAME}, but not {' or '.join(missing)}, which KernelBench's form needs")
    try:
        return {NAME: _target(module, Sizes(module))}
    except Exception as error:
        raise TargetError(f"cannot work out the inputs of {NAME}: {describe_error(error)}") from None


def _target(module: ModuleType, sizes: Sizes) -> Target:
    init, inputs = sizes.arguments(sizes.small)
    model, state, copies = build(module.Model, init), torch.get_rng_state(), _copies(inputs)
    with torch.no_grad():
        model(*copies)
    is_training, names = torch.equal(state, torch.get_rng_state()), [f"x{place}" for place in range(len(inputs))]
    changed = [name for name, each in zip(names, copies, strict=True) if isinstance(each, Tensor) and each._version]
    pairs = matching_weights(module, init)
    weights = {"w_" + re.sub(r"\W", "_", name, flags=re.ASCII): (name, other) for name, other in (pairs or {}).items()}
    plan = Plan(names, weights, is_training, changed)

    def derived(pick: Callable[[Shapes], object]) -> specs.Derived:
        return specs.Derived(_taking(sizes.seen, lambda given: pick(sizes.shapes(tuple(given.items())))))

    drawn = {
        **dict(_size_specs(sizes)),
        FORM: specs.Derived(lambda: plan.text),
        "init": derived(lambda each: each.init),
    }
    for place, (name, value) in enumerate(zip(names, inputs, strict=True)):
        own = derived(partial(lambda place, each: each.inputs[place], place))
        if not isinstance(value, Tensor):
            drawn[name] = own
        elif value.is_floating_point() and not _has_structure(value):
            is_signed = bool(value.min() < 0) or _is_finite(model, [*inputs[:place], -value, *inputs[place + 1 :]])
            drawn |= {f"{name}_shape": own, name: _like(f"*{name}_shape", value, 8, is_signed)}
        else:  # Indices, labels and probabilities are made as the file makes them.
            drawn[name] = specs.Derived(_taking(sizes.seen, partial(_as_the_file_makes_it, sizes, place)))
    for name, (parameter, _) in weights.items():
        drawn[f"{name}_shape"] = derived(partial(lambda parameter, each: each.weights[parameter], parameter))
        drawn[name] = _like(f"*{name}_shape", model.get_parameter(parameter), 0, True)

    # With no file, no finding points into the text that is run here.
    scope: dict[str, Any] = {**vars(module), "run_model": run_model, "DEVICE_NAME": card_name(), "__file__": None}
    exec(plan.functions(), scope)
    seen = [
        {_drawn_name(sizes, n): size // sizes.steps[n] for n, size in each.items()}
        for each in (sizes.seen, sizes.small)
    ]
    is_light = _taking(sizes.seen, lambda given: math.prod(given.values()) <= _MOST_VOLUME)
    scope |= {DECLARED: [], "declare": target(scope["on_cpu"], drawn, seen=seen, scratch=changed, assume=is_light)}
    exec("declare(on_card)", scope)
    notes = [f"{', '.join(sizes.literals.fixed)} will not vary, since the code reads that global"] * bool(
        sizes.literals.fixed
    )
    notes += [f"{NAME} keeps its weights in another form, so both are only built from one seed"] * (pairs is None)
    made: Target = scope[DECLARED][0]
    return replace(made, notes=tuple(notes), is_model=True)


def _size_specs(sizes: Sizes) -> Iterator[tuple[str, specs.Spec]]:
    """With many sizes, each reaches less far, or nearly every case would be too large."""
    least = _LEAST_REACH if len(sizes.seen) <= 3 else round(_MOST_VOLUME ** (1.5 / len(sizes.seen)))
    for name, step in sizes.steps.items():
        reach = min(max(2 * sizes.seen[name], least), _MOST_REACH)
        yield _drawn_name(sizes, name), specs.Int(1, max(reach // step, 1))
        if step > 1:
            times = partial(lambda step, given: step * sum(given.values()), step)
            yield name, specs.Derived(_taking([_drawn_name(sizes, name)], times))


def _drawn_name(sizes: Sizes, name: str) -> str:
    return name + f"_by_{sizes.steps[name]}" * (sizes.steps[name] > 1)


def _as_the_file_makes_it(sizes: Sizes, place: int, given: Mapping[str, int]) -> object:
    if sizes.shapes(tuple(given.items())).elements > 16 * SMALL:
        raise ValueError("the inputs are too large to be made as the file makes them")
    return sizes.arguments(given)[1][place]


def _taking(names: Iterable[str], function: Callable[[Mapping[str, int]], object]) -> Callable[..., object]:
    """A function with these parameters, which passes them on as one mapping."""

    def relay(**sizes: int) -> object:
        return function(sizes)

    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    relay.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return relay


def _copies(inputs: list[Any]) -> list[Any]:
    return [each.clone() if isinstance(each, Tensor) else each for each in inputs]


@torch.no_grad()
def _is_finite(model: Any, inputs: list[Any]) -> bool:
    try:
        return all(each.isfinite().all() for each in torch.utils._pytree.tree_leaves(model(*_copies(inputs))))
    except Exception:
        return False


def _has_structure(value: Tensor) -> bool:
    """Whole numbers, a triangle, a symmetric matrix, or rows that add up to 1."""
    if value.numel() < 4 or not value.is_contiguous():
        return not (value.numel() and value.is_contiguous())
    sums = value.double().sum(-1)
    is_square = value.dim() > 1 and value.shape[-1] == value.shape[-2] > 1
    has_zeros = bool((value == 0).sum() > value.numel() // 8)
    is_symmetric = is_square and torch.equal(value, value.mT)
    return has_zeros or is_symmetric or torch.equal(value, value.round()) or bool(((sums - 1).abs() < 1e-2).all())


def _like(shape: str, seen: Tensor, least_reach: float, is_signed: bool) -> specs.Tensor:
    """`rand` is only a quick way to make inputs, so they get both signs if Model takes that."""
    peak, dtype = float(seen.detach().abs().max()) if seen.numel() else 1, dtype_name(str(seen.dtype))
    if not is_signed:
        return specs.Tensor(shape, dtype, low=float(seen.min()), high=peak)
    reach = max(least_reach, 2 ** math.ceil(math.log2(2 * peak)) if peak else 1)
    return specs.Tensor(shape, dtype, low=-reach, high=reach)
