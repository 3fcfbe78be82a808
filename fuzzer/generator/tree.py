"""A generated kernel as a typed tree of plain data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

Shape = tuple[int, ...]

INTEGERS = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")  # Never in memory: the vendor's loads exclude them.
FLOATS = ("float16", "bfloat16", "float32")
NUMBERS = (*INTEGERS, *UNSIGNED, *FLOATS)
INDICES = ("int32", "int64")
ARITHMETIC = ("+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# No two devices agree on their last digits.
APPROXIMATE = ("exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "rsqrt", "sigmoid", "erf", "fdiv")
APPROXIMATE_IN_LIBRARY = ("tan", "atan", "tanh", "log1p", "reciprocal")
# The functions of triton-ascend's libdevice that the compiler expands. It writes the others in Triton.
LIBRARY = (*APPROXIMATE_IN_LIBRARY, "pow", "relu", "round", "ilogb", "isnan", "isinf")
HINTS = ("multiple_of", "assume", "multibuffer", "debug_barrier")  # Each gives its first operand.
WRITES = ("store", "block_store", "atomic", "cas")
ACCESSES = ("load", "block_load", *WRITES)
# Their first attribute is their shape.
SHAPED = ("full", "broadcast", "reshape", "block", "descriptor", "extract_slice", "histogram", "topk")
ADDRESSES = ("pointer", "block", "descriptor")


class Invalid(Exception):
    """The kernel is ill typed, or the language leaves its result open on these inputs."""


class Type(NamedTuple):
    dtype: str  # For a pointer, that of what it points to.
    shape: Shape = ()
    # Or one of ADDRESSES, "rounded" (approximate, so it may only be stored) or "unordered" (it may only be reduced).
    kind: str = "value"

    @property
    def lanes(self) -> int:
        return math.prod(self.shape)


class Expr(NamedTuple):
    """`rules` lists the ops, with their arguments and attributes."""

    op: str
    type: Type
    args: tuple["Expr", ...] = ()
    attrs: tuple[Any, ...] = ()

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def name(self) -> str:
        """Of a variable, a loop's counter or a parameter."""
        return str(self.attrs[0])

    @property
    def form(self) -> tuple[Any, ...]:
        """The op and its attributes, for matching."""
        return self.op, *self.attrs

    @property
    def is_static(self) -> bool:
        """Whether Triton may see a Python number here. The JIT makes one of any integer argument that is 1."""
        if self.op in ("const", "scalar", "counter"):
            return self.dtype in ("int32", "float32", "bool")
        is_as_in_python = self.op in COMPARISONS or (self.op in ("+", "-", "*") and self.dtype != "bool")
        return is_as_in_python and all(each.is_static for each in self.args)

    def walk(self) -> Iterator["Expr"]:
        """Outside in."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.args)


@dataclass(frozen=True)
class Assign:
    name: str
    value: Expr


@dataclass(frozen=True)
class Effect:
    value: Expr


@dataclass(frozen=True)
class Branch:
    condition: Expr
    then: "Body"
    otherwise: "Body" = ()


@dataclass(frozen=True)
class Loop:
    style: str  # "range", "tl.range", "tl.parallel", "unrolled", "tl.static_range" or "while".
    counter: str
    start: Expr
    end: Expr
    step: Expr
    body: "Body"
    guard: Expr | None = None  # A further condition, for "while".

    @property
    def counter_type(self) -> Type:
        return self.start.type if self.style == "while" else Type(max(self.start.dtype, self.end.dtype))


@dataclass(frozen=True)
class Return:
    condition: Expr


Statement = Assign | Effect | Branch | Loop | Return
Body = tuple[Statement, ...]


@dataclass(frozen=True)
class Kernel:
    body: Body
    grid: Shape = (1,)

    def nodes(self) -> Iterator[Expr]:
        return (node for each in statements(self.body) for root in roots(each) for node in root.walk())

    def parameters(self) -> list[Expr]:
        """Buffers first, each kind in order of use."""
        used = {node.name: node for node in self.nodes() if node.op in ("buffer", "scalar")}
        return sorted(used.values(), key=lambda node: node.op)


def statements(body: Body) -> Iterator[Statement]:
    """Outside in."""
    for statement in body:
        yield statement
        for inner in bodies(statement):
            yield from statements(inner)


def bodies(statement: Statement) -> tuple[Body, ...]:
    if isinstance(statement, Branch):
        return statement.then, statement.otherwise
    return (statement.body,) if isinstance(statement, Loop) else ()


def roots(statement: Statement) -> tuple[Expr, ...]:
    """Its own expressions, without those of the statements in it."""
    if isinstance(statement, Assign | Effect):
        return (statement.value,)
    if isinstance(statement, Loop):
        return statement.start, statement.end, statement.step, *filter(None, [statement.guard])
    return (statement.condition,)


def with_roots(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    if isinstance(statement, Assign | Effect):
        return replace(statement, value=change(statement.value))
    if isinstance(statement, Loop):
        start, end, step, *guard = map(change, roots(statement))
        return replace(statement, start=start, end=end, step=step, guard=next(iter(guard), None))
    return replace(statement, condition=change(statement.condition))


def rewritten(body: Body, change: Callable[[Statement], Body]) -> Body:
    """Outside in: what `change` puts in a statement's place has its own bodies changed in turn."""
    result: list[Statement] = []
    for statement in (new for old in body for new in change(old)):
        if isinstance(statement, Branch):
            statement = Branch(statement.condition, *(rewritten(each, change) for each in bodies(statement)))
        elif isinstance(statement, Loop):
            statement = replace(statement, body=rewritten(statement.body, change))
        result.append(statement)
    return tuple(result)


def substituted(body: Body, change: Callable[[Expr], Expr | None]) -> Body:
    """With each outermost expression replaced for which `change` has another. The types around it are left stale."""

    def visit(node: Expr) -> Expr:
        return change(node) or Expr(node.op, node.type, tuple(map(visit, node.args)), node.attrs)

    return rewritten(body, lambda statement: (with_roots(statement, visit),))


def const(value: float, dtype: str = "int32") -> Expr:
    number = bool(value) if dtype == "bool" else float(value) if dtype in FLOATS else int(value)
    return Expr("const", Type(dtype), (), (number,))


def variable(name: str, type_: Type) -> Expr:
    return Expr("var", type_, (), (name,))


def arange(size: int, start: int = 0) -> Expr:
    return Expr("arange", Type("int32", (size,)), (), (start,))


def buffer(name: str, dtype: str, holds: str = "data", bound: int = 0) -> Expr:
    """It holds "data", "output", "indices" up to `bound`, or "permutations" of that many."""
    return Expr("buffer", Type(dtype, (), "pointer"), (), (name, holds, bound))


def scalar(name: str, dtype: str, low: int, high: int, is_constexpr: bool = False) -> Expr:
    return Expr("scalar", Type(dtype), (), (name, low, high, is_constexpr))
