"""The state of lowering one kernel: its values, its scratch memory, its sites and its coverage features."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from fuzzer.backends.emulator.compiled import Access, CompiledKernel
from fuzzer.backends.emulator.lowering.numbers import Arithmetic, constant
from fuzzer.backends.emulator.lowering.values import Item, Lanes, Lazy, Reg, View, byte_size, repeated
from fuzzer.backends.emulator.mlir import Block, Location, Op, Value
from fuzzer.backends.emulator.native.assembly import Function, Word
from fuzzer.backends.emulator.native.subset import symbol
from fuzzer.backends.emulator.runtime import records, transfers
from fuzzer.backends.emulator.runtime.records import LANES, LOCAL, Move, State
from fuzzer.cases.case import dense_strides
from fuzzer.errors import Unsupported
from fuzzer.faults import LOST_MASK

Handler = Callable[["Frame", Op], Item | Sequence[Item] | None]
Dispatch = Callable[[Op], Handler]

# Longer chains gain nothing from fusing, and each op in one costs a few of Python's stack frames.
_LONGEST_CHAIN = 24
_CACHE_LINE = 64


class Frame:
    def __init__(self, code: Function, compiled: CompiledKernel, handler: Dispatch, library: str) -> None:
        self.code = code
        self.do = Arithmetic(code)
        self.compiled = compiled
        self.op: Op  # The one being lowered.
        self.functions: Mapping[str, Op] = {}
        self.values: dict[Value, Item] = {}
        # What the loops around the present op do when the clock is read, outermost first.
        self.deadlines: list[Callable[[], None]] = []
        self.flows: list[tuple[set[int], set[int]]] = []  # (to, from) among the views' origins.
        self.written: set[int] = set()
        # For Triton IR, which has no views: the origins of each access, and what a masked lane with no `other` holds.
        self.touched: Mapping[Op, set[int]] = {}
        self.pads_with_poison = False
        self._handler = handler
        self._library = library
        self._sites: dict[object, int] = {}
        self._features: dict[object, int] = {}
        compiled.scratch_bytes = records.MOST_FEATURES

    def lower(self, block: Block, arguments: Sequence[Item] = ()) -> Op:
        """Lowers all but the block's terminator, which it returns."""
        outer = self.op
        self.values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops[:-1]:
            self.op = op
            items = self._handler(op)(self, op) or ()
            for result, item in zip(op.results, [items] if isinstance(items, Item) else items, strict=True):
                self.values[result] = self._evaluated(result, item)
        self.op = outer
        return block.ops[-1]

    def _evaluated(self, value: Value, item: Item) -> Item:
        """Computes a tensor now, unless a single op nearby will."""
        users = [user for user in value.users if user.name != "annotation.mark"]
        if value.type.kind != "tensor" or isinstance(item, Reg) or min(value.type.shape, default=0) < 0:
            return item
        once = len(users) <= 1 and all(user.block is value.block for user in users)
        if isinstance(item, Lazy) and (item.depth == 0 or (once and item.depth < _LONGEST_CHAIN)):
            return item
        return item if once and isinstance(item, View) else self.densify(item)

    # Reading values.

    def reg(self, value: Value) -> Reg:
        return cast(Reg, self.values[value])

    def word(self, value: Value) -> Word:
        text = self.do.resize(self.reg(value), "i64").text
        return text if text.startswith("%") else int(text)

    def known(self, value: Value) -> int:
        text = self.reg(value).text
        if text.startswith("%"):
            raise Unsupported(f"the emulator needs a constant operand for {self.op.name}")
        return int(text)

    def view(self, value: Value) -> View:
        item = self.values[value]
        return item if isinstance(item, View) else self.dense(value)

    def dense(self, value: Value) -> View:
        return self.densify(self.values[value])

    def densify(self, item: Item) -> View:
        return item if isinstance(item, View) and item.is_dense else self.duplicate(item)

    def lazy(self, item: Item) -> Lazy:
        if isinstance(item, Reg):
            return repeated(item, ())
        if isinstance(item, Lazy):
            return item
        view = self.densify(item)
        return Lazy(view.element, view.shape, lambda lanes: self.load(view, lanes))

    def consume(self, value: Value, op: Op) -> View:
        """A buffer with the tensor's contents that `op` may change: its own, if nothing else will look at it."""
        item = self.values[value]
        others = [user for user in value.users if user is not op]
        if isinstance(item, View) and item.owned and value.block is op.block and len(others) + 1 == len(value.users):
            earlier = op.block.ops[: op.block.ops.index(op)] if others else []
            if all(user.name == "tensor.extract" and user in earlier for user in others):
                return item
        return self.duplicate(item)

    # Scratch memory.

    def allocate(self, element: str, shape: Sequence[int]) -> View:
        """Each buffer has a vector of slack, so a loop may finish its last vector."""
        if min(shape, default=0) < 0:
            raise Unsupported(f"the emulator needs a fixed shape for {self.op.name}")
        base, count = self.compiled.scratch_bytes, math.prod(shape)
        self.compiled.scratch_bytes += -(-(count + LANES) * byte_size(element) // _CACHE_LINE) * _CACHE_LINE
        if self.compiled.scratch_bytes > records.ARENA_BYTES:
            raise Unsupported(f"the kernel's tensors need more than the emulator's {records.ARENA_BYTES >> 20} MiB")
        return View(element, base, 0, tuple(shape), dense_strides(shape), capacity=count, owned=True)

    def duplicate(self, item: Item) -> View:
        view = self.allocate(item.element, () if isinstance(item, Reg) else item.shape)
        self.assign(view, item)
        return view

    def assign(self, target: View, item: Item) -> None:
        """Fills a view of scratch."""
        if isinstance(item, View):
            self.transfer(LOCAL, target, item)
        elif target.is_dense and target.count == target.capacity:  # A sweep may run on to the end of its vector.
            compute = self.lazy(item).compute
            with self.sweep(target.count) as lanes:
                self.store(target, lanes, compute(lanes))
        elif isinstance(item, Reg) or item.depth == 0:
            one = self.duplicate(self.lazy(item).compute(Lanes(0, False)))
            self.assign(target, replace(one, sizes=target.sizes, strides=(0,) * len(target.sizes)))
        else:
            self.assign(target, self.duplicate(item))

    @contextmanager
    def sweep(self, count: Word) -> Iterator[Lanes]:
        if isinstance(count, int) and count <= LANES:
            yield Lanes(0, count > 1)
        else:
            with self.code.loop(count, LANES) as loop:
                yield Lanes(loop.index, True)

    def pointer(self, view: View, index: Word = 0) -> str:
        return self.code.offset("%arena", self.code.add(view.base, self.code.multiply(index, byte_size(view.element))))

    def load(self, view: View, lanes: Lanes) -> Reg:
        """Unchecked, as is `store`. The index counts from the start of the scratch buffer."""
        stored = Reg("", "i8" if view.element == "i1" else view.element, lanes.wide)
        pointer = self.pointer(view, lanes.start)
        stored = stored._replace(text=self.code.value(f"load {stored.kind}, ptr {pointer}, align 1"))
        return self.do.compare("ne", stored, 0) if view.element == "i1" else stored

    def store(self, view: View, lanes: Lanes, value: Reg) -> None:
        if value.element == "i1":
            value = self.do.resize(value, "i8", signed=False)
        self.code.do(f"store {self.do.spread(value, lanes.wide)}, ptr {self.pointer(view, lanes.start)}, align 1")

    def poison(self, element: str) -> Reg:
        integer = "i1" if element == "i1" else f"i{8 * byte_size(element)}"
        return self.do.cast("bitcast", self.do.resize(Reg(self.state("poison"), "i64"), integer), element)

    # The run-time library.

    def state(self, name: str) -> str:
        return self.code.value(f"load i64, ptr {self.state_field(name)}")

    def state_field(self, name: str) -> str:
        return self.code.offset("%fields", State.position(name), "i64")

    def call(self, function: Callable[..., object], *arguments: Word) -> Reg:
        """Calls a function of the library, with the state first."""
        return Reg(self.code.call("i64", symbol(function), *(("i64", each) for each in ("%state", *arguments))), "i64")

    def stop_if(self, result: Reg) -> None:
        self.code.continue_if(self.do.compare("eq", result, 0).text, "done")

    def transfer(self, mode: int, near: View, far: View, action: str = "read") -> None:
        """A checked copy. The sizes are those of `far`. What is known now is put in a table, to keep the code short."""
        code, size = self.code, byte_size(far.element)
        near_size = byte_size(near.element)
        axes = _merged(list(zip(far.sizes, near.strides, far.strides, strict=True)))
        fields = {
            "mode": mode,
            "site": self.site(action, self._caveat(mode), far.origins),
            "size": size,
            "rank": len(axes),
            "near": code.add(near.base, code.multiply(near.offset, near_size)),
            "near_start": near.base,
            "near_bytes": near.capacity * near_size,
            "far": code.add(far.base, code.multiply(far.offset, size)),
            "far_start": far.base if far.region is None else 0,
            "far_bytes": far.capacity * size,
            "region": far.region or 0,
        }
        words = [fields[name] for name in Move.__annotations__]
        for count, near_stride, far_stride in axes:
            words += [count, code.multiply(near_stride, near_size), code.multiply(far_stride, size)]
        table = code.module.table([word if isinstance(word, int) else 0 for word in words])
        for position, word in enumerate(words):
            if isinstance(word, str):
                code.do(f"store i64 {word}, ptr {code.offset(table, position, 'i64')}")
        self.call(transfers.transfer, f"ptrtoint (ptr {table} to i64)")
        if mode >= records.WRITE:
            self.flows.append((self.written, far.origins))

    # Sites and coverage.

    def _caveat(self, mode: int) -> str:
        """A load that comes with a select of its own has lost its mask, and a correct kernel may overrun there."""
        op = self.op
        loads = mode in (records.READ, records.PEEK) and op.name in ("memref.copy", "memref.load")
        if loads and any(each.name == "arith.select" and each.stack == op.stack for each in op.block.ops):
            return LOST_MASK
        return ""

    def is_in_library(self, place: Location) -> bool:
        return place.file.startswith(self._library)

    def site(self, action: str, message: str = "", origins: set[int] | None = None) -> int:
        """The number of the present op's site. Copies of one op, as from unrolling, share it."""
        # Triton's own library functions are inlined too, and their lines tell the user nothing.
        places = [place for place in self.op.stack if not self.is_in_library(place)]
        place = next(iter(places or self.op.stack), Location("", 0, 0))
        key = (place, action, message, frozenset(origins or ()))
        if key not in self._sites:
            if len(self._sites) == records.MOST_SITES:
                raise Unsupported(f"the kernel has more than the emulator's {records.MOST_SITES} memory accesses")
            self._sites[key] = len(self._sites)
            self.compiled.sites.append(Access(place.file, place.line, action, message))
        return self._sites[key]

    def cover(self, what: str, outcomes: int, outcome: Reg | int) -> None:
        """Notes which of its outcomes the present op had. Variants of a kernel share their features."""
        features = self.compiled.features
        key = (self.compiled.name, [place[1:] for place in self.op.stack], what)
        first = self._features.setdefault(repr(key), len(features))
        if first + outcomes > records.MOST_FEATURES:
            return
        if first == len(features):
            features += [zlib.crc32(repr((key, each)).encode()) for each in range(outcomes)]
        index = constant(outcome, "i64") if isinstance(outcome, int) else self.do.resize(outcome, "i64", signed=False)
        self.code.do(f"store i8 1, ptr {self.code.offset('%arena', self.code.add(first, index.text))}")


def _merged(axes: list[tuple[Word, Word, Word]]) -> list[tuple[Word, Word, Word]]:
    """Axes of (count, stride, stride), without those of size 1 and with neighbours that continue each other joined."""
    merged: list[tuple[Word, Word, Word]] = []
    for axis in axes:
        match [*merged[-1:], axis]:
            case [*_, (1, _, _)]:
                pass
            case [(int(outer), *strides), (int(count), int(near), int(far))] if strides == [count * near, count * far]:
                merged[-1] = (outer * count, near, far)
            case _:
                merged.append(axis)
    return merged or [(1, 0, 0)]
