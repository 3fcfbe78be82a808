"""Builds the run-time library once for each cache, and loads it."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from fuzzer.backends import toolchain
from fuzzer.backends.emulator.native import jit, subset
from fuzzer.backends.emulator.native.assembly import Module
from fuzzer.backends.emulator.runtime import control, lanes, races, reports, transfers, vectors

_ENTRIES: tuple[Callable[..., object], ...] = (
    control.run_grid,
    control.refuel,
    control.is_due,
    control.is_closing,
    control.is_endless,
    control.is_out_of_time,
    control.stop_if_stalled,
    control.is_same,
    control.give_up_waiting,
    control.fails_assertion,
    control.mask_shape,
    control.integer_power,
    lanes.transfer_lanes,
    races.release,
    reports.report_scratch,
    transfers.transfer,
)


def source() -> str:
    module = Module()
    for function in _ENTRIES:
        subset.define(module, function)
    vectors.define_all(module)
    return str(module)


@functools.cache
def version() -> str:
    """Changes whenever compiled code would: with the back ends' source, with LLVM, and with the processor."""
    digest = hashlib.sha256(jit.fingerprint().encode())
    for file in sorted(Path(toolchain.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def cache_file() -> Path:
    """It takes a second to build and is not under test, so even a cold worker takes the user's."""
    return toolchain.runtime_cache() / f"runtime-{version()}.o"


def object_code(file: Path) -> bytes:
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            partial = file.with_suffix(".partial")
            partial.write_bytes(jit.assemble(source(), level=2))
            partial.replace(file)
        return file.read_bytes()


def load(file: Path) -> jit.Library:
    """The library, with its functions open to the kernels loaded later. `file` keeps its object code."""
    library = jit.Library(object_code(file))
    for symbol in (*map(subset.symbol, _ENTRIES), *vectors.EXPONENTIALS.values(), *vectors.MATMULS.values()):
        library.export(symbol)
    return library
