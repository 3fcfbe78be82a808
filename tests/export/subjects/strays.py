"""Accesses just outside a tensor. A comment `fix: OLD => NEW` says how to fix its line."""

import torch
import triton
import triton.language as tl

from fuzzer import Tensor, target

ROW = dict(x=Tensor("5", low=1, high=2))


@triton.jit
def _overwrite(x, out, n):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + at, mask=at < n, other=1), mask=at <= n)  # fix: <= => <


@target(lambda x: x, ROW)
def overwrites(x):
    out = torch.zeros_like(x)
    _overwrite[(1,)](x, out, len(x))
    return out


@triton.jit
def _total(x, out, n):
    at = tl.arange(0, 8)
    tl.store(out, tl.sum(tl.load(x + at, mask=at <= n, other=0)))  # fix: <= => <


@target(lambda x: x.sum(), ROW)
def adds_one_more(x):
    out = x.new_empty(())
    _total[(1,)](x, out, len(x))
    return out
