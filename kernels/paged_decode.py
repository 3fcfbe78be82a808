"""Attention for one new token of a request at a time, over a paged cache that each call appends to."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, Int, Tensor, target

REQUESTS = 3
MOST_TOKENS = 32  # Of one request: eight steps of up to four.


@triton.jit
def _slots(table, positions, PAGE: tl.constexpr):
    return tl.load(table + positions // PAGE) * PAGE + positions % PAGE


@triton.jit
def _append(k, v, keys, values, table, length, d, PAGE: tl.constexpr, FEATURES: tl.constexpr):
    token, features = tl.program_id(0), tl.arange(0, FEATURES)
    slot = _slots(table, length + token, PAGE)
    tl.store(keys + slot * d + features, tl.load(k + token * d + features, mask=features < d), mask=features < d)
    tl.store(values + slot * d + features, tl.load(v + token * d + features, mask=features < d), mask=features < d)


@triton.jit
def _decode(q, keys, values, table, out, length, d, PAGE: tl.constexpr, FEATURES: tl.constexpr):
    features = tl.arange(0, FEATURES)
    query = tl.load(q + features, mask=features < d, other=0)
    top, total, weighted = float("-inf"), 0.0, tl.zeros((FEATURES,), tl.float32)
    for position in range(length):
        row = _slots(table, position, PAGE) * d + features
        score = tl.sum(query * tl.load(keys + row, mask=features < d, other=0), axis=0)
        new_top = tl.maximum(top, score)
        fade, weight = tl.exp(top - new_top), tl.exp(score - new_top)
        weighted = weighted * fade + weight * tl.load(values + row, mask=features < d, other=0)
        top, total = new_top, total * fade + weight
    tl.store(out + features, weighted / total, mask=features < d)


class Cache:
    def __init__(self, tables, page, d):
        self.tables, self.page, self.lengths = tables, page, [0] * REQUESTS
        self.keys, self.values = torch.empty((2, tables.numel() * page, d), device=tables.device)

    def step(self, request, q, k, v):
        """Appends some tokens, as a prefill or a decode does, and attends from the last."""
        (tokens, d), table, out = k.shape, self.tables[request], torch.empty_like(q)
        _append[(tokens,)](k, v, self.keys, self.values, table, self.lengths[request], d, PAGE=self.page, FEATURES=64)
        self.lengths[request] += tokens
        _decode[(1,)](q, self.keys, self.values, table, out, self.lengths[request], d, PAGE=self.page, FEATURES=64)
        return out


def reference():
    """It keeps each request's tokens in a list, and knows nothing of pages."""
    histories = [([], []) for _ in range(REQUESTS)]

    def step(request, q, k, v):
        keys, values = histories[request]
        keys.append(k)
        values.append(v)
        return (torch.cat(keys) @ q).softmax(0) @ torch.cat(values)

    return step


@target(
    reference=reference,
    inputs=dict(
        D=Int(1, 64),
        page=Choice(2, 8),
        tables=Derived(
            lambda page: torch.randperm(REQUESTS * MOST_TOKENS // page, dtype=torch.int32).view(REQUESTS, -1)
        ),
    ),
    steps=dict(
        request=Int(0, REQUESTS - 1),
        T=Int(1, 4),
        q=Tensor("D", low=-1, high=1),
        k=Tensor("T D", low=-2, high=2),
        v=Tensor("T D", low=-8, high=8),
    ),
)
def paged_decode(tables, page, D):
    return Cache(tables, page, D).step
