"""Ops that make tiles, or move their elements about."""

import torch
from forms import FLOATS, VALUES, tiled, without

from fuzzer import Choice, Tensor

SCALAR, ROW, TILE, CUBE, PAIRS = (Tensor(f"N {tile}", "T") for tile in ("", "16", "4 16", "2 4 16", "16 2"))
NO_INT64 = without(VALUES, "int64")


def _in_any_order(result):
    """For the ops that Triton allows to reorder a tile."""
    return (result if result.is_floating_point() else result.long()).flatten(1).sort().values


def _rows(x):
    return x[:, None].expand(-1, 4, -1)


def _joined(x, y):
    return torch.stack((x, y), -1)


tiled("arange", "x + tl.arange(5, 21)", lambda x: x + torch.arange(5, 21), ["int32"], "16", x=ROW, T=Choice("int32"))
tiled("full", "tl.full((16,), x, x.dtype)", lambda x: x[:, None].expand(-1, 16), VALUES, "16", x=SCALAR)
tiled("zeros", "tl.zeros((4, 16), x.dtype)", torch.zeros_like, VALUES, "4 16", x=TILE)
tiled("zeros_like", "tl.zeros_like(x)", torch.zeros_like, VALUES, "4 16", x=TILE)

tiled("broadcast", "tl.broadcast(x, y)[0]", lambda x, y: _rows(x), VALUES, "4 16", x=ROW, y=TILE)
tiled("broadcast_to", "tl.broadcast_to(x[None, :], (4, 16))", _rows, VALUES, "4 16", x=ROW)
tiled("expand_dims", "tl.expand_dims(x, 1)", lambda x: x.unsqueeze(2), VALUES, "4 1 16", x=TILE)
tiled("reshape", "tl.reshape(x, (8, 8))", lambda x: x.reshape(-1, 8, 8), VALUES, "8 8", x=TILE)
tiled("view", "tl.view(x, (8, 8))", lambda x: x.reshape(-1, 8, 8), VALUES, "8 8", x=TILE, compare=_in_any_order)
tiled("ravel", "tl.ravel(x)", lambda x: x.flatten(1), VALUES, "64", x=TILE, compare=_in_any_order)
tiled("cat", "tl.cat(x, y, True)", lambda x, y: torch.cat((x, y), 1), VALUES, "32", x=ROW, y=ROW, compare=_in_any_order)
tiled("join", "tl.join(x, y)", _joined, VALUES, "16 2", x=ROW, y=ROW)
tiled("interleave", "tl.interleave(x, y)", lambda x, y: _joined(x, y).flatten(2), VALUES, "4 32", x=TILE, y=TILE)
tiled("split", "tl.split(x)[0], tl.split(x)[1]", lambda x: x.unbind(2), VALUES, "16", x=PAIRS)
tiled("flip", "tl.flip(x, 0), tl.flip(x, 1)", lambda x: (x.flip(1), x.flip(2)), VALUES, "4 16", x=TILE)
tiled("trans", "tl.trans(x)", lambda x: x.transpose(1, 2), NO_INT64, "16 4", x=TILE)
# The vendor supports exchanges of adjacent axes only.
tiled("permute", "tl.permute(x, (1, 0, 2))", lambda x: x.transpose(1, 2), NO_INT64, "4 2 16", x=CUBE)
# Along the last axis only, and an index outside the tile is undefined.
INDICES = Tensor("N 4 8", "int32", low=0, high=15)
tiled("gather", "tl.gather(x, y, 1)", lambda x, y: x.gather(2, y.long()), FLOATS, "4 8", x=TILE, y=INDICES)
