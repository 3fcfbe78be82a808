"""What becomes of a failing kernel, on the real front end and with the bundled findings hidden."""

import math
import threading
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from stocking import restored

from fuzzer.backends.interface import Settings
from fuzzer.corpus import triaged
from fuzzer.corpus.records import Status
from fuzzer.corpus.store import Corpus
from fuzzer.engine.common.generated import Draw, Try
from fuzzer.engine.common.kernel_symptoms import failure_in
from fuzzer.engine.compiler import job
from fuzzer.engine.compiler import reduce as reducing
from fuzzer.engine.compiler.causes import Cause
from fuzzer.engine.compiler.dedup import TREE, KernelDeduplicator
from fuzzer.engine.compiler.job import GeneratedJobSet
from fuzzer.engine.compiler.reduce import KernelRunner, OutOfTime, Reduction
from fuzzer.engine.pool.group import Lost
from fuzzer.engine.pool.opening import open_pool
from fuzzer.engine.pool.pools import Pool
from fuzzer.engine.run.loop import Loop
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.recorder import Recorder
from fuzzer.generator.case import KernelCase
from fuzzer.generator.find_traits import traits
from fuzzer.generator.forms import cast, offset
from fuzzer.generator.inputs import plain_pattern
from fuzzer.generator.reducing.reducer import evaluated, if_valid
from fuzzer.generator.rules import make
from fuzzer.generator.slicing import sliced
from fuzzer.generator.tree import Assign, Branch, Effect, Kernel, arange, buffer, const, variable
from fuzzer.generator.tree import Loop as KernelLoop
from fuzzer.limits import Limits

LANES, X, OUT = arange(2), buffer("x", "int32"), buffer("out", "int32", "output")
AT_A_MINIMUM = make("store", offset(OUT, make("+", make("reduce", LANES, attrs=("min", 0, False, 0)), LANES)), LANES)
AT_AN_ELEMENT = make("store", offset(OUT, make("get_element", make("^", LANES, const(1)), const(0))), const(0))
MASKED_ATOMIC = make("atomic", offset(X, LANES), LANES, make(">", LANES, const(0)), attrs=("min",))
INDEX = make("load", offset(buffer("index", "int32", "indices", 3), arange(1)))
PLACE = make("load", offset(buffer("order", "int32", "permutations", 1), arange(1)))
BESIDE_A_WRONG_RESULT = make("store", offset(OUT, PLACE), make("load", offset(offset(X, const(1)), INDEX)))
SQUARES = make("store", offset(OUT, arange(4)), make("load", offset(X, make("*", arange(4, 2), arange(4, 2)))))
BUNDLED = triaged.bundled_findings


@pytest.fixture(scope="module")
def group():
    with closing(
        open_pool(Settings("emulator"), Limits(shrink_seconds=math.inf), threading.Event(), print, workers=1)
    ) as pool:
        yield pool.groups[0]


@pytest.fixture
def bench(group, tmp_path, monkeypatch):
    monkeypatch.setattr(triaged, "bundled_findings", dict)
    with closing(Corpus(tmp_path / "corpus.db")) as corpus:
        yield Bench(group, corpus, tmp_path)


class Bench:
    def __init__(self, group, corpus, folder):
        self.group, self.corpus, self.runner, self.notes = group, corpus, KernelRunner(group, folder, math.inf), []

    def reduction(self, write, before=()):
        kernel = Kernel((*before, Effect(write)))
        seen = evaluated(KernelCase(kernel, {each.name: plain_pattern(each) for each in kernel.parameters()}))
        return Reduction(self.runner, seen, failure_in(self.runner.run(seen, later_passes=False)))

    def dedup(self, backend="emulator"):
        recorder = Recorder(self.corpus, self.group.main, 0, SimpleNamespace(found=print, note=print))
        recorder.settings = replace(recorder.settings, name=backend)
        return KernelDeduplicator(recorder)

    def leave_unreduced(self, write):
        reduction = self.reduction(write)
        reduction.runner = self.runner._replace(deadline=0)
        with pytest.raises(OutOfTime):
            self.dedup().enter(reduction)
        (stored,) = self.corpus.findings()
        return stored

    def run(self, plan):
        pool, observer = (
            Pool(self.group.main.settings, [self.group]),
            SimpleNamespace(found=print, note=self.notes.append),
        )
        return Loop(GeneratedJobSet(self.runner.folder), plan, pool, self.corpus, observer, threading.Event()).run()


def test_failed_conversions_are_told_apart_by_the_op_that_lost_its_operand(bench):
    dedup = bench.dedup()
    for write in (AT_A_MINIMUM, MASKED_ATOMIC, AT_AN_ELEMENT):
        dedup.enter(bench.reduction(write))
    assert len({each.signature for each in bench.corpus.findings()}) == 1
    assert {each.needs[-1] if each.hits == 1 else each.needs[0]: each.hits for each in bench.corpus.findings()} == {
        "compiler: erases what a scalar is taken from": 2,
        "masked write": 1,
    }


