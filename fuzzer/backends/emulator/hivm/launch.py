"""The state of one launch: its budget, its answers to open questions, and what it has found."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.hivm.memory import Ref, Space
from fuzzer.backends.emulator.hivm.ordering import PIPES, Access
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.sites import CAST_POINTER, access_fault, place
from fuzzer.errors import Unsupported
from fuzzer.faults import Fault, Kind, Site

TOO_SLOW = "too slow at the last stage"
WORK_PER_STEP = 100  # A unit of work is about 0.1 microseconds.


class Conditions(NamedTuple):
    fill: int  # The byte that on-chip memory and the workspace start with.
    guesses: Mapping[str, int]  # The answer to take for each open question, 0 if absent.
    most_steps: int  # A step is about 10 microseconds of work, counted the same on every machine.
    loops_over_grid: bool = False  # The launcher then starts no more blocks than there are cores.
    needs_aligned_masks: bool = False  # The library has no scalar code for a select's mask that is not.
    watch: Callable[[Op, Any], None] | None = None  # Is shown what ops write, and their results if they are watched.


@dataclass
class Report:
    faults: list[Fault] = field(default_factory=list)  # At most one for each kind and signature.
    guesses: dict[str, int] = field(default_factory=dict)  # The questions that came up, with their numbers of answers.
    advice: list[str] = field(default_factory=list)
    steps: int = 0


class Halted(Exception):
    """The launch cannot go on, and its report says why."""


@dataclass
class Launch:
    kernel: str
    site_of: Callable[[int], Site | None]
    grid: tuple[int, int, int]
    conditions: Conditions
    regions: Sequence[Pointer]  # Those that a pointer made from an integer may name.
    report: Report = field(default_factory=Report)
    block: int = 0
    work: int = 0
    _reported: set[tuple[Op, str]] = field(default_factory=set)

    @property
    def program(self) -> tuple[int, int, int]:
        """The later passes count blocks with the last axis fastest."""
        return (
            self.block // math.prod(self.grid[1:]),
            self.block // self.grid[2] % self.grid[1],
            self.block % self.grid[2],
        )

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > self.conditions.most_steps * WORK_PER_STEP:
            raise Unsupported(TOO_SLOW)

    def site(self, op: Op | None) -> Site | None:
        return next(filter(None, (self.site_of(location.line) for location in op.stack)), None) if op else None

    def add(self, fault: Fault) -> None:
        if all((each.kind, each.signature) != (fault.kind, fault.signature) for each in self.report.faults):
            self.report.faults.append(fault)

    def advise(self, op: Op, remark: str) -> None:
        if self._is_new(op, remark) and (text := f"{self._where(op)}: {remark}") not in self.report.advice:
            self.report.advice.append(text)

    def overrun(self, op: Op, ref: Ref, access: str, address: int) -> None:
        space = ref.buffer.space
        if space.name == "workspace":
            raise Unsupported("the size of the workspace is not known after this pass")
        # Before memory is planned, nothing says what lies beside a buffer.
        if space.name == "local" or not self._is_new(op, f"{access} {space.pointer and space.pointer.name}"):
            return
        name, index, remark = "scratch", address, f"outside the chip's {space.name.upper()}"
        if space.pointer:
            name, start, bounds = space.pointer
            view = bounds.readable if access == "read" else bounds.writable
            index = (address - start) // ref.dtype.itemsize
            remark = f"outside a tensor of shape {view.shape} and strides {view.strides}"
            if name == CAST_POINTER and not start:
                index, remark = address, "a pointer made from an integer is outside every tensor"
        self.add(access_fault(Kind.OUT_OF_BOUNDS, access, self.some_site(op), name, index, self.program, remark))

    def race(self, later: Access, earlier: Access) -> None:
        (core, pipe), (other_core, other_pipe) = divmod(later.pipe, len(PIPES)), divmod(earlier.pipe, len(PIPES))
        if core != other_core:
            missing = f"no flag from {PIPES[other_pipe]} to {PIPES[pipe]} of another core"
        elif pipe == other_pipe:
            missing = f"no barrier on {PIPES[pipe]}"
        else:
            missing = f"no flag from {PIPES[other_pipe]} to {PIPES[pipe]}"
        verbs = ("reads", "writes", "updates")
        remark = (
            f"{self._name(later.op)} {verbs[later.action]} {_memory(later.ref.buffer.space)} "
            f"that {self._name(earlier.op)} still {verbs[earlier.action]}"
        )
        self.fault(Kind.RACE, later.op, missing, remark)

    def overlap(self, op: Op, ref: Ref, rival: Op | None) -> None:
        remark = f"{self._name(op)} reads bytes that the buffer made in {self._where(rival)} has overwritten"
        self.fault(Kind.RACE, op, f"buffers overlap in {ref.buffer.space.name.upper()}", remark)

    def fault(self, kind: Kind, op: Op, what: str, remark: str) -> None:
        summary = f"{what} in program {self.program}: {remark}"
        self.add(Fault(kind, f"{self.kernel}: {what}", summary, self.some_site(op), {"program": list(self.program)}))

    def some_site(self, op: Op) -> Site:
        """An op that a pass has added may have no line, and then takes that of the nearest op that has."""
        position = op.block.ops.index(op)
        nearest = sorted(enumerate(op.block.ops), key=lambda pair: abs(pair[0] - position))
        return next(filter(None, (self.site(each) for _, each in nearest)), Site(self.kernel, "", 0, ""))

    def _is_new(self, op: Op, what: str) -> bool:
        is_new = (op, what) not in self._reported
        self._reported.add((op, what))
        return is_new

    def _where(self, op: Op | None) -> str:
        return place(site) if (site := self.site(op)) else self.kernel

    def _name(self, op: Op) -> str:
        return f"{op.name.removeprefix('hivm.hir.')} ({self._where(op)})"


def _memory(space: Space) -> str:
    return f"bytes of {space.pointer.name if space.pointer else space.name.upper()}"
