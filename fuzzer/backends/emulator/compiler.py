"""The vendor's compiler, with the emulator's lowering as its last stage in place of the card's binary."""

import functools
import os
import signal
import subprocess
from typing import Any

from triton.backends import Backend, backends
from triton.backends.ascend import compiler as vendor
from triton.backends.ascend.utils import _get_triton_adapter_opt_path

from fuzzer.backends import toolchain
from fuzzer.backends.emulator import plugin
from fuzzer.backends.standin.options import WithCurrentOptions
from fuzzer.backends.validity import printed_by
from fuzzer.errors import Unsupported

_GENERIC_FORM = ("--mlir-print-op-generic", "--mlir-print-local-scope", "--mlir-print-debuginfo")
# The front end crashes on some valid kernels, slowly, and Triton caches only success.
_REMEMBERED_FAILURES = 64
_failures: dict[str, subprocess.CalledProcessError] = {}


class _Compiler(WithCurrentOptions, plugin.Compiler, vendor.AscendBackend):  # type: ignore[misc]
    level = 1  # Of `jit.assemble`.

    def add_stages(self, stages: dict[str, Any], *options: Any) -> None:
        super().add_stages(stages, *options)
        if "ttadapter" not in stages:
            raise Unsupported("the emulator cannot run a kernel that is compiled for SIMT only")
        texts: dict[str, str] = {}  # What the last stage needs of the earlier ones.
        stages["ttir"] = functools.partial(_optimize, stages["ttir"])
        stages["ttadapter"] = functools.partial(_adapt, stages["ttadapter"], texts)
        stages["npubin"] = functools.partial(_emit, texts, self.level)


def install(is_for_generated: bool) -> None:
    """A generated kernel runs a few times, and its loops are short. Slower code could make any other seem to hang."""
    _Compiler.level = 0 if is_for_generated else 1
    # The tools have no symbols, and looking for them takes far longer than the crash.
    os.environ["LLVM_DISABLE_SYMBOLIZATION"] = "1"
    backends["ascend"] = Backend(_Compiler, backends["ascend"].driver)


def _optimize(stage: Any, module: object, metadata: dict[str, Any]) -> Any:
    """These passes raise only "run failed" and print the reason, so after a failure they run again, overheard."""
    try:
        return stage(module, metadata)
    except RuntimeError as error:
        raise RuntimeError(f"{printed_by(lambda: stage(module, metadata))}{error}") from None


def _adapt(stage: Any, texts: dict[str, str], module: object, metadata: dict[str, Any]) -> str:
    key = metadata["hash"]
    if toolchain.front_end().has_passes_in_process:
        texts["ttir"] = str(module)
        linalg = str(_optimize(stage, module, metadata))
        texts["generic"] = plugin.generic_form(module)  # The passes have changed it in place.
        return linalg
    if key not in _failures:
        try:
            return str(stage(module, metadata))
        except subprocess.CalledProcessError as error:
            if error.returncode in (-signal.SIGINT, -signal.SIGKILL, -signal.SIGTERM):
                raise  # That says nothing of the kernel.
            if len(_failures) == _REMEMBERED_FAILURES:
                del _failures[next(iter(_failures))]
            _failures[key] = error
    raise _failures[key].with_traceback(None)


def _emit(texts: dict[str, str], level: int, linalg: str, metadata: dict[str, Any]) -> bytes:
    vendor._parse_linalg_metadata(linalg, metadata)

    def generic() -> str:
        return texts.get("generic") or _generic_form(linalg)

    return plugin.binary(metadata["kernel_name"], generic, plugin.Launcher.lower, texts.get("ttir", ""), linalg, level)


def _generic_form(linalg: str) -> str:
    adapter = [_get_triton_adapter_opt_path(), "--mlir-disable-threading", *_GENERIC_FORM]
    # In a session of its own, or a Ctrl-C could end it and have the kernel cached as unsupported.
    printed = subprocess.run(
        adapter, input=linalg, capture_output=True, encoding="utf-8", check=True, start_new_session=True
    )
    return printed.stdout
