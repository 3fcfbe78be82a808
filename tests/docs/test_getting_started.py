"""Follows docs/getting-started.md to the letter: saves its files, types its commands, and reads their output."""

import os
import re
import subprocess
import sys
from pathlib import Path

from commands import ROOT
from manual import blocks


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
            # "..." stands for any text, and alone on a line for any lines.
            pattern = ".*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n|\.\.\.", shown)))
            assert re.search(pattern, done.stdout, re.DOTALL), f"$ {typed}\n{done.stdout}"
            identifier = "".join(re.findall(r"Next: npufuzz show (\w+)", done.stdout)) or identifier
            codes.append(done.returncode)
    assert codes == [0, 0, 0, 1, 0, 0, 0, 0]
