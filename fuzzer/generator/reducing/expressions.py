"""Edits that make one expression, or the inputs, simpler."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from fuzzer.dtypes import Array
from fuzzer.generator import tree
from fuzzer.generator.case import KernelCase
from fuzzer.generator.evaluation import evaluate
from fuzzer.generator.forms import along, cast, offset, row_major, spread
from fuzzer.generator.inputs import UNWRITTEN, plain_pattern
from fuzzer.generator.rules import make
from fuzzer.generator.tree import INDICES, WRITES, Expr, Invalid, Type, arange, const


def simpler_expressions(case: KernelCase) -> Iterator[KernelCase]:
    seen = evaluate(case.kernel, case.inputs, watching=True).seen
    for node in dict.fromkeys(case.kernel.nodes()):
        for attempt in (_plain_forms, _parts, _simpler_ops):
            with suppress(Invalid):
                yield from map(partial(case.with_expression, node), attempt(node))
        if node in seen and node.op not in ("const", "arange", *WRITES):
            with suppress(Invalid):
                yield from _frozen(case, node, seen[node])


def _plain_forms(node: Expr) -> Iterator[Expr]:
    dtype, shape, kind = node.type
    if node.op in WRITES or kind not in ("value", "pointer") or not (node.args or node.op == "var"):
        return
    if kind == "pointer":
        for base in itertools.islice((each for each in node.walk() if each.op == "buffer"), 1):
            yield offset(base, row_major(shape))
    elif dtype == "bool" and shape:
        axis = max(reversed(range(len(shape))), key=lambda each: shape[each] > 1)
        lanes, last = along(arange(shape[axis]), axis, len(shape)), shape[axis] - 1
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
        yield make(op, args[0]) if op == "load" else make(op, *args[:2], attrs=attrs)
    match op:
        case "load" if attrs:
            yield make(op, *args)
        case "saturate" | "cast_toward_zero":
            yield cast(args[0], node.dtype)
        case "descriptor":
            rank = len(node.shape)
            yield make(
                "block", *args[:-rank], const(1), *args[-rank:], attrs=(node.shape, tuple(reversed(range(rank))))
            )
        case "via_integer":
            yield make("offset", *args, attrs=("+",))
        case "const" if node.dtype != "bool":
            yield from (const(each, node.dtype) for each in (0, 1, 2) if abs(attrs[0]) > each)
        case "arange" if attrs[0]:
            yield from (arange(node.shape[0], start) for start in (0, 1))
        case "atomic" | "cas":
            yield make(op, *args, attrs=attrs[: op == "atomic"])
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
            for place, each in enumerate(args[:2]):  # One that is never reached has no value to be replaced by.
                yield make(op, *args[:place], spread(const(1, each.dtype), each.shape), *args[place + 1 :])
    if len(args) == 2 and op not in ("+", *WRITES) and node.type.kind == "value" and node.dtype != "bool":
        yield make("+", *args)


def _frozen(case: KernelCase, node: Expr, values: Array) -> Iterator[KernelCase]:
    """Keeps its last value, and drops how that came about."""
    dtype, first = node.dtype, values.flat[0].item()
    extreme = max(values.ravel().tolist(), key=abs)
    if ((values == extreme).all() or abs(extreme) > UNWRITTEN) and not math.isnan(extreme):
        yield case.with_expression(node, spread(const(extreme, dtype), node.shape))
    if node.type == Type("int32") and node.op != "scalar":
        name = case.fresh("n")
        yield case.with_expression(node, tree.scalar(name, dtype, first, first), **{name: first})
    elif node.type == Type("bool"):
        flag = tree.scalar(name := case.fresh("n"), "int32", 0, 2)
        yield case.with_expression(node, make(">", flag, const(0)), **{name: 2 * first})
    elif node.op != "scalar":
        source = tree.buffer(name := case.fresh("x"), dtype)
        loaded = make("load", offset(source, row_major(node.shape)))
        yield case.with_expression(node, loaded, **{name: values.ravel()})


def plainer_inputs(case: KernelCase) -> Iterator[KernelCase]:
    parameters, inputs = case.kernel.parameters(), case.inputs
    plain = {each.name: plain_pattern(each) for each in parameters if each.op == "buffer"}
    for changes in [plain, *({name: values} for name, values in plain.items())]:
        yield case.with_inputs(changes)
    for name in plain:
        finite = np.nan_to_num(values := np.asarray(inputs[name]), nan=1, posinf=2, neginf=-2)
        for simpler in (np.clip(finite, -99, 99), np.clip(finite, -999, 999), values[:1], values[:2], values[:8]):
            yield case.with_inputs({name: simpler})
    for each in parameters:
        for number in (0, 2, 3) if each.op == "scalar" and each.dtype == "int32" else ():
            yield case.with_inputs({each.name: number})
