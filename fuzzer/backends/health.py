"""Checks the installation for `npufuzz doctor`. It installs nothing, and imports torch only in a child process."""

import os
import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from fuzzer.backends import front_ends, releases, toolchain
from fuzzer.backends.device import presence
from fuzzer.portable import StrEnum

# The wheels, and the unpacked toolchain beside them.
_INSTALL_BYTES = 1 << 30
# From which post-release on each torch_npu is built for a CANN, by its COMPATIBILITY.md. Later ones need 9.1 or more.
_CANN_FOR_TORCH_NPU = {
    "2.7.1": {2: "8.5", 4: "9.0", 8: "9.1"},
    "2.8.0": {2: "8.5", 4: "9.0"},
    "2.9.0": {0: "8.5", 2: "9.0", 6: "9.1"},
    "2.10.0": {0: "9.0", 4: "9.1"},
}
_KEEP_ONE_TRITON = (
    "run `pip uninstall triton triton-ascend`, then install only one: triton for `cuda`, triton-ascend for `npu`. "
    "The emulator needs neither."
)


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"  # Something optional is wrong; the default back end runs.
    PROBLEM = "problem"  # The default back end cannot run.


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str
    remedy: str = ""


def diagnose_installation() -> list[Check]:
    checks = [_platform(), _torch(), _package("llvmlite"), _triton(), _toolchain(), _caches()]
    return [*checks, *_ascend(), *_gpu()]


def _platform() -> Check:
    if problem := toolchain.platform_problem():
        detail, _, remedy = problem.partition(". ")
        return Check("platform", Status.PROBLEM, detail, remedy)
    libc = " ".join(platform.libc_ver())
    return Check("platform", Status.OK, f"Python {platform.python_version()}, {libc}, {platform.machine()}")


def _package(name: str) -> Check:
    if found := toolchain.version(name):
        return Check(name, Status.OK, found)
    return Check(name, Status.PROBLEM, "not installed", f"run `{sys.executable} -m pip install {name}`")


def _torch() -> Check:
    found = _package("torch")
    if found.status is not Status.OK or Version(found.detail).release >= (2, 10):
        return found
    detail = f"{found.detail}, but the emulator and the interpreter need 2.10 or later"
    if presence.cards("npu").names:
        remedy = "for a blame, fuzz the same targets with `--backend emulator` in an environment with a newer torch"
        return Check("torch", Status.WARNING, f"{detail}, so a finding on the card gets no blame", remedy)
    return Check("torch", Status.PROBLEM, detail, f"run `{sys.executable} -m pip install 'torch>=2.10'`")


def _triton() -> Check:
    upstream, ascend = toolchain.version("triton"), toolchain.version("triton-ascend")
    if ascend and (problem := toolchain.triton_ascend_problem()):
        return Check("triton", Status.WARNING, problem, _KEEP_ONE_TRITON)
    if ascend:
        return Check("triton", Status.OK, f"triton-ascend {ascend} in {toolchain.package_folder('triton')}")
    if upstream and toolchain.package_folder("triton") is None:
        return Check("triton", Status.WARNING, f"upstream Triton {upstream} has lost its files", _KEEP_ONE_TRITON)
    return Check("triton", Status.OK, f"upstream Triton {upstream}" if upstream else "none in this environment")


def _toolchain() -> Check:
    if toolchain.platform_problem():
        return Check("toolchain", Status.WARNING, "cannot be installed on this platform; `cuda` does not need it")
    if problem := toolchain.front_end_problem():
        detail, _, remedy = problem.partition(". ")
        return Check("toolchain", Status.WARNING, f"the compiler is not checked: {detail}", remedy)
    cann, has_own = releases.default(), toolchain.environment_suffices()
    parts = [{front_ends.ASCEND: toolchain.ascend_version()} if has_own else toolchain.PINNED, toolchain.pins_of(cann)]
    listed = parts[:1] if toolchain.bundled_later_passes(cann) else parts
    pinned = ", ".join(f"{name} {version}" for pins in listed for name, version in pins.items())
    folders = [toolchain.private_folder(pins) for pins in parts]
    is_there = [has_own or toolchain.is_installed(), toolchain.has_later_passes(cann)]
    if all(is_there):
        place = "from this environment" if has_own else f"in {folders[0].parents[1]}"
        return Check("toolchain", Status.OK, f"{pinned}, {place}")
    folder, wheels = folders[is_there.index(False)], os.environ.get(toolchain.WHEELS_VARIABLE)
    if wheels and not Path(wheels).is_dir():
        return Check("toolchain", Status.PROBLEM, f"{wheels} is not a folder", f"correct {toolchain.WHEELS_VARIABLE}")
    if problem := _why_unwritable(folder, _INSTALL_BYTES):
        return Check("toolchain", Status.PROBLEM, f"not installed, and {problem}", "set XDG_CACHE_HOME elsewhere")
    state = "damaged" if folder.exists() else "not installed yet"
    offline = f"with no network, set {toolchain.WHEELS_VARIABLE} to a folder of wheels"
    return Check("toolchain", Status.WARNING, f"{pinned}: {state}", f"the next `npufuzz run` installs them; {offline}")


