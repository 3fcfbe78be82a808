"""The table of handlers, and what they are given."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from fuzzer.backends.emulator.hivm.chip import Core
from fuzzer.backends.emulator.hivm.numbers import DType, dtype_of
from fuzzer.backends.emulator.mlir import DYNAMIC, Block, Op, Value
from fuzzer.errors import Unsupported

# Gives the op's result, or a sequence of them if it has several.
Run = Callable[..., Any]


class Context(Protocol):
    core: Core
    functions: dict[str, Op]
    on_arrays: bool  # In the body of a structured op, where a scalar stands for many.
    indices: list[Any]  # There, the positions that it stands for.

    def body(self, block: Block) -> Run:
        """A function from the block's arguments to the list that it yields."""


Handler = Callable[[Op, Context], Run | None]  # None for an op with no effect.

HANDLERS: dict[str, Handler] = {}
FOLDED: set[str] = set()  # Ops that run only once if their operands are constants.


def handles(dialect: str, names: str, *, folds: bool = False) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        for name in names.split():
            HANDLERS[f"{dialect}.{name}"] = handler
            if folds:
                FOLDED.add(f"{dialect}.{name}")
        return handler

    return register


def refusal(what: str) -> Unsupported:
    return Unsupported(f"the executor of the later passes cannot run {what}")


def short_name(op: Op) -> str:
    return op.name.rpartition(".")[2]


def dtype(value: Value) -> DType:
    return dtype_of(value.type.element)


def is_set(op: Op, name: str) -> bool:
    return op.find(name, r"(\w+)") == "true"


def segments(op: Op) -> list[slice]:
    """Where each group of operands is."""
    found, start = [], 0
    for size in op.integers("operandSegmentSizes"):
        found.append(slice(start, start + size))
        start += size
    return found


def merged(static: Sequence[int], dynamic: Sequence[int]) -> tuple[int, ...]:
    """The static numbers, with operands in the places that are marked for them."""
    if not dynamic:
        return tuple(static)
    rest = iter(dynamic)
    return tuple([int(next(rest)) if each == DYNAMIC else each for each in static])


def as_results(op: Op, values: Sequence[Any]) -> Any:
    return values[0] if len(op.results) == 1 else values
