"""What `npufuzz init` refuses, and how it reads scripts. docs/getting-started.md runs it as a user does."""

import sys
import textwrap
import threading

import pytest

from fuzzer.backends.interface import Settings
from fuzzer.cli.app import app
from fuzzer.drafting.choosing import choose
from fuzzer.drafting.scripts import import_definitions
from fuzzer.drafting.session import job_for
from fuzzer.drafting.watching import watch
from fuzzer.errors import NpufuzzError


def test_a_script_that_never_ends_is_stopped(tmp_path):
    (tmp_path / "train.py").write_text("import time\ntime.sleep(600)")
    job = job_for(f"{tmp_path / 'train.py'}::step", "", "", [], Settings("emulator"))
    with pytest.raises(NpufuzzError, match=r"(?s)'step' was never called.*time limit"):
        choose(job, watch(job, 0.1, threading.Event()))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("softmax ops.py", "softmax: no such file"),
        ("ops.py f -o old.py", "old.py exists"),
        ("ops.py f -o ops.py --force", "what the draft is made from"),
        ("ops.py f g", "name one launcher"),
        ("ops.py f -r gone.py::g", "gone.py: no such file"),
        ("ops.py f -r torch.abs(x)", "is no name"),
        ("old.py f", "old.py is not valid Python"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(tmp_path, monkeypatch, arguments, words):
    (tmp_path / "ops.py").write_text("open('ran', 'w')")
    (tmp_path / "old.py").write_text("def (")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["npufuzz", "init", *arguments.split()])
    with pytest.raises(NpufuzzError, match=words):
        app()
    assert (
        sorted(each.name for each in tmp_path.iterdir()) == ["old.py", "ops.py"]
        and (tmp_path / "old.py").read_text() == "def ("
    )


@pytest.mark.parametrize(
    ("name", "source", "is_test"),
    [
        ("test_a.py", "def test_a(): ...", True),
        ("check.py", "class TestA: ...", True),
        ("test_a.py", "def main(): ...\nmain()", False),
        ("tutorial.py", "def test_a(n): ...\ntest_a(3)", False),
    ],
)
def test_tests_are_told_from_scripts(tmp_path, name, source, is_test):
    (tmp_path / name).write_text(source)
    assert job_for(str(tmp_path / name), "", "", [], Settings("emulator")).is_test is is_test


def test_only_the_definitions_of_a_script_are_run(tmp_path, monkeypatch):
    source = """
        import math
        assert not "a check"
        TABLE = {}
        def square(x):
            return TABLE["power"](x, 2)
        print(square(undefined))
        TABLE["power"] = math.pow
        def unused(x=undefined): ...
        import no_such_plotter
    """
    (tmp_path / "some_script.py").write_text(textwrap.dedent(source))
    monkeypatch.setitem(sys.modules, "some_script", None)
    module = import_definitions(tmp_path / "some_script.py", "some_script", ["square"])
    assert module.square(3) == 9 and sys.modules["some_script"] is module
