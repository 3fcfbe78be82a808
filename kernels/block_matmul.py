"""A matrix product with block pointers, in which a few cores take the output's tiles in turn."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROWS, COLUMNS, DEPTH = 32, 64, 32


@triton.jit(do_not_specialize=["m", "n", "k", "a_stride", "b_stride"])
def _matmul(a, b, out, m, n, k, a_stride, b_stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    across = tl.cdiv(n, COLUMNS)
    for tile in range(tl.program_id(0), tl.cdiv(m, ROWS) * across, tl.num_programs(0)):
        row, column = tile // across * ROWS, tile % across * COLUMNS
        lefts = tl.make_block_ptr(a, (m, k), (a_stride, 1), (row, 0), (ROWS, DEPTH), order=(1, 0))
        rights = tl.make_block_ptr(b, (k, n), (b_stride, 1), (0, column), (DEPTH, COLUMNS), order=(1, 0))
        total = tl.zeros((ROWS, COLUMNS), tl.int32 if a.dtype.element_ty.is_int() else tl.float32)
        for _ in range(0, k, DEPTH):
            left = tl.load(lefts, boundary_check=(0, 1), padding_option="zero")
            right = tl.load(rights, boundary_check=(0, 1), padding_option="zero")
            total += tl.dot(left, right, input_precision="ieee")
            lefts = tl.advance(lefts, (0, DEPTH))
            rights = tl.advance(rights, (DEPTH, 0))
        results = tl.make_block_ptr(out, (m, n), (n, 1), (row, column), (ROWS, COLUMNS), order=(1, 0))
        tl.store(results, total.to(out.dtype.element_ty), boundary_check=(0, 1))


def _rows_apart(x):
    """triton-ascend 3.2.0 gets a block's boundary wrong when rows overlap, so such an operand is copied first."""
    return x if x.stride(0) >= x.shape[1] else x.new_empty(x.shape).copy_(x)


@target(
    reference=lambda a, b: a @ b if a.is_floating_point() else a.int() @ b.int(),
    inputs=dict(
        M=Int(1, 128),
        N=Int(1, 192),
        K=Int(1, 256),
        T=Choice("float32", "float16", "bfloat16", "int8"),
        CORES=Int(1, 24),
        a=Tensor("M K", "T", layout="rows", low=-128, high=127),
        b=Tensor("K N", "T", layout="rows", low=-128, high=127),
    ),
)
def block_matmul(a, b, CORES):
    a, b = _rows_apart(a), _rows_apart(b)
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty((m, n), dtype=a.dtype if a.is_floating_point() else torch.int32)
    _matmul[(CORES,)](a, b, out, m, n, k, a.stride(0), b.stride(0), ROWS=ROWS, COLUMNS=COLUMNS, DEPTH=DEPTH)
    return out
