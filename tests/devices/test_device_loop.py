"""The whole command on a card: a fault costs a worker, and the run carries on."""

import os
from contextlib import closing
from pathlib import Path

import pytest
from commands import ROOT, Job, cases_so_far, npufuzz, wait_for
from device_harness import FAKE_CANN, FAKE_CARD, require

from fuzzer.corpus.store import Corpus

WILD_STORE = Path(__file__).with_name("wild_store.py")
FAKE_PATH = os.pathsep.join(map(str, (FAKE_CARD, ROOT)))


@pytest.mark.parametrize("backend", ["npu", "cuda"])
def test_an_illegal_address_is_one_finding_and_every_case_still_runs(backend, tmp_path):
    require(backend)
    variables = {**FAKE_CANN, "PYTHONPATH": FAKE_PATH} if backend == "npu" else {}
    options = ("--backend", backend, "--cases", 20, "--seed", 1, "--jobs", 1, "--json")
    done = npufuzz("run", WILD_STORE, *options, "--corpus", tmp_path / "corpus.db", env=os.environ | variables)
    assert done.code == 1, done.err
    report = done.json
    [finding] = report["findings"]
    assert (finding["target"], finding["kind"], finding["blame"]) == ("wild", "out-of-bounds", "kernel")
    assert finding["elements"] == 64
    assert [each["cases"] for each in report["targets"]] == [20, 20]


def test_a_card_that_breaks_is_set_aside_and_no_kernel_is_accused(tmp_path):
    cards = {"ASCEND_RT_VISIBLE_DEVICES": "0,1,2", "FAKE_BROKEN": str(tmp_path / "broken")}
    env = os.environ | FAKE_CANN | cards | {"PYTHONPATH": FAKE_PATH}
    run = ("run", f"{WILD_STORE}::tame", "--backend", "npu", "--corpus", tmp_path / "c.db")
    assert "there is no npu device 3" in npufuzz(*run, "--devices", "1-3", env=env).err

    (tmp_path / "broken0").touch()
    with Job(tmp_path, *run, "--devices", "0,2", "--time", "forever", env=env) as job:
        job.wait_to_say("npu:0 is set aside")
        job.wait_to_say("Fuzzing 1 target")
        wait_for(lambda: cases_so_far(tmp_path / "c.db"), job)
        (tmp_path / "broken2").touch()
        done = job.wait()
    assert (done.code, "no worker is left: npu:2 is set aside" in done.err, "npu:1" in done.err) == (2, True, False)
    with closing(Corpus(tmp_path / "c.db")) as corpus:
        assert not list(corpus.findings())


def test_on_a_gpu_a_kernel_that_outlasts_the_limit_is_recorded_and_the_run_goes_on(tmp_path):
    require("cuda")
    options = ("--backend", "cuda", "--cases", 20, "--seed", 1, "--case-time", 2, "--json")
    done = npufuzz("run", Path(__file__).with_name("slow_kernel.py"), *options, "--corpus", tmp_path / "corpus.db")
    assert [(each["target"], each["kind"]) for each in done.json["findings"]] == [("slow", "hang")]
    assert [each["cases"] for each in done.json["targets"]] == [20, 20]
