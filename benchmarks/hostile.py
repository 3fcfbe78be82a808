"""Targets that cost their worker, for the soak."""

import ctypes
import time

import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

INPUTS = dict(N=Int(1, 64), x=Tensor("N", low=0, high=1))
HOARD = []


@target(reference=lambda x: x, inputs=INPUTS)
def crashes(x):
    ctypes.string_at(8)


@target(reference=lambda x: x, inputs=INPUTS)
def hangs(x):
    time.sleep(3600)


@triton.jit
def _copy_first(x, out):
    tl.store(out, tl.load(x))


@target(reference=lambda x: x[:1], inputs=INPUTS)
def leaks(x):
    HOARD.append(b"x" * (1 << 20))
    out = x.new_empty(1)
    _copy_first[(1,)](x, out)  # A target that launches nothing is dropped.
    return out
