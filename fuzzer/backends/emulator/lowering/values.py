"""What an MLIR value becomes: a register, a view of memory, or a tensor that is yet to be computed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fuzzer.backends.emulator.native.assembly import Word
from fuzzer.backends.emulator.runtime.records import LANES
from fuzzer.cases.case import dense_strides
from fuzzer.errors import Unsupported

# Floats narrower than 32 bits travel as their bits, so that moving one never changes it.
_REGISTERS = {
    "i1": "i1", "i8": "i8", "i16": "i16", "i32": "i32", "i64": "i64", "index": "i64",
    "f16": "i16", "bf16": "i16", "f32": "float", "f64": "double", "f8E4M3FN": "i8", "f8E5M2": "i8",
}  # fmt: skip
_BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64}


def register_type(element: str) -> str:
    if element not in _REGISTERS:
        raise Unsupported(f"the emulator has no type {element}")
    return _REGISTERS[element]


def bit_width(element: str) -> int:
    return _BITS[register_type(element)]


def byte_size(element: str) -> int:
    return max(bit_width(element) // 8, 1)


def is_float(element: str) -> bool:
    return not element.startswith("i")


def shaped(kind: str, wide: bool) -> str:
    return f"<{LANES} x {kind}>" if wide else kind


class Reg(NamedTuple):
    """One element, or a vector of them if it is `wide`."""

    text: str
    element: str
    wide: bool = False

    @property
    def kind(self) -> str:
        return shaped(register_type(self.element), self.wide)

    def __str__(self) -> str:
        return f"{self.kind} {self.text}"


@dataclass(frozen=True)
class View:
    """A memref, or a tensor in scratch. Offset, sizes and strides count elements."""

    element: str
    base: Word  # An address; for scratch, the buffer's place in the arena.
    offset: Word
    sizes: tuple[Word, ...]
    strides: tuple[Word, ...]
    region: Word | None = None  # As Move.region; None for scratch.
    origins: set[int] = field(default_factory=set)  # The values that `region` may take.
    capacity: int = 0  # The elements in the scratch buffer.
    owned: bool = False  # No other value shares the buffer.

    @property
    def shape(self) -> tuple[int, ...]:
        shape = tuple(size for size in self.sizes if isinstance(size, int))
        if shape != self.sizes:
            raise Unsupported("the emulator cannot compute with a tensor whose size is known only at run time")
        return shape

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether it is the start of a scratch buffer in row-major order, and so needs no bounds check."""
        if self.region is not None or self.offset != 0 or not all(isinstance(size, int) for size in self.sizes):
            return False
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return self.count <= self.capacity and all(size == 1 or stride == dense for size, stride, dense in axes)


class Lanes(NamedTuple):
    """The element, or vector of elements, that a loop over a flattened tensor has reached."""

    start: Word
    wide: bool


@dataclass(frozen=True)
class Lazy:
    """A tensor that is computed in the loop of the op that uses it."""

    element: str
    shape: tuple[int, ...]
    compute: Callable[[Lanes], Reg]
    depth: int = 1  # The longest chain of ops in it. 0 for one repeated value, which is free to use anywhere.


def repeated(value: Reg, shape: tuple[int, ...]) -> Lazy:
    return Lazy(value.element, shape, lambda lanes: value, depth=0)


Item = Reg | View | Lazy


def shared(item: Item) -> Item:
    return replace(item, owned=False) if isinstance(item, View) else item
