"""Only what was tested counts, and a target that was hardly tested is an error. Each leaves the others alone."""

import pytest
from verdict_support import Project, negate

EXTRAS = """
class Negate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return launch_sound(x)

    @staticmethod
    def backward(ctx, dy):
        return launch_sound(dy.contiguous())

LIBRARY = torch.library.Library("aten", "IMPL")
LIBRARY.impl("sinc", lambda x: launch_sound(x), "PrivateUse1")

def swallowing(x, launch=None):
    try:
        return (launch or launch_sound)(x)
    except BaseException:
        return -x

def nested(value):
    for _ in range(3000):
        value = [value]
    return value

@triton.jit
def _assembly(x):
    at = x + tl.arange(0, 2)
    tl.store(at, tl.inline_asm_elementwise("nop", "=l,l", [tl.load(at)], dtype=tl.float32, is_pure=True, pack=1))
"""
ERRORS = {
    "against_itself": (dict(value="v", reference="lambda x: launch_against_itself(x)"), "reference launches"),
    "through_an_operator": (dict(reference="lambda x: x.npu().sinc().cpu()"), "reference launches"),
    "hides_its_launch": (dict(reference="lambda x: swallowing(x)"), "reference launches"),
    "never_compiles": (dict(value="tl.neg(v)", result="swallowing(x, launch_never_compiles)"), "launched no Triton"),
    "only_torch": (dict(result="-x"), "launched no Triton kernel"),
    "returns_nothing": (dict(reference="lambda x: None", result="(launch_sound(x), None)[1]"), "no output to judge"),
    "all_unsupported": (dict(value="tl.arange(0, n)", options="unsupported=lambda N: N > 0"), "`unsupported`"),
    "mostly_unsupported": (dict(result="launch_sound(x) if len(x) % 8 == 0 else _assembly[(1,)](x)"), "were tested"),
    "loses_a_gradient": (
        dict(
            reference="lambda x: (-x, -x)",
            result="Negate.apply(x), launch_sound(x.detach())",
            options="gradients=['x']",
        ),
        "loses a gradient",
    ),
    "lacks_an_interface": (dict(result="launch_sound(torch.npu.FloatTensor(x))"), "'FloatTensor'"),
    "deep": (dict(reference="lambda x: nested(-x)", result="nested(launch_sound(x))"), "nested too deeply"),
}
CASES = 100


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tested"))
    sound = negate("sound"), negate("empty", sizes="0, 3", result="launch_sound(x) if len(x) else x")
    partial = negate("partial", sizes="1, 4096", result="-x if len(x) % 32 else launch_sound(x)")
    project.write(EXTRAS, *sound, partial, *(negate(name, **changes) for name, (changes, _) in ERRORS.items()))
    return project.run(cases=CASES)


@pytest.mark.parametrize("name", ERRORS)
def test_too_little_tested_is_an_error_that_says_why(run, name):
    assert run.code == 2 and ERRORS[name][1] in run.target(name)["error"]


def test_the_others_get_all_their_cases(run):
    assert [(run.target(name)["cases"], run.target(name)["error"]) for name in ("sound", "empty")] == [
        (CASES, None)
    ] * 2
    assert run.target("empty")["rejected"] and not run.json["findings"]


def test_a_fallback_is_skipped_and_the_search_steers_away_from_it(run):
    partial = run.target("partial")
    ((reason, skipped),) = partial["skipped"].items()
    assert "falls back to torch" in reason and partial["cases"] + skipped == CASES
    assert partial["cases"] > 2 * skipped and partial["error"] is None


def test_each_target_gets_enough_cases_past_the_time_also_behind_a_link(tmp_path):
    project = Project(tmp_path)
    project.write(negate("near"), name="targets/near.py")
    project.write(negate("linked"), name="elsewhere/linked.py")
    (tmp_path / "targets" / "link").symlink_to("../elsewhere")
    (tmp_path / "targets" / "up").symlink_to("..")
    done = project.call("run", "targets", "--time", 0.001, "--jobs", 1, "--json")
    assert done.code == 0 and [each["name"] for each in done.json["targets"] if each["cases"] >= 24] == [
        "near",
        "linked",
    ]
