"""The result of `tl.dot`, stored column by column, becomes a `fixpipe` to a view of strides [1, 16], and the library
uses only the first stride.

triton-ascend 3.2.0 with ascendnpu-ir 1.2.0. For a @ identity: expected a, got 31 elements written over one another
and zeros elsewhere. The front end's output is right. This one rests on the source of the 1.2.0 library, which the
emulator follows; 1.0.0 and 1.1.0 emit the same op, but their libraries were not read. Not seen on a card.

Source: found here
"""

import torch
import triton
import triton.language as tl

from fuzzer import Tensor, target

KIND = "mismatch"


@triton.jit
def _kernel(a, b, out):
    i = tl.arange(0, 16)
    tile = i[:, None] * 16 + i[None, :]
    tl.store(out + i[:, None] + i[None, :] * 16, tl.dot(tl.load(a + tile), tl.load(b + tile)))


def reference(a, b):
    return a @ b


@target(
    reference=reference,
    inputs=dict(
        a=Tensor("16 16", low=-8, high=8),
        b=Tensor("16 16", low=-8, high=8),
    ),
)
def valid(a, b):
    out = torch.zeros(16, 16, device=a.device)
    _kernel[(1,)](a, b, out)
    return out.T


def witness() -> dict:
    return dict(a=torch.arange(256.0).reshape(16, 16) % 7, b=torch.eye(16))
