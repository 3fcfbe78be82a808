"""What the generator reaches, and what the reducer makes of it, with no compiler."""

import functools
import itertools
import random
import re
import statistics

import pytest

from fuzzer.errors import TargetError
from fuzzer.generator import drawing
from fuzzer.generator.case import KernelCase
from fuzzer.generator.evaluation import evaluate
from fuzzer.generator.find_traits import operations, traits
from fuzzer.generator.forms import cast, offset, row_major
from fuzzer.generator.grammar import control
from fuzzer.generator.grammar.builder import Builder
from fuzzer.generator.reducing.reducer import Reducer, evaluated, tidied
from fuzzer.generator.rendering import kernel_source, line_count
from fuzzer.generator.rules import make
from fuzzer.generator.saving import restored, saved
from fuzzer.generator.slicing import outputs, sliced
from fuzzer.generator.target_file import target_source
from fuzzer.generator.traits import INCIDENTAL, coarse, detail
from fuzzer.generator.tree import Assign, Effect, Kernel, Type, buffer, const, variable
from fuzzer.generator.vetting import vet

SQUARED_RANGE = frozenset({"range start", "address: irregular"})
LANGUAGE = {
    *("2-D", "3-D", "axis of 1", "odd size", "int64", "narrow integer", "float16", "bfloat16", "bool"),
    *("range start", "address: irregular", "address: loaded", "address: stride 2"),
    *("mask: ==", "mask: and", "mask: irregular", "mask: lower bound", "mask: scalar", "mask: constant", "other: tile"),
    *("block: other order", "block: boundary check", "advance", "branch", "while", "nested loops", "early return"),
    *(f"{what}: {how}" for what in ("address", "mask", "pointer") for how in ("carried by a loop", "set in a branch")),
    *("reduce", "arg-reduction", "scan", "custom combiner", "two operands", "atomic: result used", "on scalars"),
    *("dot", "reshape", "permute", "join", "split", "pointer: broadcast", "pointer: chosen"),
    *("unsigned", "unrolled loop", "other: none", "pointer: from an integer", "address: one lane (in a load)"),
    *("large tile", "descriptor", "histogram", "topk", "random numbers", "assume", "multiple_of", "multibuffer"),
    *("atomic: sem and scope", "parallel loop", "saturate", "isnan"),
}
REWRITTEN = {
    *("!= of bool", "// of int32", ">> of unsigned", "tile carried by while", "dot in a loop", "dot in a branch"),
    *("dot of a masked load", "dot of a load whose other is not 0", "dot stored with a stride"),
}


@functools.cache
def drawn():
    return [drawing.draw(seed, is_ascend=True) for seed in range(24)]


@functools.cache
def unsteered():
    return list(itertools.islice(drawing.stream(random.Random(0), is_ascend=True), 150))


class Featureful(Builder):
    def has(self, feature):
        return True


@functools.cache
def with_every_feature():
    return [control.kernel(Featureful(random.Random(seed).randrange, True), 30) for seed in range(150)]


def test_kernels_cover_the_language():
    assert LANGUAGE - frozenset().union(*map(traits, unsteered() + with_every_feature())) == set()


def test_kernels_reach_what_the_later_passes_rewrite():
    assert REWRITTEN - frozenset().union(*map(operations, unsteered() + with_every_feature())) == set()


def test_upstream_gets_nothing_that_only_ascend_has():
    kernels = (control.kernel(Featureful(random.Random(seed).randrange, False), 30) for seed in range(40))
    only_ascend = re.compile("libdevice|descriptor|multibuffer|overflow_mode|parallel|_slice|get_element")
    assert not any(only_ascend.search(kernel_source(each)) for each in kernels)
    assert any(only_ascend.search(kernel_source(each)) for each in with_every_feature())


def test_operations_name_what_is_done_to_data_and_not_to_addresses():
    lanes = row_major((2, 4))
    tile = make("load", offset(buffer("x", "int8"), lanes), make("<", lanes, const(3)), const(1, "int8"))
    other = cast(make(">>", cast(row_major((4, 2)), "uint32"), const(1, "uint32")), "int8")
    out, by_rows = buffer("out", "int32", "output"), row_major((2, 2))
    plain, strided = (
        operations(Kernel((Effect(make("store", offset(out, place), make("dot", tile, other))),)))
        for place in (by_rows, make("*", by_rows, const(2)))
    )
    assert plain == {
        *("dot of int8", "dot of a masked load", "dot of a load whose other is not 0"),
        *(">> of unsigned", "cast of unsigned to int8"),
    }
    assert strided - plain == {"dot stored with a stride"}


