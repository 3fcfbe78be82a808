"""Workers die and hang, users interrupt, and nothing is lost or left behind."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from commands import NPUFUZZ, WITH_A_KERNEL, fuzz, npufuzz, wait_for, write

SUBJECTS = Path(__file__).with_name("subjects")
# Wrong on its first case. Its shrinking, which tries one element, then blocks until the test lets it go on.
STALLS_WHILE_SHRINKING = """
import pathlib, subprocess

@target(reference=lambda x: x, inputs=dict(N=Int(1, 999), x=Tensor("N", low=1, high=2)), assume=lambda N: N != 2)
def stalls(x, calls=[]):
    here = pathlib.Path(__file__).parent
    calls.append(None)
    if len(calls) > 4 and not (here / "go on").exists():
        (here / "stalled").touch()
        subprocess.run(["sleep", "600"])
    return -x
"""


def test_crashes_hangs_and_exceptions_are_findings_and_the_run_goes_on(tmp_path):
    corpus = tmp_path / "corpus.db"
    done = fuzz(SUBJECTS / "misbehaving.py", corpus, "--case-time", 2, cases=16)
    assert done.code == 1
    assert {target["cases"] + sum(target["skipped"].values()) for target in done.json["targets"]} == {16}
    assert {each["target"]: (each["kind"], each["blame"], each["elements"]) for each in done.json["findings"]} == {
        "segfaults": ("crash", "kernel", 5),
        "exits": ("crash", "kernel", 10),
        "spins": ("hang", "kernel", 11),
        "raises": ("exception", "kernel", 3),
    }
    assert "chatter chatter" not in done.err
    assert "\x1b" not in done.err
    assert "ctypes.string_at(8)" in npufuzz("show", done.only("segfaults")["id"], "--corpus", corpus).out
    replayed = npufuzz("replay", "--corpus", corpus, "--case-time", 1, "--json")
    assert [finding["reproduced"] for finding in replayed.json["findings"]] == [True] * 4


def test_the_stacks_of_many_threads_do_not_crowd_out_the_last_words(tmp_path):
    source = """
    import os, threading

    @target(reference=lambda x: x, inputs=dict(x=Tensor("1", low=1, high=1)))
    def aborts(x):
        for _ in range(40):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        os.write(2, b"the last words")
        os.abort()
    """
    corpus = tmp_path / "corpus.db"
    finding = fuzz(write(tmp_path / "ops.py", source), corpus, "--shrink-time", 1, cases=1).only("aborts")
    log = npufuzz("show", finding["id"], "--corpus", corpus, "--artifact", "log").out
    assert "the last words" in log and len(log) > 8000


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 1), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_failure_is_stored_before_it_is_shrunk_and_no_process_is_left(tmp_path, how, code):
    file, corpus = write(tmp_path / "ops.py", STALLS_WHILE_SHRINKING), tmp_path / "corpus.db"
    command = [*NPUFUZZ, "run", file, "--corpus", corpus, "--case-time", "600", "--jobs", "1"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}) as process:
        try:
            wait_for((tmp_path / "stalled").exists)
            wait_for(lambda: "sleep" in [child.name() for child in psutil.Process(process.pid).children(True)])
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(how)
    assert process.returncode == code
    wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in family))
    (stored,) = npufuzz("list", "--corpus", corpus, "--json").json["findings"]
    assert (stored["kind"], stored["investigated"]) == ("mismatch", False)

    (tmp_path / "go on").touch()
    fuzz(file, corpus, cases=1)
    (finished,) = npufuzz("list", "--corpus", corpus, "--json").json["findings"]
    assert (finished["investigated"], finished["elements"]) == (True, 1)


def test_a_seed_gives_the_same_cases_in_ci_or_out(tmp_path):
    source = """
    import hashlib, os

    @target(reference=lambda x: x, inputs=dict(x=Tensor("*b N", layout="any")))
    def logs(x):
        idle[(1,)]()
        with open(os.environ["CASE_LOG"], "a") as log:
            print(x.shape, x.stride(), hashlib.sha1(x.cpu().numpy().tobytes()).hexdigest(), file=log)
        return x
    """
    file, logs = write(tmp_path / "ops.py", source, WITH_A_KERNEL), []
    outside = {name: value for name, value in os.environ.items() if name != "CI"}
    for index, (seed, env) in enumerate([(5, outside), (5, {**outside, "CI": "true"}), (6, {**outside, "CI": "true"})]):
        log = tmp_path / f"{index}.log"
        options = ("--cases", 300, "--seed", seed, "--jobs", 1, "--corpus", f"{index}.db")
        assert npufuzz("run", file, *options, cwd=tmp_path, env={**env, "CASE_LOG": str(log)}).code == 0
        logs.append([*dict.fromkeys(log.read_text().splitlines())])  # Some run again, at the last stage.
    assert len(logs[0]) > 250
    assert logs[0] == logs[1] != logs[2]
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [*[".db"] * 3, *[".log"] * 3, ".py"]


def test_several_jobs_share_the_cases_and_the_findings(tmp_path):
    done = fuzz(f"{SUBJECTS / 'planted.py'}::drops_nan", tmp_path / "corpus.db", "--jobs", 2, cases=500)
    assert done.target("drops_nan")["cases"] == 500
    assert done.only("drops_nan")["elements"] == 1


def test_fail_fast_ends_an_endless_run_at_the_first_shrunk_finding(tmp_path):
    options = ("--time", "forever", "--fail-fast", "--json", "--corpus", tmp_path / "corpus.db")
    done = npufuzz("run", f"{SUBJECTS / 'planted.py'}::long_rows", *options)
    assert (done.code, done.only("long_rows")["elements"], done.target("long_rows")["ended_by"]) == (
        1,
        513,
        "--fail-fast",
    )


def test_a_background_check_outlives_the_worker_that_began_it(tmp_path):
    source = """
    import os, triton
    import triton.language as tl

    @triton.jit
    def _add_one(x, out):
        lanes = tl.arange(0, 1 << 17)
        tl.store(out + lanes, tl.load(x + lanes) + 1)

    @target(reference=lambda x: x + 1, inputs=dict(x=Tensor("131072")))
    def overflows_the_chip(x):
        out = torch.empty_like(x)
        _add_one[(1,)](x, out)
        return out

    @target(reference=lambda: None, inputs={})
    def dies():
        os._exit(1)
    """
    env = {**os.environ, "NPUFUZZ_CACHE": str(tmp_path / "cache")}
    done = npufuzz("run", write(tmp_path / "ops.py", source), "--cases", 1, "--json", cwd=tmp_path, env=env)
    assert (done.only("overflows_the_chip")["kind"], done.only("dies")["kind"]) == ("limit", "crash")
    assert "196608 are available" in done.only("overflows_the_chip")["summary"]
