"""Wrong kernels are caught, with the right kind."""

import math

import pytest
import torch
import torch.nn.functional as F
from oracle_gallery import GALLERY, flash_attention, layer_norm, quantise, single
from oracle_support import FLOATS, Values, ask, chain_sum, outcome


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def one_up(x):
    return torch.nextafter(x, torch.full_like(x, math.inf))


class Mild(Values):
    def __call__(self, *shape, limit=None, masked=False):
        return torch.from_numpy(self.rng.uniform(0.1, 0.9, shape)).float()


@pytest.mark.parametrize("name", GALLERY)
def test_one_element_off_by_a_hundredth_is_a_mismatch(name):
    entry = GALLERY[name]
    inputs = entry.draw(Mild(3))
    result = entry.reference(*(x.clone() for x in inputs))
    first = (result[0] if isinstance(result, tuple) else result).contiguous().clone()
    elements = first.view(-1)
    place = elements.abs().nan_to_num().argmax()
    elements[place] = elements[place].nan_to_num() * 1.01 + 1e-3 if first.is_floating_point() else elements[place] - 1
    got = (first, *result[1:]) if isinstance(result, tuple) else first
    assert outcome(entry.reference, got, *inputs) == "mismatch"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "reference",
    [torch.clone, torch.ceil, torch.neg, torch.amax, lambda x: x + x.flip(0), lambda x: x * x, lambda x: x.mul_(3)],
)
def test_exact_and_correctly_rounded_ops_get_no_slack(reference, dtype):
    x = noise(50, dtype=dtype) * 10
    assert outcome(reference, one_up(reference(x.clone())), x) == "mismatch"


def test_a_copy_may_not_flush():
    assert outcome(torch.clone, torch.zeros(1), torch.tensor([1e-40])) == "mismatch"


def test_large_integers_are_compared_exactly():
    x = torch.tensor([2**60])
    assert outcome(lambda x: x + 1, x, x) == "mismatch"


@pytest.mark.parametrize("reference", [lambda x: x.bfloat16(), lambda x: (x.double() * 1).bfloat16()])
def test_a_cast_must_round_to_nearest_even(reference):
    tie = torch.tensor([1 + 2.0**-8])
    assert outcome(reference, torch.tensor([1 + 2.0**-7]).bfloat16(), tie) == "mismatch"


@pytest.mark.parametrize("scale", [1.0, 0.25, 3.0])
def test_a_wrong_tie_rule(scale):
    x = torch.tensor([[127, 0.5, 2.5, 3.0]]) * scale
    away = (x / scale + 0.5).floor()
    assert outcome(quantise, (away.to(torch.int8), torch.tensor([[scale]])), x) == "mismatch"
    assert outcome(lambda x: (x / scale).round() * 0.1, away * 0.1, x) == "mismatch"


@pytest.mark.parametrize(
    "reference", [lambda x: x.argmax(), lambda x: (x * 2 + 1).argmax(), lambda x: (x[:, None] @ x[:1]).argmax()]
)
def test_exact_ties_go_to_the_first_index(reference):
    assert outcome(reference, torch.tensor(2), torch.tensor([3.0, 1.0, 3.0])) == "mismatch"


def test_a_strict_comparison_is_not_a_loose_one():
    x = torch.tensor([0.1, 0.5])
    assert outcome(lambda x: x > 0.1, x >= 0.1, x) == "mismatch"
    assert outcome(lambda x: x * 3 > 1.5, x * 3 >= 1.5, x) == "mismatch"


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.parametrize("reference", [torch.dot, lambda x, y: (x * y).sum(), single(lambda x, y: (x * y).sum())])
def test_a_half_precision_accumulator(reference, dtype):
    x, y = (torch.full((200,), value, dtype=dtype) for value in (0.7, 1.1))
    assert outcome(reference, chain_sum(x * y), x, y) == "mismatch"


def test_one_term_missing_from_a_long_exact_sum():
    x = torch.ones(200_000)
    assert outcome(torch.sum, x[1:].sum(), x) == "mismatch"
    assert outcome(lambda x: (x * x).sum(), x[1:].sum(), x) != "pass"


