"""References, each with a way to draw inputs and with correct kernels that round differently."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from oracle_support import chain_sum, lane_sum

LOG2E = math.log2(math.e)


class Entry(NamedTuple):
    reference: object
    draw: object
    kernels: tuple = ()  # Besides the reference itself, run in float32.
    judged: float = 0.95  # The least share, over these hostile values.


def in_dtype(function, wide):
    """Computes in `wide`, and rounds float results once."""

    def run(*inputs):
        result = function(*(x.to(wide) if torch.is_tensor(x) and x.is_floating_point() else x for x in inputs))
        parts = result if isinstance(result, tuple) else (result,)
        narrow = tuple(part.to(inputs[0].dtype) if part.is_floating_point() else part for part in parts)
        return narrow if isinstance(result, tuple) else narrow[0]

    return run


def gradients(function):
    """The last input is the upstream gradient."""

    def run(*inputs):
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs[:-1]]
        return torch.autograd.grad(function(*leaves), [x for x in leaves if x.requires_grad], inputs[-1])

    return run


def vectors(count, limit=None):
    def draw(values):
        size = values.size(2000)
        return [values(size, limit=limit) for _ in range(count)]

    return draw


def rows(limit=6e4, count=1, weights=0, masked=False, longest=3000):
    def draw(values):
        m, n = values.size(6), values.size(longest)
        tensors = [values(m, n, limit=limit, masked=masked), *(values(n, limit=100) for _ in range(weights))]
        return tensors + [values(m, n, limit=10) for _ in range(count - 1)]

    return draw


def labelled(values):
    m, n = values.size(8), values.size(1000)
    return values(m, n, limit=20), values.indices(n, m)


def factors(values):
    m, k, n = values.size(12), values.size(512), values.size(12)
    return values(m, k, limit=10), values(k, n, limit=10)


def heads(count):
    def draw(values):
        shape = (1, 2, values.size(48), 16)
        return [values(*shape, limit=3) for _ in range(count)]

    return draw


def updates(values):
    m, r, n = values.size(8), values.size(100), values.size(20)
    return values(m, n, limit=100), values.indices(m, r), values(r, n, limit=100)


def fast_exp(x):
    return torch.exp2(x * LOG2E)


def online_softmax(x):
    top, total = torch.full_like(x[:, :1], -math.inf), torch.zeros_like(x[:, :1])
    for tile in x.split(128, 1):
        new_top = top.maximum(tile.amax(1, keepdim=True))
        shift = new_top.nan_to_num(neginf=0.0)
        total, top = total * fast_exp(top - shift) + fast_exp(tile - shift).sum(1, keepdim=True), new_top
    return fast_exp(x - top) * (1 / total)


def stepwise_softmax(x):
    powers = (x - x.amax(1, keepdim=True)).exp()
    return powers / powers.sum(1, keepdim=True)


def layer_norm(x, weight, bias):
    return F.layer_norm(x, x.shape[1:], weight, bias)


def stepwise_layer_norm(x, weight, bias):
    centred = x - x.mean(1, keepdim=True)
    return centred * (centred.square().mean(1, keepdim=True) + 1e-5).rsqrt() * weight + bias


def rms_norm(x, weight):
    return weight * (x.float() * (x.float().pow(2).mean(1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def flash_attention(q, k, v):
    logits = q.float() @ k.float().mT * (LOG2E / 4)
    logits = logits.masked_fill(torch.ones(logits.shape[-2:]).triu(1) > 0, -math.inf)
    powers = torch.exp2(logits - logits.amax(-1, keepdim=True))
    return (powers.to(v.dtype).float() @ v.float() / powers.sum(-1, keepdim=True)).to(v.dtype)


def quantise(x):
    scale = x.float().abs().amax(1, keepdim=True).clamp(min=1e-10) / 127
    return (x.float() / scale).round().clamp(-127, 127).to(torch.int8), scale


def quantise_by_reciprocal(x):
    scale = x.float().abs().amax(1, keepdim=True).clamp(min=1e-10) / 127
    return (x.float() * (1 / scale)).round().to(torch.int8), scale


def rotary(x, y, angle):
    turned = torch.complex(x.float(), y.float()) * torch.polar(torch.ones_like(angle).float(), angle.float())
    return turned.real.to(x.dtype), turned.imag.to(x.dtype)


def recurrence(x, gate):
    out, state = torch.empty_like(x), torch.zeros(x.shape[0])
    for step in range(x.shape[1]):
        state.mul_(gate[:, step].float().sigmoid()).add_(x[:, step])
        out[:, step] = state
    return out


def route(x):
    weights, experts = x.float().softmax(1).sort(dim=1, descending=True, stable=True)
    return (weights[:, :2] / weights[:, :2].sum(1, keepdim=True)).to(x.dtype), experts[:, :2]


def single(function):
    return in_dtype(function, torch.float32)


GALLERY = {
    "add": Entry(torch.add, vectors(2), judged=1),
    "divide": Entry(torch.div, vectors(2)),
    "multiply-add": Entry(
        lambda x, y, z: x * y + z, vectors(3), (in_dtype(lambda x, y, z: x * y + z, torch.float64),), 0.8
    ),
    "lerp": Entry(torch.lerp, vectors(3, 100), (single(lambda a, b, w: a + w * (b - a)),)),
    "remainder": Entry(lambda x, y: (x * 3).fmod(y.abs() + 1), vectors(2, 100), judged=0.6),
    "floor-divide": Entry(lambda x, y: x.float() // (y.float().abs() + 1), vectors(2, 100), judged=0.8),
    "leaky-relu": Entry(lambda x, y: F.leaky_relu(x * y + 0.1), vectors(2, 100)),
    "swiglu": Entry(lambda g, u: F.silu(g) * u, vectors(2, 100), (single(lambda g, u: g / (1 + fast_exp(-g)) * u),)),
    "gelu-backward": Entry(gradients(F.gelu), vectors(2, 100)),
    "sum": Entry(lambda x: x.sum(1), rows(longest=20000), (single(chain_sum), single(lane_sum))),
    "sum-of-anything": Entry(lambda x: x.sum(1), rows(None), (single(chain_sum), single(lane_sum)), 0.75),
    "mean": Entry(lambda x: x.mean(1), rows(), (single(lambda x: chain_sum(x / x.shape[1])),)),
    "product": Entry(lambda x: (1 + x / 64).prod(1), rows(10, longest=200), judged=0.8),
    "cumsum": Entry(lambda x: x.cumsum(1), rows(100), (single(lambda x: torch.from_numpy(x.numpy().cumsum(1))),)),
    "variance": Entry(lambda x: torch.std_mean(x, 1, correction=0), rows(), judged=0.85),
    "norm": Entry(lambda x: F.normalize(x.float(), dim=1).to(x.dtype), rows()),
    "matmul": Entry(torch.mm, factors, (single(lambda a, b: chain_sum(a[:, :, None] * b, 1)),)),
    "linear-argmax": Entry(lambda a, b: (a.float() @ b.float()).argmax(1), factors, judged=0.6),
    "convolution": Entry(lambda x, w: F.conv1d(x[:, None], w[None, None, :4], w[:1]), rows(10, weights=1)),
    "index-add": Entry(
        lambda out, index, source: out.index_add_(0, index, source),
        updates,
        (lambda out, index, source: out.index_add(0, index.flip(0), source.flip(0)),),
        0.8,
    ),
    "softmax": Entry(lambda x: x.softmax(1), rows(masked=True), (single(online_softmax), single(stepwise_softmax))),
    "stepwise-softmax": Entry(single(stepwise_softmax), rows(masked=True), (single(online_softmax),)),
    "scaled-softmax": Entry(single(lambda x: (x * 0.3).softmax(1)), rows(masked=True)),
    "softmax-backward": Entry(gradients(lambda x: x.softmax(1)), rows(count=2)),
    "logsumexp": Entry(lambda x: x.logsumexp(1), rows(masked=True), judged=0.9),
    "cross-entropy": Entry(F.cross_entropy, labelled),
    "cross-entropy-backward": Entry(
        gradients(F.cross_entropy), lambda v: (*labelled(v), torch.ones((), dtype=v.dtype))
    ),
    "layer-norm": Entry(layer_norm, rows(weights=2), (single(stepwise_layer_norm),), 0.85),
    "stepwise-layer-norm": Entry(single(stepwise_layer_norm), rows(weights=2), (single(layer_norm),), 0.75),
    "layer-norm-backward": Entry(
        gradients(layer_norm), rows(weights=2, count=2), (single(gradients(stepwise_layer_norm)),), 0.8
    ),
    "group-norm": Entry(lambda x: F.group_norm(x[None].repeat(1, 2, 1), 1), rows(100), judged=0.8),
    "rms-norm": Entry(rms_norm, rows(weights=1)),
    "rms-norm-backward": Entry(gradients(rms_norm), rows(weights=1, count=2)),
    "attention": Entry(attention, heads(3), (flash_attention,)),
    "attention-backward": Entry(gradients(attention), heads(4), judged=0.7),
    "quantise": Entry(quantise, rows(), (quantise_by_reciprocal,)),
    "rotary": Entry(rotary, vectors(3, 100)),
    "recurrence": Entry(recurrence, rows(100, count=2, longest=12)),
    "route": Entry(route, rows(20, longest=16), judged=0.7),
    "no-rule": Entry(single(lambda x: x.logcumsumexp(1)), rows(20, longest=100)),
}

UNARY = """exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan asin acos atan sinh cosh tanh asinh
acosh atanh erf erfc erfinv lgamma sigmoid ceil floor round trunc frac sign relu"""
for name in UNARY.split():
    GALLERY[name] = Entry(getattr(torch, name), vectors(1))
for name in ("softplus", "logsigmoid", "gelu", "elu", "mish", "hardswish", "hardtanh"):
    GALLERY[name] = Entry(getattr(F, name), vectors(1, 6e4))
for name in ("atan2", "hypot", "pow", "copysign", "maximum", "logaddexp"):
    GALLERY[name] = Entry(getattr(torch, name), vectors(2))
