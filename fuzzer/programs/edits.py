"""Ways to make a program simpler. Any of them may make an invalid one, which the reducer then passes over."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fuzzer.dtypes import Array
from fuzzer.programs import tree
from fuzzer.programs.evaluation import Inputs, evaluate
from fuzzer.programs.inputs import UNWRITTEN, plain_pattern
from fuzzer.programs.rules import INDICES, along, cast, make, offset, row_major, spread
from fuzzer.programs.slicing import definitions, outputs, sliced
from fuzzer.programs.tree import (
    WRITES,
    Assign,
    Body,
    Branch,
    Effect,
    Expr,
    Invalid,
    Loop,
    Program,
    Statement,
    Type,
    arange,
    const,
    rewritten,
    roots,
    statements,
    substituted,
)


@dataclass(frozen=True)
class Specimen:
    program: Program
    inputs: Inputs
    slack: int = 0

    def with_body(self, body: Body, **inputs: object) -> "Specimen":
        return replace(self, program=replace(self.program, body=body), inputs={**self.inputs, **inputs})

    def with_statement(self, old: Statement, *new: Statement, **inputs: object) -> "Specimen":
        """`old` may be among the new."""
        pending = [old]
        body = rewritten(self.program.body, lambda each: new if each in pending and pending.pop() else (each,))
        return self.with_body(body, **inputs)

    def with_expression(self, old: Expr, new: Expr, **inputs: object) -> "Specimen":
        """Wherever it stands."""
        return self.with_body(substituted(self.program.body, {old: new}.get), **inputs)

    def fresh(self, stem: str) -> str:
        return next(
            name for count in itertools.count(len(self.inputs)) if (name := f"{stem}_{count}") not in self.inputs
        )


Edit = Callable[[Specimen], Iterator[Specimen]]


def single_outputs(specimen: Specimen) -> Iterator[Specimen]:
    names = outputs(specimen.program)
    halves = [names[: len(names) // 2], names[len(names) // 2 :]] * (len(names) > 3)
    for wanted in [*halves, *([each] for each in names)] if len(names) > 1 else ():
        yield replace(specimen, program=sliced(specimen.program, wanted))


def smaller_grids(specimen: Specimen) -> Iterator[Specimen]:
    grid = specimen.program.grid
    for axes in [range(3), *([axis] for axis in range(len(grid)) if grid[axis] > 1)]:
        ids = [Expr("program_id", Type("int32"), (), (axis,)) for axis in axes]
        smaller = tuple(1 if axis in axes else size for axis, size in enumerate(grid))
        name = specimen.fresh("n")
        for place, number in ((const(0), 0), (tree.scalar(name, "int32", 0, 2), 2)):
            body = substituted(specimen.program.body, dict.fromkeys(ids, place).get)
            program = Program(body, smaller if math.prod(smaller) > 1 else (1,))
            yield replace(specimen, program=program, inputs={**specimen.inputs, name: number})


def fewer_buffers(specimen: Specimen) -> Iterator[Specimen]:
    """Those that are only read."""
    written = outputs(specimen.program)
    read = [each for each in specimen.program.parameters() if each.op == "buffer" and each.name not in written]
    yield from (
        specimen.with_expression(other, one) for one, other in itertools.pairwise(read) if one.type == other.type
    )


def flatter_control(specimen: Specimen) -> Iterator[Specimen]:
    for statement in statements(specimen.program.body):
        if isinstance(statement, Branch):
            yield from (specimen.with_statement(statement, *arm) for arm in (statement.then, statement.otherwise))
            yield specimen.with_statement(statement, replace(statement, otherwise=()))
        elif isinstance(statement, Loop):
            first, second = (
                _trip(statement, statement.start),
                _trip(statement, make("+", statement.start, statement.step)),
            )
            yield from (specimen.with_statement(statement, *trips) for trips in ((), first, second, (*first, *second)))
            plain = replace(statement, style="range", guard=None)
            yield specimen.with_statement(statement, replace(plain, start=const(0), end=const(2), step=const(1)))
            yield specimen.with_statement(statement, plain)
            yield specimen.with_statement(statement, replace(statement, guard=None))
        else:
            yield specimen.with_statement(statement)
            if isinstance(statement, Assign) and statement.value.op in WRITES:
                yield specimen.with_statement(statement, Effect(statement.value))


def _trip(loop: Loop, count: Expr) -> Body:
    return substituted(loop.body, lambda node: count if node.op == "counter" and node.name == loop.counter else None)


def fewer_variables(specimen: Specimen) -> Iterator[Specimen]:
    body = specimen.program.body
    single = {name: each[0] for name, each in definitions(specimen.program).items() if len(each) == 1}
    single = {name: value for name, value in single.items() if value.op not in WRITES}
    unloaded = [name for name, value in single.items() if "load" not in value.op]
    for names in [list(single), unloaded, *([name] for name in single)]:
        yield specimen.with_body(_inlined(body, {name: single[name] for name in names}))
    for one, other in itertools.pairwise(statements(body)):
        if isinstance(one, Assign) and one.value.op not in WRITES and isinstance(other, Assign | Effect):
            (merged,) = substituted((other,), {tree.variable(one.name, one.value.type): one.value}.get)
            yield specimen.with_statement(other, merged).with_statement(one)


def _inlined(body: Body, values: dict[str, Expr]) -> Body:
    while (inlined := substituted(body, lambda node: values.get(node.name) if node.op == "var" else None)) != body:
        body = inlined
    return body


def direct_stores(specimen: Specimen) -> Iterator[Specimen]:
    """Stores a part of a statement plainly, in place of all the program's outputs."""
    name, grid = specimen.fresh("out"), specimen.program.grid
    for statement in statements(specimen.program.body):
        parts = (node for root in roots(statement) for node in root.walk() if node.type.kind in ("value", "rounded"))
        for node in dict.fromkeys(parts):
            if node.op in ("store", "block_store") or not any(
                each.op.endswith(("load", "var")) for each in node.walk()
            ):
                continue
            out, span = tree.buffer(name, node.dtype, "output"), node.type.lanes
            pointer = offset(out, row_major(node.shape))
            for axis in (axis for axis, count in enumerate(grid) if count > 1):
                pointer = offset(pointer, make("*", Expr("program_id", Type("int32"), (), (axis,)), const(span)))
                span *= grid[axis]
            with suppress(Invalid):
                store = Effect(make("store", pointer, node))
                edited = specimen.with_statement(statement, store, statement, **{name: plain_pattern(out)})
                yield replace(edited, program=sliced(edited.program, [name]))


