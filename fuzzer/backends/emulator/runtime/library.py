"""Builds the run-time library once for each cache, and loads it."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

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


def load(file: Path) -> jit.Library:
    """The library, with its functions open to the kernels loaded later. `file` keeps its object code."""
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            partial = file.with_suffix(".partial")
            partial.write_bytes(jit.assemble(source(), optimize=True))
            partial.replace(file)
        library = jit.Library(file.read_bytes())
    for symbol in (*map(subset.symbol, _ENTRIES), *vectors.EXPONENTIALS.values(), *vectors.MATMULS.values()):
        library.export(symbol)
    return library
