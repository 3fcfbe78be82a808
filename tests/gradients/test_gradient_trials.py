"""What is differentiated and compared, for each way in which a target can be written."""

import numpy as np
import pytest
import torch
from commands import declare
from gradient_support import draw, fused, make, outcomes

from fuzzer import Choice, Derived, Int, Tensor
from fuzzer.cases.case import Case, TensorData, is_upstream
from fuzzer.cases.describing import describe_layout
from fuzzer.cases.edits import Edit
from fuzzer.cases.encoding import decode, encode, fingerprint
from fuzzer.cases.fitting import fit
from fuzzer.engine.common.gradients import may_be_a_consequence, may_come_of, without_upstream
from fuzzer.errors import TargetError

MATRIX = Tensor("M N", low=-4, high=4)
INPUTS = dict(M=Int(1, 4), N=Int(2, 9), x=MATRIX)


def signatures(launcher, reference, inputs=None, gradients=("x",), **keywords):
    target = make(launcher, reference, INPUTS | (inputs or {}), gradients=gradients, **keywords)
    results = outcomes(target, draw(target, 10))
    return {fault.signature for each in results for fault in each.faults} | {each.skipped for each in results} - {""}


def upstream_of(case):
    return {name: data for name, data in case.tensors.items() if is_upstream(name)}


def doubled(x, slope=2):
    return fused(lambda x: 2 * x, lambda g, y, x: slope * g, x)


class InPlace(torch.autograd.Function):
    """As a kernel does, it writes behind autograd's back."""

    @staticmethod
    def forward(context, x, slope, is_marked):
        context.slopes = x.cos() * slope
        x.data.sin_()
        if is_marked:
            context.mark_dirty(x)
        return x

    @staticmethod
    def backward(context, upstream):
        return upstream * context.slopes, None, None


def test_upstream_gradients_come_as_autograd_hands_them_over():
    target = make(doubled, lambda x: (x.sum(), {"a": x.T, "n": x.argmax()}, x.detach(), 3), INPUTS, gradients="x")
    cases = draw(target, 100)
    for case in cases:
        shapes = {name: data.shape for name, data in upstream_of(case).items()}
        assert shapes == {"upstream(result[0])": (), "upstream(result[1]['a'])": case.tensors["x"].shape[::-1]}
        assert case.elements == case.tensors["x"].values.size
        assert fingerprint(fit(target, decode(*encode(case)), Edit(), 1 << 20)) == fingerprint(case)
    matrices = [case.tensors["upstream(result[1]['a'])"] for case in cases]
    layouts = " ".join(describe_layout(each) for each in matrices if not each.is_dense)
    assert all(word in layouts for word in ("transposed", "broadcast", "gaps", "an offset")) and "2**31" not in layouts
    assert 4 < max(np.abs(each.values).max() for each in matrices) <= 8


def test_the_upstream_gradient_can_be_described_and_follows_an_edit():
    upstream = dict(low=1, high="N", layout="contiguous")
    target = make(doubled, lambda x: x[:, 1:], INPUTS, gradients="x", upstream=upstream)
    for case in draw(target, 20):
        (data,) = upstream_of(case).values()
        assert data.is_dense and 1 <= data.values.min() <= data.values.max() <= case.inputs["N"]
        assert fit(target, case, Edit({"M": 1, "N": 2}), 1 << 20).tensors["upstream(result)"].shape == (1, 1)
    assert (fit(target, without_upstream(case), Edit(), 1 << 20).tensors["upstream(result)"].values == 1).all()


def test_a_batch_that_loses_a_size_keeps_its_layout():
    target = declare("x=Tensor('*batch 3', layout='any')")
    case = Case({"batch": (1, 2), "x": TensorData(np.arange(6, dtype="float32").reshape(1, 2, 3), (8, 1, 2), 1)})
    x = fit(target, case, Edit({"batch": (2,)}), 1 << 20).tensors["x"]
    assert (x.values.tolist(), x.strides, x.offset) == ([[0, 1, 2], [3, 4, 5]], (1, 2), 1)


def test_every_differentiable_part_of_a_nested_result_is_seeded():
    def nested(second):
        return lambda x: {"a": [2 * x, x.argmax()], "b": second(x).sum(0), "c": None}

    assert not signatures(nested(doubled), nested(lambda x: 2 * x))
    assert signatures(nested(lambda x: doubled(x, 3)), nested(lambda x: 2 * x)) == {"x.grad: values"}


def test_an_output_that_either_side_keeps_off_the_graph_gets_no_gradient():
    kept, free = lambda x: (2 * x, x.sum(1).detach()), lambda x: (2 * x, x.sum(1))
    assert not signatures(kept, free) and not signatures(free, kept)


