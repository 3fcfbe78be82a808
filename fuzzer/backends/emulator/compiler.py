"""The vendor's compiler, with the emulator's lowering as its last stage in place of the card's binary."""

import functools
import hashlib
import os
import signal
import subprocess
import zlib
from pathlib import Path
from typing import Any

import triton
from triton.backends import Backend, backends
from triton.backends.ascend import compiler as vendor
from triton.backends.ascend.utils import _get_triton_adapter_opt_path
from triton.compiler import ASTSource

from fuzzer.backends.emulator.compiled import CompiledKernel, pack
from fuzzer.backends.emulator.lowering.kernel import lower
from fuzzer.backends.emulator.native import jit
from fuzzer.backends.launches import require_attribute
from fuzzer.backends.validity import printed_by
from fuzzer.errors import Unsupported

_GENERIC_FORM = ("--mlir-print-op-generic", "--mlir-print-local-scope", "--mlir-print-debuginfo")
# The front end crashes on some valid kernels, slowly, and Triton caches only success.
_REMEMBERED_FAILURES = 64
_failures: dict[str, subprocess.CalledProcessError] = {}


@functools.cache
def version() -> str:
    """Changes whenever compiled code would: with the emulator's source, with LLVM, and with the processor."""
    digest = hashlib.sha256(jit.fingerprint().encode())
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def _toolchain_key() -> str:
    """In place of Triton's own, which reads 130 MB in every process and still misses a rebuilt front end."""
    files = sorted(file for file in Path(triton.__file__).parent.rglob("*") if "__pycache__" not in file.parts)
    return repr([(file, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files if file.is_file()])


class _Compiler(vendor.AscendBackend):  # type: ignore[misc]
    """The front end only copies hints of divisibility into its output, so without them far fewer variants compile."""

    def compute_spec_key(self, argument: object, align: bool) -> str:
        return "1" if type(argument) is not bool and isinstance(argument, int) and argument == 1 else "N"

    def get_attrs_descriptor(self, parameters: object, arguments: object) -> Any:
        descriptor = super().get_attrs_descriptor(parameters, arguments)
        descriptor.arg_properties["tt.divisibility"] = []
        return descriptor

    def hash(self) -> str:
        return f"{self.target}-{version()}"

    def add_stages(self, stages: dict[str, Any], options: Any) -> None:
        super().add_stages(stages, options)
        if "ttadapter" not in stages:
            raise Unsupported("the emulator cannot run a kernel that is compiled for SIMT only")
        stages["ttir"] = functools.partial(_optimize, stages["ttir"])
        stages["ttadapter"] = functools.partial(_adapt, stages["ttadapter"])
        stages["npubin"] = _emit


def install() -> None:
    os.environ["TRITON_DISABLE_LINE_INFO"] = "0"
    # The tools have no symbols, and looking for them takes far longer than the crash.
    os.environ["LLVM_DISABLE_SYMBOLIZATION"] = "1"
    backends["ascend"] = Backend(_Compiler, backends["ascend"].driver)
    require_attribute(triton.compiler.compiler, "triton_key")
    triton.compiler.compiler.triton_key = _toolchain_key
    # Compiled code names its source file, and Triton's key does not.
    source_hash = ASTSource.hash
    ASTSource.hash = lambda source: f"{source_hash(source)}{zlib.crc32(source.fn.fn.__code__.co_filename.encode()):08x}"


def _optimize(stage: Any, module: object, metadata: dict[str, Any]) -> Any:
    """These passes raise only "run failed" and print the reason, so after a failure they run again, overheard."""
    try:
        return stage(module, metadata)
    except RuntimeError as error:
        raise RuntimeError(f"{printed_by(lambda: stage(module, metadata))}{error}") from None


def _adapt(stage: Any, module: object, metadata: dict[str, Any]) -> str:
    key = metadata["hash"]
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


def _emit(linalg: str, metadata: dict[str, Any]) -> bytes:
    """What cannot be lowered gets a binary too, which says why, so that it is not compiled again."""
    vendor._parse_linalg_metadata(linalg, metadata)
    try:
        compiled, assembly = lower(_generic_form(linalg), str(Path(triton.__file__).parent) + os.sep)
        compiled.variant = zlib.crc32(f"{compiled.name} {assembly}".encode())
        object_code = jit.assemble(assembly)
    except (Unsupported, Exception) as error:  # Triton would report a fault of ours as the vendor's.
        reason = str(error) if isinstance(error, Unsupported) else f"the emulator failed in lowering: {error!r:.300}"
        compiled, object_code = CompiledKernel(metadata["kernel_name"], unsupported=reason), b""
    compiled.linalg = linalg
    return pack(compiled, object_code)


def _generic_form(linalg: str) -> str:
    adapter = [_get_triton_adapter_opt_path(), "--mlir-disable-threading", *_GENERIC_FORM]
    # In a session of its own, or a Ctrl-C could end it and have the kernel cached as unsupported.
    printed = subprocess.run(
        adapter, input=linalg, capture_output=True, encoding="utf-8", check=True, start_new_session=True
    )
    return printed.stdout
