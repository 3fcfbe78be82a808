"""Adds each row of `source` to the row of `out` that `index` names. Indices may repeat, so the adds are atomic."""

import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

BLOCK = 128


@triton.jit(do_not_specialize=["m", "n", "out_stride", "source_stride"])
def _scatter_add(out, index, source, m, n, out_stride, source_stride, BLOCK: tl.constexpr):
    for row in range(tl.program_id(0).to(tl.int64), m, tl.num_programs(0)):
        destination = out + tl.load(index + row) * out_stride
        for start in range(0, n, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            values = tl.load(source + row * source_stride + columns, mask=columns < n)
            tl.atomic_add(destination + columns, values, mask=columns < n)


@target(
    reference=lambda out, index, source: out.index_add_(0, index, source),
    inputs=dict(
        M=Int(0, 256),
        N=Int(1, 512),
        R=Int(1, 64),
        # An atomic rounds after every add, which is too coarse in 16 bits.
        T=Choice("float32", "int32"),
        CORES=Int(1, 48),
        # The adds come in any order, so no partial sum may overflow.
        out=Tensor("R N", "T", layout="rows", low=-1e6, high=1e6),
        index=Tensor("M", "int64", low=0, high="R-1"),
        source=Tensor("M N", "T", layout="rows", low=-1e6, high=1e6),
    ),
    writes=("out",),
)
def scatter_add(out, index, source, CORES):
    _scatter_add[(CORES,)](out, index, source, *source.shape, out.stride(0), source.stride(0), BLOCK=BLOCK)
    return out
