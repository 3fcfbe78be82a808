"""Edits that change a whole kernel at once: a dtype, a size, or the number of axes."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fuzzer.generator.case import KernelCase
from fuzzer.generator.forms import cast
from fuzzer.generator.rules import need
from fuzzer.generator.traits import REARRANGEMENTS
from fuzzer.generator.tree import FLOATS, SHAPED, Expr, Invalid, Shape, Type, const, substituted

_MOVE_LANES = (*REARRANGEMENTS, "cat", "dot", "gather", "insert_slice", "extract_slice", "histogram", "topk")
_LONG_SIZES = (3, 17, 32, 33, 64, 65, 256, 1024)  # Tried for a long axis, whose bug may need a partial block.


def _mapped(case: KernelCase, change: Callable[[Expr], Expr]) -> KernelCase:
    def visit(node: Expr) -> Expr:
        return change(node._replace(args=tuple(map(visit, node.args))))

    return case.with_body(substituted(case.kernel.body, visit))


def plainer_dtypes(case: KernelCase) -> Iterator[KernelCase]:
    present = sorted({node.dtype for node in case.kernel.nodes()} - {"int32"})
    groups = [[each for each in present if each != "bool"], *([each] for each in present)]
    for old, new in ((old, new) for new in ("int32", "float32") for old in groups):
        changes = {each: new for each in old if new == "int32" or each in FLOATS}
        edited = _mapped(case, partial(_with_dtype, changes))
        buffers = [each.name for each in case.kernel.parameters() if each.dtype in changes and new == "int32"]
        with np.errstate(all="ignore"):
            inputs = {name: np.nan_to_num(case.inputs[name]).astype(np.int32) for name in buffers}
        yield edited.with_inputs({name: each if each.ndim else int(each) for name, each in inputs.items()})


def _with_dtype(changes: dict[str, str], node: Expr) -> Expr:
    if not (dtype := changes.get(node.dtype)):
        return node
    if node.dtype == "bool":
        return _without_bool_memory(node, dtype)
    if node.op == "const":
        return const(node.attrs[0] if math.isfinite(node.attrs[0]) or dtype in FLOATS else 0, dtype)
    attrs = (dtype,) if node.op in ("cast", "recast") else node.attrs
    attrs = (attrs[0], "zero") if node.op == "block_load" else attrs
    return Expr(node.op, node.type._replace(dtype=dtype), node.args, attrs)


def _without_bool_memory(node: Expr, dtype: str) -> Expr:
    if node.op == "buffer":
        return node._replace(type=node.type._replace(dtype=dtype))
    if node.op not in ("load", "store"):
        return node
    place = 2 if node.op == "load" else 1
    node = node._replace(args=tuple(cast(each, dtype) if at == place else each for at, each in enumerate(node.args)))
    return Expr("cast", node.type, (node,), ("bool",)) if node.op == "load" else node


def smaller_tiles(case: KernelCase) -> Iterator[KernelCase]:
    for old in sorted({size for node in case.kernel.nodes() for size in node.shape}, reverse=True):
        for new in (2, 4, 8, 16, *_LONG_SIZES * (old > 32)):
            if new < old or old == 1 or (old & old - 1 and new < 2 * old):
                yield _mapped(case, partial(_with_size, old, new))


def _with_size(old: int, new: int, node: Expr) -> Expr:
    shape = tuple(new if size == old else size for size in node.shape)
    if node.op == "arange":
        return node._replace(type=Type("int32", shape))
    return node._replace(attrs=(shape, *node.attrs[1:])) if node.op in SHAPED else node


def fewer_axes(case: KernelCase) -> Iterator[KernelCase]:
    """Keeps only the first lane along one axis of all the tiles of one rank."""
    for node in dict.fromkeys(case.kernel.nodes()):
        if node.op == "expand":
            yield case.with_expression(node, node.args[0])
    for rank in sorted({len(node.shape) for node in case.kernel.nodes()} - {0}, reverse=True):
        for axis in range(rank):
            with suppress(Invalid):
                yield case.with_body(substituted(case.kernel.body, partial(_outermost, rank, axis)))


def _outermost(rank: int, axis: int, node: Expr) -> Expr | None:
    if node.op in ("reduce", "scan") and len(node.args[0].shape) == rank:
        return _first_of_fold(node, axis)
    return _first_lanes(node, axis) if len(node.shape) == rank else None


def _without(items: tuple[Any, ...], place: int) -> tuple[Any, ...]:
    return (*items[:place], *items[place + 1 :])


def _renumbered(axes: Shape, dropped: int) -> Shape:
    return tuple(each - (each > dropped) for each in axes if each != dropped)


def _first_of_fold(node: Expr, axis: int) -> Expr:
    how, along, *rest = node.attrs
    args = tuple(_first_lanes(each, axis) for each in node.args)
    return args[0] if along == axis else node._replace(args=args, attrs=(how, along and along - (along > axis), *rest))


def _first_lanes(node: Expr, axis: int) -> Expr:
    op, args, attrs, rank = node.op, node.args, node.attrs, len(node.shape)
    if not rank:
        return node
    if op in _MOVE_LANES:
        raise Invalid("its lanes are mixed")
    if op == "arange":
        return const(attrs[0])
    if op == "reduce" and not attrs[2]:
        return _first_of_fold(node, axis + (axis >= attrs[1]))
    if op in ("reduce", "scan"):
        return _first_of_fold(node, axis)
    if op == "expand":
        inner = _first_lanes(args[0], sum(attrs[0][:axis])) if attrs[0][axis] else args[0]
        kept = _without(attrs[0], axis)
        return node._replace(args=(inner,), attrs=(kept,)) if any(kept) and not all(kept) else inner
    if op == "descriptor":
        need(axis < rank - 1)
        dropped = (1 + axis, 1 + rank + axis, 2 * rank + axis)
        args = tuple(each for place, each in enumerate(args) if place not in dropped)
    if op in ("block", "advance"):
        args = (args[0], *(each for place, each in enumerate(args[1:]) if place % rank != axis))
    args = tuple(_first_lanes(each, axis) for each in args)
    if op in SHAPED:
        attrs = (_without(attrs[0], axis), *(_renumbered(order, axis) for order in attrs[1:]))
    elif op in ("block_load", "block_store"):
        attrs = (_renumbered(attrs[0], axis), *attrs[1:])
    return args[0] if op in ("full", "broadcast") and rank == 1 else node._replace(args=args, attrs=attrs)
