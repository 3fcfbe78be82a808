"""What a survey says of bugs whose shape is known."""

import threading
from contextlib import closing

import numpy as np
import pytest
from commands import write

from fuzzer.backends.interface import Settings
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.edits import Edit
from fuzzer.corpus.records import Survey
from fuzzer.engine.common.messages import Address
from fuzzer.engine.investigation import survey as surveying
from fuzzer.engine.investigation.reproduce import Probe
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import load, local_group
from fuzzer.faults import Fault, Kind
from fuzzer.limits import Limits
from fuzzer.oracle.picture import draw
from fuzzer.oracle.verdict import Wrong
from fuzzer.targets.locate import TargetFile

SUBJECTS = """
import os
import triton
import triton.language as tl

MATRIX = dict(M=Int(1, 20), N=Int(1, 999), x=Tensor("M N", low=1, high=2))

@triton.jit(do_not_specialize=["n"])
def _copy_whole_tiles(x, out, n, BLOCK: tl.constexpr):
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * n + columns, columns < n // BLOCK * BLOCK
    tl.store(out + places, tl.load(x + places, mask=inside), mask=inside)

def copy(x, out):
    _copy_whole_tiles[len(x), triton.cdiv(x.shape[1], 8)](x, out, x.shape[1], BLOCK=8)
    return out

@target(reference=lambda x: x, inputs=MATRIX)
def zero_tail(x): return copy(x, torch.zeros_like(x))

@target(reference=lambda x: x, inputs=MATRIX)
def unwritten_tail(x): return copy(x, torch.empty_like(x))

@target(reference=lambda x: x, inputs=dict(A=Int(1, 9), **MATRIX, B=Int(1, 9)), tolerance="exact")
def late_rows(x):
    out = x.clone()
    out[3:] = 0
    return out

@target(reference=lambda x: x.sum(0), inputs=dict(MATRIX, x=Tensor("M N", low=0, high=2)))
def drops_last_rows(x): return x[: len(x) // 4 * 4].sum(0)

@target(reference=lambda x: x, inputs=MATRIX)
def dies_nearby(x): return x * 0 if x.numel() == 1 else os.abort()
"""


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("survey") / "subjects.py", SUBJECTS)
    with closing(ForkServer()) as fork_server:
        group = local_group(fork_server, Settings("emulator", "Ascend910B3"), Limits(), threading.Event())
        descriptions = load(group.main, TargetFile(path, path.name))

        def of(name, sizes, first=None, fault=None, values=((1,),)):
            runner = Runner(group, Address(path, name))
            smallest = Case({**sizes, "x": TensorData.dense(np.array(values, np.float32))})
            shrunk, seen_first = runner.fit(smallest, Edit()), runner.fit(smallest, Edit(first or {}))
            probe = Probe(runner, fault or runner.run(shrunk).faults[0], shadowed_too=False)
            return surveying.survey(probe, descriptions[name].outline, shrunk, seen_first)

        yield of
        group.retire()


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr(surveying, "SECONDS", 600)
    monkeypatch.setattr(surveying, "_TIMEOUT", 600)


@pytest.mark.parametrize("name", ["zero_tail", "unwritten_tail"])
def test_a_missed_tail_shows_past_the_last_whole_tile(surveyed, name):
    found = surveyed(name, {"M": 1, "N": 1})
    picture, grid = found.picture, found.grid
    assert (picture.output, picture.shape, picture.tiles) == ("result", [17, 17], [8])
    assert picture.rows == ["." * 16 + "x"] * 17
    assert grid.axes == {"N": [1, 2, 7, 8, 9, 16, 17], "M": [1, 2, 7, 8, 9, 16, 17]}
    assert grid.rows == ["xxx.x.x"] * 7


def test_the_case_first_seen_is_pictured_only_if_it_still_fails(surveyed):
    picture = surveyed("zero_tail", {"M": 1, "N": 1}, first={"M": 2, "N": 300}).picture
    assert (picture.sizes, picture.cell, picture.rows) == ({"M": 2, "N": 300}, [1, 4], ["." * 74 + "x"] * 2)
    assert surveyed("zero_tail", {"M": 1, "N": 1}, first={"M": 2, "N": 320}).picture.shape == [17, 17]


def test_the_grid_is_over_the_sizes_that_matter_and_within_the_specs(surveyed):
    found = surveyed("late_rows", {"A": 1, "M": 4, "N": 1, "B": 1})
    assert list(found.grid.axes) == ["N", "M"]
    assert found.grid.axes["M"] == [1, 3, 4, 5, 15, 16, 17]
    assert [set(row) for row in found.grid.rows] == [{"."}] * 2 + [{"x"}] * 5
    assert [set(row) for row in found.picture.rows] == [{"."}] * 3 + [{"x"}] * 17


def test_a_size_does_not_pass_by_the_reproducers_zeros(surveyed):
    grid = surveyed("drops_last_rows", {"M": 5, "N": 1}, values=[[0]] * 4 + [[1]]).grid
    assert [set(row) for row in grid.rows] == [{"x" if rows % 4 else "."} for rows in grid.axes["M"]]


def test_without_time_only_the_reproducer_is_pictured(surveyed, monkeypatch):
    monkeypatch.setattr(surveying, "SECONDS", 0)
    found = surveyed("zero_tail", {"M": 1, "N": 9})
    assert (found.picture.rows, found.grid) == (["........x"], None)


def test_a_neighbour_that_kills_its_worker_ends_the_survey(surveyed):
    found = surveyed("dies_nearby", {"M": 1, "N": 1})
    assert (found.picture.rows, found.grid) == (["x"], None)


def test_a_crash_is_not_surveyed(surveyed):
    assert surveyed("dies_nearby", {"M": 2, "N": 2}, fault=Fault(Kind.CRASH, "SIGABRT", "")) == Survey()


def test_one_wrong_element_among_millions_is_drawn():
    cell, rows = draw(Wrong((3, 1000, 5000), np.array([3 * 1000 * 5000 - 1])))
    assert (cell, len(rows), len(rows[0])) == ([32, 64], 94, 79)
    assert "".join(rows) == "." * (94 * 79 - 1) + "x"
    assert draw(Wrong((), np.array([0]))) == ([1, 1], ["x"])
