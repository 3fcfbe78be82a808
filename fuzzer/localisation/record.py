"""What a recorded run consists of, and a change to one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.mlir import Location, Op, Value
from fuzzer.dtypes import Array

Run = Callable[..., Any]  # From an op's operands to its result, or to a list of them.
Grid = tuple[int, int, int]
# Every load, store and atomic is given these three operands. The third is a load's `other`.
POINTERS, MASK, DATA = range(3)
LAUNCH = "launch"


class Line(NamedTuple):
    file: str
    number: int


class Key(NamedTuple):
    """Names the ops that one edit of the source would change, in every variant and every inlined copy."""

    line: Line  # The user's, even for an op of one of Triton's own functions.
    name: str
    column: int = 0
    within: tuple[Location, ...] = ()  # Those functions.
    ordinal: int = 0


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: str
    line: Line
    grid: Grid
    arguments: Mapping[str, Any]  # The `constexpr` ones too.
    constants: frozenset[str] = frozenset()  # Their names.
    parameters: Mapping[Value, str] = field(default_factory=dict)  # The names of the others, in the IR.

    @property
    def key(self) -> Key:
        return Key(self.line, LAUNCH)


class Access(NamedTuple):
    """The arrays have an item for each lane."""

    region: Pointer
    addresses: Array
    active: Array
    stray: Array


@dataclass(eq=False)
class Event:
    """One op, run once. A tile that repeats a value, along some axes or all, may be held without its repeats."""

    number: int
    op: Op
    key: Key
    launch: Launch
    program: Grid
    shape: tuple[int, ...]
    operands: list[Array]
    origins: list["Event | None"]  # Of the operands. None for an argument.
    results: list[Array]
    controls: list["Event"]  # The loop or the branch that it is in, and its block pointer.
    access: Access | None

    @property
    def line(self) -> Line:
        return self.key.line

    @property
    def name(self) -> str:
        return self.op.name.rpartition(".")[2]

    @property
    def writes(self) -> bool:
        return bool(self.access) and not self.name.endswith("load")

    @property
    def is_empty_loop(self) -> bool:
        return self.name == "for" and bool(self.results[0] >= self.results[1])

    def operand(self, position: int) -> Array:
        """Flat, with all its lanes. So is the next."""
        shape = self.shape if self.access else self.op.operands[position].type.shape
        return np.broadcast_to(self.operands[position], shape).reshape(-1)

    def result(self, position: int = 0) -> Array:
        return np.broadcast_to(self.results[position], self.shape).reshape(-1)


class Node(NamedTuple):
    event: Event
    lane: int


@dataclass
class Record:
    events: list[Event] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)


class Scene(NamedTuple):
    """What a change may look at."""

    arguments: Mapping[str, Any]
    parameters: Mapping[str, Array]  # As the kernel sees them.
    borrowed: Array | None
    inside: Callable[[Array], Array]  # Which of these pointers the op may use.


@dataclass(frozen=True, eq=False)
class Change:
    """A small edit to try: of some ops, or of a launch."""

    keys: frozenset[Key]
    line: Line
    what: str  # Follows "with", as in "other=-inf in place of 0.0".
    cost: float  # Of two that both work, the cheaper is the likelier to be what the author meant.
    on_op: Callable[[Scene, Run, list[Array]], Any] | None = None
    on_launch: Callable[[Launch], Launch] | None = None
    borrows: tuple[Key, int] | None = None  # The latest value of an op's operand, or at -1 of its result.
    widens: bool = False  # The op, and all that is computed from it, is run in 64 bits.


class Lead(NamedTuple):
    """A reason to suspect a line."""

    line: Line
    why: str  # A clause.
    weight: float
    node: Node | None = None  # Where the story of the failure should start.
