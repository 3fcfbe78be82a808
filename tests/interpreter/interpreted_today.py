"""What triton-ascend 3.2.2 and 3.6 accept or refuse, where 3.2.0 or upstream Triton does otherwise."""

import pytest
import torch
import triton
import triton.language as tl
from interpreter_worker import execute, result_of
from triton.language.extra.cann import extension, libdevice

from fuzzer.errors import Unsupported


@triton.jit
def _spellings(out, x):
    i = tl.arange(0, 2)
    tile = tl.load(x + i)
    tl.store(out + i, tile.sort())
    tl.store(out + 2 + i, tl.sort(x=tile))
    tl.store(out + 4 + i, extension.flip(ptr=tile, dim=0))
    tl.store(out + 6 + i, tile.flip(0))
    tl.store(out + 8 + i, tile.to(tl.int32).to(tl.int8, overflow_mode="saturate"))
    tl.store(out + 10 + i, tile.to(tl.int32).cast(tl.int8, overflow_mode="saturate"))
    tl.store(out + 12 + i, libdevice.div_rz(tile, tl.full((2,), 2, tl.float32)))


def methods_keywords_and_any_number_of_warps_are_taken():
    got = result_of(_spellings, torch.zeros(14), torch.tensor([300.0, -4]), num_warps=40)
    assert got.tolist() == [-4, 300] * 4 + [127, -4] * 2 + [150, -2]


@triton.jit
def _bits(out):
    tl.store(out, libdevice.popc(tl.load(out)))


def a_function_for_simt_kernels_is_unsupported():
    with pytest.raises(Unsupported, match="popc"):
        result_of(_bits, torch.zeros(1, dtype=torch.int32))


@triton.jit
def _count(out, IS_ATOMIC: tl.constexpr):
    if IS_ATOMIC:
        tl.atomic_add(out, 1)
    else:
        tl.store(out, 1)


def only_a_plain_kernel_may_have_a_large_grid():
    assert result_of(_count, torch.zeros(1), False, grid=(70_000,)).item() == 1
    assert result_of(_count, torch.zeros(1), True, grid=(65_535,)).item() == 65_535
    (fault,) = execute(lambda: _count[(65_536,)](torch.zeros(1), True)).faults
    assert (fault.kind, fault.details["needed"]) == ("limit", 65_536)


def an_option_for_nvidia_is_refused():
    (fault,) = execute(lambda: _count[(1,)](torch.zeros(1), False, maxnreg=64)).faults
    assert "maxnreg" in fault.summary