def simpler_expressions(specimen: Specimen) -> Iterator[Specimen]:
    seen = evaluate(specimen.program, specimen.inputs, watching=True).seen
    for node in dict.fromkeys(specimen.program.nodes()):
        for attempt in (_plain_forms, _parts, _simpler_ops):
            with suppress(Invalid):
                yield from map(partial(specimen.with_expression, node), attempt(node))
        if node in seen and node.op not in ("const", "arange", *WRITES):
            with suppress(Invalid):
                yield from _as_it_was(specimen, node, seen[node])


def _plain_forms(node: Expr) -> Iterator[Expr]:
    dtype, shape, kind = node.type
    if node.op in WRITES or kind not in ("value", "pointer") or not (node.args or node.op == "var"):
        return
    if kind == "pointer":
        for base in itertools.islice((each for each in node.walk() if each.op == "buffer"), 1):
            yield offset(base, row_major(shape))
    elif dtype == "bool" and shape:
        lanes, last = along(arange(shape[-1]), len(shape) - 1, len(shape)), shape[-1] - 1
        yield from (make(op, lanes, const(bound)) for op, bound in (("<", last or 1), (">", 0), ("!=", last)))
    elif dtype in INDICES and shape:
        lanes = row_major(shape)
        yield from (cast(each, dtype) for each in (lanes, make("*", lanes, lanes), make("^", lanes, const(1))))
    if kind == "value" and dtype != "bool":
        yield const(0, dtype)


def _parts(node: Expr) -> Iterator[Expr]:
    if node.op not in WRITES:
        inner = [*node.args, *(each for arg in node.args for each in arg.args if each.type == node.type)]
        is_index = node.dtype in INDICES
        for each in inner:
            is_alike = each.dtype == node.dtype or (is_index and each.dtype in INDICES)
            may_stand = each.shape or not node.shape or node.op in ("full", "offset") or node.dtype == "bool"
            if each.type.kind == node.type.kind and is_alike and may_stand:
                yield each


