"""`pytest --npu-emulator`, run as a user runs it."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

SUITE = Path(__file__).with_name("ascend_suite.py")


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "no:xdist", "--junitxml=report.xml", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def run_suite(folder, *arguments):
    """Each test's outcome and message by name, and pytest's output."""
    shutil.copy(SUITE, folder / "test_suite.py")
    (folder / "conftest.py").write_text("import torch\n\ntorch.npu.set_device(0)\n")
    (folder / "test_profiled.py").write_text("import torch_npu\n\nPROFILE = torch_npu.profiler.profile\n")
    output = run_pytest(folder, "--npu-emulator", "--npu-soc=910b1", *arguments).stdout
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    ends = {case.get("name"): next(iter(case), None) for case in cases}
    return {name: ("passed", "") if end is None else (end.tag, end.text) for name, end in ends.items()}, output


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return run_suite(tmp_path_factory.mktemp("suite"))[0]


def line_of(text):
    return next(number for number, line in enumerate(SUITE.read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("correct", "passed", ""),
        ("a_script_gets_the_emulator_too", "passed", ""),
        ("soc", "passed", ""),
        ("moves_copy_as_on_a_card", "passed", ""),
        ("the_device_name_works_wherever_torch_takes_one", "passed", ""),
        ("expects_the_refusal", "passed", ""),
        ("tuner_passes_over_what_does_not_fit", "passed", ""),
        ("overrun", "failure", f"write of out[5] by program (1, 0, 0) at test_suite.py:{line_of('2 * tl.load')}"),
        ("race_in_a_fixture", "error", "race: write of out[0]"),
        ("unwritten_input", "failure", "uninitialized: read of x[0]"),
        ("hang", "failure", "hang: "),
        ("too_large", "failure", "limit: double on Ascend910B1"),
        ("needs_a_card", "skipped", "unsupported on the emulator: torch_npu.npu_rms_norm needs a card"),
        ("profiled", "skipped", "torch_npu.profiler needs a card"),
    ],
)
def test_outcome(outcomes, name, outcome, words):
    seen, message = outcomes[f"test_{name}"]
    assert seen == outcome, message
    assert words in message


def test_checks_can_be_warnings_but_a_stopped_test_cannot_pass(tmp_path):
    outcomes, output = run_suite(tmp_path, "--npu-checks=warn", "-k", "overrun or too_large or hang")
    assert [outcomes[f"test_{name}"][0] for name in ("overrun", "too_large", "hang")] == ["passed", "passed", "failure"]
    assert "KernelFaultWarning: out-of-bounds: write of out[5]" in output
    assert "KernelFaultWarning: limit: " in output


def test_an_unknown_soc_is_a_usage_error(tmp_path):
    done = run_pytest(tmp_path, "--npu-emulator", "--npu-soc=H100")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "unknown SoC 'H100'" in done.stderr and "Traceback" not in done.stderr


def test_without_the_option_nothing_heavy_is_imported(tmp_path):
    (tmp_path / "test_plain.py").write_text(
        "import sys\n\n\ndef test_plain():\n"
        "    assert 'fuzzer.pytest_plugin' in sys.modules\n"
        "    assert not {'numpy', 'torch', 'torch_npu', 'triton', 'llvmlite'} & set(sys.modules)\n"
    )
    done = run_pytest(tmp_path)
    assert done.returncode == 0, done.stdout
