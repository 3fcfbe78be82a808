"""What differs between the stacks that people run: front ends, CANN, chips, and what else their hosts have."""

import ast
import re
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
import tomli
from commands import ROOT
from packaging.requirements import Requirement

from fuzzer.backends import front_ends, health, selection, socs, toolchain
from fuzzer.backends.diagnosis import diagnose
from fuzzer.backends.error_texts import is_out_of_memory
from fuzzer.backends.front_ends import ASCEND, LargeGrid
from fuzzer.backends.interface import Settings
from fuzzer.corpus import triaged
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import WorkerGroup, local_group
from fuzzer.errors import BackendUnavailable
from fuzzer.limits import Limits

VLLM_ASCEND = {"torch": "2.10.0", "numpy": "1.26.4", "psutil": "6.0.0"}


@pytest.mark.parametrize(
    ("version", "large_grid", "takes_empty_grid", "newest_cann"),
    [
        ("3.2.0rc4", LargeGrid.IF_ASKED, False, "8.5"),
        ("3.2.1", LargeGrid.IF_ASKED, False, "9.0"),
        ("3.2.2.dev1+git", LargeGrid.IF_PLAIN, False, "9.1"),
        ("3.2.2.post1", LargeGrid.IF_PLAIN, False, ""),
        ("3.6.0.post2", LargeGrid.IF_PLAIN, True, ""),
    ],
)
def test_a_version_finds_its_row(version, large_grid, takes_empty_grid, newest_cann):
    row = front_ends.find(ASCEND, version)
    assert (row.large_grid, row.takes_empty_grid, row.newest_cann) == (large_grid, takes_empty_grid, newest_cann)


def test_no_bundled_kernel_keeps_a_name_that_a_later_release_lacks():
    gone = re.compile(r"tl\.(extract_slice|insert_slice|get_element|multibuffer|parallel|extra\.ascend)|care_padding")
    old = [stored.source for _, stored in triaged.bundled_findings().values() if gone.search(stored.source)]
    assert len(old) > 10
    for source in old:
        assert front_ends.in_its_names(source, front_ends.find(ASCEND, "3.2.0")) == source
        assert not gone.search(ast.unparse(ast.parse(front_ends.in_its_names(source, front_ends.find(ASCEND, "3.6")))))


def test_no_requirement_moves_what_an_ascend_environment_pins():
    project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = {each.name: each.specifier for each in map(Requirement, project["dependencies"])}
    assert all(version in wanted[name] for name, version in VLLM_ASCEND.items())
    assert "0.6.0" not in wanted["ml_dtypes"]  # It needs NumPy 2.
    extras = {Requirement(each).name for extra in project["optional-dependencies"].values() for each in extra}
    assert {"triton", "triton-ascend", "torch_npu"}.isdisjoint({*wanted, *extras})


def test_each_upsert_names_its_columns_as_old_sqlite_demands():
    sources = " ".join(file.read_text() for file in (ROOT / "fuzzer" / "corpus").glob("*.py"))
    assert "ON CONFLICT (" in sources and "ON CONFLICT DO" not in sources


def test_an_operator_that_refuses_its_arguments_is_no_fault_of_the_card():
    fault = diagnose(RuntimeError("call aclnnAdd failed, error code is 161002"))
    assert (fault.kind, fault.fatal) == ("exception", False)
    assert is_out_of_memory("error code is 207001. EL0004: Failed to allocate memory.")


