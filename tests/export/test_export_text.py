"""What an export holds, and what it refuses. Nothing here runs a kernel."""

import ast
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from commands import npufuzz, write
from export_support import export, store
from markdown_it import MarkdownIt

from fuzzer.cases.case import TensorData
from fuzzer.cases.encoding import Opaque
from fuzzer.corpus import triaged
from fuzzer.engine.investigation.reproduce import COLD
from fuzzer.errors import NpufuzzError
from fuzzer.reports.export import script
from fuzzer.reports.export.literals import literal

HOSTILE = "coding: rot13\n\"\"\" ''' \\\rBOOM()\n```\n````\n# BOOM <script> [a](b) `\x00\x0c\x1b[2J\u2028BOOM()\u202e"
PLAIN = """
    @target(lambda: 1, {})
    def one():
        return 2
    """


def definitions(text):
    """The globals that the part copied from the user's files makes, run without torch or Triton."""
    scope = {}
    exec(text[text.index("# ---- From") : text.index("# ---- The test")], scope)
    return scope


def test_stored_text_stays_text_in_python(tmp_path):
    corpus = store(write(tmp_path / "ops.py", PLAIN), "one", {HOSTILE: HOSTILE}, HOSTILE)
    text = export("abc", corpus, tmp_path / "out.py")
    nodes = list(ast.walk(ast.parse(text.encode())))
    assert "BOOM" not in [node.id for node in nodes if isinstance(node, ast.Name)]
    assert [node.value for node in nodes if isinstance(node, ast.Constant)].count(HOSTILE) == 2
    assert not re.search("[\x00\x0c\x1b\u2028\u202e]", text)


def test_stored_text_stays_text_in_markdown(tmp_path):
    corpus = store(write(tmp_path / "ops.py", PLAIN), "one", {HOSTILE: HOSTILE}, HOSTILE)
    tokens = MarkdownIt().parse(export("abc", corpus, tmp_path / "out.txt", "--format", "markdown"))
    parts = [part for token in tokens for part in token.children or [token]]
    assert {part.type for part in parts if "BOOM" in part.content} == {"fence", "code_inline"}
    (code,) = [token.content for token in tokens if token.info == "python"]
    assert code == export("abc", corpus, tmp_path / "test_reproducer.py")


def test_a_report_has_versions(tmp_path):
    report = export("ef7f", tmp_path / "none.db", tmp_path / "bug.md")
    assert "- `triton-ascend: 3.2.0`" in report
    assert "x = int32[1, 1]\n    [[-200]]" in report


def test_a_fault_that_comes_and_goes_says_that_a_pass_proves_little(tmp_path):
    finding, reproducer = triaged.bundled_findings()["ef7f81e8424c"]
    flaky = replace(finding, reruns=5, returns=1)
    cold = replace(reproducer, fault=replace(reproducer.fault, details={**reproducer.fault.details, COLD: True}))
    steady, unsteady = (
        script.build(*each, tmp_path, "a.py", False).text for each in ((finding, reproducer), (flaky, cold))
    )
    for words in ("proves little", "fresh compile", "runs=100"):
        assert (words in steady, words in unsteady) == (False, True)


