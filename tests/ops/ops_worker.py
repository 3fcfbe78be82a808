"""Reads the op table under triton-ascend, in a process of its own: one can hold only one Triton."""

from functools import cache

from fuzzer.backends import toolchain
from fuzzer.bundled import KERNELS
from fuzzer.targets.loading import Loader

OPS = KERNELS / "ops"


@cache
def _targets():
    toolchain.activate()
    loader = Loader()
    return {name: target for file in sorted(OPS.glob("*.py")) for name, target in loader.load(file).items()}


def documented_dtypes():
    """For each row, the dtypes that it draws and of which no refusal is excused."""
    return {
        name: {dtype for dtype in target.inputs["T"].options if not target.unsupported({"T": dtype})}
        for name, target in _targets().items()
    }


def libdevice_functions():
    """Its public functions, less those that are `triton.language`'s own."""
    _targets()
    import triton.language as tl

    public = {name: value for name, value in vars(tl.extra.ascend.libdevice).items() if not name.startswith("_")}
    return {name for name, value in public.items() if callable(value) and value is not getattr(tl, name, None)}


def expected(name, dtype, operands):
    target = _targets()[name]
    import torch

    tensors = [torch.tensor(values, dtype=getattr(torch, dtype)) for values in operands]
    return target.reference.function(*tensors).tolist()
