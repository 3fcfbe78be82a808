"""What becomes of a failing program, on the real front end and with the findings that ship hidden."""

import math
import threading
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fuzzer.backends.seam import Settings
from fuzzer.corpus import triaged
from fuzzer.corpus.records import Status
from fuzzer.corpus.store import Corpus
from fuzzer.engine.books import Books
from fuzzer.engine.compiler import desk, score
from fuzzer.engine.compiler.casebook import Casebook
from fuzzer.engine.compiler.causes import Cause
from fuzzer.engine.compiler.desk import Desk, Overdue
from fuzzer.engine.compiler.filing import TREE
from fuzzer.engine.compiler.hunt import Hunt
from fuzzer.engine.compiler.inquiry import Inquiry
from fuzzer.engine.compiler.requests import Draw, Try
from fuzzer.engine.compiler.symptoms import failure_in
from fuzzer.engine.plan import Plan
from fuzzer.engine.workforce import hire
from fuzzer.limits import Limits
from fuzzer.programs.forms import cast, offset
from fuzzer.programs.inputs import plain_pattern
from fuzzer.programs.reducing.reducer import examined, if_valid
from fuzzer.programs.rules import make
from fuzzer.programs.slicing import sliced
from fuzzer.programs.specimen import Specimen
from fuzzer.programs.survey import traits
from fuzzer.programs.tree import Assign, Effect, Program, arange, buffer, const, variable

LANES, X, OUT = arange(2), buffer("x", "int32"), buffer("out", "int32", "output")
AT_A_MINIMUM = make("store", offset(OUT, make("+", make("reduce", LANES, attrs=("min", 0, False, 0)), LANES)), LANES)
AT_AN_ELEMENT = make("store", offset(OUT, make("get_element", make("^", LANES, const(1)), const(0))), const(0))
MASKED_ATOMIC = make("atomic", offset(X, LANES), LANES, make(">", LANES, const(0)), attrs=("min",))
INDEX = make("load", offset(buffer("index", "int32", "indices", 3), arange(1)))
PLACE = make("load", offset(buffer("order", "int32", "permutations", 1), arange(1)))
BESIDE_A_WRONG_RESULT = make("store", offset(OUT, PLACE), make("load", offset(offset(X, const(1)), INDEX)))
SQUARES = make("store", offset(OUT, arange(4)), make("load", offset(X, make("*", arange(4, 2), arange(4, 2)))))
SHIPPED = triaged.shipped


@pytest.fixture(scope="module")
def crew():
    with closing(hire(Settings("emulator"), Limits(), threading.Event(), print, jobs=1)) as workforce:
        yield workforce.recruits()[0]


@pytest.fixture
def bench(crew, tmp_path, monkeypatch):
    monkeypatch.setattr(triaged, "shipped", dict)
    with closing(Corpus(tmp_path / "corpus.db")) as corpus:
        yield Bench(crew, corpus, tmp_path)


class Bench:
    def __init__(self, crew, corpus, folder):
        self.crew, self.corpus, self.desk, self.notes = crew, corpus, Desk(crew, folder, math.inf), []

    def inquiry(self, write, before=()):
        program = Program((*before, Effect(write)))
        seen = examined(Specimen(program, {each.name: plain_pattern(each) for each in program.parameters()}))
        return Inquiry(self.desk, seen, failure_in(self.desk.run(seen, later_passes=False)), later_passes=False)

    def casebook(self, backend="emulator"):
        books = Books.open(self.corpus, self.crew.main, 0, print, print, "tests")
        return Casebook(replace(books, backend=backend), "Ascend910B3")

    def leave_unreduced(self, write):
        inquiry = self.inquiry(write)
        inquiry.desk = self.desk._replace(deadline=0)
        with pytest.raises(Overdue):
            self.casebook().enter(inquiry)
        (stored,) = self.corpus.findings()
        return stored

    def hunt(self, plan):
        workforce = SimpleNamespace(settings=self.crew.main.settings, recruits=lambda: [self.crew])
        observer = SimpleNamespace(found=print, note=self.notes.append)
        return Hunt(plan, workforce, self.corpus, observer, threading.Event(), self.desk.folder).run()


