"""Bugs from public reports are found with the right kind and blame, and their repaired twins are left alone."""

import re

import pytest
from commands import KNOWN_BUGS, fuzz, npufuzz

KERNELS, COMPILER = (sorted((KNOWN_BUGS / folder).glob("*.py")) for folder in ("kernels", "compiler"))
PASSES = {"dot_ignores_other": "hivm-normalize-matmul", "unsigned_shift_is_arithmetic": "convert-hfusion-to-hivm"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return tmp_path_factory.mktemp("known") / "corpus.db"


@pytest.fixture(scope="module")
def run(corpus):
    others = [KNOWN_BUGS / "compiler", *(KNOWN_BUGS / "later" / f"{name}.py" for name in PASSES)]
    return fuzz(
        KNOWN_BUGS / "kernels", corpus, *others, cases=100, seed=3
    )  # benchmarks/discovery.py tries other seeds.


def found(run, file, target):
    return [each for each in run.findings(target) if each["file"].endswith(f"/{file.name}")]


def stated_kind(file):
    return re.search(r'^KIND = "(.*?)"', file.read_text(), re.MULTILINE)[1]


@pytest.mark.parametrize("file", KERNELS, ids=lambda file: file.stem)
def test_a_kernel_bug_is_one_finding_and_its_twin_is_clean(run, file):
    assert [(each["kind"], each["blame"]) for each in found(run, file, "buggy")] == [(stated_kind(file), "kernel")]
    assert [each for each in found(run, file, "fixed") if each["kind"] != "imprecise"] == []


@pytest.mark.parametrize("file", COMPILER, ids=lambda file: file.stem)
def test_a_compiler_bug_is_blamed_on_the_compiler_with_its_ir(run, corpus, file):
    (finding,) = found(run, file, "valid")
    assert (finding["kind"], finding["blame"]) == (stated_kind(file), "compiler")
    assert "tt.func" in npufuzz("show", finding["id"], "--corpus", corpus, "--artifact", "ttir").out


@pytest.mark.parametrize("name", PASSES)
def test_a_bug_of_the_later_passes_is_one_finding_with_its_pass_and_releases(run, name):
    (finding,) = found(run, KNOWN_BUGS / "later" / f"{name}.py", "valid")
    facts = [finding[key] for key in ("kind", "blame", "stage", "pass", "cann", "masked")]
    assert facts == ["mismatch", "compiler", "later-passes", PASSES[name], ["8.5", "9.0", "9.1"], False]


def test_show_gives_only_the_lines_that_the_pass_changed(run, corpus):
    (shift,), (dot,) = (
        found(run, KNOWN_BUGS / "later" / f"{name}.py", "valid")
        for name in ("unsigned_shift_is_arithmetic", "dot_ignores_other")
    )
    removed, added = re.findall(r"(?m)^  [-+] .*", npufuzz("show", shift["id"], "--corpus", corpus).out)
    assert "shrui" in removed and "hivm.hir.vshr" in added
    assert npufuzz("show", dot["id"], "--corpus", corpus, "--artifact", "change").out.count("mmadL1") == 2


def test_what_the_later_passes_repair_is_masked_and_listed_last(run, corpus):
    for findings in (run.json["findings"], npufuzz("list", "--corpus", corpus, "--json").json["findings"]):
        masked = [each["masked"] for each in findings]
        assert masked == sorted(masked) and True in masked
    (seed,) = found(run, KNOWN_BUGS / "compiler" / "argmax_int8_seed.py", "valid")
    assert (seed["masked"], seed["stage"], seed["pass"], seed["cann"]) == (True, "front-end", None, [])


def test_reproducers_are_minimal(run):
    sizes = {file.stem: found(run, file, "buggy")[0]["elements"] for file in KERNELS}
    assert sizes == {
        "bucketize": 5,
        "cross_entropy": 2,
        "dot_product": 2 * 1025,
        "draft_counts": 2,
        "index_add": 5,
        "layer_norm": 6,
        "matmul": 2,
        "row_softmax": 513,
        "softplus": 1,
        "swiglu": 6,
    }


def test_every_finding_replays_in_a_new_process(run, corpus):
    replayed = npufuzz("replay", "--corpus", corpus, "--json")
    assert replayed.code == 1
    assert {each["id"] for each in replayed.json["findings"] if each["reproduced"]} == {
        each["id"] for each in run.json["findings"]
    }
