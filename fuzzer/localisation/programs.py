"""Runs the programs of one launch, op by op."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm.numbers import DType, dtype_of
from fuzzer.backends.emulator.mlir import Block, Op, Value
from fuzzer.backends.interpreter import inlining
from fuzzer.backends.interpreter.lowering.blocks import PAD_ZERO
from fuzzer.dtypes import Array, is_float
from fuzzer.errors import Unsupported
from fuzzer.localisation import memory, ops
from fuzzer.localisation.kernels import Kernel
from fuzzer.localisation.memory import Regions
from fuzzer.localisation.record import Access, Change, Event, Grid, Key, Launch, Record, Run, Scene

WRAPPING = ("addi", "subi", "muli", "trunci", "reduce", "scan", "dot")
_LANES_A_STEP = 2048
_BLOCK_POINTERS = ("tt.make_tensor_ptr", "tt.make_tensor_descriptor", "tt.advance")


class Abandoned(BaseException):
    """A run has gone wrong, so that the rest of it would tell nothing."""


@dataclass
class Conditions:
    """For all the launches of one call."""

    most_steps: int  # With none, a launch is only noted.
    change: Change | None = None
    record: Record | None = None
    # Gives other values to write, from the number of a store or an atomic in the call.
    tamper: Callable[[int, Array], Array] | None = None
    # The ops that may leave their tensors. Any other abandons the run, unless it is recorded.
    strays: set[Key] = field(default_factory=set)
    finds_races: bool = False
    has_raced: bool = False
    steps: int = 0
    stores: int = 0
    wide: dict[int, tuple[bytes, Any]] = field(default_factory=dict)


class Programs:
    def __init__(self, kernel: Kernel, launch: Launch, regions: Regions, conditions: Conditions, fill: int) -> None:
        """`fill` is the byte that a masked lane with no `other` holds."""
        self._kernel, self._launch, self._regions, self._fill = kernel, launch, regions, fill
        self._conditions, self._change, self._record = conditions, conditions.change, conditions.record
        change = conditions.change
        keys = {*change.keys, *(change.borrows or ())[:1]} if change else set()
        self._watched = {op for op, key in kernel.keys.items() if key in keys}
        self._values: dict[Value, Array] = {}
        self._origins: dict[Value, Event | None] = {}
        self._parameters: dict[str, Array] = {}
        self._program: Grid = (0, 0, 0)
        self._control: Event | None = None
        self._access: Access | None = None
        self._borrowed: Array | None = None
        self._touches: list[tuple[Grid, bool, bool, Array]] = []

    def run(self, arguments: Sequence[Array]) -> None:
        function = self._kernel.function
        self._values.update(zip(function.body.arguments, arguments, strict=True))
        self._parameters = {name: self._values[each] for each, name in self._launch.parameters.items()}
        for z, y, x in itertools.product(*map(range, reversed(self._launch.grid))):
            self._program, self._borrowed = (x, y, z), None
            self._function(function)
        self._conditions.has_raced |= _has_race(self._touches)

    def _function(self, function: Op) -> list[Value]:
        blocks = {block.label: block for block in function.regions[0]}
        last = self._block(function.body)
        while last.name.startswith("cf."):
            label, operands = last.successors[0], last.operands
            if last.name == "cf.cond_br":
                way = int(not self._step(last, _first, last.operands[:1])[0])
                label, operands = last.successors[way], last.groups()[1 + way]
            self._pass(operands, blocks[label].arguments)
            last = self._block(blocks[label])
        return last.operands

    def _block(self, block: Block) -> Op:
        """Gives the terminator, which is the caller's to handle."""
        steps, cost = _plan(block)
        self._conditions.steps += cost
        if self._conditions.steps > self._conditions.most_steps:
            raise Abandoned
        values, is_plain = self._values, not (self._record or (self._change and self._change.widens))
        for op, run, dtype in steps:
            if not run:
                self._special(op)
            elif is_plain and len(op.results) == 1 and op not in self._watched:
                result = run(*[values[each] for each in op.operands])
                values[op.results[0]] = np.asarray(result).astype(dtype, copy=False) if dtype else result
            else:
                self._step(op, run, op.operands)
        return block.ops[-1]

    def _special(self, op: Op) -> None:
        match op.name:
            case "scf.for":
                self._for(op)
            case "scf.while":
                self._while(op)
            case "scf.if":
                outer, region = self._control, op.regions[not self._step(op, _first, op.operands)[0]]
                if region:
                    self._pass(self._block(region[0]).operands, op.results)
                self._control = outer
            case inlining.INLINED:
                self._pass(self._function(op), op.results)
            case "tt.get_program_id" | "tt.get_num_programs":
                numbers = self._program if op.name == "tt.get_program_id" else self._launch.grid
                self._step(op, functools.partial(lambda axis: numbers[axis], axis=op.integer("axis")), ())
            case "tt.reduce" | "tt.scan":
                combine = functools.partial(self._combine, op.body)
                self._step(op, functools.partial(ops.fold, op, combine, name=ops.only_op(op), axis=op.integer("axis")))
            case _:
                self._step(op, functools.partial(self._touch, op))

    def _for(self, op: Op) -> None:
        outer, (counter, *carried) = self._control, op.body.arguments
        start, stop, step = self._step(op, lambda *bounds: list(bounds), op.operands[:3])
        self._pass(op.operands[3:], carried)
        self._origins[counter] = self._control
        for number in range(start, stop, step) if step > 0 else ():
            self._values[counter] = np.asarray(number).astype(dtype_of(counter.type.element))
            self._pass(self._block(op.body).operands, carried)
        self._pass(carried, op.results)
        self._control = outer

    def _while(self, op: Op) -> None:
        outer, body = self._control, op.regions[1][0]
        self._pass(op.operands, op.body.arguments)
        while self._step(end := self._block(op.body), _first, end.operands[:1])[0]:
            self._pass(end.operands[1:], body.arguments)
            self._pass(self._block(body).operands, op.body.arguments)
        self._pass(end.operands[1:], op.results)
        self._control = outer

    def _combine(self, body: Block, *tiles: Array) -> list[Array]:
        if tiles[0].ndim and any(op.regions for op in body.ops):  # Each lane takes its own branch.
            rows = [self._combine(body, *map(np.asarray, row)) for row in zip(*tiles, strict=True)]
            return list(map(np.stack, zip(*rows, strict=True)))
        record, self._record = self._record, None
        self._values.update(zip(body.arguments, tiles, strict=True))
        results = [self._values[each] for each in self._block(body).operands]
        self._record = record
        return results

    def _pass(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        self._values.update(zip(targets, [self._values[each] for each in sources], strict=True))
        if self._record:
            self._origins.update(zip(targets, list(map(self._origins.get, sources)), strict=True))

    def _step(self, op: Op, run: Run, used: Sequence[Value] | None = None) -> list[Array]:
        """The slow way, for an op that may be changed or recorded. For a loop or a branch it gives what steers that."""
        used, change, key = op.operands if used is None else used, self._change, self._kernel.keys[op]
        operands, is_flow = [self._values[each] for each in used], op.name.startswith(("scf.", "cf."))
        is_changed = change is not None and key in change.keys
        is_wide = bool(change and change.widens) and (is_changed or any(map(_is_wide, used, operands)))
        if is_access := op.name in memory.NAMES:
            operands = memory.lanes_of(op, operands, self._fill)
        elif is_wide:
            operands = [widened(op, each) for each in operands]
        if change and change.on_op and is_changed:
            scene = Scene(self._launch.arguments, self._parameters, self._borrowed, functools.partial(self._inside, op))
            found = change.on_op(scene, run, list(operands))
        else:
            found = run(*operands)
        results = [np.asarray(each) for each in (found if isinstance(found, list) else [found])]
        if not is_flow:
            for at, value in enumerate(op.results):
                dtype = dtype_of(value.type.element)
                if not (is_access or ops.is_move(op)):
                    results[at] = results[at].astype(widened(op, np.zeros((), dtype)).dtype if is_wide else dtype)
                self._values[value] = results[at]
        if change and change.borrows and change.borrows[0] == key:
            self._borrowed = [*operands, *results[:1]][change.borrows[1]]
        if self._record:
            self._note(op, list(used), operands, results)
        return results

    def _note(self, op: Op, used: list[Value], operands: list[Array], results: list[Array]) -> None:
        assert self._record
        origins, controls, access = list(map(self._origins.get, used)), [self._control], None
        is_flow = op.name.startswith(("scf.", "cf."))
        shape = () if is_flow or not op.results else op.result.type.shape
        if op.name in memory.NAMES:
            access, shape, places = self._access, memory.shape_of(op), memory.positions(op)
            controls += origins[:1] * (places[0] is None)
            origins = [None if at is None else origins[at] for at in places]
        where = (len(self._record.events), op, self._kernel.keys[op], self._launch, self._program, shape)
        event = Event(*where, operands, origins, results, list(filter(None, controls)), access)
        self._record.events.append(event)
        if is_flow:
            self._control = event
        else:
            self._origins.update(dict.fromkeys(op.results, event))

    def _inside(self, op: Op, pointers: Array) -> Array:
        return ~self._regions.access(op, pointers, np.asarray(True)).stray.reshape(memory.shape_of(op))

    def _touch(self, op: Op, pointers: Array, mask: Array, data: Array, *more: Array, adds: bool = False) -> Array:
        """`adds` makes a store an atomic addition."""
        conditions, is_load, is_atomic = self._conditions, op.name.endswith("load"), adds or "atomic" in op.name
        self._access = access = self._regions.access(op, pointers, mask)
        if access.stray.any() and (key := self._kernel.keys[op]) not in conditions.strays:
            if not self._record:
                raise Abandoned
            conditions.strays.add(key)
        if conditions.finds_races and math.prod(self._launch.grid) > 1:
            self._touches.append((self._program, not is_load, is_atomic, access.addresses[access.active]))
        if is_load:
            return self._regions.load(op, access, data)
        if conditions.tamper:
            data = conditions.tamper(conditions.stores, np.broadcast_to(data, memory.shape_of(op)))
        conditions.stores += 1
        if is_atomic:
            return self._regions.update(op, access, data, *more)
        self._regions.store(op, access, data)
        return data


def widened(op: Op, tile: Array) -> Array:
    """Integers stay as they are for an op that works on their bits."""
    if is_float(tile.dtype):
        return tile.astype(np.float64)
    return tile.astype(np.int64) if tile.dtype.kind == "i" and op.name.endswith((*WRAPPING, "select")) else tile


def _is_wide(value: Value, tile: Array) -> bool:
    return tile.itemsize > dtype_of(value.type.element).itemsize


def _first(condition: Array) -> Array:
    return condition


@functools.lru_cache(1024)
def _plan(block: Block) -> tuple[list[tuple[Op, Run | None, DType | None]], int]:
    """Each op with its function, unless it needs the launch, and the type to round to. Also what they all cost."""
    steps: list[tuple[Op, Run | None, DType | None]] = []
    for op in block.ops[:-1]:
        if op.regions or op.name in memory.NAMES or op.name.startswith("tt.get_"):
            steps.append((op, None, None))
        elif op.name in _BLOCK_POINTERS:
            steps.append((op, functools.partial(_block_pointer, op), np.dtype(np.int64)))
        elif run := ops.move(op):
            steps.append((op, run, None))
        elif op.results:
            steps.append((op, ops.computation(op), dtype_of(op.result.type.element)))
        elif op.name.startswith("tt.descriptor"):
            raise Unsupported(f"{op.name} cannot be traced")
    return steps, 1 + sum(1 + sum(each.type.count for each in op.results) // _LANES_A_STEP for op in block.ops)


def _block_pointer(op: Op, first: Array, *numbers: Array) -> Array:
    """A row of integers, as the interpreter has it."""
    if op.name == "tt.advance":
        return np.asarray(first + np.array([*[0] * (len(first) - len(numbers)), *numbers]))
    row = [first, int(op.find("padding", r"(\d+)") or PAD_ZERO), *numbers]
    return np.array(row + [0] * (op.result.type.count - len(row)))


def _has_race(touches: list[tuple[Grid, bool, bool, Array]]) -> bool:
    """Each is a program, whether it writes, whether it is atomic, and the addresses."""
    for program in {program for program, writes, *_ in touches if writes}:
        for is_atomic in (False, True):
            own = [at for each, *how, at in touches if each == program and how == [True, is_atomic]]
            others = [at for each, _, atomic, at in touches if each != program and not (atomic and is_atomic)]
            if own and others and np.isin(np.concatenate(own), np.concatenate(others)).any():
                return True
    return False
