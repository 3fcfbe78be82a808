"""Draws one token for each row from its k likeliest, by the inverse of their cumulative probabilities."""

import torch
import triton
import triton.language as tl

from fuzzer import Derived, Float, Int, Tensor, target


@triton.jit
def _sample(logits, out, n, k, temperature, seed, BLOCK: tl.constexpr):
    row, tokens = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(logits + row * n + tokens, mask=tokens < n, other=float("-inf"))
    top = tl.max(values, axis=0)
    least, rest = top, values
    for _ in range(k):  # Tokens that tie with the kth stay too.
        least = tl.max(rest, axis=0)
        rest = tl.where(tokens == tl.min(tl.where(rest == least, tokens, BLOCK), axis=0), float("-inf"), rest)
    weights = tl.where(values >= least, tl.exp((values - top) / temperature), 0.0)
    point = tl.rand(seed, row) * tl.sum(weights, axis=0)
    # The last token that starts at or before the point, since rounding may leave the point beyond every end.
    starts = tl.cumsum(weights, axis=0) - weights
    tl.store(out + row, tl.max(tl.where((weights > 0) & (starts <= point), tokens, 0), axis=0))


def reference(logits, k, temperature):
    least = logits.topk(k).values[:, -1:]
    return torch.distributions.Categorical(logits=logits.masked_fill(logits < least, -torch.inf) / temperature)


@target(
    reference=reference,
    inputs=dict(
        B=Int(1, 64),
        V=Int(1, 128),
        k=Int(1, "min(V,16)"),
        temperature=Float(0.25, 4),
        seed=Int(0, 2**31 - 1),
        scores=Tensor("B V", low=-8, high=8),
        # A row that ties at its kth token is not judged, and drawn values often tie.
        logits=Derived(lambda scores, V: scores + torch.linspace(0, 1, V)),
    ),
)
def top_k_sampling(logits, k, temperature, seed):
    rows, n = logits.shape
    out = torch.empty(rows, dtype=torch.int32, device=logits.device)
    _sample[(rows,)](logits, out, n, k, temperature, seed, BLOCK=128)
    return out