def _caches() -> Check:
    root = toolchain.cache_root()
    if problem := _why_unwritable(root, 0):
        return Check("compile cache", Status.PROBLEM, problem, f"set {toolchain.CACHE_VARIABLE} elsewhere")
    return Check("compile cache", Status.OK, str(root))


def _why_unwritable(folder: Path, needed: int) -> str | None:
    """Why this many bytes cannot be written into a folder, which need not exist yet."""
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return f"{nearest} is not a folder that can be written"
    free = shutil.disk_usage(nearest).free
    return f"{nearest} has only {free >> 20} MiB free" if free <= needed else None


def _ascend() -> list[Check]:
    cards = presence.cards("npu")
    has_driver = any(Path("/dev").glob("davinci[0-9]*"))
    if not (has_driver or toolchain.version("torch_npu") or os.environ.get("ASCEND_HOME_PATH")):
        return [Check("Ascend cards", Status.OK, "none, nor CANN or torch_npu: the emulator needs none of them")]
    # With a card, `auto` takes it, so what would stop `npu` stops the default.
    severity = Status.PROBLEM if cards.names else Status.WARNING
    checks = [_cann(severity), _torch_npu(severity)]
    checks += [Check("environment", severity, lack.what, lack.remedy) for lack in presence.refused_settings("npu")]
    if cards.names:
        return [*checks, Check("Ascend cards", Status.OK, str(cards))]
    remedy = "fix what is named above, then see whether `npu-smi info` lists the cards; until then the emulator is used"
    return [*checks, Check("Ascend cards", Status.WARNING, f"none usable: {cards.why_none}", remedy)]


def _cann(severity: Status) -> Check:
    if lacks := presence.missing_from_cann():
        return Check("CANN", severity, "; ".join(lack.what for lack in lacks), lacks[0].remedy)
    home = Path(os.environ["ASCEND_HOME_PATH"])
    found = releases.installed_version()
    front_end = front_ends.find(front_ends.ASCEND, ascend := toolchain.ascend_version())
    oldest, newest = front_end.oldest_cann, front_end.newest_cann
    if found and not releases.is_between(found, oldest, newest):
        wanted = oldest if oldest == newest else f"{oldest} to {newest}" if newest else f"{oldest} or later"
        detail, remedy = (
            f"{found}, but triton-ascend {ascend} is for {wanted}",
            "install a triton-ascend that goes with it",
        )
        # With a later CANN, the front end may be unable to build its launchers.
        return Check("CANN", Status.WARNING if releases.is_between(found, "0", newest) else severity, detail, remedy)
    return Check("CANN", Status.OK, f"{found or 'of unknown version'}, in {home}")


def _torch_npu(severity: Status) -> Check:
    found, torch = toolchain.version("torch_npu"), toolchain.version("torch") or "none"
    if found is None:
        return Check("torch_npu", severity, "not installed", presence.TORCH_NPU_REMEDY)
    release = ".".join(found.partition("+")[0].split(".")[:3])
    remedy = f"install the CPU build of torch {release}"
    if torch.partition("+")[0] != release:
        return Check("torch_npu", severity, f"{found} needs torch {release}, and this is {torch}", remedy)
    needed, cann = _oldest_cann_for(found), releases.installed_version()
    if cann and not releases.is_between(cann, needed, ""):
        detail = f"{found} is built for CANN {needed}, and this is {cann}"
        return Check("torch_npu", Status.WARNING, detail, "install the torch_npu that its README lists for your CANN")
    if presence.torch_has_cuda():
        return Check("torch_npu", Status.WARNING, "torch is a CUDA build, which clashes if there is a GPU too", remedy)
    return Check("torch_npu", Status.OK, f"{found}, with torch {torch}")


def _oldest_cann_for(torch_npu: str) -> str:
    version = Version(torch_npu)
    posts = _CANN_FOR_TORCH_NPU.get(version.base_version, {0: "9.1"} if version.release >= (2, 11) else {})
    return max((cann for post, cann in posts.items() if post <= (version.post or 0)), default="0")


def _gpu() -> list[Check]:
    cards = presence.cards("cuda")
    if not cards.names:
        return [Check("NVIDIA GPUs", Status.OK, f"none ({cards.why_none}): only `--backend cuda` needs one")]
    lacks = [*presence.refused_settings("cuda"), *presence.missing_software("cuda")]
    checks = [Check("cuda back end", Status.WARNING, lack.what, lack.remedy) for lack in lacks]
    return [Check("NVIDIA GPUs", Status.OK, str(cards)), *checks]
