"""Asks the oracle about kernels modelled in torch, on values chosen to be hard."""

import math

import numpy as np
import torch

from fuzzer.oracle.judge import judge
from fuzzer.oracle.verdict import Question

# As in a worker. More threads only spin, when other tests have the cores.
torch.set_num_threads(1)

FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def question(reference, got, *inputs, tolerance="auto"):
    def fresh():
        return {str(place): x.clone() if isinstance(x, torch.Tensor) else x for place, x in enumerate(inputs)}

    return Question(fresh, lambda named: {"result": reference(*named.values())}, {"result": got}, tolerance)


def ask(reference, got, *inputs, tolerance="auto"):
    return judge(question(reference, got, *inputs, tolerance=tolerance))


def outcome(reference, got, *inputs, tolerance="auto"):
    kinds = {str(fault.kind) for fault in ask(reference, got, *inputs, tolerance=tolerance).faults}
    return "mismatch" if "mismatch" in kinds else "imprecise" if kinds else "pass"


def chain_sum(x, dim=-1):
    """One accumulator of the tensor's own type, which is the least accurate sound order."""
    terms = x.movedim(dim, -1)
    if x.dtype is torch.float32:
        with np.errstate(all="ignore"):
            return torch.from_numpy(np.cumsum(terms.numpy(), -1, dtype=np.float32))[..., -1]
    total = torch.zeros_like(terms[..., 0])
    for term in terms.unbind(-1):
        total = total + term
    return total


def lane_sum(x, lanes=64):
    padded = torch.nn.functional.pad(x, (0, -x.shape[-1] % lanes))
    return chain_sum(chain_sum(padded.unflatten(-1, (-1, lanes)), -2))


class Values:
    """Draws tensors in the patterns where rounding behaves worst."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dtype = FLOATS[seed % 3]

    def size(self, most):
        return int(most ** self.rng.random() + 0.5)

    def indices(self, limit, *shape):
        return torch.from_numpy(self.rng.integers(limit, size=shape))

    def __call__(self, *shape, limit=None, masked=False):
        rng, info = self.rng, torch.finfo(self.dtype)
        top = limit or info.max
        noise, row = rng.standard_normal(shape), rng.standard_normal((*shape[:-1], 1))
        scale = min(top, 10 ** rng.uniform(-3, 5)) / 4
        patterns = [
            noise,
            noise * scale,
            np.abs(noise) * scale,
            row * scale + 0 * noise,
            row * scale * (1 + noise * 10 ** rng.uniform(-7, -1)),
            np.round(noise * 2),
            np.round(noise * 40) / 2,
            noise * (rng.random(shape) < 0.1),
            rng.uniform(-1, 1, shape) * top,
            np.sign(noise) * np.exp(rng.uniform(math.log(info.tiny) - 5, math.log(top), shape)),
            np.where(rng.random(shape) < 0.1, rng.choice([top, -top, 0.0, -0.0, info.tiny / 4], shape), noise),
        ]
        values = np.clip(patterns[rng.integers(len(patterns))], -top, top)
        if limit is None and rng.random() < 0.2:
            values = np.where(rng.random(shape) < 0.01, rng.choice([np.nan, np.inf, -np.inf], shape), values)
        if masked and rng.random() < 0.4:
            values[..., : rng.integers(shape[-1] + 1)] = -np.inf
        return torch.from_numpy(values).to(self.dtype)
