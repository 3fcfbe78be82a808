"""Findings made on a GPU, exported and run there."""

import subprocess
import sys

import pytest
from commands import npufuzz
from export_support import SUBJECTS, export, fixed, run_tests

from fuzzer.backends.device import presence

SYMPTOMS = {
    "strays.py::overwrites": "a write outside the launcher's tensor of shape (5,), at offset 5",
    "strays.py::adds_one_more": "result is ",
    "every_kind.py::max": ", expected 0.",
    "every_kind.py::modifies": "input x[0] is -1",
    "every_kind.py::accepts": "accepted a call",
}


def test_findings_made_on_cuda_fail_there_until_they_are_fixed(tmp_path):
    if not presence.cards("cuda").names:
        pytest.skip("needs an NVIDIA GPU")
    corpus, folder = tmp_path / "corpus.db", tmp_path / "exports"
    options = ["--backend", "cuda", "--corpus", corpus, "--cases", 4, "--seed", 1, "--jobs", 1, "--json"]
    run = npufuzz("run", *(SUBJECTS / name for name in SYMPTOMS), *options)
    symptoms = {name.partition("::")[2]: symptom for name, symptom in SYMPTOMS.items()}
    for name in symptoms:
        text = export(run.findings(name)[0]["id"], corpus, folder / f"test_{name}.py")
        (folder / f"test_{name}_fixed.py").write_text(fixed(text))

    said = run_tests(folder)
    for name, symptom in symptoms.items():
        assert symptom in said[f"test_{name}"]
        assert said[f"test_{name}_fixed"] == ""
    for name, code in (("test_overwrites.py", 1), ("test_overwrites_fixed.py", 0)):
        assert subprocess.run([sys.executable, folder / name], capture_output=True, timeout=300).returncode == code
