"""Whether there is a card, and the software to launch kernels on it. Only a child process imports torch for this."""

import json
import os
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fuzzer.backends import registry, releases, toolchain
from fuzzer.errors import BackendUnavailable
from fuzzer.portable import python_command

# Importing torch and starting a driver takes seconds; a wedged card never answers.
PROBE_SECONDS = 120

_PROBE = """\
import json, torch
if not hasattr(torch, sys.argv[1]):
    __import__(f"torch_{sys.argv[1]}")
module = getattr(torch, sys.argv[1])
print("cards", json.dumps([module.get_device_name(index) for index in range(module.device_count())]))
"""
_CANN_REMEDY = "install CANN and run `source /usr/local/Ascend/ascend-toolkit/set_env.sh`"
TORCH_NPU_REMEDY = "install npufuzz into the environment in which your kernels already run on the card"

_ON, _OFF = ("1", "true", "on", "yes", "y"), ("0", "false", "off", "no", "n")
# Under these a run would pass, or fail, without having tested the kernel: (variable, values, effect).
_REFUSED = (
    ("TRITON_INTERPRET", _ON, "runs kernels in the interpreter instead of on the card"),
    ("TRITON_KERNEL_OVERRIDE", _ON, "runs stored code instead of the kernel"),
)
_REFUSED_ON_ASCEND = (
    ("TRITON_COMPILE_ONLY", _ON, "skips every launch"),
    ("TRITON_REGISTER_TENSOR_MSPROF", _ON, "skips every launch"),
    ("TRITON_ENABLE_TASKQUEUE", ("", *_OFF), "makes the launcher discard the card's errors"),
    ("TRITON_ASCEND_COMPILE_SPEED_OPT", _ON, "hides why a compile failed"),
    ("INF_NAN_MODE_FORCE_DISABLE", _ON, "turns infinities and NaN into finite values, unlike the reference"),
)


@dataclass(frozen=True)
class Cards:
    names: tuple[str, ...] = ()
    why_none: str = ""

    def __str__(self) -> str:
        return ", ".join(f"{count} x {name}" for name, count in Counter(self.names).items())


@dataclass(frozen=True)
class Lack:
    """Something that keeps a back end from running."""

    what: str
    remedy: str


@cache
def cards(backend: str) -> Cards:
    """The cards that "npu" or "cuda" can see. Answers at once when there plainly are none."""
    if reason := _plainly_absent(backend):
        return Cards(why_none=reason)
    try:
        done = subprocess.run(
            [*python_command(_PROBE), backend],
            env={**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Cards(why_none=f"the driver did not answer within {PROBE_SECONDS} s")
    for line in done.stdout.splitlines():
        if line.startswith("cards ["):
            names = tuple(json.loads(line.removeprefix("cards ")))
            return Cards(names, "" if names else "the driver reports none")
    last_words = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    return Cards(why_none=f"asking torch failed with {last_words}")


def _plainly_absent(backend: str) -> str | None:
    spec = registry.find(backend)
    if os.environ.get(spec.visible_cards) == "":
        return f"{spec.visible_cards} is empty"
    if not spec.is_ascend:
        return None if torch_has_cuda() else "torch is a CPU build"
    if toolchain.version("torch_npu") is None:
        return "torch_npu is not installed"
    return None if os.environ.get("ASCEND_HOME_PATH") else "CANN is not set up: ASCEND_HOME_PATH is unset"


def torch_has_cuda() -> bool:
    """PyPI's wheels say nothing of it in their version."""
    folder = toolchain.package_folder("torch")
    return folder is not None and (folder / "lib" / "libtorch_cuda.so").exists()


def require(backend: str) -> None:
    """Raises, with the remedy, unless there is a card and everything needed to launch on it."""
    found = cards(backend)
    if not found.names:
        lacks = "".join(f" On a machine with one, {lack.remedy}." for lack in missing_software(backend)[:1])
        raise BackendUnavailable(
            f"the {backend} back end needs {registry.find(backend).card} and found none: {found.why_none}.{lacks} "
            "`--backend emulator` needs no card."
        )
    require_software(backend)


def require_software(backend: str) -> None:
    for lack in [*refused_settings(backend), *missing_software(backend)]:
        raise BackendUnavailable(f"the {backend} back end cannot run: {lack.what}. To fix it, {lack.remedy}.")


def refused_settings(backend: str) -> list[Lack]:
    return [
        Lack(f"{name}={os.environ[name]} {effect}", f"unset {name}")
        for name, values, effect in (*_REFUSED, *_REFUSED_ON_ASCEND * registry.find(backend).is_ascend)
        if name in os.environ and os.environ[name].lower() in values
    ]


def missing_software(backend: str) -> list[Lack]:
    return _missing_for_npu() if registry.find(backend).is_ascend else _missing_for_cuda()


def _missing_for_npu() -> list[Lack]:
    lacks = []
    if toolchain.version("torch_npu") is None:
        lacks.append(Lack("torch_npu is not installed", TORCH_NPU_REMEDY))
    return lacks + missing_from_cann()


def missing_from_cann() -> list[Lack]:
    """What triton-ascend lacks to compile and launch. Left unchecked, each would look like a kernel's compile error."""
    if not os.environ.get("ASCEND_HOME_PATH"):
        return [Lack("ASCEND_HOME_PATH is unset", _CANN_REMEDY)]
    lacks = [
        Lack(f"{tool} is not on the PATH", _CANN_REMEDY)
        for tool in ("bisheng", "bishengir-compile")
        if not (shutil.which(tool) or os.environ.get("TRITON_NPU_COMPILER_PATH"))
    ]
    if toolchain.bundled_later_passes(releases.default()):
        lacks = [each for each in lacks if "bishengir-compile" not in each.what]
    return lacks + _missing_compiler("C++", "clang++", "g++")


def _missing_for_cuda() -> list[Lack]:
    lacks = []
    if not torch_has_cuda():
        lacks.append(Lack("torch is a CPU build", "install a CUDA build of torch"))
    folder = toolchain.package_folder("triton")
    if folder is None:
        lacks.append(Lack("upstream Triton is not installed", "run `pip install triton`"))
    elif Path(folder, "backends", "ascend", "compiler.py").exists():
        remedy = "run `pip uninstall triton triton-ascend`, then `pip install triton`"
        lacks.append(Lack(f"triton-ascend has written into {folder}", remedy))
    return lacks + _missing_compiler("C", "gcc", "clang")


def _missing_compiler(language: str, *commands: str) -> list[Lack]:
    if os.environ.get("CC") or any(map(shutil.which, commands)):
        return []
    return [Lack(f"Triton needs a {language} compiler to build its launchers", f"install {' or '.join(commands)}")]
