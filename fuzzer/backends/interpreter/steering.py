"""Finds what decides when a `while` loop ends."""

import ast
from collections.abc import Mapping
from typing import Any


class Steering:
    """The variables and statements that decide when a `while` loop ends."""

    def __init__(self, loop: ast.While, variables: Mapping[str, Any]) -> None:
        self._parts: list[ast.AST] = []
        self.names: set[str] = set()
        self.reads_memory = False
        more: list[ast.AST] = [loop.test]
        while more:
            self._parts += more
            self.names = self.names.union(*map(_names, more))
            self.reads_memory |= any(_may_read(node) for part in more for node in ast.walk(part))
            tensors = _tensors(self.names, variables)
            more = [
                each
                for each in loop.body
                if each not in self._parts
                if _names(each, ast.Store) & self.names or (self.reads_memory and _may_write(each, tensors, variables))
            ]
        self._assigned = _names(loop, ast.Store)
        self.is_counted = not self.reads_memory and all(map(self._is_linear, self._parts))

    def _is_fixed(self, node: ast.AST) -> bool:
        return self._assigned.isdisjoint(_names(node))

    def _is_linear(self, node: ast.AST, in_test: bool = False) -> bool:
        """Whether it only steps counters by fixed amounts, and compares multiples and sums of them."""
        match node:
            case ast.Name():
                return True
            case ast.AugAssign(ast.Name(), ast.Add() | ast.Sub(), step):
                return self._is_fixed(step)
            case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(same_name), ast.Add() | ast.Sub(), step)):
                return name == same_name and self._is_fixed(step)
            case ast.Assign([ast.Name()], ast.Compare() | ast.BinOp(ast.Compare()) as test):
                return self._is_linear(test)
            case ast.Compare(left, _, [right]):
                return self._is_linear(left, True) and self._is_linear(right, True)
            case ast.BoolOp(_, tests):
                return all(map(self._is_linear, tests))
            case ast.BinOp(ast.Compare() as left, ast.BitAnd() | ast.BitOr(), ast.Compare() as right):
                return self._is_linear(left) and self._is_linear(right)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right) if in_test:
                is_scaled = self._is_fixed(left) or self._is_fixed(right)
                return is_scaled and self._is_linear(left, True) and self._is_linear(right, True)
        return self._is_fixed(node)


def _names(node: ast.AST, context: type = ast.expr_context) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context)}


def _may_read(node: ast.AST) -> bool:
    """A call of the user's own function may."""
    if not isinstance(node, ast.Call):
        return False
    owner, _, name = ast.unparse(node.func).rpartition(".")
    return name.startswith(("load", "atomic_")) or not (owner == "tl" or name in ("to", "range", "min", "max"))


def _may_write(statement: ast.stmt, tensors: set[int], variables: Mapping[str, Any]) -> bool:
    """A pointer that the loop's body has made may lead anywhere."""
    for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
        name = ast.unparse(call.func).rpartition(".")[2]
        if name.startswith(("store", "atomic_")):
            written = _tensors(_names(call.args[0] if call.args else call), variables)
        elif _may_read(call) and name != "load":
            written = _tensors(_names(call), variables)
        else:
            continue
        if not written or written & tensors:
            return True
    return False


def _tensors(names: set[str], variables: Mapping[str, Any]) -> set[int]:
    """The addresses of those that the named pointers lead into."""
    types = (getattr(getattr(variables.get(name), "handle", None), "dtype", None) for name in names)
    return {argument.bounds.readable.address for each in types for argument in getattr(each, "origins", ())}
