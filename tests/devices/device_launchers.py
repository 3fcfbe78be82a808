"""Launchers, right and wrong, for `device_harness`. Only a worker imports this."""

import contextlib
import os
from types import SimpleNamespace

import torch
import triton
import triton.language as tl
from subjects.allocators import unpoisoned  # noqa: F401


@triton.jit
def _fill(out, start, VALUE: tl.constexpr, BLOCK: tl.constexpr = 4):
    tl.store(out + start + tl.arange(0, BLOCK), VALUE)


@triton.jit
def _copy(x, out, n, stride, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + lanes, tl.load(x + lanes.to(tl.int64) * stride, mask=lanes < n), mask=lanes < n)


def copy(x, extra=0):
    n = len(x) + extra
    out = torch.empty(n, dtype=x.dtype, device=x.device)
    _copy[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, n, x.stride(0), BLOCK=16)
    return out


def fill(x, start):
    _fill[(1,)](x, start, 7)


def fill_fresh(x, start, factory):
    out = getattr(torch, factory)(x)
    _fill[(1,)](out, start, 7)
    return {"out": [out]}


def fill_and_swallow(x, start):
    fill(x, start)
    with contextlib.suppress(RuntimeError):
        x.cpu()


def fill_and_raise(x, start):
    fill(x, start)
    raise ValueError("an afterthought")


def layouts(**tensors):
    return {name: (x.device.type, tuple(x.shape), x.stride(), x.data_ptr() % 64) for name, x in tensors.items()}


def write_through_alias(x, view):
    view.fill_(-1)


def allocate(x, count):
    return len(torch.empty(count, dtype=torch.uint8, device=x.device))


def allocate_often(x):
    return [x.new_empty(2) for _ in range(200)][-1]


def double_with_gradient(x):
    x.requires_grad_()
    weight = torch.ones(len(x), device=x.device, requires_grad=True)
    return torch.autograd.grad((x.clone() * weight * 2).sum(), [x, weight])


def largest(x):
    return torch.full_like(x, torch.finfo(x.dtype).max)


def card_state():
    import torch_npu

    modes = (torch.npu.config.allow_internal_format, torch.npu.conv.allow_hf32)
    return {"modes": modes, "copied": torch_npu.queue.copied_bytes, "cache": os.environ["TRITON_CACHE_DIR"]}


def moved_plainly():
    """What becomes of a gapped, offset float64 view that is simply sent to the card."""
    moved = torch.arange(9, dtype=torch.float64)[1::2].to("npu")
    return moved.stride(), moved.storage_offset(), moved.dtype


def _configs(*blocks):
    return [triton.Config({"BLOCK": block}) for block in blocks]


@triton.jit
def _count(runs, winner, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 3)
    tl.store(runs, tl.load(runs) + 1)
    tl.store(winner, BLOCK)


_TUNED = {
    "few": triton.autotune(_configs(1, 2, 4), key=[])(_count),
    "many": triton.autotune(_configs(*range(10, 30)), key=[])(_count),
    "one refused": triton.autotune(_configs(3, 4), key=[])(_count),
    "resetting": triton.autotune(_configs(1, 2, 4), key=[], reset_to_zero=["runs"])(_count),
}


def tuned(x, tuner):
    runs, winner = (torch.zeros(1, dtype=torch.int32, device=x.device) for _ in range(2))
    _TUNED[tuner][(1,)](runs, winner)
    return runs.item(), winner.item()


def copy_tuned(x, blocks):
    out = torch.empty_like(x)
    triton.autotune(_configs(*blocks), key=[])(_copy)[(1,)](x, out, len(x), 1)
    return out


@triton.jit
def _misspelt_helper(x):
    return x + nowhere  # noqa: F821


@triton.jit
def _misspelt(out):
    tl.store(out, _misspelt_helper(1))


def misspelt(x):
    _misspelt[(1,)](x)


@triton.jit
def _misshapen(out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.zeros((N, 2 * N), tl.float32) + tl.zeros((N, 4 * N), tl.float32))


def misshapen(x, n):
    _misshapen[(1,)](x, n)


@triton.jit
def _divide(out):
    tl.store(out, tl.div_rn(tl.load(out), 3.0))


def divide_scalars(x):
    _divide[(1,)](x)


def wide_grid(x):
    _fill[1, 70000](x, 0, 7)


def picky(x):
    if len(x) % 4:
        raise ValueError(f"need a multiple of 4, got {tuple(x.shape)} of {x.dtype} at {hex(x.data_ptr())}")
    assert len(x) > 4


@triton.jit
def _add(x, y, out, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(out + lanes, tl.load(x + lanes) + tl.load(y + lanes))


@triton.jit
def _dot(x, y, out, M: tl.constexpr, K: tl.constexpr):
    outer, inner = tl.arange(0, M), tl.arange(0, K)
    left = tl.load(x + outer[:, None] * K + inner[None, :])
    right = tl.load(y + inner[:, None] * M + outer[None, :])
    tl.store(out + outer[:, None] * M + outer[None, :], tl.dot(left, right))


@triton.jit
def _scan(x, y, out, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.atomic_add(out + lanes, tl.cumsum(tl.load(x + lanes), 0) + tl.max(tl.load(y + lanes)))


def front_end_output(x, kernel, sizes):
    """Compiles without launching."""
    return (
        {"add": _add, "dot": _dot, "scan": _scan}[kernel].run(x, x, x, *sizes, grid=(1,), warmup=True).asm["ttadapter"]
    )


def fill_on_the_host(x):
    fill(torch.zeros(4), 0)


def fill_through_an_object(x, start):
    """Its pointer is at the second element of a buffer of six."""
    out = x.new_zeros(6)
    fill(SimpleNamespace(dtype=out.dtype, data_ptr=out[1:].data_ptr), start)
    return out


def sides(x):
    """Whether each of these passes for a tensor on the card."""
    tensors = {
        "input": x,
        "result": x + 1,
        "made beside it": torch.zeros(2, device=x.device),
        "moved beside it": torch.zeros(4)[:2].to(x.device),
        "pinned and moved": torch.zeros(2, pin_memory=True).to("npu", non_blocking=True),
        "made on the host": torch.zeros(2),
        "downloaded": x.cpu(),
    }
    x.record_stream(torch.npu.current_stream())
    return [name for name, tensor in tensors.items() if not tensor.is_npu]
