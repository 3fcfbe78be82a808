"""An embedding lookup in one shard of a vocabulary. Tokens that belong to other shards give zeros."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

BLOCK = 256


@triton.jit(do_not_specialize=["count", "first_id", "rows", "n", "row_stride"])
def _embedding(table, ids, out, count, first_id, rows, n, row_stride, BLOCK: tl.constexpr):
    for token in range(tl.program_id(0).to(tl.int64), count, tl.num_programs(0)):
        row = tl.load(ids + token).to(tl.int64) - first_id
        for start in range(0, n, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            values = tl.zeros((BLOCK,), out.dtype.element_ty)
            if (row >= 0) & (row < rows):
                values = tl.load(table + row * row_stride + columns, mask=columns < n)
            tl.store(out + token * n + columns, values, mask=columns < n)


def _reference(table, ids, FIRST_ID):
    rows = ids.long() - FIRST_ID
    here = (rows >= 0) & (rows < len(table))
    return torch.where(here[..., None], table[rows * here], 0)


@target(
    reference=_reference,
    inputs=dict(
        B=Int(1, 4),
        S=Int(0, 64),
        V=Int(1, 256),
        N=Int(1, 1024),
        FIRST_ID=Int(0, "V"),
        T=Choice("float32", "bfloat16"),
        INDEX=Choice("int64", "int32"),
        CORES=Int(1, 48),
        table=Tensor("V N", "T", layout="rows"),
        ids=Tensor("B S", "INDEX", low=0, high="2*V"),
    ),
    tolerance="exact",
)
def embedding(table, ids, FIRST_ID, CORES):
    out = table.new_empty((*ids.shape, table.shape[1]))
    _embedding[(CORES,)](table, ids, out, ids.numel(), FIRST_ID, *table.shape, table.stride(0), BLOCK=BLOCK)
    return out
