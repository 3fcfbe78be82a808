"""Targets that cost their worker, for the soak."""

import ctypes
import time

from fuzzer import Int, Tensor, target

INPUTS = dict(N=Int(1, 64), x=Tensor("N", low=0, high=1))
HOARD = []


@target(reference=lambda x: x, inputs=INPUTS)
def crashes(x):
    ctypes.string_at(8)


@target(reference=lambda x: x, inputs=INPUTS)
def hangs(x):
    time.sleep(3600)


@target(reference=lambda x: x, inputs=INPUTS)
def leaks(x):
    HOARD.append(b"x" * (1 << 20))
    return x.clone()
