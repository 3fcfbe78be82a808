import codecs

import pytest
from commands import HEADER, load, write

from fuzzer import bundled
from fuzzer.errors import TargetError
from fuzzer.targets.locate import TargetFile, find_again, select, told_apart

COPY = """
@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def copy(x):
    return VALUE
"""


def labels(*arguments):
    return [file.label for selection in select(list(map(str, arguments))) for file in selection.files]


def test_each_file_sees_its_own_neighbours(tmp_path):
    files = []
    for folder in ("one place", "another"):
        write(tmp_path / folder / "helpers_of_mine.py", f"VALUE = {folder!r}")
        files.append(write(tmp_path / folder / "ops.py", "from helpers_of_mine import VALUE\n" + COPY))
    assert load(*files)["copy"].launcher({"x": 0}) == "another"


def test_a_file_in_a_package_may_import_relatively(tmp_path):
    write(tmp_path / "some_library" / "__init__.py", "VALUE = 7")
    assert (
        load(write(tmp_path / "some_library" / "ops.py", "from . import VALUE\n" + COPY))["copy"].launcher({"x": 0})
        == 7
    )


def test_a_package_may_hold_a_module_of_its_own_name(tmp_path):
    write(tmp_path / "namesake" / "__init__.py", "")
    write(tmp_path / "namesake" / "tiles.py", "VALUE = 7")
    file = write(tmp_path / "namesake" / "namesake.py", "from .tiles import VALUE\n" + COPY)
    assert load(file)["copy"].launcher({"x": 0}) == 7


def test_a_package_may_import_from_its_target_file_which_then_runs_once(tmp_path):
    write(tmp_path / "exporting_library" / "__init__.py", "from .ops import copy")
    write(tmp_path / "exporting_library" / "runs.py", "VALUE = []")
    file = write(tmp_path / "exporting_library" / "ops.py", "from .runs import VALUE\nVALUE.append(1)\n" + COPY)
    assert load(file)["copy"].launcher({"x": 0}) == [1]


def test_a_package_that_a_file_does_not_use_is_not_imported(tmp_path):
    for folder in ("torch", "torch/kernels", "heavy_library"):
        write(tmp_path / folder / "__init__.py", "import no_such_module")
    for folder in ("torch/kernels", "heavy_library"):
        assert list(load(write(tmp_path / folder / "ops.py", COPY))) == ["copy"]


def test_an_imported_target_is_not_the_importers(tmp_path):
    write(tmp_path / "first_ops.py", COPY)
    assert load(write(tmp_path / "second_ops.py", "from first_ops import copy")) == {}


def test_targets_from_a_factory_go_by_the_names_given(tmp_path):
    source = """
    def make():
        return target(lambda x: x, dict(x=Tensor("4")))(lambda x: x)
    left, right = make(), make()
    """
    assert list(load(write(tmp_path / "ops.py", source))) == ["left", "right"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("# coding: gbk\n# 算子\n" + text).encode("gbk"),
    ],
    ids=["byte order mark", "CRLF", "GBK"],
)
def test_files_as_editors_save_them(tmp_path, saved):
    (tmp_path / "ops.py").write_bytes(saved(HEADER + COPY))
    assert list(load(tmp_path / "ops.py")) == ["copy"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def broken(:", r"SyntaxError: .* \(ops.py, line 3\)"),
        (
            "import no_such_module",
            r"ModuleNotFoundError: No module named 'no_such_module' \(ops.py, line 3\).*PYTHONPATH",
        ),
        ("raise SystemExit(0)", "SystemExit"),
        ("import pytest; pytest.importorskip('a_card')", "Skipped: could not import 'a_card'"),
        (COPY + COPY, "two targets are named 'copy'"),
        (COPY.replace("copy(x)", "copy(xx)"), "target 'copy': the launcher takes 'xx', .* did you mean 'x'"),
        ("@target\ndef copy(x): ...", "the inputs are needed"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, source, said):
    with pytest.raises(TargetError, match=said):
        load(write(tmp_path / "ops.py", source))


def test_a_file_is_named_by_its_place_in_its_project(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    assert labels(write(tmp_path / "a" / "ops.py", "")) == ["a/ops.py"]


def test_files_outside_a_project_are_named_apart(tmp_path):
    files = [write(tmp_path / folder / "ops.py", "") for folder in "ab"]
    write(tmp_path / ".hidden" / "ops.py", "")
    write(tmp_path / "a" / "conftest.py", "")
    assert labels(tmp_path) == labels(*files) == ["a/ops.py", "b/ops.py"]
    assert labels(f"{files[0]}::name") == ["ops.py"]


def test_a_loose_file_never_takes_the_label_of_a_different_one(tmp_path):
    first, copy, other = (write(tmp_path / name / "ops.py", text) for name, text in zip("abc", "112", strict=True))
    known = {first: "ops.py"}
    assert [told_apart(TargetFile(path, "ops.py"), known).label for path in (copy, other)] == ["ops.py", "c/ops.py"]
    assert told_apart(TargetFile(first, "a/ops.py"), known).label == "ops.py"


def test_a_project_copied_with_its_corpus_replays_its_own_file(tmp_path):
    original, copy = (write(tmp_path / name / "src" / "ops.py", "") for name in ("original", "copy"))
    for name in ("original", "copy"):
        (tmp_path / name / "pyproject.toml").touch()
    stored = TargetFile(original, "src/ops.py")
    assert find_again(stored, tmp_path / "copy" / "corpus" / "corpus.db").path == copy
    assert find_again(stored, tmp_path / "elsewhere.db").path == original


def test_the_bundled_kernels_are_labelled_from_the_project():
    assert "kernels/argmax.py" in labels(bundled.KERNELS)
