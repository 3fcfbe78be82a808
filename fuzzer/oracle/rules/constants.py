"""Python numbers that the reference puts into a tensor of half precision. A kernel may keep them in float32."""

import math
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from fuzzer.cases.budget import is_huge
from fuzzer.oracle.ball import Ball, anywhere, widen
from fuzzer.oracle.call import Call, Trace, tensors_in
from fuzzer.oracle.precision import HALVES, format_of
from fuzzer.oracle.shadows import whole_storage

# The parameters through which each op takes such a number.
PARAMETERS = {
    **dict.fromkeys(("full", "full_like", "new_full"), ("fill_value",)),
    **dict.fromkeys(("fill", "masked_fill", "index_fill", "scatter", "constant_pad_nd"), ("value",)),
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), ("min", "max")),
    "hardtanh": ("min_val", "max_val"),
    "scalar_tensor": ("s",),
}
# The functions that take numbers which no op is shown, and the position of those.
_FROM_NUMBERS = {torch.tensor: 0, torch.as_tensor: 0, torch.asarray: 0, Tensor.new_tensor: 1}
SHORT_BITS = 3  # A constant with so few significant bits, such as 0.75, is taken to be meant exactly.


def unround(call: Call, result: Tensor) -> None:
    """Lets the elements that hold a rounded number stand for the number too. The others stay exact."""
    shadows = call.trace.shadows
    if result.dtype not in HALVES or not shadows.is_exact(result):
        return
    for number in (call[name] for name in PARAMETERS[call.name]):
        if not isinstance(number, int | float):
            continue
        held = torch.tensor(number, dtype=torch.float64).to(result.dtype).item()
        if math.isfinite(held) and held != number:
            value = shadows.ball(result).value.masked_fill(result == held, number)
            shadows.attach(result, Ball(value, (value - widen(result)).abs_().nan_to_num_(0.0), settled=True))


class ConstantTensors(TorchFunctionMode):
    """Does the same for `torch.tensor` and the like, and for tensors that were made before the reference ran."""

    def __init__(self, trace: Trace, inputs: dict[str, Any]) -> None:
        super().__init__()
        self._trace = trace
        self._seen = WeakSet(tensor.untyped_storage() for tensor in _halves(inputs))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for tensor in _halves([args, kwargs]):
            if self._is_new(tensor) and self._trace.shadows.is_exact(tensor):
                self._stand_for(tensor)
        if func is Tensor.__setitem__ and isinstance(args[2], int | float) and args[0].dtype in HALVES:
            self._stand_for(held := torch.tensor(args[2], dtype=args[0].dtype), args[2])
            args = *args[:2], held
        result = func(*args, **kwargs)
        for tensor in _halves(result):
            if self._is_new(tensor) and func in _FROM_NUMBERS:
                numbers = args[_FROM_NUMBERS[func] :] or [kwargs.get("data", kwargs.get("obj"))]
                if isinstance(numbers[0], int | float | list | tuple | np.ndarray | np.generic):
                    self._stand_for(tensor, numbers[0])
        return result

    def _is_new(self, tensor: Tensor) -> bool:
        is_new = tensor.untyped_storage() not in self._seen
        self._seen.add(tensor.untyped_storage())
        return is_new

    def _stand_for(self, tensor: Tensor, numbers: Any = None) -> None:
        """Without the `numbers` as written, it stands for any that round to it."""
        with _disable_current_modes(), torch._C._DisableFuncTorch():
            if numbers is None:
                tensor = whole_storage(tensor.detach())
                value, into = widen(tensor), format_of(tensor.dtype)
                is_whole = (value == value.round()) & (value.abs() * into.unit <= 1)
                is_short = (value.frexp().mantissa * 2**SHORT_BITS).frac() == 0
                error = (value.abs() * into.unit).clamp_(min=into.underflow).masked_fill_(is_whole | is_short, 0.0)
            elif self._trace.shadows.is_exact(tensor):
                held = widen(tensor.detach())
                value = torch.as_tensor(numbers, dtype=torch.float64).where(held.isfinite(), held)
                error = (value - held).abs_()
            else:  # A table, which has been given its allowance.
                return
            if anywhere(error.nan_to_num_(0.0, 0.0) > 0):
                self._trace.shadows.attach(tensor, Ball(value, error, settled=True))
                self._trace.has_constants = True


def _halves(nest: Any) -> list[Tensor]:
    """Those inside `vmap` and the like have no storage of their own."""
    halves = (each for each in tensors_in(nest) if each.dtype in HALVES and each.is_cpu and not is_huge(each))
    return [each for each in halves if not torch._C._functorch.is_functorch_wrapped_tensor(each)]
