"""A small corpus with each thing that the pages show, and with markup in each text that a user controls."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuzzer.cases.case import Case, TensorData
from fuzzer.corpus.records import (
    Cell,
    Explanation,
    Finding,
    Occasion,
    Picture,
    Remark,
    Reproducer,
    Sample,
    SizeGrid,
    Status,
    Survey,
    TargetResult,
)
from fuzzer.corpus.store import Corpus
from fuzzer.faults import Blame, Fault, Kind, Site

MARKUP = (
    "\"'></textarea></title></pre><img class=planted src=x><script class=planted>document.title='ran'</script>"
    " ]]> &amp; {{ 6*7 }} | [link](x) `code` **bold** \\\n# heading \x01\x1b[31m\u202e\uffff"
)
SOURCE = '''\
import triton

FACTOR = 2


def unrelated():
    raise SystemExit


@triton.jit
def _double(x, out):
    """Two
    lines."""
    tl.store(out, tl.load(x) * FACTOR)


@target(reference=lambda x: 2 * x)
def double(x):
    _double[1,](x, x)
'''
SITE = Site("_double", "/project/ops.py", 14, "tl.store(out, tl.load(x) * FACTOR)")
SURVEY = Survey(
    Picture("result", [4, 80], {"M": 4, "N": 80}, [1, 8], ["........xx"] * 4, [1, 24, 32]),
    SizeGrid({"N": [31, 32, 33], "M": [1, 2]}, ["x.x", "x.?"]),
)
REPRODUCER = Reproducer(
    Case({"N": 2, "x": TensorData.dense(np.array([1.5, np.nan], np.float32))}),
    Fault(Kind.MISMATCH, "result", "wrong", SITE, {"got": "nan"}, {"ttir": "module {}"}),
    Path("/project/ops.py"),
    SOURCE,
    "Ascend910B3",
    {"device": "a card", "triton": "3.2.0"},
    SURVEY,
)
WRONG = Finding("aa01", "double", "ops.py", Kind.MISMATCH, Blame.KERNEL, "result[64] is 0", 2, "emulator", "result")
KNOWN = replace(WRONG, id="bb02", target="argmax", blame=Blame.COMPILER, status=Status.CONFIRMED, note="sent upstream")
ADVICE = replace(WRONG, id="cc03", target="softplus", kind=Kind.IMPRECISE)
FIXED = replace(WRONG, id="dd04", target="argmax", kind=Kind.RACE, status=Status.FIXED)
MARKED_UP = Finding(
    "ee05",
    MARKUP,
    MARKUP,
    Kind.COMPILE_ERROR,
    Blame.COMPILER,
    MARKUP,
    2,
    MARKUP,
    "s",
    [],
    MARKUP,
    [MARKUP],
    note=MARKUP,
)


def result(name, file="ops.py", error=None, **dtypes):
    return TargetResult(name, file, 500, 9000, 1.0, 2.0, {}, {}, 0, ["kernel"], dtypes, "time", error)


def fill(path):
    marked_up = replace(
        REPRODUCER,
        case=Case({MARKUP: MARKUP}),
        fault=Fault(
            Kind.COMPILE_ERROR, "s", MARKUP, Site(MARKUP, MARKUP, 99, MARKUP), {MARKUP: MARKUP}, {MARKUP: MARKUP}
        ),
        source=MARKUP,
        explanation=Explanation(*[[Remark(MARKUP, 99, MARKUP, MARKUP)]] * 3),
        environment={"device": MARKUP, MARKUP: MARKUP},
        survey=Survey(replace(SURVEY.picture, output=MARKUP, sizes={MARKUP: 1}), SizeGrid({MARKUP: [1]}, ["x"])),
    )
    with closing(Corpus(path)) as corpus:
        run = corpus.start_run("emulator", 7, marked_up.environment)
        for finding in (WRONG, KNOWN, ADVICE, FIXED):
            corpus.record(run, finding, REPRODUCER)
        corpus.record(run, MARKED_UP, marked_up)
        corpus.add_hits(run, {WRONG.id: 17, MARKED_UP.id: 1}, Occasion("run 1", "", "emulator", {}))
        for each in (
            result("double", float32=Cell(passed=9, wrong=1), float16=Cell(passed=9, worst_ulp=0.5)),
            result("clean", int8=Cell(refused=3)),
            replace(result(MARKUP, "broken.py", MARKUP), dtypes={MARKUP: Cell(passed=1)}),
        ):
            corpus.save_progress(run, each, [])
        for sample in (Sample(1, 100, 5, 0), Sample(2, 500, 9, 1), Sample(4, 1500, 10, 2)):
            corpus.add_sample(run, sample)
        corpus.finish_run(run)
    return path


def add_many(path, count):
    with closing(Corpus(path)) as corpus:
        for number in range(count):
            corpus.record(None, replace(WRONG, id=f"f{number:03}", target="many", kind=Kind.LIMIT), REPRODUCER)


def stored(path, identifier):
    with closing(Corpus(path)) as corpus:
        return corpus.finding(identifier)