def test_a_failure_that_a_bundled_bug_explains_is_not_reduced(bench, monkeypatch):
    monkeypatch.setattr(triaged, "bundled_findings", BUNDLED)
    dedup, reduction = bench.dedup(), bench.reduction(SQUARES)
    whole = reduction.best
    dedup.enter(reduction)
    assert reduction.best is whole
    assert [(each.id, each.status) for each in bench.corpus.findings()] == [("29fb13d8e776", Status.CONFIRMED)]


def test_a_bug_that_was_met_in_a_store_is_the_same_finding_in_an_atomic(bench):
    dedup, pointer = bench.dedup(), offset(X, make("*", arange(2, 1), arange(2, 1)))
    for write in (make("store", pointer, LANES), make("atomic", pointer, const(7), attrs=("add",))):
        dedup.enter(bench.reduction(write))
    assert [(each.id, each.hits) for each in bench.corpus.findings()] == [("29fb13d8e776", 2)]


def test_the_bugs_in_a_released_corpus_are_met_again_under_their_ids(group, tmp_path, monkeypatch):
    monkeypatch.setattr(triaged, "bundled_findings", dict)
    index, evens, other = variable("i", LANES.type), make("*", LANES, const(2)), buffer("other", "int32", "output")
    copy, reset = make("store", offset(OUT, LANES), make("load", offset(X, index))), Assign("i", LANES)
    loop = KernelLoop("range", "k", const(0), const(2), const(1), (Effect(copy), reset))
    branch = Branch(make("<", make("load", X), const(0)), (), (reset,))
    odds = offset(offset(OUT, evens), const(1))
    in_between = Effect(make("store", odds, LANES)), Effect(make("store", offset(other, LANES), make("load", odds)))
    kernels = {
        "4cd61d041940": (
            make("store", other, const(0)),
            (Assign("i", cast(make("<", LANES, const(0)), "int32")), loop),
        ),
        "79d7227fa2ca": (copy, (Assign("i", make("*", LANES, const(0))), branch)),
        "40d70c936fcd": (make("store", offset(OUT, evens), LANES), in_between),
    }
    with closing(Corpus(restored("corpus_71ae9c9", tmp_path))) as corpus:
        bench, before = Bench(group, corpus, tmp_path), {each.id: each.status for each in corpus.findings()}
        for identifier, kernel in kernels.items():
            (dedup := bench.dedup()).enter(bench.reduction(*kernel))
            assert dedup.hits == {identifier: 1}
        assert {each.id: each.status for each in corpus.findings()} == before


def test_a_wrong_result_that_a_reduction_steps_on_is_a_finding_too(bench):
    dedup = bench.dedup()
    dedup.enter(bench.reduction(BESIDE_A_WRONG_RESULT))
    assert {(each.kind, each.investigated) for each in bench.corpus.findings()} == {
        ("compile-error", True),
        ("mismatch", True),
    }


@pytest.mark.parametrize("is_concluded", [False, True])
def test_it_is_stored_though_time_runs_out_first(bench, monkeypatch, is_concluded):
    reduction, clock, reduce = (
        bench.reduction(BESIDE_A_WRONG_RESULT),
        SimpleNamespace(monotonic=lambda: 0),
        Reduction.reduce,
    )
    reduction.runner = bench.runner._replace(deadline=1)

    def slowly(*arguments):
        is_reduced, clock.monotonic = reduce(*arguments), lambda: 2
        if not is_concluded:
            raise OutOfTime
        return is_reduced

    monkeypatch.setattr(reducing, "time", clock)
    monkeypatch.setattr(Reduction, "reduce", slowly)
    with pytest.raises(OutOfTime):
        bench.dedup().enter(reduction)
    stored = {each.kind: each.investigated for each in bench.corpus.findings()}
    assert stored == {"compile-error": is_concluded, "mismatch": False}


def test_a_wrong_output_that_is_invalid_alone_is_still_a_finding(bench):
    squares = offset(buffer("x", "float16"), make("*", arange(2, 1), arange(2, 1)))
    old = Assign("old", make("atomic", squares, const(100, "float16"), attrs=("add",)))
    kept = make("store", offset(buffer("y", "float16", "output"), LANES), variable("old", old.value.type))
    dedup, reduction = bench.dedup(), bench.reduction(kept, before=[old])
    case = reduction.best.case
    assert reduction.failure.buffer == "x" and not if_valid(replace(case, kernel=sliced(case.kernel, ["x"])))
    dedup.enter(reduction)
    assert [each.investigated for each in bench.corpus.findings()] == [True]


def test_a_known_diagnostic_does_not_claim_another_at_sight(bench):
    gathered = make("load", make("via_integer", X, LANES))
    summed = make("scan", gathered, attrs=("cumsum", 0, False, 0))
    dedup, reduction = bench.dedup(), bench.reduction(make("store", offset(OUT, LANES), summed))
    other = Cause("refused: 'arith.addi' op is of another type", frozenset({"scan"}))
    dedup.causes.met[other] = "0" * 12
    assert other.explains(reduction.failure.symptom, reduction.traits) and other.symptom != reduction.failure.symptom
    dedup.enter(reduction)
    assert [each.needs[0] for each in bench.corpus.findings()] == ["pointer: from an integer"]