def test_an_output_that_only_the_launcher_keeps_off_the_graph_is_warned_of():
    def caveats(reference):
        target = make(lambda x: (doubled(x), (x * x).detach()), reference, INPUTS, gradients=("x",))
        return [said for each in outcomes(target, draw(target, 1)) for said in each.caveats]

    (said,) = caveats(lambda x: (2 * x, x * x))
    assert said.startswith("upstream(result[1]) is not checked")
    assert caveats(lambda x: (2 * x, (x * x).detach())) == []


def test_a_tensor_that_the_reference_returns_twice_gets_two_upstream_gradients():
    def twice(x):
        return (2 * x,) * 2

    assert signatures(lambda x: (doubled(x), doubled(x)), twice) == set()
    assert signatures(lambda x: (doubled(x), doubled(x, slope=0)), twice) == {"x.grad: values"}


def test_gradients_are_compared_though_a_file_has_switched_autograd_off():
    with torch.no_grad():
        assert signatures(lambda x: doubled(x, 3), lambda x: 2 * x) == {"x.grad: values"}


def test_a_gradient_of_none_counts_as_zero():
    assert signatures(lambda x: 2 * x.detach(), lambda x: 2 * x) == {"x.grad: values"}
    assert not signatures(lambda x, w: 2 * x, lambda x, w: 2 * x + 0 * w, {"w": MATRIX}, ("x", "w"))
    assert signatures(lambda x, w: x + w, lambda x, w: x + w.detach(), {"w": MATRIX}, ("x", "w")) == {"w.grad: values"}


def test_inputs_that_are_none_or_integers_are_passed_over():
    inputs = {"T": Choice("float32", "int8"), "w": Tensor("N", "T", low=-4, high=4, optional=True)}
    assert not signatures(*[lambda x, w: x if w is None else x * w] * 2, inputs, ("x", "w"))
    assert not signatures(*[lambda x, w: x if w is None else x * w] * 2, inputs, ("w",))


@pytest.mark.parametrize("wide", [torch.float32, torch.float64])
def test_a_wider_result_on_either_side_gets_the_same_upstream_values(wide):
    inputs = {"x": Tensor("M N", "bfloat16", low=-4, high=4)}
    assert not signatures(doubled, lambda x: 2 * x.to(wide), inputs)
    assert not signatures(lambda x: doubled(x).float(), lambda x: 2 * x.to(wide), inputs)


def test_the_upstream_gradient_flows_through_compare():
    def padded(x):
        return torch.cat([2 * x[:, :1], 5 * x[:, 1:]], 1)

    def blanked(result):
        result[:, 1:] = 0
        return result

    for compare in (lambda result: result[:, :1], blanked):
        assert not signatures(padded, lambda x: 2 * x, compare=compare)
        assert signatures(lambda x: doubled(x, 3), lambda x: 2 * x, compare=compare) == {"x.grad: values"}
    assert not signatures(lambda x: x.flip(1), lambda x: x + 0, compare=lambda result: result.sort(1).values)


@pytest.mark.parametrize("returns", [lambda x: x, lambda x: None])
def test_a_change_in_place_is_differentiated(returns):
    for reference in (lambda x: x.copy_(x.sin()), lambda x: x.sin_() is None or None):
        assert not signatures(lambda x: returns(InPlace.apply(x, 1, True)), reference, writes="x")
        assert signatures(lambda x: returns(InPlace.apply(x, 2, True)), reference, writes="x") == {"x.grad: values"}
        assert not signatures(lambda x: InPlace.apply(x, 1, False), reference, writes="x")


def test_a_backward_pass_may_overwrite_its_upstream_gradient_its_result_and_scratch():
    def overwriting(saved):
        def backward(upstream, *tensors):
            tensors[saved].data.zero_()
            return upstream.contiguous().mul_(2)

        return lambda x: fused(lambda x: 2 * x, backward, x)

    assert not signatures(overwriting(0), lambda x: 2 * x)
    assert not signatures(overwriting(1), lambda x: 2 * x, scratch="x")
    assert signatures(overwriting(1), lambda x: 2 * x) == {"x"}


def test_derived_inputs_and_aliases_have_gradients_of_their_own():
    inputs = {"a": Derived(lambda x: x[:, :1]), "b": Derived(lambda x: x.softmax(1))}
    assert not signatures(lambda x, a, b: doubled(a) * b * x, lambda x, a, b: 2 * a * b * x, inputs, ("x", "a", "b"))
    assert signatures(lambda a, b: doubled(a, 3) * b, lambda a, b: 2 * a * b, inputs, ("a", "b")) == {"a.grad: values"}