def _simpler_ops(node: Expr) -> Iterator[Expr]:
    op, args, attrs = node.op, node.args, node.attrs
    if op in ("load", "store", "atomic"):
        yield make(op, *args[: 1 if op == "load" else 2], attrs=attrs)
    match op:
        case "const" if node.dtype != "bool":
            yield from (const(each, node.dtype) for each in (0, 1, 2) if abs(attrs[0]) > each)
        case "arange" if attrs[0]:
            yield from (arange(node.shape[0], start) for start in (0, 1))
        case "atomic" | "cas":
            yield make("store", args[0], *args[1 + (op == "cas") :])
            yield make("load", args[0])
            yield make("atomic", args[0], *args[1 + (op == "cas") :], attrs=("add",))
        case "block":
            yield make(op, *args, attrs=(attrs[0], tuple(reversed(range(len(node.shape))))))
        case "block_load" | "block_store":
            for checked in [(), *((axis,) for axis in attrs[0])]:
                yield make(op, *args, attrs=(checked, *["zero"] * (op == "block_load")))
        case "reduce" | "scan":
            how, axis, flag, _ = attrs
            for plainer in ("sum" if op == "reduce" else "cumsum", how.split()[0], "add"):
                yield make(op, args[0], attrs=(plainer, axis, flag, 0))
            yield make(op, *args, attrs=(how, axis, False, attrs[3]))
        case "minimum" | "maximum":
            yield make(op, *args, attrs=(False,))
        case "and" | "or":
            yield make("&" if op == "and" else "|", *args)
        case "<=" | ">" | ">=" | "==" | "!=":
            yield make("<", *args)
        case "choose":
            yield from (make("where", *args), make(op, *args, attrs=(False,)))
        case "extract_slice":
            yield make(op, *args, attrs=(attrs[0], 1))
        case "dot":
            yield make(op, *args[:2])
    if len(args) == 2 and op not in ("+", *WRITES) and node.type.kind == "value" and node.dtype != "bool":
        yield make("+", *args)


def _as_it_was(specimen: Specimen, node: Expr, values: Array) -> Iterator[Specimen]:
    """Keeps its last value, and drops how that came about."""
    dtype, first = node.dtype, values.flat[0].item()
    extreme = max(values.ravel().tolist(), key=abs)
    if ((values == extreme).all() or abs(extreme) > UNWRITTEN) and not math.isnan(extreme):
        yield specimen.with_expression(node, spread(const(extreme, dtype), node.shape))
    if node.type == Type("int32") and node.op != "scalar":
        name = specimen.fresh("n")
        yield specimen.with_expression(node, tree.scalar(name, dtype, first, first), **{name: first})
    elif node.type == Type("bool"):
        flag = tree.scalar(name := specimen.fresh("n"), "int32", 0, 2)
        yield specimen.with_expression(node, make(">", flag, const(0)), **{name: 2 * first})
    elif node.op != "scalar":
        source = tree.buffer(name := specimen.fresh("x"), dtype)
        loaded = make("load", offset(source, row_major(node.shape)))
        yield specimen.with_expression(node, loaded, **{name: values.ravel()})


def plainer_inputs(specimen: Specimen) -> Iterator[Specimen]:
    parameters, inputs = specimen.program.parameters(), specimen.inputs
    plain = {each.name: plain_pattern(each) for each in parameters if each.op == "buffer"}
    for changes in [plain, *({name: values} for name, values in plain.items())]:
        yield replace(specimen, inputs={**inputs, **changes})
    for name in plain:
        finite = np.nan_to_num(values := np.asarray(inputs[name]), nan=1, posinf=2, neginf=-2)
        for tamer in (np.clip(finite, -99, 99), np.clip(finite, -999, 999), values[:1], values[:2], values[:8]):
            yield replace(specimen, inputs={**inputs, name: tamer})
    for each in parameters:
        for number in (0, 2, 3) if each.op == "scalar" and each.dtype == "int32" else ():
            yield replace(specimen, inputs={**inputs, each.name: number})
