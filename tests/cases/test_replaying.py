"""A recipe always gives the same case."""

import random

import numpy as np
import pytest
from commands import declare

from fuzzer.cases.assembly import Rejected
from fuzzer.cases.drawing import mutated, quick_recipe, with_new_values
from fuzzer.cases.encoding import fingerprint
from fuzzer.cases.expansion import Expander, expand
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.storage import as_float16
from fuzzer.dtypes import bits
from fuzzer.limits import Limits

SIZES = "M=Int(1, 9), N=Int(1, 40), "


def test_float16_is_rounded_once():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves[1:] + halves[:-1]) / 2
    near = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), ties * (1 + 2.0**-25)])
    for numbers in (near, -near, near.astype(np.float32)):
        assert (bits(as_float16(numbers)) == bits(numbers.astype(np.float16))).all()


def outcome(make, *arguments):
    try:
        case, recipe = make(*arguments)
    except Rejected as reason:
        return str(reason)
    return fingerprint(case), list(case.inputs), case.seed, case.broken, case.unsupported, recipe


@pytest.mark.parametrize(
    ("inputs", "keywords"),
    [
        (SIZES + "T=Choice('float16', 'int8'), x=Tensor('M N', 'T', layout='any'), y=Tensor('N', optional=True)", ""),
        ("s=Float(1, 9), k=Choice(1, 1.0, True), x=Tensor('*B 3', low='-s', high='s')", "writes='x'"),
        (SIZES + "x=Tensor('M N')", "assume=lambda M: M > 2, unsupported=lambda N: N > 9, rejects=lambda M: M > 7"),
        (SIZES + "x=Tensor('M N'), y=Derived(lambda x: x.flip(0)), z=Derived(lambda: torch.rand(2))", ""),
        (SIZES + "x=Tensor('2', 'int8')", "assume=lambda x: x[0] > 0"),
        (SIZES + "x=Tensor('2', 'int8')", "unsupported=lambda x: x[0] > 0"),
    ],
)
def test_a_case_does_not_depend_on_those_that_were_expanded_before(inputs, keywords):
    target, rng, landmarks = declare(inputs, keywords), random.Random(0), Landmarks(constants=(3,))
    expander, made = Expander(target, Limits.case_bytes), 0
    for _ in range(16):
        recipe = quick_recipe(target, rng)
        for vary in (with_new_values, with_new_values, mutated, with_new_values, with_new_values):
            found = outcome(expander.expand, recipe, landmarks)
            assert found == outcome(expand, target, recipe, landmarks, Limits.case_bytes)
            made += not isinstance(found, str)
            recipe = vary(recipe if isinstance(found, str) else found[-1], target, rng)
    assert made > 16
