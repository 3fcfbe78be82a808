"""Launchers of every form. Torch does their arithmetic, so that all of them cost one compile."""

import dataclasses
import enum
import functools

import torch
import triton
import triton.language as tl


@triton.jit
def _touch(out):
    tl.store(out, 1.0)


def launched(result):
    _touch[(1,)](torch.empty(1, device="npu"))
    return result


def bias_add(x, bias=None, *, scale=1.0, BLOCK=64):
    return launched(x * scale if bias is None else x * scale + bias)


def gated(x, weight, n):
    return launched(x[:, :n] * weight)


def flat_pick(x, rows):
    return launched(x.flatten(0, 1) + rows[:, None])


def padded(x, edges, count, BLOCK_SIZE):
    assert count == x.numel() and x.shape[1] <= BLOCK_SIZE
    return launched(x + edges[1:])


def pick_labels(logits, target, ignore_index=-100):
    return launched(logits.gather(1, target.clamp(min=0)[:, None])[:, 0] * (target != ignore_index))


def segment_firsts(values, offsets, longest):
    assert offsets[0] == 0 and offsets[-1] == len(values) and longest == offsets.diff().max()
    return launched(values[offsets[:-1].long()])


def scatter(table, slots, rows):
    assert len(slots.unique()) == len(slots)
    table[slots] = rows
    launched(None)


def buckets(x, boundaries):
    assert (boundaries.diff() >= 0).all()
    return launched(torch.bucketize(x, boundaries))


def small_ints(counts):
    return launched(counts + 1)


def add_into(x, y, out):
    launched(out.copy_(x + y))


def spoils(x):
    result = x.neg()
    x.zero_()
    return launched(result)


def gram(x, y, stride_x):
    assert stride_x == x.stride(0) and x.data_ptr() == y.data_ptr()
    return launched(x - y.mT)


def in_tiles(x):
    assert x.shape[1] % 16 == 0
    if len(x) > 40:
        raise ValueError("too many rows")
    return launched(x.neg())


def halves(x, weight):
    return launched(x[::2] * weight)


def grouped(x, weight, groups):
    return launched(x.view(len(x), groups, -1).flip(1).flatten(1) * weight)


class Act(enum.Enum):
    RELU = 1
    NEG = 2


@dataclasses.dataclass
class Extras:
    shift: torch.Tensor
    factor: float


def nested(pair, extras, act, *more, dtype=torch.float32, **options):
    total = (pair[0] + pair[1]) * extras.factor + extras.shift + more[0]
    return launched((total.relu() if act is Act.RELU else -total).to(dtype))


def labelled(x, label):
    return launched(x * len(label))


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


class Scale(torch.autograd.Function):
    @staticmethod
    @logged
    def forward(ctx, x, weight, flip=False):
        ctx.save_for_backward(x, weight)
        return launched(x * weight)

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        return launched(dy * weight), (dy * x).sum(0), None


class Unused(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return launched(-x)


class Thrifty(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return launched(-x)

    @staticmethod
    def backward(ctx, dy):
        return ctx.saved_tensors[0].data.copy_(-dy).clone()


class Shifter:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, x):
        return launched(x + self.amount)

    @classmethod
    def negate(cls, x):
        return launched(-x)


def _make(factor):
    return lambda x: launched(x * factor)


triple = _make(3)


@logged
def decorated(x):
    return launched(x.softmax(0))


def with_a_handle(x, handle):
    return launched(x)


def with_statistics(x):
    return launched((x - x.mean(1, keepdim=True), x.mean(1), x.var(1, correction=0)))


def row_maxima(x):
    return launched(x.amax(1))


def wide_sums(x, bias):
    return launched(x.float().sum(1) + (0 if bias is None else bias.float().sum()))


def masked(logits, keep, additive):
    return launched(torch.where(keep > 0, logits, 0) + additive)


def embed(table, ids):
    return launched(table[ids])


def narrow_picks(table, ids, rows, expert_idx, slots, codes):
    assert len(slots.unique()) == len(slots)
    return launched(sum(table[each.long()] for each in (ids, rows, expert_idx, slots)) + codes)


def flagged(x, bias, has_bias, negate, inplace):
    return launched((x + bias if has_bias else x) * (1 - 2 * negate))


def head(x, k, zeros):
    return launched(x + zeros)


def falls_back(x):
    return x + 1
