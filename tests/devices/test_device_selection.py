"""Choosing a back end, and what `doctor` says of the same machines."""

import subprocess
import sys

import pytest
from device_harness import FAKE_CANN, FAKE_CARD

from fuzzer.backends import selection, toolchain
from fuzzer.backends.device import presence
from fuzzer.backends.health import Status, diagnose_installation
from fuzzer.errors import BackendUnavailable

pytestmark = pytest.mark.skipif(toolchain.front_end_problem() is not None, reason="the toolchain cannot run here")


@pytest.fixture(autouse=True)
def no_cards(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "")
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    presence.cards.cache_clear()
    yield
    presence.cards.cache_clear()


@pytest.fixture
def install(monkeypatch):
    """Puts a folder on the path, here and for the process that counts cards, and sets CANN up."""

    def put(folder):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder))
        for name, value in {**FAKE_CANN, "ASCEND_RT_VISIBLE_DEVICES": "0,1"}.items():
            monkeypatch.setenv(name, value)

    return put


def checks():
    return {check.name: check for check in diagnose_installation()}


def test_with_no_card_auto_takes_the_emulator_without_importing_torch():
    code = "import sys, fuzzer.backends.selection as s; print(s.choose('auto', print), 'torch' in sys.modules)"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.splitlines()
    assert "using the emulator" in said[0] and said[-1] == "emulator False"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("npu", "needs an Ascend card.*--backend emulator"),
        ("cuda", "needs an NVIDIA GPU"),
        ("tpu", "choose from auto, npu"),
    ],
)
def test_a_back_end_that_is_not_there_is_refused_with_the_remedy(name, message):
    with pytest.raises(BackendUnavailable, match=message):
        selection.choose(name, print)


def test_with_a_card_auto_takes_it_unless_a_setting_would_void_the_run(install, monkeypatch):
    install(FAKE_CARD)
    said = []
    assert selection.choose("auto", said.append) == "npu"
    assert said[0] == "Found 2 x Ascend910B3: using the npu back end"
    assert checks()["Ascend cards"].detail == "2 x Ascend910B3"

    for name, value in (("TRITON_COMPILE_ONLY", "True"), ("TRITON_ENABLE_TASKQUEUE", "0"), ("TRITON_INTERPRET", "1")):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            with pytest.raises(BackendUnavailable, match=f"unset {name}"):
                selection.choose("auto", said.append)
            assert (checks()["environment"].status, checks()["environment"].remedy) == (Status.PROBLEM, f"unset {name}")

    monkeypatch.delenv("TRITON_NPU_COMPILER_PATH")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BackendUnavailable, match=r"bisheng is not on the PATH.*set_env\.sh"):
        selection.choose("npu", said.append)


def test_a_broken_torch_npu_is_explained_and_the_emulator_taken(install, tmp_path, monkeypatch):
    for path, text in {
        "torch.py": "",  # Spares the probe the real one's import.
        "torch_npu.py": "raise ImportError('libhccl.so: cannot open shared object file')",
        "torch_npu-2.1.0.post3.dist-info/METADATA": "Name: torch_npu\nVersion: 2.1.0.post3\n",
        "x86_64-linux/ascend_toolkit_install.info": "package_name=toolkit\nversion=8.0.RC1\n",
    }.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    install(tmp_path)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    said = []
    assert selection.choose("auto", said.append) == "emulator" and "libhccl.so" in said[0]
    found = checks()
    assert found["torch_npu"].remedy == "install the CPU build of torch 2.1.0"
    assert found["CANN"].detail == "8.0.RC1, but triton-ascend 3.2.0 is for 8.5"
    assert "libhccl.so" in found["Ascend cards"].detail
    assert Status.PROBLEM not in {check.status for check in found.values()}


def test_a_machine_with_no_card_is_healthy():
    toolchain.ensure(print)
    assert {check.status for check in checks().values()} == {Status.OK}


def test_a_cache_that_cannot_be_made_is_a_problem(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NPUFUZZ_CACHE", str(tmp_path / "file" / "cache"))
    assert checks()["compile cache"].status is Status.PROBLEM
    with pytest.raises(BackendUnavailable, match="NPUFUZZ_CACHE"):
        toolchain.compile_cache("emulator")
