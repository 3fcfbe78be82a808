"""Six ordinary kernels, each with its inputs and torch's own op. Import it once the wanted Triton is on the path."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import triton
import triton.language as tl


class Workload(NamedTuple):
    shape: str
    launch: Callable[[], object]
    out: torch.Tensor
    reference: Callable[[], torch.Tensor]


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    tl.store(out + offsets, tl.load(x + offsets, mask=inside) + tl.load(y + offsets, mask=inside), mask=inside)


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * n + columns
    values = tl.load(x + offsets, mask=columns < n, other=float("-inf"))
    weights = tl.exp(values - tl.max(values, 0))
    tl.store(out + offsets, weights / tl.sum(weights, 0), mask=columns < n)


@triton.jit
def layer_norm(x, gain, shift, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < n
    offsets = tl.program_id(0) * n + columns
    values = tl.load(x + offsets, mask=inside, other=0.0)
    centred = tl.where(inside, values - tl.sum(values, 0) / n, 0.0)
    scaled = centred * (1 / tl.sqrt(tl.sum(centred * centred, 0) / n + 1e-5))
    result = scaled * tl.load(gain + columns, mask=inside) + tl.load(shift + columns, mask=inside)
    tl.store(out + offsets, result, mask=inside)


@triton.jit
def scan(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * n + columns
    tl.store(out + offsets, tl.cumsum(tl.load(x + offsets, mask=columns < n, other=0.0), 0), mask=columns < n)


@triton.jit
def matmul(a, b, out, n, BLOCK: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, n, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * n + inner[None, :], mask=(rows < n) & (inner[None, :] < n), other=0.0)
        right = tl.load(b + inner[:, None] * n + columns, mask=(inner[:, None] < n) & (columns < n), other=0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(out + rows * n + columns, total, mask=(rows < n) & (columns < n))


@triton.jit
def attention(q, k, v, out, length, scale, BLOCK: tl.constexpr, HEAD: tl.constexpr):
    head = tl.program_id(1) * length * HEAD
    tile = tl.arange(0, BLOCK)[:, None] * HEAD + tl.arange(0, HEAD)[None, :]
    own = head + tl.program_id(0) * BLOCK * HEAD + tile
    queries = tl.load(q + own)
    top = tl.full((BLOCK,), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    mixed = tl.zeros((BLOCK, HEAD), tl.float32)
    for start in range(0, length, BLOCK):
        other = head + start * HEAD + tile
        scores = tl.dot(queries, tl.trans(tl.load(k + other)), input_precision="ieee") * scale
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights = tl.exp(scores - new_top[:, None])
        decay = tl.exp(top - new_top)
        total = total * decay + tl.sum(weights, 1)
        mixed = tl.dot(weights, tl.load(v + other), mixed * decay[:, None], input_precision="ieee")
        top = new_top
    tl.store(out + own, mixed / total[:, None])


def workloads(device: str) -> dict[str, Workload]:
    torch.manual_seed(0)
    functional = torch.nn.functional
    x, y, rows = (torch.randn(256, 1000, device=device) for _ in range(3))
    gain, shift = torch.randn(2, 1000, device=device).unbind()
    a, b, product = (torch.randn(256, 256, device=device) for _ in range(3))
    q, k, v, mixed = (torch.randn(1, 2, 256, 64, device=device) for _ in range(4))
    return {
        "add": Workload("256,000", lambda: add[(250,)](x, y, rows, x.numel(), 1024), rows, lambda: x + y),
        "softmax": Workload("256 x 1000", lambda: softmax[(256,)](x, rows, 1000, 1024), rows, lambda: x.softmax(1)),
        "layer norm": Workload(
            "256 x 1000",
            lambda: layer_norm[(256,)](x, gain, shift, rows, 1000, 1024),
            rows,
            lambda: functional.layer_norm(x, (1000,), gain, shift),
        ),
        "scan": Workload("256 x 1000", lambda: scan[(256,)](x, rows, 1000, 1024), rows, lambda: x.cumsum(1)),
        "matmul": Workload("256 x 256 x 256", lambda: matmul[4, 4](a, b, product, 256, 64, 32), product, lambda: a @ b),
        "attention": Workload(
            "2 heads, 256 x 64",
            lambda: attention[4, 2](q, k, v, mixed, 256, 0.125, 64, 64),
            mixed,
            lambda: functional.scaled_dot_product_attention(q, k, v),
        ),
    }
