"""Rotary position embedding, in place: turns the first `2 * half` features of every head, and leaves the rest."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, Int, Tensor, target

HEADS, HALF = 8, 64


@triton.jit(do_not_specialize=["tokens", "heads", "half", "token_stride", "head_stride"])
def _rope(
    x, positions, cos, sin, tokens, heads, half, token_stride, head_stride, HEADS: tl.constexpr, HALF: tl.constexpr
):
    features = tl.arange(0, HALF)[None, :]
    for token in range(tl.program_id(0).to(tl.int64), tokens, tl.num_programs(0)):
        angles = tl.load(positions + token) * half + features
        cosines = tl.load(cos + angles, mask=features < half)
        sines = tl.load(sin + angles, mask=features < half)
        for start in range(0, heads, HEADS):
            rows = start + tl.arange(0, HEADS).to(tl.int64)[:, None]
            inside = (rows < heads) & (features < half)
            places = x + token * token_stride + rows * head_stride + features
            first = tl.load(places, mask=inside).to(tl.float32)
            second = tl.load(places + half, mask=inside).to(tl.float32)
            tl.store(places, first * cosines - second * sines, mask=inside)
            tl.store(places + half, second * cosines + first * sines, mask=inside)


def _reference(x, positions, cos, sin):
    half = cos.shape[1]
    first, second = x[..., :half], x[..., half : 2 * half]
    cos, sin = cos[positions, None], sin[positions, None]
    x[..., : 2 * half] = torch.cat((first * cos - second * sin, second * cos + first * sin), dim=-1)


@target(
    reference=_reference,
    inputs=dict(
        TOKENS=Int(1, 64),
        H=Int(1, 20),
        R=Int(1, HALF),
        D=Int("2*R", 2 * HALF + 32),
        LONGEST=Int(1, 128),
        T=Choice("float32", "float16", "bfloat16"),
        CORES=Int(1, 48),
        x=Tensor("TOKENS H D", "T", layout="rows"),
        positions=Tensor("TOKENS", "int64", low=0, high="LONGEST-1"),
        angles=Tensor("LONGEST R", low=-4, high=4),
        cos=Derived(lambda angles: angles.cos()),
        sin=Derived(lambda angles: angles.sin()),
    ),
    writes=("x",),
)
def rope(x, positions, cos, sin, CORES):
    if cos.shape[1] > HALF:
        raise ValueError(f"{cos.shape[1]} angles are more than the {HALF} that a tile holds")
    _rope[(CORES,)](x, positions, cos, sin, *x.shape[:2], cos.shape[1], *x.stride()[:2], HEADS=HEADS, HALF=HALF)
