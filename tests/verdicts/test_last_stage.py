"""The last stage decides: what it repairs fails no run, and hides nothing that it does show."""

import subprocess
import sys

import pytest
from commands import KNOWN_BUGS, fuzz, npufuzz
from verdict_support import Project, negate

TRUNCATED = dict(reference="lambda x: torch.fmod(x, 7)")
TOO_TIGHT = """
@triton.jit
def _rows(x, out, n, BLOCK: tl.constexpr):
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at, mask=at < n) + 1, mask=at < n)

@target(reference=lambda x: x + 1, inputs=dict(N=Int(1, 9), x=Tensor("N", low=-9, high=9)))
def tight(x):
    out = torch.empty_like(x)
    _rows[(1,)](x, out, len(x), BLOCK=32768)
    return out
"""
AWKWARD = """
@triton.jit
def _fold(x, out):
    i = tl.arange(0, 8)
    tl.atomic_add(out + (i[:, None] + i[None, :]), tl.load(x + i[:, None] * 8 + i[None, :]))

DIAGONALS = (torch.arange(8)[:, None] + torch.arange(8)).flatten()

@target(
    reference=lambda x: torch.zeros(15, dtype=x.dtype).index_add(0, DIAGONALS, x),
    inputs=dict(x=Tensor("64", "int32", low=1, high=9)),
)
def overlapping(x):
    out = x.new_zeros(15)
    _fold[(1,)](x, out)
    return out

@triton.jit
def _divide(x, out, offset):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, (tl.load(x + at) + offset) // 3)

def divided(x, offset):
    out = torch.empty_like(x)
    _divide[(len(x) // 1024,)](x, out, offset)
    return out

@target(reference=lambda x: x // 3, inputs=dict(x=Tensor("20480", "int32", low=0)))
def never_small(x):
    return divided(x, 0)

@target(reference=lambda x, n: (x + n) // 3, inputs=dict(n=Int(2, 2**30), x=Tensor("1024", "int32", low=0, high=9)))
def large_scalar(x, n):
    return divided(x, n)

@triton.jit
def _both(x, index, flags):
    values = tl.load(x + tl.arange(0, 16))
    tl.store(index, tl.argmin(values, 0))
    tl.store(flags + tl.arange(0, 16), ((values > 0) == True).to(tl.int32))

@target(
    reference=lambda x: (x.argmin(0, keepdim=True).int(), (x > 0).int()),
    inputs=dict(x=Tensor("16", "int32", low=200, high=1000)),
)
def two_outputs(x):
    outputs = x.new_empty(1), torch.empty_like(x)
    _both[(1,)](x, *outputs)
    return outputs
"""


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("rules"))
    project.write(
        negate("truncated", "v % 7", **TRUNCATED),
        negate("floored", "v % 7", reference="lambda x: torch.remainder(x, 7)"),
        negate("hidden", "v % 7 + tl.where(v < -40, 1, 0)", **TRUNCATED),
        TOO_TIGHT,
        AWKWARD,
    )
    return project, project.run(cases=60)


def test_a_kernel_that_follows_the_last_stages_rule_is_not_blamed_and_fails_nothing(rules):
    project, run = rules
    finding = run.only("truncated")
    assert (finding["masked"], finding["blame"], finding["status"]) == (True, "compiler", "new")
    assert project.run(path="ops.py::truncated").code == project.call("replay", finding["id"]).code == 0


def test_a_kernel_that_follows_the_front_ends_rule_fails_by_the_compilers_fault(rules):
    finding = rules[1].only("floored")
    assert (finding["masked"], finding["blame"], finding["stage"]) == (False, "compiler", "later-passes")


def test_a_masked_finding_hides_no_bug_of_the_kernels(rules):
    assert "kernel" in {each["blame"] for each in rules[1].findings("hidden") if not each["masked"]}


def test_lanes_of_an_atomic_may_overlap(rules):
    assert rules[1].target("overlapping")["last_stage"]["reached"] and not rules[1].findings("overlapping")


@pytest.mark.parametrize("name", ["never_small", "large_scalar"])
def test_extremes_get_there_whatever_holds_them(rules, name):
    assert {each["pass"] for each in rules[1].findings(name)} == {"hfusion-normalize-ops"}


def test_a_masked_bug_hides_none_in_another_output(rules):
    found = {(each["masked"], each["stage"]) for each in rules[1].findings("two_outputs")}
    assert found == {(True, "front-end"), (False, "later-passes")}


def test_a_run_says_how_much_got_to_the_last_stage(rules):
    sampled = rules[1].target("tight")["last_stage"]
    assert rules[1].json["cann"] == "9.1" and sampled["cases"] > sampled["reached"] == sampled["variants"] > 0


def test_a_retry_for_lack_of_ub_is_advice_and_a_limit_where_there_is_no_retry(rules):
    project, run = rules
    assert not run.findings("tight") and "_rows overflows UB" in run.target("tight")["advice"][0]
    assert project.run("--cann", "8.5", path="ops.py::tight", cases=4).only("tight")["kind"] == "limit"


def test_a_missing_flag_shows_replays_and_exports_under_its_own_release_and_is_not_fixed_by_another(tmp_path):
    corpus, test = tmp_path / "corpus.db", tmp_path / "test_flag.py"
    finding = fuzz(KNOWN_BUGS / "later" / "while_result_not_awaited.py", corpus, "--cann", "8.5", cases=24).only(
        "valid"
    )
    assert [finding[key] for key in ("kind", "blame", "cann")] == ["race", "compiler", ["8.5"]]
    assert "sync" in finding["pass"]
    assert npufuzz("replay", "--corpus", corpus).code == 1
    elsewhere = npufuzz("replay", "--corpus", corpus, "--cann", "9.1", "--json")
    assert (elsewhere.code, elsewhere.only("valid")["status"]) == (0, "new")
    assert "--npu-cann=8.5" in npufuzz("export", finding["id"], "--corpus", corpus, "--output", test).out
    command = [sys.executable, "-m", "pytest", "--npu-emulator", "--npu-cann=8.5", test]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert (
        done.returncode == 1 and "race: " in done.stdout and "launches ran at the last stage of CANN 8.5" in done.stdout
    )
