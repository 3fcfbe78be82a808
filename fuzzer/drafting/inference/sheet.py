"""The draft as it grows: its names, inputs, imports and remarks, and how a value is written in it."""

import ast
import itertools
import keyword
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fuzzer.drafting.records import Dtype, Origin

# What the draft's own code and the expressions in specs use.
_RESERVED = (
    "is_steady torch triton math os sys Path script Choice Derived Float Int Tensor result written value max inf nan"
)
_BUILT_IN = "dict float getattr int len list min range tuple zip"
_MOST_SHOWN = 6


@dataclass(frozen=True)
class Entry:
    spec: str
    remark: str = ""  # What was seen.
    guess: str = ""


@dataclass
class Sheet:
    inputs: dict[str, Entry] = field(default_factory=dict)
    keywords: dict[str, Entry] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    tolerance: tuple[float, float] | None = None  # Within which a case's answer must be steady: rtol and atol.
    guesses: list[str] = field(default_factory=list)  # Those that belong to no one line.
    gaps: list[str] = field(default_factory=list)  # What the user must write before the draft can run.
    imports: dict[Origin, str] = field(default_factory=dict)  # Of a module's global, with its name here.
    definitions: list[str] = field(default_factory=list)  # Constants and functions that go before the target.
    functions: dict[str, str] = field(default_factory=dict)  # The names of those functions, by the rest of their text.
    rows: dict[str, dict[int, Any]] = field(default_factory=dict)  # What a drawn input was in each call.
    choices: dict[str, list[Any]] = field(default_factory=dict)
    taken: set[str] = field(default_factory=lambda: {*_RESERVED.split(), *_BUILT_IN.split()})

    def name(self, *preferred: str) -> str:
        """The first that is free, or else the first with a number."""
        legal = [_identifier(written) for written in preferred]
        numbered = (f"{legal[0]}_{number}" for number in itertools.count(2))
        free = next(each for each in itertools.chain(legal, numbered) if each not in self.taken)
        self.taken.add(free)
        return free

    def name_anyway(self, name: str) -> str:
        """For the target, which has the launcher's name even where that hides a builtin."""
        self.taken.add(name := _identifier(name))
        return name

    def drawn(self, name: str, spec: str) -> None:
        self.inputs[name] = Entry(spec)

    def choice(self, name: str, row: Mapping[int, object], order: Callable[[Any], Any] = lambda _: 0) -> str:
        """The spec that draws the values which that input had in the calls."""
        self.rows[name] = dict(row)
        self.choices[name] = sorted({repr(value): value for value in row.values()}.values(), key=order)
        return f"Choice({', '.join(map(literal, self.choices[name]))})"

    def imported(self, origin: Origin) -> str:
        """An expression for it."""
        if not origin.module:
            return f"({origin.path})"
        if origin.module.partition(".")[0] in ("torch", "triton", "math"):
            return f"{origin.module}.{origin.path}".rstrip(".")
        head, dot, rest = origin.path.partition(".")
        key = Origin(origin.module, head, origin.file, origin.folder)
        if key not in self.imports:
            # `target` is no reserved name, since many a launcher has such a parameter. And pytest would take a
            # `test...` in an export for a test.
            last = origin.module.rpartition(".")[2]
            names = (
                [*[head] * (head != "target" and not head.lower().startswith("test")), f"real_{head}", f"{last}_{head}"]
                if head
                else [last, f"{last}_module"]
            )
            self.imports[key] = self.name(*names)
        return f"{self.imports[key]}{dot}{rest}"

    def code_for(self, value: object) -> str:
        return self.imported(value) if isinstance(value, Origin) else literal(value)

    def needs(self, code: str) -> list[str]:
        """The inputs that this code uses."""
        used = names_in(code)
        return [name for name in self.inputs if name in used]

    def all_guesses(self) -> list[str]:
        own = (each.guess for each in (*self.inputs.values(), *self.keywords.values()) if each.guess)
        return list(dict.fromkeys([*self.guesses, *own]))


def names_in(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


def derived(code: str) -> str:
    """The spec that computes this from the inputs that it names."""
    needs = sorted(names_in(code) - {"torch", "triton", "math", "max", *_BUILT_IN.split()})
    return f"Derived(lambda {', '.join(needs)}: {code})"


def _identifier(written: str) -> str:
    name = "".join(each if f"_{each}".isidentifier() else "_" for each in unicodedata.normalize("NFKC", written))
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


def literal(value: object) -> str:
    """Of a plain value. Whatever a string holds, it stays a string."""
    if isinstance(value, tuple | list):
        return sequence(map(literal, value), isinstance(value, list))
    if isinstance(value, Dtype):
        return f"torch.{value.name}"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return f'"{repr(value)[1:-1]}"' if isinstance(value, str) and not re.search("['\"]", value) else repr(value)


def sequence(items: Iterable[str], is_list: bool = False) -> str:
    parts = list(items)
    return f"[{', '.join(parts)}]" if is_list else f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def seen(values: Iterable[object]) -> str:
    """A remark on the numbers that were seen."""
    distinct = sorted({value for value in values if isinstance(value, int | float)})
    if len(distinct) > _MOST_SHOWN:
        return f"seen: {distinct[0]} to {distinct[-1]}"
    return f"seen: {', '.join(map(str, distinct))}"
