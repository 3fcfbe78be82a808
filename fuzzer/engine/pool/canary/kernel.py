"""A target that is known to be right. A card on which it fails is broken."""

import torch
import triton
import triton.language as tl

from fuzzer import Tensor, target

_BLOCK = 256


@triton.jit  # type: ignore[untyped-decorator]
def _add(x, y, out, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]  # Triton reads annotations.
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + lanes, tl.load(x + lanes) + tl.load(y + lanes))


# A program for each of the largest chip's 48 vector cores.
_ROW = Tensor(str(48 * _BLOCK), low=1, high=100)


@target(reference=lambda x, y: x + y, inputs=dict(x=_ROW, y=_ROW))
def canary(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    _add[(x.numel() // _BLOCK,)](x, y, out, BLOCK=_BLOCK)
    return out
