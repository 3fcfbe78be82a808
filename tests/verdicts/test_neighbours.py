"""What one file does to torch changes no verdict of another file, and is part of its own exports."""

import subprocess
import sys

from verdict_support import Project, declaration, kernel, negate

PLUGIN = """
LIBRARY = torch.library.Library("aten", "IMPL")
LIBRARY.impl("neg", launch_wrong, "PrivateUse1")
"""


def test_a_file_has_its_operators_and_its_default_device_to_itself_and_exports_them(tmp_path):
    project = Project(tmp_path)
    project.write(kernel("wrong", value="v"), PLUGIN, name="ops/plugin.py")
    project.write(
        "import plugin\ntorch.set_default_device('npu')\n", declaration("registered", result="-x"), name="ops/a.py"
    )
    right = negate("right", value="v", result="launch_right(-x)")
    project.write(right, negate("on_the_host", result="launch_on_the_host(torch.tensor(x.tolist()))"), name="ops/b.py")
    run = project.run("--shrink-time", 2, path="ops", cases=8)
    found = {each["target"]: (each["kind"], each["blame"]) for each in run.json["findings"]}
    assert found == {"registered": ("mismatch", "kernel"), "on_the_host": ("exception", "kernel")}
    project.call("export", run.only("registered")["id"], "--output", "test_bug.py")
    command = [sys.executable, "-m", "pytest", "--npu-emulator", "-q", "test_bug.py"]
    exported = subprocess.run(command, cwd=project.root, capture_output=True, text=True, timeout=600)
    assert "AssertionError: result[" in exported.stdout, exported.stdout
