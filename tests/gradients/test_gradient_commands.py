"""Gradients, `compare`, `optional`, `*batch` and a nested result in one target, from a run to its exports."""

import pytest
from commands import fuzz, npufuzz
from export_support import export, fixed, run_tests
from gradient_support import SUBJECTS

from fuzzer.backends.device import presence

SOURCE = (SUBJECTS / "trained.py").read_text()


@pytest.fixture(scope="module", params=["emulator", "cuda"])
def backend(request):
    if request.param == "cuda" and not presence.cards("cuda").names:
        pytest.skip("needs an NVIDIA GPU")
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory, backend):
    folder = tmp_path_factory.mktemp("gradients")
    (folder / "trained.py").write_text(SOURCE)
    return folder


@pytest.fixture(scope="module")
def done(folder, backend):
    path = folder / "trained.py"
    return fuzz(f"{path}::right", folder / "corpus.db", f"{path}::wrong_twice", "--backend", backend, cases=30)


@pytest.fixture(scope="module")
def found(done):
    findings = done.findings("wrong_twice")
    assert len(findings) == 2
    return {"backward" if ".grad" in each["summary"] else "forward": each for each in findings}


def test_the_right_kernels_are_clean_and_judged(done):
    assert not done.findings("right") and done.target("right")["judged"] > 0.99


def test_each_pass_has_a_finding_of_its_own_shrunk_and_blamed(found):
    assert {name: (each["kind"], each["blame"]) for name, each in found.items()} == {
        "forward": ("mismatch", "kernel"),
        "backward": ("mismatch", "kernel"),
    }
    assert found["forward"]["summary"].startswith("result['y']") and found["forward"]["elements"] <= 24
    assert found["backward"]["summary"].startswith("x.grad[0] is 0.5, expected 0.25")
    assert found["backward"]["elements"] == 2


def test_an_export_fails_until_its_own_pass_is_fixed(found, folder, tmp_path, backend):
    for name, other in (("forward", "backward"), ("backward", "forward")):
        text = export(found[name]["id"], folder / "corpus.db", tmp_path / f"test_{name}.py")
        (tmp_path / f"test_{name}_fixed.py").write_text(fix(text, name))
        (tmp_path / f"test_{name}_other.py").write_text(fix(text, other))
    said = run_tests(tmp_path, *["--npu-emulator"] * (backend == "emulator"))
    assert said["test_forward_fixed"] == said["test_backward_fixed"] == ""
    assert all("result['y']" in said[name] for name in ("test_forward", "test_forward_other"))
    assert all("x.grad[0] is 0.5" in said[name] for name in ("test_backward", "test_backward_other"))


def test_replay_tells_which_pass_is_fixed(found, folder):
    (folder / "trained.py").write_text(fix(SOURCE, "forward"))
    replayed = npufuzz("replay", "--corpus", folder / "corpus.db", "--json").json["findings"]
    assert {each["id"]: (each["reproduced"], each["status"]) for each in replayed} == {
        found["forward"]["id"]: (False, "fixed"),
        found["backward"]["id"]: (True, "new"),
    }


def fix(text, name):
    return "\n".join(fixed(line) if f"{name} fixed" in line else line for line in text.split("\n"))
