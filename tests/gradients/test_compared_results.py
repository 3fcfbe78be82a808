"""What `compare` is given, and results that are NumPy's or have an item for each row."""

import collections

import numpy as np
import pytest
import torch
from gradient_support import draw, make, outcomes

from fuzzer import Choice, Int, Tensor

Extremes = collections.namedtuple("Extremes", "least most")


def signatures(launcher, reference, dtype="float32", inputs=None, **keywords):
    inputs = dict(M=Int(1, 9), N=Int(1, 40), x=Tensor("M N", dtype, low=-4, high=4)) | (inputs or {})
    target = make(launcher, reference, inputs, **keywords)
    return {fault.signature for each in outcomes(target, draw(target, 12)) for fault in each.faults}


@pytest.mark.parametrize("gradients", [(), ("x",)])
def test_compare_sees_an_input_as_it_was_drawn_though_the_reference_works_in_it(gradients):
    keywords = dict(compare=lambda result, x: torch.where(x > 1, result, 0), gradients=gradients)
    assert not signatures(lambda x: 2 * x, lambda x: x.mul_(2), **keywords)
    assert "result: values" in signatures(lambda x: 3 * x, lambda x: x.mul_(2), **keywords)


@pytest.mark.parametrize(
    "compare",
    [lambda result: result.float(), lambda result: result.double().sort().values, lambda result: result.tolist()],
)
def test_compare_may_widen_a_result_that_the_launcher_has_rounded(compare):
    assert not signatures(lambda x: (x.float() * (1 / 3)).half(), lambda x: x.float() / 3, "float16", compare=compare)
    assert signatures(lambda x: (x.float() * 0.34).half(), lambda x: x.float() / 3, "float16", compare=compare)


def test_that_keeps_the_fields_of_a_result_and_excuses_no_wrong_dtype():
    def extremes(x):
        return {"ends": Extremes(x.amin(1), x.amax(1)), "order": x.sort()}

    def picked(result):
        return result["ends"].most.float(), result["order"].values.float()

    assert not signatures(extremes, lambda x: extremes(x.float()), "float16", compare=picked)
    assert signatures(lambda x: x.half(), lambda x: x + 0, compare=lambda result: result[0]) == {"result: dtype"}


@pytest.mark.parametrize(
    ("reference", "compare"),
    [
        (lambda x: x.numpy() / 3, None),
        (lambda x: x / 3, lambda result: np.sort(result.numpy())),
        (lambda x: x / 3, lambda result: result.numpy().max()),
    ],
)
def test_a_result_from_numpy_has_an_allowance(reference, compare):
    assert not signatures(lambda x: x * (1 / 3), reference, compare=compare)
    assert signatures(lambda x: x * 0.334, reference, compare=compare) == {"result: values"}


@pytest.mark.parametrize(
    ("arranged", "signature"),
    [
        (list, "result[0]: values"),
        (lambda y: (None, {"rows": y.unbind()}), "result[1]['rows'][0]: values"),
        (lambda y: [y[0] * 0, y], "result[1]: values"),
    ],
)
def test_one_bug_has_one_signature_in_whichever_row_it_shows(arranged, signature):
    def last_row_wrong(x):
        return arranged(torch.cat([x[:-1], x[-1:] + 1]))

    assert signatures(last_row_wrong, lambda x: arranged(x)) == {signature}


def test_an_optional_part_of_a_result_keeps_its_own_signature():
    launcher, reference = (lambda x, more: (x, x + 1)[: 1 + more]), (lambda x, more: (x, x)[: 1 + more])
    assert signatures(launcher, reference, inputs=dict(more=Choice(False, True))) == {"result[1]: values"}


def test_a_launcher_may_return_the_inputs_that_it_wrote_and_nothing_else():
    def reference(x, y):
        x.neg_(), y.mul_(2)

    keywords = dict(inputs=dict(y=Tensor("N", low=1, high=2)), writes=("x", "y"))
    assert not signatures(lambda x, y: (y.mul_(2), x.neg_()), reference, **keywords)
    assert not signatures(lambda x, y: reference(x, y) or y, reference, **keywords)
    assert signatures(lambda x, y: (x.neg_(), y.mul_(3)), reference, **keywords)
    assert signatures(lambda x, y: (x.neg_(), y.mul_(2) + 1), reference, **keywords)


def test_a_kernels_static_assert_is_a_refusal():
    class CompilationError(Exception):
        error_message, src, node = "N is too large", "", None

    def launcher(x, N):
        if N > 8:
            raise CompilationError
        return -x

    assert not signatures(launcher, lambda x: -x, rejects=lambda N: N > 8)
    assert signatures(lambda x: -x, lambda x: -x, rejects=lambda N: N > 8)
