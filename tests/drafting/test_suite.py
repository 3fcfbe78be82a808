"""`run --tests` on one small suite: its bugs are found, its correct launchers stay clean, and findings can be used."""

import shutil
from pathlib import Path

import pytest
from commands import npufuzz


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    root = shutil.copytree(Path(__file__).with_name("suite"), tmp_path_factory.mktemp("suite") / "tests here")
    (root / "checks.py").rename(root / "test_checks.py")
    (root / "test_broken.py").write_text("import no_such_library")
    corpus = root.parent / "corpus.db"
    options = ("--cases", 40, "--seed", 1, "--jobs", 1, "--shrink-time", 1, "--corpus", corpus, "--json")
    return root, corpus, npufuzz("run", "--tests", root, *options, cwd=root.parent)


def draft_of(ran, name):
    (path,) = ran[1].parent.glob(f".*/kernels.{name}.py")
    return path.read_text()


def test_only_the_launchers_with_bugs_have_findings(ran):
    done = ran[2]
    names = {"drops_tail", "huge_add", "add_in_place", "pads_with_zeros", "grouped", "move_rows", "Scale", "saturates"}
    assert {each["name"] for each in done.json["targets"]} == names
    assert all(done.target(name)["cases"] for name in names)
    found = {(each["target"], each["kind"]) for each in done.json["findings"]}
    assert found == {("drops_tail", "mismatch"), ("pads_with_zeros", "mismatch"), ("saturates", "mismatch")}


def test_what_is_not_covered_has_its_reason(ran):
    said = ran[2].out
    assert "a test launches this kernel itself" in said and "No module named 'no_such_library'" in said
    assert "Going on without test_checks.py::test_crash" in ran[2].err.replace("tests here/", "")


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("huge_add", ["return x + y", "low=-10, high=10", "N=32768"]),
        ("add_in_place", ["init_cores()", "expected += y", "4 * N_by_4"]),
        ("grouped", ["[:, 1:]", "is a multiple of"]),
        ("move_rows", ["torch.tensor([7, 2], dtype=torch.int64)", "No reference was found"]),
        ("saturates", ["N=Int(1, ", "low=-1, high=1)"]),
        ("Scale", ["plain.weight = plain_weight", 'gradients=("x", "weight")']),
    ],
)
def test_a_draft_keeps_what_the_tests_showed(ran, name, parts):
    text = draft_of(ran, name)
    assert [part for part in parts if part not in text] == [], text


def test_a_finding_replays_from_another_folder_until_it_is_fixed(ran, tmp_path):
    root, corpus, done = ran
    replay = ("replay", done.findings("pads_with_zeros")[0]["id"], "--corpus", corpus)
    assert npufuzz(*replay, cwd=tmp_path).code == 1
    (root / "kernels.py").write_text((root / "kernels.py").read_text().replace("other=0", "other=float('-inf')"))
    assert npufuzz(*replay, cwd=tmp_path).code == 0


def test_a_missing_path_is_refused(tmp_path):
    done = npufuzz("run", "--tests", "gone.py", cwd=tmp_path)
    assert done.code == 2 and "gone.py: no such file" in done.err


@pytest.mark.parametrize(("device", "advice"), [("cpu", 'device="npu"'), ("cuda", "transfer_to_npu")])
def test_tests_for_another_device_accuse_no_kernel_and_say_what_to_do(tmp_path, device, advice):
    shutil.copy(Path(__file__).with_name("suite") / "kernels.py", tmp_path)
    call = f"kernels.pads_with_zeros(torch.ones(2, 8, device={device!r}))"
    (tmp_path / "test_it.py").write_text(f"import torch, kernels\ndef test_it(): {call}\n")
    done = npufuzz("run", "--tests", "test_it.py", "--cases", 5, "--jobs", 1, cwd=tmp_path)
    assert done.code == 2 and advice in done.out + done.err
