"""The mutant benchmark: its operators, its labels, and a seeded dozen of its mutants."""

import ast
import importlib
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from commands import ROOT

BENCHMARKS, KERNELS = ROOT / "benchmarks", ROOT / "kernels"

ROW_SUM = """
import triton
import triton.language as tl
from fuzzer import Int, Tensor, target

@triton.jit
def _sum(x, out, m, n, row_stride, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    tile = tl.load(x + rows * row_stride + columns, mask=(rows < m) & (columns < n), other=0)
    tl.store(out + rows, tl.sum(tile, 1)[:, None], mask=rows < m)

def tiles(m):
    return triton.cdiv(m, 16)

@target(reference=lambda x: x.sum(1) + 0 * tiles(1), inputs=dict(M=Int(1, 40), N=Int(1, 16), x=Tensor("M N")))
def row_sum(x):
    out = x.new_empty(len(x))
    _sum[(tiles(len(x)),)](x, out, *x.shape, x.stride(0), BLOCK=16)
    return out
"""


@pytest.fixture
def mutants(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("mutants")


@pytest.fixture
def row_sum(tmp_path):
    (file := tmp_path / "row_sum.py").write_text(ROW_SUM)
    return file


def test_there_are_500_distinct_mutants_from_every_operator(mutants):
    chosen = mutants.choose(sorted(KERNELS.glob("*.py")), "", None)
    assert len({mutant.key for mutant in chosen}) == len({mutant.source for mutant in chosen}) == len(chosen) >= 500
    assert len({mutant.operator for mutant in chosen}) == 8
    for mutant in chosen:
        ast.parse(mutant.source)
    assert mutants.read_labels().keys() <= {mutant.key for mutant in chosen}


def test_what_a_reference_reaches_is_not_mutated(mutants, row_sum):
    assert not mutants.choose([row_sum], "round grid down", None)
    row_sum.write_text(ROW_SUM.replace(" + 0 * tiles(1)", ""))
    (mutant,) = mutants.choose([row_sum], "round grid down", None)
    assert mutant.source == row_sum.read_text().replace("triton.cdiv(m, 16)", "(m // 16)")


def test_keys_survive_moved_lines(mutants, row_sum):
    before = [mutant.key for mutant in mutants.choose([row_sum], "", None)]
    row_sum.write_text(ROW_SUM.replace("    tile = tl.load(", "\n    # Moved.\n    tile = tl.load(\n"))
    assert [mutant.key for mutant in mutants.choose([row_sum], "", None)] == before != []


def test_a_seeded_dozen_are_killed_and_a_unit_test_misses_some():
    files = [KERNELS / name for name in ("argmax.py", "ceil.py", "softmax.py")]
    options = ["--mutants", "12", "--cases", "100"]
    command = [sys.executable, BENCHMARKS / "mutants.py", *files, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert "Killed" in done.stdout, done.stdout + done.stderr
    fates = re.findall(r"(?m)^([a-z ]+?) +\d+ ", done.stderr)
    assert len(fates) == 12 and fates.count("killed") >= 8
    assert 0 < float(re.search(r"unit test kills ([\d.]+)%", done.stdout)[1]) < 100


def test_a_survivor_a_stillborn_mutant_and_a_compilers_bug_are_no_kills(mutants, row_sum):
    # The rows of a dense matrix are its width apart.
    chosen = mutants.choose([row_sum], r"x\.shape\[1\]", None)
    # Without the cast, tl.floor is given integers.
    floored = row_sum.with_name("floored.py")
    floored.write_text(ROW_SUM.replace("tl.sum(tile, 1)", "tl.sum(tile + 0 * tl.floor(columns.to(tl.float32)), 1)"))
    chosen += mutants.choose([floored], "drop cast", None)
    # On overlapping rows both give wrong results, and otherwise this one's padding is never stored.
    chosen += mutants.choose([KERNELS / "miscompiled.py"], "'nan'", None)
    # The cast is made anyway where the value is used.
    chosen += mutants.choose([KERNELS / "quantize.py"], r"drop cast.*\(rest > 0.5\).to", None)
    rows = list(mutants.measure(chosen, SimpleNamespace(keep=None, seed=1, cases=12)))
    assert [row.fate for row in rows] == ["unlabelled", "stillborn", "labelled", "same code"]
    assert not any(mutants.conclude([row]) for row in rows)
