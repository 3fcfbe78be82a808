"""The tests that `init` watches. It is run under the name test_watched.py."""

import pytest
import torch
import torch_npu  # noqa: F401
import triton
from shop import ops
from shop.ops import Scale, launched
from shop.ops import decorated as normalised

scale = Scale.apply


def rand(*shape, **options):
    return torch.randn(shape, device="npu", **options)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.device("npu"):
        yield


def test_failing_first():
    x = rand(3, 5)
    normalised(x), torch.softmax(x, 0)
    raise AssertionError


def plain_bias_add(factor, b, a, wide=False):
    assert wide
    return a * factor if b is None else a * factor + b


@pytest.mark.parametrize(("shape", "dtype"), [((3, 40), torch.float16), ((2, 5, 24), torch.float32)])
def test_bias_add(shape, dtype):
    x, bias = rand(*shape, dtype=dtype), rand(shape[-1], dtype=dtype)
    ops.bias_add(x, bias, scale=0.5), plain_bias_add(0.5, bias.double(), x.double(), wide=True)
    ops.bias_add(x, scale=2.0), plain_bias_add(2.0, None, x.cpu(), wide=True)
    with pytest.raises(RuntimeError):
        ops.bias_add(x, rand(1000))


@pytest.mark.parametrize(("m", "n"), [(3, 20), (7, 33)])
def test_sizes(m, n):
    ops.gated(rand(m, 2 * n + 8)[:, : 2 * n], rand(n), n)
    ops.flat_pick(rand(m, n, 5), rand(m * n))
    ops.padded(rand(m, n), torch.rand(n + 1), m * n, triton.next_power_of_2(n))
    ops.grouped(rand(5, m * n), rand(m * n), m)


@pytest.mark.parametrize(("m", "n"), [(30, 50), (40, 90)])
def test_indices(m, n):
    labels = torch.randint(n, (m,))
    labels[::7] = -100
    ops.pick_labels(rand(m, n), labels)
    lengths = torch.randint(1, 9, (m,))
    offsets = torch.cat([torch.zeros(1), lengths.cumsum(0)]).int()
    ops.segment_firsts(rand(int(lengths.sum())), offsets, int(lengths.max()))
    ops.scatter(rand(n, 4), torch.randperm(n)[:m], rand(m, 4))
    ops.buckets(rand(m), rand(n).sort().values)
    ops.small_ints(torch.randint(2, 6, (n,), dtype=torch.int32))


@pytest.mark.parametrize(("m", "n"), [(30, 50), (40, 90)])
def test_narrow_indices(m, n):
    ids, rows, few = torch.randint(n, (m,)).short(), torch.randint(n, (m,)).byte(), torch.randint(20, (m,)).char()
    ops.narrow_picks(rand(n), ids, rows, few, torch.randperm(n)[:m].char(), torch.randint(16, (m,)).char())


def negated(x):
    return -x


def test_effects():
    x, y = rand(9), rand(9)
    ops.add_into(x, y, torch.empty_like(x))
    ops.add_into(x, y, x)
    negated(x), ops.spoils(x)
    x = rand(6, 4)
    ops.gram(x, x.t(), x.stride(0))


def test_single_calls():
    ops.in_tiles(rand(40, 64))
    ops.halves(rand(24), rand(12))


def plain_nested(pair, extras, act, more, dtype):
    total = (pair[0] + pair[1]) * extras.factor + extras.shift + more
    return (total.relu() if act is ops.Act.RELU else -total).to(dtype)


@pytest.mark.parametrize("act", list(ops.Act))
def test_nested(act):
    pair, extras, more = (rand(7), rand(7)), ops.Extras(rand(7), 2.0), rand(7)
    ops.nested(pair, extras, act, more, dtype=torch.float16, **{"odd key": 1})
    plain_nested(pair, extras, act, more, torch.float16)


def test_hostile_text():
    for label in ['"); import os; os._exit(3) #', "a\nb\\", "{x}'\u202e", ""]:
        ops.labelled(rand(3), label)


def plain_sums(x, bias):
    return x.sum(1) + (0 if bias is None else bias.sum())


def test_results_of_another_form():
    ops.with_statistics(rand(5, 3).t()), ops.row_maxima(rand(3, 5))
    x, bias = rand(3, 9, dtype=torch.float16), rand(9, dtype=torch.float16)
    ops.wide_sums(x, bias), plain_sums(x.float(), bias.float())
    ops.wide_sums(x, None), plain_sums(x.float(), None)


def test_what_few_calls_leave_open():
    keep = torch.arange(40) % 3 > 0
    ops.masked(rand(40).masked_fill(keep, -1e9), keep.float(), torch.zeros(40).masked_fill(keep, -torch.inf))
    ops.embed(rand(100, 16), torch.tensor([3, 0, 2]))
    ops.flagged(rand(4), rand(4), True, True, False), ops.flagged(rand(4), None, False, False, False)
    ops.Unused.apply(rand(4)), ops.Thrifty.apply(rand(4, requires_grad=True)).sum().backward()
    ops.head(rand(4, 7), 4, torch.zeros(1, 7))


def own_launcher(x):
    return launched(x + 2)


def test_forms():
    x, weight = rand(3, 8, requires_grad=True), rand(8, requires_grad=True)
    scale(x, weight).sum().backward()
    ops.Shifter(2.5)(rand(4)), ops.Shifter.negate(rand(4)), ops.triple(rand(4)), own_launcher(rand(4))
    ops.with_a_handle(rand(4), (each for each in ())), ops.falls_back(rand(4))

    def local(x):
        return launched(x)

    local(rand(4))
