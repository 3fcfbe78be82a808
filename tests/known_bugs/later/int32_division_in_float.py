"""int32 `//` of tensors is done in float32, so it is wrong above 2**24.

triton-ascend 3.2.0 with ascendnpu-ir 1.0.0, 1.1.0 and 1.2.0. For 16777217 // 1: expected 16777217, got 16777216. The
front end's output is right. Seen by executing and reading the last HIVM stage, not on a card.

Source: found here
"""

import torch
import triton
import triton.language as tl

from fuzzer import Tensor, target

KIND = "mismatch"


@triton.jit
def _kernel(x, y, out):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i) // tl.load(y + i))


def reference(x, y):
    return x // y


@target(
    reference=reference,
    inputs=dict(x=Tensor("8", "int32", low=0), y=Tensor("8", "int32", low=1)),
)
def valid(x, y):
    out = torch.zeros(8, dtype=torch.int32, device=x.device)
    _kernel[(1,)](x, y, out)
    return out


def witness() -> dict:
    return dict(
        x=torch.tensor([16777217, 2147483647, 1, 2, 3, 4, 5, 6], dtype=torch.int32),
        y=torch.tensor([1, 715827883, 2, 2, 2, 2, 2, 2], dtype=torch.int32),
    )
