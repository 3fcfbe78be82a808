"""Bounds of global and on-chip memory, alignment, and the budget."""

import numpy as np
import pytest
from modules import generic, launch, pointer

from fuzzer.errors import Unsupported
from fuzzer.faults import Kind

POISON = 0x7F7F7F7F
STRIDED = "gm<4xi32, strided<[?]>>"
COPY = f"""
    %stride = arith.index_cast %step : i64 to index
    %from = memref.reinterpret_cast %x to offset: [0], sizes: [4], strides: [%stride] : gm<?xi32> to {STRIDED}
    %to = memref.reinterpret_cast %out to offset: [0], sizes: [4], strides: [1] : gm<?xi32> to gm<4xi32>
    %local = hivm.hir.pointer_cast(%address) : ub<4xi32>
    hivm.hir.load ins(%from : {STRIDED}) outs(%local : ub<4xi32>)
    hivm.hir.store ins(%local : ub<4xi32>) outs(%to : gm<4xi32>)"""


def copy(x, out, step=1, address=0, body=COPY, **options):
    module = generic("%x: gm<?xi32>, %out: gm<?xi32>, %step: i64, %address: i64", body)
    return launch(module, x=x, out=out, step=step, address=address, **options)


def overruns(report):
    assert all(fault.kind is Kind.OUT_OF_BOUNDS for fault in report.faults)
    return [(fault.details["access"], fault.details["argument"], fault.details["index"]) for fault in report.faults]


def numbers(count):
    return np.arange(1, count + 1, dtype=np.int32)


@pytest.mark.parametrize(
    ("step", "expected", "first"),
    [(2, [1, 3, 5, 7], None), (1, [1, POISON, 3, POISON], 1), (2**40, [1, *[POISON] * 3], 2**40)],
)
def test_gaps_between_elements_and_far_addresses_read_as_poison(step, expected, first):
    out = np.zeros(4, np.int32)
    report = copy(numbers(8)[::2], out, step)
    assert out.tolist() == expected
    assert overruns(report) == ([("read", "x", first)] if first else [])


def test_a_write_past_the_end_is_dropped():
    memory = np.zeros(4, np.int32)
    assert overruns(copy(numbers(4), memory[:3])) == [("write", "out", 3)]
    assert memory.tolist() == [1, 2, 3, 0]


def test_a_buffer_past_the_end_of_the_chip_is_reported():
    report = copy(numbers(4), numbers(4), address=192 * 1024)
    assert {argument for _, argument, _ in overruns(report)} == {"scratch"}


def test_an_unaligned_buffer_is_only_advice():
    out = np.zeros(4, np.int32)
    assert not copy(numbers(4), out).advice
    report = copy(numbers(4) * 2, out, address=4)
    assert (out.tolist(), report.faults) == ([2, 4, 6, 8], [])
    assert "32-byte boundary" in report.advice[0]


def test_an_atomic_is_lost_if_its_operand_is_not_aligned():
    out, body = numbers(4), f"{COPY} atomic = <add>"
    copy(numbers(4), out, body=body, grid=2)
    assert out.tolist() == [3, 6, 9, 12]
    copy(numbers(4), out, body=body, address=4)
    assert out.tolist() == [3, 6, 9, 12]


def test_a_pointer_made_from_an_integer_reaches_only_the_regions_given():
    body = """
        %from = hivm.hir.pointer_cast(%address) : gm<4xi32>
        %to = memref.reinterpret_cast %out to offset: [0], sizes: [4], strides: [1] : gm<?xi32> to gm<4xi32>
        %local = hivm.hir.pointer_cast(%c0) : ub<4xi32>
        hivm.hir.load ins(%from : gm<4xi32>) outs(%local : ub<4xi32>)
        hivm.hir.store ins(%local : ub<4xi32>) outs(%to : gm<4xi32>)"""
    table, out = numbers(4), np.zeros(4, np.int32)
    report = copy(out, out, address=table.ctypes.data, body=body, others=[pointer("table", table)])
    assert (out.tolist(), report.faults) == ([1, 2, 3, 4], [])
    report = copy(out, out, address=table.ctypes.data, body=body)
    assert (out.tolist(), overruns(report)[0][:2]) == ([POISON] * 4, ("read", "address"))


def test_a_grid_that_is_too_large_is_refused_before_it_starts():
    out = np.zeros(4, np.int32)
    with pytest.raises(Unsupported, match="too slow"):
        copy(numbers(4), out, grid=10_000, most_steps=1000)
    assert not out.any()


def test_a_long_loop_runs_out_of_steps():
    module = generic("%n: i64", "scf.for %i = %c0 to %n step %c32 : i64 { hivm.hir.set_mask_norm }")
    assert launch(module, n=3200).steps == launch(module, n=3200).steps > launch(module, n=32).steps
    with pytest.raises(Unsupported, match="too slow"):
        launch(module, n=2**60, most_steps=100)
