"""A neighbour of the targets' file, some of whose names that file uses for other things."""

import triton
import triton.language as tl

BLOCK = 8
UNUSED_BY_ANY_TARGET = 1


@triton.jit
def lanes(BLOCK: tl.constexpr):
    return tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)


def grid(x):
    return (triton.cdiv(len(x), BLOCK),)
