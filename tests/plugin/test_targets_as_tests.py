"""`pytest --npu-fuzz`, run as a user runs it: a bug is found, accepted, mended, and returns."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from commands import npufuzz, write

KERNELS = """
    import os
    import triton
    import triton.language as tl
    from constants import BLOCK

    INPUTS = dict(N=Int(2, 15), x=Tensor("N", low=1, high=2))

    @triton.jit
    def _copy(x, out, n, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, mask=i < n), mask=i < n)

    def copied(x):
        with open(os.environ["PARENTS"], "a") as file:
            print(os.getppid(), file=file)
        out = torch.empty_like(x)
        _copy[(1,)](x, out, len(x), BLOCK=BLOCK)
        return out

    @target(lambda x: x, dict(x=Tensor("1", low=0, high=0)))
    def crashes(x):
        os.kill(os.getpid(), 11)

    @target(lambda x: x, INPUTS)
    def wrong(x):
        return copied(x) + ("BUG" in os.environ and len(x) > 4)

    @target(lambda x: x.nonsense(), INPUTS)
    def broken(x):
        return copied(x)

    @target(lambda x: x, INPUTS)
    def right(x):
        return copied(x)
"""


class Repository:
    def __init__(self, folder, patch):
        self.folder, self.patch = folder, patch
        patch.setenv("PARENTS", str(folder / "parents"))
        (folder / "pyproject.toml").write_text(
            '[tool.pytest.ini_options]\npythonpath = ["src"]\nnpu_fuzz = true\nnpu_fuzz_cases = "12"\n'
        )
        write(folder / "ops" / "copying.py", KERNELS)
        write(folder / "src" / "constants.py", "BLOCK = 16", header="")
        write(folder / "train.py", "raise SystemExit('a script must not be imported')", header="")
        write(folder / "test_plain.py", "import sys\ndef test_plain(): assert 'torch' not in sys.modules", header="")

    def pytest(self, *arguments):
        """Its exit code, each test's outcome and message by name, and its output."""
        command = [sys.executable, "-m", "pytest", "--junitxml=report.xml", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        cases = ElementTree.parse(self.folder / "report.xml").iter("testcase")
        ends = {case.get("name"): [each for each in case if each.tag != "properties"] for case in cases}
        outcomes = {name: (end[0].tag, end[0].text or "") if end else ("passed", "") for name, end in ends.items()}
        return done.returncode, outcomes, done.stdout

    def finding(self):
        [finding] = npufuzz("list", "--target", "wrong", "--json", cwd=self.folder).json["findings"]
        return finding


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BUG", "1")
        yield Repository(tmp_path_factory.mktemp("repository"), patch)


@pytest.fixture(scope="module")
def first_run(repository):
    return repository.pytest()


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("crashes", "failure", "the process died: SIGSEGV"),
        ("wrong", "failure", "N = 5"),
        ("wrong", "failure", "replay     npufuzz replay "),
        ("broken", "failure", "the reference raised AttributeError"),
        ("right", "passed", ""),
        ("test_plain", "passed", ""),
    ],
)
def test_outcome(first_run, name, outcome, words):
    assert first_run[1][name][0] == outcome and words in first_run[1][name][1], first_run[2]


def test_one_nursery_serves_the_session(repository, first_run):
    assert len(set((repository.folder / "parents").read_text().split())) == 1
    assert "4 targets ran as tests" in first_run[2]


def test_an_accepted_bug_is_an_expected_failure_until_it_is_mended_and_then_may_not_return(repository, first_run):
    npufuzz("triage", repository.finding()["id"], "confirmed", "--save", "saved", cwd=repository.folder)
    options = ("--npu-fuzz-corpus=fresh.db", "--npu-fuzz-findings=saved", "--npu-fuzz-cases=0")
    code, outcomes, output = repository.pytest("-n1", "-k", "wrong or right", *options)
    assert (code, "1 skipped, 1 xfailed" in output, "(confirmed, blame: kernel)" in output) == (0, True, True), output

    repository.patch.delenv("BUG")
    code, outcomes, output = repository.pytest("ops/copying.py::wrong", "--npu-emulator")
    assert (code, list(outcomes), repository.finding()["status"]) == (0, ["wrong"], "fixed"), output

    repository.patch.setenv("BUG", "1")
    code, outcomes, output = repository.pytest("ops/copying.py", "-x", "-k", "not crashes", "--npu-fuzz-cases=0")
    assert (code, list(outcomes), "regressed" in outcomes["wrong"][1]) == (1, ["wrong"], True), output


def test_unasked_it_collects_and_starts_nothing(tmp_path, monkeypatch):
    code, outcomes, output = Repository(tmp_path, monkeypatch).pytest("--no-npu-fuzz")
    assert (code, list(outcomes), "targets" in output.replace(str(tmp_path), "")) == (0, ["test_plain"], False)
    assert not (tmp_path / "corpus").exists()


def test_a_bad_setting_is_a_usage_error(tmp_path):
    command = [sys.executable, "-m", "pytest", "--npu-fuzz-time=soon"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "--npu-fuzz-time: 'soon' is no length" in done.stderr
