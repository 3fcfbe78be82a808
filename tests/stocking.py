"""Fills corpora without running a kernel."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuzzer.cases.case import Case, TensorData
from fuzzer.corpus.records import Finding, Occasion, Reproducer
from fuzzer.faults import Blame, Fault, Kind

FINDING = Finding("", "add", "ops.py", Kind.MISMATCH, Blame.KERNEL, "wrong", 0, "emulator", "result: values")
REPLAY = Occasion("replay", "", "emulator", {})
RELEASED = Path(__file__).parent / "corpus" / "released"


def stock(corpus, identifier, size=4, run=None, superseding=None, **fields):
    case = Case({"N": size, "x": TensorData.dense(np.ones(size, np.float32))})
    finding = replace(FINDING, id=identifier, elements=size, **fields)
    fault = Fault(finding.kind, finding.signature, finding.summary)
    reproducer = Reproducer(case, fault, Path("/a/ops.py"), "the source", "Ascend910B3", {"device": "a card"})
    corpus.record(run, finding, reproducer, superseding)


def hit(corpus, identifier, count=1, size=4, run=None):
    """As a run does. Returns the run's number."""
    run = run or corpus.start_run("emulator", count, {})
    stock(corpus, identifier, size, run)
    corpus.add_hits(run, {identifier: count}, Occasion(f"run {run}", "", "emulator", {}))
    return run


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return sorted(db.iterdump())


def restored(name, folder):
    """A corpus as an earlier release stored it."""
    with closing(sqlite3.connect(folder / f"{name}.db")) as db:
        db.executescript((RELEASED / f"{name}.sql").read_text())
    return folder / f"{name}.db"