def test_as_a_script_it_asks_for_the_chip_that_it_was_found_on(tmp_path):
    text = export("abc", store(write(tmp_path / "ops.py", PLAIN), "one", {}, soc="Ascend910B1"), tmp_path / "out.py")
    write(tmp_path / "torch.py", "class cuda:\n    is_available = bool", "")
    write(tmp_path / "pytest.py", "import sys\nprint(*sys.argv[1:3])\nsys.exit(7)", "")
    done = subprocess.run([sys.executable, "out.py"], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (7, "--npu-emulator --npu-soc=Ascend910B1\n")
    assert "# With no card: pytest --npu-emulator --npu-soc=Ascend910B1 out.py" in text


def test_export_runs_none_of_the_source(tmp_path):
    mark = tmp_path / "ran"
    path = write(tmp_path / "ops.py", PLAIN, f"from fuzzer import *\nopen({str(mark)!r}, 'w')\n")
    done = npufuzz("export", "abc", "--output", tmp_path / "out.py", "--corpus", store(path, "one", {}))
    assert done.code == 0
    assert not mark.exists()


def test_names_from_several_files_keep_their_meanings(tmp_path):
    write(tmp_path / "__init__.py", "", "")
    neighbour = """
        SIZE = 2
        TABLE = {}
        TABLE["set"] = 100

        def register(function):
            TABLE["registered"] = function()

        @register
        def thousand():
            return 1000

        def total():
            return sum(SIZE for _ in range(5)) + TABLE["set"] + TABLE["registered"]
        """
    write(tmp_path / "near.py", neighbour, "")
    main = """
        from . import near
        from .near import total as counted

        SIZE = 30000

        @target(lambda: 1, {})
        def sum(total=1):
            return f"{SIZE + near.SIZE + counted() + total}"
        """
    text = export("abc", store(write(tmp_path / "ops.py", main), "sum", {}), tmp_path / "out.py")
    assert definitions(text)[re.search(r"launcher=(\w+)", text)[1]]() == "31113"
    assert "near.py is as it was at export" in text


def test_a_package_stays_an_import(tmp_path):
    write(tmp_path / "mylib" / "__init__.py", "def inner(): return 'body of the library'", "")
    path = write(tmp_path / "ops.py", "from mylib import inner\n@target(lambda: 1, {})\ndef one(): return inner()")
    text = export("abc", store(path, "one", {}), tmp_path / "out.py")
    assert "from mylib import inner" in text
    assert "body of the library" not in text


def test_the_code_is_that_which_failed_unless_todays_is_asked_for(tmp_path):
    path, output = write(tmp_path / "ops.py", PLAIN), tmp_path / "out.py"
    corpus = store(path, "one", {})
    write(path, PLAIN.replace("2", "1"))
    assert definitions(export("abc", corpus, output))["one"]() == 2
    assert "has changed since" in output.read_text()
    assert definitions(export("abc", corpus, output, "--current"))["one"]() == 1
    path.unlink()
    assert definitions(export("abc", corpus, output))["one"]() == 2


def test_a_row_of_a_table_comes_without_the_others(tmp_path):
    finding, reproducer = triaged.bundled_findings()["8109d8f27b48"]
    text = script.build(replace(finding, target="acosh"), reproducer, tmp_path, "out.py", current=False).text
    assert "torch.acosh" in text
    assert "torch.asin" not in text


@pytest.mark.parametrize(
    ("target", "inputs", "output", "message"),
    [
        ("other", {}, "out.py", "declares no target 'other'"),
        ("one", {"f": Opaque("print('hello')")}, "out.py", "input 'f' is .* cannot be written"),
        ("one", {}, "ops.py", "is what the output is made from"),
        ("one", {}, "corpus.db", "is what the output is made from"),
        ("one", {}, "ops.py/out.py", "cannot write"),
    ],
)
def test_bad_requests_are_refused_and_lose_nothing(tmp_path, target, inputs, output, message):
    path = write(tmp_path / "ops.py", PLAIN)
    corpus, source = store(path, target, inputs), path.read_text()
    with pytest.raises(NpufuzzError, match=message):
        export("abc", corpus, tmp_path / output)
    assert path.read_text() == source
    assert corpus.read_bytes().startswith(b"SQLite")


def test_a_thousand_constant_rows_are_written_flat():
    values = np.repeat(np.arange(1000, dtype=np.int32), 8)
    call = ast.parse(literal(TensorData.dense(values)), mode="eval").body
    assert ast.unparse(call)  # As deep a walk as the export's own.
    assert eval(ast.unparse(call.keywords[-1].value)) == values.tolist()
