"""Sound kernels that keep their intermediates in half precision, against references that work in float32."""

import math

import torch
import torch.nn.functional as F
from oracle_gallery import Entry, heads, labelled, rows, single, stepwise_softmax, vectors


def mean(x):
    return x.mean(-1, keepdim=True)


def layer_norm(x, weight, bias):
    centred = x - mean(x)
    return centred * (mean(centred * centred) + 1e-5).sqrt().reciprocal() * weight + bias


def layer_norm_with_half_statistics(x, weight, bias):
    variance, centre = torch.var_mean(x.float(), -1, correction=0, keepdim=True)
    return ((x.float() - centre.to(x.dtype)) * (variance + 1e-5).rsqrt().to(x.dtype) * weight + bias).to(x.dtype)


def rms_norm(x, weight):
    return x * (mean(x * x) + 1e-6).rsqrt() * weight


def rms_norm_by_division(x, weight):
    return x / ((x * x).sum(-1, keepdim=True) / x.shape[-1] + 1e-6).sqrt() * weight


def gelu(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def rotary(x, y, angle):
    return x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()


def attention(q, k, v):
    return (q @ k.mT * 0.3).softmax(-1) @ v


def loss(x, labels):
    return x.logsumexp(1) - x.gather(1, labels[:, None])[:, 0]


def itself(function, draw):
    return Entry(single(function), draw, (function,))


def half_constant(x, number):
    return torch.tensor(number, dtype=x.dtype)


NORMED = rows(100, weights=2, longest=200)

CARELESS = {
    "multiply-add": itself(lambda x, y, z: x * y + z, vectors(3, 100)),
    "add-and-subtract": itself(lambda x, y: x + y - x, vectors(2, 100)),
    "constants": Entry(
        single(lambda x, y: x * 0.1 * y + y / 3),
        vectors(2, 100),
        (lambda x, y: x * half_constant(x, 0.1) * y + y * half_constant(x, 1 / 3),),
    ),
    "lerp": Entry(single(torch.lerp), vectors(3, 2), (lambda a, b, w: a + w * (b - a),)),
    "gate": itself(lambda h, n, z: h + z.sigmoid() * (n - h), vectors(3, 20)),
    "swiglu": Entry(
        single(lambda g, u: F.silu(g) * u),
        vectors(2, 30),
        (lambda g, u: F.silu(g) * u, lambda g, u: g * g.sigmoid() * u),
    ),
    "rotary": itself(rotary, vectors(3, 100)),
    "decay": itself(lambda x, rate, step: x * (-rate.abs() * step.abs()).exp(), vectors(3, 3)),
    "layer-norm": Entry(
        lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
        NORMED,
        (layer_norm, layer_norm_with_half_statistics),
    ),
    "stepwise-layer-norm": Entry(single(layer_norm), NORMED, (layer_norm, layer_norm_with_half_statistics)),
    "rms-norm": Entry(single(rms_norm), rows(100, weights=1, longest=200), (rms_norm, rms_norm_by_division)),
    "mean": Entry(lambda x: x.mean(1), rows(100, longest=200), (lambda x: x.sum(1) / x.shape[1],)),
    "variance": Entry(
        lambda x: x.var(1, correction=0), rows(100, longest=200), (lambda x: (x - mean(x)).square().mean(1),)
    ),
    "softmax": Entry(lambda x: x.softmax(1), rows(30, longest=200), (stepwise_softmax,)),
    "scaled-softmax": Entry(
        single(lambda x: (x * 0.3).softmax(1)),
        rows(30, longest=200),
        (lambda x: stepwise_softmax(x * half_constant(x, 0.3)),),
    ),
    "loss": itself(loss, labelled),
    "attention": itself(attention, heads(3)),
}