def test_failed_conversions_are_told_apart_by_the_op_that_lost_its_operand(bench):
    casebook = bench.casebook()
    for write in (AT_A_MINIMUM, MASKED_ATOMIC, AT_AN_ELEMENT):
        casebook.enter(bench.inquiry(write))
    assert len({each.signature for each in casebook.findings()}) == 1
    assert {each.needs[-1] if each.hits == 1 else each.needs[0]: each.hits for each in casebook.findings()} == {
        "compiler: erases what a scalar is taken from": 2,
        "masked write": 1,
    }


def test_a_failure_that_a_shipped_bug_explains_is_not_reduced(bench, monkeypatch):
    monkeypatch.setattr(triaged, "shipped", SHIPPED)
    casebook, inquiry = bench.casebook(), bench.inquiry(SQUARES)
    whole = inquiry.best
    casebook.enter(inquiry)
    assert inquiry.best is whole
    assert [(each.id, each.status) for each in casebook.findings()] == [("29fb13d8e776", Status.CONFIRMED)]


def test_a_bug_that_was_met_in_a_store_is_the_same_finding_in_an_atomic(bench):
    casebook, pointer = bench.casebook(), offset(X, make("*", arange(2, 1), arange(2, 1)))
    for write in (make("store", pointer, LANES), make("atomic", pointer, const(7), attrs=("add",))):
        casebook.enter(bench.inquiry(write))
    assert [(each.id, each.hits) for each in casebook.findings()] == [("29fb13d8e776", 2)]


def test_a_wrong_result_that_a_reduction_steps_on_is_a_finding_too(bench):
    casebook = bench.casebook()
    casebook.enter(bench.inquiry(BESIDE_A_WRONG_RESULT))
    assert {(each.kind, each.investigated) for each in casebook.findings()} == {
        ("compile-error", True),
        ("mismatch", True),
    }


@pytest.mark.parametrize("is_concluded", [False, True])
def test_it_is_stored_though_time_runs_out_first(bench, monkeypatch, is_concluded):
    inquiry, clock, reduce = bench.inquiry(BESIDE_A_WRONG_RESULT), SimpleNamespace(monotonic=lambda: 0), Inquiry.reduce
    inquiry.desk = bench.desk._replace(deadline=1)

    def slowly(*arguments):
        is_reduced, clock.monotonic = reduce(*arguments), lambda: 2
        if not is_concluded:
            raise Overdue
        return is_reduced

    monkeypatch.setattr(desk, "time", clock)
    monkeypatch.setattr(Inquiry, "reduce", slowly)
    with pytest.raises(Overdue):
        bench.casebook().enter(inquiry)
    stored = {each.kind: each.investigated for each in bench.corpus.findings()}
    assert stored == {"compile-error": is_concluded, "mismatch": False}


def test_a_wrong_output_that_is_invalid_alone_is_still_a_finding(bench):
    squares = offset(buffer("x", "float16"), make("*", arange(2, 1), arange(2, 1)))
    old = Assign("old", make("atomic", squares, const(100, "float16"), attrs=("add",)))
    kept = make("store", offset(buffer("y", "float16", "output"), LANES), variable("old", old.value.type))
    casebook, inquiry = bench.casebook(), bench.inquiry(kept, before=[old])
    specimen = inquiry.best.specimen
    assert inquiry.failure.buffer == "x" and not if_valid(replace(specimen, program=sliced(specimen.program, ["x"])))
    casebook.enter(inquiry)
    assert [each.investigated for each in casebook.findings()] == [True]


