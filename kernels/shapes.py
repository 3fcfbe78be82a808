"""Join, split, flip, permute and broadcast on 3-D tiles, over tensors that the tiles need not divide."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

# Three different sizes, so that no mix-up of axes gives the right shape.
TILE = (4, 8, 32)
SIZES = dict(A=Int(1, 16), B=Int(1, 32), C=Int(1, 128), T=Choice("float32", "float16", "int8"))


@triton.jit
def _indices(A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    planes = tl.program_id(0) * A + tl.arange(0, A)[:, None, None]
    rows = tl.program_id(1) * B + tl.arange(0, B)[None, :, None]
    columns = tl.program_id(2) * C + tl.arange(0, C)[None, None, :]
    return planes, rows, columns


def _grid(shape):
    return tuple(triton.cdiv(size, tile) for size, tile in zip(shape, TILE, strict=True))


@triton.jit(do_not_specialize=["a", "b", "c"])
def _pair(x, y, pairs, a, b, c, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, JOIN: tl.constexpr):
    planes, rows, columns = _indices(A, B, C)
    offsets = planes * b * c + rows * c + columns
    inside = (planes < a) & (rows < b) & (columns < c)
    pairs += offsets[:, :, :, None] * 2 + tl.arange(0, 2)[None, None, None, :]
    if JOIN:
        joined = tl.join(tl.load(x + offsets, mask=inside), tl.load(y + offsets, mask=inside))
        tl.store(pairs, joined, mask=inside[:, :, :, None])
    else:
        first, second = tl.split(tl.load(pairs, mask=inside[:, :, :, None]))
        tl.store(x + offsets, first, mask=inside)
        tl.store(y + offsets, second, mask=inside)


@target(
    reference=lambda x, y: torch.stack((x, y), dim=-1),
    inputs=dict(**SIZES, x=Tensor("A B C", "T"), y=Tensor("A B C", "T")),
    tolerance="exact",
)
def join(x, y):
    pairs = x.new_empty((*x.shape, 2))
    _pair[_grid(x.shape)](x, y, pairs, *x.shape, *TILE, JOIN=True)
    return pairs


@target(reference=lambda pairs: pairs.unbind(-1), inputs=dict(**SIZES, pairs=Tensor("A B C 2", "T")), tolerance="exact")
def split(pairs):
    x, y = pairs.new_empty(pairs.shape[:3]), pairs.new_empty(pairs.shape[:3])
    _pair[_grid(x.shape)](x, y, pairs, *x.shape, *TILE, JOIN=False)
    return x, y


@triton.jit(do_not_specialize=["a", "b", "c"])
def _flip(x, out, a, b, c, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, AXIS: tl.constexpr):
    planes, rows, columns = _indices(A, B, C)
    tile = tl.load(x + planes * b * c + rows * c + columns, mask=(planes < a) & (rows < b) & (columns < c))
    # The tile goes to its mirror image. That of a ragged last tile begins before the tensor does.
    if AXIS == 0:
        planes += a - (2 * tl.program_id(0) + 1) * A
    elif AXIS == 1:
        rows += b - (2 * tl.program_id(1) + 1) * B
    else:
        columns += c - (2 * tl.program_id(2) + 1) * C
    inside = (planes >= 0) & (planes < a) & (rows >= 0) & (rows < b) & (columns >= 0) & (columns < c)
    tl.store(out + planes * b * c + rows * c + columns, tl.flip(tile, AXIS), mask=inside)


@target(
    reference=lambda x, AXIS: x.flip(AXIS),
    inputs=dict(**SIZES, AXIS=Choice(2, 1, 0), x=Tensor("A B C", "T")),
    tolerance="exact",
)
def flip(x, AXIS):
    out = torch.empty_like(x)
    _flip[_grid(x.shape)](x, out, *x.shape, *TILE, AXIS=AXIS)
    return out


@triton.jit(do_not_specialize=["a", "b", "c"])
def _permute(x, out, a, b, c, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, SWAP_LAST: tl.constexpr):
    planes, rows, columns = _indices(A, B, C)
    tile = tl.load(x + planes * b * c + rows * c + columns, mask=(planes < a) & (rows < b) & (columns < c))
    if SWAP_LAST:
        rows = tl.program_id(1) * B + tl.arange(0, B)[None, None, :]
        columns = tl.program_id(2) * C + tl.arange(0, C)[None, :, None]
        out += planes * c * b + columns * b + rows
        tile = tl.permute(tile, (0, 2, 1))
    else:
        planes = tl.program_id(0) * A + tl.arange(0, A)[None, :, None]
        rows = tl.program_id(1) * B + tl.arange(0, B)[:, None, None]
        out += rows * a * c + planes * c + columns
        tile = tl.permute(tile, (1, 0, 2))
    tl.store(out, tile, mask=(planes < a) & (rows < b) & (columns < c))


@target(
    reference=lambda x, AXIS: x.transpose(AXIS, AXIS + 1),
    inputs=dict(**SIZES, AXIS=Choice(1, 0), x=Tensor("A B C", "T")),
    tolerance="exact",
)
def permute(x, AXIS):
    """Swaps an axis with the next, since Ascend documents `permute` for adjacent axes only."""
    out = x.new_empty(x.transpose(AXIS, AXIS + 1).shape)
    _permute[_grid(x.shape)](x, out, *x.shape, *TILE, SWAP_LAST=AXIS == 1)
    return out


@triton.jit(do_not_specialize=["a", "b", "c"])
def _broadcast(x, out, a, b, c, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, AXIS: tl.constexpr):
    planes, rows, columns = _indices(A, B, C)
    if AXIS == 0:
        tile = tl.load(x + rows * c + columns, mask=(rows < b) & (columns < c))
    elif AXIS == 1:
        tile = tl.load(x + planes * c + columns, mask=(planes < a) & (columns < c))
    else:
        tile = tl.load(x + planes * b + rows, mask=(planes < a) & (rows < b))
    inside = (planes < a) & (rows < b) & (columns < c)
    tl.store(out + planes * b * c + rows * c + columns, tl.broadcast_to(tile, (A, B, C)), mask=inside)


@target(
    reference=lambda x, AXIS, COPIES: torch.stack([x] * COPIES, dim=AXIS),
    inputs=dict(
        M=Int(1, 32), N=Int(1, 64), T=SIZES["T"], AXIS=Choice(0, 1, 2), COPIES=Int(1, 40), x=Tensor("M N", "T")
    ),
    tolerance="exact",
)
def broadcast(x, AXIS, COPIES):
    """Repeats a matrix along a new axis."""
    out = x.new_empty((*x.shape[:AXIS], COPIES, *x.shape[AXIS:]))
    _broadcast[_grid(out.shape)](x, out, *out.shape, *TILE, AXIS=AXIS)
    return out
