"""Tables that repeat what the code knows."""

import re

import pytest
from commands import ROOT
from manual import table

from fuzzer import Layout
from fuzzer.backends.socs import KIB, SOCS
from fuzzer.corpus.records import Status
from fuzzer.faults import Kind, Stage


def code(cell):
    return re.findall(r"`([^`]+)`", cell)


@pytest.mark.parametrize(("title", "names"), [("Kind", Kind), ("Status", Status), ("First stage that fails", Stage)])
def test_every_kind_status_and_stage_is_explained(title, names):
    assert {name for first, *_ in table("findings.md", title) for name in code(first)} == set(names)


def test_the_chips_have_their_figures():
    written = {
        f"Ascend{name}": figures
        for names, *figures in table("backends.md", "Chips")
        for name in re.findall(r"9\w+", names)
    }
    assert written == {
        name: [
            f"{soc.cube_cores} / {soc.vector_cores}",
            *(str(size // KIB) for size in (soc.ub_bytes, soc.l1_bytes, soc.l0c_bytes)),
        ]
        for name, soc in SOCS.items()
        if soc.family != "Ascend910_95"
    }


def test_the_example_layout_has_the_values_shown():
    scope = {"Layout": Layout, "L": Layout(((2, 2), 2))}
    for expressions, values, _ in table("kernels.md", "For `L = Layout(((2, 2), 2))`"):
        shown = code(values.replace("...", "2, 3, 4, 5, 6"))
        for index, expression in enumerate(code(expressions)):
            assert eval(expression, scope) == eval(shown[min(index, len(shown) - 1)], scope), expression


def test_every_bundled_file_is_listed():
    for title, folder in (("File", "kernels"), ("File in `kernels/ops/`", "kernels/ops")):
        listed = {name for first, *_ in table("kernels.md", title) for name in code(first)}
        assert listed == {file.name for file in (ROOT / folder).glob("*.py")} - {"forms.py"}
