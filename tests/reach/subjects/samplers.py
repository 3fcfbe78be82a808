"""Random kernels. A target is right if its name ends in `_fixed`."""

import torch
import triton
import triton.language as tl
from torch.distributions import Bernoulli, Categorical, Normal, Uniform

from fuzzer import Choice, Derived, Float, Int, Tensor, target


@triton.jit
def _gumbel(logits, seeds, out, n, seed, BUG: tl.constexpr):
    row, tokens = tl.program_id(0), tl.arange(0, 32)
    values = tl.load(logits + row * n + tokens, mask=tokens < n, other=float("-inf")).to(tl.float32)
    if BUG == "rows":
        draw = tl.rand(seed, tokens)
    elif BUG == "seed":
        draw = tl.rand(1, row * n + tokens + seed % 1000003)
    elif BUG == "own seeds":
        draw = tl.rand(tl.load(seeds + row), tokens)
    else:
        draw = tl.rand(seed, row * n + tokens)
    if BUG == "support":
        values = tl.where(tokens < n, tl.maximum(values, -9.0), values)
    scores = values - tl.log(-tl.log(tl.maximum(draw, 1e-20)))
    tl.store(out + row, tl.min(tl.where(scores == tl.max(scores, axis=0), tokens, 32), axis=0))


def _sample(logits, bug, seed=0, seeds=None):
    out = torch.empty(len(logits), dtype=torch.int64, device=logits.device)
    _gumbel[(len(logits),)](logits, out if seeds is None else seeds, out, logits.shape[1], seed, bug)
    return out


SEED = Int(0, 2**31 - 1)
SIZES = dict(B=Int(1, 32), V=Int(1, 32), T=Choice("float32", "bfloat16"))
LOGITS = dict(**SIZES, logits=Tensor("B V", "T", low=-8, high=8, also=(float("-inf"),)))
CATEGORICAL = dict(reference=lambda logits: Categorical(logits=logits), inputs=dict(**LOGITS, seed=SEED))


@target(**CATEGORICAL)
def rows_share_noise(logits, seed):
    return _sample(logits, "rows", seed)


@target(**CATEGORICAL)
def seed_is_an_offset(logits, seed):
    return _sample(logits, "seed", seed)


@target(**CATEGORICAL)
def masked_token(logits, seed):
    return _sample(logits, "support", seed)


@target(**CATEGORICAL)
def gumbel_fixed(logits, seed):
    return _sample(logits, "", seed)[:, None]


@target(reference=CATEGORICAL["reference"], inputs=dict(**LOGITS, seed=Int(0, 299)))
def few_seeds_fixed(logits, seed):
    return _sample(logits, "", seed)


@target(reference=CATEGORICAL["reference"], inputs=dict(**LOGITS, seeds=Tensor("B", "int32", low=0, high=5000)))
def own_seeds_fixed(logits, seeds):
    return _sample(logits, "own seeds", seeds=seeds)


@target(
    reference=CATEGORICAL["reference"],
    inputs=dict(**LOGITS, seed=Int(0, 2**30), seeds=Derived(lambda seed, B: seed + torch.arange(B))),
)
def neighbouring_seeds_fixed(logits, seeds):
    return _sample(logits, "own seeds", seeds=seeds)


@target(reference=CATEGORICAL["reference"], inputs=dict(**LOGITS, seed=Choice(0, 42)))
def too_few_seeds(logits, seed):
    return _sample(logits, "", seed)


@target(
    reference=lambda logits, result: (Categorical(logits=logits), logits.gather(1, result[0][:, None])),
    inputs=dict(**LOGITS, seed=SEED),
)
def token_out_of_range(logits, seed):
    tokens = _sample(logits, "", seed)
    return tokens + logits.shape[1], logits.gather(1, tokens[:, None] % logits.shape[1])


@target(reference=CATEGORICAL["reference"], inputs=LOGITS)
def torchs_seed_fixed(logits):
    return _sample(logits, "", int(torch.randint(2**31, ())))


def _top_three(logits):
    kept = logits.softmax(1).topk(min(3, logits.shape[1]))
    return Categorical(torch.zeros_like(logits).scatter(1, kept.indices, kept.values))


