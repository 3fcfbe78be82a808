"""The whole command on a card: a fault costs a worker, and the run carries on."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from device_harness import FAKE_CANN, FAKE_CARD, require


@pytest.mark.parametrize("backend", ["npu", "cuda"])
def test_an_illegal_address_is_one_finding_and_every_case_still_runs(backend, tmp_path):
    require(backend)
    variables = {**FAKE_CANN, "PYTHONPATH": str(FAKE_CARD)} if backend == "npu" else {}
    options = f"--backend {backend} --cases 20 --seed 1 --jobs 1 --json --corpus".split()
    targets = Path(__file__).with_name("wild_store.py")
    command = [sys.executable, "-m", "fuzzer", "run", targets, *options, tmp_path / "corpus.db"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout)
    [finding] = report["findings"]
    assert (finding["target"], finding["kind"], finding["blame"]) == ("wild", "out-of-bounds", "kernel")
    assert finding["elements"] == 64
    assert [each["cases"] for each in report["targets"]] == [20, 20]
