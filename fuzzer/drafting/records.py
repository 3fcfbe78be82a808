"""What the watcher is asked to do, and the calls that it saw. All of it is plain data."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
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
    others: tuple[str, ...] = ()  # More files, folders and node IDs for pytest.
    done: frozenset[str] = frozenset()  # The stages that an earlier watcher began, before it died.
    first_serial: int = 0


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
    are_distinct: bool = False  # But for negative ones, which mark padding.
    steps: tuple[float, float] | None = None  # The least and greatest, if it is one row that never falls.
    values: tuple[int, ...] | None = None  # Of a small tensor of integers.
    forms: frozenset[str] = frozenset()  # What all its rows had in common, as "probabilities".


@dataclass(frozen=True)
class TensorSeen:
    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, ...]
    address: int
    storage: int
    digest: int  # Of a sample of its values, whatever their precision.
    elements: Elements
    requires_grad: bool = False
    is_on_host: bool = False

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
    is_in_tests: bool = False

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
class Number:
    """An integer argument of a kernel."""

    name: str
    value: int
    is_constant: bool
    is_bound: bool  # The kernel masks or loops up to it.
    divisors: frozenset[int]  # That the kernel divides it by.
    is_masked: bool  # It is the width of an `arange` that the kernel compares with something else.


@dataclass(frozen=True)
class Pointer:
    """A tensor argument of a kernel."""

    storage: int
    shape: tuple[int, ...]
    steers: bool  # What is loaded from it goes into an address, a mask or a loop.
    scatters: bool  # Into the address of a store.


@dataclass(frozen=True)
class Launch:
    kernel: str
    within: tuple[int, ...]  # As for a call.
    grid: tuple[int, ...]
    numbers: tuple[Number, ...]
    pointers: tuple[Pointer, ...]
    has_dot: bool


@dataclass(frozen=True)
class SetUp:
    """A call that the tests make for its effect on the library."""

    function: Origin
    arguments: str


@dataclass(frozen=True)
class Surroundings:
    set_up: tuple[SetUp, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()  # Of the environment.
    default_device: str = ""


@dataclass(frozen=True)
class Call:
    serial: int
    callee: Callee
    arguments: dict[str, Any]
    defaulted: frozenset[str] = frozenset()
    within: tuple[int, ...] = ()  # The serials of the recorded calls around it.
    top_lines: tuple[tuple[Path, int], ...] = ()  # The top-level statements that led to it.
    surroundings: Surroundings = Surroundings()
    # The rest is filled in when it ends. One that never did has killed the watcher, as only a kernel would.
    outcome: str = "unfinished"  # Or "returned" or "raised".
    launched: bool = True
    changed: frozenset[tuple[object, ...]] = frozenset()  # The views of the tensors that it changed.
    result: Any = None
    error: str = ""
    is_unsupported: bool = False
    was_run: bool = True  # False if a launch was only recorded.
    compares: bool = False  # It is a check, and no launcher.
    literals: frozenset[int] = frozenset()  # In the code that it ran.
    # These two are joined to it afterwards.
    launches: tuple[Launch, ...] = ()
    failed_its_test: bool = False  # Nothing caught what it raised.

    @property
    def tensors(self) -> list[TensorSeen]:
        return [tensor for value in self.arguments.values() for tensor in tensors(value)]

    @property
    def results(self) -> list[TensorSeen]:
        return tensors(self.result)
