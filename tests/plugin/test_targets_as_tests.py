"""`pytest --npu-fuzz`, run as a user runs it: a bug is found, accepted, mended, and returns."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from commands import write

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
        with open("parents", "a") as file:
            print(os.getppid(), file=file)
        out = torch.empty_like(x)
        _copy[(1,)](x, out, len(x), BLOCK=BLOCK)
        return out

    @target(lambda x: x, dict(x=Tensor("1", low=0, high=0)))
    def crashes(x):
        os.kill(os.getpid(), 11)

    @target(lambda x: x, INPUTS)
    def wrong(x):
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

    def test_accept():
        assert "torch" not in sys.modules
        listed = CliRunner().invoke(app, ["list"]).output.splitlines()
        [identifier] = [line[:12] for line in listed if "::wrong" in line]
        assert CliRunner().invoke(app, ["triage", identifier, "confirmed", "--save", "saved"]).exit_code == 0

    def test_mend():
        Path("bug").unlink()

    def test_break():
        Path("bug").touch()
"""
STORYTELLER = """
    def pytest_collection_modifyitems(items):
        steps = "crashes broken right wrong test_accept wrong test_mend wrong test_break wrong"
        items[:] = map({item.name: item for item in items}.get, steps.split())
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
    return folder


def run_pytest(folder, *arguments):
    return subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=folder, capture_output=True, text=True)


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
        pytest.param(7, "passed", "", id="a mended one passes"),
        pytest.param(9, "failure", "status     regressed", id="and may not return"),
    ],
)
def test_outcome(story, step, outcome, words):
    outcomes, output = story
    assert outcomes[step][0] == outcome and words in outcomes[step][1], output


def test_one_nursery_serves_the_session_and_the_summary_says_what_changed(repository, story):
    assert len(set((repository / "parents").read_text().split())) == 1
    assert "it is now fixed" in story[1] and "7 targets ran as tests" in story[1]


def test_saved_findings_are_replayed_in_a_fresh_corpus(repository, story):
    options = ("--npu-fuzz-corpus=fresh.db", "--npu-fuzz-findings=saved", "--npu-fuzz-cases=0", "--npu-emulator")
    done = run_pytest(
        repository, "-x", "ops/copying.py::wrong", "ops/copying.py::right", "test_steps.py", "-k", "copying", *options
    )
    assert (done.returncode, "1 skipped, 3 deselected, 1 xfailed" in done.stdout) == (0, True), done.stdout


def test_unasked_it_collects_no_target(repository):
    done = run_pytest(repository, "--no-npu-fuzz", "--collect-only", "-q")
    assert "3 tests collected" in done.stdout


def test_a_bad_setting_is_a_usage_error(tmp_path):
    done = run_pytest(tmp_path, "--npu-fuzz-time=soon")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "--npu-fuzz-time: 'soon' is no length" in done.stderr