def test_a_written_input_named_result_does_not_hide_what_is_returned():
    def adding(number):
        return lambda x, result: result.copy_(x).sum() + number

    assert signatures(adding(1), adding(2), {"result": MATRIX}, (), writes="result") == {"returned: values"}


def test_a_backward_pass_that_raises_hides_no_forward_bug():
    found = signatures(lambda x: fused(lambda x: x + 1, lambda g, y, x: 1 / 0, x), lambda x: 2 * x)
    assert "result: values" in found and any("ZeroDivisionError" in each for each in found)


def test_a_wrong_gradient_stands_beside_a_wrong_result_only_if_it_cannot_follow_from_it():
    def faults(launcher):
        target = make(launcher, lambda x: x * x, INPUTS | {"x": Tensor("M N", low=1, high=2)}, gradients="x")
        return {tuple(fault.signature for fault in each.faults) for each in outcomes(target, draw(target, 10))}

    assert ("result: values", "x.grad: values") in faults(lambda x: x * x + x)
    assert faults(lambda x: (x * x).exp()) == {("result: values",)}


def test_a_gradient_may_be_put_down_to_the_result_or_an_earlier_gradient():
    def fault(launcher):
        target = make(launcher, lambda x, w: (x * w).exp(), INPUTS | {"w": MATRIX}, gradients=("x", "w"))
        return next(fault for each in outcomes(target, draw(target, 5)) for fault in each.faults)

    result, x, w = map(
        fault, [lambda x, w: x + w, lambda x, w: (x.detach() * w).exp(), lambda x, w: (x * w.detach()).exp()]
    )
    assert may_come_of(x, result) and may_come_of(w, result) and may_come_of(w, x)
    assert not (may_come_of(x, w) or may_come_of(w, w) or may_be_a_consequence(result))


def test_a_call_that_must_be_refused_has_no_backward_pass():
    def launcher(x):
        assert len(x) > 1
        return doubled(x)

    assert not signatures(launcher, lambda x: 2 * x[[0, 1, *range(2, len(x))]], rejects=lambda M: M == 1)


def test_inputs_that_the_reference_has_no_answer_for_are_not_blamed_on_autograd():
    (reason,) = signatures(lambda x: doubled(x) if len(x) > 2 else None, lambda x: 2 * x if len(x) > 2 else None)
    assert "nothing to compare" in reason


def test_a_reference_without_a_gradient_is_no_pass():
    (reason,) = signatures(doubled, lambda x: 2 * x.detach())
    assert "no path from x" in reason
    with pytest.raises(TargetError, match=r"the reference raised.*requires grad"):
        signatures(doubled, lambda x: 2 * x.numpy())
    with pytest.raises(TargetError, match=r"compare raised.*requires grad"):
        signatures(doubled, lambda x: 2 * x, compare=lambda result: result.numpy())
    with pytest.raises(TargetError, match=r"gradients names 'w', which is int64\[\] and no tensor of floats"):
        signatures(lambda w: w, lambda w: w, {"w": Derived(lambda x: x.argmax())}, ("w",))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ("gradients=('weigth',)", "gradients names 'weigth', which is no tensor in inputs; did you mean 'weight'"),
        ("gradients=('N',)", "gradients names 'N', which is no tensor"),
        ("gradients=True", "gradients takes the names of inputs"),
        ("gradients='index'", "gradients names 'index', but a tensor of int64 has none"),
        ("gradients='weight'", "gradients names 'weight', which the launcher does not take"),
        ("gradient=('weight',)", "did you mean 'gradients'"),
        ("upstream=dict(low=0)", "it needs gradients"),
    ],
)
def test_bad_declarations_are_refused(keywords, message):
    with pytest.raises(TargetError, match=message):
        declare("N=Int(1, 4), weight=Tensor('N'), index=Tensor('N', 'int64')", keywords)


@pytest.mark.parametrize(
    ("upstream", "message"),
    [
        ({"hihg": 1}, "upstream: there is no key 'hihg'; did you mean 'high'"),
        ({"layout": "dense"}, "upstream: there is no layout 'dense'"),
        ({"low": "K"}, "upstream: 'K' is not in inputs"),
        (MATRIX, "write upstream as a dict"),
    ],
)
def test_a_bad_upstream_is_refused(upstream, message):
    with pytest.raises(TargetError, match=message):
        make(doubled, doubled, INPUTS, gradients="x", upstream=upstream)


def test_the_base_of_views_is_refused_with_the_views_to_name():
    with pytest.raises(TargetError, match="none flows back through Derived, so name 'a'"):
        make(lambda a: a, lambda a: a, INPUTS | {"a": Derived(lambda x: x[0])}, gradients="x")
