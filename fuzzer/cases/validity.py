"""Where a target's specs are only a guess, the reference says which cases are valid."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fuzzer.cases.case import TensorData
from fuzzer.cases.copies import host_copies
from fuzzer.cases.sides import NoResult, call_reference
from fuzzer.cases.storage import lay_out, materialize
from fuzzer.cases.upstream import is_narrow
from fuzzer.targets.loading import describe_error
from fuzzer.targets.model import Function, Target


def why_invalid(target: Target, inputs: Mapping[str, object], is_broken: bool) -> str:
    if target.torchs_own:
        return _why_torch_refuses(target.torchs_own, inputs, is_broken)
    reference = partial(call_reference, target)
    if is_broken or not target.reference or not (reason := _call(reference, host_copies(inputs))[1]):
        return ""
    # The oracle runs some ops that torch's CPU lacks in half precision.
    widened = {name: each.float() if is_narrow(each) else each for name, each in host_copies(inputs).items()}
    return _call(reference, widened)[1] and reason


def without_numbers(reason: str) -> str:
    """So that a run counts one reason once."""
    return re.sub(r"\d+", "N", reason)


def _why_torch_refuses(operator: Function, inputs: Mapping[str, object], is_broken: bool) -> str:
    dense, reason = _call(operator, host_copies(inputs))
    if is_broken:
        return "" if reason else "torch takes a call that was meant to be wrong"
    if reason or all(each.is_dense for each in inputs.values() if isinstance(each, TensorData)):
        return reason
    strided, reason = _call(operator, materialize(inputs, lambda _, data: lay_out(data)))
    is_same = not reason and all(map(_is_near, tree_leaves(dense), tree_leaves(strided)))
    return "" if is_same else "torch itself does not take this layout"


def _call(function: Callable[[Mapping[str, object]], Any], inputs: Mapping[str, object]) -> tuple[Any, str]:
    torch.default_generator.manual_seed(0)
    try:
        return function(inputs), ""
    except NoResult:
        return None, ""
    except Exception as error:
        return None, without_numbers(f"the reference raises {describe_error(error, with_place=False)}")


def _is_near(one: object, other: object) -> bool:
    if not (isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)) or one.is_complex():
        return True
    if one.shape != other.shape or not one.is_floating_point():
        return torch.equal(one, other)
    peak = float(one.nan_to_num(0, 0, 0).abs().max()) if one.numel() else 0
    return torch.equal(one, other) or torch.allclose(one, other, 0, peak / 32, equal_nan=True)
