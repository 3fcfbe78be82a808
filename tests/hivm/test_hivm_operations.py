"""Meanings of the chip's ops that are easy to get wrong, and the questions that its source leaves open."""

import numpy as np
import pytest
from modules import ELEMENTS, generic, launch

from fuzzer.backends.emulator.hivm import affine, numbers
from fuzzer.errors import Unsupported

NAN = float("nan")


def applied(op, sources, like, guesses=None):
    """Loads the sources into %u0, %u1 ..., runs `op`, and stores %r. In `op`, {0}, {1} ... and {r} are their types."""
    arrays = {f"a{number}": each for number, each in enumerate(sources)} | {"out": np.zeros_like(like)}
    kinds = ["x".join([*map(str, each.shape), ELEMENTS[each.dtype.name]]) for each in arrays.values()]
    lines = []
    for number, (name, array, kind) in enumerate(zip(arrays, arrays.values(), kinds, strict=True)):
        strides, local = [each // array.itemsize for each in array.strides], "r" if name == "out" else f"u{number}"
        lines += [
            f"%g{number} = memref.reinterpret_cast %{name} to offset: [0], sizes: {list(array.shape)}, "
            f"strides: {strides} : gm<?x{ELEMENTS[array.dtype.name]}> to gm<{kind}>",
            f"%{local} = hivm.hir.pointer_cast(%c{128 * number}) : ub<{kind}>",
            f"hivm.hir.load ins(%g{number} : gm<{kind}>) outs(%{local} : ub<{kind}>)",
        ]
    lines.append(op.format(*(f"ub<{kind}>" for kind in kinds), r=f"ub<{kinds[-1]}>"))
    lines.append(f"hivm.hir.store ins(%r : ub<{kinds[-1]}>) outs(%g{len(sources)} : gm<{kinds[-1]}>)")
    parameters = ", ".join(f"%{name}: gm<?x{ELEMENTS[array.dtype.name]}>" for name, array in arrays.items())
    report = launch(generic(parameters, "\n".join(lines)), guesses=guesses, **arrays)
    assert not report.faults
    return arrays["out"].tolist(), report


def floats(*values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int32)


def test_a_right_shift_copies_the_sign_and_does_not_round():
    op = "%n = arith.constant 1 : i32\nhivm.hir.vshr ins(%u0, %n : {0}, i32) outs(%r : {r}) round : true"
    values = integers(-(2**31), 3, -3)
    assert applied(op, [values], values)[0] == [-(2**30), 1, -2]


@pytest.mark.parametrize(("mode", "expected"), [("rint", [32767, -32768, 5]), ("truncwithoverflow", [1, -1, 5])])
def test_a_narrowing_cast_saturates_unless_told_to_wrap(mode, expected):
    op = f"hivm.hir.vcast ins(%u0 : {{0}}) outs(%r : {{r}}) round_mode = <{mode}>"
    got, report = applied(op, [integers(65537, -65537, 5)], np.zeros(3, np.int16))
    assert (got, report.guesses) == (expected, {})


@pytest.mark.parametrize(
    ("mode", "whole", "narrow"),
    [
        ("rint", [2, -2, 4], [2048, -2048, 2052]),
        ("round", [3, -3, 4], [2050, -2050, 2052]),
        ("floor", [2, -3, 3], [2048, -2050, 2050]),
        ("ceil", [3, -2, 4], [2050, -2048, 2052]),
        ("trunc", [2, -2, 3], [2048, -2048, 2050]),
    ],
)
def test_rounding_modes(mode, whole, narrow):
    assert numbers.cast(None, floats(2.5, -2.5, 3.5), np.dtype("i4"), mode, False).tolist() == whole
    assert numbers.cast(None, floats(2049, -2049, 2051), np.dtype("f2"), mode, False).tolist() == narrow


def test_a_mask_has_one_bit_for_each_element():
    op = """%m = hivm.hir.pointer_cast(%c512) : ub<8xi1>
        hivm.hir.vcmp ins(%u0, %u1 : {0}, {1}) outs(%m : ub<8xi1>) compare_mode = <gt>
        %bytes = hivm.hir.pointer_cast(%c512) : {r}
        hivm.hir.copy ins(%bytes : {r}) outs(%r : {r})"""
    sources = [floats(1, 0, 1, 1, 0, 0, 0, 0), np.zeros(8, np.float32)]
    assert applied(op, sources, np.zeros(2, np.int8))[0] == [0b1101, 0x7F]


def test_a_load_pads_its_row_to_a_whole_block_and_no_further():
    op = """%whole = hivm.hir.pointer_cast(%c0) : {r}
        hivm.hir.copy ins(%whole : {r}) outs(%r : {r})"""
    assert applied(op, [integers(1, 2, 3)], np.zeros(9, np.int32))[0] == [1, 2, 3, 0, 0, 0, 0, 0, 0x7F7F7F7F]


def test_a_reduction_ignores_what_its_target_held():
    op = """%five = arith.constant 5 : i32
        hivm.hir.vbrc ins(%five : i32) outs(%r : {r})
        hivm.hir.vreduce <sum> ins(%u0 : {0}) outs(%r : {r}) reduce_dims = [0]"""
    assert applied(op, [integers(1, 2, 3)], integers(0))[0] == [6]


def test_a_negative_power_of_an_integer_is_zero_but_for_one_and_minus_one():
    op = "hivm.hir.vpow ins(%u0, %u1 : {0}, {1}) outs(%r : {r})"
    bases = integers(2, 1, -1, -1, 3)
    assert applied(op, [bases, integers(-1, -5, -3, -2, 4)], bases)[0] == [0, 1, -1, 1, 81]


def test_deinterleaving_a_source_of_the_targets_shape_only_closes_its_gaps():
    op = """%blocks = hivm.hir.pointer_cast(%c0) : ub<16xi32>
        %s = memref.subview %blocks[0] [2] [8] : ub<16xi32> to ub<2xi32, strided<[8]>>
        hivm.hir.vdeinterleave ins(%s : ub<2xi32, strided<[8]>>) outs(%r : {r})
            channel_num = 8 index_mode = <CHANNEL_0>"""
    assert applied(op, [integers(*range(1, 17))], integers(0, 0))[0] == [1, 9]


BINARY = "hivm.hir.{} ins(%u0, %u1 : {{0}}, {{1}}) outs(%r : {{r}})"
REDUCE = "hivm.hir.vreduce <{}> ins(%u0 : {{0}}) outs(%r : {{r}}) reduce_dims = [0]"
ARGMAX = """%v = hivm.hir.pointer_cast(%c512) : ub<1xf32>
    hivm.hir.vreduce <max_with_index_left> ins(%u0 : {0}) outs(%v, %r : ub<1xf32>, {r}) reduce_dims = [0]"""
THIRD = np.float32(1 / 3)  # Rounded up.


@pytest.mark.parametrize(
    ("question", "op", "sources", "answers"),
    [
        ("nan-operand", BINARY.format("vmax"), [floats(NAN), floats(1)], floats(NAN, 1)),
        ("nan-order", REDUCE.format("max"), [floats(1, NAN, 2)], floats(NAN, 2, 2)),
        ("ties", ARGMAX, [floats(2, 1, 2)], integers(0, 2)),
        ("rounding", BINARY.format("vdiv"), [floats(1), floats(3)], floats(THIRD, THIRD, np.nextafter(THIRD, 0))),
        ("accumulation", REDUCE.format("sum"), [floats(2**24, 1, 1, 0)], floats(2**24 + 2, 2**24)),
        ("undefined", "hivm.hir.vcast ins(%u0 : {0}) outs(%r : {r})", [floats(NAN)], integers(0, -(2**31))),
    ],
)
def test_each_answer_to_an_open_question_can_be_taken(question, op, sources, answers):
    runs = [applied(op, sources, answers[:1], {question: answer}) for answer in range(len(answers))]
    np.testing.assert_array_equal([got[0] for got, _ in runs], answers)
    assert runs[0][1].guesses == {question: len(answers)}


def test_values_on_which_the_answers_agree_raise_no_question():
    assert applied(BINARY.format("vmax"), [floats(2), floats(1)], floats(0))[1].guesses == {}
    assert applied(ARGMAX, [floats(1, 3, 2)], integers(0))[1].guesses == {}


def test_an_exact_quotient_is_the_same_under_every_answer():
    runs = [applied(BINARY.format("vdiv"), [floats(6), floats(3)], floats(0), {"rounding": each}) for each in range(3)]
    assert [got for got, _ in runs] == [[2]] * 3


def test_affine_maps_round_as_mlir_does():
    formulas = affine.formulas("(d0)[s0] -> (-d0 floordiv 4, (d0 - s0 * 3) mod 5, d0 ceildiv s0 - 1)")
    assert [formula((7, 3)) for formula in formulas] == [-2, 3, 2]


def test_an_op_that_is_not_known_is_named():
    with pytest.raises(Unsupported, match="get_sys_cnt"):
        launch(generic("%n: i32", "%t = hivm.hir.get_sys_cnt -> i64"), n=0)
