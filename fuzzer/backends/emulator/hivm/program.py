"""A module, as it is after any of the later passes, ready to be launched."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fuzzer.backends.emulator import mlir
from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.hivm.chip import CUBE, ON_CHIP, SECOND_VECTOR, VECTOR, chip_of
from fuzzer.backends.emulator.hivm.launch import TOO_SLOW, WORK_PER_STEP, Conditions, Halted, Launch, Report
from fuzzer.backends.emulator.hivm.memory import Buffer, Ref, Space
from fuzzer.backends.emulator.hivm.numbers import scalar
from fuzzer.backends.emulator.hivm.ops.handlers import dtype, refusal
from fuzzer.backends.emulator.hivm.ops.views import address_space
from fuzzer.backends.emulator.hivm.routine import Routine, Segment, is_for_sub_blocks
from fuzzer.backends.emulator.mlir import Op, Value
from fuzzer.backends.socs import Soc
from fuzzer.errors import Unsupported
from fuzzer.faults import Kind, Site

__all__ = ["Conditions", "Program", "Report"]

_BLOCK_WORK = 300
_LOCK_BYTES = 1024


class Program:
    def __init__(self, text: str, soc: Soc, site_of: Callable[[int], Site | None], is_watched: bool = False) -> None:
        """`text` is in MLIR's generic form, and `site_of` maps the lines in its locations to the kernel's source."""
        if soc.family == "Ascend910_95":
            raise Unsupported(f"the executor of the later passes does not know the {soc.name}")
        self._chip, self._site_of = chip_of(soc), site_of
        functions = {op.string("sym_name"): op for op in mlir.parse(text).body.ops if op.name == "func.func"}
        kernels = [op for op in functions.values() if _is_kernel(op)]
        if not 1 <= len(kernels) <= 2:
            raise refusal(f"a module of {len(kernels)} kernels")
        ops = [op for kernel in kernels for op in kernel.walk()]
        self._name = re.sub(r"_mix_ai[cv]$", "", kernels[0].string("sym_name"))
        self._parameters = kernels[0].body.arguments
        self._has_signal_address = kernels[0].has("ffts_base_address")
        self._workspace_bytes = _workspace_bytes(functions)
        self._checks_order = _is_synchronised(kernels, ops)
        is_vector = all(kernel.enum("func_core_type") == "AIV" for kernel in kernels)
        self._cores = soc.vector_cores if is_vector else soc.cube_cores
        self._routines = [
            Routine(kernel, functions, self._chip.cores[number], is_watched)
            for kernel in kernels
            for number in _core_numbers(kernel, len(kernels) > 1)
        ]
        used = {address_space(op.result) for op in ops if op.name == "hivm.hir.pointer_cast"}
        self._spaces = [
            each.core.spaces[name]
            for each in self._routines
            for name in ON_CHIP
            if name in used and (len(kernels) == 1 or (name == "ub") != (each.core.number == CUBE))
        ]

    def launch(
        self,
        grid: tuple[int, int, int],
        arguments: Sequence[int | float | Pointer],
        others: Sequence[Pointer],
        conditions: Conditions,
    ) -> Report:
        """Runs the blocks in turn, in place. `others` are further regions that a pointer made from an integer names."""
        chip, blocks = self._chip, math.prod(grid) if min(grid) > 0 else 0
        if conditions.loops_over_grid:
            blocks = min(blocks, self._cores)
        least_work = _BLOCK_WORK + sum(each.entry.work for each in self._routines)
        if blocks * least_work > conditions.most_steps * WORK_PER_STEP:
            raise Unsupported(TOO_SLOW)
        regions = [*(each for each in arguments if isinstance(each, Pointer)), *others]
        launch = Launch(self._name, self._site_of, grid, conditions, regions)
        with chip.lock, np.errstate(all="ignore"), suppress(Halted):
            chip.launch, chip.workspace = launch, Space("workspace", self._workspace_bytes * blocks)
            values = self._bind(grid, arguments)
            spaces = [*self._spaces, *(each.buffer.space for each in values if type(each) is Ref)]
            takes_position = len(values) < len(self._parameters)  # Until a pass works it out from the block's number.
            for launch.block in range(blocks):
                launch.spend(_BLOCK_WORK)
                start = chip.workspace_start = launch.block * self._workspace_bytes
                chip.workspace.data[start : start + self._workspace_bytes] = conditions.fill
                chip.start_block([each.core for each in self._routines], spaces, self._checks_order)
                for routine in self._routines:
                    routine.bind([*values, *launch.program] if takes_position else values)
                self._run_block(launch)
                chip.end_block()
        launch.report.steps = -(-launch.work // WORK_PER_STEP)
        return launch.report

    def _bind(self, grid: tuple[int, int, int], arguments: Sequence[int | float | Pointer]) -> list[Any]:
        given = [*[0] * self._has_signal_address, Space("local", _LOCK_BYTES), self._chip.workspace, *arguments, *grid]
        if len(self._parameters) - len(given) not in (0, len(grid)):
            raise refusal("a kernel whose parameters a pass has changed")
        return [_bound(parameter, value) for parameter, value in zip(self._parameters, given, strict=False)]

    def _run_block(self, launch: Launch) -> None:
        ready: list[tuple[Routine, Segment]] = [(each, each.entry) for each in self._routines]
        while ready:
            epoch = self._chip.epoch
            for routine, segment in ready:
                routine.run(segment)
            waits = [(routine, routine.waiting) for routine, _ in ready if routine.waiting]
            if waits and epoch == self._chip.epoch:
                launch.fault(Kind.HANG, waits[0][1][0], "endless wait for another core", "no core sends the signal")
                raise Halted
            ready = [(routine, segment) for routine, (_, segment) in waits]


def _bound(parameter: Value, value: Any) -> Any:
    if parameter.type.kind == "scalar":
        return scalar(value.address if isinstance(value, Pointer) else value, dtype(parameter))
    if isinstance(value, Pointer):
        return Ref(Buffer(Space("argument", pointer=value)), value.address, dtype(parameter), 0, (1,), (1,))
    return Ref(Buffer(value), 0, dtype(parameter), 0, (1,), (1,))


def _is_kernel(function: Op) -> bool:
    is_public = function.string("sym_visibility") != "private"
    return bool(function.regions[0]) and is_public and "function_kind<HOST>" not in function.attributes


def _core_numbers(kernel: Op, is_split: bool) -> list[int]:
    """Until a pass has told the two vector cores of a mixed kernel apart, one does the work of both."""
    if not is_split:
        return [VECTOR]
    if kernel.enum("func_core_type") == "AIC":
        return [CUBE]
    is_shared = any(op.name == "hivm.hir.get_sub_block_idx" or is_for_sub_blocks(op) for op in kernel.walk())
    return [VECTOR, SECOND_VECTOR] if is_shared else [VECTOR]


def _workspace_bytes(functions: dict[str, Op]) -> int:
    """What each block needs, as the module tells the launcher."""
    for name, function in functions.items():
        if name.endswith("infer_workspace_shape_function"):
            size = function.body.ops[-1].operands[0].producer
            if not size or size.name != "arith.constant":
                raise refusal("a workspace whose size is not a constant")
            return size.integer("value")
    return 0


def _is_synchronised(kernels: list[Op], ops: list[Op]) -> bool:
    """The pass that inserts flags ends each function with a barrier, but so may `tl.debug_barrier`."""
    # The pass orders no buffer that lacks an address or is behind such a cast, and `hivmc` may refuse both.
    names = {op.name for op in ops}
    if names & {"memref.alloc", "builtin.unrealized_conversion_cast"}:
        return False
    # The flag that the pass has left out may be the only one that the kernel needs.
    if "hivm.hir.set_flag" not in names:
        pipes = {op.enum("pipe") for op in ops if op.name == "hivm.hir.pipe_barrier"}
        return pipes > {"PIPE_ALL"} and "hivm.hir.pointer_cast" in names
    return all(any(op.name == "hivm.hir.pipe_barrier" for op in kernel.body.ops) for kernel in kernels)
