"""A bias gradient: each program adds 32 rows into one row of partial sums, and torch adds those up. Since a grid holds
at most 65,535 programs, a long input takes several launches. Each launch reads the right rows but numbers its partial
sums from zero, so a later launch overwrites those of an earlier one.

By hand: 2,097,121 rows (32 * 65,535 + 1) of a single 1 give 2,097,089. That input is 8 MiB.

Source: https://github.com/fla-org/flash-linear-attention/pull/992
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

KIND = "mismatch"
SHOWS_ON = ("emulator", "cuda")

MOST_PROGRAMS = 65535
INPUTS = dict(R=Int(1, 5_000_000), D=Int(1, 8), dy=Tensor("R D", "float32", low=-4, high=4))


def reference(dy):
    return dy.sum(0)


@triton.jit
def _partial_sums(dy, partial, rows, width, first, ROWS: tl.constexpr, WIDTH: tl.constexpr, BUG: tl.constexpr):
    tile = first + tl.program_id(0)
    down = tile * ROWS + tl.arange(0, ROWS)
    across = tl.arange(0, WIDTH)
    inside = (down[:, None] < rows) & (across[None, :] < width)
    values = tl.load(dy + down[:, None] * width + across[None, :], mask=inside, other=0.0)
    slot = tl.program_id(0) if BUG else tile
    tl.store(partial + slot * width + across, tl.sum(values, axis=0), mask=across < width)


def _launch(dy, bug):
    rows, width = dy.shape
    tiles = triton.cdiv(rows, 32)
    partial = torch.zeros((tiles, width), dtype=dy.dtype, device=dy.device)
    for first in range(0, tiles, MOST_PROGRAMS):
        grid = (min(MOST_PROGRAMS, tiles - first),)
        _partial_sums[grid](dy, partial, rows, width, first, ROWS=32, WIDTH=8, BUG=bug)
    return partial.sum(0)


@target(reference=reference, inputs=INPUTS)
def buggy(dy):
    return _launch(dy, bug=True)


@target(reference=reference, inputs=INPUTS)
def fixed(dy):
    return _launch(dy, bug=False)
