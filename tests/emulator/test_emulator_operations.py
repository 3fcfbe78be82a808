"""The ops that the front end emits compute what torch does."""

import contextlib
import io
import math
import os
from unittest import mock

import numpy as np
import pytest
import torch
from emulation import clean, launched, only_fault, run, tl, triton

from fuzzer.errors import Unsupported

FLOATS = [torch.float32, torch.float16, torch.bfloat16]
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-40, 1.0, 0.5, 2.5, -1.5, 88.7, -103.0, 3e38]


def same(got, expected, **tolerance):
    torch.testing.assert_close(got, expected, equal_nan=True, **({"rtol": 0, "atol": 0} | tolerance))


def noise(*shape, dtype=torch.float32, scale=1):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))) * scale).to(dtype)


@triton.jit
def functions(out, source, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(source + i)
    tl.store(out + i, tl.exp(x))
    tl.store(out + N + i, tl.exp2(x))
    tl.store(out + 2 * N + i, tl.log(x))
    tl.store(out + 3 * N + i, tl.sin(x))
    tl.store(out + 4 * N + i, tl.erf(x))
    tl.store(out + 5 * N + i, tl.rsqrt(x))
    tl.store(out + 6 * N + i, tl.extra.ascend.libdevice.tanh(x))
    tl.store(out + 7 * N + i, tl.extra.ascend.libdevice.log1p(x))
    tl.store(out + 8 * N + i, tl.extra.ascend.libdevice.pow(x, x))


def test_math_functions_are_within_two_ulps():
    x = torch.cat([torch.tensor(SPECIAL), torch.linspace(-160, 130, 2000), noise(1000)])
    got = clean(lambda: launched(functions, (1,), torch.zeros(9, len(x)), x, len(x)))
    wide = x.double()
    expected = [getattr(wide, name)() for name in ("exp", "exp2", "log", "sin", "erf", "rsqrt", "tanh", "log1p")]
    same(got, torch.stack([*expected, wide**wide]).float(), rtol=2.4e-7, atol=1.5e-45)
    powers = torch.linspace(-149, 127, len(x)).round()
    same(clean(lambda: launched(functions, (1,), got, powers, len(x)))[1], powers.double().exp2().float())


@triton.jit
def arithmetic(out, a, b, N: tl.constexpr):
    i = tl.arange(0, N)
    x, y = tl.load(a + i), tl.load(b + i)
    tl.store(out + i, x * y + x)
    tl.store(out + N + i, tl.where(x < y, x, y))
    tl.store(out + 2 * N + i, tl.maximum(x, y))
    tl.store(out + 3 * N + i, tl.where(x < y, x * y, x) + x)
    tl.store(out + 4 * N + i, (x.to(tl.float32) * y).to(x.dtype) + x)
    tl.store(out + 5 * N + i, x % y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_op_rounds_to_its_own_type_but_a_bfloat16_chain_rounds_once(dtype):
    x = torch.cat([torch.tensor(SPECIAL), noise(500, scale=50)]).to(dtype)
    y = x.roll(3)
    got = clean(lambda: launched(arithmetic, (1,), x.new_zeros(6, len(x)), x, y, len(x)))
    chain = (x.float() * y + x).to(dtype) if dtype == torch.bfloat16 else x * y + x
    remainder = torch.from_numpy(np.remainder(x.float().numpy(), y.float().numpy())).to(dtype)
    interrupted = [torch.where(x < y, x * y, x) + x, x * y + x]
    same(got, torch.stack([chain, torch.where(x < y, x, y), torch.fmax(x, y), *interrupted, remainder]))


@triton.jit
def convert(out, x, N: tl.constexpr, ROUNDING: tl.constexpr = None, OVERFLOW: tl.constexpr = "trunc"):
    i = tl.arange(0, N)
    result = tl.cast(tl.load(x + i), out.dtype.element_ty, fp_downcast_rounding=ROUNDING, overflow_mode=OVERFLOW)
    tl.store(out + i, result)


def cast(values, source, target, **options):
    x = torch.tensor(values, dtype=source)
    return clean(lambda: launched(convert, (1,), torch.zeros(len(x), dtype=target), x, len(x), **options)).tolist()


def test_casts_have_a_value_for_every_input():
    assert cast([1.9, -1.9, 3e9, -3e9, math.nan], torch.float32, torch.int32) == [1, -1, 2**31 - 1, -(2**31), 0]
    assert cast([300, -300], torch.int32, torch.int8) == [44, -44]
    assert cast([300, -300], torch.int32, torch.int8, OVERFLOW="saturate") == [127, -128]
    assert cast([300, -300], torch.float32, torch.int8, OVERFLOW="saturate") == [127, -128]
    assert cast([257, 259, 3.4e38], torch.float32, torch.bfloat16) == [256, 260, math.inf]
    assert cast([2051, -2051, 1e9], torch.float32, torch.float16, ROUNDING="rtz") == [2050, -2050, 65504]


@triton.jit
def integers(out, a, b, N: tl.constexpr):
    i = tl.arange(0, N)
    x, y = tl.load(a + i), tl.load(b + i)
    tl.store(out + i, x // y)
    tl.store(out + N + i, x % y)
    tl.store(out + 2 * N + i, x >> y)
    tl.store(out + 3 * N, tl.load(a) // tl.load(b))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_integer_division_never_traps(dtype):
    least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    x, y = torch.tensor([[5, least, -7, most, 9], [0, -1, 2, 3, 100]], dtype=dtype)
    got = clean(lambda: launched(integers, (1,), x.new_ones(16), x, y, 5)).tolist()
    assert got == [0, least, -3, most // 3, 0, 0, 0, -1, most % 3, 9, 5, -1, -2, most >> 3, 0, 0]


@triton.jit
def _larger(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def along(out, source, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, AXIS: tl.constexpr, OP: tl.constexpr):
    x = tl.load(source + tl.arange(0, A * B * C)).reshape(A, B, C)
    if OP == "sum":
        y = tl.sum(x, AXIS)
    elif OP == "argmax":
        y = tl.argmax(x, AXIS)
    elif OP == "amax":
        y = tl.reduce(x, AXIS, _larger)
    elif OP == "cumsum":
        y = tl.cumsum(x, AXIS)
    elif OP == "backwards":
        y = tl.cumsum(x, AXIS, reverse=True)
    elif OP == "cummax":
        y = tl.associative_scan(x, AXIS, _larger)
    elif OP == "sort":
        y = tl.sort(x, AXIS, descending=True)
    else:
        y = tl.flip(x, AXIS)
    tl.store(out + tl.arange(0, y.numel), y.reshape(y.numel))


ALONG = {
    "sum": torch.sum,
    "argmax": torch.argmax,
    "cumsum": torch.cumsum,
    "backwards": lambda x, axis: x.flip(axis).cumsum(axis).flip(axis),
    "cummax": lambda x, axis: x.cummax(axis).values,
    "sort": lambda x, axis: x.sort(axis, descending=True).values,
    "flip": torch.Tensor.flip,
}


@pytest.mark.parametrize(
    ("name", "axis"), [(name, axis) for name in ALONG for axis in (1, 2) if (name, axis) != ("sort", 1)]
)
def test_ops_along_an_axis(name, axis):
    x = noise(3, 7, 37, scale=4).round()
    expected = ALONG[name](x, axis).float()
    same(clean(lambda: launched(along, (1,), torch.zeros(expected.shape), x, *x.shape, axis, name)), expected)


def test_a_reduction_that_the_front_end_leaves_unseeded_starts_from_poison():
    def launcher():
        return launched(along, (1,), torch.zeros(1), torch.tensor([1.0, 3.0]), 1, 1, 2, 2, "amax")

    as_float = torch.tensor([0x7F7F7F7F], dtype=torch.int32).view(torch.float32).item()
    assert [run(launcher, poison=byte).result.item() for byte in (0x7F, 0x00)] == [as_float, 3.0]


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_long_sum_keeps_its_digits(dtype):
    x = torch.full((30_000,), 0.1, dtype=dtype)
    got = clean(lambda: launched(along, (1,), x.new_zeros(1), x, 1, 1, len(x), 2, "sum"))
    same(got[0], x.double().sum().to(dtype), rtol=2 * torch.finfo(dtype).eps)


@triton.jit
def product(out, a, b, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    left = tl.load(a + tl.arange(0, 2 * M * K)).reshape(2, M, K)
    right = tl.load(b + tl.arange(0, 2 * K * N)).reshape(2, K, N)
    tl.store(out + tl.arange(0, 2 * M * N), tl.dot(left, right).reshape(2 * M * N))


@pytest.mark.parametrize(
    ("dtype", "m", "n", "k"), [(torch.float32, 9, 19, 5), (torch.bfloat16, 1, 3, 40), (torch.int8, 17, 33, 32)]
)
def test_matrix_products_of_any_size(dtype, m, n, k):
    a, b = noise(2, m, k, scale=20).round().to(dtype), noise(2, k, n, scale=20).round().to(dtype)
    same(clean(lambda: launched(product, (1,), torch.zeros(2, m, n), a, b, m, n, k)), a.float() @ b.float())


@triton.jit
def indexed(out, x, indices):
    i = tl.arange(0, 8)
    chosen = tl.load(indices + i)
    tl.store(out + i, tl.load(x + chosen))
    tl.store(out + 8 + i, tl.gather(tl.load(x + i), chosen, 0))
    tl.atomic_add(out + 16 + chosen, 1.0)
    tl.store(out + 24 + i, tl.histogram(chosen, 8))
    tl.store(out + 32 + i, tl.insert_slice(tl.load(x + i), tl.zeros((2,), tl.float32), (3,), (2,), (1,)))


def test_indexing():
    x, indices = noise(8), torch.tensor([3, 3, 0, 7, 1, 3, 0, 2], dtype=torch.int32)
    counts = indices.bincount().float()
    expected = torch.stack([x[indices], x[indices], counts, counts, x.index_fill(0, torch.tensor([3, 4]), 0)])
    same(clean(lambda: launched(indexed, (1,), torch.zeros(5, 8), x, indices)), expected)


@triton.jit
def fibonacci(out, trips):
    if tl.program_id(0) > 0:
        return
    i = tl.arange(0, 32)
    older, newer, kept = i * 0, i, i * 2
    for _ in range(trips):
        older, newer = newer, older + newer
    tl.store(out + i, older + kept)


def test_loop_carried_tensors_change_at_once():
    assert clean(lambda: launched(fibonacci, (2,), torch.zeros(32), 10)).tolist() == [57 * i for i in range(32)]


@triton.jit
def talkative(x):
    values = tl.load(x + tl.arange(0, 2))
    tl.device_print("values", values)
    tl.device_assert(values > 0, "must be positive")


def test_printing_and_assertions():
    with mock.patch.dict(os.environ, TRITON_DEVICE_PRINT="1", TRITON_DEBUG="1"):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            clean(lambda: talkative[(1,)](torch.tensor([4, 5])))
        execution = run(lambda: talkative[(1,)](torch.tensor([4, 0])))
    assert "values:  4,5" in printed.getvalue(), printed.getvalue()
    assert "element 1" in only_fault(execution, "exception").summary and not execution.completed


@triton.jit
def assembly(x):
    value = tl.load(x + tl.arange(0, 2))
    result = tl.inline_asm_elementwise("ADD.s64 $0, $1, $1", "=l,l", [value], tl.int64, True, 1)
    tl.store(x + tl.arange(0, 2), result)


def test_what_cannot_be_lowered_is_unsupported_each_time():
    for _ in range(2):
        with pytest.raises(Unsupported, match="inline_asm"):
            run(lambda: assembly[(1,)](torch.zeros(2, dtype=torch.int64)))


@triton.jit
def _merge_means(mean, count, other_mean, other_count):
    total = count + other_count
    return mean + (other_mean - mean) * other_count / total, total


@triton.jit
def running_mean(x):
    values = tl.load(x + tl.arange(0, 4))
    mean, _ = tl.reduce((values, values * 0 + 1), 0, _merge_means)
    tl.store(x, mean)


def test_an_op_that_the_front_end_leaves_behind_is_a_compile_error():
    only_fault(run(lambda: running_mean[(1,)](torch.zeros(4)), limits=True), "compile-error")


@triton.jit
def meet(x):
    tl.sync_block_all("all", 1)
    tl.store(x, 1)


def test_a_barrier_among_several_programs_is_unsupported():
    assert clean(lambda: launched(meet, (1,), torch.zeros(1))).item() == 1
    with pytest.raises(Unsupported, match="barrier"):
        run(lambda: meet[(2,)](torch.zeros(1)))


@triton.jit
def replace_the_start(x):
    whole, part = tl.load(x + tl.arange(0, 4)), tl.load(x + tl.arange(0, 2)) + 10
    tl.store(x + tl.arange(0, 4), tl.insert_slice(whole, part, (0,), (2,), (1,)))


def test_a_slice_inserted_at_the_start_leaves_the_rest_alone():
    assert clean(lambda: launched(replace_the_start, (1,), torch.arange(4.0))).tolist() == [10, 11, 2, 3]
