"""The cores of one block, through which every op reads and writes. A process has one chip of each kind."""

import functools
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.hivm import overlap
from fuzzer.backends.emulator.hivm.launch import Halted, Launch
from fuzzer.backends.emulator.hivm.memory import BLOCK, Buffer, Ref, Space, bit_width
from fuzzer.backends.emulator.hivm.ordering import ATOMIC, PIPES, READ, WRITE, Access, Clock, Ordering, S
from fuzzer.backends.emulator.hivm.questions import Question
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.host import Bounds, View
from fuzzer.backends.sites import CAST_POINTER
from fuzzer.backends.socs import Soc
from fuzzer.faults import Kind

VECTOR, CUBE, SECOND_VECTOR = range(3)
ON_CHIP = ("ub", "cbuf", "cc")
_ELEMENTS_PER_WORK = 64
_WIDTHS_OF_VECTOR_SELECT = (16, 32)  # The library selects 64-bit values in scalar code.
_NOWHERE = Pointer(CAST_POINTER, 0, Bounds(View(0, 1, (0,), (1,)), View(0, 1, (0,), (1,)), None, False))
_UNALIGNED = "an operand does not start on a 32-byte boundary, so the library falls back on slow scalar code"


class Chip:
    def __init__(self, soc: Soc) -> None:
        self.lock = threading.Lock()
        sizes = {"ub": soc.ub_bytes, "cbuf": soc.l1_bytes, "cc": soc.l0c_bytes}
        self.cores = [Core(self, number, sizes) for number in (VECTOR, CUBE, SECOND_VECTOR)]
        self.launch: Launch
        self.workspace: Space
        self.workspace_start = 0  # Of the part that the running block has.
        self.ordering: Ordering | None = None  # None until the passes have inserted flags.
        self.running: Sequence[Core] = ()
        self.signals: defaultdict[tuple[int, int, int], deque[Clock | None]] = defaultdict(deque)
        self.epoch = 0  # Changes with everything that the checks of a scalar access depend on.
        self._doubtful: dict[tuple[Op, Op], tuple[Core, Access, Access]] = {}

    def ask(self, question: Question) -> int:
        self.launch.report.guesses[question.name] = question.answers
        return self.launch.conditions.guesses.get(question.name, 0)

    def start_block(self, cores: Sequence["Core"], spaces: Sequence[Space], checks_order: bool) -> None:
        self.running, self.epoch = cores, self.epoch + 1
        self.ordering = Ordering(max(core.number for core in cores) + 1) if checks_order else None
        self.signals.clear()
        self._doubtful.clear()
        for core in cores:
            core.has_stored = False
        for space in spaces:
            space.accesses.clear()
            space.writes.clear()
            if space.name in ON_CHIP:
                space.data.fill(self.launch.conditions.fill)

    def end_block(self) -> None:
        for reader, later, earlier in self._doubtful.values():
            if reader.has_stored and not _is_repeated(later, earlier):
                self.launch.race(later, earlier)
        for op, source, target in self.ordering.endless_waits() if self.ordering else ():
            what = f"endless wait for a flag from {PIPES[source % len(PIPES)]} to {PIPES[target % len(PIPES)]}"
            self.launch.fault(Kind.HANG, op, what, "nothing sets the flag")

    def race(self, later: Access, earlier: Access) -> None:
        """A core that stores nothing throws away all that it loads, as the second vector core often does."""
        reader = earlier if earlier.action == READ else later
        self._doubtful.setdefault((later.op, earlier.op), (self.cores[reader.pipe // len(PIPES)], later, earlier))


def _is_repeated(later: Access, earlier: Access) -> bool:
    """Both vector cores do a write that was not divided between them. Only the values can show that it does harm."""
    if {later.pipe // len(PIPES), earlier.pipe // len(PIPES)} != {VECTOR, SECOND_VECTOR}:
        return False
    write = earlier if later.action == READ else later
    pipes = (core * len(PIPES) + write.pipe % len(PIPES) for core in (VECTOR, SECOND_VECTOR))
    first, second = (
        {(each.ref.low, each.ref.high) for each in accesses.values() if each.op is write.op}
        for accesses in (write.ref.buffer.space.accesses.get(pipe, {}) for pipe in pipes)
    )
    return first == second


@functools.cache
def chip_of(soc: Soc) -> Chip:
    return Chip(soc)


class Core:
    def __init__(self, chip: Chip, number: int, sizes: dict[str, int]) -> None:
        self.chip, self.number, self.ask = chip, number, chip.ask
        self.first_pipe = number * len(PIPES)
        self.spaces = {name: Space(name, size) for name, size in sizes.items()}
        self.has_stored = False

    def read(self, op: Op, source: Any, access: str = "read") -> Any:
        """The values of a memref, which may be a view of it. A tensor or a scalar stands for itself."""
        if type(source) is not Ref:
            return source
        if source.view is not None:
            return source.view
        source = self._placed(source)
        values, stray = source.read(self.chip.launch.conditions.fill)
        if stray is not None:
            self.chip.launch.overrun(op, source, access, stray)
        return values

    def write(self, op: Op, target: Ref, values: Any, access: str = "write") -> None:
        if watch := self.chip.launch.conditions.watch:
            watch(op, values)
        if target.buffer.space.name not in ON_CHIP and target.count:
            self.has_stored = True
        if target.view is not None:
            target.view[...] = values
            return
        target = self._placed(target)
        if (stray := target.write(values)) is not None:
            self.chip.launch.overrun(op, target, access, stray)

    def deliver(self, op: Op, target: Any, values: Any) -> Any:
        """Fills a memref, or makes a tensor like `target`. Gives what the op's result is, if it has one."""
        if type(target) is Ref:
            self.write(op, target, values)
            return target
        result = np.empty_like(target, order="C")
        result[...] = values
        return result

    def access(self, op: Op, pipe: int, reads: Sequence[Any], writes: Sequence[Any], action: int = WRITE) -> None:
        """Charges for an op, and checks it. Operands that are no memrefs are passed over."""
        chip, touched, elements = self.chip, [], 0
        for kind, operands in ((READ, reads), (action, writes)):
            for each in operands:
                if type(each) is not Ref:
                    elements += getattr(each, "size", 0)
                elif 0 < each.count < 2**32:
                    elements += each.count
                    touched.append((kind, each))
        chip.launch.work += elements // _ELEMENTS_PER_WORK
        chip.epoch += 1
        self._check(op, pipe, touched)

    def scalar_access(self, op: Op, action: int, element: Ref, within: Ref) -> None:
        self.chip.launch.work += 50
        self._check(op, S, [(action, element)], within)

    def in_scalar_code(self, pipe: int) -> None:
        """What a library routine does before and after it works element by element."""
        if ordering := self.chip.ordering:
            ordering.order(self.first_pipe + pipe, self.first_pipe + S)
            ordering.order(self.first_pipe + S, self.first_pipe + pipe)

    def is_unaligned(self, op: Op, operands: Sequence[Any]) -> bool:
        for each in operands:
            if type(each) is Ref and each.low % BLOCK and each.count and each.buffer.space.name == "ub":
                self.chip.launch.advise(op, _UNALIGNED)
                return True
        return False

    def check_mask(self, op: Op, mask: Any, target: Any) -> None:
        """Of a select. The library takes it a row at a time, from the start of a word as wide as the data."""
        launch = self.chip.launch
        if not (launch.conditions.needs_aligned_masks and type(mask) is Ref and mask.buffer.space.name == "ub"):
            return
        width = bit_width(target.dtype)
        if mask.dtype.kind != "b" or not target.count or width not in _WIDTHS_OF_VECTOR_SELECT:
            return
        starts = np.array([mask.offset])
        for size, stride in zip(mask.shape[:-1], mask.strides, strict=False):
            starts = np.add.outer(starts, np.arange(size) * stride).ravel()
        excess = (mask.base + starts // width * (width // 8)) % BLOCK
        if excess.any():
            remark = f"a row of it starts {excess[excess != 0][0]} bytes past a 32-byte boundary of UB"
            launch.fault(Kind.CRASH, op, "unaligned mask of a select", remark)
            raise Halted

    def _check(self, op: Op, pipe: int, touched: list[tuple[int, Ref]], within: Ref | None = None) -> None:
        chip, ordering = self.chip, self.chip.ordering
        touched = [
            (action, ref)
            for action, ref in touched
            if ref.buffer.space.readable.start <= ref.low and ref.high <= ref.buffer.space.readable.end
        ]
        for action, ref in touched:
            if ref.buffer.space.name not in ON_CHIP:
                continue
            if action != READ:
                overlap.note_write(
                    ref, within if within and within.low >= 0 and within.high <= ref.buffer.end else None
                )
            elif rival := overlap.overwriter(ref):
                chip.launch.overlap(op, ref, rival.op)
        if not ordering or not ordering.is_exact:
            return
        number = self.first_pipe + pipe
        ordering.issue(number)
        for action, ref in touched:
            if not ref.buffer.is_rotated and (earlier := ordering.rival(number, action, ref)):
                chip.race(Access(number, 0, action, ref, op), earlier)
        for action, ref in touched:
            # A scalar read is over before the next op starts.
            if not ref.buffer.is_rotated and (pipe != S or action in (WRITE, ATOMIC)):
                ordering.note(op, number, action, ref)

    def _placed(self, ref: Ref) -> Ref:
        """A pointer made from an integer belongs to the region that its access starts in."""
        if ref.buffer.space is not UNPLACED.space:
            return ref
        for region in self.chip.launch.regions:
            space = Space("argument", pointer=region)
            if space.readable.start <= ref.low < space.readable.end:
                space.writable = space.readable
                return Ref(Buffer(space), ref.base, ref.dtype, ref.offset, ref.shape, ref.strides)
        return ref


UNPLACED = Buffer(Space("argument", pointer=_NOWHERE))
