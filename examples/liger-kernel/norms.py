"""Liger's normalisations, forward and backward."""

import torch
import torch.nn.functional as F
from domains import FLOATS, ROWS, WIDTH, activations, parameters
from liger_kernel import ops

from fuzzer import Choice, Int, target

EPS = 1e-6
HIDDEN = dict(M=ROWS, N=WIDTH, T=FLOATS, x=activations("*batch M N", "any"))
IN_PLACE = Choice(True, False)  # Whether the backward pass overwrites the upstream gradient.
OFFSETS = {"llama": 0.0, "gemma": 1.0}


def by_rms(x):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPS)


def scaled_by_rms(x, weight, model):
    """Llama rounds before it scales, and Gemma after."""
    y = by_rms(x.float())
    if weight is None:
        return y.to(x.dtype)
    return y.to(x.dtype) * weight if model == "llama" else (y * (1 + weight.float())).to(x.dtype)


@target(
    reference=scaled_by_rms,
    inputs=dict(HIDDEN, weight=parameters("N", optional=True), model=Choice(*OFFSETS), in_place=IN_PLACE),
    gradients=("x", "weight"),
)
def rms_norm(x, weight, model, in_place):
    return ops.LigerRMSNormFunction.apply(x, weight, EPS, OFFSETS[model], model, in_place)


def add_and_scale(x, residual, weight, model):
    total = x + residual
    return scaled_by_rms(total, weight, model), total


@target(
    reference=add_and_scale,
    inputs=dict(HIDDEN, residual=activations("*batch M N"), weight=parameters("N"), model=Choice(*OFFSETS)),
    gradients=("x", "residual", "weight"),
)
def fused_add_rms_norm(x, residual, weight, model):
    return ops.LigerFusedAddRMSNormFunction.apply(x, residual, weight, EPS, OFFSETS[model], model, False)


@target(
    reference=lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias, EPS),
    inputs=dict(HIDDEN, weight=parameters("N"), bias=parameters("N")),
    gradients=("x", "weight", "bias"),
)
def layer_norm(x, weight, bias):
    return ops.LigerLayerNormFunction.apply(x, weight, bias, EPS)


@target(
    reference=lambda x, weight, bias, G: F.group_norm(x, G, weight, bias, EPS),
    inputs=dict(
        B=Int(1, 16),
        G=Int(1, 32),
        C=Int(1, 32),  # Channels in a group.
        N=Int(2, 16384),  # Pixels. torch refuses a group of one value.
        T=FLOATS,
        x=activations("B G*C N"),
        weight=parameters("G*C"),
        bias=parameters("G*C"),
    ),
    gradients=("x", "weight", "bias"),
)
def group_norm(x, weight, bias, G):
    return ops.LigerGroupNormFunction.apply(x, weight, bias, len(weight), G, EPS)


def polynomial_of_norms(x, weights, bias):
    wide = x.float()
    terms = (weight * by_rms(wide**power) for weight, power in zip(weights.float(), (3, 2, 1), strict=True))
    return (sum(terms) + bias.float()).to(x.dtype)


@target(
    reference=polynomial_of_norms,
    inputs=dict(HIDDEN, weights=parameters("3"), bias=parameters(""), in_place=IN_PLACE),
    gradients=("x", "weights", "bias"),
)
def poly_norm(x, weights, bias, in_place):
    return ops.LigerPolyNormFunction.apply(x, weights, bias, EPS, in_place)