def test_an_unsigned_value_is_no_unsigned_offset():
    narrow = cast(LANES, "uint8")
    kernels = (make("store", offset(OUT, LANES), cast(narrow, "int32")), make("store", offset(OUT, narrow), LANES))
    assert ["address: unsigned" in traits(Kernel((Effect(each),))) for each in kernels] == [False, True]


def test_a_card_knows_the_bugs_that_are_bundled_from_the_emulator(bench, monkeypatch):
    monkeypatch.setattr(triaged, "bundled_findings", BUNDLED)
    dedup = bench.dedup(backend="npu")
    dedup.enter(bench.reduction(MASKED_ATOMIC))
    assert [(each.id, each.status, each.backend) for each in bench.corpus.findings()] == [
        ("32f3d0713fda", Status.CONFIRMED, "npu")
    ]


def test_what_a_later_toolchain_leaves_of_a_bundled_bug_is_new(bench, monkeypatch):
    finding, stored = BUNDLED()["29fb13d8e776"]
    fixed = replace(stored, environment={"triton-ascend": "3.1.0"})
    monkeypatch.setattr(triaged, "bundled_findings", lambda: {finding.id: (finding, fixed)})
    monkeypatch.setattr(Reduction, "seen_again", lambda *_: None)
    dedup = bench.dedup()
    dedup.enter(bench.reduction(SQUARES))
    assert [each.status for each in bench.corpus.findings()] == [Status.NEW]


def test_a_later_run_takes_up_what_was_left_unreduced(bench):
    stored = bench.leave_unreduced(MASKED_ATOMIC)
    (finding,) = bench.run(Plan(0, cases=0)).findings
    assert (stored.investigated, finding.investigated, bench.corpus.findings()) == (False, True, [finding])
    assert bench.corpus.resolve(stored.id) == finding.id and "atomic" in finding.needs


@pytest.mark.parametrize(
    ("old", "new", "reason"), [('"Effect"', '"Unheard"', "is damaged"), ('"x"', '"open"', "no generated one does")]
)
def test_a_stored_tree_that_is_no_kernel_is_left_alone(bench, old, new, reason):
    stored = bench.leave_unreduced(MASKED_ATOMIC)
    reproducer = bench.corpus.reproducer(stored.id)
    fault = replace(reproducer.fault, artifacts={TREE: reproducer.fault.artifacts[TREE].replace(old, new)})
    bench.corpus.record(None, stored, replace(reproducer, fault=fault, source=reproducer.source.rstrip()))
    bench.run(Plan(0, cases=0))
    assert reason in bench.notes[-1] and [each.id for each in bench.corpus.findings()] == [stored.id]


def test_reducing_is_outside_the_time_until_it_has_taken_as_long(bench, monkeypatch):
    clock, jobs = SimpleNamespace(monotonic=lambda: 0), GeneratedJobSet(bench.runner.folder)
    monkeypatch.setattr(job, "time", clock)
    jobs.start(bench.dedup().recorder, Plan(0, seconds=40))
    (timed,) = jobs.jobs
    timed.prepare(bench.group)
    clock.monotonic = lambda: 75
    assert timed.wants_a_batch
    clock.monotonic = lambda: 81
    assert not timed.wants_a_batch


def test_a_reduction_ends_at_the_shrink_time_and_says_so(bench, monkeypatch):
    monkeypatch.setattr(bench.group.main, "limits", Limits(shrink_seconds=1e-9))
    bench.dedup().enter(bench.reduction(MASKED_ATOMIC))
    assert [each.conditions[-1] for each in bench.corpus.findings()] == ["not fully reduced"]


def test_the_interpreter_agrees_with_the_evaluator(group):
    interpreter = group.worker("interpreter")
    for seed in range(8):
        drawn = interpreter.ask(Draw(seed, is_ascend=True, avoided=[]))
        outcomes = interpreter.ask(Try(drawn.kernel, [each for _, each in drawn.runs]))
        assert len(outcomes) >= 2 and all(each.judged and not (each.faults or each.skipped) for each in outcomes)


def test_a_stored_finding_must_show_again_on_another_toolchain(bench, monkeypatch):
    bench.dedup().enter(bench.reduction(MASKED_ATOMIC))
    (old,) = bench.corpus.findings()
    bench.corpus.triage(old.id, Status.CONFIRMED, None)
    monkeypatch.setattr(bench.group.main, "environment", lambda: {"triton-ascend": "9.0"})
    monkeypatch.setattr(Reduction, "seen_again", lambda *_: None)
    bench.dedup().enter(bench.reduction(MASKED_ATOMIC))
    assert sorted(each.status for each in bench.corpus.findings()) == ["confirmed", "new"]


def test_a_failure_is_stored_though_its_group_is_lost(bench, monkeypatch):
    reduction = bench.reduction(MASKED_ATOMIC)
    monkeypatch.setattr(Reduction, "single_out", Mock(side_effect=Lost))
    with pytest.raises(Lost):
        bench.dedup().enter(reduction)
    assert [each.investigated for each in bench.corpus.findings()] == [False]
