"""Kernels with one bug each, on the line that is marked."""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

ROWS = {"M": Int(1, 4), "N": Int(1, 30), "x": Tensor("M N", low=-4, high=4)}
VECTOR = {"N": Int(1, 90), "x": Tensor("N", low=1, high=4)}


@triton.jit
def _least(x, out, n):
    columns = tl.arange(0, 32)
    values = tl.load(x + tl.program_id(0) * n + columns, mask=columns < n, other=0.0)  # Bug of wrong_fill.
    least = tl.min(values, axis=0)
    tl.store(out + tl.program_id(0), least)


@target(reference=lambda x: x.amin(1), inputs=ROWS)
def wrong_fill(x):
    out = x.new_empty(len(x))
    _least[(len(x),)](x, out, x.shape[1])
    return out


@triton.jit
def _square(x, out, n):
    places = tl.program_id(0) * 32 + tl.arange(0, 32)
    values = tl.load(x + places, mask=places < n)
    tl.store(out + places, values * values, mask=places < n)


@target(reference=lambda x: x.square(), inputs=VECTOR)
def short_grid(x):
    out = torch.zeros_like(x)
    _square[(max(len(x) // 32, 1),)](x, out, len(x))  # Bug of short_grid.
    return out


class _Wrapper(triton.runtime.KernelInterface):
    def run(self, *args, **kwargs):
        return _square.run(*args, **kwargs)


@target(reference=lambda x: x.square(), inputs=VECTOR)
def behind_a_wrapper(x):
    out = torch.zeros_like(x)
    _Wrapper()[(max(len(x) // 32, 1),)](x, out, len(x))  # Bug of behind_a_wrapper.
    return out


@triton.jit
def _less_one(x, out, n):
    places = tl.arange(0, 128)
    values = tl.load(x + places, mask=places < n)
    less = values + 1.0  # Bug of two_launches.
    tl.store(out + places, less, mask=places < n)


@target(reference=lambda x: (x - 1).square(), inputs=VECTOR)
def two_launches(x):
    less, out = torch.empty_like(x), torch.empty_like(x)
    _less_one[(1,)](x, less, len(x))
    _square[(triton.cdiv(len(x), 32),)](less, out, len(x))
    return out


@triton.jit
def _halve(x, out, n):
    places = tl.arange(0, 128)
    values = tl.load(x + places, mask=places < n)
    narrow = (values * 1e5).to(tl.float16)  # Bug of overflows.
    wide = narrow.to(tl.float32) * 0.5
    tl.store(out + places, wide, mask=places < n)


@target(reference=lambda x: x * 5e4, inputs=VECTOR, tolerance={"rtol": 0.01, "atol": 0})
def overflows(x):
    out = torch.empty_like(x)
    _halve[(1,)](x, out, len(x))
    return out


@triton.jit
def _copy(x, out, n):
    places = tl.arange(0, 128)
    inside = places <= n  # Bug of loose_mask.
    values = tl.load(x + places, mask=inside)
    tl.store(out + places, values, mask=inside)


@target(reference=lambda x: x, inputs=VECTOR)
def loose_mask(x):
    out = torch.empty_like(x)
    _copy[(1,)](x, out, len(x))
    return out


@target(reference=lambda x: x.square(), inputs=VECTOR)
def refuses(x):
    if len(x) > 32:  # Bug of refuses.
        raise ValueError("too long")
    return short_grid(x)


@triton.jit
def _total(x, out, n, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        places = start + tl.arange(0, BLOCK)
        values = tl.load(x + places, mask=places < n, other=0.0)
        total = 2 * values  # Bug of last_trip_only.
    tl.store(out, tl.sum(total, axis=0))


@target(reference=lambda x: 2 * x.sum(), inputs=VECTOR)
def last_trip_only(x):
    out = x.new_empty(())
    _total[(1,)](x, out, len(x), BLOCK=16)
    return out


@triton.jit
def _curve(x, out, n, ROOT: tl.constexpr):
    places = tl.arange(0, 128)
    values = tl.load(x + places, mask=places < n)
    squares = values * values
    inner = squares + 0.37  # Bug of wrong_constant.
    if ROOT:
        inner = tl.sqrt(squares) + 3.0  # Bug of misplaced_term.
    tl.store(out + places, tl.log(inner) * values + values, mask=places < n)


@target(reference=lambda x: (x * x + 3).sqrt().log() * x + x, inputs=VECTOR)
def misplaced_term(x):
    _curve[(1,)](x, out := torch.empty_like(x), len(x), True)
    return out


@target(reference=lambda x: (x * x + 0.73).log() * x + x, inputs=VECTOR)
def wrong_constant(x):
    _curve[(1,)](x, out := torch.empty_like(x), len(x), False)
    return out


@triton.jit
def _smallest_first(x, out, n):
    places = tl.arange(0, 128)
    values = tl.load(
        x + places,
        mask=places < n,
        other=0.0,  # Bug of long_call.
    )
    tl.store(out, tl.min(values, axis=0))


@target(reference=lambda x: x.min(), inputs=VECTOR)
def long_call(x):
    _smallest_first[(1,)](x, out := x.new_empty(()), len(x))
    return out


@triton.jit
def _add_up(x, out):
    so_far = tl.load(out)
    tl.store(out, so_far + tl.load(x + tl.program_id(0)))  # Bug of races.


@target(reference=lambda x: x.sum(), inputs=VECTOR)
def races(x):
    _add_up[(len(x),)](x, out := x.new_zeros(()))
    return out


@triton.jit
def _exchange_halves(x, out):
    places = tl.program_id(0) * 16 + tl.arange(0, 16)
    values = tl.load(x + places)
    first = tl.extract_slice(values, (0,), (8,), (1,))
    second = tl.extract_slice(values, (0,), (8,), (1,))  # Bug of wrong_half.
    exchanged = tl.insert_slice(values, second, (0,), (8,), (1,))
    exchanged = tl.insert_slice(exchanged, first, (8,), (8,), (1,))
    tl.store(out + places, exchanged)


@target(reference=lambda x: x.roll(8, 1), inputs={"M": Int(1, 4), "x": Tensor("M 16", low=-4, high=4)})
def wrong_half(x):
    out = torch.empty_like(x)
    _exchange_halves[(len(x),)](x, out)
    return out


@triton.jit
def _rise(x, out):
    values = tl.load(x + tl.program_id(0) * 16 + tl.arange(0, 16))
    first = tl.get_element(values, (0,))
    last = tl.get_element(values, (14,))  # Bug of wrong_element.
    tl.store(out + tl.program_id(0), last - first)


@target(reference=lambda x: x[:, -1] - x[:, 0], inputs={"M": Int(1, 4), "x": Tensor("M 16", low=-4, high=4)})
def wrong_element(x):
    out = x.new_empty(len(x))
    _rise[(len(x),)](x, out)
    return out


@target(reference=lambda x: x.square(), inputs=VECTOR)
def wrong_dtype(x):
    out = torch.empty_like(x, dtype=torch.int32)
    _square[(triton.cdiv(len(x), 32),)](x, out, len(x))  # Bug of wrong_dtype.
    return out
