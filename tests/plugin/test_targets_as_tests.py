"""`pytest --npu-fuzz`, run as a user runs it: a bug is found, accepted, fixed, and returns."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from commands import write
from sessions import LEAN

from fuzzer.pytest_plugin.collection import MAY_HOLD_TARGETS

IN_THIS_PROCESS = ("--import-mode=importlib", *LEAN)

KERNELS = """
    import os
    import triton
    import triton.language as tl
    from constants import BLOCK

    INPUTS = dict(N=Int(4, 15), x=Tensor("N", low=1, high=2))

    @triton.jit
    def _copy(x, out, n, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, mask=i < n), mask=i < n)

    def copied(x):
        with open("fork servers", "a") as file:
            print(os.getsid(0), file=file)  # A fork server leads a session, and only its forks are in it.
        out = torch.empty_like(x)
        _copy[(1,)](x, out, len(x), BLOCK=BLOCK)
        return out

    @target(lambda x: x, dict(x=Tensor("1", low=0, high=0)))
    def crashes(x):
        os.kill(os.getpid(), 11)

    @target(lambda x: x, INPUTS)
    def wrong(x):
        assert not os.path.exists("worse")
        return copied(x) + (os.path.exists("bug") and len(x) > 4)

    @target(lambda x: x.nonsense(), INPUTS)
    def broken(x):
        return copied(x)

    @target(lambda x: x, INPUTS)
    def right(x):
        return copied(x)
"""


STEPS = """
    import sys
    from pathlib import Path
    from typer.testing import CliRunner
    from fuzzer.cli.app import app
    from fuzzer.pytest_plugin.settings import read_settings

    def test_accept():
        assert "torch" not in sys.modules
        listed = CliRunner().invoke(app, ["list"]).output.splitlines()
        [identifier] = [line[:12] for line in listed if "::wrong" in line]
        assert CliRunner().invoke(app, ["triage", identifier, "confirmed", "--save", "saved"]).exit_code == 0

    def test_fix():
        Path("bug").unlink()

    def test_break():
        Path("bug").touch()

    def test_check_out_afresh(pytestconfig):
        # As a new session would start, without its import of torch.
        options = dict(npu_fuzz_corpus="fresh.db", npu_fuzz_findings="saved", npu_fuzz_cases="0", npu_emulator=True)
        vars(pytestconfig.option).update(options)
        session = pytestconfig.pluginmanager.get_plugin("npufuzz-targets").fuzz_session
        session.settings = read_settings(pytestconfig)
        del session.corpus
        assert session.settings.backend == "emulator"

    def test_break_otherwise():
        Path("worse").touch()
"""
STORYTELLER = """
    def pytest_collection_modifyitems(items):
        steps = "crashes broken right wrong test_accept wrong test_fix wrong test_break wrong"
        steps += " test_check_out_afresh wrong right test_break_otherwise wrong"
        items[:] = map({item.name: item for item in items}.get, steps.split())
"""
SPY = """
    import sys

    def pytest_terminal_summary():
        names = "fuzzer.pytest_plugin fuzzer.pytest_plugin.session numpy torch torch_npu triton llvmlite".split()
        print("loaded:", [name for name in names if name in sys.modules])
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    settings = '[tool.pytest.ini_options]\npythonpath = ["src"]\nnpu_fuzz = true\nnpu_fuzz_cases = "3"\n'
    (folder / "pyproject.toml").write_text(settings)
    (folder / "bug").touch()
    write(folder / "ops" / "copying.py", KERNELS)
    write(folder / "src" / "constants.py", "BLOCK = 16", header="")
    write(folder / "train.py", "raise SystemExit('a script must not be imported')", header="")
    write(folder / "test_steps.py", STEPS, header="")
    write(folder / "storyteller.py", STORYTELLER, header="")
    write(folder / "spy.py", SPY, header="")
    return folder


def run_pytest(folder, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "pytest", *LEAN, *arguments], cwd=folder, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def story(repository):
    """One session under xdist, in which ordinary tests act between the runs of a target."""
    output = run_pytest(repository, "-n1", "-p", "storyteller", "--junitxml=report.xml").stdout
    ends = [case.findall("*[@message]") for case in ElementTree.parse(repository / "report.xml").iter("testcase")]
    return [(end[0].tag, end[0].text or end[0].get("message")) if end else ("passed", "") for end in ends], output


@pytest.mark.parametrize(
    ("step", "outcome", "words"),
    [
        pytest.param(0, "failure", "the process died: SIGSEGV", id="a crash"),
        pytest.param(1, "failure", "the reference raised AttributeError", id="a broken reference"),
        pytest.param(2, "passed", "", id="a right kernel"),
        pytest.param(3, "failure", "N = 5", id="a finding is shrunk"),
        pytest.param(3, "failure", "replay     npufuzz replay ", id="and says how to replay it"),
        pytest.param(4, "passed", "", id="pytest's own process imports no torch"),
        pytest.param(5, "skipped", "mismatch, confirmed", id="an accepted bug is an expected failure"),
        pytest.param(7, "passed", "", id="a fixed one passes"),
        pytest.param(9, "failure", "status     regressed", id="and may not return"),
        pytest.param(10, "passed", "", id="a fresh checkout"),
        pytest.param(11, "skipped", "mismatch, confirmed", id="replays saved findings"),
        pytest.param(12, "skipped", "no case was run", id="and passes no target that it did not run"),
        pytest.param(14, "failure", "which may hide it", id="a stored case that fails in a new way"),
    ],
)
def test_outcome(story, step, outcome, words):
    outcomes, output = story
    assert outcomes[step][0] == outcome and words in outcomes[step][1], output


def test_one_fork_server_serves_the_session_and_the_summary_says_what_changed(repository, story):
    assert len(set((repository / "fork servers").read_text().split())) == 1
    assert "it is now fixed" in story[1] and "10 targets ran as tests" in story[1]


def test_unasked_it_collects_no_target_and_loads_nothing(repository):
    done = run_pytest(repository, "--no-npu-fuzz", "--collect-only", "-q", "-p", "spy", "--ignore=test_steps.py")
    assert "no tests collected" in done.stdout and "loaded: ['fuzzer.pytest_plugin']" in done.stdout, done.stdout


def test_a_run_that_was_asked_to_fuzz_and_found_no_target_fails(tmp_path, capsys):
    write(tmp_path / "test_no_target.py", "def test_it(): ...", header="")
    assert pytest.main([str(tmp_path), "--npu-fuzz", *IN_THIS_PROCESS]) == pytest.ExitCode.NO_TESTS_COLLECTED
    assert "nothing was fuzzed" in capsys.readouterr().out
    assert pytest.main([str(tmp_path), "-o", "npu_fuzz=true", *IN_THIS_PROCESS]) == pytest.ExitCode.OK


@pytest.mark.parametrize(
    ("source", "may"),
    [
        ("\ufefffrom fuzzer import target\r\n", True),
        ("import torch, fuzzer as f", True),
        ("from .common import *\r\n@target(\r\n", True),
        ("import fuzzer.cli\n# from fuzzer import target", False),
    ],
)
def test_which_files_are_searched(source, may):
    assert bool(MAY_HOLD_TARGETS.search(source.encode())) is may


def test_a_bad_setting_is_a_usage_error(tmp_path, capsys):
    assert pytest.main([str(tmp_path), "--npu-fuzz-time=soon", *IN_THIS_PROCESS]) == pytest.ExitCode.USAGE_ERROR
    assert "--npu-fuzz-time: 'soon' is no length" in capsys.readouterr().err
