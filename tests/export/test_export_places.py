"""An export that is kept in its target's project names no path of this machine."""

import ast

from commands import write
from export_support import export, store

SOURCE = """
    from pathlib import Path
    import shelf

    DATA = Path(__file__).parent / "data"

    @target(lambda: 0, {})
    def launch():
        return DATA, shelf
"""


def test_paths_are_relative_only_within_the_project(tmp_path):
    project = tmp_path / "project"
    write(project / "shelf" / "__init__.py", "", header="")
    (project / "pyproject.toml").touch()
    corpus = store(write(project / "fuzz" / "ops.py", SOURCE), "launch", {})
    assert repr(str(project / "fuzz" / "ops.py")) in export("abc", corpus, tmp_path / "test_far.py")
    text = export("abc", corpus, project / "tests" / "test_near.py")
    assert str(tmp_path) not in text.partition("import torch")[2]

    wanted = [node for node in ast.parse(text).body if "_from_this_folder" in ast.unparse(node)]
    prelude = "from pathlib import Path; from types import SimpleNamespace; sys = SimpleNamespace(path=[])\n"
    exec(prelude + "\n".join(map(ast.unparse, wanted)), scope := {"__file__": "/clone/tests/test_near.py"})
    assert (str(scope["DATA"]), scope["sys"].path) == ("/clone/fuzz/data", ["/clone"])
