"""Kernels whose results the language fixes."""

import torch
import triton
import triton.language as tl
from interpreter_worker import execute, result_of

from fuzzer.backends import toolchain

NAN, INF = float("nan"), float("inf")


def _same(got, expected):
    torch.testing.assert_close(got, torch.as_tensor(expected, dtype=got.dtype), rtol=0, atol=0, equal_nan=True)


@triton.jit
def _multiply(out, x, y, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.load(x + i) * tl.load(y + i))


def bfloat16_rounds_to_nearest_even():
    x, y = torch.randn(2, 256, generator=torch.manual_seed(0)).bfloat16()
    _same(result_of(_multiply, torch.empty_like(x), x.clone(), y.clone(), N=256), x * y)
    ties = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, NAN])
    _same(result_of(_multiply, torch.empty(4).bfloat16(), ties, torch.ones(4), N=4), ties.bfloat16())


@triton.jit
def _scale(out, x, factor):
    tl.store(out, tl.load(x) * factor)


def float_arguments_are_float32():
    _same(result_of(_scale, torch.empty(1), torch.tensor([60000.0]).half(), 10.0), [600000.0])


@triton.jit
def _counters(out, n, step):
    total = 0
    for i in range(n):
        total += (i - 3) // 2
        tl.store(out + 1, i * step)
    tl.store(out, total)
    for j in range(n, 0, -2):
        tl.store(out + 2, j)


def loop_counters_are_wrapping_integers_that_divide_toward_zero():
    _same(result_of(_counters, torch.zeros(3, dtype=torch.int64), 3, 2**30), [-2, -(2**31), 1])


@triton.jit
def _python_words(out, x):
    i = tl.arange(0, 4)
    values = tl.load(x + i)
    tl.store(out + i, tl.where((values > 0) and (i < 2), max(values, 5), min(values, -7)))


def boolean_operators_and_builtins_work_lane_by_lane():
    _same(
        result_of(_python_words, torch.zeros(4, dtype=torch.int32), torch.tensor([1, -9, 3, 0]).int()), [5, -9, -7, -7]
    )


@triton.jit
def _extremes(out, x):
    i = tl.arange(0, 4)
    values = tl.load(x + i)
    tl.store(out + i, tl.maximum(values, 0.0))
    tl.store(out + 4 + i, tl.minimum(values, 0.0, propagate_nan=tl.PropagateNan.ALL))
    tl.store(out + 8, tl.max(values, 0))
    tl.store(out + 9, tl.argmax(values, 0).to(tl.float32))


def max_and_min_ignore_nan_unless_asked():
    _same(result_of(_extremes, torch.zeros(10), torch.tensor([NAN, 2, -1, 2])), [0, 2, 0, 2, NAN, 0, -1, 0, 2, 1])


