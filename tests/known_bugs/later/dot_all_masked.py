"""`tl.dot` with all of K masked off becomes `mmadL1` with k = 0, which returns without clearing its result.

triton-ascend 3.2.0 with ascendnpu-ir 1.2.0. For N = 0: expected zeros, got uninitialised memory. The front end's
output is right. This one rests on the source of the 1.2.0 library, which the emulator follows; 1.0.0 and 1.1.0 emit the
same op, but their libraries were not read. Not seen on a card.

Source: found here
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

KIND = "mismatch"


@triton.jit(do_not_specialize=["n"])
def _kernel(a, b, out, n):
    i = tl.arange(0, 16)
    tile = i[:, None] * 16 + i[None, :]
    left = tl.load(a + tile, mask=i[None, :] < n, other=0.0)
    right = tl.load(b + tile, mask=i[:, None] < n, other=0.0)
    tl.store(out + tile, tl.dot(left, right))


def reference(a, b, N):
    return a[:, :N] @ b[:N]


@target(
    reference=reference,
    inputs=dict(
        N=Int(0, 16),
        a=Tensor("16 16", low=-8, high=8),
        b=Tensor("16 16", low=-8, high=8),
    ),
)
def valid(a, b, N):
    out = torch.zeros(16, 16, device=a.device)
    _kernel[(1,)](a, b, out, N)
    return out


def witness() -> dict:
    return dict(a=torch.ones(16, 16), b=torch.ones(16, 16), N=0)
