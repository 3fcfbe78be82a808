"""No correct backward pass is accused, most of it is judged, and a slightly wrong one is caught."""

import statistics

import pytest
import torch
import torch.nn.functional as F
from gradient_gallery import KINKED, SIZES, SMOOTH, Entry
from gradient_support import draw, fused, make, outcomes

from fuzzer import Int, Tensor
from fuzzer.cases.case import Case, TensorData
from fuzzer.oracle.gradients import judge_with_gradients
from fuzzer.oracle.verdict import Question

GALLERY = SMOOTH | KINKED


def target_of(entry, backward, **keywords):
    launchers = lambda x: fused(entry.reference, backward, x), lambda x, w: fused(entry.reference, backward, x, w)
    tensors = dict(zip("xw", entry.specs, strict=False))
    variables = [name for name, spec in tensors.items() if spec.dtype == "T"]
    inputs = SIZES | {"N": Int(1, 40)} | tensors
    return make(launchers[len(tensors) - 1], entry.reference, inputs, gradients=variables, **keywords)


def outcome_at(entry, values, **keywords):
    x = TensorData.dense(torch.tensor([values]).numpy())
    upstream = TensorData.dense(torch.ones_like(entry.reference(torch.tensor([values]))).numpy())
    return outcomes(
        target_of(entry, entry.backward, **keywords), [Case({"T": "float32", "x": x, "upstream(result)": upstream})]
    )[0]


@pytest.mark.parametrize("name", GALLERY)
def test_a_correct_backward_pass_is_clean_and_a_skewed_one_is_not(name):
    entry = GALLERY[name]
    target = target_of(entry, entry.backward)
    cases = draw(target, 9)
    results = outcomes(target, cases)
    assert not [(each.faults, each.skipped) for each in results if each.faults or each.skipped]
    assert statistics.median(each.judged / each.outputs for each in results) >= entry.judged

    def skewed(*tensors):
        gradients = entry.backward(*tensors)
        return (gradients[0] * 1.05, *gradients[1:]) if isinstance(gradients, tuple) else gradients * 1.05

    wrong = target_of(entry, skewed)
    faults = (fault for case in cases for fault in outcomes(wrong, [case])[0].faults)
    assert any((fault.kind, fault.signature) == ("mismatch", "x.grad: values") for fault in faults)


@pytest.mark.parametrize("tolerance", ["auto", "strict", "exact", "vendor", {"atol": 1e-3}])
def test_a_kink_excuses_only_its_own_element(tolerance):
    assert not outcome_at(KINKED["relu"], [0.0, 1.0, -1.0], tolerance=tolerance).faults
    leaky = Entry(KINKED["relu"].reference, lambda g, y, x: torch.where(x >= 0, g, g / 8))
    (fault,) = outcome_at(leaky, [0.0, 1.0, -1.0], tolerance=tolerance).faults
    assert (fault.kind, fault.details["index"], fault.details["wrong"]) == ("mismatch", [0, 2], 1)
    assert fault.details["allowance"] == pytest.approx({"vendor": 1e-4, "{'atol': 0.001}": 1e-3}.get(str(tolerance), 0))


@pytest.mark.parametrize("slope", [lambda x: x / x.abs(), lambda x: torch.where(x == 0, 3, x.sign())])
def test_a_kink_does_not_excuse_what_is_no_slope_of_either_side(slope):
    entry = Entry(lambda x: x.abs(), lambda g, y, x: g * slope(x))
    assert [fault.kind for fault in outcome_at(entry, [0.0, 1.0]).faults] == ["mismatch"]


@pytest.mark.parametrize("tolerance", ["auto", "vendor"])
@pytest.mark.parametrize("reference", [lambda x: x.abs(), lambda x: x.max(-1).values, lambda x: x.topk(1).values])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_no_jump_excuses_a_gradient_that_is_not_finite(tolerance, reference, value):
    entry = Entry(reference, lambda g, y, x: torch.full_like(x, value))
    assert [fault.kind for fault in outcome_at(entry, [0.0, 0.0], tolerance=tolerance).faults] == ["mismatch"]


def test_a_row_that_is_masked_whole_is_a_tie():
    assert not any(outcome_at(KINKED[name], [-torch.inf] * 3).faults for name in ("amax", "max", "topk", "pool"))


