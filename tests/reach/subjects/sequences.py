"""Sequences of calls. A target is right if its name ends in `_fixed`."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, Int, Tensor, target


@triton.jit
def _add(total, x, out, n, keep):
    offsets = tl.arange(0, 64)
    new = tl.load(total + offsets, mask=offsets < n) * keep + tl.load(x + offsets, mask=offsets < n)
    tl.store(total + offsets, new, mask=offsets < n)
    tl.store(out + offsets, new, mask=offsets < n)


def _summing(totals):
    def step(slot, x, mode):
        totals[slot] = totals[slot] * (mode == "add") + x
        return totals[slot]

    return step


def _launcher(totals, bug):
    calls, out = [], totals.new_empty(totals.shape[1])

    def step(slot, x, mode, D):
        """It reuses its output. The bug is that a slot's third call reads the first slot."""
        calls.append(slot)
        _add[(1,)](
            totals[0 if bug and calls.count(slot) == 3 and mode == "add" else slot], x, out, D, int(mode == "add")
        )
        return out

    return step


SUMS = dict(
    reference=_summing,
    inputs=dict(D=Int(1, 64), totals=Tensor("50 D", low=-9, high=9)),
    steps=dict(
        slot=Int(0, 49),
        mode=Choice("set", "add"),
        raw=Tensor("D", low=-9, high=9),
        x=Derived(lambda raw: raw.round()),
    ),
    assume=lambda slot: slot != 7,
    compare=lambda result, slot: result + slot,
    writes=("totals",),
)


@target(**SUMS)
def third_call(totals):
    return _launcher(totals, bug=True)


@target(**SUMS)
def third_call_fixed(totals):
    return _launcher(totals, bug=False)


def _in_place(total):
    return lambda x, out: out.copy_(total.add_(x))


@target(
    reference=_in_place,
    inputs=dict(D=Int(1, 64), total=Tensor("D", low=-9, high=9)),
    steps=dict(x=Tensor("D", low=-9, high=9), out=Tensor("D")),
    writes=("total", "out"),
)
def in_place_fixed(total):
    def step(x, out):
        _add[(1,)](total, x, out, len(x), 1)

    return step


class _Plus(torch.autograd.Function):
    @staticmethod
    def forward(ctx, total, x, bug):
        ctx.bug, out = bug, torch.empty_like(x)
        _add[(1,)](total.clone(), x, out, len(x), 1)
        return out

    @staticmethod
    def backward(ctx, dy):
        return dy * (1 - ctx.bug), dy, None


def _running(plus, start):
    totals = [start]
    return lambda x: totals.append(plus(totals[-1], x)) or totals[-1]


GRADIENTS = dict(
    reference=lambda start: _running(torch.add, start),
    inputs=dict(D=Int(1, 64), start=Tensor("D", low=-9, high=9)),
    steps=dict(x=Tensor("D", low=-9, high=9)),
    gradients=("x",),
)


@target(**GRADIENTS)
def through_time(start):
    return _running(lambda total, x: _Plus.apply(total, x, True), start)


@target(**GRADIENTS)
def through_time_fixed(start):
    return _running(lambda total, x: _Plus.apply(total, x, False), start)


class _Square(torch.autograd.Function):
    """Its backward pass works in its input, in its upstream gradient, or in a buffer of its own."""

    @staticmethod
    def forward(ctx, x, way):
        ctx.way, ctx.sums = way, torch.zeros_like(x)
        ctx.save_for_backward(x, x.clone())
        _add[(1,)](ctx.sums, ctx.sums, ctx.sums, len(x), 0)
        return x * x

    @staticmethod
    def backward(ctx, dy):
        x, copy = ctx.saved_tensors
        dx, out = 2 * x * dy, torch.empty_like(x)
        if ctx.way == "raises":
            return copy.copy_(dx), None
        _add[(1,)]({"scratch": x, "upstream": dy, "sums": ctx.sums}[ctx.way], dx, out, len(x), int(ctx.way == "sums"))
        return out, None


SQUARE = dict(
    reference=lambda x: x * x,
    inputs=dict(D=Int(1, 64), x=Tensor("D", low=-9, high=9)),
    gradients=("x",),
    upstream=dict(layout="contiguous"),
)


@target(**SQUARE)
def accumulates(x):
    return _Square.apply(x, "sums")


@target(**SQUARE)
def raises_fixed(x):
    return _Square.apply(x, "raises")


@target(**SQUARE)
def upstream_fixed(x):
    return _Square.apply(x, "upstream")


@target(**SQUARE, scratch=("x",))
def scratch_fixed(x):
    return _Square.apply(x, "scratch")


def _two_caches(returns):
    def reference(keys, values):
        def step(x):
            both = keys.add_(x), values.sub_(x)
            return both if returns == "reference" else None

        return step

    def launcher(keys, values):
        def step(x):
            _add[(1,)](keys, x, torch.empty_like(x), len(x), 1)
            _add[(1,)](values, -x, torch.empty_like(x), len(x), 1)
            return {"both": (keys, values), "second": values}.get(returns)

        return step

    launcher.__name__, state = f"returns_{returns}_fixed", Tensor("8", low=-9, high=9)
    return target(reference, dict(keys=state, values=state), steps=dict(x=state), writes=("keys", "values"))(launcher)


returns_both_fixed, returns_second_fixed, returns_reference_fixed = map(_two_caches, ("both", "second", "reference"))
