"""flash-linear-attention's Ascend kernels, forward and backward. They compute in float32 and round once."""

import torch
import torch.nn.functional as F
from fla.modules import activations
from fla.modules.causal_conv1d import causal_conv1d
from fla.modules.fused_cross_entropy import cross_entropy_loss
from fla.modules.norm import fused_norm_gate, layernorm
from fla.modules.norm.l2norm import l2norm as normalise
from fla.modules.rotary import rotary_embedding
from fla.ops.simple_gla import fused_recurrent_simple_gla

from fuzzer import Choice, Derived, Int, Tensor, target

EPS, IGNORED = 1e-5, -100
FLOATS = Choice("float32", "bfloat16", "float16")
# The library compiles for each width, so these are a model's usual ones and some that fill no tile.
TOKENS = dict(T=FLOATS, B=Int(1, 3), L=Int(1, 80))
HIDDEN = dict(TOKENS, D=Choice(64, 100, 1024), x=Tensor("B L D", "T", low=-8, high=8))
GATE = Tensor("B L D", "T", low=-8, high=8)
WEIGHT = Tensor("D", "T", low=-2, high=2, layout="contiguous")


def by_rms(x, weight):
    x = x.float()
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPS) * weight.float()


@target(
    reference=lambda x: (x.float() * torch.rsqrt(x.float().square().sum(-1, keepdim=True) + EPS)).to(x.dtype),
    inputs=HIDDEN,
    gradients=("x",),
)
def l2norm(x):
    return normalise(x, EPS)


@target(
    reference=lambda x, weight: by_rms(x, weight).to(x.dtype),
    inputs=dict(HIDDEN, weight=WEIGHT),
    gradients=("x", "weight"),
)
def rms_norm(x, weight):
    return layernorm.rms_norm(x, weight, None, eps=EPS)


@target(
    reference=lambda x, weight, bias: F.layer_norm(x.float(), weight.shape, weight.float(), bias.float(), EPS).to(
        x.dtype
    ),
    inputs=dict(HIDDEN, weight=WEIGHT, bias=WEIGHT),
    gradients=("x", "weight", "bias"),
)
def layer_norm(x, weight, bias):
    return layernorm.layer_norm(x, weight, bias, eps=EPS)


@target(
    reference=lambda x, gate, weight: (by_rms(x, weight) * F.silu(gate.float())).to(x.dtype),
    inputs=dict(HIDDEN, gate=GATE, weight=WEIGHT),
    gradients=("x", "gate", "weight"),
)
def rms_norm_gated(x, gate, weight):
    return fused_norm_gate.rms_norm_gated(x, gate, weight, None, eps=EPS)


@target(
    reference=lambda x, y: (F.silu(x.float()) * y.float()).to(x.dtype),
    inputs=dict(HIDDEN, y=GATE),
    gradients=("x", "y"),
)
def swiglu(x, y):
    return activations.swiglu(x, y)


@target(reference=lambda x: F.logsigmoid(x.float()).to(x.dtype), inputs=HIDDEN, gradients=("x",))
def logsigmoid(x):
    return activations.logsigmoid(x)


@target(
    reference=lambda x, labels: F.cross_entropy(x.float(), labels, reduction="none"),
    inputs=dict(
        T=FLOATS,
        M=Int(1, 40),
        V=Choice(32, 1000, 5000),
        x=Tensor("M V", "T", low=-20, high=20),
        labels=Tensor("M", "int64", low=0, high="V-1", also=(IGNORED,)),
    ),
    gradients=("x",),
)
def cross_entropy(x, labels):
    return cross_entropy_loss(x, labels, ignore_index=IGNORED)[0]


def rotated(x, cos, sin, interleaved):
    wide, cos, sin = x.float(), cos.float()[:, None], sin.float()[:, None]
    first, second = (wide[..., ::2], wide[..., 1::2]) if interleaved else wide.chunk(2, -1)
    halves = (first * cos - second * sin, second * cos + first * sin)
    return (torch.stack(halves, -1).flatten(-2) if interleaved else torch.cat(halves, -1)).to(x.dtype)


@target(
    reference=rotated,
    inputs=dict(
        TOKENS,
        L=Int(1, 8),
        H=Choice(1, 3),
        R=Choice(16, 24),
        x=Tensor("B L H 2*R", "T", low=-8, high=8),
        angles=Tensor("L R", "float32", low=-4, high=4, layout="contiguous"),
        cos=Derived(lambda angles, x: angles.cos().to(x.dtype)),
        sin=Derived(lambda angles, x: angles.sin().to(x.dtype)),
        interleaved=Choice(False, True),
    ),
    gradients=("x",),
)
def rotary(x, cos, sin, interleaved):
    return rotary_embedding(x, cos, sin, interleaved)


def convolved(x, weight, bias, activation):
    padded = F.pad(x.float(), (0, 0, weight.shape[1] - 1, 0))
    y = (padded.unfold(1, weight.shape[1], 1) * weight.float()).sum(-1) + bias.float()
    return (F.silu(y) if activation else y).to(x.dtype)


@target(
    reference=convolved,
    inputs=dict(
        HIDDEN,
        W=Choice(4, 2),
        weight=Tensor("D W", "T", low=-1, high=1, layout="contiguous"),
        bias=WEIGHT,
        activation=Choice(None, "silu"),
    ),
    gradients=("x", "weight", "bias"),
)
def short_convolution(x, weight, bias, activation):
    return causal_conv1d(x, weight, bias, activation=activation)[0]


def by_recurrence(q, k, v, decay):
    state, outputs = 0, []
    for query, key, value, kept in zip(*(each.float().unbind(1) for each in (q, k, v, decay)), strict=True):
        state = state * kept.exp()[..., None, None] + key[..., None] * value[..., None, :]
        outputs.append((query[..., None] * state).sum(-2) * q.shape[-1] ** -0.5)
    return torch.stack(outputs, 1).to(q.dtype)


@target(
    reference=by_recurrence,
    inputs=dict(
        TOKENS,
        L=Int(1, 12),
        H=Choice(1, 2),
        K=Choice(16, 40),
        **dict.fromkeys("qkv", Tensor("B L H K", "T", low=-2, high=2)),
        decay=Tensor("B L H", "float32", low=-3, high=0),
    ),
    gradients=("q", "k", "v"),
)
def recurrent_attention(q, k, v, decay):
    return fused_recurrent_simple_gla(q, k, v, decay)[0]
