"""Which masks of a select stop a library that has no scalar code for them."""

import pytest
from modules import SOC, generic

from fuzzer.backends.emulator.hivm.program import Conditions, Program


def select(element, offset, stride, rows, is_strict=True):
    mask, data = f"ub<{rows}x16xi1, strided<[{stride}, 1], offset: {offset}>>", f"ub<{rows}x16x{element}>"
    body = f"""%bits = hivm.hir.pointer_cast(%c0) : ub<1024xi1>
        %mask = memref.reinterpret_cast %bits to offset: [{offset}], sizes: [{rows}, 16], strides: [{stride}, 1]
            : ub<1024xi1> to {mask}
        %data = hivm.hir.pointer_cast(%c128) : {data}
        hivm.hir.vsel ins(%mask, %data, %data : {mask}, {data}, {data}) outs(%data : {data})"""
    program = Program(generic("%n: i32", body), SOC, lambda line: None)
    return program.launch((1, 1, 1), [0], [], Conditions(0, {}, 1000, needs_aligned_masks=is_strict))


@pytest.mark.parametrize(
    ("element", "offset", "stride", "rows", "stops"),
    [
        ("f16", 256, 256, 2, False),
        ("f16", 16, 256, 2, True),
        ("f16", 0, 16, 2, True),  # The second row.
        ("f16", 0, 16, 1, False),
        ("f16", 16, 256, 0, False),
        ("f16", 8, 256, 2, False),  # These two round down to 0.
        ("f32", 16, 256, 2, False),
        ("f32", 32, 256, 2, True),
        ("i64", 64, 256, 2, False),
    ],
)
def test_a_row_must_start_on_a_boundary(element, offset, stride, rows, stops):
    assert [fault.kind for fault in select(element, offset, stride, rows).faults] == ["crash"] * stops


def test_it_is_advice_where_there_is_scalar_code():
    report = select("f16", 16, 256, 2, is_strict=False)
    assert not report.faults and "scalar code" in report.advice[0]
