"""Bugs that only a large case shows, each with a twin whose name ends in `_fixed`."""

import torch
import triton
import triton.language as tl

from fuzzer import Derived, Int, Tensor, target


def twins(launcher, name, **keywords):
    for suffix, bug in (("", True), ("_fixed", False)):
        made = launcher(bug)
        made.__name__ = name + suffix
        globals()[name + suffix] = target(**keywords)(made)


@triton.jit
def _double(x, out, first, n, BLOCK: tl.constexpr):
    offsets = (first + tl.program_id(0)) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, 2 * tl.load(x + offsets, mask=offsets < n), mask=offsets < n)


def _in_parts(bug):
    """The third launch starts where the second did."""

    def launcher(x):
        out, tiles = torch.zeros_like(x), triton.cdiv(len(x), 16)
        for first in range(0, tiles, 65535):
            _double[(min(65535, tiles - first),)](x, out, min(first, 65535) if bug else first, len(x), BLOCK=16)
        return out

    return launcher


twins(
    _in_parts,
    "third_launch",
    reference=lambda x: 2 * x,
    inputs=dict(N=Int(1, 3_000_000), x=Tensor("N", low=-9, high=9)),
    assume=lambda N: N % 16 == 0 or N < 5000,
)


@triton.jit
def _heads(x, out, count, D: tl.constexpr):
    programs = tl.num_programs(0) * tl.num_programs(1)
    for head in range(tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), count, programs):
        tl.store(out + head, tl.sum(tl.load(x + head * D + tl.arange(0, D)), axis=0))


def _per_head(bug):
    def launcher(x):
        out = x.new_empty(x.shape[:2])
        _heads[x.shape[:2] if bug else (1, 40)](x, out, out.numel(), D=8)
        return out

    return launcher


twins(
    _per_head,
    "grid_of_two_sizes",
    reference=lambda x: x.sum(2),
    inputs=dict(B=Int(1, 520), H=Int(1, 128), x=Tensor("B H 8", low=-9, high=9)),
)


@triton.jit
def _gather(table, rows, out, width, KIND: tl.constexpr):
    columns = tl.program_id(1) * 1024 + tl.arange(0, 1024)
    start = tl.load(rows + tl.program_id(0)) * width
    start = start & 0xFFFFFFFF if KIND == "unsigned" else start
    values = tl.load(table + start + columns, mask=columns < width)
    tl.store(out + tl.program_id(0) * width + columns, values, mask=columns < width)


def _gathering(bug):
    """An offset that keeps 32 bits stays inside the table, so only the values show it."""

    def launcher(table, rows):
        out = table.new_empty(len(rows), table.shape[1])
        _gather[len(rows), triton.cdiv(table.shape[1], 1024)](table, rows, out, table.shape[1], "unsigned" * bug)
        return out

    return launcher


twins(
    _gathering,
    "unsigned_offset",
    reference=lambda table, rows: table[rows],
    inputs=dict(
        V=Int(1, 2_000_000),
        D=Int(1, 4096),
        N=Int(1, 8),
        table=Tensor("V D", "float16", low=-9, high=9),
        rows=Tensor("N", "int64", low=0, high="V-1"),
    ),
)


