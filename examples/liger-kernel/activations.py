"""Liger's activations and its embedding, forward and backward."""

import torch
import torch.nn.functional as F
from domains import FLOATS, ROWS, WIDTH, activations, logits, parameters, with_one_unmasked
from liger_kernel import ops

from fuzzer import Choice, Derived, Int, Tensor, target

GATED = dict(M=ROWS, N=WIDTH, T=FLOATS, gate=activations("*batch M N", "any"), up=activations("*batch M N", "any"))
SCORES = dict(M=ROWS, N=WIDTH, T=FLOATS, scores=logits("M N"), x=Derived(with_one_unmasked))


@target(
    reference=lambda gate, up, multiplier: F.silu(gate * multiplier) * up,
    inputs=dict(GATED, multiplier=Choice(1.0, 0.5)),
    gradients=("gate", "up"),
)
def swiglu(gate, up, multiplier):
    return ops.LigerSiLUMulFunction.apply(gate, up, multiplier)


@target(reference=lambda gate, up: F.gelu(gate, approximate="tanh") * up, inputs=GATED, gradients=("gate", "up"))
def geglu(gate, up):
    return ops.LigerGELUMulFunction.apply(gate, up)


@target(reference=lambda x: x.softmax(-1), inputs=SCORES, gradients=("x",))
def softmax(x):
    return ops.LigerSoftmaxFunction.apply(x)


def project_on_simplex(x):
    """The sort only finds the support, so that no gradient depends on the order of equal values."""
    ranked = x.detach().float().sort(-1, descending=True).values
    threshold = ((ranked.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1)).amax(-1, keepdim=True)
    support = x > threshold
    kept = torch.where(support, x.float(), 0)
    return torch.where(support, kept - (kept.sum(-1, keepdim=True) - 1) / support.sum(-1, keepdim=True), 0)


@target(reference=project_on_simplex, inputs=SCORES, gradients=("x",))
def sparsemax(x):
    return ops.LigerSparsemaxFunction.apply(x, -1)


def dynamic_tanh(x, alpha, gamma, beta):
    y = torch.tanh(alpha.float() * x.float()) * gamma.float()
    return (y if beta is None else y + beta.float()).to(x.dtype)


@target(
    reference=dynamic_tanh,
    inputs=dict(
        M=ROWS,
        N=WIDTH,
        T=FLOATS,
        x=activations("M N"),
        alpha=parameters("1"),
        gamma=parameters("N"),
        beta=parameters("N", optional=True),
    ),
    gradients=("x", "alpha", "gamma", "beta"),
)
def dyt(x, alpha, gamma, beta):
    return ops.LigerDyTFunction.apply(x, alpha, gamma, beta)


@target(
    reference=lambda table, tokens: F.embedding(tokens, table),
    inputs=dict(
        V=WIDTH,
        H=Int(1, 8192),
        M=Int(1, 8192),
        T=FLOATS,
        table=parameters("V H"),
        tokens=Tensor("M", "int64", low=0, high="V-1"),
    ),
    assume=lambda M, H: M * H <= 2**24,  # The result, which --case-memory does not count.
    gradients=("table",),
)
def embedding(table, tokens):
    return ops.LigerEmbeddingFunction.apply(table, tokens)