def test_variance_in_one_pass():
    x, weight, bias = 300 + noise(2, 64) / 10, torch.ones(64), torch.zeros(64)
    mean = x.mean(1, keepdim=True)
    got = (x - mean) / (x.square().mean(1, keepdim=True) - mean**2 + 1e-5).sqrt()
    assert outcome(layer_norm, got, x, weight, bias) == "mismatch"


@pytest.mark.parametrize(
    ("reference", "kernel", "x"),
    [
        (lambda x: x.softmax(0), lambda x: x.exp() / x.exp().sum(), [100.0, 99.0]),
        (lambda x: x.softmax(0), lambda x: x * math.nan, [-math.inf, 0.0]),
        (lambda x: x.softmax(0), torch.zeros_like, [-math.inf, -math.inf]),
        (torch.tanh, lambda x: ((2 * x).exp() - 1) / ((2 * x).exp() + 1), [50.0]),
        (F.softplus, lambda x: x.exp().log1p(), [100.0]),
        (lambda x: F.normalize(x, dim=0), lambda x: x / x.norm(), [0.0, 0.0]),
        (torch.amax, lambda x: x.nan_to_num().amax(), [math.nan, 1.0]),
        (torch.sum, lambda x: x.nansum(), [math.nan, 3e38, 3e38]),
        (lambda x: x + x, lambda x: x, [3e38]),
    ],
)
def test_nan_and_infinity_must_match(reference, kernel, x):
    x = torch.tensor(x)
    assert outcome(reference, kernel(x), x) == "mismatch"


def test_squares_that_overflow_half_precision_where_the_reference_does_not():
    x = torch.tensor([300.0, 1.0], dtype=torch.float16)
    reference = single(lambda x: x * x.square().mean().rsqrt())
    assert outcome(reference, x * (x * x).mean().rsqrt(), x) == "mismatch"


def test_angles_in_half_precision():
    x, angle = noise(300, dtype=torch.bfloat16), torch.arange(300) * 0.9
    got = x * angle.bfloat16().cos()
    assert outcome(lambda x: (x * (torch.arange(300) * 0.9).cos()).to(x.dtype), got, x) == "mismatch"


def test_attention_with_a_slightly_wrong_scale():
    q, k, v = (noise(1, 2, 20, 16 + extra, dtype=torch.float16)[..., :16] for extra in range(3))
    reference = GALLERY["attention"].reference
    assert outcome(reference, flash_attention(q, k, v), q, k, v) == "pass"
    assert outcome(reference, flash_attention(q * 1.02, k, v), q, k, v) == "mismatch"


@pytest.mark.parametrize(
    ("reference", "kernel", "x"),
    [
        (F.softplus, lambda x: (1 + x.exp()).log(), [-17.0]),
        (torch.expm1, lambda x: x.exp() - 1, [1e-6]),
        (torch.sinh, lambda x: (x.exp() - (-x).exp()) / 2, [1e-8]),
        (lambda x: x.log_softmax(0), lambda x: x - x.logsumexp(0), [5000.0, 5000.5]),
    ],
)
def test_lost_digits_are_imprecise_unless_strict(reference, kernel, x):
    x = torch.tensor(x)
    assert outcome(reference, kernel(x), x) == "imprecise"
    assert outcome(reference, kernel(x), x, tolerance="strict") == "mismatch"


def test_a_fault_names_its_worst_element():
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    (fault,) = ask(torch.clone, torch.tensor([[1.0, 2.5], [0.0, 4.0]]), x).faults
    assert (fault.signature, fault.summary) == (
        "result: values",
        "result[1, 0] is 0.0, expected 3.0 (2 of 4 elements wrong)",
    )
    assert fault.details == {
        "output": "result",
        "index": [1, 0],
        "got": 0.0,
        "expected": 3.0,
        "allowance": 0.0,
        "wrong": 2,
    }


@pytest.mark.parametrize("scale", [1.0, 0.25])
def test_a_half_added_in_float64_is_a_rounding_to_nearest(scale):
    x = torch.tensor([0.5 - 2.0**-25]) * scale
    assert outcome(lambda x: ((x / scale).double().abs() + 0.5).floor().int(), torch.ones(1).int(), x) == "mismatch"
    assert outcome(lambda x: (x / scale + 0.5).floor().int(), torch.ones(1).int(), x) != "mismatch"