@pytest.mark.parametrize(("card", "cores"), [("Ascend910B2C", 24), ("Ascend950PR_9579", 28), ("Ascend950DT_95A1", 36)])
def test_a_cross_check_sees_the_cards_own_chip(card, cores):
    def worker(settings):
        return SimpleNamespace(settings=settings, environment=lambda: {"device": card, ASCEND: "3.2.2"})

    group = WorkerGroup(worker, Settings("npu"))
    workers = (group.worker("emulator"), group.worker("interpreter"), group.on_upstream().main)
    assert {socs.find(each.settings.soc).cube_cores for each in workers} == {cores}


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Makes this process see a triton-ascend, a torch_npu and a CANN of these versions."""

    def install(triton_ascend, cann, torch_npu="2.10.0.post4"):
        files = {
            "triton/__init__.py": "",
            "triton/backends/ascend/bishengir/bin/bishengir-compile": "",
            "triton_ascend-0.dist-info/METADATA": f"Name: triton-ascend\nVersion: {triton_ascend}\n",
            "torch_npu-0.dist-info/METADATA": f"Name: torch_npu\nVersion: {torch_npu}\n",
            "torch-0.dist-info/METADATA": f"Name: torch\nVersion: {torch_npu.partition('.post')[0]}\n",
            "x86_64-linux/ascend_toolkit_install.info": f"version={cann}\n",
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(toolchain, "package_folder", lambda name: tmp_path / name)
        monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
        monkeypatch.setenv("TRITON_NPU_COMPILER_PATH", str(tmp_path))
        return tmp_path

    return install


@pytest.mark.parametrize(
    ("triton_ascend", "cann", "status"),
    [("3.2.1", "8.5.0", "ok"), ("3.2.2", "9.1.0", "ok"), ("3.6.0", "9.2.1", "ok"), ("3.2.1", "9.1.0", "problem")],
)
def test_doctor_knows_the_pairings(host, triton_ascend, cann, status):
    host(triton_ascend, cann)
    assert health._cann(health.Status.PROBLEM).status == status


@pytest.mark.parametrize(("torch_npu", "status"), [("2.9.0", "ok"), ("2.9.0.post6", "warning"), ("2.14.0", "warning")])
def test_doctor_compares_torch_npu_with_cann(host, torch_npu, status):
    host("3.2.1", "8.5.0", torch_npu)
    assert health._torch_npu(health.Status.PROBLEM).status == status


@pytest.mark.parametrize(("cards", "status"), [((), "problem"), (("Ascend910B3",), "warning")])
def test_doctor_says_what_an_old_torch_costs(host, monkeypatch, cards, status):
    host("3.2.2", "9.1.0", "2.9.0.post6")
    monkeypatch.setattr(health.presence, "cards", lambda backend: SimpleNamespace(names=cards))
    assert (health._torch().status, "no blame" in health._torch().detail) == (status, bool(cards))


def test_the_supervisor_installs_before_it_starts_a_worker(monkeypatch):
    def refuse(announce):
        raise BackendUnavailable("asked in this process")

    monkeypatch.setattr(toolchain, "ensure_upstream", refuse)
    monkeypatch.setattr(selection, "_preparation_problem", selection._preparation_problem.__wrapped__)
    with closing(ForkServer()) as server, pytest.raises(BackendUnavailable, match="asked in this process"):
        local_group(server, Settings("interpreter", upstream=True), Limits(), threading.Event()).main.environment()


def test_the_environments_own_compiler_is_used_on_any_python(host, monkeypatch):
    folder = host("3.2.2", "9.1.0")
    monkeypatch.setattr(toolchain, "NEWEST_PYTHON", (3, 9))
    assert (selection.without_a_card(), toolchain.ensure(pytest.fail)) == ("emulator", None)
    assert toolchain.ensure_later_passes("9.1", pytest.fail) == folder / "triton/backends/ascend/bishengir/bin"
    assert health._toolchain().status == "ok"


def test_with_no_front_end_for_this_python_auto_says_that_the_compiler_is_not_checked(monkeypatch):
    monkeypatch.setattr(toolchain, "environment_suffices", lambda: False)
    monkeypatch.setattr(toolchain, "NEWEST_PYTHON", (3, 9))
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "")
    said = []
    assert selection.choose("auto", said.append) == "interpreter"
    assert len(said) == 1 and "The compiler is not checked" in said[0] and "Install a newer triton-ascend" in said[0]
    assert health._toolchain().status == "warning"
