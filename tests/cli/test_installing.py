"""npufuzz away from its checkout, and the docs' own examples."""

import os
import re
import subprocess
import sys
import zipfile

import typer
from commands import ROOT, fuzz, npufuzz, write

from fuzzer.cli.app import app


def test_the_wheel_runs_its_bundled_kernels_beside_another_triton(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    site = tmp_path / "site-packages"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert sorted(path.name.partition("-")[0] for path in site.iterdir()) == ["fuzzer", "npufuzz"]
    other = write(site / "triton" / "__init__.py", "raise ImportError('the wrong Triton')")

    kernel = site / "fuzzer" / "_bundled" / "kernels" / "argmax.py"
    env = {**os.environ, "PYTHONPATH": str(site)}
    done = npufuzz("run", kernel, "--cases", 5, "--json", cwd=tmp_path, env=env)
    assert done.code == 0
    assert {(each["file"], each["status"]) for each in done.json["findings"]} == {("kernels/argmax.py", "confirmed")}
    assert list(other.parent.iterdir()) == [other]

    assert npufuzz("report", cwd=tmp_path, env=env).code == 0
    assert {path.name for path in tmp_path.glob("reports/assets/*")} == {"npufuzz.css", "npufuzz.js"}
    assert npufuzz("export", "ef7f", "--output", "bug.py", cwd=tmp_path, env=env).code == 0


def test_the_example_target_is_clean(tmp_path):
    source = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "targets.md").read_text(), re.DOTALL))
    done = fuzz(write(tmp_path / "ops.py", source, header=""), tmp_path / "corpus.db", cases=40)
    assert (done.code, done.json["findings"], done.target("scale_rows")["cases"]) == (0, [], 40)


def test_every_command_and_option_is_documented():
    page = (ROOT / "docs" / "commands.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert f"\n## {name}\n" in page
        for option in command.params:
            assert not option.opts[0].startswith("--") or option.opts[0] in page
