"""The two vector cores each take half the columns of a tile that is to be transposed, and of the mask of its NaNs. The
second core's mask then starts at bit 16, and the library gives that address to `vsel`, which needs it aligned.

triton-ascend 3.2.0 with ascendnpu-ir 1.1.0, for any input. By the report, an Ascend 910B3 stops with an unaligned
access to UB. The library of 1.2.0 falls back on scalar code. Not run on a card here.

Source: https://github.com/triton-lang/triton-ascend/issues/1277
"""

import torch
import triton
import triton.language as tl

from fuzzer import Tensor, target

KIND = "crash"
CANN = "9.0"


@triton.jit
def _kernel(a, b, out):
    i = tl.arange(0, 32)
    tile = i[:, None] * 32 + i[None, :]
    left, right = tl.load(a + tile), tl.load(b + tile)
    tl.store(out + tile, tl.dot(left, tl.minimum(right, tl.trans(tl.maximum(left, right)))))


def reference(a, b):
    return a.float() @ torch.minimum(b, torch.maximum(a, b).T).float()


@target(
    reference=reference,
    inputs=dict(a=Tensor("32 32", "float16", low=-4, high=4), b=Tensor("32 32", "float16", low=-4, high=4)),
)
def valid(a, b):
    out = torch.zeros(32, 32, device=a.device)
    _kernel[(1,)](a, b, out)
    return out


def witness() -> dict:
    a, b = (torch.arange(2048) % 7).reshape(2, 32, 32).half()
    return dict(a=a, b=b)