def test_a_tile_of_one_lane_is_broadcast_to_longer_ones():
    nodes = (node for kernel in with_every_feature() for node in kernel.nodes() if node.type.lanes > 1)
    assert {"offset", "store"} <= {node.op for node in nodes if any(each.shape == (1,) for each in node.args)}


def test_kernels_are_long_and_have_several_inputs():
    assert statistics.median(line_count(each.kernel) for each in drawn()) >= 15
    assert min(len(each.runs) for each in drawn()) >= 2


def test_a_seed_gives_the_same_kernel_and_inputs():
    again = drawing.draw(3, is_ascend=True)
    assert len({target_source(each.kernel, each.runs[-1][1]) for each in (again, drawn()[3])}) == 1
    assert len({kernel_source(each.kernel) for each in drawn()}) == len(drawn())


def test_steering_keeps_a_cause_out_and_its_parts_in():
    assert any(own >= SQUARED_RANGE for each in drawn() for own in each.traits)
    steered = [own for seed in range(10) for own in drawing.draw(seed, True, [SQUARED_RANGE]).traits]
    assert {len(own & SQUARED_RANGE) for own in steered} == {0, 1}


def test_different_kernels_with_one_bug_reduce_to_the_same_needs():
    # One need of each access. Two needs of "a load" would also be met by two loads, which is another bug.
    places = {"address: irregular": "a load", "mask: irregular": "a store"}
    needs, gathered = set(places), set(itertools.starmap(detail, places.items()))

    def fails(candidate):
        kernel = candidate.case.kernel
        return any(traits(sliced(kernel, [name])) >= gathered for name in outputs(kernel))

    kernels = (drawing.draw(seed, is_ascend=True) for seed in itertools.count(24))
    for each in itertools.islice((each for each in kernels if any(own >= gathered for own in each.traits)), 3):
        reducer = Reducer(evaluated(KernelCase(each.kernel, each.runs[0][0])), fails)
        assert reducer.reduce(lambda: False)
        reduced = next(tidied(reducer.best))
        assert needs <= coarse(reduced.traits) <= INCIDENTAL, kernel_source(reduced.case.kernel)
        assert line_count(reduced.case.kernel) <= 10


def test_two_outputs_are_a_trait_and_an_atomic_with_its_result_is_not():
    swap = Assign("old", make("atomic", buffer("x", "int32"), const(1), attrs=("xchg",)))
    one, other = (
        Effect(make("store", buffer(name, "int32", "output"), variable("old", Type("int32")))) for name in "ab"
    )
    assert ["two outputs" in traits(Kernel(body)) for body in ((swap, one), (swap, one, other))] == [False, True]


def test_a_saved_case_is_restored_to_the_same_file():
    for each in drawn()[:8]:
        inputs, evaluation = each.runs[-1]
        again = restored(saved(KernelCase(each.kernel, inputs)))
        assert target_source(again.kernel, evaluate(again.kernel, again.inputs)) == target_source(
            each.kernel, evaluation
        )


def test_every_generated_file_passes_vetting():
    for each in drawn():
        vet(target_source(each.kernel, each.runs[0][1]))


@pytest.mark.parametrize(
    "addition",
    [
        "import os",
        "open('file', 'w')",
        "torch.load('file')",
        "tl.core.builtins.open('file')",
        "tl.extra.ascend.libdevice.core.builtins.open('file')",
        "module = tl.extra.ascend.libdevice",
        "tl.extra.ascend.libdevice.tanh(open('file'))",
        "tl = torch\ntl = tl.os",
        "def f(tl): tl.os",
        "target.__globals__",
        "torch.tensor([1]).numpy().tofile('file')",
        "Choice('print(1)')",
        "def (",
    ],
)
def test_vetting_refuses_what_is_more_than_a_kernel(addition):
    each = drawn()[0]
    with pytest.raises(TargetError, match="its stored kernel"):
        vet(f"{target_source(each.kernel, each.runs[0][1])}{addition}\n")
