"""References, each with a correct backward pass as kernels write it: other algebra, and other slopes at the kinks."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F

from fuzzer import Choice, Int, Tensor

SIZES = dict(M=Int(1, 8), N=Int(1, 300), T=Choice("float32", "float16", "bfloat16"))
ANY = Tensor("M N", "T")
MODERATE = Tensor("M N", "T", low=-30, high=30)
WIDE = Tensor("M N", "T", low=-60000, high=60000)
MASKED = Tensor("M N", "T", low=-1000, high=1000, also=(-math.inf,))
ROW = Tensor("N", "T", low=-30, high=30)
LABELS = Tensor("M", "int64", low=0, high="N-1", also=(-100,))
EPS = 1e-5


class Entry(NamedTuple):
    reference: object  # Of `x`, and of `w` if there are two specs.
    backward: object  # Of the upstream gradient, the result and the inputs.
    specs: tuple = (MODERATE,)
    judged: float = 0.9  # The least share, in the median case.


def rows(x):
    return x.sum(-1, keepdim=True)


def normalised(x):
    centred = x - x.mean(-1, keepdim=True)
    scale = (centred.square().mean(-1, keepdim=True) + EPS).rsqrt()
    return centred * scale, scale


def layer_norm_backward(g, y, x, w):
    (normal, scale), through = normalised(x), g * w
    return (through - (normal * rows(normal * through) + rows(through)) / x.shape[-1]) * scale, (g * normal).sum(0)


def rms_norm(x, w):
    return w * (x.float() * (x.float().square().mean(-1, keepdim=True) + EPS).rsqrt()).to(x.dtype)


def rms_norm_backward(g, y, x, w):
    scale = (x.square().mean(-1, keepdim=True) + EPS).rsqrt()
    return scale * (g * w - scale * scale * rows(g * w * x) / x.shape[-1] * x), (g * x * scale).sum(0)


def cross_entropy_backward(g, y, x, w):
    kept = (w != -100)[:, None]
    slopes = x.softmax(-1) - F.one_hot(w.clamp(min=0), x.shape[-1])
    return torch.where(kept, slopes * (g[:, None] if g.ndim else g / kept.sum()), 0)


def gelu_backward(g, y, x):
    tanh = 2 * torch.sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)) - 1
    return g * (0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * math.sqrt(2 / math.pi) * (1 + 0.134145 * x * x))


def swiglu_backward(g, y, x, w):
    gate = x.sigmoid()
    return g * (x * gate * (1 - gate) + gate) * w, g * x * gate


def to_the_last_greatest(g, x):
    last = x.shape[-1] - 1 - x.flip(-1).argmax(-1)
    return torch.where(F.one_hot(last, x.shape[-1]).bool(), g[:, None], 0)


def attention_backward(g, y, x, w):
    scale = x.shape[-1] ** -0.5
    weights = (x @ w.T * scale).softmax(-1)
    of_logits = weights * (g @ w.T - rows(g * y)) * scale
    return of_logits @ w, of_logits.T @ x + weights.T @ g


def normalize_backward(g, y, x):
    norm = x.norm(dim=-1, keepdim=True)
    return torch.where(norm < 1e-3, g / 1e-3, (g - x / norm * rows(g * x / norm)) / norm)


def gathered(g, y, x, w):
    return torch.zeros_like(x).index_add_(0, w.flip(0), g.flip(0))


def pooled(g, y, x):
    pairs = x[:, : x.shape[1] // 2 * 2].reshape(-1, 2)
    return F.pad(to_the_last_greatest(g.reshape(-1), pairs).reshape(len(x), -1), (0, x.shape[1] % 2))


INDICES = Tensor("N", "int64", low=0, high="M-1")
SMALL = Tensor("M N", "T", low=-3, high=3)

SMOOTH = {
    "product": Entry(lambda x, w: x * w, lambda g, y, x, w: (g * w, (g * x).sum(0)), (ANY, Tensor("N", "T")), 0.7),
    "sigmoid": Entry(lambda x: x.sigmoid(), lambda g, y, x: g * y * (1 - y), (ANY,), 0.8),
    "tanh": Entry(lambda x: x.tanh(), lambda g, y, x: g / x.cosh() ** 2, (ANY,), 0.8),
    "softplus": Entry(lambda x: F.softplus(x), lambda g, y, x: g * x.sigmoid(), (WIDE,)),
    "logsigmoid": Entry(lambda x: F.logsigmoid(x), lambda g, y, x: g * (-x).sigmoid(), (WIDE,)),
    "gelu": Entry(lambda x: F.gelu(x, approximate="tanh"), gelu_backward),
    "swiglu": Entry(lambda x, w: F.silu(x) * w, swiglu_backward, (WIDE, MODERATE)),
    "softmax": Entry(lambda x: x.softmax(-1), lambda g, y, x: y * (g - rows(g * y)), (MASKED,), 0.8),
    "log-softmax": Entry(lambda x: x.log_softmax(-1), lambda g, y, x: g - x.softmax(-1) * rows(g), (MASKED,), 0.8),
    "logsumexp": Entry(lambda x: x.logsumexp(-1), lambda g, y, x: x.softmax(-1) * g[:, None], (MODERATE,)),
    "cross-entropy": Entry(lambda x, w: F.cross_entropy(x, w), cross_entropy_backward, (MASKED, LABELS), 0.7),
    "row-losses": Entry(
        lambda x, w: F.cross_entropy(x.float(), w, reduction="none"), cross_entropy_backward, (MASKED, LABELS), 0.7
    ),
    "layer-norm": Entry(lambda x, w: F.layer_norm(x, w.shape, w), layer_norm_backward, (WIDE, ROW), 0.7),
    "rms-norm": Entry(rms_norm, rms_norm_backward, (WIDE, ROW)),
    "torch-rms-norm": Entry(lambda x, w: F.rms_norm(x, w.shape, w, EPS), rms_norm_backward, (WIDE, ROW)),
    "variance": Entry(
        lambda x: x.var(-1, correction=0), lambda g, y, x: (x - x.mean(-1, True)) * g[:, None] * (2 / x.shape[1])
    ),
    "matmul": Entry(lambda x, w: x @ w.T, lambda g, y, x, w: (g @ w, g.T @ x), (MODERATE, MODERATE)),
    "attention": Entry(
        lambda x, w: F.scaled_dot_product_attention(x[None, None], w[None, None], w[None, None])[0, 0],
        attention_backward,
        (SMALL, SMALL),
        0.7,
    ),
    "embedding": Entry(lambda x, w: F.embedding(w, x), gathered, (MODERATE, INDICES), 0.8),
    "index": Entry(lambda x, w: x[w], gathered, (MODERATE, INDICES), 0.8),
    "cumsum": Entry(lambda x: x.cumsum(-1), lambda g, y, x: g.flip(-1).double().cumsum(-1).flip(-1)),
    "mse": Entry(
        lambda x, w: F.mse_loss(x, w),
        lambda g, y, x, w: tuple(sign * (x - w) * (2 * g / x.numel()) for sign in (1, -1)),
        (MODERATE, MODERATE),
    ),
}

KINKED = {
    "relu": Entry(lambda x: x.relu(), lambda g, y, x: torch.where(x >= 0, g, 0), (ANY,), 0.6),
    "shifted-relu": Entry(lambda x, w: (x - w).relu(), lambda g, y, x, w: (g * (x >= w), -g * (x >= w)), (SMALL,) * 2),
    "where": Entry(lambda x: torch.where(x > 0, x, x / 8), lambda g, y, x: torch.where(x < 0, g / 8, g)),
    "leaky-relu": Entry(lambda x: F.leaky_relu(x, 0.125), lambda g, y, x: torch.where(x < 0, g / 8, g)),
    "abs": Entry(lambda x: x.abs(), lambda g, y, x: torch.where(x < 0, -g, g), (ANY,)),
    "clamp": Entry(lambda x: x.clamp(-1, 2), lambda g, y, x: g * ((x > -1) & (x < 2))),
    "hardtanh": Entry(lambda x: F.hardtanh(x), lambda g, y, x: g * (x.abs() <= 1)),
    "hardsigmoid": Entry(lambda x: F.hardsigmoid(x), lambda g, y, x: g * (x.abs() <= 3) / 6, (SMALL,)),
    "maximum": Entry(
        lambda x, w: torch.maximum(2 * x, 2 * w), lambda g, y, x, w: (2 * g * (x >= w), 2 * g * (x < w)), (SMALL,) * 2
    ),
    "amax": Entry(lambda x: (2 * x).amax(-1), lambda g, y, x: 2 * to_the_last_greatest(g, x)),
    "masked-amax": Entry(lambda x: x.amax(-1), lambda g, y, x: to_the_last_greatest(g, x), (MASKED,), 0.7),
    "max": Entry(lambda x: x.max(-1).values, lambda g, y, x: to_the_last_greatest(g, x)),
    "topk": Entry(lambda x: x.topk(1).values[:, 0], lambda g, y, x: to_the_last_greatest(g, x)),
    "pool": Entry(lambda x: F.max_pool1d(x, 2), pooled, (Tensor("M N+1", "T", low=-3, high=3),)),
    "sqrt": Entry(lambda x: x.sqrt(), lambda g, y, x: torch.where(x > 0, g / (2 * y), 0), (MODERATE,), 0.4),
    "norm": Entry(lambda x: x.norm(dim=-1), lambda g, y, x: g[:, None] * x / y[:, None]),
    "normalize": Entry(lambda x: F.normalize(x.float(), dim=-1, eps=1e-3), normalize_backward),
    "l1": Entry(
        lambda x, w: F.l1_loss(x, w, reduction="sum"),
        lambda g, y, x, w: (torch.where(x > w, g, -g), torch.where(x > w, -g, g)),
        (SMALL, SMALL),
    ),
}
