"""`run --aten`, on a small library with planted bugs."""

import shutil
from pathlib import Path

import pytest
from commands import npufuzz, write
from export_support import export, fixed, run_tests

from fuzzer.errors import TargetError
from fuzzer.libraries.forms import Form

LIBRARY = Path(__file__).with_name("subjects") / "small_library.py"


def run(folder, *options, library="small_library:enable"):
    usual = ("--corpus", "corpus.db", "--seed", 1, "--jobs", 1, "--cases", 48)
    return npufuzz("run", "--aten", library, *usual, *options, cwd=folder)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(shutil.copy(LIBRARY, tmp_path_factory.mktemp("library"))).parent


@pytest.fixture(scope="module")
def done(folder):
    return run(folder, "--json")


def test_each_overridden_operator_is_a_target_or_is_listed(done):
    names = {each["name"] for each in done.json["targets"] if each["cases"]}
    assert names == {"neg", "neg_", "abs", "tanh_backward", "floor", "ceil", "trace", "sign"}
    assert list(done.json["not_covered"]) == ["empty_like"]
    assert done.code == 1


def test_a_refused_dtype_is_in_the_map_and_no_correct_operator_is_accused(done):
    assert not done.findings("neg") + done.findings("neg_")
    cells = done.target("neg")["dtypes"]
    assert cells.pop("float32")["passed"] > 24
    assert cells and all(cell["refused"] and not cell["wrong"] for cell in cells.values())


def test_a_valid_call_that_is_refused_for_another_reason_is_a_finding(done):
    assert done.only("sign")["signature"].endswith("assert x.dim() != 2")


def test_sizes_grow_past_those_of_the_samples(done):
    finding = done.only("abs")
    assert (finding["kind"], finding["blame"]) == ("mismatch", "kernel")
    assert 1024 < finding["elements"] < 1100


def test_a_backward_operator_is_reached_through_its_forward_one(done):
    assert done.only("tanh_backward")["signature"] == "self.grad: values"


def test_the_result_must_have_torchs_dtype_and_a_wrong_call_must_be_refused(done):
    assert {each["signature"] for each in done.findings("trace")} == {"result: dtype", "accepts: torch raises"}


def test_a_shared_cause_is_one_finding_that_lists_its_operators(done, folder):
    assert not done.findings("floor")
    finding = done.only("ceil")
    assert (finding["kind"], finding["also"]) == ("out-of-bounds", ["floor"])
    alone = run(folder, "--only", "fl*")
    assert alone.code == 1
    assert finding["id"] in alone.out
    assert "float32" in alone.out.splitlines()[0]
    listed = npufuzz("list", "--target", "floor", "--json", "--corpus", folder / "corpus.db").json
    assert [each["id"] for each in listed["findings"]] == [finding["id"]]


def test_an_export_inside_a_project_tests_the_checkout_that_holds_it(done, folder, tmp_path):
    (folder / "pyproject.toml").touch()
    export(done.only("abs")["id"], folder / "corpus.db", folder / "test_abs.py")
    (folder / "pyproject.toml").unlink()
    shutil.move(folder / "test_abs.py", tmp_path)
    (tmp_path / LIBRARY.name).write_text(fixed(LIBRARY.read_text()))
    assert run_tests(tmp_path, "--npu-emulator") == {"test_abs": ""}


def test_findings_replay_and_export_from_any_folder_until_they_are_fixed(done, folder, tmp_path):
    corpus, names = folder / "corpus.db", ("abs", "ceil", "tanh_backward")
    ids = [done.only(name)["id"] for name in names]
    replayed = npufuzz("replay", *ids, "--corpus", corpus, "--json", cwd=tmp_path).json["findings"]
    assert [each["reproduced"] for each in replayed] == [True] * 3
    for name, identifier in zip(names, ids, strict=True):
        assert "import fuzzer" not in export(identifier, corpus, tmp_path / f"test_{name}.py")
    said = run_tests(tmp_path, "--npu-emulator")
    assert [name for name, failure in said.items() if "expected" in failure or "outside" in failure] == [*said]
    half_fixed = LIBRARY.read_text().replace("x.numel(), up,", "x.numel() - up, up,")
    (folder / LIBRARY.name).write_text(half_fixed.replace("torch.empty(x.shape", "torch.zeros(x.shape"))
    (shared,) = npufuzz("replay", ids[1], "--corpus", corpus, "--json").json["findings"]
    assert shared["reproduced"] and "floor still fails" in shared["remark"]
    (folder / LIBRARY.name).write_text(fixed(LIBRARY.read_text()))
    assert run_tests(tmp_path, "--npu-emulator") == dict.fromkeys(said, "")
    assert npufuzz("replay", *ids, "--corpus", corpus, cwd=tmp_path).code == 0


def test_a_slow_compile_holds_up_no_other_operator(tmp_path):
    slow = "tl.abs(a)\n        for _ in tl.static_range(1 << 20):\n            result += b"
    write(tmp_path / LIBRARY.name, fixed(LIBRARY.read_text()).replace("tl.abs(a) ", slow), header="")
    options = ("--only", "abs,neg", "--time", 1, "--jobs", 1, "--corpus", "corpus.db", "--json")
    done = npufuzz("run", "--aten", "small_library:enable", *options, cwd=tmp_path)
    assert "a compile was slow" in "".join(done.target("abs")["skipped"])
    assert (done.json["findings"], done.target("neg")["cases"] > 8) == ([], True)


@pytest.mark.parametrize(
    ("library", "options", "said"),
    [
        ("small library", (), "is not MODULE or MODULE:FUNCTION"),
        ("absent:enable", (), "No module named 'absent'"),
        ("small_library", (), "overrides no ATen operator"),
        ("small_library:enable", ("--only", "neg,flor"), "did you mean 'floor'"),
        ("small_library:enable", ("--only", "empty_like"), "nothing to fuzz"),
        ("torch_npu", (), "only on a card"),
    ],
)
def test_a_wrong_command_names_its_cause(tmp_path, library, options, said):
    write(tmp_path / LIBRARY.name, LIBRARY.read_text(), header="")
    done = run(tmp_path, *options, library=library)
    assert (done.code, said in done.err) == (2, True), done.err


@pytest.mark.parametrize("argument", [{"input": "print(1)"}, {"torch": "os.system"}, "/a/file", {"other": 1}])
def test_a_stored_form_is_never_taken_for_code(argument):
    with pytest.raises(TargetError, match="damaged"):
        Form.read(Form("neg.default", [argument], {}, {}).text).source("neg")
