"""Edits that take away outputs, programs, control flow, variables and buffers."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from fuzzer.generator import tree
from fuzzer.generator.case import KernelCase
from fuzzer.generator.forms import offset, row_major
from fuzzer.generator.inputs import plain_pattern
from fuzzer.generator.rules import make
from fuzzer.generator.slicing import definitions, outputs, sliced
from fuzzer.generator.tree import WRITES, Assign, Body, Branch, Effect, Expr, Invalid, Kernel, Loop, Type, const


def single_outputs(case: KernelCase) -> Iterator[KernelCase]:
    names = outputs(case.kernel)
    halves = [names[: len(names) // 2], names[len(names) // 2 :]] * (len(names) > 3)
    for wanted in [*halves, *([each] for each in names)] if len(names) > 1 else ():
        yield replace(case, kernel=sliced(case.kernel, wanted))


def smaller_grids(case: KernelCase) -> Iterator[KernelCase]:
    grid = case.kernel.grid
    for axes in [range(3), *([axis] for axis in range(len(grid)) if grid[axis] > 1)]:
        ids = [Expr("program_id", Type("int32"), (), (axis,)) for axis in axes]
        smaller = tuple(1 if axis in axes else size for axis, size in enumerate(grid))
        name = case.fresh("n")
        for place, number in ((const(0), 0), (tree.scalar(name, "int32", 0, 2), 2)):
            body = tree.substituted(case.kernel.body, dict.fromkeys(ids, place).get)
            kernel = Kernel(body, smaller if math.prod(smaller) > 1 else (1,))
            yield replace(case, kernel=kernel, inputs={**case.inputs, name: number})


def fewer_buffers(case: KernelCase) -> Iterator[KernelCase]:
    """Those that are only read."""
    written = outputs(case.kernel)
    read = [each for each in case.kernel.parameters() if each.op == "buffer" and each.name not in written]
    yield from (case.with_expression(other, one) for one, other in itertools.pairwise(read) if one.type == other.type)


def flatter_control(case: KernelCase) -> Iterator[KernelCase]:
    for statement in tree.statements(case.kernel.body):
        if isinstance(statement, Branch):
            yield from (case.with_statement(statement, *arm) for arm in (statement.then, statement.otherwise))
            yield case.with_statement(statement, replace(statement, otherwise=()))
        elif isinstance(statement, Loop):
            first = _trip(statement, statement.start)
            second = _trip(statement, make("+", statement.start, statement.step))
            yield from (case.with_statement(statement, *trips) for trips in ((), first, second, (*first, *second)))
            plain = replace(statement, style="range", guard=None)
            yield case.with_statement(statement, replace(plain, start=const(0), end=const(2), step=const(1)))
            yield case.with_statement(statement, plain)
            yield case.with_statement(statement, replace(statement, guard=None))
        else:
            yield case.with_statement(statement)
            if isinstance(statement, Assign) and statement.value.op in WRITES:
                yield case.with_statement(statement, Effect(statement.value))


def _trip(loop: Loop, count: Expr) -> Body:
    return tree.substituted(loop.body, lambda node: count if node.form == ("counter", loop.counter) else None)


def fewer_variables(case: KernelCase) -> Iterator[KernelCase]:
    body = case.kernel.body
    single = {name: each[0] for name, each in definitions(case.kernel).items() if len(each) == 1}
    single = {name: value for name, value in single.items() if value.op not in WRITES}
    unloaded = [name for name, value in single.items() if "load" not in value.op]
    for names in [list(single), unloaded, *([name] for name in single)]:
        yield case.with_body(_inlined(body, {name: single[name] for name in names}))
    for one, other in itertools.pairwise(tree.statements(body)):
        if isinstance(one, Assign) and one.value.op not in WRITES and isinstance(other, Assign | Effect):
            (merged,) = tree.substituted((other,), {tree.variable(one.name, one.value.type): one.value}.get)
            yield case.with_statement(other, merged).with_statement(one)


def _inlined(body: Body, values: dict[str, Expr]) -> Body:
    while (new := tree.substituted(body, lambda node: values.get(node.name) if node.op == "var" else None)) != body:
        body = new
    return body


def direct_stores(case: KernelCase) -> Iterator[KernelCase]:
    """Stores a part of a statement plainly, in place of all the kernel's outputs."""
    name, grid = case.fresh("out"), case.kernel.grid
    for statement in tree.statements(case.kernel.body):
        parts = (node for root in tree.roots(statement) for node in root.walk())
        for node in dict.fromkeys(each for each in parts if each.type.kind in ("value", "rounded")):
            is_loaded = any(each.op.endswith(("load", "var")) for each in node.walk())
            if node.op in ("store", "block_store") or not is_loaded:
                continue
            out, span = tree.buffer(name, node.dtype, "output"), node.type.lanes
            pointer = offset(out, row_major(node.shape))
            for axis in (axis for axis, count in enumerate(grid) if count > 1):
                pointer = offset(pointer, make("*", Expr("program_id", Type("int32"), (), (axis,)), const(span)))
                span *= grid[axis]
            with suppress(Invalid):
                store = Effect(make("store", pointer, node))
                edited = case.with_statement(statement, store, statement, **{name: plain_pattern(out)})
                yield replace(edited, kernel=sliced(edited.kernel, [name]))
