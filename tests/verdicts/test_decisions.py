"""A decision covers the bug that it was made about, and no other."""

from contextlib import closing

import pytest
from commands import ROOT
from verdict_support import Project, declaration, kernel, negate

from fuzzer.corpus.store import Corpus

CLIPS = "-tl.minimum(v, 40.0)"
# Each target as it is triaged, and after the edit.
HARMLESS = {
    "unchanged": (dict(value=CLIPS), dict(value=CLIPS)),
    "reworded": (dict(value=CLIPS), dict(value="tl.maximum(-v, -40.0)", at="lanes")),
    "renamed_overread": (dict(loaded="n + 1"), dict(loaded="n + 1", at="lanes")),
}
HARMFUL = {
    "second_bug": (dict(value=CLIPS), dict(value=f"tl.minimum({CLIPS}, 20.0)")),
    "other_error": (dict(value="-2 * v"), dict(value="-3 * v")),
    "replaced": (dict(value=CLIPS), dict(value="tl.minimum(-v, 20.0)")),
    "with_new_specs": (dict(value=CLIPS), dict(value=f"1 + {CLIPS}", sizes="2, 333")),
    "behind_an_overwrite": (dict(stored="n + 1"), dict(stored="n + 1", value="v")),
    "behind_a_gap": (
        dict(stored="n - 1", fresh=".new_empty(len(x))"),
        dict(stored="n - 1", fresh=".new_empty(len(x))", value="v"),
    ),
}
PAIR = dict(reference="lambda x: (-x, -x)", value="v")
HARMFUL["second_output"] = tuple(dict(PAIR, result=f"launch_second_output(x), {it}") for it in ("-x", "x"))
HARMLESS["both_outputs"] = (dict(PAIR, result="launch_both_outputs(x), x + 0"),) * 2
HARMFUL["lower_limit"] = tuple(dict(sizes="2, 9", block=f", BLOCK=32 if len(x) < {size} else 65536") for size in (9, 3))
HARMFUL["behind_a_dtype"] = tuple(dict(value=it, result="launch_behind_a_dtype(x).double()") for it in ("-v", "v"))
HARMFUL["in_new_sizes"] = (
    dict(stored="n - (n % 2)", sizes="2, 40"),
    dict(stored="tl.minimum(n, 40) - (n % 2)", sizes="2, 400"),
)
HARMLESS["reordered"] = tuple(
    dict(grid="(1,)", block="", tuner=f"@triton.autotune([triton.Config(dict(BLOCK=b)) for b in {blocks}], key=[])")
    for blocks in ((32, 256), (512, 256, 32))
)
HARMLESS["reworded_error"] = tuple(
    dict(result=f"launch_reworded_error(x if len(x) < 99 else {it}.pop())") for it in ("[]", "list()")
)
IMPORTED = "from library import launch_imported\n" + declaration("imported")


def write(project, phase):
    project.write(IMPORTED, *(negate(name, **phases[phase]) for name, phases in (HARMLESS | HARMFUL).items()))
    project.write(kernel("imported", [CLIPS, "v"][phase]), name="library.py")


def new_targets(run):
    return {each["target"] for each in run.json["findings"] if each["status"] == "new"}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("decisions"), full=["profile"])
    write(project, 0)
    found = {each["target"]: each["id"] for each in project.run().json["findings"]}
    first, second, *others = found.values()
    project.call("triage", first, "wontfix")
    project.call("triage", *others, "confirmed")
    project.call("triage", second, "duplicate", "--duplicate-of", first)
    project.call("save", project.root / "saved")
    with closing(Corpus(project.corpus)) as corpus:
        cases = {name: corpus.reproducer(identifier).fault.summary for name, identifier in found.items()}
    write(project, 1)
    return project, found, cases, project.run()


def test_what_an_old_bug_does_not_explain_is_new_and_a_harmless_edit_is_not(story):
    _, found, _, edited = story
    assert found.keys() == {"imported", *HARMLESS, *HARMFUL}
    assert (edited.code, new_targets(edited)) == (1, {"imported", *HARMFUL})
    assert all(edited.only(name)["id"] == found[name] for name in HARMLESS)


def test_the_triaged_reproducers_stay_and_the_new_bug_has_its_own(story):
    project, found, cases, edited = story
    with closing(Corpus(project.corpus)) as corpus:
        assert {name: corpus.reproducer(identifier).fault.summary for name, identifier in found.items()} == cases
        (second,) = [each["id"] for each in edited.findings("second_bug") if each["status"] == "new"]
        assert corpus.reproducer(second).case.tensors["x"].values.min() < -20


def test_saved_decisions_cover_no_more_in_another_corpus_and_the_new_bugs_can_be_triaged_too(story):
    other = Project(story[0].root, full=["profile"])
    other.corpus = other.root / "other.db"
    other.call("load", other.root / "saved")
    some = [f"{other.root}/ops.py::{name}" for name in ("second_bug", "behind_a_gap", "reworded", "reordered")]
    loaded = other.run(*some, path="ops.py::imported")
    assert new_targets(loaded) == {"imported", "second_bug", "behind_a_gap"}
    other.call("triage", *(each["id"] for each in loaded.json["findings"] if each["status"] == "new"), "confirmed")
    assert other.run(*some, path="ops.py::imported").code == 0


def test_bundled_triage_is_not_for_a_users_file_of_the_same_name(tmp_path):
    project, source = Project(tmp_path), (ROOT / "kernels" / "miscompiled.py").read_text()
    project.write(source, name="kernels/miscompiled.py")
    done = project.run("--fail-fast", path="kernels/miscompiled.py", cases=5)
    assert done.code == 1 and {each["status"] for each in done.json["findings"]} == {"new"}
