"""One kernel with bugs that can be switched on one at a time or together, to see how findings are told apart."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, Int, Tensor, target

INPUTS = dict(N=Int(1, 700), T=Choice("float32", "float16", "bfloat16"), x=Tensor("N", "T"))


@triton.jit
def _negate(x, out, n, BUGS: tl.constexpr):
    offsets = tl.program_id(0) * 64 + tl.arange(0, 64)
    values = tl.load(x + offsets, mask=offsets < n + (BUGS & 1), other=0.0).to(tl.float32)
    result = -values
    if BUGS & 2:
        result = tl.where(offsets >= 512, values, result)
    if BUGS & 4:
        result = tl.where(values != values, 0.0, result)
    if BUGS & 8:
        result = tl.where((values > 4) & (values < 100), 4.0, result)
    tl.store(out + offsets, result, mask=offsets < n + (BUGS & 16) // 16 - (BUGS & 32) // 32)


@triton.jit
def _idle():
    """For a launcher whose point is its Python, since one that launches nothing is an error."""


def negating(bugs, **keywords):
    def launcher(x):
        out = torch.empty_like(x)
        _negate[(triton.cdiv(len(x), 64),)](x, out, len(x), BUGS=bugs)
        return out

    return target(reference=lambda x: -x, inputs=INPUTS, **keywords)(launcher)


correct = negating(0)
long_rows = negating(2)
drops_nan = negating(4)
long_rows_and_nan = negating(2 | 4)
long_rows_and_values = negating(2 | 8)
overread_and_values = negating(1 | 8)
overwrites = negating(16)
skips_last = negating(32)
skips_what_compare_drops = negating(32, compare=lambda result, N: result[: N - 1])


@target(reference=lambda x: x * 3, inputs=dict(INPUTS, x=Tensor("N", "T", low=-9, high=9)))
def wrong_in_half(x):
    return x * (2 if x.dtype is torch.float16 else 3)


@target(reference=lambda x: x, inputs=dict(mode=Choice("a", "b", "c"), x=Tensor("4", low=1, high=2)))
def wrong_in_two_modes(x, mode):
    return x if mode == "a" else -x


@target(reference=lambda x: x.mul_(2), inputs=dict(x=Tensor("3 4", "int32", layout="any")), writes=("x",))
def in_place(x):
    _idle[(1,)]()
    return x.mul_(2)


@target(reference=lambda x: x[1:].zero_(), inputs=dict(x=Tensor("3", "int32")), writes=("x",))
def in_place_returning_nothing(x):
    _idle[(1,)]()
    x[1:] = 0


@target(reference=lambda x: x, inputs=dict(way=Choice("new", "resize_"), x=Tensor("4")))
def allocates_in_old_ways(x, way):
    return x.new(4) if way == "new" else x.new().resize_(4)


@target(reference=lambda x: -x, inputs=dict(x=Tensor("4", "int32")), scratch=("x",))
def uses_scratch(x):
    _idle[(1,)]()
    return x.neg_()


@target(
    reference=lambda x, out: out.copy_(x[0] + x[1]).sum(),
    inputs=dict(x=Tensor("2 4", "int8", layout="any"), out=Derived(lambda x: x[0])),
    writes=("out",),
)
def writes_through_an_alias(x, out):
    _idle[(1,)]()
    assert out.data_ptr() == x.data_ptr()
    return out.add_(x[1]).sum()


HALVES = dict(both=Tensor("2 4", low=1, high=2), top=Derived(lambda both: both[0]), low=Derived(lambda both: both[1]))


@target(reference=lambda top: top.neg_(), inputs=HALVES, writes="top", scratch="low")
def keeps_scratch_beside_its_output(top, low):
    _idle[(1,)]()
    top.copy_(low.copy_(top).neg_())


@target(reference=lambda: None, inputs=HALVES, scratch="low")
def writes_beside_its_scratch(both):
    both.zero_()


@triton.jit
def _misspelt(x):
    tl.store(x, no_such_name)  # noqa: F821


@target(reference=lambda: None, inputs=dict(x=Tensor("1", "uint8")))
def slips_in_a_dtype_that_ascend_lacks(x):
    _misspelt[(1,)](x)


_calls = []


@target(reference=lambda x: x, inputs=dict(N=Int(1, 9), x=Tensor("N", low=1, high=2)))
def wrong_every_third_call(x):
    _calls.append(None)
    return x if len(_calls) % 3 else -x


@triton.jit
def _deviation(x, out, n):
    lanes = tl.arange(0, 64)
    values = tl.load(x + lanes, mask=lanes < n, other=0.0)
    mean = tl.sum(values, axis=0) / n
    tl.store(out, tl.sqrt(tl.sum(values * values, axis=0) / n - mean * mean))


@target(reference=lambda x: x.std(correction=0), inputs=dict(N=Int(2, 64), x=Tensor("N", low=-1e4, high=1e4)))
def unstable(x):
    out = x.new_empty(())
    _deviation[(1,)](x, out, len(x))
    return out
