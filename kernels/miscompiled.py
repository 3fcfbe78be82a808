"""Right kernels that triton-ascend 3.2.0 gets wrong. Do not copy these: the other files show the way round each.

Their findings are in corpus/triaged, and a compiler that fixes one will stop reproducing it.
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

BLOCK = 16


@triton.jit(do_not_specialize=["count"])
def _gather(table, index, out, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    places = tl.load(index + offsets, mask=offsets < count, other=-1)
    tl.store(out + offsets, tl.load(table + places, mask=offsets < count), mask=offsets < count)


@target(
    reference=lambda table, index: table[index],
    inputs=dict(N=Int(1, 256), V=Int(1, 256), table=Tensor("V"), index=Tensor("N", "int64", low=0, high="V-1")),
)
def masked_gather(table, index):
    """A load from computed addresses reads every lane and applies its mask afterwards."""
    out = table.new_empty(len(index))
    _gather[(triton.cdiv(len(index), BLOCK),)](table, index, out, len(index), BLOCK=BLOCK)
    return out


@triton.jit(do_not_specialize=["m", "n", "row_stride"])
def _copy(x, out, m, n, row_stride, BLOCK: tl.constexpr):
    row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    source = tl.make_block_ptr(x, (m, n), (row_stride, 1), (row, column), (BLOCK, BLOCK), order=(1, 0))
    destination = tl.make_block_ptr(out, (m, n), (n, 1), (row, column), (BLOCK, BLOCK), order=(1, 0))
    tl.store(destination, tl.load(source, boundary_check=(0, 1), padding_option="zero"), boundary_check=(0, 1))


@target(reference=lambda x: x, inputs=dict(M=Int(1, 64), N=Int(1, 64), x=Tensor("M N", layout="rows")))
def block_copy(x):
    """A boundary check finds the block by dividing its offset by the strides, which fails when rows overlap."""
    m, n = x.shape
    out = torch.empty((m, n), dtype=x.dtype, device=x.device)
    _copy[triton.cdiv(m, BLOCK), triton.cdiv(n, BLOCK)](x, out, m, n, x.stride(0), BLOCK=BLOCK)
    return out
