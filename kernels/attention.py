"""Flash attention over a padded batch of sequences with their own lengths, with or without a causal mask.

Tensors are (batch, head, position, feature). What lies past a sequence's length is never read, and comes out as zeros.
"""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, Int, Tensor, target

QUERIES, KEYS, FEATURES = 16, 32, 64


@triton.jit
def _load(x, positions, features, length, d):
    inside = (positions[:, None] < length) & (features[None, :] < d)
    return tl.load(x + positions[:, None] * d + features[None, :], mask=inside, other=0)


@triton.jit(do_not_specialize=["batch", "heads", "s", "d"])
def _attention(
    q, k, v, lengths, out, batch, heads, s, d, scale,
    CAUSAL: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr, FEATURES: tl.constexpr,
):  # fmt: skip
    features = tl.arange(0, FEATURES)
    tiles = tl.cdiv(s, QUERIES)
    for task in range(tl.program_id(0), batch * heads * tiles, tl.num_programs(0)):
        head, first = task // tiles, task % tiles * QUERIES
        base = head.to(tl.int64) * s * d
        length = tl.load(lengths + head // heads)
        rows = first + tl.arange(0, QUERIES)
        queries = _load(q + base, rows, features, length, d)
        peak = tl.full((QUERIES,), float("-inf"), tl.float32)
        total = tl.zeros((QUERIES,), tl.float32)
        mixed = tl.zeros((QUERIES, FEATURES), tl.float32)
        # Every query sees key 0, so its peak is finite from the first block on.
        for start in range(0, tl.minimum(length, first + QUERIES) if CAUSAL else length, KEYS):
            columns = start + tl.arange(0, KEYS)
            keys = _load(k + base, columns, features, length, d)
            scores = tl.dot(queries, tl.trans(keys), input_precision="ieee") * scale
            visible = columns[None, :] < length
            if CAUSAL:
                visible &= columns[None, :] <= rows[:, None]
            scores = tl.where(visible, scores, float("-inf"))
            higher = tl.maximum(peak, tl.max(scores, axis=1))
            weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
            values = _load(v + base, columns, features, length, d)
            mixed = mixed * fade[:, None] + tl.dot(weights.to(values.dtype), values, input_precision="ieee")
            total = total * fade + tl.sum(weights, axis=1)
            peak = higher
        result = tl.where(rows[:, None] < length, mixed / total[:, None], 0.0)
        places = out + base + rows[:, None] * d + features[None, :]
        tl.store(places, result, mask=(rows[:, None] < s) & (features[None, :] < d))


def _reference(q, k, v, lengths, CAUSAL):
    out = torch.zeros_like(q)
    for sequence, length in enumerate(lengths.tolist()):
        part = (sequence, slice(None), slice(length))
        scores = q[part] @ k[part].mT * q.shape[-1] ** -0.5
        if CAUSAL:
            scores = scores.masked_fill(torch.ones(length, length, dtype=torch.bool).triu(1), float("-inf"))
        out[part] = scores.softmax(dim=-1) @ v[part]
    return out


def _padded(x, lengths):
    """NaN in the padding, which would reach the result if the kernel so much as multiplied it by zero."""
    return x.masked_fill(torch.arange(x.shape[2])[:, None] >= lengths[:, None, None, None], float("nan"))


@target(
    reference=_reference,
    inputs=dict(
        B=Int(1, 3),
        H=Int(1, 3),
        S=Int(1, 100),
        D=Int(1, FEATURES),
        T=Choice("float32", "float16", "bfloat16"),
        CAUSAL=Choice(False, True),
        CORES=Int(1, 24),
        lengths=Tensor("B", "int32", low=0, high="S"),
        queries=Tensor("B H S D", "T", low=-16, high=16),
        keys=Tensor("B H S D", "T", low=-16, high=16),
        values=Tensor("B H S D", "T", low=-100, high=100),
        q=Derived(lambda queries, lengths: _padded(queries, lengths)),
        k=Derived(lambda keys, lengths: _padded(keys, lengths)),
        v=Derived(lambda values, lengths: _padded(values, lengths)),
    ),
)
def attention(q, k, v, lengths, CAUSAL, CORES):
    if q.shape[-1] > FEATURES:
        raise ValueError(f"a head of {q.shape[-1]} features is longer than the {FEATURES} that a tile holds")
    out = torch.empty_like(q)
    _attention[(CORES,)](q, k, v, lengths, out, *q.shape, q.shape[-1] ** -0.5, CAUSAL, QUERIES, KEYS, FEATURES)
    return out