@target(reference=_top_three, inputs=dict(**LOGITS, seed=SEED))
def other_ties_fixed(logits, seed):
    """It breaks a tie for the third place otherwise than the reference does."""
    dropped = logits.sort(stable=True).indices[:, :-3]
    return _sample(logits.scatter(1, dropped, -torch.inf), "", seed)


@triton.jit
def _noise(out, given, n, seed, scale, WHAT: tl.constexpr):
    offsets = tl.program_id(0) * 128 + tl.arange(0, 128)
    if WHAT == "normal":
        values = tl.randn(seed, offsets) * scale
    elif WHAT == "given":
        values = tl.load(given + offsets, mask=offsets < n)
    else:
        values = tl.rand(seed, offsets % 128 if WHAT == "tiles" else offsets)
    tl.store(out + offsets, values, mask=offsets < n)


def _draw(n, what, seed=0, scale=1.0, given=None, dtype=torch.float32):
    out = torch.empty(n, dtype=dtype, device="npu" if hasattr(torch, "npu") else "cuda")
    _noise[(triton.cdiv(n, 128),)](out, out if given is None else given, n, seed, scale, what)
    return out


COINS = dict(reference=lambda p: Bernoulli(p), inputs=dict(N=Int(1, 1000), p=Float(0, 1), seed=SEED))
NORMAL = dict(reference=lambda std: Normal(0.0, std), inputs=dict(N=Int(1, 1000), std=Float(0.1, 9), seed=SEED))


@target(**COINS)
def tiles_repeat(N, p, seed):
    return _draw(N, "tiles", seed) < p


@target(reference=lambda: Bernoulli(0.5), inputs=dict(N=Int(1000, 2000), seed=SEED))
def slight_bias(N, seed):
    """No one case's first draws show it."""
    return _draw(N, "", seed) < 0.505


@target(**COINS)
def coins_fixed(N, p, seed):
    return _draw(N, "", seed) < p


@target(reference=COINS["reference"], inputs=dict(N=Int(1, 1000), p=Float(0, 1), u=Derived(lambda N: torch.rand(N))))
def derived_noise_fixed(N, p, u):
    return _draw(N, "given", given=u) < p


@target(reference=COINS["reference"], inputs=dict(N=Int(1, 1000), p=Float(0.1, 0.9), u=Tensor("N", low=0, high=1)))
def given_noise_fixed(N, p, u):
    return _draw(N, "given", given=u) < p


@target(**NORMAL)
def wide_normal(N, std, seed):
    return _draw(N, "normal", seed, std * 1.1)


@target(**NORMAL)
def normal_fixed(N, std, seed):
    return _draw(N, "normal", seed, std, dtype=torch.float16)


@target(reference=lambda: (Uniform(0.0, 1.0), 3), inputs=dict(N=Int(1, 1000), seed=SEED))
def rounded_uniform_fixed(N, seed):
    return _draw(N, "", seed, dtype=torch.bfloat16), 3


STEPS = dict(
    reference=lambda: lambda p: Bernoulli(p), inputs=dict(N=Int(1, 300), seed=SEED), steps=dict(p=Float(0.2, 0.8))
)


@target(**STEPS)
def steps_share_noise(N, seed):
    return lambda p: _draw(N, "", seed) < p


@target(**STEPS)
def steps_fixed(N, seed):
    rows = iter(_draw(8 * N, "", seed).view(8, N))
    return lambda p: next(rows) < p


def _offsets(high):
    return STEPS | dict(steps=dict(p=Float(0.2, 0.8), offset=Int(0, high)))


@target(**_offsets(2**31 - 1))
def wide_offsets_fixed(N, seed):
    return lambda p, offset: _draw(N, "", hash((seed, offset)) % 2**31) < p


@target(**_offsets(2))
def narrow_offsets_fixed(N, seed):
    return lambda p, offset: _draw(N, "", hash((seed, offset)) % 2**31) < p


@target(reference=lambda: torch.zeros(1), inputs=dict(seed=Choice(5, 1)))
def unlucky_seed(seed):
    """The first number is below a quarter for seed 5 in the front end's output, and for seed 1 in Triton IR."""
    return (_draw(1, "", seed) < 0.25).float()
