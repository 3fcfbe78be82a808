"""The XOR swizzle in which Triton keeps a dot's operands in a GPU's shared memory, here applied to global memory.

A row is cut into vectors of `vec` elements. Vector `v` of row `r` moves to place `v ^ phase`, where the phase is
`r // per_phase % max_phase`, so that the rows which a matrix unit reads together lie in different banks.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

BANK_BITS = 1024  # 32 banks of four bytes.
# The matrix unit reads an operand in pieces that are 128 bits deep along K, and 8 elements along the other axis.
PIECE_BITS, PIECE_WIDTH = 128, 8
BLOCK = 128
TILE = 16


class Swizzle(NamedTuple):
    vec: int
    per_phase: int
    max_phase: int


def swizzle_for(shape, operand, bits):
    """The swizzle for a row-major operand: 0 is the left one, M x K, and 1 is the right one, K x N."""
    columns = shape[-1]
    if operand not in (0, 1) or bits not in (8, 16, 32):
        raise ValueError(f"a dot has operands 0 and 1 of 8, 16 or 32 bits, not operand {operand} of {bits} bits")
    if columns.bit_count() != 1:
        raise ValueError(f"XOR stays within a row only if its length is a power of two, and {columns} is not")
    depth = PIECE_BITS // bits
    piece_rows, piece_columns = (PIECE_WIDTH, depth) if operand == 0 else (depth, PIECE_WIDTH)
    # Short rows that fill the banks only together cannot collide, so they share a phase.
    per_phase = max(1, BANK_BITS // (columns * bits))
    return Swizzle(vec=piece_columns, per_phase=per_phase, max_phase=max(1, piece_rows // per_phase))


@triton.jit
def _swizzled(rows, columns, n, vec, per_phase, max_phase):
    # `vec` is a power of two, so a multiple of it changes a column's vector and not its place in the vector.
    return rows * n + (columns ^ (rows // per_phase % max_phase * vec))


@triton.jit(do_not_specialize=["count", "n", "vec", "per_phase", "max_phase"])
def _move(plain, swizzled, count, n, vec, per_phase, max_phase, STORE: tl.constexpr, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        offsets = start + tl.arange(0, BLOCK)
        inside = offsets < count
        # Lanes past the end repeat the last element, since triton-ascend 3.2.0 reads a gather's masked lanes too.
        sources = tl.minimum(offsets, count - 1)
        places = _swizzled(sources // n, sources % n, n, vec, per_phase, max_phase)
        if STORE:
            tl.store(swizzled + places, tl.load(plain + offsets, mask=inside), mask=inside)
        else:
            tl.store(plain + offsets, tl.load(swizzled + places, mask=inside), mask=inside)


def _launch(plain, swizzled, operand, cores, store):
    swizzle = swizzle_for(plain.shape, operand, 8 * plain.element_size())
    _move[(cores,)](plain, swizzled, plain.numel(), plain.shape[1], *swizzle, STORE=store, BLOCK=BLOCK)


def _store_reference(x, OPERAND):
    vec, per_phase, max_phase = swizzle_for(x.shape, OPERAND, 8 * x.element_size())
    rows, columns = torch.arange(x.shape[0])[:, None], torch.arange(x.shape[1])
    return x[rows, (columns // vec ^ rows // per_phase % max_phase) * vec + columns % vec]


T = Choice("float32", "float16", "int8")
OPERANDS = dict(
    M=Int(1, 128),
    N=Choice(1, 2, 4, 8, 16, 32, 64, 128, 256),
    T=T,
    OPERAND=Choice(0, 1),
    CORES=Int(1, 8),
    x=Tensor("M N", "T"),
)


@target(reference=_store_reference, inputs=OPERANDS, tolerance="exact")
def swizzle_store(x, OPERAND, CORES):
    """The output starts out unwritten, so a swizzle that is no bijection leaves a hole or writes out of bounds."""
    swizzled = torch.empty_like(x)
    _launch(x, swizzled, OPERAND, CORES, store=True)
    return swizzled


@target(reference=lambda x: x, inputs=OPERANDS, tolerance="exact")
def swizzle_round_trip(x, OPERAND, CORES):
    plain = torch.empty_like(x)
    _launch(plain, swizzle_store(x, OPERAND, CORES), OPERAND, CORES, store=False)
    return plain


@triton.jit(do_not_specialize=["n", "k", "a_vec", "a_per", "a_max", "b_vec", "b_per", "b_max"])
def _dot(a, b, out, n, k, a_vec, a_per, a_max, b_vec, b_per, b_max, TILE: tl.constexpr):
    lanes = tl.arange(0, TILE)
    rows = tl.program_id(0) * TILE + lanes[:, None]
    columns = tl.program_id(1) * TILE + lanes[None, :]
    total = tl.zeros((TILE, TILE), out.dtype.element_ty)
    for start in range(0, k, TILE):
        left = tl.load(a + _swizzled(rows, start + lanes[None, :], k, a_vec, a_per, a_max))
        right = tl.load(b + _swizzled(start + lanes[:, None], columns, n, b_vec, b_per, b_max))
        total += tl.dot(left, right, input_precision="ieee")
    tl.store(out + rows * n + columns, total)


@target(
    reference=lambda a, b: a.float() @ b.float() if a.is_floating_point() else a.int() @ b.int(),
    inputs=dict(
        M=Choice(16, 32, 48, 128),
        N=Choice(16, 32, 64, 128, 256),
        K=Choice(16, 32, 64, 128),
        T=T,
        a=Tensor("M K", "T", low=-128, high=127),
        b=Tensor("K N", "T", low=-128, high=127),
    ),
)
def swizzled_dot(a, b):
    """Stores both operands swizzled, and multiplies them from there. The tile must divide every size."""
    (m, k), n, bits = a.shape, b.shape[1], 8 * a.element_size()
    if m % TILE or n % TILE or k % TILE:
        raise ValueError(f"a tile of {TILE} must divide every size, and these are {m}, {n} and {k}")
    out = a.new_empty((m, n), dtype=torch.float32 if a.is_floating_point() else torch.int32)
    swizzles = (*swizzle_for(a.shape, 0, bits), *swizzle_for(b.shape, 1, bits))
    a, b = swizzle_store(a, OPERAND=0, CORES=4), swizzle_store(b, OPERAND=1, CORES=4)
    _dot[m // TILE, n // TILE](a, b, out, n, k, *swizzles, TILE=TILE)
    return out
