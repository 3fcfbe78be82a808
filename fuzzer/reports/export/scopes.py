"""Which names a piece of Python binds, and which of its module's globals it uses or changes."""

import ast
from collections.abc import Iterable, Iterator
from typing import TypeGuard

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def in_one_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
            yield from in_one_scope(ast.iter_child_nodes(node))


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in in_one_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (*DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
            names.add(node.name)
    return names


def global_names(node: ast.AST, hidden: frozenset[str] = frozenset()) -> Iterator[ast.Name]:
    if isinstance(node, ast.Name) and node.id not in hidden:
        yield node
    body: list[ast.AST] = []
    inner = hidden
    if isinstance(node, _FUNCTIONS):
        body = [node.body] if isinstance(node, ast.Lambda) else [*node.body]
        parameters = {each.arg for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)}
        declared = {name for each in in_one_scope(body) if isinstance(each, ast.Global) for name in each.names}
        inner = (hidden | parameters | bound_names(body)) - declared
    elif isinstance(node, _COMPREHENSIONS):
        yield from global_names(node.generators[0].iter, hidden)
        hidden |= bound_names(each.target for each in node.generators)
    for child in ast.iter_child_nodes(node):
        found = global_names(child, inner if child in body else hidden)
        is_attribute = isinstance(node, ast.ClassDef) and not isinstance(child, DEFINITIONS)
        yield from (name for name in found if not is_attribute or isinstance(name.ctx, ast.Load))


def identifiers(node: ast.AST) -> set[str]:
    """Of every scope."""
    nodes = (each for each in ast.walk(node) if not isinstance(each, ast.keyword))
    named = (getattr(each, field, None) for each in nodes for field in ("id", "arg", "name"))
    return {name for name in named if isinstance(name, str)}


def is_main_guard(node: ast.AST) -> TypeGuard[ast.If]:
    """`if __name__ == "__main__":`, however it is spelt."""
    return isinstance(node, ast.If) and "__name__" in identifiers(node.test)


def root_name(node: ast.AST) -> str | None:
    """`a`, of `a.b[0](c)`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def affected_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these store into, call for the effect alone, or declare global."""
    places: list[ast.AST] = []
    declared: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            places.append(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            places.append(node.value)
        elif isinstance(node, ast.Global):
            declared.update(node.names)
    return declared | set(filter(None, map(root_name, places)))
