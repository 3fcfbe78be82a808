"""Files change, workers leak and are killed, disks fill up, and the run carries on or says why it cannot."""

import os
import re
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest
from commands import NPUFUZZ, WITH_A_KERNEL, Job, cases_so_far, fuzz, npufuzz, wait_for, write

from fuzzer.backends import cache_bounds
from fuzzer.cli.options import indices
from fuzzer.corpus.store import Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.targets.neighbours import with_neighbours

SOUND = """
import triton

@triton.jit
def idle(): pass

@target(reference=lambda x: x, inputs=dict(N=Int(1, 9), x=Tensor("N", low=1, high=2)))
def {name}(x):
    idle[(1,)]()
    {body}
"""


def sound(name, body="return x.clone()"):
    return SOUND.format(name=name, body=body)


def test_edits_are_taken_up_and_a_broken_file_stops_no_other(tmp_path):
    folder, corpus, log = tmp_path / "ops", tmp_path / "corpus.db", tmp_path / "run.log"
    helper = write(folder / "helper.py", "SIGN = 1")
    write(folder / "scaled.py", "from helper import SIGN" + sound("scaled", "return x * SIGN"))
    other = write(folder / "other.py", sound("other"))
    options = ("--time", "forever", "--jobs", 2, "--corpus", corpus, "--log", log, "--json")
    with Job(tmp_path, "run", folder, *options) as job:
        job.wait_to_say("Fuzzing 2 targets")
        write(other, "def broken(:")
        job.wait_to_say("error: other.py: SyntaxError")
        write(helper, "SIGN = -1")
        job.wait_to_say("mismatch in scaled.py::scaled")
        before = cases_so_far(corpus, "other")
        write(other, sound("other") + sound("added"))
        wait_for(lambda: cases_so_far(corpus, "added") and cases_so_far(corpus, "other") > before, job)
        # Others can use the corpus meanwhile.
        (finding,) = npufuzz("list", "--corpus", corpus, "--json").json["findings"]
        assert npufuzz("triage", finding["id"], "confirmed", "--corpus", corpus).code == 0
        done = job.stop()
    assert (done.code, [each["error"] for each in done.json["targets"]]) == (0, [None] * 3)
    lines = log.read_text().splitlines()
    assert any("Reloaded other.py" in line for line in lines)
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S", line) for line in lines)
    with closing(Corpus(corpus)) as store:
        assert store.samples(1)[-1].cases == sum(each["cases"] for each in done.json["targets"])


def test_a_worker_that_is_killed_from_outside_is_replaced_and_accuses_nobody(tmp_path):
    mark, corpus = tmp_path / "pid", tmp_path / "corpus.db"
    body = f"import os, pathlib; pathlib.Path({str(mark)!r}, str(os.getpid())).touch(); return x.clone()"
    mark.mkdir()
    file = write(tmp_path / "ops.py", sound("steady", body))
    with Job(tmp_path, "run", file, "--time", "forever", "--jobs", 1, "--corpus", corpus, "--json") as job:
        wait_for(lambda: any(mark.iterdir()), job)
        worker = psutil.Process(int(next(mark.iterdir()).name))
        assert job.process.pid in [parent.pid for parent in worker.parents()]
        worker.kill()
        wait_for(lambda: len(list(mark.iterdir())) == 2 and cases_so_far(corpus), job)
        done = job.stop()
    assert (done.code, done.json["findings"]) == (0, [])


def test_a_leaking_worker_is_replaced_before_it_holds_a_gigabyte(tmp_path):
    source = f"""
    import psutil
    HOARD = []

    @target(reference=lambda: 0, inputs={{}})
    def leaks():
        idle[(1,)]()
        HOARD.append(b"x" * (20 << 20))
        with open({str(tmp_path / "held")!r}, "a") as held:
            print(psutil.Process().memory_info().rss, file=held)
        return 0
    """
    done = fuzz(write(tmp_path / "ops.py", source, WITH_A_KERNEL), tmp_path / "corpus.db", cases=70)
    assert (done.code, done.target("leaks")["cases"]) == (0, 70)
    assert max(map(int, (tmp_path / "held").read_text().split())) < 10**9


def test_a_target_that_kills_every_worker_is_backed_off(tmp_path):
    source = sound("dies", "import os; os._exit(3)") + sound("lives")
    options = ("--time", 6, "--jobs", 1, "--corpus", tmp_path / "corpus.db", "--json")
    done = npufuzz("run", write(tmp_path / "ops.py", source), *options)
    assert done.only("dies")["kind"] == "crash"
    assert done.target("dies")["cases"] <= 6 < done.target("lives")["cases"]


def test_a_corpus_that_cannot_grow_ends_the_run_and_stays_whole(tmp_path):
    file, corpus = write(tmp_path / "ops.py", sound("wrong", "return -x") + sound("right")), tmp_path / "corpus.db"
    found = fuzz(file, corpus, cases=5).only("wrong")["id"]
    with subprocess.Popen(
        [*NPUFUZZ, "run", file, "--time", "forever", "--jobs", "1", "--corpus", corpus],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            next(line for line in process.stderr if "Fuzzing" in line)
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, 1))
            said = process.communicate(timeout=300)[1]
        finally:
            process.send_signal(signal.SIGKILL)
    assert (process.returncode, str(corpus) in said, "Traceback" in said) == (2, True, False)
    with closing(sqlite3.connect(corpus)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT id FROM findings").fetchall() == [(found,)]


def test_old_cache_entries_go_and_other_files_stay(tmp_path):
    entries = [tmp_path / "npu-0123456789ab" / name for name in ("oldest", "old", "fresh")] + [
        tmp_path / "mine" / "old"
    ]
    for age, entry in zip((1, 2, None, 1), entries, strict=True):
        write(entry / "kernel", "x" * 100, header="")
        os.utime(entry, age and (age, age))
    cache_bounds.prune_hourly(tmp_path, most_bytes=250)
    assert [entry.exists() for entry in entries] == [False, True, True, True]


def test_neighbours_are_followed_through_packages_and_cycles(tmp_path):
    texts = {
        "pyproject.toml": "",
        "fuzz/ops.py": "import torch, beside\nfrom library.deep import kernel",
        "fuzz/beside.py": "import ops",
        "fuzz/unused.py": "",
        "library/__init__.py": "",
        "library/deep/kernel.py": "from .. import tiles",
        "library/tiles.py": "def broken(:",
    }
    files = {write(tmp_path / name, text, header="") for name, text in texts.items()}
    unused = {tmp_path / "pyproject.toml", tmp_path / "fuzz" / "unused.py"}
    assert with_neighbours(tmp_path / "fuzz" / "ops.py") == files - unused


def test_cards_are_named_as_people_write_them():
    assert indices("0, 2,npu:4-6 2") == [0, 2, 4, 5, 6]
    for text in ("-1", "3-1", "all"):
        with pytest.raises(NpufuzzError, match="is no card"):
            indices(text)
