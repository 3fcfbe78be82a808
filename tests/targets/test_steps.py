import pytest
from commands import declare, draw

from fuzzer.cases.edits import Cut, Edit
from fuzzer.cases.fitting import fit
from fuzzer.errors import TargetError
from fuzzer.steps import STEPS

SPECS = 'steps=dict(T=Int(1, "D"), x=Tensor("T D", low=0, high="T"), total=Derived(lambda x: x.sum()))'


def test_each_step_is_drawn_anew_within_the_shared_inputs():
    cases = [case.inputs for case in draw(declare("D=Int(2, 9)", f"{SPECS}, assume=lambda T: T != 2"), 150)]
    assert {each[STEPS] for each in cases} == set(range(1, 9))
    assert any(each["step 1's T"] != each["step 2's T"] for each in cases if each[STEPS] > 1)
    for inputs in cases:
        for step in (f"step {number + 1}'s " for number in range(inputs[STEPS])):
            x, rows = inputs[f"{step}x"].values, inputs[f"{step}T"]
            assert x.shape == (rows, inputs["D"]) and x.max() <= rows != 2
            assert inputs[f"{step}total"].values == pytest.approx(x.sum(), rel=1e-5)
        assert f"step {inputs[STEPS] + 1}'s T" not in inputs


def test_a_step_can_be_dropped_from_the_middle():
    target = declare("D=Int(2, 9)", SPECS)
    case = next(each for each in draw(target, 60) if each.inputs[STEPS] == 3)
    shorter = fit(target, case, Edit({STEPS: 2}, Cut(1, 3)), 2**20).inputs
    assert shorter["step 1's x"] is case.inputs["step 1's x"] and shorter["step 2's x"] is case.inputs["step 3's x"]


@pytest.mark.parametrize(
    ("inputs", "steps", "error"),
    [
        ("T=Int(1, 2)", "dict(T=Int(1, 2))", "'T' is in both inputs and steps"),
        ('w=Tensor("T")', "dict(T=Int(1, 2))", "'T' is in steps, so no shape in inputs can use it"),
        ("", "[Int(1, 2)]", "write steps as a dict"),
        ("", 'dict(T=Int(1, "M"))', "'M' is not in inputs"),
    ],
)
def test_a_wrong_declaration_is_refused(inputs, steps, error):
    with pytest.raises(TargetError, match=error):
        declare(inputs, f"steps={steps}")
