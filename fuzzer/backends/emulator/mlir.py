"""Reads MLIR as `--mlir-print-op-generic --mlir-print-debuginfo` prints it: an op a line."""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

DYNAMIC = -(2**63)  # MLIR's mark for a size, offset or stride that an operand gives.

_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ALIAS = re.compile(r"^(#\w+) = (?:loc\((.*)\)|(.*))$", re.MULTILINE)
_USE_OF_ALIAS = re.compile(r"#[a-z]\w*(?=[), \]}])")
_HEAD = re.compile(r'(?:(.*?) = )?"(\d+)"\((.*?)\)(?:\[(.*?)\])?(.*)')
_TYPE = r"(?:tensor|memref)<(?:[^<>]|<[^<>]*>)*>|[!\w.]+(?:<[^<>]*>)?"


class Type(NamedTuple):
    kind: str  # "scalar", "tensor" or "memref".
    element: str
    shape: tuple[int, ...] = ()

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.shape)


class Location(NamedTuple):
    file: str
    line: int
    column: int


@dataclass(eq=False)
class Value:
    type: Type
    block: "Block"
    producer: "Op | None" = None
    users: list["Op"] = field(default_factory=list)
    spelling: str = ""  # The type in full, with its layout and address space.


@dataclass(eq=False)
class Block:
    label: str = ""
    arguments: list[Value] = field(default_factory=list)
    ops: list["Op"] = field(default_factory=list)


@dataclass(eq=False)
class Op:
    name: str
    block: Block
    operands: list[Value]
    successors: list[str]
    strings: list[str]  # The module's string literals; in `attributes` their numbers stand for them.
    attributes: str = ""
    results: list[Value] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)
    stack: tuple[Location, ...] = ()  # Innermost call first.

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    def has(self, name: str) -> bool:
        return re.search(rf"\b{name}\b", self.attributes) is not None

    def find(self, name: str, pattern: str) -> str:
        match = re.search(rf"\b{name} = {pattern}", self.attributes)
        return match[1] if match else ""

    def string(self, name: str) -> str:
        number = self.find(name, r'@?"(\d+)"')
        return self.strings[int(number)] if number else self.find(name, r"@([\w$.]+)")

    def enum(self, name: str) -> str:
        return self.find(name, r"#[\w.]+<(\w+)>")

    def integer(self, name: str) -> int:
        return int(self.find(name, r"(-?\d+)"))

    def integers(self, name: str) -> list[int]:
        return [int(number) for number in re.findall(r"-?\d+", self.find(name, r"array<i\d+(.*?)>"))]

    def groups(self) -> list[list[Value]]:
        """The operands, split as `operandSegmentSizes` says."""
        operands = iter(self.operands)
        return [[next(operands) for _ in range(size)] for size in self.integers("operandSegmentSizes")]

    def walk(self) -> Iterator["Op"]:
        yield self
        for region in self.regions:
            for block in region:
                for op in block.ops:
                    yield from op.walk()


def parse(text: str) -> Op:
    """The module."""
    return _Parser().parse(text)


@functools.lru_cache(maxsize=1024)
def _type(text: str) -> Type:
    match = re.match(r"(tensor|memref)<((?:[\d?]+x)*)([!\w.]+)", text)
    if not match:
        return Type("scalar", text)
    return Type(match[1], match[3], tuple(DYNAMIC if size == "?" else int(size) for size in match[2].split("x")[:-1]))


def _without_aliases(text: str) -> str:
    aliases = {name: location or other for name, location, other in _ALIAS.findall(text)}

    @functools.cache
    def meaning(name: str) -> str:
        return expanded(aliases[name]) if name in aliases else name

    def expanded(part: str) -> str:
        return _USE_OF_ALIAS.sub(lambda use: meaning(use[0]), part)

    return expanded(_ALIAS.sub("", text)) if aliases else text


def _unescape(literal: str) -> str:
    def byte(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else match[1]

    return re.sub(rb"\\([0-9A-F]{2}|.)", byte, literal.encode()).decode(errors="replace")


class _Parser:
    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.strings: list[str] = []
        self.values: dict[str, Value] = {}
        self.top = Block()
        self.open: list[tuple[Op, str]] = []  # Ops whose regions are being read, with the names of their results.

    def parse(self, text: str) -> Op:
        for line in map(str.strip, _without_aliases(_STRING.sub(self.intern, text)).splitlines()):
            if line.startswith("^"):
                self.start_block(line)
            elif line == "}, {":
                self.open[-1][0].regions.append([])
            elif line.startswith("})"):
                self.finish(*self.open.pop(), line[2:])
            elif line:
                self.start(line)
        return self.top.ops[0]

    def intern(self, literal: re.Match[str]) -> str:
        if literal[1] not in self.numbers:
            self.numbers[literal[1]] = len(self.strings)
            self.strings.append(_unescape(literal[1]))
        return f'"{self.numbers[literal[1]]}"'

    def start_block(self, line: str) -> None:
        block = Block(re.split("[(:]", line)[0])
        self.open[-1][0].regions[-1].append(block)
        for name, kind in re.findall(rf"(%\w+): ({_TYPE})", line):
            self.values[name] = Value(_type(kind), block, spelling=kind)
            block.arguments.append(self.values[name])

    def start(self, line: str) -> None:
        head = _HEAD.fullmatch(line)
        if not head:
            raise ValueError(f"not an op in MLIR's generic form: {line[:80]}")
        names, name, operands, successors, rest = head.groups("")
        region = self.open[-1][0].regions[-1] if self.open else [self.top]
        if not region:
            region.append(Block())
        used = [self.values[each] for each in operands.split(", ") if each]
        op = Op(self.strings[int(name)], region[-1], used, successors.split(", "), self.strings)
        op.block.ops.append(op)
        for value in used:
            value.users.append(op)
        if rest.endswith("({"):
            op.attributes = rest[:-2]
            op.regions.append([])
            self.open.append((op, names))
        else:
            self.finish(op, names, rest)

    def finish(self, op: Op, names: str, tail: str) -> None:
        tail, _, location = tail.partition(" loc(")
        attributes, _, signature = tail.rpartition(" : (")
        op.attributes += attributes
        op.stack = tuple(
            Location(self.strings[int(file)], int(line), int(column))
            for file, line, column in re.findall(r'"(\d+)":(\d+):(\d+)', location)
        )
        kinds = re.findall(_TYPE, signature.rpartition("->")[2]) if names else []
        op.results = [Value(_type(kind), op.block, op, spelling=kind) for kind in kinds]
        name, several, _ = names.partition(":")
        for number, result in enumerate(op.results):
            self.values[f"{name}#{number}" if several else name] = result
