"""`fixed` means that the bug is gone, and not that one input passes."""

import pytest
from verdict_support import Project, negate


def tuned(*blocks):
    configs = ", ".join(f"triton.Config(dict(BLOCK={block}))" for block in blocks)
    return dict(grid="(1,)", block="", tuner=f"@triton.autotune([{configs}], key=[])")


EDITS = {
    "fixed": (dict(value="v"), {}),
    "constant": (
        dict(tuner="SIGN = tl.constexpr(1)", value="SIGN * v"),
        dict(tuner="SIGN = tl.constexpr(-1)", value="SIGN * v"),
    ),
    "duplicate": (dict(value="v"), dict(value="v")),
    "wider_tile": (dict(grid="(1,)"), dict(grid="(1,)", block=", BLOCK=128")),
    "wider_config": (tuned(32), tuned(256, 32, 512)),
    "moved_limit": (dict(value="-tl.minimum(v, 4.0)"), dict(value="-tl.minimum(v, 40.0)")),
    "now_overreads": (dict(value="v"), dict(loaded="n + 1")),
    "now_raises": (dict(value="v"), dict(result="1 / 0")),
    "other_form": (dict(grid="(1,)"), dict(grid="(1,)", block=", BLOCK=128", fresh=".new_empty(len(x))")),
    "removed": (dict(value="v"), None),
}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("fixed"))
    project.write(*(negate(name, **before) for name, (before, _) in EDITS.items()))
    found = {each["target"]: each["id"] for each in project.run().json["findings"]}
    project.call("triage", found["duplicate"], "duplicate", "--duplicate-of", found["fixed"])
    project.call("triage", found["removed"], "wontfix")
    project.write(*(negate(name, **after) for name, (_, after) in EDITS.items() if after is not None))
    assert project.call("replay", found["fixed"]).code == 0
    replayed = project.call("replay", "--json")
    return project, found, replayed


@pytest.mark.parametrize("name", ["wider_tile", "wider_config", "moved_limit"])
def test_a_bug_that_has_only_moved_is_not_fixed(story, name):
    assert [story[2].only(name)[key] for key in ("status", "reproduced")] == ["new", True]


def test_a_bug_that_is_gone_is_fixed_and_its_duplicate_that_is_not_has_regressed(story):
    assert [story[2].only(name)["status"] for name in ("fixed", "duplicate")] == ["fixed", "regressed"]


def test_an_edit_of_a_global_constant_is_compiled(story):
    assert story[2].only("constant")["status"] == "fixed"


def test_a_case_that_fails_in_another_way_exits_1_and_a_removed_target_is_no_error(story):
    project, found, replayed = story
    assert replayed.code == 1 and "no longer has a target" in replayed.only("removed")["error"]
    for name in ("now_overreads", "now_raises"):
        assert replayed.only(name)["status"] == "new" and "may hide it" in replayed.only(name)["remark"]
    assert replayed.only("other_form")["status"] == "new" and "still fails" in replayed.only("other_form")["remark"]
    assert project.call("replay", found["now_overreads"]).code == 1


def test_another_finding_does_not_excuse_what_is_left_of_a_partial_fix(tmp_path):
    def source(start):
        result = f"launch_two(x) + (len(x) % 64 == 0) + (x.dtype is torch.float16 and len(x) > {start})"
        return negate("two", result=result).replace(
            'x=Tensor("N",', 'T=Choice("float32", "float16"), x=Tensor("N", "T",'
        )

    project = Project(tmp_path)
    project.write(source(0))
    (narrow,) = [
        each["id"] for each in project.run(cases=60).findings("two") if each["needs"] == ["T a narrower float"]
    ]
    project.write(source(100))
    assert project.call("replay", narrow, "--json").only("two")["reproduced"]
