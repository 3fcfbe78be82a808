"""Flags, barriers and locks, and the ops that ask about the block or only give hints."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm.chip import CUBE, SECOND_VECTOR, Core
from fuzzer.backends.emulator.hivm.launch import Halted
from fuzzer.backends.emulator.hivm.ops.handlers import Context, Run, handles, refusal, segments
from fuzzer.backends.emulator.hivm.ordering import PIPES, S
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.sites import assertion_fault

_HIVM = "hivm.hir"


def _pipe(op: Op, name: str, core: Core) -> int:
    pipe = op.enum(name).removeprefix("PIPE_")
    if pipe not in PIPES:
        raise refusal(f"a flag of the pipe {pipe}")
    return core.first_pipe + PIPES.index(pipe)


@handles("annotation", "mark")
@handles("memref", "dealloc")
@handles("llvm", "intr.assume")
@handles("hfusion", "print")
@handles(_HIVM, "set_mask_norm set_ffts_base_addr init_debug finish_debug dcci")
def _no_effect(op: Op, context: Context) -> None:
    return None


@handles(_HIVM, "get_block_idx")
def _block(op: Op, context: Context) -> Run:
    chip = context.core.chip
    return lambda: chip.launch.block


@handles(_HIVM, "get_block_num")
def _blocks(op: Op, context: Context) -> Run:
    chip = context.core.chip
    return lambda: math.prod(chip.launch.grid)


@handles(_HIVM, "get_sub_block_idx", folds=True)
def _sub_block(op: Op, context: Context) -> Run:
    return lambda: int(context.core.number == SECOND_VECTOR)


@handles(_HIVM, "get_sub_block_num")
def _sub_blocks(op: Op, context: Context) -> Run:
    return lambda: max(len(context.core.chip.running) - 1, 1)


@handles(_HIVM, "set_flag wait_flag")
def _flag(op: Op, context: Context) -> Run:
    chip, source, target = context.core.chip, _pipe(op, "set_pipe", context.core), _pipe(op, "wait_pipe", context.core)
    static, waits = int(op.enum("static_event_id").removeprefix("EVENT_ID") or 0), op.name.endswith("wait_flag")

    def run(event: int = static) -> None:
        chip.epoch += 1
        if chip.ordering and waits:
            chip.ordering.wait_flag(op, source, target, event)
        elif chip.ordering:
            chip.ordering.set_flag(source, target, event)

    return run


def _full_barrier(core: Core) -> None:
    core.chip.epoch += 1
    if core.chip.ordering:
        core.chip.ordering.full_barrier(core.first_pipe)


@handles("gpu", "barrier")
@handles("hfusion", "barrier")
@handles(_HIVM, "pipe_barrier")
def _barrier(op: Op, context: Context) -> Run:
    core = context.core
    if op.enum("pipe") in ("", "PIPE_ALL"):
        return lambda: _full_barrier(core)
    pipe = _pipe(op, "pipe", core)
    return lambda: core.chip.ordering.barrier(pipe) if core.chip.ordering else None


def _partners(core: Core) -> list[Core]:
    """The cube core signals to, and waits for, all vector cores of its block. Before the split there are none."""
    return [other for other in core.chip.running if (other.number == CUBE) != (core.number == CUBE)]


@handles(_HIVM, "sync_block")
def _barrier_of_blocks(op: Op, context: Context) -> Run:
    raise refusal("a barrier between blocks")


@handles(_HIVM, "sync_block_set")
def _signal(op: Op, context: Context) -> Run:
    if op.enum("tsync_instr_mode") not in ("", "INTRA_BLOCK_SYNCHRONIZATION"):
        raise refusal("a barrier between blocks")
    core, chip, dynamic = context.core, context.core.chip, segments(op)[0]
    static = None if dynamic.stop else op.integer("static_flag_id")
    pipe = None if op.enum("tpipe") == "PIPE_ALL" else _pipe(op, "tpipe", core)

    def run(*operands: int) -> None:
        chip.epoch += 1
        if pipe is None:
            _full_barrier(core)
        clock = chip.ordering.clock(core.first_pipe if pipe is None else pipe) if chip.ordering else None
        for partner in _partners(core):
            chip.signals[core.number, partner.number, operands[0] if static is None else static].append(clock)

    return run


def signal_taker(op: Op, core: Core) -> Callable[..., bool]:
    """For `sync_block_wait`: a function that takes the signals, if all have come. The whole core waits for them."""
    chip, static = core.chip, 0 if op.operands else op.integer("static_flag_id")

    def take(flag: int = static) -> bool:
        queues = [chip.signals[partner.number, core.number, flag] for partner in _partners(core)]
        if not all(queues):
            return False
        chip.epoch += 1
        for queue in queues:
            if (clock := queue.popleft()) and chip.ordering:
                chip.ordering.learn(core.first_pipe + S, clock)
        return True

    return take


@handles(_HIVM, "sync_block_lock sync_block_unlock free_lock_var")
def _lock(op: Op, context: Context) -> Run | None:
    """A lock lets the blocks in by their numbers, which is the order that they run in here."""
    return None if op.name.endswith("_lock") else lambda variable: _full_barrier(context.core)


@handles("hfusion", "assert")
@handles(_HIVM, "debug")
def _debug(op: Op, context: Context) -> Run:
    if op.string("debugtype") == "print":
        return lambda *values: _full_barrier(context.core)
    return assertion(op, context.core, op.string("msg") or op.string("prefix"))


def assertion(op: Op, core: Core, message: str) -> Run:
    def run(condition: Any, *_: Any) -> None:
        _full_barrier(core)
        failed, launch = np.flatnonzero(np.asarray(core.read(op, condition)) == 0), core.chip.launch
        if failed.size:
            launch.add(assertion_fault(launch.some_site(op), launch.program, int(failed[0]), message))
            raise Halted

    return run
