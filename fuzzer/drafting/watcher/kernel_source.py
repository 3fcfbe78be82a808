"""Reads from a kernel's source what it does with each of its parameters."""

import ast
import functools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from fuzzer.drafting.watcher.rewriting import called_name

_STORES = re.compile(r"store$|^atomic_")
_LOOPS = re.compile(r"range$|^cdiv$|^parallel$")
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass
class Uses:
    """Sets of parameters. See `Number` and `Pointer` for what they mean."""

    stored: set[str] = field(default_factory=set)
    steering: set[str] = field(default_factory=set)
    scattering: set[str] = field(default_factory=set)
    bounds: set[str] = field(default_factory=set)
    masked: set[str] = field(default_factory=set)
    addresses: set[str] = field(default_factory=set)  # That go into the address or the mask of any access.
    divisors: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    has_dot: bool = False


class _Flow:
    """Whatever the order of the statements: the parameters that each name is made of, and is loaded through."""

    def __init__(self, tree: ast.AST, parameters: list[str]) -> None:
        self._made = defaultdict(set[str], {name: {name} for name in parameters})
        self._loaded = defaultdict[str, set[str]](set)
        assignments = [
            (name.id, value)
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.For)
            and (value := node.iter if isinstance(node, ast.For) else node.value)
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            for name in ast.walk(target)
            if isinstance(name, ast.Name)
        ]
        has_grown = True
        while has_grown:
            has_grown = False
            for name, value in assignments:
                made, loaded = self.made_of(value), self.loaded_from(value)
                has_grown |= not (made <= self._made[name] and loaded <= self._loaded[name])
                self._made[name] |= made
                self._loaded[name] |= loaded

    def made_of(self, node: ast.AST) -> set[str]:
        if isinstance(node, ast.Name):
            return self._made[node.id]
        if getattr(node, "attr", "") in ("dtype", "type") or (
            isinstance(node, ast.Call) and called_name(node) == "load"
        ):
            return set()
        return set().union(*map(self.made_of, ast.iter_child_nodes(node)))

    def loaded_from(self, node: ast.AST) -> set[str]:
        if isinstance(node, ast.Name):
            return self._loaded[node.id]
        if isinstance(node, ast.Call) and called_name(node) == "load":
            return self.made_of(_address(node))
        return set().union(*map(self.loaded_from, ast.iter_child_nodes(node)))


def _address(call: ast.Call) -> ast.AST:
    return next(iter([*call.args, *(each.value for each in call.keywords)]), call.func)


@functools.cache
def uses_of(kernel: Any) -> Uses:
    tree, uses = ast.parse(kernel.src), Uses()
    flow = _Flow(tree, kernel.arg_names)
    ranges = (each for each in ast.walk(tree) if isinstance(each, ast.Call) and called_name(each) == "arange")
    widths = {end.id for each in ranges for end in each.args if isinstance(end, ast.Name)}
    for node in ast.walk(tree):
        match node:
            case ast.Call():
                _read_call(node, kernel, flow, uses)
            case ast.Compare(left, operators, others) if isinstance(operators[0], _ORDERS):
                uses.bounds |= {each.id for each in (left, *others) if isinstance(each, ast.Name)}
                uses.masked |= widths & (flow.made_of(left) ^ flow.made_of(others[0]))
            case ast.If(test) | ast.While(test):
                uses.steering |= flow.loaded_from(test)
            case ast.BinOp(ast.Name(name), ast.FloorDiv(), ast.Constant(int() as divisor)):
                uses.divisors[name].add(divisor)
    return uses


def _read_call(call: ast.Call, kernel: Any, flow: _Flow, uses: Uses) -> None:
    name, helper = called_name(call), kernel.fn.__globals__.get(getattr(call.func, "id", ""))
    uses.has_dot |= name == "dot"
    if name == "load" or _STORES.search(name):
        masks = [*call.args[1 + (name != "load") :][:1], *(each.value for each in call.keywords if each.arg == "mask")]
        for part in (_address(call), *masks):
            uses.steering |= flow.loaded_from(part)
            uses.addresses |= flow.made_of(part)
        if name != "load":
            uses.stored |= flow.made_of(_address(call))
            uses.scattering |= flow.loaded_from(_address(call)) if name == "store" else set()
    elif _LOOPS.search(name) and name != "arange":
        uses.steering |= flow.loaded_from(call)
        uses.bounds |= {each.id for each in call.args[:2] if isinstance(each, ast.Name)}
    elif hasattr(helper, "arg_names") and hasattr(helper, "src") and helper is not kernel:
        inner = uses_of(helper)
        uses.has_dot |= inner.has_dot
        given = dict(zip(helper.arg_names, call.args, strict=False)) | {each.arg: each.value for each in call.keywords}
        for parameter, value in given.items():
            for kind in ("stored", "steering", "scattering", "bounds", "addresses"):
                getattr(uses, kind).update(flow.made_of(value) if parameter in getattr(inner, kind) else ())
            uses.steering |= flow.loaded_from(value) if parameter in inner.addresses else set()
            uses.scattering |= flow.loaded_from(value) if parameter in inner.stored else set()
