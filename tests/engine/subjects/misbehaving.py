"""Launchers that take their process down, or never return. Each does so only past a size, for the shrinker to find."""

import ctypes
import os
import sys

import torch
import triton

from fuzzer import Int, Tensor, target

copies = target(reference=lambda x: x, inputs=dict(N=Int(1, 12), x=Tensor("N")))


@copies
def segfaults(x):
    if len(x) > 4:
        ctypes.string_at(8)
    return x.clone()


@copies
def exits(x):
    if len(x) > 9:
        os._exit(0)
    return x.clone()


@copies
def spins(x):
    while len(x) > 10:
        pass
    return x.clone()


@copies
def raises(x):
    if len(x) > 2:
        raise ValueError(f"cannot do {len(x)} elements\x1b[2J\udcff")
    return x.clone()


@triton.jit
def _idle():
    pass


@copies
def chatters(x):
    _idle[(1,)]()
    print("chatter " * 1000)
    os.write(sys.stderr.fileno(), b"chatter " * 1000)
    return torch.clone(x)
