"""`imprecise` is for lost low digits: flushed tails and biases are mismatches, and sound kernels are not."""

import pytest
import torch
import torch.nn.functional as F
from careless_gallery import CARELESS, gelu, layer_norm, mean, rms_norm
from oracle_gallery import fast_exp, single, stepwise_softmax
from oracle_support import FLOATS, Values, ask, outcome

HALVES = FLOATS[1:]


def uniform(low, high, *shape, dtype=torch.float32):
    return (low + (high - low) * torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape)))).to(dtype)


def silu(x):
    return x / (1 + fast_exp(-x))


def sigmoid(x):
    return 1 / (1 + fast_exp(-x))


def softmax(x):
    return stepwise_softmax(x[None])[0]


# The reference, a right kernel, a wrong one, and the range of the input.
TAILS = {
    "exp flushed": (torch.exp, fast_exp, lambda x: torch.where(x < -16, 0, x.exp()), -80, 0),
    "exp clamped": (torch.exp, fast_exp, lambda x: x.clamp(min=-15).exp(), -80, 0),
    "exp2 flushed": (torch.exp2, lambda x: 2**x, lambda x: torch.where(x < -21, 0, x.exp2()), -100, 0),
    "sigmoid flushed": (torch.sigmoid, sigmoid, lambda x: torch.where(x < -15, 0, x.sigmoid()), -40, 40),
    "sigmoid clamped": (torch.sigmoid, sigmoid, lambda x: x.clamp(-15, 15).sigmoid(), -40, 40),
    "silu flushed": (F.silu, silu, lambda x: torch.where(x < -16, 0, F.silu(x)), -20, 20),
    "gelu flushed": (gelu, lambda x: F.gelu(x, approximate="tanh"), lambda x: torch.where(x < -3, 0, gelu(x)), -4, 4),
    "softmax flushed": (lambda x: x.softmax(0), softmax, lambda x: F.threshold(softmax(x), 4e-7, 0), -20, 0),
    "softmax clamped": (lambda x: x.softmax(0), softmax, lambda x: softmax((x - x.max()).clamp(min=-13)), -20, 0),
    "gaussian flushed": (
        lambda x: (-x * x).exp(),
        lambda x: fast_exp(-x * x),
        lambda x: torch.where(x.abs() > 3.8, 0, (-x * x).exp()),
        -6,
        6,
    ),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", TAILS)
def test_a_function_must_keep_its_tail(name, dtype):
    reference, right, wrong, low, high = TAILS[name]
    x = uniform(low, high, 200, dtype=dtype)
    assert [outcome(single(reference), single(kernel)(x), x) for kernel in (right, wrong)] == ["pass", "mismatch"]


def test_a_sigmoid_by_way_of_tanh_is_imprecise_until_it_has_no_digit_left():
    found = [outcome(torch.sigmoid, (1 + (x / 2).tanh()) / 2, x) for x in torch.tensor([[-9.0], [-20.0]])]
    assert found == ["imprecise", "mismatch"]


def normalised(x, count=0, centre=0, eps=1e-5):
    n = x.shape[1]
    centred = x - x.sum(1, keepdim=True) / (n + centre)
    return centred / (centred.square().sum(1, keepdim=True) / (n + count) + eps).sqrt()


def by_rms(x, count=0):
    return x * (x.square().sum(1, keepdim=True) / (x.shape[1] + count) + 1e-6).rsqrt()


def affine(normal):
    return normal * uniform(0.5, 2, normal.shape[1]) + uniform(-0.5, 0.5, 1, normal.shape[1])


def torchs_layer_norm(x):
    return F.layer_norm(x, x.shape[1:])


# The reference, and a kernel of the input and of a slip, which is 0 or 1. For float16 the rows are 8 times as long,
# and `size` makes a slip an eighth as large.
BIASES = {
    "layer norm by n - 1": (torchs_layer_norm, lambda x, slip, size: normalised(x, count=-slip)),
    "layer norm by n + 1": (torchs_layer_norm, lambda x, slip, size: normalised(x, count=slip)),
    "stepwise layer norm": (lambda x: layer_norm(x, 1, 0), lambda x, slip, size: normalised(x, count=-slip)),
    "affine layer norm": (lambda x: affine(torchs_layer_norm(x)), lambda x, slip, size: affine(normalised(x, -slip))),
    "layer norm's mean": (torchs_layer_norm, lambda x, slip, size: normalised(x, centre=slip / 2)),
    "layer norm's epsilon": (torchs_layer_norm, lambda x, slip, size: normalised(x, eps=1e-5 + slip * size * 0.02)),
    "rms norm": (lambda x: rms_norm(x, 1), lambda x, slip, size: by_rms(x, -slip)),
    "deviation": (lambda x: x.std(1, correction=0), lambda x, slip, size: x.std(1, correction=slip)),
    "softmax's sum": (lambda x: x.softmax(1), lambda x, slip, size: stepwise_softmax(x) / (1 + slip * size * 0.01)),
    "gelu's constant": (gelu, lambda x, slip, size: gelu(x) * (1 + slip * size * 0.01)),
    "centring": (
        lambda x: (x - mean(x)) * 0.3 + x,
        lambda x, slip, size: (x - mean(x)) * 0.3 + x / (1 + slip * size / 100),
    ),
}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", BIASES)
def test_a_small_bias_is_not_rounding(name, dtype):
    reference, kernel = BIASES[name]
    size = torch.finfo(dtype).eps / torch.finfo(torch.bfloat16).eps
    x = uniform(0.3, 3, 16, int(40 / size), dtype=dtype)
    found = [outcome(single(reference), kernel(x.float(), slip, size).to(dtype), x) for slip in (0, 1)]
    assert found == ["pass", "mismatch"]


def test_one_short_row_shows_a_wrong_count():
    x = uniform(10, 100, 1, 16, dtype=torch.bfloat16)
    assert outcome(torchs_layer_norm, normalised(x.float(), count=-1).bfloat16(), x) == "mismatch"


class Moderate(Values):
    """Inside the range of float16 after any step, and often alike, so that their roundings do not average out."""

    spreads = (2, 2, 1, 0)

    def __call__(self, *shape, limit=None, masked=False):
        spread = self.rng.choice(self.spreads)
        scale = min(limit, 10 ** self.rng.uniform(0, 1))
        return torch.from_numpy(scale * (1 - spread * self.rng.random(shape))).to(self.dtype)


@pytest.mark.parametrize("name", CARELESS)
def test_intermediates_in_half_precision_are_advice(name):
    entry, found = CARELESS[name], set()
    for seed in (seed for seed in range(18) if seed % 3):
        inputs = entry.draw(Moderate(seed))
        found |= {outcome(entry.reference, kernel(*inputs), *inputs) for kernel in entry.kernels}
    assert found - {"pass"} == {"imprecise"}


@pytest.mark.parametrize("dtype", HALVES)
def test_terms_that_cancel_by_chance_may_leave_no_digit(dtype):
    x = torch.tensor([1 + torch.finfo(dtype).eps], dtype=dtype)
    z = -(x * x)
    assert outcome(single(lambda x, y, z: x * y + z), x * x + z, x, x, z) == "imprecise"


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_loss_may_be_a_logsumexp_less_a_logit(dtype):
    x, labels = torch.tensor([[20, 0], [900, 890], [12, 6]], dtype=dtype), torch.zeros(3, dtype=torch.int64)
    got = x.float().logsumexp(1) - x[:, 0]
    assert got[0] == 0
    assert outcome(lambda x: F.cross_entropy(x.float(), labels, reduction="none"), got, x) == "imprecise"


@pytest.mark.parametrize("dtype", HALVES)
def test_a_backward_pass_that_is_its_own_target_must_keep_a_digit(dtype):
    x, labels = torch.tensor([[9, 0]], dtype=dtype), torch.tensor([[1, 0]], dtype=dtype)
    reference = single(lambda x, labels: (x.softmax(1) - labels) * 3)
    found = [
        outcome(reference, ((softmax(x[0].float()).to(to) - labels) * 3).to(dtype), x, labels)
        for to in (torch.float32, dtype)
    ]
    assert found == ["pass", "mismatch"]


def test_the_worst_of_many_wrong_elements_is_reported():
    x = torch.ones(20_000)
    got = x * 1.001
    got[12_347] = -1
    (fault,) = ask(torch.clone, got, x).faults
    assert fault.details["index"] == [12_347]


def test_a_mismatch_is_reported_by_its_own_element_among_imprecise_ones():
    x = torch.tensor([-17.0, 1.0])
    (fault,) = ask(F.softplus, (1 + x.exp()).log() * 1.01, x).faults
    assert (fault.kind, fault.details["index"]) == ("mismatch", [1])
