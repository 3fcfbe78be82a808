"""Failures that come and go, and what `replay` makes of a finding's status."""

from contextlib import closing

import pytest
from commands import WITH_A_KERNEL, fuzz, npufuzz, write

from fuzzer.corpus.store import Corpus
from fuzzer.engine.investigation.reproduce import Recurrence

# It fails one time in five, by a count that outlives any process.
FLAKY = """
import pathlib
HERE = pathlib.Path(__file__).parent
INPUTS = dict(N=Int(1, 99), x=Tensor("N", low=1, high=2))

def is_fifth(name):
    with (HERE / name).open("a") as tally:
        return tally.write(".") and tally.tell() % 5 == 0

@target(reference=lambda x: x, inputs=INPUTS)
def at_run_time(x):
    idle[(1,)]()
    return -x if IS_BUGGY and is_fifth("runs") else x.clone()
"""
# A compile gives a bad binary or a good one, which its cache then keeps.
FLAKY_COMPILE = """
import os, pathlib
HERE = pathlib.Path(__file__).parent

@target(reference=lambda x: x, inputs=dict(x=Tensor("2", low=1, high=2)))
def at_compile_time(x):
    binary = pathlib.Path(os.environ.get("TRITON_CACHE_DIR", HERE), "binary")
    if not binary.exists():
        with (HERE / "compiles").open("a") as tally:
            binary.write_text("bad" if tally.tell() % 3 == 0 else "good")
            tally.write(".")
    return -x if binary.read_text() == "bad" else x.clone()
"""


def test_a_flaky_failure_is_shrunk_replayed_fixed_and_regressed(tmp_path):
    file, corpus = write(tmp_path / "ops.py", "IS_BUGGY = True" + FLAKY, WITH_A_KERNEL), tmp_path / "corpus.db"
    finding = fuzz(file, corpus, cases=30).only("at_run_time")
    assert finding["elements"] == 1
    assert 0 < finding["returns"] < finding["reruns"] / 2

    def replay(*options):
        done = npufuzz("replay", "--corpus", corpus, "--json", *options)
        (replayed,) = done.json["findings"]
        return done.code, replayed["status"], replayed["error"] or replayed["remark"]

    assert replay()[:2] == (1, "new")
    write(file, "IS_BUGGY = False" + FLAKY.replace("Int(1, 99)", "Int(50, 99)"), WITH_A_KERNEL)
    code, status, said = replay()
    assert (code, status, "no longer fits" in said) == (2, "new", True)
    write(file, "IS_BUGGY = False" + FLAKY.replace("idle[(1,)]()", ""))
    code, status, said = replay()
    assert (code, status, "launches no Triton kernel" in said) == (0, "new", True)
    write(file, "IS_BUGGY = False" + FLAKY, WITH_A_KERNEL)
    code, status, said = replay("--backend", "interpreter")
    assert (code, status, "it was found on emulator" in said) == (0, "new", True)
    assert replay()[:2] == (0, "fixed")
    write(file, "IS_BUGGY = True" + FLAKY, WITH_A_KERNEL)
    assert replay()[:2] == (1, "regressed")
    file.unlink()
    assert replay()[:2] == (2, "regressed")

    with closing(Corpus(corpus)) as store:
        found, fixed, regressed = store.history(finding["id"])
    assert [each.status for each in (found, fixed, regressed)] == ["new", "fixed", "regressed"]
    assert found.occasion.source == regressed.occasion.source != fixed.occasion.source
    assert (fixed.occasion.by, "triton-ascend" in fixed.occasion.environment) == ("replay", True)


def test_a_failure_that_only_some_compiles_give_is_not_taken_for_fixed(tmp_path, monkeypatch):
    file, corpus = write(tmp_path / "ops.py", FLAKY_COMPILE), tmp_path / "corpus.db"
    monkeypatch.setenv("NPUFUZZ_CACHE", str(tmp_path / "first"))
    finding = fuzz(file, corpus, cases=1).only("at_compile_time")
    assert any("each in a new process with an empty cache" in said for said in finding["conditions"])
    (tmp_path / "compiles").write_text(".")  # So that the replay's own cache gets a good binary.
    monkeypatch.setenv("NPUFUZZ_CACHE", str(tmp_path / "second"))
    assert npufuzz("replay", "--corpus", corpus).code == 1
    assert fuzz(file, corpus, cases=1).only("at_compile_time")["id"] == finding["id"]


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.5, 1])
def test_a_bug_that_is_still_there_seldom_passes_all_its_tries(rate):
    measured = Recurrence(20, min(20, round(20 * rate * 1.5)))  # Luck made it look commoner than it is.
    assert (1 - rate) ** measured.tries_to_clear < 1e-3
