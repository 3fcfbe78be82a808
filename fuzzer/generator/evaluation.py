"""Runs a kernel in NumPy, with nothing of Triton's, and refuses any run whose result the language leaves open."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fuzzer.dtypes import DTYPES, Array, finite_range
from fuzzer.generator.arithmetic import apply, exact, held, require
from fuzzer.generator.memory import Memory
from fuzzer.generator.slicing import outputs
from fuzzer.generator.tree import FLOATS, Assign, Body, Branch, Effect, Expr, Kernel, Loop, Return, Shape

# A number for each scalar parameter, and for each buffer a pattern of values that it repeats.
Inputs = Mapping[str, Any]
Facts = dict[Expr, set[str]]  # What each access or fold met, that the kernel's text does not show.

LARGE, NOT_FINITE, NO_LANE = "large values", "non-finite values", "mask: no lane"
BEFORE, PAST, OVERLAP = "block: starts before its tensor", "block: starts past its tensor", "block: rows overlap"
AGAINST = "block: strides against its order"
FACTS = frozenset([LARGE, NOT_FINITE, NO_LANE, BEFORE, PAST, OVERLAP, AGAINST])
EVERY_OTHER = "address: stride 2"  # As a rule the text shows it too.
_MOST_TRIPS = 64


@dataclass(frozen=True)
class Evaluation:
    arguments: dict[str, Any]  # With each buffer cut to its length.
    expected: dict[str, Array]  # Of the buffers that the kernel may write.
    facts: Facts
    seen: dict[Expr, Array]  # The last value of each expression, if asked for.


class _Block(NamedTuple):
    base: Array
    sizes: list[int]
    strides: list[int]
    offsets: list[int]
    order: Shape


def evaluate(kernel: Kernel, inputs: Inputs, slack: int = 0, watching: bool = False) -> Evaluation:
    """Raises Invalid. Each buffer ends `slack` elements after the last that an active lane touches."""
    memory, parameters, written = Memory(), kernel.parameters(), outputs(kernel)
    may_race = written if math.prod(kernel.grid) > 1 else ()
    buffers = [each for each in parameters if each.op == "buffer"]
    with np.errstate(all="ignore"):
        given = {each.name: memory.add(each.dtype, inputs[each.name], each.name in may_race) for each in buffers}
        given |= {each.name: held(inputs[each.name], each.dtype) for each in parameters if each.op == "scalar"}
        run = _Run(memory, (*kernel.grid, 1, 1)[:3], watching)
        for memory.program, place in enumerate(itertools.product(*map(range, run.grid))):
            run.place, run.names = place, dict(given)
            run.execute(kernel.body)
        arguments, expected = {each.name: inputs[each.name] for each in parameters}, {}
        for each, buffer in zip(buffers, memory.buffers, strict=True):
            after = buffer.values[: max(buffer.reach, 1) + slack].astype(DTYPES[each.dtype])
            arguments[each.name] = inputs[each.name].take(np.arange(len(after)), mode="wrap").astype(after.dtype)
            if each.name in written:
                expected[each.name] = after
    return Evaluation(arguments, expected, dict(run.facts), run.seen)


class _Run:
    def __init__(self, memory: Memory, grid: tuple[int, ...], watching: bool) -> None:
        self.memory, self.grid, self.watching = memory, grid, watching
        self.place: tuple[int, ...] = ()
        self.names: dict[str, Any] = {}
        self.facts: defaultdict[Expr, set[str]] = defaultdict(set)
        self.seen: dict[Expr, Array] = {}

    def execute(self, body: Body) -> bool:
        """Returns whether the program has returned."""
        for statement in body:
            match statement:
                case Assign(name, value):
                    self.names[name] = self.value(value)
                case Effect(value):
                    self._access(value, list(map(self.value, value.args)), uses_result=False)
                case Branch(condition, then, otherwise) if self.execute(then if self.value(condition) else otherwise):
                    return True
                case Loop():
                    self._repeat(statement)
                case Return(condition) if self.value(condition):
                    return True
        return False

    def _repeat(self, loop: Loop) -> None:
        count, end, step = (int(self.value(each)) for each in (loop.start, loop.end, loop.step))
        require(step > 0 or (step < 0 and loop.step.op == "const"), "only a constant step may count down")
        require(max(abs(count), abs(end), abs(step)) < 2**30, "the counter may overflow")
        for trip in itertools.count():
            # The guard comes first, since its loads happen even when the counter ends the loop.
            if (loop.guard and not self.value(loop.guard)) or (end - count) * step <= 0:
                return
            require(trip < _MOST_TRIPS, "the loop is too long")
            self.names[loop.counter] = held(count, loop.counter_type.dtype)
            self.execute(loop.body)
            if loop.style == "while":
                require((end, step) == (self.value(loop.end), self.value(loop.step)), "the loop's bounds move")
            count += step

    def value(self, node: Expr) -> Any:
        result = self._computed(node) if node.args else self._leaf(node)
        if self.watching and node.type.kind == "value":
            self.seen[node] = result
        return result

    def _leaf(self, node: Expr) -> Any:
        if node.op in ("const", "arange"):
            return _constant(node)
        if node.op in ("program_id", "num_programs"):
            return held((self.place if node.op == "program_id" else self.grid)[node.attrs[0]], "int32")
        return self.names[node.attrs[0]]

    def _computed(self, node: Expr) -> Any:
        args = list(map(self.value, node.args))
        if node.op in ("load", "block_load", "atomic", "cas"):
            return self._access(node, args, uses_result=True)
        if node.op == "block":
            numbers, rank = list(map(int, args[1:])), len(node.shape)
            require(min(numbers[: 2 * rank]) >= 0, "a block's tensor has a negative size or stride")
            return _Block(args[0], numbers[:rank], numbers[rank : 2 * rank], numbers[2 * rank :], node.attrs[1])
        if node.op == "descriptor":
            numbers, rank = list(map(int, args[1:])), len(node.shape)
            sizes, strides, offsets = numbers[:rank], numbers[rank : 2 * rank - 1], numbers[2 * rank - 1 :]
            steps = np.array([*strides, offsets[-1]]) * DTYPES[node.dtype].itemsize
            require(min(sizes) > 0 and min(numbers) >= 0, "a descriptor has no tensor, or starts before it")
            require(np.append(steps, args[0]) % 16 == 0, "a descriptor is not aligned")
            return _Block(args[0], sizes, [*strides, 1], offsets, tuple(reversed(range(rank))))
        if node.op == "advance":
            return args[0]._replace(offsets=[old + int(by) for old, by in zip(args[0].offsets, args[1:], strict=True)])
        if node.op in ("reduce", "scan"):
            self._note_extremes(node, args[0])
        return apply(node, args)

    def _note_extremes(self, node: Expr, values: Array) -> None:
        if not ((values > -127) & (values < 127)).all():
            self.facts[node].add(LARGE if np.isfinite(values).all() else NOT_FINITE)

    def _access(self, node: Expr, args: list[Any], uses_result: bool) -> Array:
        op, dtype, shape, memory = node.op, node.dtype, node.shape, self.memory
        if op.startswith("block"):
            addresses, active = self._lanes(node, args[0])
        else:
            masks = args[1:2] if op == "load" else [] if op == "cas" else args[2:]
            addresses, active = args[0], _filled(masks[0] if masks else True, shape, "bool")
            if masks and masks[0].size > 1 and not active.any():
                self.facts[node].add(NO_LANE)
        if shape[-1:] > (1,) and addresses.item(1) - addresses.item(0) == 2 * DTYPES[dtype].itemsize:
            self.facts[node].update([EVERY_OTHER] * (not np.diff(addresses, 2).any()))
        addresses = addresses[active]
        written = [] if "load" in op else args[1 : 2 + (op == "cas")]
        operands = [_filled(each, shape, dtype)[active] for each in written]
        fill = args[2] if op == "load" and args[1:] else math.nan if node.attrs[1:] == ("nan",) else 0
        result = _filled(fill, shape, dtype)
        if op.endswith("store"):
            memory.store(addresses, dtype, operands[0])
        elif op == "atomic":
            result[active] = memory.update(addresses, dtype, operands[0], node.attrs[0], uses_result)
        else:
            result[active] = old = memory.load(addresses, dtype)
            if op == "cas":
                # It compares bits, and those of a NaN and the sign of a zero are open.
                require(dtype not in FLOATS or np.abs(operands[0]) > 0, "a comparison of bits is open")
                memory.store(addresses, dtype, np.where(old == operands[0], operands[1], old))
            self._note_extremes(node, old)
        return result

    def _lanes(self, node: Expr, block: _Block) -> tuple[Array, Array]:
        addresses, active, facts = block.base, np.ones(node.shape, bool), self.facts[node]
        for axis, lanes in enumerate(np.indices(node.shape)):
            size, start = block.sizes[axis], block.offsets[axis]
            inside = (lanes + start >= 0) & (lanes + start < size)
            require(axis in node.attrs[0] or inside, "a block leaves its tensor along an unchecked axis")
            addresses = addresses + (lanes + start) * block.strides[axis] * DTYPES[node.dtype].itemsize
            active &= inside
            facts.update([BEFORE] * (start < 0), [PAST] * (start >= size))
        steps = sorted(zip(block.strides, block.sizes, strict=True))
        overlaps = any(inner * max(size, 2) > outer for (inner, size), (outer, _) in itertools.pairwise(steps))
        if overlaps or not steps[0][0]:
            facts.add(OVERLAP)
        elif [block.strides[axis] for axis in block.order] != sorted(block.strides):
            facts.add(AGAINST)
        return addresses, active


@functools.lru_cache(maxsize=1024)
def _constant(node: Expr) -> Array:
    (first,) = node.attrs
    if node.op == "arange":
        return np.arange(first, first + node.shape[0], dtype=np.int32)
    if node.dtype not in FLOATS:
        least, most = finite_range(DTYPES[node.dtype])
        require(least < first <= most or first == 0, "Triton would give the literal a wider type")
    return exact(held(first, node.dtype), node.dtype)


def _filled(values: Any, shape: Shape, dtype: str) -> Array:
    result = np.empty(shape, held(0, dtype).dtype)
    result[...] = values
    return result


def is_approximate(kernel: Kernel) -> bool:
    return any(node.type.kind == "rounded" for node in kernel.nodes())
