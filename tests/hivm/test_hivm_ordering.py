"""Accesses with no flag between them that are harmless, beside the same ones where they are not."""

import numpy as np
import pytest
from modules import generic, launch

from fuzzer.errors import Unsupported

STORE = """
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    hivm.hir.store ins(%b : ub<8xi32>) outs(%x : gm<8xi32>)"""
FILL = "hivm.hir.vbrc ins(%n : i32) outs(%a : ub<8xi32>)"
DOUBLE = "hivm.hir.vadd ins(%a, %a : ub<8xi32>, ub<8xi32>) outs(%b : ub<8xi32>)"


def signatures(*lines, is_mixed=False):
    body = """
        %zero = arith.constant 0 : index
        %x = memref.reinterpret_cast %data to offset: [0], sizes: [8], strides: [1] : gm<?xi32> to gm<8xi32>
        %a = hivm.hir.pointer_cast(%c0) : ub<8xi32>
        %b = hivm.hir.pointer_cast(%c32) : ub<8xi32>
        hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
        hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]"""
    body = "\n".join([body, *lines, "hivm.hir.pipe_barrier[<PIPE_ALL>]"])
    module = generic("%data: gm<?xi32>, %n: i32", body, is_mixed)
    return [fault.signature for fault in launch(module, data=np.zeros(8, np.int32), n=1).faults]


def test_a_core_that_stores_nothing_may_load_what_it_likes():
    load = "hivm.hir.load ins(%x : gm<8xi32>) outs(%a : ub<8xi32>)"
    assert signatures(load, DOUBLE) == []
    assert "kernel: no flag from MTE2 to V" in signatures(load, DOUBLE, STORE)


def test_the_flags_inside_a_library_routine_count():
    count = "hivm.hir.varange offset[%zero] strides[%zero] outs(%b : ub<8xi32>)"
    assert signatures(FILL, count, DOUBLE, STORE) == []
    assert signatures(FILL, DOUBLE, STORE) == ["kernel: no barrier on V"]


def test_a_hint_has_no_effect():
    assume = '%true = arith.constant true\n"llvm.intr.assume"(%true) : (i1) -> ()'
    assert signatures(assume, FILL, DOUBLE, STORE) == ["kernel: no barrier on V"]


def test_a_kernel_with_barriers_and_no_flag_is_checked():
    body = f"""
        %x = memref.reinterpret_cast %data to offset: [0], sizes: [8], strides: [1] : gm<?xi32> to gm<8xi32>
        %a = hivm.hir.pointer_cast(%c0) : ub<8xi32>
        {FILL}
        hivm.hir.pipe_barrier[<PIPE_V>]
        hivm.hir.store ins(%a : ub<8xi32>) outs(%x : gm<8xi32>)
        hivm.hir.pipe_barrier[<PIPE_ALL>]"""
    (race,) = launch(generic("%data: gm<?xi32>, %n: i32", body), data=np.zeros(8, np.int32), n=1).faults
    assert race.signature == "kernel: no flag from V to MTE3"


def test_both_vector_cores_may_repeat_a_store_but_their_parts_may_not_overlap():
    start = """
        %core = hivm.hir.get_sub_block_idx -> i64
        %at = arith.index_cast %core : i64 to index
        %part = memref.reinterpret_cast %data to offset: [%at], sizes: [4], strides: [1]
            : gm<?xi32> to gm<4xi32, strided<[1], offset: ?>>
        %half = hivm.hir.pointer_cast(%c32) : ub<4xi32>"""
    shifted = "hivm.hir.store ins(%half : ub<4xi32>) outs(%part : gm<4xi32, strided<[1], offset: ?>>)"
    assert signatures(start, STORE, is_mixed=True) == []
    (race,) = signatures(start, shifted, is_mixed=True)
    assert race.endswith("no flag from MTE3 to MTE3 of another core")


def test_a_buffer_whose_layout_no_pass_has_settled_is_not_judged():
    same = "ub<8xi32, strided<[1]>>"
    assert signatures(f"%d = builtin.unrealized_conversion_cast %a : ub<8xi32> to {same}", FILL, DOUBLE, STORE) == []
    wide = "ub<8xi32, strided<[8]>>"
    with pytest.raises(Unsupported, match="between layouts"):
        signatures(
            f"%d = builtin.unrealized_conversion_cast %a : ub<8xi32> to {wide}",
            f"hivm.hir.vbrc ins(%n : i32) outs(%d : {wide})",
        )
