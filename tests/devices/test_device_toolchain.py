"""Installing the toolchain, with the real pip and tiny wheels that bear the pinned names."""

import os
import platform
import subprocess
import sys
import zipfile
from pathlib import Path

import filelock
import ml_dtypes
import numpy
import packaging
import platformdirs
import pytest

import fuzzer
from fuzzer.backends import releases, socs, toolchain
from fuzzer.errors import BackendUnavailable
from fuzzer.portable import python_command

pytestmark = pytest.mark.skipif(toolchain.front_end_problem() is not None, reason="the toolchain cannot run here")

FILES = {
    "triton-ascend": {
        "triton/__init__.py": "MAKER = 'ascend'",
        "triton/_C/libtriton.so": "a",
        "triton/backends/ascend/compiler.py": "#",
    },
    "ascendnpu-ir": {"ascendnpuir/__init__.py": "#"},
    "pybind11": {"pybind11/__init__.py": "#"},
}
UPSTREAM = {
    "triton/__init__.py": "MAKER = 'upstream'",
    "triton/_C/libtriton.so": "bb",
    "triton/backends/nvidia/compiler.py": "#",
}
PINS = toolchain.PINNED | toolchain.pins_of("9.1")
ACTIVATE = "toolchain.activate(); import triton; print(triton.MAKER)"


def make_wheel(folder, name, version, files):
    stem = f"{name.replace('-', '_')}-{version}"
    files = files | {
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,{len(text)}\n" for path, text in files.items())
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return Path(wheel.filename)


class Machine:
    """An environment with npufuzz's few needs and no pip, as uv leaves it."""

    def __init__(self, folder):
        self.site, self.wheels, self.cache = folder / "site", folder / "my wheels", folder / "cache"
        self.site.mkdir()
        self.wheels.mkdir()
        for package in (fuzzer, filelock, ml_dtypes, numpy, packaging, platformdirs):
            (self.site / package.__name__).symlink_to(Path(package.__file__).parent)
        self.pinned = [make_wheel(self.wheels, name, PINS[name], FILES[name]) for name in FILES]
        self.upstream = make_wheel(folder, "triton", "3.6.0", UPSTREAM)

    def unpack(self, *wheels):
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(self.site)

    def start(self, code):
        variables = {"PYTHONPATH": self.site, "XDG_CACHE_HOME": self.cache, "NPUFUZZ_WHEELS": self.wheels, "PATH": ""}
        command = python_command(f"from fuzzer.backends import toolchain; {code}", "-S")
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def run(self, code):
        return self.start(code).communicate()[0]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_it_installs_once_beside_upstream_triton_and_notices_a_damaged_folder(machine):
    machine.unpack(machine.upstream)
    outputs = [process.communicate()[0] for process in [machine.start(ACTIVATE) for _ in range(2)]]
    assert sorted(len(output.splitlines()) for output in outputs) == [1, 2]  # One announcement, and no word from pip.
    assert all(output.endswith("ascend\n") for output in outputs)
    assert machine.run("import triton; print(triton.MAKER)") == "upstream\n"

    [library] = machine.cache.glob("npufuzz/toolchains/*/site-packages/triton/_C/libtriton.so")
    library.unlink()
    assert machine.run("print(toolchain.is_installed())") == "False\n"


def test_a_failed_install_leaves_nothing_and_says_how_to_install_offline(machine):
    machine.pinned[1].unlink()
    (machine.site / "pip").symlink_to(toolchain.package_folder("pip"))  # Quicker than the wheel that Python carries.
    output = machine.run("toolchain.ensure_later_passes('9.1', print)")
    assert "BackendUnavailable" in output and "ascendnpu-ir==1.2.0" in output and "pip download" in output
    assert not list(machine.cache.rglob("ascendnpuir"))


def test_a_sound_environment_is_used_as_it_is(machine):
    machine.unpack(*machine.pinned)
    output = machine.run("print(toolchain.ensure(print), toolchain.ensure_later_passes('9.1', print))")
    assert output == f"None {machine.site / 'ascendnpuir' / 'bin'}\n"
    assert not machine.cache.exists()


@pytest.mark.parametrize(("upstream_first", "complaint"), [(True, "share"), (False, "overwritten")])
def test_sharing_a_folder_with_upstream_is_seen_in_either_order(machine, upstream_first, complaint):
    wheels = [machine.upstream, *machine.pinned]
    machine.unpack(*(wheels if upstream_first else reversed(wheels)))
    output = machine.run("print(toolchain.environment_suffices(), toolchain.triton_ascend_problem())")
    assert output.startswith("False") and complaint in output


@pytest.mark.parametrize(
    ("owner", "name", "value", "complaint"),
    [
        (platform, "system", lambda: "Darwin", "Linux only, and this is Darwin"),
        (sys, "version_info", (3, 12, 1), "no build for Python 3.12"),
        (platform, "libc_ver", lambda: ("glibc", "2.17"), "glibc 2.28 or later, and this system has glibc 2.17"),
        (platform, "libc_ver", lambda: ("", ""), "another C library"),
    ],
)
def test_a_wrong_platform_is_named(monkeypatch, owner, name, value, complaint):
    monkeypatch.setattr(owner, name, value)
    monkeypatch.setattr(toolchain, "environment_suffices", lambda: False)
    assert complaint in toolchain.front_end_problem()


def test_each_back_end_and_setting_has_its_own_cache_and_the_toolchain_stays_put(monkeypatch, tmp_path):
    home = toolchain.private_folder()
    monkeypatch.setenv("NPUFUZZ_CACHE", os.fspath(tmp_path))
    folders = [
        toolchain.compile_cache(*key) for key in (("npu", "8.5"), ("npu", "8.5"), ("npu", "9.0"), ("cuda", "8.5"))
    ]
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    folders.append(toolchain.compile_cache("npu", "8.5"))
    assert len(set(folders)) == 4 and set(folders) == set(tmp_path.iterdir())
    assert toolchain.private_folder() == home and home.name == "site-packages"


@pytest.mark.parametrize(
    ("installed", "release"),
    [(None, "9.1"), ("8.5.0", "8.5"), ("8.3.RC1", "8.5"), ("9.0.0-beta.2", "9.0"), ("10.0", "9.1")],
)
def test_the_default_release_is_that_of_the_installed_cann(monkeypatch, tmp_path, installed, release):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    if installed:
        (tmp_path / "x86_64-linux").mkdir()
        (tmp_path / "x86_64-linux" / "ascend_toolkit_install.info").write_text(
            f"arch=x86_64\r\nversion={installed}\r\n"
        )
    assert releases.find(None) == release


def test_a_release_is_found_by_its_usual_spellings():
    assert {releases.find(name) for name in ("8.5", "8.5.0", "CANN 8.5", "v8.5")} == {"8.5"}
    with pytest.raises(BackendUnavailable, match=r"unknown CANN release '9'.*8\.5, 9\.0, 9\.1"):
        releases.find("9")


def test_a_chip_is_found_by_its_usual_spellings():
    assert socs.find("910b3") == socs.find(socs.DEFAULT)
    assert (socs.find("Ascend910B1").vector_cores, socs.find("910_9589").ub_bytes) == (48, 248 * 1024)
    with pytest.raises(BackendUnavailable, match=r"unknown SoC 'H100'.*Ascend910B3"):
        socs.find("H100")
