"""The test of a sample, with torch in the launcher's place."""

import pytest
import torch
from torch import distributions as d

from fuzzer.cases.seeds import STRIDE, fresh_seeds, most_draws
from fuzzer.engine.worker.efforts import caveats_of, effort_for
from fuzzer.oracle.distributions import WrongShape, distributions_in, laws_of
from fuzzer.oracle.frequencies import examine, outside_support, slack_for
from fuzzer.oracle.hidden_masks import undecided

LOGITS = torch.linspace(-9, 9, 60).view(6, 10).sin()
FAMILIES = {
    "bernoulli": lambda x: d.Bernoulli(logits=x),
    "categorical": lambda x: d.Categorical(logits=x),
    "one hot": lambda x: d.OneHotCategorical(logits=x),
    "normal": lambda x: d.Independent(d.Normal(x, 1), 1),
    "gumbel": lambda x: d.Gumbel(x, 1),
    "poisson": lambda x: d.Poisson(x.exp()),
    "multinomial": lambda x: d.Multinomial(5, logits=x),
    "dirichlet": lambda x: d.Dirichlet(x.exp() + 1),
}


def laws(make, got, x=LOGITS):
    return laws_of(
        lambda inputs: dict(distributions_in("result", make(inputs["x"]))), lambda: {"x": x}, ["x"], {"result": got}
    )


def evidence(make, sample, draws=256, seed=0, x=LOGITS):
    known = laws(make, sample(0), x)

    def draw(number):
        torch.manual_seed(10**6 * (seed + 1) + number)
        return {"result": sample(number)}, known

    return examine(draw, draws, 4 * draws, slack_for([x]), seed)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_true_sample_passes_and_one_of_other_parameters_fails(name):
    make = FAMILIES[name]
    assert evidence(make, lambda _: make(LOGITS).sample()).problem == ""
    assert evidence(make, lambda _: make(LOGITS * 3).sample()).problem


@pytest.mark.parametrize(
    ("sample", "problem"),
    [
        (lambda _: torch.rand(10).expand(6, 10), "elements of result that are 10 apart are not independent"),
        (lambda n: torch.rand(6, 10, generator=torch.Generator().manual_seed(n // 2)), "between seeds 1 apart"),
        (lambda _: torch.rand(6, 10, generator=torch.Generator().manual_seed(1)), "seeds gave the same result"),
        (lambda _: torch.rand(60).index_fill(0, torch.tensor(37), 0).view(6, 10), "result[3, 7] takes higher or lower"),
    ],
)
def test_each_kind_of_fault_is_named(sample, problem):
    assert problem in evidence(lambda x: d.Bernoulli(x), lambda n: sample(n) < 0.5, x=torch.full((6, 10), 0.5)).problem


@pytest.mark.parametrize(("value", "is_out"), [(0, False), (1, True), (2, False), (3, True), (-1, True), (0.5, True)])
def test_support_is_exact(value, is_out):
    got, logits = torch.tensor([value]), torch.tensor([[0, -torch.inf, -900]])
    assert bool(outside_support({"result": got[None]}, laws(FAMILIES["categorical"], got, logits))) == is_out


def test_a_row_whose_support_turns_on_a_tie_is_not_judged():
    def top_two(x):
        return d.Categorical(logits=torch.full_like(x, -torch.inf).scatter(1, *x.topk(2)[::-1]))

    logits = torch.tensor([[0.0, 0, 0, 0], [3, 1, 1, 0], [3, 2, 1, 1]])
    assert laws(top_two, torch.zeros(3), logits)["result"].steady.tolist() == [False, False, True]


def test_a_sample_of_another_shape_is_refused():
    assert laws(FAMILIES["categorical"], torch.zeros(6, 1)) and laws(FAMILIES["categorical"], torch.zeros(4, 6))
    with pytest.raises(WrongShape):
        laws(FAMILIES["categorical"], torch.zeros(5))


def test_a_bias_that_no_case_shows_is_seen_when_they_are_pooled():
    def pooled(chance):
        half = torch.full((1000,), 0.5)
        cases = [evidence(d.Bernoulli, lambda _: torch.rand(1000) < chance, 4, seed, half) for seed in range(30)]
        assert not any(each.problem for each in cases)
        return sum(each.pooled for each in cases).numpy()

    assert effort_for(64, pooled(0.5), 120_000).draws == 4
    assert effort_for(64, biased := pooled(0.52), 120_000).samples > 120_000 and not caveats_of(biased)
    assert caveats_of(20 * biased)


def test_no_seed_comes_twice():
    ranges, inputs = (
        {"seed": (0, 99, 1), "seeds": (0, 99, STRIDE)},
        {"seed": 0, "seeds": torch.zeros(3, dtype=torch.int32)},
    )
    drawn = [fresh_seeds(ranges, inputs, 5, draw)["seeds"].tolist() for draw in range(most_draws(ranges, inputs))]
    assert len({each for row in drawn for each in row}) == 75


def test_a_gradient_is_open_only_where_a_zero_hides_the_mask():
    x, result = torch.tensor([0.0, 1, 1]), torch.tensor([0.0, 0, 2])
    places = undecided(lambda result: (2 * x * (result != 0), {"x": 2.0 * (result != 0)}), result, [x])
    assert places["x"].tolist() == [True, False, False]


def test_a_tail_that_is_cut_off_shows():
    def clamped(_):
        return -(1 - torch.rand(4000).clamp(max=0.99)).log()

    assert "highest 1/" in evidence(lambda x: d.Exponential(torch.ones(())), clamped, 16).problem