@pytest.mark.parametrize(
    ("reference", "backward", "values"),
    [
        (lambda x: x.logsumexp(-1), SMOOTH["logsumexp"].backward, [torch.inf, 1.0]),
        (lambda x: (x[:, 0] - x[:, 1]).abs(), lambda g, y, x: torch.tensor([[1.0, -1.0]]), [-torch.inf] * 2),
        (lambda x: x * x / 1024, lambda g, y, x: 2 * x / 1024, [3e38]),
    ],
)
def test_no_kernel_is_held_to_autograds_way_with_extreme_values(reference, backward, values):
    outcome = outcome_at(Entry(reference, backward), values)
    assert not outcome.faults and outcome.judged < outcome.outputs


def test_a_masked_logit_has_a_gradient_of_zero():
    entry = Entry(lambda x: x.softmax(-1), lambda g, y, x: y * (g - (g * y).sum()) + 0 * x, (Tensor("M N", "T"),))
    (fault,) = outcome_at(entry, [-torch.inf, 1.0]).faults
    assert (fault.kind, fault.details["got"], fault.details["expected"]) == ("mismatch", "nan", 0)


@pytest.mark.parametrize(("name", "values"), [("relu", [0.0, 1.0]), ("sqrt", [0.0, 1.0])])
def test_a_gradient_that_is_not_defined_does_not_count_as_judged(name, values):
    outcome = outcome_at(KINKED[name], values)
    assert outcome.outputs == 4 and outcome.judged in (2, 3)


def kinds_of_gradient(reference, x, got, upstream):
    """For a reference that works in float32, and a kernel that rounds `got` to the input's type."""

    def backward(inputs):
        leaf = inputs["x"].requires_grad_()
        return {"x.grad": torch.autograd.grad(reference(leaf.float()), leaf, inputs["upstream"])[0]}

    def inputs():
        return {"x": x.clone(), "upstream": upstream.clone()}

    verdict = judge_with_gradients(Question(inputs, backward, {"x.grad": got.to(x.dtype)}, gradients={"x.grad": "x"}))
    return [str(fault.kind) for fault in verdict.faults]


LABELS, HOT = torch.tensor([0, 0, 0]), torch.tensor([[1.0, 0.0]] * 3)


def label_last(g, x, stored):
    return stored(x.softmax(1) * g[:, None]) - HOT * g[:, None]


# The reference, and its backward pass, which passes one intermediate through `stored`.
CANCELLING = {
    "cross-entropy": (lambda x: F.cross_entropy(x, LABELS, reduction="none"), label_last),
    "mean loss": (lambda x: F.cross_entropy(x, LABELS), lambda g, x, stored: label_last(g.expand(3) / 3, x, stored)),
    "logsumexp": (lambda x: x.logsumexp(1) - x[:, 0], label_last),
    "log-softmax": (lambda x: -(x.log_softmax(1) * HOT).sum(1), label_last),
    "binary": (
        lambda x: F.binary_cross_entropy_with_logits(x, HOT, reduction="none"),
        lambda g, x, stored: (stored(x.sigmoid()) - HOT) * g,
    ),
    "sigmoid": (torch.sigmoid, lambda g, x, stored: g * x.sigmoid() * (1 - stored(x.sigmoid()))),
    "tanh": (lambda x: (x / 2).tanh(), lambda g, x, stored: g / 2 * (1 - stored((x / 2).tanh()) ** 2)),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", CANCELLING)
def test_a_gradient_may_lose_low_digits_but_not_all(name, dtype):
    reference, backward = CANCELLING[name]

    def kinds(lead, stored):
        x = torch.tensor([[lead, 0.0], [1.0, 0.5], [-1.0, 2.0]])
        g = torch.full_like(reference(x), 0.7)
        return kinds_of_gradient(reference, x.to(dtype), backward(g, x, lambda y: y.to(stored).float()), g)

    assert [kinds(10, torch.float32), kinds(3, dtype), kinds(10, dtype)] == [[], ["imprecise"], ["mismatch"]]


def test_a_softmax_may_work_from_its_saved_result_as_torchs_does():
    x, g = torch.tensor([[8.0, 0.0]]).bfloat16(), torch.tensor([[3.0, 1.0]])
    y = x.softmax(1).float()
    got = SMOOTH["softmax"].backward(g, y, x)
    assert got[0, 0] < 0
    assert kinds_of_gradient(lambda x: x.softmax(1), x, got, g) == ["imprecise"]
