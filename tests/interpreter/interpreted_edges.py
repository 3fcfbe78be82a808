"""Operations on awkward values, where the language often leaves the result open.

If the emulator and the interpreter chose differently, a kernel that relies on one would be blamed on the compiler.
"""

import torch
import triton
import triton.language as tl
from interpreter_worker import result_of

from fuzzer.cases.storage import to_numpy

SIDE = 16
NAN, INF = float("nan"), float("inf")
FLOATS = [0, -0.0, 1, -1, 0.5, 2.5, -7.25, 130.5, -300, 7e4, 3e9, -1e19, 1e-40, INF, -INF, NAN]
INTEGERS = [0, 1, -1, 2, -2, 7, -7, 31, 32, 127, -128, 255, 2**15, 2**31 - 1, -(2**31), -(2**63)]


@triton.jit
def _operate(out, x, y, N: tl.constexpr):
    i = tl.arange(0, N * N)
    left, right = tl.load(x + i), tl.load(y + i)
    tl.store(out + i, left % right)
    tl.store(out + N * N + i, tl.maximum(left, right))
    tl.store(out + 2 * N * N + i, left * right)
    tl.store(out + 3 * N * N + i, tl.abs(left))
    tl.store(out + 4 * N * N + i, left.to(tl.int8))
    tl.store(out + 5 * N * N + i, tl.cast(right, tl.int8, overflow_mode="saturate"))
    tl.store(out + 6 * N * N + i, left.to(tl.int32))
    if left.dtype.is_int():
        tl.store(out + 7 * N * N + i, left // right)
        tl.store(out + 8 * N * N + i, left << right)
        tl.store(out + 9 * N * N + i, left >> right)
    else:
        tl.store(out + 7 * N * N + i, left / right)
        tl.store(out + 8 * N * N + i, tl.clamp(left, -1.0, 2.0))
        tl.store(out + 9 * N * N + i, left.to(tl.int64))


def results(name):
    """One row for each operation, over all pairs of values."""
    dtype = getattr(torch, name)
    values = torch.tensor(FLOATS if dtype.is_floating_point else INTEGERS).to(dtype)
    out = torch.zeros(10, SIDE * SIDE, dtype=dtype)
    return to_numpy(result_of(_operate, out, values.repeat_interleave(SIDE), values.repeat(SIDE), N=SIDE))
