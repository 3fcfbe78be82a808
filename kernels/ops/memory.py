"""Loads, stores and atomics, block pointers and descriptors, and hints about addresses."""

import functools
import math

import torch
import triton
import triton.language as tl
from forms import DTYPES, INTEGERS, NUMBERS, ON_ASCEND, VALUES, outside, tiled, without

from fuzzer import Choice, Int, Tensor, target

ROW, MASK = Tensor("N 16", "T"), Tensor("N 16", "bool")
WORDS = (*INTEGERS, "uint32")
SWAPPABLE = (*WORDS, "float32", "float16")
NO_INT64 = without(NUMBERS, "int64")


def atomic(name, combine, documented, exclude=()):
    """All programs combine their rows into one. What each finds there on the way depends on their order."""
    rows, shared = Tensor("N 16", "T", exclude=exclude), Tensor("16", "T", exclude=exclude)
    tiled(name, f"tl.{name}(y_at, x)", lambda x, y: functools.reduce(combine, x, y), documented, None, x=rows, y=shared)


def _compare_and_swap(x, y, z):
    """It compares bits, so a NaN can match and -0.0 is not 0.0."""
    word = getattr(torch, f"int{8 * x.itemsize}")
    return y, torch.where(y.view(word) == x.view(word), z, y)


tiled("load", "tl.load(x_at, mask=y != 0, other=1)", lambda x, y: x.masked_fill(~y, 1), VALUES, "16", x=ROW, y=MASK)
tiled("store", "tl.store(y_at, x, mask=z != 0)", lambda x, y, z: x.where(z, y), VALUES, None, x=ROW, y=ROW, z=MASK)

atomic("atomic_add", torch.add, (*NO_INT64, "uint32"))
# Triton does not say where a NaN ranks.
atomic("atomic_max", torch.maximum, NO_INT64, exclude=(math.nan,))
atomic("atomic_min", torch.minimum, NO_INT64, exclude=(math.nan,))
atomic("atomic_and", torch.bitwise_and, WORDS)
atomic("atomic_or", torch.bitwise_or, WORDS)
atomic("atomic_xor", torch.bitwise_xor, WORDS)
# Each gives what it found, then what it left.
tiled("atomic_xchg", "tl.atomic_xchg(y_at, x), tl.load(y_at)", lambda x, y: (y, x), SWAPPABLE, "16", x=ROW, y=ROW)
tiled(
    "atomic_cas",
    "tl.atomic_cas(y_at, x, z), tl.load(y_at)",
    _compare_and_swap,
    without(SWAPPABLE, "int8"),
    "16",
    x=ROW,
    y=ROW,
    z=ROW,
)

for hint in ("multiple_of", "max_contiguous"):
    hinted = f"tl.load(x_ptr + tl.{hint}(tl.program_id(0) * 16 + tl.arange(0, 16), 16))"
    tiled(hint, hinted, torch.clone, (), "16", x=ROW, T=Choice("float32"))
MOVE = "tl.inline_asm_elementwise('mov.b32 $0, $1;', '=r,r', [x], tl.int32, True, 1)"
tiled("inline_asm_elementwise", MOVE, torch.clone, (), "16", x=ROW, T=Choice("int32"))


@triton.jit(do_not_specialize=["m", "n"])
def _block_pointer(x, out, m, n):
    row = tl.program_id(0) * 4
    source = tl.make_block_ptr(x, (m, n), (n, 1), (row, 0), (4, 32), (1, 0))
    destination = tl.make_block_ptr(out, (m, n), (n, 1), (row, 0), (4, 32), (1, 0))
    for _ in range(0, n, 32):
        tl.store(destination, tl.load(source, boundary_check=(0, 1)), boundary_check=(0, 1))
        source, destination = tl.advance(source, (0, 32)), tl.advance(destination, (0, 32))


@triton.jit(do_not_specialize=["m", "n"])
def _tensor_descriptor(x, out, m, n):
    row = tl.program_id(0) * 4
    source = tl.make_tensor_descriptor(x, [m, n], [n, 1], [4, 32])
    destination = tl.make_tensor_descriptor(out, [m, n], [n, 1], [4, 32])
    for column in range(0, n, 32):
        tl.store_tensor_descriptor(destination, [row, column], tl.load_tensor_descriptor(source, [row, column]))


def copy(name, kernel, columns):
    """Copies a matrix in blocks that hang over its edges."""

    def launch(x):
        out = torch.empty_like(x)
        kernel[(triton.cdiv(len(x), 4),)](x, out, *x.shape)
        return out

    launch.__name__ = name
    inputs = dict(T=Choice(*DTYPES), M=Int(1, 16), N=Int(1, 80), x=Tensor(f"M {columns}", "T"))
    target(lambda x: x, inputs, unsupported=outside(NUMBERS))(launch)


copy("block_pointer", _block_pointer, "N")
if ON_ASCEND:  # Upstream's need an allocator, and a recent GPU.
    # A descriptor's rows are a multiple of 16 bytes apart.
    copy("tensor_descriptor", _tensor_descriptor, "16*N")
