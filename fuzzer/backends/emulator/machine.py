"""Launches loaded kernels: lays out their arguments, runs the grid natively, and reads what the checks found."""

import ctypes
import functools
import itertools
import math
import struct
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fuzzer.backends import launches
from fuzzer.backends.emulator import faults, host_calls, regions
from fuzzer.backends.emulator.compiled import ENTRY, CompiledKernel, unpack
from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.native import jit, subset
from fuzzer.backends.emulator.runtime import control, library, races, records
from fuzzer.backends.emulator.runtime.records import CHECKS, REPORT_BYTES, Check, Outcome
from fuzzer.backends.emulator.traces import Traces
from fuzzer.backends.host import Memory, pointer
from fuzzer.backends.interface import Execution
from fuzzer.backends.sites import CAST_POINTER
from fuzzer.backends.standin import allocator
from fuzzer.cases.budget import OutOfReach, exceeds_budget
from fuzzer.errors import Unsupported
from fuzzer.faults import Fault, Kind

_Report = records.Report.structure()
_NATIVE_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_EACH_BYTE = 0x0101010101010101
_WORD_MASK = 2**64 - 1
# For a large call, in units of fuel. A launch's budget lasts about a second.
_LAUNCH_BUDGET, _CALL_BUDGET, _LAUNCH_COST = 1 << 31, 3 << 31, 1 << 20
_WITH_EDGES = 2 * _CALL_BUDGET  # The rest is for the edges of the later launches.
_MOST_EDGES = 32
_STOPPED = "its kernels would take too long, so its later launches did not run"
_TOO_MUCH = "its kernels would take too long, so only the programs at the edges of a grid ran"


class Stopped(BaseException):
    """Ends a launcher whose kernel hung or failed an assertion. It is no `Exception`, which a launcher may catch."""


class Kernel:
    """A binary, loaded."""

    def __init__(self, binary: bytes) -> None:
        self.compiled, object_code = unpack(binary)
        if not self.compiled.unsupported:
            self._library = jit.Library(object_code)
            self.entry = self._library.address(ENTRY)
        self.arguments = struct.Struct(self.compiled.parameters.replace("q", "Q"))
        self.has_hung = False
        self.traced: Kernel | None = None  # A copy that notes its decisions, once one is needed.


