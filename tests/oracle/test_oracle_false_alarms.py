"""Correct kernels are never accused, and most of what they return is judged."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from oracle_gallery import GALLERY, single
from oracle_support import Values, ask, chain_sum, outcome

SEEDS = range(24)


@pytest.mark.parametrize("name", GALLERY)
def test_correct_kernels_pass_on_hostile_values(name):
    entry, judged, elements = GALLERY[name], 0, 0
    for seed in SEEDS:
        inputs = entry.draw(Values(seed))
        wanted = entry.reference(*(x.clone() for x in inputs))
        # torch's own result is always accepted, so the kernels here are ones that round otherwise.
        for kernel in (_widely(entry.reference), *entry.kernels):
            verdict = ask(entry.reference, _typed_like(wanted, kernel(*(x.clone() for x in inputs))), *inputs)
            assert not verdict.faults, (seed, verdict.faults[0].summary)
            judged, elements = judged + verdict.judged, elements + verdict.elements
    assert judged >= entry.judged * elements


def _widely(reference):
    return lambda *inputs: reference(*(x.double() if x.is_floating_point() else x for x in inputs))


def _typed_like(wanted, got):
    if isinstance(got, tuple):
        return tuple(part.to(like.dtype) for part, like in zip(got, wanted, strict=True))
    return got.to(wanted.dtype)


@pytest.mark.parametrize("count", [100, 4096, 300_000])
def test_one_accumulator_over_equal_values(count):
    x = torch.full((count,), 0.1)
    assert outcome(torch.sum, chain_sum(x), x) == "pass"


def test_terms_may_be_scaled_before_an_exact_sum():
    x = torch.ones(3000)
    assert outcome(lambda x: x.sum() * 0.1, chain_sum(x * 0.1), x) == "pass"


def test_a_kernel_may_work_out_its_own_constants():
    x = torch.linspace(1, 2, 100)
    assert outcome(lambda x: x * (1 / 3), x / 3, x) == "pass"
    assert outcome(lambda x, beta: x * (1 - beta), x * (1 - torch.tensor(0.999)), x, 0.999) == "imprecise"


def test_regrouping_three_terms_is_at_worst_imprecise():
    a, b, c = torch.tensor([1e10]), torch.tensor([-1e10]), torch.tensor([1.0])
    assert outcome(lambda a, b, c: a + b + c, a + (b + c), a, b, c) == "imprecise"


def test_overflow_that_depends_on_the_order_is_not_judged():
    x = torch.tensor([3e38, 3e38, -3e38])
    for got in (math.inf, 3e38):
        verdict = ask(lambda x: x.double().sum().float(), torch.tensor(got), x)
        assert (verdict.faults, verdict.judged) == ([], 0)


def test_half_kernel_may_overflow_with_the_reference_or_compute_in_float32():
    x = torch.tensor([300.0], dtype=torch.float16)
    for got in (math.inf, 90.0):
        assert outcome(lambda x: x * x / 1000, torch.tensor([got], dtype=torch.float16), x) == "pass"


def test_overflow_inside_torchs_own_op_is_shared():
    x = torch.full((64,), 88.9)
    assert outcome(torch.cosh, x.cosh(), x) == "pass"


@pytest.mark.parametrize(
    ("reference", "x", "got"),
    [
        (lambda x: x * 1e30, 1e-40, 0.0),
        (torch.ceil, 1e-40, 0.0),
        (torch.log, 1e-40, -math.inf),
        (torch.exp, -90.0, 0.0),
    ],
)
def test_devices_may_flush_subnormals(reference, x, got):
    assert outcome(reference, torch.tensor([got]), torch.tensor([x])) == "pass"


def test_the_sign_of_zero_is_free():
    x = torch.tensor([-1.0, 2.0])
    assert outcome(torch.relu, x * (x > 0), x) == "pass"


def test_either_side_of_a_step_after_inexact_arithmetic():
    x = torch.tensor([1.5 / 0.3])
    assert [outcome(lambda x: (x * 0.3).round(), torch.tensor([got]), x) for got in (1.0, 2.0, 4.0)] == [
        "pass",
        "pass",
        "mismatch",
    ]


def test_a_doubtful_index_spoils_only_what_it_selects():
    def reference(x, table):
        return table[x.exp().argmax(1)]

    x, table = torch.tensor([[0.1, 0.1 + 1e-8], [0.0, 1.0]]), torch.tensor([[10.0], [20.0]])
    assert outcome(reference, torch.tensor([[10.0], [20.0]]), x, table) == "pass"
    assert outcome(reference, torch.tensor([[20.0], [20.0]]), x, table) == "pass"
    assert outcome(reference, torch.tensor([[20.0], [10.0]]), x, table) == "mismatch"


def test_topk_may_order_equal_elements_either_way():
    x = torch.tensor([1.0, 3.0, 1.0, 3.0, 2.0])
    answers = ([1, 3, 4], [3, 1, 4], [1, 3, 0])
    assert [outcome(lambda x: x.topk(3).indices, torch.tensor(got), x) for got in answers] == [
        "pass",
        "pass",
        "mismatch",
    ]


def test_an_undefined_cast_is_not_judged():
    verdict = ask(
        lambda x: x.to(torch.int8), torch.tensor([127, 0, 1], dtype=torch.int8), torch.tensor([300, math.nan, 1.5])
    )
    assert (verdict.faults, verdict.judged) == ([], 1)


def test_torchs_own_digits_are_not_the_truth():
    x = torch.full((1, 1000), 1000.0)
    x[0, 0] += 2**-10
    truth = F.layer_norm(x.double(), (1000,)).float()
    assert outcome(lambda x: F.layer_norm(x, (1000,)), truth, x) == "pass"


def test_extra_roundings_to_half_are_only_imprecise():
    generator = torch.Generator().manual_seed(0)
    x, y, z = (torch.randn(500, generator=generator).half() for _ in range(3))
    assert outcome(single(lambda x, y, z: x * y + z), x * y + z, x, y, z) == "imprecise"


def test_a_matrix_unit_drops_small_terms_beside_a_subnormal_operand():
    least = 2.0**-24
    a, b = torch.tensor([[least, least]]).half(), torch.tensor([[99.5], [-(2.0**-10)]]).half()
    # Without the second term the sum is a tie, which rounds up.
    answers = [outcome(torch.matmul, torch.tensor([[count * least]]).half(), a, b) for count in (99, 100, 102)]
    assert answers == ["pass", "pass", "mismatch"]


@pytest.mark.parametrize(
    "fill",
    [
        lambda x: torch.full_like(x, 0.1),
        lambda x: x.masked_fill(x > 0, 0.1),
        lambda x: torch.where(x > 0, 0.1, x),
        lambda x: x.clamp(-0.3, 0.1),
    ],
)
def test_a_kernel_need_not_round_a_constant_to_half_precision(fill):
    x = torch.linspace(-1, 1, 200).bfloat16()
    for kernel in (lambda x: fill(x) * x, single(lambda x: fill(x) * x)):
        assert outcome(lambda x: fill(x) * x, kernel(x), x) == "pass"
    assert outcome(lambda x: fill(x) * x, fill(x) * x * 1.03, x) == "mismatch"


MADE_EARLIER = {dtype: torch.tensor([0.5, 0.1], dtype=dtype) for dtype in (torch.float16, torch.bfloat16)}
SCALARS = {dtype: table[1].clone() for dtype, table in MADE_EARLIER.items()}


def _assigned(x):
    scale = torch.empty_like(x)
    scale[x < 2] = 0.1
    return scale


@pytest.mark.parametrize("dtype", MADE_EARLIER)
@pytest.mark.parametrize(
    "tenth",
    [
        lambda x: torch.tensor(0.1, dtype=x.dtype),
        lambda x: torch.tensor(data=0.1, dtype=x.dtype, device=x.device),
        lambda x: torch.tensor([0.1], dtype=x.dtype),
        lambda x: torch.tensor(0.1).to(x),
        lambda x: torch.as_tensor(0.1, dtype=x.dtype),
        lambda x: torch.asarray(np.float64(0.1), dtype=x.dtype),
        lambda x: x.new_tensor(0.1),
        lambda x: torch.empty_like(x).fill_(0.1),
        lambda x: SCALARS[x.dtype],
        lambda x: SCALARS[x.dtype].to(x.device).float(),
        lambda x: SCALARS[x.dtype].item(),
        lambda x: MADE_EARLIER[x.dtype][1],
        lambda x: torch.vmap(lambda y: SCALARS[y.dtype])(x),
        _assigned,
    ],
)
def test_nor_one_that_is_a_tensor(tenth, dtype):
    x = torch.linspace(-1, 1, 200).to(dtype)
    found = [outcome(lambda x: x * tenth(x), (x.float() * scale).to(dtype), x) for scale in (0.1, 0.102)]
    assert found == ["pass", "mismatch"]


@pytest.mark.parametrize("number", [0.999, 301])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_constant_that_rounds_to_a_whole_number(number, shape):
    x = torch.linspace(-1, 1, 200).bfloat16()
    got = x.float() * number
    assert outcome(lambda x: x.float() * x.new_tensor(np.full(shape, number).tolist()), got, x) == "pass"


@pytest.mark.parametrize("half", [lambda x: x.new_tensor(0.5), lambda x: MADE_EARLIER[x.dtype][0]])
def test_a_constant_that_half_precision_holds_stays_exact(half):
    x = torch.tensor([0.5, 3.0]).half()
    assert outcome(lambda x: x > half(x), x >= 0.5, x) == "mismatch"


def test_neither_inputs_nor_copies_of_a_table_are_taken_for_constants():
    x, table = torch.tensor([0.1, 0.7]).half(), MADE_EARLIER[torch.float16]
    for reference in (lambda x: x.flip(0) * x + 0 * table, lambda x: table.flip(0)):
        assert outcome(reference, (reference(x).view(torch.int16) + 2).view(x.dtype), x) == "mismatch"
    assert outcome(lambda x: table.clone(), (table.view(torch.int16) + 1).view(x.dtype), x) == "mismatch"


def _adam(x):
    weight, options = x * 3, dict(lr=0.1, beta1=0.9, beta2=0.99, weight_decay=0.1, eps=1e-8)
    lists = [weight], [x.sin()], [x * 0.3], [x * x], [], [torch.ones(())]
    torch._fused_adam_(*lists, **options, amsgrad=False, maximize=False)
    return weight


@pytest.mark.parametrize("reference", [_adam, lambda x: F.rrelu(x * x * x)])
def test_an_op_that_writes_several_tensors_is_not_taken_for_exact(reference):
    x = torch.linspace(-1, 1, 200)
    got = reference(x.double()).float()
    assert [outcome(reference, got * scale, x) for scale in (1, 1.01)] == ["pass", "mismatch"]
