"""References may be written in any ordinary way, and results may nest."""

import json
import math
import sys

import numpy as np
import pytest
import torch
from forking import fresh_process
from oracle_gallery import GALLERY
from oracle_support import FLOATS, Values, ask, chain_sum, outcome

from fuzzer.oracle.verdict import ReferenceFailed

X = torch.rand(4, 300, generator=torch.Generator().manual_seed(0)) + 0.5


def through_a_view(x):
    out = torch.zeros(4, 2, dtype=x.dtype)
    column = out.t()[1]
    for tile in x.split(100, 1):
        column += tile.sum(1)
    return out[:, 1]


def with_out(x):
    out = torch.empty(0, dtype=x.dtype)
    return torch.sum(x, 1, out=out)


def changed_after_reading(x):
    doubled = x + x
    x.zero_()
    return doubled.sum(1) / 2


@torch.inference_mode()
def without_autograd(x):
    return torch.einsum("ij->i", x.reshape(4, -1).contiguous())


ROW_SUMS = [
    lambda x: x.float().sum(1).to(x.dtype),
    lambda x: x.float().sum(1),
    lambda x: x.double().sum(1),
    lambda x: x.sum(1, dtype=torch.float64).type_as(x),
    lambda x: x.clamp(max=torch.finfo(x.dtype).max).sum(1),
    lambda x: x.view({4: torch.int32, 2: torch.int16}[x.element_size()]).clone().view(x.dtype).sum(1),
    lambda x: x @ torch.ones(300, dtype=x.dtype),
    lambda x: torch.stack([row.sum() for row in x]),
    lambda x: torch.from_numpy(x.double().numpy().sum(1)),
    lambda x: torch.vmap(torch.sum)(x),
    through_a_view,
    with_out,
    changed_after_reading,
    without_autograd,
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reference", ROW_SUMS)
def test_ways_to_write_a_row_sum(reference, dtype):
    x = X.to(dtype)
    got = chain_sum(x.float()).to(dtype)
    assert outcome(reference, got, x) == "pass"
    assert outcome(reference, got * 1.05, x) == "mismatch"


def test_numbers_keep_their_error_when_they_leave_a_tensor():
    x = torch.full((5000,), 0.1)
    total = chain_sum(x)
    assert outcome(lambda x: x.sum().item(), total.item(), x) == "pass"
    assert outcome(lambda x: x / (x.sum().item() + 1), x / (total + 1), x) == "pass"
    assert outcome(lambda x: x.sum().item(), total.item() + 1, x) == "mismatch"


@pytest.mark.parametrize("name", ["uint16", "uint32", "uint64"])
@pytest.mark.parametrize(
    ("reference", "in_numpy"),
    [
        (torch.add, np.add),
        (torch.maximum, np.maximum),
        (torch.lt, np.less),
        (torch.floor_divide, np.floor_divide),
        (torch.remainder, np.remainder),
        (lambda x, y: x >> 3, lambda x, y: x >> 3),
        (lambda x, y: x > 7, lambda x, y: x > 7),
        (lambda x, y: ~x - y, lambda x, y: ~x - y),
        (lambda x, y: x.argmax(), lambda x, y: x.argmax()),
        (lambda x, y: x.max(0).values, lambda x, y: x.max()),
        (lambda x, y: torch.where(x > y, x, y).flip(0), lambda x, y: np.maximum(x, y)[::-1]),
    ],
)
def test_ops_that_torch_lacks_for_unsigned_types(reference, in_numpy, name):
    top = np.iinfo(name).max
    x, y = np.array([5, top, top // 2 + 2], name), np.array([top - 1, 3, 9], name)
    right = np.array(in_numpy(x, y))
    wrong = np.array(right ^ right.dtype.type(1))
    inputs = torch.from_numpy(x), torch.from_numpy(y)
    assert outcome(reference, torch.from_numpy(right), *inputs) == "pass"
    assert outcome(reference, torch.from_numpy(wrong), *inputs) == "mismatch"


def test_ops_that_torch_lacks_for_bool_and_float8():
    flags = torch.tensor([True, False])
    assert [outcome(torch.ceil, got, flags) for got in (flags, ~flags)] == ["pass", "mismatch"]
    x = torch.tensor([1.0, 2.5]).to(torch.float8_e4m3fn)
    doubled = (x.float() * 2).to(x.dtype)
    assert [outcome(lambda x: x + x, got, x) for got in (doubled, x)] == ["pass", "mismatch"]


def test_float64_kernels_are_held_to_float64():
    x = X.double()
    assert outcome(torch.exp, x.exp() * (1 + 2.0**-52), x) == "pass"
    assert outcome(torch.exp, x.float().exp().double(), x) == "mismatch"


@pytest.mark.parametrize("reference", [lambda x: x @ x, lambda x: x.sum(5), lambda x: x.missing])
def test_a_reference_that_raises(reference):
    with pytest.raises(ReferenceFailed) as caught:
        ask(reference, X, X)
    with pytest.raises(type(caught.value.__cause__)):
        reference(X)


@pytest.mark.parametrize("reference", [torch.exp, torch.sum, torch.mean, lambda x: x.softmax(1), lambda x: x @ x.t()])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_inputs(reference, shape):
    x = torch.empty(shape)
    verdict = ask(reference, reference(x), x)
    assert (verdict.faults, verdict.elements) == ([], reference(x).numel())


def nested(x):
    return {"parts": (x, None, [x.argmax(), 3]), "mask": x > 1}


@pytest.mark.parametrize(
    ("got", "signatures"),
    [
        ({"parts": [X, None, (X.argmax().int(), torch.tensor(3))], "mask": (X > 1).to(torch.int8)}, []),
        ({"parts": (X, None), "mask": X > 1}, ["result['parts']: structure"]),
        (
            {"parts": (X, X, [X.argmax(), 4]), "mask": X > 1},
            ["result['parts'][1]: structure", "result['parts'][2][1]: values"],
        ),
        ({"parts": (X.t(), None, [X.argmax(), 3]), "mask": X > 1}, ["result['parts'][0]: shape"]),
        ({"parts": (X.half(), None, [X.argmax(), 3]), "mask": X > 1}, ["result['parts'][0]: dtype"]),
        ({"parts": (X, None, [X.argmax(), 3]), "mask": (X > 1).float()}, ["result['mask']: dtype"]),
        (None, ["result: structure"]),
    ],
)
@pytest.mark.parametrize("tolerance", ["auto", "exact"])
def test_nested_results(got, signatures, tolerance):
    assert [fault.signature for fault in ask(nested, got, X, tolerance=tolerance).faults] == signatures


def test_a_launcher_must_promote_as_torch_does():
    half = X.half()
    assert [fault.signature for fault in ask(torch.add, (half + X).half(), half, X).faults] == ["result: dtype"]
    assert [fault.signature for fault in ask(torch.neg, -half.float(), half).faults] == ["result: dtype"]


@pytest.mark.parametrize(
    ("tolerance", "dtype", "near", "far"),
    [
        ("exact", torch.float32, 0.0, 1e-6),
        ("vendor", torch.float32, 1e-4, 4e-4),
        ("vendor", torch.float16, 1e-3, 8e-3),
        ({"rtol": 0.1, "atol": 0.0}, torch.float32, 0.09, 0.11),
        ({"rtol": 0.0, "atol": 0.5}, torch.bfloat16, 0.1, 0.3),
    ],
)
def test_stated_tolerances(tolerance, dtype, near, far):
    x = torch.tensor([1.0, math.nan, math.inf], dtype=dtype)
    found = [outcome(torch.exp, x.exp() * (1 + share), x, tolerance=tolerance) for share in (near, far)]
    assert found == ["pass", "mismatch"]


def test_a_tolerance_reaches_integers_only_if_it_is_absolute_and_there_are_no_floats():
    x, absolute = torch.arange(300.0), {"atol": 1.0}
    near = torch.tensor(298)
    assert outcome(torch.argmax, near, x, tolerance=absolute) == "pass"
    assert outcome(torch.argmax, near, x, tolerance={"rtol": 0.01}) == "mismatch"
    assert outcome(lambda x: x.max(0), (x.max(), near), x, tolerance=absolute) == "mismatch"


@pytest.mark.parametrize("tolerance", ["exact", "vendor", {"rtol": 0.01}])
def test_a_stated_tolerance_leaves_only_the_order_of_equal_elements_free(tolerance):
    x = torch.tensor([1.0, 5.0, 5.0, 9.0])
    values, indices = x.topk(3)

    def verdict(reference, *got):
        return outcome(reference, got, x, tolerance=tolerance)

    assert verdict(lambda x: x.topk(3), values, indices[[0, 2, 1]]) == "pass"
    assert verdict(lambda x: x.topk(3), values, indices[[1, 0, 2]]) == "mismatch"
    assert verdict(lambda x: (x[:3].argmax(),), torch.tensor(2)) == "mismatch"
    assert verdict(lambda x: (x.argsort(stable=True),), torch.tensor([0, 2, 1, 3])) == "mismatch"


def test_exact_tells_the_zeros_apart_and_supplies_missing_ops():
    assert outcome(torch.ceil, torch.zeros(1), torch.tensor([-0.5]), tolerance="exact") == "mismatch"
    x = torch.tensor([1, 2]).to(torch.uint32)
    assert outcome(lambda x: x + x, torch.tensor([2, 4]).to(torch.uint32), x, tolerance="exact") == "pass"


def test_judged_leaves_out_what_the_allowance_hides():
    x = torch.stack([X[0], 5e4 + X[0] / 100])

    def reference(x):
        return torch.nn.functional.layer_norm(x, (300,))

    got = reference(x)
    got[1] = 0
    verdict = ask(reference, got, x)
    assert (verdict.faults, verdict.elements, verdict.judged) == ([], 600, 300)
    assert ask(torch.exp, X.exp(), X, tolerance={"rtol": 1.0, "atol": 0.0}).judged == 0


def test_verdicts_repeat_and_their_details_are_json():
    first, second = (ask(lambda x: x.logcumsumexp(1), X * math.nan, X) for _ in range(2))
    assert first == second
    assert json.loads(json.dumps(first.faults[0].details, allow_nan=False))["got"] == "nan"


def _heavy_imports_after_judging():
    for entry in GALLERY.values():
        ask(entry.reference, None, *entry.draw(Values(1)))
    return [name for name in ("torch._dynamo", "triton") if name in sys.modules]


def test_judging_imports_neither_dynamo_nor_triton():
    with fresh_process() as process:
        assert process.submit(_heavy_imports_after_judging).result() == []
