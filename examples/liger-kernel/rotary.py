"""Liger's rotary embeddings, forward and backward. They may rotate in place, so the launchers hand them copies."""

import torch
from domains import FLOATS, activations
from liger_kernel import ops

from fuzzer import Choice, Derived, Int, Tensor, target

# Batch, sequence, query heads, key heads, and half of a head's width. As a projection leaves them, heads come third.
HEADS = dict(
    B=Int(1, 4),
    S=Int(1, 512),
    Q=Int(1, 32),
    K=Int(1, "Q"),
    D=Int(1, 128),
    T=FLOATS,
    q=activations("B S Q 2*D"),
    k=activations("B S K 2*D"),
)
TABLES = dict(
    cos=Derived(lambda angles, q: torch.cat([angles.cos()] * 2, -1).to(q.dtype)),
    sin=Derived(lambda angles, q: torch.cat([angles.sin()] * 2, -1).to(q.dtype)),
)


def angles(shape):
    return Tensor(shape, low=-4, high=4)


def rotate_halves(q, k, cos, sin):
    def rotate(x):
        left, right = x.chunk(2, -1)
        return (x * cos[:, :, None] + torch.cat([-right, left], -1) * sin[:, :, None]).transpose(1, 2)

    return rotate(q), rotate(k)


@target(
    reference=rotate_halves,
    inputs=dict(HEADS, angles=angles("B S D"), **TABLES, dense=Choice(False, True)),
    gradients=("q", "k"),
)
def rope(q, k, cos, sin, dense):
    order = torch.contiguous_format if dense else torch.preserve_format  # Each has kernels of its own.
    return ops.LigerRopeFunction.apply(*(x.transpose(1, 2).clone(memory_format=order) for x in (q, k)), cos, sin)


def sections(D, TIME, HEIGHT):
    return [TIME, HEIGHT, D - TIME - HEIGHT]


def rotate_by_sections(q, k, cos, sin, D, TIME, HEIGHT):
    def merge(table):
        parts = table.split(sections(D, TIME, HEIGHT) * 2, -1)
        return torch.cat([part[index % 3] for index, part in enumerate(parts)], -1)

    return rotate_halves(q, k, merge(cos), merge(sin))


@target(
    reference=rotate_by_sections,
    inputs=dict(HEADS, TIME=Int(0, "D"), HEIGHT=Int(0, "D-TIME"), angles=angles("3 B S D"), **TABLES),
    gradients=("q", "k"),
)
def qwen2vl_mrope(q, k, cos, sin, D, TIME, HEIGHT):
    q, k = (x.clone().transpose(1, 2) for x in (q, k))
    return ops.LigerQwen2VLMRopeFunction.apply(q, k, cos, sin, sections(D, TIME, HEIGHT))


def rotate_pairs(q, k, turns):
    cos, sin = turns[:, None].unbind(-1)

    def rotate(x):
        real, imaginary = x.float().unflatten(-1, (-1, 2)).unbind(-1)
        return torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], -1).flatten(-2).to(x.dtype)

    return rotate(q), rotate(k)


@target(
    reference=rotate_pairs,
    inputs=dict(
        HEADS, angles=angles("S D"), turns=Derived(lambda angles: torch.stack([angles.cos(), angles.sin()], -1))
    ),
    gradients=("q", "k"),
)
def llama4_rope(q, k, turns):
    return ops.LigerLlama4RopeFunction.apply(q.clone(), k.clone(), torch.view_as_complex(turns))