class Machine:
    """The arena and the other memory that every launch in this process reuses."""

    def __init__(self, library_file: Path) -> None:
        self._library = library.load(library_file)
        self._run_grid = _NATIVE_FUNCTION(self._library.address(subset.symbol(control.run_grid)))
        self._arena = regions.Pages(records.ARENA_BYTES)
        self._reports = regions.Pages(records.MOST_SITES * CHECKS * REPORT_BYTES)
        self._regions = regions.RegionTable()
        self._callback = _NATIVE_FUNCTION(self._serve)
        self._state = records.State.structure()(
            arena=self._arena.address,
            reports=self._reports.address,
            callback=ctypes.cast(self._callback, ctypes.c_void_p).value,
        )
        self._lock, self._traces = threading.Lock(), Traces()
        self._running: CompiledKernel

    def launch(
        self,
        kernel: Kernel,
        grid: tuple[int, int, int],
        arguments: Sequence[tuple[str, Any]],
        memory: Memory,
        execution: Execution,
    ) -> None:
        """Runs the grid on the named arguments, and adds faults, leads and coverage to `execution`."""
        programs = math.prod(grid)
        if not launches.running_call().is_large:
            self._run(kernel, grid, range(programs), 0, arguments, memory, execution)
            return
        execution.spent += _LAUNCH_COST
        if execution.spent > _WITH_EDGES:
            execution.leave_out(_STOPPED)
            execution.out_of_reach = _STOPPED
            raise OutOfReach(_STOPPED)
        left = 0 if execution.out_of_reach else _CALL_BUDGET - execution.spent  # Then values no longer count.
        budget = min(max(left, _LAUNCH_BUDGET // _MOST_EDGES), _LAUNCH_BUDGET)
        known, run = len(execution.faults), functools.partial(self._run, kernel, grid)
        if programs <= races.MOST_PROGRAMS and run(range(programs), budget, arguments, memory, execution):
            return
        # Where programs hand work to each other, one that runs alone may do what it never would.
        for program in () if kernel.compiled.synchronises else _at_the_edges(grid):
            if len(execution.faults) > known or (left := min(_WITH_EDGES - execution.spent, _LAUNCH_BUDGET)) <= 0:
                break
            before = execution.spent
            run(range(program, program + 1), left, arguments, memory, execution)
            if execution.spent - before > _LAUNCH_BUDGET // _MOST_EDGES:
                break
        execution.leave_out(_TOO_MUCH)

    def _run(
        self,
        kernel: Kernel,
        grid: tuple[int, int, int],
        chosen: range,
        budget: int,
        arguments: Sequence[tuple[str, Any]],
        memory: Memory,
        execution: Execution,
    ) -> bool:
        """False if it ran out of budget."""
        compiled, programs = kernel.compiled, len(chosen)
        if programs > races.MOST_PROGRAMS:
            raise Unsupported(f"the emulator runs at most {races.MOST_PROGRAMS:,} programs in a launch")
        if compiled.has_barrier and programs > 1:
            raise Unsupported(f"the programs of {compiled.name} meet at a barrier, and the emulator runs them in turn")
        words, pointers = bind(compiled, arguments, memory)
        written = range(len(pointers)) if records.BY_ADDRESS in compiled.written else compiled.written
        if budget:  # Finding races in a huge tensor would take more memory than the tensor does.
            written = [each for each in written if not exceeds_budget(math.prod(pointers[each].bounds.readable.shape))]
        packed = kernel.arguments.pack(*words)
        with self._lock:
            state, table, marks = self._state, self._regions, len(compiled.features)
            if state.stamp > races.STAMP_RESET:
                state.stamp = 0
                table.forget()
            table.describe([pointer.bounds for pointer in pointers], written, programs, compiled.cast_size)
            # One buffer for both, since taking an address is the slow part.
            data = ctypes.create_string_buffer(packed + table.records)
            state.arguments = ctypes.addressof(data)
            state.regions, state.region_count = state.arguments + len(packed), len(pointers)
            state.kernel, state.synchronises, state.last_stamps = kernel.entry, compiled.synchronises, table.last_stamps
            state.grid_x, state.grid_y, state.grid_z = grid
            state.first_program, state.program_count = chosen.start, programs
            state.budget, state.program_cost = budget, compiled.cost
            if compiled.decisions:
                self._traces.start(state, compiled, launches.running_call().traced or 0)
            state.period = control.SHORT_PERIOD if kernel.has_hung else control.PERIOD
            state.time_limit = int(1000 * min(launches.time_limit(), 1e6))
            state.poison = memory.poison * _EACH_BYTE
            self._arena.memory[:marks] = bytes(marks)
            self._running = compiled
            try:
                self._run_grid(ctypes.addressof(state))
            finally:  # A signal's handler may raise here, and the reports must not pass to the next launch.
                found = self._take_reports(compiled, pointers, grid) if state.reported else []
            table.trim()
            execution.coverage.add(compiled.variant)
            execution.coverage.update(itertools.compress(compiled.features, self._arena.memory[:marks]))
            if compiled.decisions:
                self._traces.read(state, compiled, execution)
            outcome = state.outcome
            execution.spent += state.spent
        if outcome == Outcome.CONCURRENT:
            raise Unsupported(f"a program of {compiled.name} waits for a later one, and the emulator runs them in turn")
        for fault in found:
            # An overrun stops a launch only once that has run for long.
            kernel.has_hung |= outcome == Outcome.STOPPED and fault.kind in (Kind.HANG, Kind.OUT_OF_BOUNDS)
            execution.report(fault)
        if outcome == Outcome.STOPPED:
            raise Stopped
        return bool(outcome != Outcome.OVER_BUDGET)

    def _take_reports(
        self, compiled: CompiledKernel, pointers: list[Pointer], grid: tuple[int, int, int]
    ) -> list[Fault]:
        """In the order in which they fired."""
        size = len(compiled.sites) * CHECKS * REPORT_BYTES
        table = self._reports.memory[:size]
        self._reports.memory[:size] = bytes(size)
        fired = np.frombuffer(table, np.int64)[:: REPORT_BYTES // subset.WORD_BYTES]
        return [
            faults.describe(
                compiled.name,
                compiled.sites[number // CHECKS],
                Check(number % CHECKS),
                _Report.from_buffer_copy(table, number * REPORT_BYTES),
                pointers,
                grid,
            )
            for number in sorted(fired.nonzero()[0].tolist(), key=fired.item)
        ]

    def _serve(self, number: int) -> None:
        state = self._state
        program = faults.position(state.program, (state.grid_x, state.grid_y, state.grid_z))
        host_calls.perform(self._running.host_calls[number], self._arena.memory, program)


def _at_the_edges(grid: tuple[int, int, int]) -> list[int]:
    """The corners, from the last, and then some programs between, whose addresses may come from the data."""
    corners = itertools.product(*((size - 1, 0) for size in reversed(grid)))
    between = (math.prod(grid) * step // _MOST_EDGES for step in reversed(range(_MOST_EDGES)))
    return list(dict.fromkeys([*((z * grid[1] + y) * grid[0] + x for z, y, x in corners), *between]))[:_MOST_EDGES]


def bind(
    compiled: CompiledKernel, arguments: Sequence[tuple[str, Any]], memory: Memory
) -> tuple[list[float], list[Pointer]]:
    """The arguments as numbers, and the regions: first those of the pointers, then those that an integer may name."""
    words: list[float] = []
    tensors: list[tuple[str, int, torch.Tensor]] = []
    for letter, (name, value) in zip(compiled.parameters, arguments, strict=True):
        if letter == "P":
            address, tensor = pointer(len(words), value)
            words.append(address)
            tensors.append((name, address, tensor))
        else:
            words.append(float(value) if letter == "d" else int(value) & _WORD_MASK)
    passed = [tensor for _, _, tensor in tensors]
    pointers = [Pointer(name, address, memory.bounds(tensor, passed)) for name, address, tensor in tensors]
    if compiled.makes_pointers:
        # An integer says nothing of the view that it was taken from, so it may write all that it may read.
        pointers = [each._replace(bounds=each.bounds._replace(writable=each.bounds.readable)) for each in pointers]
        others = [*memory.inputs, *(memory.bounds(allocator.whole(each), ()) for each in allocator.allocations())]
        pointers += [Pointer(each.input_name or CAST_POINTER, each.readable.address, each) for each in others]
    return words, pointers
