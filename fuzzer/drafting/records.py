"""What the watcher is asked to do, and what it saw. All of it is plain data."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fuzzer.backends.interface import Settings

Kind = inspect._ParameterKind


@dataclass(frozen=True)
class Job:
    path: Path
    node: str  # What follows the path in a pytest node ID.
    is_test: bool
    arguments: tuple[str, ...]
    launcher: str  # As the user named it, or empty. So is the next.
    reference: str
    settings: Settings


@dataclass(frozen=True)
class Origin:
    """Where something can be imported from. With no module, `path` is an expression that needs only torch."""

    module: str
    path: str  # Its attributes, dotted.
    file: Path | None = None
    folder: Path | None = None  # What must be on the import path, if the module is not installed.


@dataclass(frozen=True)
class Opaque:
    """A value that cannot be written down."""

    what: str


@dataclass(frozen=True)
class Device:
    """Any name for the card."""


@dataclass(frozen=True)
class Dtype:
    name: str


@dataclass(frozen=True)
class Elements:
    count: int = 0
    lowest: tuple[float, ...] = ()  # The two lowest distinct finite values, from the outside in. So is the next.
    highest: tuple[float, ...] = ()
    specials: tuple[str, ...] = ()  # Of "nan", "inf" and "-inf".
    total: int = 0  # This and the next are known of integers only.
    are_distinct: bool = False
    steps: tuple[float, float] | None = None  # The least and greatest, if it is one row that never falls.


@dataclass(frozen=True)
class TensorSeen:
    shape: tuple[int, ...]
    dtype: str
    layout: str  # The narrowest of the specs' three that holds it.
    strides: tuple[int, ...]
    address: int
    digest: int  # Of its values, whatever their precision.
    elements: Elements
    requires_grad: bool = False

    @property
    def view(self) -> tuple[object, ...]:
        return self.address, self.dtype, self.shape, self.strides


@dataclass(frozen=True)
class Group:
    """A container, or an object that its constructor can make again, with something in it that is not plain."""

    maker: str | Origin  # "tuple", "list", "dict", or a class.
    items: tuple[tuple[Any, Any], ...]  # By index, key or keyword.


def leaves(value: object) -> Iterator[object]:
    if isinstance(value, Group):
        for _, item in value.items:
            yield from leaves(item)
    else:
        yield value


def tensors(value: object) -> list[TensorSeen]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, TensorSeen)]


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind = Kind.POSITIONAL_OR_KEYWORD
    has_default: bool = False

    @property
    def is_starred(self) -> bool:
        return self.kind in (Kind.VAR_POSITIONAL, Kind.VAR_KEYWORD)


@dataclass(frozen=True)
class Callee:
    name: str  # Qualified within its module.
    module: str
    origin: Origin | None  # None if it lives inside a function.
    parameters: tuple[Parameter, ...]
    aliases: frozenset[str] = frozenset()
    folders: tuple[Path, ...] = ()  # That the run had put on the import path, and imported from.

    def closeness(self, written: str) -> int:
        """How surely that name means this function: 0 if not at all."""
        name = dotted(written)
        own = {self.name, *self.aliases}
        if any(f".{self.module}.{each}".endswith(f".{name}") for each in own):
            return 2
        return int(any(name.endswith(f".{each}") for each in own))  # By way of a package that passes it on.


def dotted(written: str) -> str:
    """`ops.py::softmax` and `ops:softmax` as `ops.softmax`."""
    file, separator, name = written.strip().removesuffix("()").replace("::", ":").rpartition(":")
    return f"{Path(file).name.removesuffix('.py')}.{name}" if separator else name


@dataclass(frozen=True)
class Call:
    serial: int
    callee: Callee
    arguments: dict[str, Any]
    defaulted: frozenset[str] = frozenset()
    within: tuple[int, ...] = ()  # The serials of the recorded calls around it.
    top_lines: tuple[tuple[Path, int], ...] = ()  # The top-level statements that led to it.
    # The rest is filled in when it ends. One that never did has killed the watcher, as only a kernel would.
    outcome: str = "unfinished"  # Or "returned" or "raised".
    launched: bool = True
    changed: frozenset[tuple[object, ...]] = frozenset()  # The views of the tensors that it changed.
    result: Any = None

    @property
    def tensors(self) -> list[TensorSeen]:
        return [tensor for value in self.arguments.values() for tensor in tensors(value)]


@dataclass(frozen=True)
class Ending:
    """How the script or the tests ended."""

    trouble: str  # Empty if all went well.


@dataclass
class Observation:
    calls: list[Call] = field(default_factory=list)
    reference: Callee | None = None  # The one that the job names, if it was found.
    trouble: str = ""
    output: str = ""  # The end of what the run printed.
