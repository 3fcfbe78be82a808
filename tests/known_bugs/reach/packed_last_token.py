"""Picks the last token of each sequence in a packed batch. The ends are int32, and so is their product with the row
width, which wraps once the dense batch holds more than 2**31 elements. No stride is unusual: only size reaches it.

By hand: 524,289 tokens of width 4,096 in one sequence. The last row starts at 524,288 * 4,096 = 2**31, which wraps to
-2**31.

Source: https://github.com/sgl-project/sglang/issues/20389
"""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, Int, Tensor, target

KIND = "out-of-bounds"
SHOWS_ON = ("emulator", "cuda")

INPUTS = dict(
    B=Int(1, 16),
    T=Int(1, 1_000_000),
    D=Int(1, 8192),
    F=Choice("float16", "bfloat16"),
    x=Tensor("T D", "F", low=-8, high=8),
    cuts=Tensor("B-1", "int32", low=1, high="T"),
    ends=Derived(lambda cuts, T: torch.cat([cuts.sort().values, torch.tensor([T], dtype=torch.int32)])),
)


def reference(x, ends):
    return x[ends.long() - 1]


@triton.jit
def _last_token(x, ends, out, width, BLOCK: tl.constexpr, BUG: tl.constexpr):
    sequence = tl.program_id(0)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    token = tl.load(ends + sequence) - 1
    if not BUG:
        token = token.to(tl.int64)
    row = tl.load(x + token * width + columns, mask=columns < width)
    tl.store(out + sequence * width + columns, row, mask=columns < width)


def _launch(x, ends, bug):
    width = x.shape[1]
    out = torch.empty((len(ends), width), dtype=x.dtype, device=x.device)
    _last_token[len(ends), triton.cdiv(width, 1024)](x, ends, out, width, BLOCK=1024, BUG=bug)
    return out


@target(reference=reference, inputs=INPUTS)
def buggy(x, ends):
    return _launch(x, ends, bug=True)


@target(reference=reference, inputs=INPUTS)
def fixed(x, ends):
    return _launch(x, ends, bug=False)
