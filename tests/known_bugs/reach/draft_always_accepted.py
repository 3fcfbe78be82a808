"""Speculative decoding accepts a draft token when a uniform draw is below the ratio of the two models' probabilities.
In this port the draw is a constant 0, so every draft that the target model allows is accepted. Each single answer is a
possible one; only their frequency is wrong.

By hand: 4,096 drafts with probability 0.8 under the draft model and 0.2 under the target. All are accepted, and about a
quarter should be.

Source: https://github.com/vllm-project/vllm-ascend/pull/13766
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

KIND = "mismatch"
SHOWS_ON = ("emulator", "cuda")

INPUTS = dict(
    N=Int(1, 4096),
    seed=Int(0, 2**31 - 1),
    target_chance=Tensor("N", "float32", low=0, high=1),
    draft_chance=Tensor("N", "float32", low=1e-3, high=1),
)


def reference(target_chance, draft_chance):
    return torch.distributions.Bernoulli((target_chance / draft_chance).clamp(max=1))


@triton.jit
def _accept(target_chance, draft_chance, out, n, seed, BLOCK: tl.constexpr, BUG: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    wanted = tl.load(target_chance + offsets, mask=offsets < n, other=0.0)
    offered = tl.load(draft_chance + offsets, mask=offsets < n, other=1.0)
    if BUG:
        draw = tl.zeros((BLOCK,), tl.float32)
    else:
        draw = tl.rand(seed, offsets)
    tl.store(out + offsets, (draw * offered < wanted).to(tl.int32), mask=offsets < n)


def _launch(target_chance, draft_chance, seed, bug):
    n = len(target_chance)
    out = torch.empty(n, dtype=torch.int32, device=target_chance.device)
    _accept[(triton.cdiv(n, 256),)](target_chance, draft_chance, out, n, seed, BLOCK=256, BUG=bug)
    return out


@target(reference=reference, inputs=INPUTS)
def buggy(target_chance, draft_chance, seed):
    return _launch(target_chance, draft_chance, seed, bug=True)


@target(reference=reference, inputs=INPUTS)
def fixed(target_chance, draft_chance, seed):
    return _launch(target_chance, draft_chance, seed, bug=False)
