"""Writes LLVM IR as text. llvmlite's own builder has no vector intrinsics and is several times slower."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

# A 64-bit integer: known now, or the name of a register.
Word = int | str


@dataclass
class Module:
    definitions: dict[str, str] = field(default_factory=dict)
    declarations: dict[str, str] = field(default_factory=dict)

    def table(self, words: list[int]) -> str:
        """A new writable array with these contents."""
        name = f"table.{len(self.definitions)}"
        contents = ", ".join(f"i64 {word}" for word in words)
        self.definitions[name] = f"@{name} = private global [{len(words)} x i64] [{contents}]"
        return f"@{name}"

    def __str__(self) -> str:
        external = [text for name, text in self.declarations.items() if name not in self.definitions]
        return "\n".join([*self.definitions.values(), *external])


@dataclass
class Loop:
    """A counted loop that is being written."""

    index: str
    _function: "Function"
    _carried: dict[str, list[str]] = field(default_factory=dict)

    def carry(self, kind: str, first: str) -> str:
        """A register that holds `first`, then what `update` gave it in the last trip. It outlives the loop."""
        name = self._function.fresh("%")
        self._carried[name] = [kind, first, name]
        return name

    def update(self, carried: str, value: str) -> None:
        self._carried[carried][2] = value


class Function:
    def __init__(self, module: Module, name: str, header: str) -> None:
        self.module = module
        self._name = name
        self._header = header
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def finish(self) -> None:
        lines = [f"define {self._header} nounwind {{", *self._variables, *self._lines, "}"]
        self.module.definitions[self._name] = "\n".join(lines)

    def fresh(self, prefix: str = "") -> str:
        return f"{prefix}v{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def value(self, instruction: str) -> str:
        name = self.fresh("%")
        self.do(f"{name} = {instruction}")
        return name

    def variable(self, kind: str) -> str:
        name = self.fresh("%")
        self._variables.append(f"{name} = alloca {kind}")
        return name

    def call(self, returns: str, name: str, *arguments: tuple[str, Word]) -> str:
        self.module.declarations[name] = f"declare {returns} @{name}({', '.join(kind for kind, _ in arguments)})"
        return self.value(f"call {returns} @{name}({', '.join(f'{kind} {value}' for kind, value in arguments)})")

    def add(self, left: Word, right: Word) -> Word:
        if isinstance(left, int) and isinstance(right, int):
            return _wrapped(left + right)
        return left if right == 0 else right if left == 0 else self.value(f"add i64 {left}, {right}")

    def multiply(self, left: Word, right: Word) -> Word:
        if isinstance(left, int) and isinstance(right, int):
            return _wrapped(left * right)
        if 0 in (left, right):
            return 0
        return left if right == 1 else right if left == 1 else self.value(f"mul i64 {left}, {right}")

    def offset(self, pointer: str, count: Word, kind: str = "i8") -> str:
        return pointer if count == 0 else self.value(f"getelementptr {kind}, ptr {pointer}, i64 {count}")

    def start(self, label: str) -> None:
        self.do(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def enter(self, label: str) -> None:
        """Falls through into a new block."""
        self.jump(label)
        self.start(label)

    def continue_if(self, condition: str, otherwise: str) -> None:
        label = self.fresh()
        self.do(f"br i1 {condition}, label %{label}, label %{otherwise}")
        self.start(label)

    def leave(self, instruction: str) -> None:
        """Ends the block. What is written next is unreachable, but well formed."""
        self.do(instruction)
        self.start(self.fresh())

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        after = self.fresh()
        self.continue_if(condition, after)
        yield
        self.enter(after)

    @contextmanager
    def loop(self, count: Word, step: int = 1) -> Iterator[Loop]:
        before, head, latch, after = (self.fresh() for _ in range(4))
        loop = Loop(self.fresh("%"), self)
        self.enter(before)
        self.enter(head)
        phis = len(self._lines)
        self.do("")
        self.continue_if(self.value(f"icmp slt i64 {loop.index}, {count}"), after)
        yield loop
        self.enter(latch)
        carried = {loop.index: ["i64", "0", self.value(f"add i64 {loop.index}, {step}")], **loop._carried}
        self._lines[phis] = "\n".join(
            f"{name} = phi {kind} [{first}, %{before}], [{later}, %{latch}]"
            for name, (kind, first, later) in carried.items()
        )
        self.jump(head)
        self.start(after)


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63
