"""Interleaves two 3-D tensors along their last axis, a tile at a time."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target


@triton.jit(do_not_specialize=["a", "b", "c"])
def _interleave(x, y, out, a, b, c, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    planes = tl.program_id(0) * A + tl.arange(0, A)[:, None, None]
    rows = tl.program_id(1) * B + tl.arange(0, B)[None, :, None]
    columns = tl.program_id(2) * C + tl.arange(0, C)[None, None, :]
    sources = planes * b * c + rows * c + columns
    inside = (planes < a) & (rows < b) & (columns < c)
    woven = tl.interleave(tl.load(x + sources, mask=inside), tl.load(y + sources, mask=inside))
    places = tl.program_id(2) * 2 * C + tl.arange(0, 2 * C)[None, None, :]
    targets = planes * b * c * 2 + rows * c * 2 + places
    tl.store(out + targets, woven, mask=(planes < a) & (rows < b) & (places < 2 * c))


@target(
    reference=lambda x, y: torch.stack((x, y), dim=-1).flatten(-2),
    inputs=dict(
        A=Int(1, 16),
        B=Int(1, 128),
        C=Int(1, 64),
        T=Choice("float32", "float16", "int8"),
        TILE=Choice((8, 8, 4), (2, 64, 16)),
        x=Tensor("A B C", "T"),
        y=Tensor("A B C", "T"),
    ),
    tolerance="exact",
)
def interleave(x, y, TILE):
    a, b, c = x.shape
    out = torch.empty((a, b, 2 * c), dtype=x.dtype, device=x.device)
    grid = tuple(triton.cdiv(size, tile) for size, tile in zip(x.shape, TILE, strict=True))
    _interleave[grid](x, y, out, a, b, c, *TILE)
    return out