@triton.jit
def _outer(a, b, out, width, WIDE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    for first in range(0, width, 1024):
        columns = first + tl.arange(0, 1024)
        product = tl.load(a + row) * tl.load(b + columns, mask=columns < width)
        tl.store(out + row * width + columns, product, mask=columns < width)


def _outer_product(bug):
    """Only the output is huge."""

    def launcher(a, b):
        out = a.new_zeros(len(a), len(b))
        _outer[(len(a),)](a, b, out, len(b), WIDE=not bug)
        return out

    return launcher


twins(
    _outer_product,
    "huge_output",
    reference=lambda a, b: torch.outer(a, b),
    inputs=dict(M=Int(1, 60_000), N=Int(1, 60_000), a=Tensor("M", low=-2, high=2), b=Tensor("N", low=-2, high=2)),
    assume=lambda M, N: M * N < 2**20 or M * N > 2**29,
)


@triton.jit
def _halve(x, out, rows, width, WIDE: tl.constexpr):
    for step in range(16):
        row = tl.program_id(0) * 16 + step
        start = (row.to(tl.int64) if WIDE else row) * width
        for first in range(0, width * (row < rows), 1024):
            columns = first + tl.arange(0, 1024)
            tl.store(
                out + start + columns, tl.load(x + start + columns, mask=columns < width) * 0.5, mask=columns < width
            )


class _Halve(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, is_wide, bug):
        ctx.bug, out = bug, torch.empty_like(x)
        _halve[(triton.cdiv(len(x), 16),)](x, out, *x.shape, WIDE=is_wide)
        return out

    @staticmethod
    def backward(ctx, dy):
        return _Halve.apply(dy.contiguous(), not ctx.bug, False), None, None


twins(
    lambda bug: lambda x: _Halve.apply(x, True, bug),
    "wraps_backward",
    reference=lambda x: x * 0.5,
    inputs=dict(T=Int(1, 100_000), V=Int(1, 32_000), x=Tensor("T V", "bfloat16", low=-9, high=9)),
    gradients=("x",),
)


@triton.jit
def _last_rows(x, ends, out, width, WIDE: tl.constexpr):
    row, columns = tl.load(ends + tl.program_id(0)) - 1, tl.arange(0, 8)
    tl.store(out + tl.program_id(0) * 8 + columns, tl.load(x + (row.to(tl.int64) if WIDE else row) * width + columns))


def _of_packed_batch(bug):
    def launcher(x, ends):
        out = x.new_empty(len(ends), 8)
        _last_rows[(len(ends),)](x, ends, out, x.shape[1], WIDE=not bug)
        return out

    return launcher


twins(
    _of_packed_batch,
    "size_from_lengths",
    reference=lambda x, ends: x[ends.long() - 1][:, :8],
    inputs=dict(
        B=Int(1, 32),
        D=Int(8, 4096),
        lengths=Tensor("B", "int32", low=1, high=32_768),
        ends=Derived(lambda lengths: lengths.cumsum(0).int()),
        T=Derived(lambda lengths: int(lengths.sum())),
        x=Tensor("T D", "float16", low=-9, high=9),
    ),
)


@triton.jit
def _magnitudes(x, out, first, width, WIDE: tl.constexpr):
    row, columns = first + tl.program_id(0), tl.arange(0, 4096)
    start = (row.to(tl.int64) if WIDE else row) * width
    values = tl.load(x + row.to(tl.int64) * width + columns).to(tl.float32)
    for _ in range(8):
        values = tl.maximum(values, -values)
    tl.store(out + start + columns, values)


def _in_many_parts(bug):
    """The budget is spent long before the launch that wraps."""

    def launcher(x):
        out = torch.empty_like(x)
        for first in range(0, len(x), 65535):
            _magnitudes[(min(65535, len(x) - first),)](x, out, first, 4096, WIDE=not bug)
        return out

    return launcher


twins(
    _in_many_parts,
    "late_launch",
    reference=lambda x: x.abs(),
    inputs=dict(T=Int(1, 700_000), x=Tensor("T 4096", "float16", low=-9, high=9)),
)

_tables = {}


@target(reference=lambda x: 2 * x[-1] + 1, inputs=dict(T=Int(1, 1 << 28), x=Tensor("T 4", low=-9, high=9)))
def keeps_a_table_fixed(x):
    """Its table only grows, and a large case leaves it unfilled."""
    if len(_tables.get("ones", ())) < len(x):
        _tables["ones"] = torch.ones(len(x), device=x.device)
    out = x.new_empty(4)
    _double[(1,)](x[-1], out, 0, 4, BLOCK=16)
    return out + _tables["ones"][0]
