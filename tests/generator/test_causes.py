"""Which failures are one, and how far a compiler run keeps away from them."""

import random

import pytest

from fuzzer.backends.error_texts import compiler_fault
from fuzzer.engine.common.kernel_symptoms import KernelSymptom, as_failure, marks_of_output
from fuzzer.engine.compiler.causes import Cause
from fuzzer.engine.compiler.steering import Steering
from fuzzer.generator.traits import detail, mark

SQUARED = {"range start", "address: irregular"}
LANE_BY_LANE, EVERY_OTHER = mark("goes lane by lane"), mark("keeps every other element")


def cause(*needs, symptom=KernelSymptom.WRONG_RESULT):
    return Cause(symptom, frozenset(needs))


@pytest.mark.parametrize(
    ("known", "reduced", "is_one"),
    [
        (cause(*SQUARED, LANE_BY_LANE), cause(*SQUARED, "2-D", "masked load", LANE_BY_LANE), True),
        (cause(*SQUARED, detail("address: irregular", "a load")), cause(*SQUARED), True),
        (cause(*SQUARED), cause(*SQUARED, "scan"), False),
        (cause("arg-reduction"), cause("arg-reduction", "float"), False),
        (cause("block: other order", "2-D"), cause("block: other order", "2-D", "3-D"), False),
        (cause("address: stride 2", EVERY_OTHER), cause("address: stride 2", mark("interleaves two stores")), False),
        (
            cause("pointer: chosen", symptom=KernelSymptom.CRASH),
            cause("pointer: chosen", "division", symptom=KernelSymptom.CRASH),
            True,
        ),
        (
            cause("reduce", symptom="refused: 'math.absf' op is"),
            cause("reduce", symptom="refused: 'tt.dot' op has"),
            True,
        ),
    ],
)
def test_when_a_reduced_kernel_shows_a_known_cause(known, reduced, is_one):
    assert known.is_behind(reduced, is_finished=True) is is_one


def late(*needs, symptom=KernelSymptom.WRONG_RESULT, guilty="one"):
    return cause(*needs, *[mark(f"goes wrong in {guilty}")] * bool(guilty), symptom=f"last stage: {symptom}")


@pytest.mark.parametrize(
    ("known", "reduced", "is_one"),
    [
        (late("op: dot", "dot of a masked load"), late("op: dot", "dot of a masked load", "op: permute"), True),
        (late("op: dot", "dot of a masked load"), late("op: dot", "dot with an accumulator"), False),
        (late("op: dot", "mask: no lane"), late("op: dot", "dot of a load whose other is not 0"), False),
        (late("op: dot", "atomic", "op: atomic add"), late("op: dot", "atomic", "op: atomic xor"), True),
        (late("atomic", "op: atomic add"), late("atomic", "op: atomic xor"), False),
        (late("op: cast", "unsigned"), late("op: cast", "unsigned", "op: >>"), False),
        (late("op: compare", "op: cast", "unsigned"), late("op: compare", "unsigned", "bool", "int64"), True),
        (late("op: +", "op: + (in int8)", "op: cast"), late("op: +", "op: + (in int8)", "bool"), True),
        (late("op: +", "op: + (in int8)", "op: cast"), late("op: +", "op: + (in int64)", "bool"), False),
        (late("op: =="), late("op: !="), True),
        (late("loop"), late("loop", symptom="race"), True),
        (late("loop"), late("loop", symptom="race", guilty="another"), False),
        (late("loop", guilty=None), late("loop", symptom="race", guilty=None), False),
    ],
)
def test_when_two_failures_at_the_last_stage_are_one(known, reduced, is_one):
    assert known.is_behind(reduced, is_finished=True) is is_one
    assert known.supersedes(reduced) is is_one


def test_a_cause_met_in_a_store_explains_no_load_at_sight():
    stored, loaded = (cause("address: loaded", detail("address: loaded", each)) for each in ("a store", "a load"))
    assert not stored.explains(KernelSymptom.WRONG_RESULT, loaded.needs) and stored.explains_roughly(
        KernelSymptom.WRONG_RESULT, loaded.needs
    )
    assert stored.as_met_in(loaded.needs | {detail("mask: and", "a load")}) == loaded


def test_a_cause_supersedes_a_stuck_reduction_and_no_other_bug():
    checked = cause("block: boundary check")
    assert checked.supersedes(cause(*checked.needs, "advance"))
    assert not checked.supersedes(cause(*checked.needs, "block: starts before its tensor"))
    assert not checked.supersedes(cause(*checked.needs, symptom=KernelSymptom.BAD_READ))


def test_the_way_of_a_strided_load_is_read_from_the_output():
    line = "%1 = tensor.extract_slice %0[0] [2] [{}] : tensor<4xi32> to tensor<2xi32>"
    assert [marks_of_output(line.format(step)) for step in (1, 2)] == [set(), {EVERY_OTHER}]


def test_an_abort_is_named_by_the_last_op_that_it_printed():
    log = (
        '%1 = "tt.load"(%0)\n%2:2 = "scf.while"(%1) ({\n  %3 = "arith.addi"\n})\nWHY\nUNREACHABLE executed at A.cpp:4!'
    )
    named, other = (as_failure(compiler_fault(log.replace("WHY", why))) for why in ("unsupported operation", "no way"))
    assert named.symptom.endswith("unsupported operation (scf.while)") and other.symptom.endswith("no way")


def test_a_cause_whose_needs_mostly_pass_is_no_longer_avoided():
    steering, rng = Steering([cause(*SQUARED, LANE_BY_LANE), cause("loop")]), random.Random(0)
    for _ in range(8):
        steering.note_pass([frozenset({"loop", "range start"})])
    avoided = [needs for _ in range(100) for needs in steering.avoided(rng)]
    assert set(avoided) == {frozenset(SQUARED)} and len(avoided) > 75
    assert not any([steering.avoided(rng) for _ in range(400)][-100:])  # It has cost one program in all that time.
