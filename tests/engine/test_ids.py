"""IDs hash these words. Rewording one would cut every user's triage off from its bug: give it a label instead."""

import itertools
import random

from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED
from fuzzer.engine.common.kernel_symptoms import KernelSymptom, Mark
from fuzzer.engine.common.traits import Trait
from fuzzer.engine.investigation.investigate import Identity
from fuzzer.faults import Blame, CompileFailure, Hang, Kind, Manner
from fuzzer.generator import drawing, find_traits
from fuzzer.generator.evaluation import FACTS
from fuzzer.generator.traits import coarse

BUNDLED = [finding for finding, _ in triaged.bundled_findings().values()]
FROZEN = {
    Kind: "mismatch|imprecise|out-of-bounds|uninitialized|race|input-modified|nondeterministic|contract|exception|crash"
    "|hang|compile-error|limit",
    Blame: "kernel|compiler|device|unknown",
    Hang: "time limit",
    Manner: "values|shape|dtype|structure|form",
    CompileFailure: "compiler crash|refused|a fatal signal, with no message|no reason given|no end"
    "|compiler does not finish",
    Trait: "layout|huge stride|non-finite|long|an earlier call|{} given"
    "|{} a narrower float|{} a narrower integer|{}={!r}",
    KernelSymptom: "wrong result|write outside a tensor|read outside a tensor"
    "|compiler crash: a fatal signal or a null value|refused: an unresolved materialization"
    "|refused: the front end leaves {} unconverted|{} in only some compiles|a failure in only some compiles",
    Mark: "compiler: goes lane by lane|compiler: keeps every other element|compiler: interleaves two stores"
    "|compiler: erases what {} takes|compiler: erases what a scalar is taken from|compiler: erases what a loop gives",
}


def test_no_hashed_word_has_changed():
    assert {kind: set(words.split("|")) - set(kind) for kind, words in FROZEN.items()} == {
        kind: set() for kind in FROZEN
    }


def test_each_bundled_finding_of_a_target_has_the_id_of_its_parts():
    own = [each for each in BUNDLED if each.file != GENERATED]
    assert own and [Identity.of(each).finding_id(each.file, each.target) for each in own] == [each.id for each in own]


def test_the_generator_still_gives_each_trait_that_a_bundled_bug_needs():
    missing = coarse(frozenset(need for each in BUNDLED if each.file == GENERATED for need in each.needs)) - FACTS
    for kernel in itertools.islice(drawing.stream(random.Random(0), is_ascend=True), 3000):
        if not (missing := missing - find_traits.traits(kernel) - find_traits.operation_traits(kernel)):
            break
    assert not missing
