"""What the generator reaches, and what the reducer makes of it, with no compiler."""

import functools
import itertools
import random
import statistics

import pytest

from fuzzer.engine.compiler.causes import Cause, Causes
from fuzzer.errors import TargetError
from fuzzer.programs import drawing
from fuzzer.programs.edits import Specimen
from fuzzer.programs.reducer import Reducer
from fuzzer.programs.rendering import kernel_source, line_count
from fuzzer.programs.slicing import outputs, sliced
from fuzzer.programs.target_file import target_source
from fuzzer.programs.traits import INCIDENTAL, traits
from fuzzer.programs.vetting import vet

SQUARED_RANGE = frozenset({"range start", "address: irregular"})
LANGUAGE = {
    *("2-D", "3-D", "axis of 1", "odd size", "int64", "narrow integer", "float16", "bfloat16", "bool"),
    *("range start", "address: irregular", "address: loaded", "address: stride 2"),
    *("mask: ==", "mask: and", "mask: irregular", "mask: lower bound", "mask: scalar", "mask: constant", "other: tile"),
    *("block: other order", "block: boundary check", "advance", "branch", "while", "nested loops", "early return"),
    *(f"{what}: {how}" for what in ("address", "mask", "pointer") for how in ("carried by a loop", "set in a branch")),
    *("reduce", "arg-reduction", "scan", "custom combiner", "two operands", "atomic: result used", "on scalars"),
    *("dot", "reshape", "permute", "join", "split", "pointer: broadcast", "pointer: chosen"),
}


@functools.cache
def drawn():
    return [drawing.draw(seed, is_ascend=True) for seed in range(24)]


def test_programs_cover_the_language():
    programs = itertools.islice(drawing.stream(random.Random(0), is_ascend=True), 150)
    assert LANGUAGE - frozenset().union(*map(traits, programs)) == set()


def test_programs_are_long_and_have_several_inputs():
    assert statistics.median(line_count(each.program) for each in drawn()) >= 15
    assert min(len(each.runs) for each in drawn()) >= 2


def test_a_seed_gives_the_same_program_and_inputs():
    again = drawing.draw(3, is_ascend=True)
    assert len({target_source(each.program, each.runs[-1][1]) for each in (again, drawn()[3])}) == 1
    assert len({kernel_source(each.program) for each in drawn()}) == len(drawn())


def test_steering_keeps_a_cause_out_and_its_parts_in():
    assert any(own >= SQUARED_RANGE for each in drawn() for own in each.traits)
    steered = [own for seed in range(10) for own in drawing.draw(seed, True, [SQUARED_RANGE]).traits]
    assert {len(own & SQUARED_RANGE) for own in steered} == {0, 1}


def test_a_cause_whose_needs_mostly_pass_is_no_longer_avoided():
    causes, rng = Causes([]), random.Random(0)
    causes[Cause("wrong result", SQUARED_RANGE)] = causes[Cause("wrong result", frozenset({"loop"}))] = "an ID"
    for _ in range(8):
        causes.note_pass([frozenset({"loop", "range start"})])
    avoided = [needs for _ in range(100) for needs in causes.avoided(rng)]
    assert set(avoided) == {SQUARED_RANGE} and len(avoided) > 75
    assert not any([causes.avoided(rng) for _ in range(400)][-100:])  # It has cost one program in all that time.


def test_different_programs_with_one_bug_reduce_to_the_same_needs():
    def fails(candidate):
        program = candidate.specimen.program
        return any(traits(sliced(program, [name])) >= SQUARED_RANGE for name in outputs(program))

    affected = [each for each in drawn() if any(own >= SQUARED_RANGE for own in each.traits)][:4]
    assert len(affected) == 4
    left = []
    for each in affected:
        reducer = Reducer(Specimen(each.program, each.runs[0][0]), fails)
        assert reducer.reduce(lambda _: False)
        reduced = reducer.tidied()
        left.append(reduced.traits - SQUARED_RANGE)
        assert reduced.traits >= SQUARED_RANGE and line_count(reduced.specimen.program) <= 10
    assert left.count(frozenset()) >= 2 and all(each <= INCIDENTAL for each in left), left


def test_every_generated_file_passes_vetting():
    for each in drawn():
        vet(target_source(each.program, each.runs[0][1]))


@pytest.mark.parametrize(
    "addition",
    [
        "import os",
        "open('file', 'w')",
        "torch.load('file')",
        "tl.core.builtins.open('file')",
        "tl = torch\ntl = tl.os",
        "def f(tl): tl.os",
        "target.__globals__",
        "torch.tensor([1]).numpy().tofile('file')",
        "Choice('print(1)')",
        "def (",
    ],
)
def test_vetting_refuses_what_is_more_than_a_program(addition):
    each = drawn()[0]
    with pytest.raises(TargetError, match="its stored program"):
        vet(f"{target_source(each.program, each.runs[0][1])}{addition}\n")
