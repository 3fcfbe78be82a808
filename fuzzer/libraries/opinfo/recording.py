"""Runs an OpInfo's samples on the CPU, and records the ATen calls that they make."""

import itertools
import random
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fuzzer.libraries.opinfo.calls import Call

Item = TypeVar("Item")

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_MOST_ELEMENTS = 1 << 14
_SAMPLES, _FEW_SAMPLES, _REFERENCE_INPUTS, _ERROR_INPUTS = 64, 10, 64, 24
_MOST_SAMPLES = 400
_OTHERWISE = 6  # The samples that are also run through each alias, and with other strides.
PRIVATE = re.compile(r"^(_(?!_)|native_)|_forward$")


def is_composite(op: Any) -> bool:
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    return bool(has(op.name(), _COMPOSITE) and not has(op.name(), "CPU"))


class Recorder(TorchDispatchMode):
    """Below autograd it also sees the operators that torch defines by others, and then those others."""

    def __init__(self, info: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.info, self.dtype = info, dtype
        self.calls: list[tuple[Call, Any]] = []  # With their results.

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace != "aten" or not torch._C._dispatch_has_kernel(func.name()):
            return func(*args, **kwargs)
        names = (each.name for each in func._schema.arguments)
        call = Call(func, dict(zip(names, args, strict=False)) | kwargs, self.dtype, self.info)
        is_kept = all(each.numel() <= _MOST_ELEMENTS and each.layout is torch.strided for each in call.tensors.values())
        if is_kept and func._schema.is_mutable:
            call = call.copy()
        state = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in func.tags else None
        result = None
        try:
            if is_composite(func):
                with self:
                    result = func._op_dk(_COMPOSITE, *args, **kwargs)
            else:
                result = func(*args, **kwargs)
        except Exception as error:
            call.error = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
            raise
        finally:
            call.is_random = state is not None and not torch.equal(state, torch.get_rng_state())
            self.calls += [(call, result)] * is_kept
        return result


def calls_of(info: Any, in_full: bool) -> list[Call]:
    supported = info.supported_dtypes("cpu")
    dtype = next((each for each in (torch.float32, torch.int32, torch.int64, torch.bool) if each in supported), None)
    if dtype is None:
        return []
    torch.manual_seed(0)
    every = _some(lambda: info.sample_inputs("cpu", dtype), _MOST_SAMPLES if in_full else _SAMPLES)
    samples = spread(every, _SAMPLES if in_full else _FEW_SAMPLES)
    jobs = [(info.op, each) for each in samples]
    if in_full and info.reference_inputs_func:
        more = _some(lambda: info.reference_inputs("cpu", dtype), len(every) + 2 * _REFERENCE_INPUTS)
        jobs += [(info.op, each) for each in spread(more[len(every) :], _REFERENCE_INPUTS)]
    some = spread(samples, _OTHERWISE)
    jobs += [(alias.op, each) for alias in info.aliases for each in some]
    jobs += [(info.op, each) for each in _some(lambda: (each.noncontiguous() for each in some), _OTHERWISE)]
    valid = [call for job in jobs for call in _record(info, dtype, *job) if not call.error]
    errors = _some(lambda: info.error_inputs("cpu"), _ERROR_INPUTS) if in_full and info.error_inputs_func else []
    return valid + [call for each in errors for call in _record(info, dtype, info.op, each.sample_input) if call.error]


def spread(items: list[Item], count: int) -> list[Item]:
    """The first, and others at random: samples come from nested loops, so every nth may be alike."""
    if len(items) <= count:
        return items
    return [items[place] for place in [0, *sorted(random.Random(0).sample(range(1, len(items)), count - 1))]]


def _some(samples: Callable[[], Iterable[Any]], most: int) -> list[Any]:
    taken: list[Any] = []
    with suppress(Exception):  # Some need SciPy, or a card.
        taken.extend(itertools.islice(samples(), most))
    return taken


def _record(info: Any, dtype: torch.dtype, function: Any, sample: Any) -> Iterator[Call]:
    recorder, returned = Recorder(info, dtype), []
    with suppress(Exception), torch._C._AutoDispatchBelowAutograd(), recorder:
        returned = tree_leaves(function(sample.input, *sample.args, **sample.kwargs))
    for call, result in recorder.calls:
        if isinstance(result, tuple) and len(call.op._schema.returns) > 1:
            # What only a backward pass reads, such as a saved mean, differs from one device to the next.
            public = [place for place, each in enumerate(result) if any(each is other for other in returned)]
            public = public if public and not PRIVATE.search(info.name) else [0]
            call.outputs = None if len(public) == len(result) else public
        yield call


def backward_of(call: Call) -> tuple[list[str], set[str]]:
    """The inputs that get a gradient, and the operators that compute those."""
    variables, operators = [], set()
    for name, tensor in call.tensors.items() if call.dtype.is_floating_point else ():
        with suppress(Exception):
            leaf = tensor.detach().requires_grad_()
            results = tree_leaves(call.with_leaf(name, leaf).run())
            outputs = [each for i, each in enumerate(results) if each.requires_grad and i in (call.outputs or [i])]
            upstream = [torch.ones_like(each) for each in outputs]
            with torch._C._AutoDispatchBelowAutograd(), Recorder(call.info, call.dtype) as recorder:
                (gradient,) = torch.autograd.grad(outputs, leaf, upstream)
            if gradient.layout is torch.strided:
                variables.append(name)
                operators |= {each.name for each, _ in recorder.calls}
    return variables, operators
