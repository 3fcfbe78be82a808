"""The examples of every page. Those that launch no kernel are run, and the others are read by the real parsers.

Getting started and the targets in targets.md, which do launch kernels, have tests of their own.
"""

import ast
import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import pytest
import tomli
import typer
from commands import HEADER, ROOT, Job, wait_for
from manual import PAGES, blocks
from stocking import stock
from typer.testing import CliRunner

from fuzzer.cli.app import app
from fuzzer.corpus.records import Finding, Status, TargetResult
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.faults import Blame
from fuzzer.reports.export.scopes import bound_names
from fuzzer.targets.inputs import read_inputs
from fuzzer.targets.locate import select

BLOCKS = [block for page in PAGES for block in blocks(page)]
COMMANDS = typer.main.get_command(app).commands
SLOW = ("init", "run", "compiler", "replay", "serve", "doctor")


def typed(program, among=BLOCKS):
    """The words of each command line that starts it, less the shell's own. A synopsis is no command line."""
    lines = [line for block in among for line, _ in block.commands]
    starts = (
        re.match(rf"(?:\w+=\S+ )*(?:\.venv/bin/)?({program} (?!.*\[[-A-Z]).*?)(?: \|\|.*)?$", line) for line in lines
    )
    return [shlex.split(start[1], comments=True) for start in starts if start]


def in_language(language):
    return pytest.mark.parametrize(
        "block", [each for each in BLOCKS if each.language == language], ids=lambda each: each.page
    )


def test_the_examples_are_found():
    assert min(len(typed(program)) for program in ("make", "pytest", "python")) > 1 and len(typed("npufuzz")) > 20


def is_slow(words):
    """An export needs a real finding: a run's, or a bundled one."""
    return words[1] in SLOW or words[1:3] == ["export", "ID"]


def quick(page):
    return [words for words in typed("(?:npufuzz|sqlite-utils)", blocks(page)) if not is_slow(words)]


@pytest.mark.parametrize("page", [*filter(quick, PAGES)], ids=lambda page: page.name)
def test_commands_that_launch_nothing_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = quick(page)
    # What a reader has by then.
    for path in (DEFAULT_PATH, *(Path(word) for words in lines for word in words if word.endswith(".db"))):
        with closing(Corpus(path)) as corpus:
            run = corpus.start_run("emulator", 1, {})
            corpus.save_progress(run, TargetResult("add", "ops.py", 1, 1, 1.0, 1.0, {}, {}, 0, [], {}, "", None), [])
            for start in ("3fa9", "77b0", "8101", "c41e"):
                stock(corpus, start.ljust(12, "0"), run=run)
            corpus.triage("77b0", Status.CONFIRMED, None)
    for program, *arguments in lines:
        if program == "npufuzz":
            done = CliRunner().invoke(app, ["3fa9" if word == "ID" else word for word in arguments])
            assert done.exit_code == 0, (arguments, done.output, done.exception)
        else:
            assert b"3fa9" in subprocess.check_output([Path(sys.executable).with_name(program), *arguments])


@pytest.mark.parametrize("words", [*filter(is_slow, typed("npufuzz"))], ids=" ".join)
def test_the_other_commands_parse_and_name_targets_that_exist(words, monkeypatch):
    monkeypatch.chdir(ROOT)
    paths = COMMANDS[words[1]].make_context(words[1], words[2:]).params.get("paths") or ()
    select([path for path in paths if path.startswith(("kernels", "examples", "tests"))])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_options_in_prose_and_synopses_exist(page, pytestconfig):
    text = re.sub(r"\n +(?=\[)", " ", page.read_text())
    for name, rest in re.findall(r"(?m)(?:`|^)npufuzz ([a-z]+)\b([^`\n]*)", "\n".join(re.findall(r"`+[^`]+`+", text))):
        known = {"--help", *(spelling for option in COMMANDS[name].params for spelling in option.opts)}
        assert set(re.findall(r"--[a-z][-a-z]*", rest.partition(" -- ")[0])) <= known, (name, rest)
    for option in re.findall(r"--npu-[-a-z]+", text):
        pytestconfig.getoption(option)


@pytest.mark.parametrize("words", typed("(?:make|python|pytest)"), ids=" ".join)
def test_goals_scripts_and_their_options_exist(words):
    program, first, *rest = words
    if program == "make":
        assert first in " ".join(re.findall(r"(?m)^([\w -]+):(?!=)", (ROOT / "Makefile").read_text())).split()
    for word in words:
        assert not word.startswith(("benchmarks/", "kernels/", "tests/")) or (ROOT / word.partition("::")[0]).exists()
    if first.startswith("benchmarks/"):
        assert all(f'"{word}"' in (ROOT / first).read_text() for word in rest if word.startswith("--"))


@pytest.mark.skipif(not shutil.which("curl"), reason="the page's requests are made with curl")
def test_the_requests_to_the_server_succeed(tmp_path):
    with closing(Corpus(tmp_path / "corpus.db")) as corpus:
        stock(corpus, "ef7f00000000", blame=Blame.COMPILER)
    with Job(tmp_path, "serve", "--port", 0, "--corpus", tmp_path / "corpus.db") as server:
        wait_for(lambda: "http" in server.out.read_text(), server)
        address = server.out.read_text().split()[-1]
        requests = [[word.replace("http://127.0.0.1:8377/", address) for word in words] for words in typed("curl")]
        listed, triaged = (json.loads(subprocess.check_output([*words, "--noproxy", "*"])) for words in requests)
    assert (listed["total"], triaged["status"]) == (1, "confirmed")


@in_language("python")
def test_an_excerpt_of_python_runs_among_the_names_of_the_bundled_kernels(block):
    tree = ast.parse(block.text)
    if block.page in ("getting-started.md", "targets.md"):
        return
    assert not any(isinstance(each, ast.Import) for each in tree.body), "a whole file needs a test that runs it"
    used, scope = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}, {}
    exec(HEADER, scope)
    # Importing those files takes Triton, so only their signatures and the names of their constants stand in.
    for node in (node for file in ROOT.glob("kernels/**/*.py") for node in ast.parse(file.read_text()).body):
        if isinstance(node, ast.FunctionDef) and node.name in used:
            exec(f"def {node.name}({ast.unparse(node.args)}): pass", scope)
        elif isinstance(node, ast.Assign):
            scope |= dict.fromkeys(bound_names([node]) - scope.keys())
    exec(block.text, scope)
    read_inputs(scope.get("inputs") or {})


@in_language("json")
def test_json_has_only_real_keys(block):
    document = json.loads(block.text)
    for key, record in (("targets", TargetResult), ("findings", Finding)):
        assert all(each.keys() <= {field.name for field in fields(record)} for each in document.get(key, ()))


@in_language("toml")
def test_pytest_knows_the_settings(block, pytestconfig):
    for name in tomli.loads(block.text)["tool"]["pytest"]["ini_options"]:
        pytestconfig.getini(name)
