import pytest
import torch
from commands import HEADER, declare, draw

from fuzzer import Tensor, target
from fuzzer.cases.expansion import expand
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.recipe import Recipe
from fuzzer.errors import TargetError
from fuzzer.limits import Limits
from fuzzer.targets.declare import DECLARED


def any_case(inputs):
    """Without Hypothesis, whose first draw takes a tenth of a second."""
    return expand(declare(inputs), Recipe({}, {}, 1 << 10, 0), Landmarks(), Limits().case_bytes).case


def test_the_launcher_stays_callable():
    def double(x):
        return 2 * x

    assert target(reference=lambda x: x + x, inputs=dict(x=Tensor("4")))(double) is double


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        *[(repr(each), "float16") for each in ("fp16", "half", "torch.float16", "FP16", "tl.float16")],
        ("'bf16'", "bfloat16"),
        ("torch.bfloat16", "bfloat16"),
        ("'long'", "int64"),
        ("'float'", "float32"),
        ("torch.bool", "bool"),
    ],
)
def test_dtype_spellings(spelling, name):
    for inputs in (f"x=Tensor('2', {spelling})", f"T=Choice({spelling}), x=Tensor('2', 'T')"):
        assert any_case(inputs).tensors["x"].values.dtype.name == name


def test_a_choice_arrives_as_written():
    cases = draw(declare("T=Choice('fp16', torch.float32), x=Tensor('2', 'T')"), 20)
    assert {case.inputs["T"] for case in cases} == {"fp16", torch.float32}


@pytest.mark.parametrize(
    "shape", ["'M 2*M+1'", "'M, 2*M+1'", "'(M,2*M+1)'", "'[M, 2 * M + 1]'", "('M', '2*M+1')", "' M  2*M+1, '", "[3, 7]"]
)
def test_shape_spellings(shape):
    assert any_case(f"M=Int(3, 3), x=Tensor({shape})").tensors["x"].shape == (3, 7)


def test_inputs_may_come_in_any_order():
    case = any_case("x=Tensor('K (K+3)//2 K%3'), K=Int('N', 'N'), N=Choice(5)")
    assert case.tensors["x"].shape == (5, 4, 2)


def test_inputs_may_be_called_min_and_max():
    case = any_case("max=Int('min', 'min'), min=Choice(3), N=Int('min(max,9)', 'max(min,1)')")
    assert case.inputs == {"min": 3, "max": 3, "N": 3}


def test_an_undeclared_size_is_drawn_and_noted():
    declared = declare("x=Tensor('N')")
    assert "size 'N' is not in inputs, so it is drawn from 1 to 4096" in declared.notes
    sizes = [case.inputs["N"] for case in draw(declared)]
    assert (min(sizes), max(sizes)) == (1, 4096)


def test_a_side_that_cannot_get_its_inputs_is_noted():
    scope = {}
    source = "target(lambda x: x, dict(x=Tensor('4'), out=Tensor('4')), writes='out')(lambda *args, **keywords: 0)"
    exec(HEADER + source, scope)
    *_, launcher, reference = scope[DECLARED][0].notes
    assert launcher.startswith("the launcher names no input")
    assert reference == "writes names 'out', which the reference does not take"


@pytest.mark.parametrize(
    ("inputs", "keywords", "said"),
    [
        ("x=Tensor('4', 'flaot32')", "", "input 'x': there is no dtype 'flaot32'; did you mean 'float32'?"),
        ("T=Choice('fp17'), x=Tensor('4', 'T')", "", "input 'x': there is no dtype 'fp17' in Choice 'T'"),
        ("x=Tensor('4', lyout='any')", "", "input 'x': there is no keyword 'lyout'; did you mean 'layout'?"),
        ("x=Tensor('4', layout='row')", "", "input 'x': there is no layout 'row'; did you mean 'rows'?"),
        ("x=Tensor('4', optional='no')", "", "input 'x': optional is True or False, not 'no'"),
        ("x=Tensor('1 ' * 61 + '*batch')", "", "input 'x': a shape may have at most 64 axes"),
        ("x=Tensor('M+')", "", "input 'x': cannot read 'M+'"),
        ("x=Tensor('M.__class__')", "", "input 'x': cannot read"),
        ("x=Tensor('sqrt(N)')", "", "input 'x': cannot read 'sqrt(N)'"),
        ("x=Tensor('4', low=2, high=1)", "", "input 'x': low (2) is above high (1)"),
        ("N=Int(1, 'MM'), M=Int(1, 4)", "", "input 'N': 'MM' is not in inputs; did you mean 'M'?"),
        ("N=Int(1, float('inf'))", "", "input 'N': the bounds 1 and inf must be finite"),
        ("N=Int(1, 'M'), M=Int(1, 'N')", "", "depend on each other in a circle"),
        ("N=4", "", "input 'N': 4 is no spec"),
        ("N=Choice()", "", "input 'N': Choice needs at least one option"),
        ("N=Choice([1, 2])", "", "input 'N': give Choice its options one by one"),
        ("x=Tensor('4'), y=Tensor('x')", "", "input 'y': 'x' is a tensor"),
        ("y=Derived(lambda z: z)", "", "input 'y': its function takes 'z', which is not in inputs"),
        (
            "out=Tensor('4')",
            "writes=('outt',)",
            "writes names 'outt', which is no tensor in inputs; did you mean 'out'?",
        ),
        ("x=Tensor('4')", "writes='x', scratch='x'", "input 'x' is in both writes and scratch"),
        ("x=Tensor('4')", "tolerence='exact'", "there is no keyword 'tolerence'; did you mean 'tolerance'?"),
        ("x=Tensor('4')", "tolerance='exakt'", "there is no tolerance 'exakt'; did you mean 'exact'?"),
        ("x=Tensor('4')", "tolerance=dict(rtoll=1)", "tolerance has no key 'rtoll'"),
        ("N=Int(1, 4)", "assume=lambda n: n", "assume takes 'n', which is not in inputs; did you mean 'N'?"),
        ("N=Int(1, 4)", "rejects=dict(odd=lambda M: M)", "rule 'odd' takes 'M'"),
        ("BLOCK=Int(1, 4)", "assume=lambda BLOK=3: 1", "assume takes 'BLOK', and nothing takes input 'BLOCK'"),
        ("N=Int(1, 4)", "compare=lambda N: N", "compare must take a parameter named 'result'"),
        ("N=Int(1, 4)", "assume=torch.abs", "assume does not name its parameters"),
    ],
)
def test_a_mistake_is_named(inputs, keywords, said):
    with pytest.raises(TargetError) as caught:
        declare(inputs, keywords)
    assert str(caught.value).startswith("target '<lambda>': ")
    assert said in str(caught.value)