def test_a_known_diagnostic_does_not_claim_another_at_sight(bench):
    gathered = make("load", make("via_integer", X, LANES))
    summed = make("scan", gathered, attrs=("cumsum", 0, False, 0))
    casebook, inquiry = bench.casebook(), bench.inquiry(make("store", offset(OUT, LANES), summed))
    other = Cause("refused: 'arith.addi' op is of another type", frozenset({"scan"}))
    casebook.catalogue.met[other] = "0" * 12
    assert other.explains(inquiry.failure.symptom, inquiry.traits) and other.symptom != inquiry.failure.symptom
    casebook.enter(inquiry)
    assert [each.needs[0] for each in casebook.findings()] == ["pointer: from an integer"]


def test_an_unsigned_value_is_no_unsigned_offset():
    narrow = cast(LANES, "uint8")
    programs = (make("store", offset(OUT, LANES), cast(narrow, "int32")), make("store", offset(OUT, narrow), LANES))
    assert ["address: unsigned" in traits(Program((Effect(each),))) for each in programs] == [False, True]


def test_a_card_knows_the_bugs_that_ship_from_the_emulator(bench, monkeypatch):
    monkeypatch.setattr(triaged, "shipped", SHIPPED)
    casebook = bench.casebook(backend="npu")
    casebook.enter(bench.inquiry(MASKED_ATOMIC))
    assert [(each.id, each.status, each.backend) for each in casebook.findings()] == [
        ("32f3d0713fda", Status.CONFIRMED, "npu")
    ]


def test_what_a_later_toolchain_leaves_of_a_shipped_bug_is_new(bench, monkeypatch):
    finding, stored = SHIPPED()["29fb13d8e776"]
    mended = replace(stored, environment={"triton-ascend": "3.1.0"})
    monkeypatch.setattr(triaged, "shipped", lambda: {finding.id: (finding, mended)})
    monkeypatch.setattr(Inquiry, "seen_again", lambda *_: None)
    casebook = bench.casebook()
    casebook.enter(bench.inquiry(SQUARES))
    assert [each.status for each in casebook.findings()] == [Status.NEW]


def test_a_later_run_takes_up_what_was_left_unreduced(bench):
    stored = bench.leave_unreduced(MASKED_ATOMIC)
    (finding,) = bench.hunt(Plan([], 0, cases=0)).findings
    assert (stored.investigated, finding.investigated, bench.corpus.findings()) == (False, True, [finding])
    assert bench.corpus.resolve(stored.id) == finding.id and "atomic" in finding.needs


@pytest.mark.parametrize(
    ("old", "new", "reason"), [('"Effect"', '"Unheard"', "is damaged"), ('"x"', '"open"', "no generated one does")]
)
def test_a_stored_tree_that_is_no_program_is_left_alone(bench, old, new, reason):
    stored = bench.leave_unreduced(MASKED_ATOMIC)
    reproducer = bench.corpus.reproducer(stored.id)
    fault = replace(reproducer.fault, artifacts={TREE: reproducer.fault.artifacts[TREE].replace(old, new)})
    bench.corpus.record(None, stored, replace(reproducer, fault=fault, source=reproducer.source.rstrip()))
    bench.hunt(Plan([], 0, cases=0))
    assert reason in bench.notes[-1] and [each.id for each in bench.corpus.findings()] == [stored.id]


def test_reducing_is_outside_the_time_until_it_has_taken_as_long(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(score, "time", clock)
    timed = score.Score(Plan([], 0, seconds=40))
    timed.start_clock()
    clock.monotonic = lambda: 75
    assert timed.has_time
    clock.monotonic = lambda: 81
    assert not timed.has_time


def test_the_interpreter_agrees_with_the_evaluator(crew):
    interpreter = crew.worker("interpreter")
    for seed in range(8):
        drawn = interpreter.ask(Draw(seed, is_ascend=True, avoided=[]))
        outcomes = interpreter.ask(Try(drawn.program, [each for _, each in drawn.runs]))
        assert len(outcomes) >= 2 and all(each.judged and not (each.faults or each.skipped) for each in outcomes)