@triton.jit
def _divide(out, x, y):
    i = tl.arange(0, 4)
    left, right = tl.load(x + i), tl.load(y + i)
    tl.store(out + i, left // right)
    tl.store(out + 4 + i, left % right)
    tl.store(out + 8 + i, left >> 1)
    tl.store(out + 12 + i, (left > right).to(left.dtype))


def integers_obey_their_sign():
    x, y = torch.tensor([-7, 7, -128, 100]), torch.tensor([2, -2, 3, -56])
    expected = [-3, -3, -42, -1, -1, 1, -2, 44, -4, 3, -64, 50, 0, 1, 0, 1]
    _same(result_of(_divide, torch.zeros(16, dtype=torch.int32), x.int(), y.int()), expected)
    x, y = x.to(torch.uint8), y.to(torch.uint8)
    _same(result_of(_divide, torch.zeros(16, dtype=torch.int32), x, y), torch.cat([x // y, x % y, x >> 1, x > y]))


@triton.jit
def _remainder(out, x, y):
    i = tl.arange(0, 2)
    tl.store(out + i, tl.load(x + i) % tl.load(y + i))


def float_remainder_follows_the_dialect():
    x, y = torch.tensor([-5.0, 5.0]), torch.tensor([3.0, -3.0])
    remainder = torch.remainder if toolchain.front_end().floors_remainder else torch.fmod
    _same(result_of(_remainder, torch.zeros(2), x, y), remainder(x, y))


@triton.jit
def _chain(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def _larger(left, right):
    if left > right:  # noqa: SIM108 (a statement, so that lanes diverge)
        best = left
    else:
        best = right
    return best


@triton.jit
def _folds(out, x, BRANCHING: tl.constexpr):
    at = tl.arange(0, 2)[:, None] * 8 + tl.arange(0, 8)[None, :]
    values = tl.load(x + at)
    if BRANCHING:
        tl.store(out + tl.arange(0, 2), tl.reduce(values, 1, _larger))
    else:
        tl.store(out + at, tl.associative_scan((tl.full((2, 8), 2.0, tl.float32), values), 1, _chain)[1])
        tl.store(out + 16 + at, tl.cumsum(values, 0, reverse=True))
        tl.store(out + 32 + tl.arange(0, 8), tl.sum(values, 0))


def scans_and_reductions_keep_their_order():
    x = torch.arange(16.0).reshape(2, 8) % 5
    recurrence = x @ (2.0 ** (torch.arange(8) - torch.arange(8)[:, None])).triu()
    expected = torch.cat([recurrence.flatten(), x.flip(0).cumsum(0).flip(0).flatten(), x.sum(0)])
    _same(result_of(_folds, torch.zeros(40), x, BRANCHING=False), expected)


def a_combining_function_may_branch():
    x = torch.randn(2, 8, generator=torch.manual_seed(0))
    _same(result_of(_folds, torch.zeros(2), x, BRANCHING=True), x.amax(1))


@triton.jit
def _product(out, a, b):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at).T))


def dot_accumulates_wide():
    a, b = torch.randint(-128, 128, (2, 16, 16), generator=torch.manual_seed(0))
    for narrow, wide in ((torch.int8, torch.int32), (torch.bfloat16, torch.float32), (torch.float16, torch.float32)):
        _same(result_of(_product, torch.zeros(16, 16, dtype=wide), a.to(narrow), b.to(narrow)), a @ b.T)


@triton.jit
def _tally(out, index):
    tl.atomic_add(out + tl.load(index + tl.arange(0, 8)), 1.0)


def atomics_add_every_lane():
    index = torch.tensor([0, 2, 2, 0, 2, 1, 2, 2])
    _same(result_of(_tally, torch.zeros(3), index, grid=(2,)), [4, 2, 10])


@triton.jit
def _swap(out):
    tl.store(out + 2, tl.atomic_cas(out, 5, 7))
    tl.store(out + 3, tl.atomic_cas(out + 1, 5, 7))


def compare_and_swap_returns_the_old_value():
    _same(result_of(_swap, torch.tensor([5, 6, 0, 0], dtype=torch.int32)), [7, 6, 5, 6])


@triton.jit
def _bytes(out):
    tl.store(out.to(tl.pointer_type(tl.int8)) + tl.program_id(0), 1)


def programs_may_share_an_element_byte_by_byte():
    _same(result_of(_bytes, torch.zeros(1, dtype=torch.int32), grid=(3,)), [0x010101])


@triton.jit
def _hinted(out, start):
    tl.assume(start >= 0)
    i = tl.max_contiguous(tl.multiple_of(tl.multiple_of(start, 2) + tl.arange(0, 2), 2), 2)
    tl.debug_barrier()
    tl.store(out + i, i)


def hints_change_nothing():
    _same(result_of(_hinted, torch.zeros(4), 2), [0, 0, 2, 3])


@triton.jit
def _padded(out, x, n, start):
    block = tl.make_block_ptr(x, (n,), (1,), (0,), (4,), (0,))
    tl.store(out + tl.arange(0, 4), tl.load(tl.advance(block, (start,)), boundary_check=(0,), padding_option="zero"))


def block_pointers_pad_at_both_ends():
    x = torch.tensor([1.0, 2.0])
    _same(result_of(_padded, torch.ones(4), x, 2, -1), [0, 1, 2, 0])


@triton.jit
def _sum_before(x, n):
    if n == 0:
        return 0.0
    total = 0.0
    i = 0
    while i < n:
        total += tl.load(x + i)
        i += 1
    return total


@triton.jit
def _prefixes(out, x):
    tl.store(out + tl.program_id(0), _sum_before(x, tl.program_id(0)))


def functions_return_early():
    _same(result_of(_prefixes, torch.ones(4), torch.tensor([1.0, 2, 4]), grid=(4,)), [0, 1, 3, 7])


@triton.autotune([triton.Config({"STEP": step}) for step in (1, 10, 100)], key=[])
@triton.jit
def _tuned(out, STEP: tl.constexpr):
    tl.static_assert(STEP < 100)
    tl.store(out, tl.load(out) + STEP)


def autotuning_trials_really_run():
    for pick, expected in ((0, 12), (1, 21), (2, 12)):
        execution = execute(lambda out: _tuned[(1,)](out), writable=["out"], tuner_pick=pick, out=torch.zeros(1))
        assert not execution.faults, execution.faults
        assert execution.after["out"][0] == expected, (pick, execution.after)


@triton.jit
def _two_loops(out, n):
    if tl.program_id(0) == 0:
        for i in range(n):
            tl.store(out + i, i)
    else:
        for i in range(n):
            tl.store(out + n + i, -i)


def loops_in_both_branches_may_share_a_counter():
    """The `if` then gives an undefined value for it."""
    assert result_of(_two_loops, torch.zeros(6, dtype=torch.int32), 3, grid=(2,)).tolist() == [0, 1, 2, 0, -1, -2]
