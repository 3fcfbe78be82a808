"""What the vendor's launcher and library do to a launch, under the releases that do it."""

import os
from unittest import mock

import pytest
import torch
from emulation import clean, launched, only_fault, run, tl, triton
from test_emulator_known_bugs import FOLDER, is_right, load

from fuzzer.backends.interface import LastStage
from fuzzer.versions import ALL_BLOCKS

PADS = {"8.5": True, "9.0": True, "9.1": False}


def looping():
    return mock.patch.dict(os.environ, {ALL_BLOCKS: "1"})


@triton.jit
def _count(out, VARIANT: tl.constexpr):
    at = out + (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)) * 8 + tl.arange(0, 8)
    tl.store(at, tl.load(at) + 1)


@triton.jit
def _count_by_dot(out, ones):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    at, unit = out + tl.program_id(0) * 256 + tile, tl.load(ones + tile)
    tl.store(at, tl.load(at) + tl.abs(tl.dot(unit, unit)) / 16)


@triton.jit
def _take_ticket(out):
    tl.atomic_add(out, 1.0)


def counted(cann, rows, columns=1, variant="looping"):
    def launcher():
        return launched(_count, (rows, columns), torch.zeros(rows * columns, 8), variant)

    execution = run(launcher, last_stage=LastStage(cann))
    assert execution.reached and not execution.faults, execution.faults
    return execution.result[:, 0].tolist(), bool(execution.uneven)


@pytest.mark.parametrize("cann", PADS)
def test_older_releases_fill_the_last_trip_with_program_0(cann):
    with looping():
        for grid, spare in {(7, 1): 0, (40, 1): 0, (41, 1): 39, (8, 10): 0, (9, 13): 3}.items():
            (first, *rest), is_uneven = counted(cann, *grid)
            assert (first, set(rest), is_uneven) == (1 + spare * PADS[cann], {1}, spare > 0), grid


@pytest.mark.parametrize("cann", PADS)
def test_a_kernel_with_a_dot_is_shared_among_the_cube_cores(cann):
    def launcher():
        return launched(_count_by_dot, (23,), torch.zeros(23, 256), torch.ones(256))

    with looping():
        counts = clean(launcher, last_stage=LastStage(cann))
    assert (counts[0] == 1 + 17 * PADS[cann]).all() and (counts[1:] == 1).all()


@pytest.mark.parametrize("cann", PADS)
def test_a_kernel_that_never_reads_its_position_gets_no_loop(cann):
    with looping():
        assert clean(lambda: launched(_take_ticket, (50,), torch.zeros(1)), last_stage=LastStage(cann)) == 40


def test_a_kernel_that_was_compiled_without_the_variable_is_not_padded():
    assert counted("9.0", 41, variant="plain") == ([1] * 41, False)
    with looping():
        assert counted("8.5", 41, variant="plain") == ([1] * 41, False)


def test_an_unaligned_mask_stops_only_the_release_whose_library_passes_it_on():
    module = load(FOLDER / "later" / "select_mask_unaligned.py")
    older, stopped, newer = (run(module.valid, last_stage=LastStage(cann), **module.witness()) for cann in PADS)
    assert "2 bytes past" in only_fault(stopped, "crash").summary and not stopped.completed
    assert all(is_right(module, each) and not each.faults for each in (older, newer))
