"""Which upstream gradients a case needs. Only a forward pass can tell their shapes, so the reference makes one."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import torch

from fuzzer.cases.autograd import DIFFERENTIABLE, Tape
from fuzzer.cases.case import EVERY_UPSTREAM, TensorData, upstream_name
from fuzzer.cases.copies import host_copies
from fuzzer.cases.sides import NoResult
from fuzzer.cases.storage import NUMPY_DTYPES, TORCH_DTYPES
from fuzzer.targets.model import Target

Forms = dict[str, tuple[tuple[int, ...], str]]
_PERIOD = 61  # A prime, so that few rows repeat.


@torch.enable_grad()
def upstream_forms(target: Target, inputs: Mapping[str, object], seed: int, is_large: bool) -> Forms:
    """The shape and dtype of each, by its name. There are none if the reference fails, which the oracle will report."""
    if not (target.reference or is_large):
        return {}
    dtypes = [TORCH_DTYPES[each.values.dtype] for each in inputs.values() if isinstance(each, TensorData)]
    floats = [dtype for dtype in dtypes if dtype in DIFFERENTIABLE]
    if is_large:
        return _for_every_output(floats) if floats else {}
    for is_widened in (False, True):  # The oracle runs some ops that torch's CPU lacks in half precision.
        copies = host_copies(inputs)
        if is_widened:
            copies |= {name: each.float() for name, each in copies.items() if is_narrow(each)}
        tape = Tape(target, copies)
        if not tape.gradients:
            break
        torch.default_generator.manual_seed(seed)
        with suppress(Exception, SystemExit):
            try:
                return _forms(tape.outputs(tape.run_reference()), floats, target.writes)
            except NoResult:
                return _for_every_output(floats)
    return {}


def _for_every_output(floats: list[torch.dtype]) -> Forms:
    return {EVERY_UPSTREAM: ((_PERIOD,), NUMPY_DTYPES[min(floats, key=lambda each: each.itemsize)].name)}


def is_narrow(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.itemsize < 4


def _forms(outputs: dict[str, torch.Tensor], floats: list[torch.dtype], writes: Collection[str]) -> Forms:
    """In the narrowest dtype about, so that both sides get the same values even if the reference's is wider."""
    forms, written = {}, {id(outputs[name]) for name in writes if name in outputs}
    for name, output in outputs.items():
        if name in writes or id(output) not in written:  # A launcher need not return what it wrote.
            dtype = min(output.dtype, *floats, key=lambda each: each.itemsize) if floats else output.dtype
            forms[upstream_name(name)] = tuple(output.shape), NUMPY_DTYPES[dtype].name
    return forms
