"""One bug is not reported again for each gradient, and a second one is not taken for the first."""

from types import SimpleNamespace

import numpy as np
import torch.nn.functional as F
from gradient_gallery import layer_norm_backward
from gradient_support import fused, make, outcomes

from fuzzer import Int, Tensor
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.edits import Edit
from fuzzer.cases.fitting import fit, outline
from fuzzer.engine.investigation.related import cause_nearby

INPUTS = dict(N=Int(1, 8), x=Tensor("1 N", low=-9, high=9), w=Tensor("N", low=-9, high=9), b=Tensor("N", low=0, high=0))


def layer_norm(x, w, b, eps=1e-5):
    return F.layer_norm(x, w.shape, w, b, eps)


def cause(launcher, x, w, wrong):
    """The output that a fault of the gradient `wrong` is put down to."""
    target = make(launcher, layer_norm, INPUTS, gradients=("x", "w", "b"))
    runner = SimpleNamespace(
        fit=lambda case, edit: fit(target, case, edit, 1 << 20), run=lambda case: outcomes(target, [case])[0]
    )
    values = {"x": [x], "w": w, "b": w, "upstream(result)": [range(1, len(x) + 1)]}
    tensors = {name: TensorData.dense(np.array(each, np.float32)) for name, each in values.items()}
    case = runner.fit(Case({"N": len(x), **tensors}), Edit())
    (fault,) = runner.run(case).faults
    assert (fault.kind, fault.details["output"]) == ("mismatch", wrong)
    found = cause_nearby(runner, outline(target), case, fault)
    return found and found[1].details["output"]


def scaled(factors, eps=1e-5):
    def backward(g, y, x, w, b):
        return tuple(f * each for f, each in zip(factors, (*layer_norm_backward(g, y, x, w), g[0]), strict=True))

    return lambda x, w, b: fused(lambda *inputs: layer_norm(*inputs, eps), backward, x, w, b)


def test_a_forward_bug_that_equal_values_hide_from_the_result_is_the_cause():
    assert cause(lambda x, w, b: layer_norm(x, w, b, 1.01e-5), [5, 5], [1, 1], "x.grad") == "result"


def test_one_backward_bug_is_known_by_its_first_gradient():
    assert cause(scaled((2, 2, 2)), [1, 2, 4, 8], [0, 0, 0, 0], "w.grad") == "x.grad"
    assert cause(scaled((2, 2, 2)), [1], [1], "b.grad") == "x.grad"


def test_a_backward_bug_on_ordinary_values_is_its_own():
    assert cause(scaled((1, 2, 1)), [1, 2, 4, 8], [1, 1, 1, 1], "w.grad") is None
    assert cause(scaled((2, 1, 1), eps=1.01e-5), [1, 2, 4, 8], [1, 1, 1, 1], "x.grad") is None
