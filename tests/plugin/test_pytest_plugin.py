"""`pytest --npu-emulator`, on an ordinary Ascend test file."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from sessions import LEAN

from fuzzer.errors import BackendUnavailable

SUITE = Path(__file__).with_name("ascend_suite.py")
SESSIONS = {"fail": "-k 'not hang'", "warn": "--npu-checks=warn -k 'overrun or too_large or hang'"}

LAUNCHING = """
import os, pytest, torch, triton

@triton.jit
def idle():
    pass

def test_nothing(): pass
def test_compiles(): idle.warmup(grid=(1,))
def test_skips(): pytest.skip()
def test_fails(): assert False

def test_gives_up():
    idle[(1,)]()
    pytest.skip()

def test_forks():
    if not os.fork():
        idle[(1,)]()
        os._exit(0)
    os.wait()
"""
# By the options of a session on that file, its exit code.
EXIT_CODES = {
    "-k 'nothing or compiles or skips'": 5,
    "-k 'nothing or gives_up'": 5,
    "-k 'nothing or fails'": 1,
    "-k forks": 0,
    "--collect-only": 0,
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """For each session, each test's outcome and message by name. And their output."""
    folder = tmp_path_factory.mktemp("suite")
    shutil.copy(SUITE, folder / "test_suite.py")
    (folder / "conftest.py").write_text("import torch\n\ntorch.npu.set_device(0)\n")
    (folder / "test_profiled.py").write_text("import torch_npu\n\nPROFILE = torch_npu.profiler.profile\n")
    (folder / "launching.py").write_text(LAUNCHING)
    each = [f"--npu-emulator --npu-soc=910b1 --junitxml={name}.xml {own}" for name, own in SESSIONS.items()]
    each += [f"--npu-emulator --npu-soc=910b1 launching.py {own}" for own in EXIT_CODES]
    command = [sys.executable, SUITE.with_name("sessions.py"), *each]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300).stdout
    return {name: outcomes_in(folder / f"{name}.xml") for name in SESSIONS}, output


def outcomes_in(report):
    ends = {case.get("name"): next(iter(case), None) for case in ElementTree.parse(report).iter("testcase")}
    return {name: ("passed", "") if end is None else (end.tag, end.text) for name, end in ends.items()}


def line_of(text):
    return next(number for number, line in enumerate(SUITE.read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("correct", "passed", ""),
        ("a_script_gets_the_emulator_too", "passed", ""),
        ("soc", "passed", ""),
        ("crashes_the_front_end", "failure", "compile-error: the compiler took its process down on count_down"),
        ("moves_copy_as_on_a_card", "passed", ""),
        ("the_device_name_works_wherever_torch_takes_one", "passed", ""),
        ("torchscript_knows_the_wrapped_functions", "passed", ""),
        ("expects_the_refusal", "passed", ""),
        ("tuner_passes_over_what_does_not_fit", "passed", ""),
        ("overrun", "failure", f"write of out[5] by program (1, 0, 0) at test_suite.py:{line_of('2 * tl.load')}"),
        ("race_in_a_fixture", "error", "race: write of out[0]"),
        ("unwritten_input", "failure", "uninitialized: read of x[0]"),
        ("too_large", "failure", "limit: double on Ascend910B1"),
        ("needs_a_card", "skipped", "unsupported on the emulator: torch_npu.npu_rms_norm needs a card"),
        ("a_method_needs_a_card", "skipped", "unsupported on the emulator: torch_npu.npu_rms_norm needs a card"),
        ("a_subtest_needs_a_card", "skipped", "unsupported on the emulator: torch_npu.npu_rms_norm needs a card"),
        ("a_fault_outranks_the_skip", "failure", "out-of-bounds: write of out[5]"),
        ("a_fault_explains_the_failure", "failure", "out-of-bounds: write of out[5]"),
        ("profiled", "skipped", "torch_npu.profiler needs a card"),
    ],
)
def test_outcome(ran, name, outcome, words):
    seen, message = ran[0]["fail"][f"test_{name}"]
    assert seen == outcome, message
    assert words in message


def test_checks_can_be_warnings_but_a_stopped_test_cannot_pass(ran):
    outcomes, output = ran[0]["warn"], ran[1]
    assert [outcomes[f"test_{name}"][0] for name in ("overrun", "too_large", "hang")] == ["passed", "passed", "failure"]
    assert "hang: " in outcomes["test_hang"][1]
    assert "KernelFaultWarning: out-of-bounds: write of out[5]" in output
    assert "KernelFaultWarning: limit: " in output


def test_a_session_that_launched_no_kernel_does_not_pass(ran):
    output = ran[1]
    assert re.findall(r"^exit code (\d)$", output, re.MULTILINE)[len(SESSIONS) :] == list(map(str, EXIT_CODES.values()))
    assert output.count("error: no kernel was launched") == output.count("error: no test that launched") == 1
    assert "kernels launched: idle\n" in output


def test_the_download_is_announced_past_the_capture(tmp_path, monkeypatch, capsys):
    def ensure(announce):
        announce("Installing the compiler")
        assert "Installing the compiler" in capsys.readouterr().err
        raise BackendUnavailable("offline")

    monkeypatch.setattr("fuzzer.backends.toolchain.ensure", ensure)
    assert pytest.main([str(tmp_path), *LEAN, "--npu-emulator", "--capture=sys"]) == pytest.ExitCode.USAGE_ERROR


def test_an_unknown_soc_is_a_usage_error(tmp_path, capsys):
    assert pytest.main([str(tmp_path), *LEAN, "--npu-emulator", "--npu-soc=H100"]) == pytest.ExitCode.USAGE_ERROR
    assert "unknown SoC 'H100'" in capsys.readouterr().err
