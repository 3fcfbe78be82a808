"""Some of vllm-ascend's Triton ops. They serve inference, and have no backward pass."""

import torch
import torch.nn.functional as F
from without_vllm import import_op

from fuzzer import Choice, Derived, Int, Tensor, target

EPS = 1e-6
TOKENS = Int(1, 512)
FLOATS = Choice("float32", "bfloat16", "float16")

muls_add_triton = import_op("muls_add").muls_add_triton
l2norm_fwd = import_op("fla.l2norm").l2norm_fwd
triton_q_rms = import_op("rms_norm").triton_q_rms
fused_gdn_gating_patch = import_op("fused_gdn_gating").fused_gdn_gating_patch
swiglu_quant = import_op("activation.swiglu_quant").swiglu_quant
chunk_local_cumsum = import_op("fla.cumsum").chunk_local_cumsum
batch_memcpy_kernel = import_op("batch_memcpy").batch_memcpy_kernel


def activations(shape):
    return Tensor(shape, "T", low=-100, high=100)


@target(
    reference=lambda x, y: (x.float() * 2.5 + y.float()).to(x.dtype),
    inputs=dict(M=TOKENS, N=Int(1, 8192), T=FLOATS, x=activations("M N"), y=activations("M N")),
)
def muls_add(x, y):
    return muls_add_triton(x, y, 2.5)


@target(
    reference=lambda x: (x.float() * torch.rsqrt(x.float().square().sum(-1, keepdim=True) + EPS)).to(x.dtype),
    inputs=dict(M=Int(1, 8192), D=Int(1, 128), T=FLOATS, x=activations("M D")),
)
def l2norm(x):
    return l2norm_fwd(x, EPS)


@target(
    reference=lambda q: F.rms_norm(q.float(), q.shape[-1:], eps=EPS).to(q.dtype),
    inputs=dict(M=TOKENS, H=Int(1, 64), D=Choice(64, 128, 512), T=FLOATS, q=activations("M H D")),
)
def q_rms(q):
    return triton_q_rms(q, EPS)


@target(
    reference=lambda log_decay, a, b, bias: (
        -log_decay.exp() * F.softplus(a.float() + bias)[None],
        b.float().sigmoid().to(b.dtype)[None],
    ),
    inputs=dict(
        M=Int(1, 4096),
        H=Int(1, 64),
        T=FLOATS,
        log_decay=Tensor("H", low=-4, high=4),
        a=activations("M H"),
        b=activations("M H"),
        bias=Tensor("H", low=-4, high=4),
    ),
)
def gdn_gating(log_decay, a, b, bias):
    return fused_gdn_gating_patch(log_decay, a, b, bias)


def silu_and_multiply(x):
    gate, up = x.chunk(2, -1)
    return gate * gate.sigmoid() * up


@target(
    reference=silu_and_multiply,
    inputs=dict(
        E=Int(1, 16),
        N=Int(1, 2048),
        T=FLOATS,
        counts=Tensor("E", "int64", low=0, high=16),  # Tokens for each expert.
        M=Derived(lambda counts: int(counts.sum())),
        x=activations("M 2*N"),
        cumulative=Choice(False, True),
    ),
    assume=lambda M: M > 0,
)
def grouped_swiglu(x, counts, cumulative):
    groups, kind = (counts.cumsum(0), 0) if cumulative else (counts, 1)
    return swiglu_quant(x, groups, kind, need_quant=False)[0]


def cumsum_by_chunks(gates, reverse):
    sums = [each.flip(1).cumsum(1).flip(1) if reverse else each.cumsum(1) for each in gates.split(64, 1)]
    return torch.cat(sums, 1)


@target(
    reference=cumsum_by_chunks,
    inputs=dict(
        B=Int(1, 4),
        S=Int(1, 2048),
        H=Choice(8, 16, 32, 64),
        gates=Tensor("B S H", low=-20, high=0),
        reverse=Choice(False, True),
    ),
)
def chunk_cumsum(gates, reverse):
    return chunk_local_cumsum(gates, 64, reverse)


def copy_prefixes(source, destination, sizes):
    destination.copy_(torch.where(torch.arange(source.shape[1]) < sizes[:, None], source, destination))


@target(
    reference=copy_prefixes,
    inputs=dict(
        M=Int(1, 64),
        N=Int(1, 100_000),
        source=Tensor("M N", "int8"),
        destination=Tensor("M N", "int8"),
        sizes=Tensor("M", "int32", low=0, high="N"),
    ),
    writes=("destination",),
)
def batch_memcpy(source, destination, sizes):
    """The kernel gets its rows as a table of addresses."""
    tables = (torch.tensor([row.data_ptr() for row in x], device=x.device) for x in (source, destination))
    batch_memcpy_kernel[(len(sizes),)](*tables, sizes, BLOCK_SIZE=8192)
