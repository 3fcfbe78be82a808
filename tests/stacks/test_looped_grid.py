"""TRITON_ALL_BLOCKS_PARALLEL: which front ends follow it, and a finding that needs it."""

import os
import subprocess
import sys

import pytest
from commands import npufuzz

from fuzzer.backends import front_ends
from fuzzer.versions import ALL_BLOCKS, differences, is_upgrade

TARGETS = """
import triton
import triton.language as tl
from fuzzer import Int, Tensor, target

INPUTS = dict(N=Int(1, 800), x=Tensor("N", "float32", low=-8, high=8))

@triton.jit
def _update(x, n, DOUBLES: tl.constexpr):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    old = tl.load(x + at, mask=at < n, other=0.0)
    tl.store(x + at, old * 2 if DOUBLES else tl.abs(old), mask=at < n)

def double(x):
    x.mul_(2)

def drop_sign(x):
    x.abs_()

@target(reference=double, inputs=INPUTS, writes=("x",))
def doubles(x):
    _update[(triton.cdiv(len(x), 8),)](x, len(x), True)

@target(reference=drop_sign, inputs=INPUTS, writes=("x",))
def idempotent(x):
    _update[(triton.cdiv(len(x), 8),)](x, len(x), False)
"""


@pytest.mark.parametrize(
    ("version", "value", "is_plain", "is_marked", "loops"),
    [
        ("3.2.0", None, True, None, False),
        ("3.2.1", "True", False, True, True),
        ("3.2.2", None, True, None, True),
        ("3.2.2", "0", True, None, False),
        ("3.2.2", "1", False, None, False),
        ("3.2.2", None, False, False, True),
        ("3.2.2", None, True, True, False),
    ],
)
def test_which_kernels_loop_over_the_grid(monkeypatch, version, value, is_plain, is_marked, loops):
    monkeypatch.setattr(os, "environ", {ALL_BLOCKS: value} if value else {})
    row = front_ends.find(front_ends.ASCEND, version)
    assert row.loops_over_grid(is_plain, {"has_auto_blockify_blacklist_op": is_marked}) is loops


def test_a_pass_without_the_variable_is_no_fix():
    old = {"triton-ascend": "3.2.0", ALL_BLOCKS: "1"}
    assert differences(old, {"triton-ascend": "3.2.0"}) == [f"{ALL_BLOCKS} unset in place of 1"]
    assert not is_upgrade(old, {"triton-ascend": "3.2.1", ALL_BLOCKS: "0"})


def test_a_padded_grid_is_found_and_then_shows_in_a_shell_that_lacks_the_variable(tmp_path):
    file, test, corpus = tmp_path / "ops.py", tmp_path / "test_padded.py", ("--corpus", tmp_path / "corpus.db")
    file.write_text(TARGETS)
    options = ("--cann", "8.5", "--cases", 40, "--seed", 1, "--jobs", 1, "--json")
    run = npufuzz("run", file, *corpus, *options, env={**os.environ, ALL_BLOCKS: "true"})
    finding = run.only("doubles")
    facts = [finding[key] for key in ("kind", "blame", "pass", "cann", "elements")]
    assert facts == ["mismatch", "compiler", "auto-blockify-parallel-loop", ["8.5", "9.0"], 40 * 8 + 1]
    assert not run.findings("idempotent")
    assert npufuzz("replay", *corpus).code == 1
    npufuzz("export", finding["id"], *corpus, "--output", test)
    command = [sys.executable, "-m", "pytest", "--npu-emulator", "--npu-cann=8.5", test]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 1 and "AssertionError: x[" in done.stdout
