"""Follows the README and Getting started to the letter: saves the files, types the commands, and reads the output."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import ROOT, npufuzz
from manual import blocks, holds


def test_a_newcomer_gets_what_the_page_shows(tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    identifier, codes = "", []
    for block in blocks(ROOT / "docs" / "getting-started.md"):
        if block.language == "python":
            (tmp_path / re.findall(r"`(\w+\.py)`", block.lead_in)[-1]).write_text(block.text)
        for command, shown in block.commands if block.language == "console" else ():  # Not the installing.
            typed = re.sub(r"\bID\b", identifier, command)
            done = subprocess.run(
                typed, shell=True, cwd=tmp_path, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
            assert holds(done.stdout, shown), f"$ {typed}\n{done.stdout}"
            identifier = "".join(re.findall(r"Next: npufuzz show (\w+)", done.stdout)) or identifier
            codes.append(done.returncode)
    assert codes == [0, 0, 0, 1, 0, 0, 0, 0]


@pytest.mark.long
def test_the_readme_shows_what_its_example_prints(tmp_path):
    shutil.copytree(ROOT / (kernels := "tests/known_bugs/kernels"), tmp_path / kernels)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)  # An ID holds the path from the project's root.
    (example,) = (block for block in blocks(ROOT / "README.md") if block.language == "console")
    for command, shown in example.commands:
        printed = npufuzz(*command.split()[1:], cwd=tmp_path, full=["suspects"]).out
        assert holds(printed, shown), printed
