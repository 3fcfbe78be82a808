"""In KernelBench's form. A `# fix:` comment says how to put a line right."""

import torch
import triton
import triton.language as tl
from torch import nn


class Model(nn.Module):
    def __init__(self, features, groups):
        super().__init__()
        self.norm = nn.LayerNorm(features)
        self.groups = groups

    def forward(self, x):
        return self.norm(x).view(len(x), self.groups, -1)


@triton.jit
def _affine(x, weight, bias, out, n, BLOCK: tl.constexpr):
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * n + columns, columns < n
    scale = tl.load(weight + tl.arange(0, BLOCK), mask=inside)  # fix: tl.arange(0, BLOCK) => columns
    tl.store(out + at, tl.load(x + at, mask=inside) * scale + tl.load(bias + columns, mask=inside), mask=inside)


class ModelNew(nn.Module):
    def __init__(self, features, groups):
        super().__init__()
        self.gamma, self.beta = nn.Parameter(torch.ones(features)), nn.Parameter(torch.zeros(features))
        self.groups = groups

    def forward(self, x):
        rows, n = x.shape
        out = nn.functional.layer_norm(x, [n])
        _affine[rows, triton.cdiv(n, 128)](out, self.gamma, self.beta, out, n, BLOCK=128)
        return out.view(rows, self.groups, -1)


batch_size = 64 * 1024
features = 16384
groups = 2


def get_inputs():
    return [torch.rand(batch_size, features)]


def get_init_inputs():
    return [features, groups]
