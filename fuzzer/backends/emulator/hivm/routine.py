"""Turns a function into straight runs of closures with jumps between them, so that a core can stop at any wait."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from fuzzer.backends.emulator.hivm.chip import SECOND_VECTOR, Core
from fuzzer.backends.emulator.hivm.ops import cube, elements, moves, scalars, structured, syncs, tensors, vector, views
from fuzzer.backends.emulator.hivm.ops.handlers import FOLDED, HANDLERS, Run, refusal
from fuzzer.backends.emulator.mlir import Block, Op, Value
from fuzzer.errors import Unsupported

# Importing them fills the table of handlers.
_MODULES = cube, elements, moves, scalars, structured, syncs, tensors, vector, views
# The work of an op, apart from what it charges for its elements.
_WORK_BY_DIALECT = {"arith": 2, "math": 2, "affine": 10, "memref": 50, "tensor": 60}
_WORK_BY_NAME = {"memref.load": 6, "memref.store": 6, "hivm.hir.pipe_barrier": 4}
_WORK_BY_NAME |= {"hivm.hir.set_flag": 35, "hivm.hir.wait_flag": 35}
_OTHER_WORK = 300

Step = Callable[[], object]


class Segment:
    __slots__ = ("next", "steps", "work")

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.work = 5
        self.next: Callable[[], Segment | None] = lambda: None


def is_for_sub_blocks(op: Op) -> bool:
    """A loop whose trips a later pass gives to the two vector cores."""
    return op.name in ("scf.for", "scf.forall") and "sub_block<" in op.attributes


class Routine:
    """One function, for one core. Each value has a slot in one list."""

    def __init__(self, function: Op, functions: dict[str, Op], core: Core, is_watched: bool) -> None:
        self.core, self.functions, self._is_watched = core, functions, is_watched
        self.on_arrays = False
        self.indices: list[Any] = []
        self.waiting: tuple[Op, Segment] | None = None
        self._values: list[Any] = []
        self._slots: dict[Value, int] = {}
        self._constants: set[Value] = set()
        self._parameters = self._places(function.body.arguments)
        self.entry = self._segment = Segment()
        self._region(function.regions[0], [])

    def bind(self, arguments: Sequence[Any]) -> None:
        for slot, value in zip(self._parameters, arguments, strict=True):
            self._values[slot] = value

    def run(self, segment: Segment | None) -> None:
        """Goes on to the end, or to a wait for another core, which it leaves in `waiting`."""
        spend, self.waiting = self.core.chip.launch.spend, None
        while segment is not None:
            for step in segment.steps:
                step()
            spend(segment.work)
            segment = segment.next()

    def body(self, block: Block) -> Run:
        outer = self._segment, self.on_arrays
        entry = self._segment = Segment()
        self.on_arrays = True
        parameters, yielded = self._places(block.arguments), self._places(self._block(block).operands)
        self._segment, self.on_arrays = outer
        values = self._values

        def run(*arguments: Any) -> list[Any]:
            for slot, value in zip(parameters, arguments, strict=True):
                values[slot] = value
            self.run(entry)
            return [values[slot] for slot in yielded]

        return run

    def _places(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if value not in self._slots:
                self._slots[value] = len(self._values)
                self._values.append(None)
        return [self._slots[value] for value in values]

    def _move(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        values, taken, given = self._values, self._places(sources), self._places(targets)

        def move() -> None:
            for slot, value in zip(given, [values[each] for each in taken], strict=True):
                values[slot] = value

        if taken != given:
            self._segment.steps.append(move)

    def _jump(self, target: Segment) -> None:
        self._segment.next = lambda: target

    def _branch(self, condition: Value) -> tuple[Segment, Segment]:
        values, (slot,), yes, no = self._values, self._places([condition]), Segment(), Segment()
        self._segment.next = lambda: yes if values[slot] else no
        return yes, no

    def _region(self, blocks: list[Block], results: Sequence[Value]) -> None:
        """Blocks that branch to each other, and that end by giving the results."""
        starts, end = {block.label: (block, Segment()) for block in blocks}, Segment()

        def go(label: str, operands: Sequence[Value]) -> None:
            self._move(operands, starts[label][0].arguments)
            self._jump(starts[label][1])

        if len(blocks) == 1:
            self._move(self._block(blocks[0]).operands, results)
            return
        self._jump(starts[blocks[0].label][1])
        for block, self._segment in starts.values():
            last = self._block(block)
            if last.name == "cf.br":
                go(last.successors[0], last.operands)
            elif last.name == "cf.cond_br":
                ways = zip(self._branch(last.operands[0]), last.successors, last.groups()[1:], strict=True)
                for self._segment, label, operands in ways:
                    go(label, operands)
            elif last.successors != [""]:
                raise refusal(last.name)
            else:
                self._move(last.operands, results)
                self._jump(end)
        self._segment = end

    def _block(self, block: Block) -> Op:
        """Gives the terminator, which is the caller's to handle."""
        for op in block.ops[:-1]:
            match op.name:
                case "scf.for" | "scf.forall" if is_for_sub_blocks(op):
                    self._sub_block(op)
                case "scf.for":
                    self._for(op)
                case "scf.while":
                    self._while(op)
                case "scf.if":
                    self._if(op)
                case "scope.scope" | "scf.execute_region":
                    self._region(op.regions[0], op.results)
                case "func.call" if (callee := self.functions[op.string("callee")]).regions[0]:
                    self._move(op.operands, callee.body.arguments)
                    self._region(callee.regions[0], op.results)
                case "hivm.hir.sync_block_wait":
                    self._wait(op)
                case _:
                    self._plain(op)
        return block.ops[-1]

    def _if(self, op: Op) -> None:
        end = Segment()
        for self._segment, region in zip(self._branch(op.operands[0]), op.regions, strict=True):  # noqa: B020
            if region:
                self._region(region, op.results)
            self._jump(end)
        self._segment = end

    def _for(self, op: Op) -> None:
        values, body, end = self._values, Segment(), Segment()
        start, stop, stride, counter = self._places([*op.operands[:3], op.body.arguments[0]])

        def enter() -> Segment:
            values[counter] = values[start]
            return body if values[start] < values[stop] else end

        def repeat() -> Segment:
            values[counter] += values[stride]
            return body if values[counter] < values[stop] else end

        self._move(op.operands[3:], op.body.arguments[1:])
        self._segment.next, self._segment = enter, body
        self._move(self._block(op.body).operands, op.body.arguments[1:])
        self._segment.next, self._segment = repeat, end
        self._move(op.body.arguments[1:], op.results)

    def _sub_block(self, op: Op) -> None:
        if op.results:
            raise refusal("a loop over the vector cores that has results")
        self._values[self._places(op.body.arguments)[0]] = int(self.core.number == SECOND_VECTOR)
        self._block(op.body)

    def _while(self, op: Op) -> None:
        head, after = Segment(), op.regions[1][0]
        self._move(op.operands, op.body.arguments)
        self._jump(head)
        self._segment = head
        condition, *passed = self._block(op.body).operands
        self._segment, end = self._branch(condition)
        self._move(passed, after.arguments)
        self._move(self._block(after).operands, op.body.arguments)
        self._jump(head)
        self._segment = end
        self._move(passed, op.results)

    def _wait(self, op: Op) -> None:
        values, slots, take = self._values, self._places(op.operands), syncs.signal_taker(op, self.core)
        waiting, after = Segment(), Segment()

        def attempt() -> Segment | None:
            if take(*[values[slot] for slot in slots]):
                return after
            self.waiting = op, waiting
            return None

        self._segment.next = waiting.next = attempt
        self._segment = after

    def _plain(self, op: Op) -> None:
        dialect = op.name.partition(".")[0]
        handler = HANDLERS.get(op.name) or (scalars.arithmetic if dialect in ("arith", "math") else None)
        if handler is None:
            raise refusal(op.name)
        run = handler(op, self)
        if run is None:
            return
        step = _step(run, self._values, self._places(op.operands), self._places(op.results))
        if op.name in FOLDED and self._constants.issuperset(op.operands):
            with suppress(Unsupported):
                step()
                self._constants.update(op.results)
                if op.name == "hivm.hir.pointer_cast":
                    self._segment.steps.append(self._values[self._slots[op.result]].buffer.renew)
                return
        self._segment.steps.append(step)
        if self._is_watched and not self.on_arrays:
            self._segment.steps.append(functools.partial(self._show, op, self._places(op.results)))
        self._segment.work += _WORK_BY_NAME.get(op.name) or _WORK_BY_DIALECT.get(dialect, _OTHER_WORK)

    def _show(self, op: Op, slots: list[int]) -> None:
        if watch := self.core.chip.launch.conditions.watch:
            for slot in slots:
                watch(op, self._values[slot])


def _step(run: Run, values: list[Any], operands: list[int], results: list[int]) -> Step:
    """Scalar loops spend their time here, so the common numbers of operands have closures of their own."""
    result, (first, second, *_) = results[0] if results else 0, (*operands, 0, 0)

    def unary() -> None:
        values[result] = run(values[first])

    def binary() -> None:
        values[result] = run(values[first], values[second])

    def single() -> None:
        values[result] = run(*[values[slot] for slot in operands])

    def effect() -> None:
        run(*[values[slot] for slot in operands])

    def several() -> None:
        for slot, value in zip(results, run(*[values[slot] for slot in operands]), strict=True):
            values[slot] = value

    if len(results) == 1:
        return unary if len(operands) == 1 else binary if len(operands) == 2 else single
    return several if results else effect if operands else run
