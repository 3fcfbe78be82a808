"""Rewrites the tests as they are imported, so that they tell of their statements, comparisons and set-up.

A comparison is known by its form, and not by what it calls: so a suite's own helpers and `(a - b).abs().max()` count.
"""

import ast
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from fuzzer.drafting.watcher.origins import is_test_file

LISTENER = "_npufuzz_"  # Among the builtins.
_COMPARES = re.compile(r"close|equal|compar|cmp|check|assert|verif|valid|diff|err|match|same|similar", re.IGNORECASE)
_AGREES = re.compile(r"close|equal")
_FAILS = re.compile(r"raise (Assertion|Runtime|Value)Error|assert (False|0)\b|(\w+\.)?fail\(")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Site:
    name: str  # Of the function that compares, or the operator.
    operands: tuple[ast.expr, ...]
    keywords: tuple[str, ...]  # For each operand, or "".


class Round(ast.stmt):
    """The start of a round of a loop that holds a check."""

    _fields = ("target", "iter")

    def __init__(self, target: Any = None, source: Any = None) -> None:
        self.target, self.iter = target, source


statements: list[ast.stmt] = []  # As they were written.
sites: list[Site] = []


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (*_SCOPES, *_COMPREHENSIONS)):
            yield from _own_nodes(child)


def _told(method: str, *arguments: object) -> ast.Call:
    listener = ast.Attribute(ast.Name(LISTENER, ast.Load()), method, ast.Load())
    parts: list[Any] = list(arguments)
    return ast.Call(listener, [each if isinstance(each, ast.expr) else ast.Constant(each) for each in parts], [])


class _Rewriter:
    def __init__(self, module: ast.Module) -> None:
        functions = [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]
        self._asserting = {each.name for each in functions if any(isinstance(n, ast.Assert) for n in _own_nodes(each))}
        self._functions = [each for each in functions if not any("jit" in ast.unparse(d) for d in each.decorator_list)]
        self._module = module

    def rewrite(self, is_script: bool) -> None:
        owners: list[Any] = [*self._functions, *[self._module] * is_script]
        for owner in owners:
            if self._checks(owner):
                is_header = [_is_header(each) for each in owner.body]
                start = is_header.index(False) if False in is_header else len(is_header)
                owner.body[start:] = self._block(owner.body[start:], may_go_on=True)
        for node in (each for owner in {self._module, *self._functions} for each in _own_nodes(owner)):
            if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call) and _is_plain(call):
                arguments = ", ".join(map(ast.unparse, [*call.args, *call.keywords]))
                call.func = ast.copy_location(_told("prepares", call.func, arguments), call.func)

    def _checks(self, node: ast.AST) -> bool:
        return any(map(self._is_check, _own_nodes(node)))

    def _is_check(self, node: ast.AST) -> bool:
        is_bare_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        if is_bare_call and called_name(node.value) in self._asserting:  # type: ignore[attr-defined]
            return True
        return isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and self._is_named_so(node))

    def _is_named_so(self, call: ast.Call) -> bool:
        return bool(call.args or call.keywords) and bool(_COMPARES.search(called_name(call)))

    def _block(self, body: list[ast.stmt], may_go_on: bool) -> list[ast.stmt]:
        """A loop or a branch that checks nothing counts as one statement."""
        block: list[ast.stmt] = []
        for node in map(_as_assert, body):
            if isinstance(node, ast.With | ast.Try):
                expects = isinstance(node, ast.Try) and bool(node.handlers)
                expects |= any("aises" in ast.unparse(item) for item in getattr(node, "items", ()))
                node.body = self._block(node.body, may_go_on and not expects)
                block.append(node)
            elif isinstance(node, ast.For | ast.If | ast.While) and self._checks(node):
                block += [self._step(ast.Pass(), node), node]
                start = [self._step(Round(node.target, node.iter), node)] if isinstance(node, ast.For) else []
                node.body, node.orelse = start + self._block(node.body, may_go_on), self._block(node.orelse, may_go_on)
            else:
                block += [self._step(node, node), self._listened_to(node, may_go_on)]
        return block

    def _step(self, statement: ast.stmt, place: ast.stmt) -> ast.stmt:
        statements.append(copy.deepcopy(statement))
        return ast.copy_location(ast.Expr(_told("step", len(statements) - 1)), place)

    def _listened_to(self, node: ast.stmt, may_go_on: bool) -> ast.stmt:
        if not isinstance(node, ast.Assert | ast.Expr | ast.Assign | ast.Return):
            return node
        nodes = list(_own_nodes(node.test if isinstance(node, ast.Assert) else node))
        denials = [each for each in nodes if isinstance(each, ast.UnaryOp) and isinstance(each.op, ast.Not)]
        is_check = self._checks(node)
        bare = node.value if isinstance(node, ast.Expr) and is_check else None
        found = [] if denials else [(each, slots) for each in nodes if (slots := self._slots(each, each is bare))]
        written = [Site(_name(each), *_as_written(slots)) for each, slots in found]
        for (_, slots), site in zip(found, written, strict=True):
            sites.append(site)
            for place, (holder, key, _) in enumerate(slots):
                holder[key] = ast.copy_location(_told("operand", len(sites) - 1, place, holder[key]), holder[key])
        if not (may_go_on and is_check and isinstance(node, ast.Assert | ast.Expr)):
            return node
        unless = ast.If(ast.UnaryOp(ast.Not(), _told("excuses")), [ast.Raise()], [])
        handler = ast.ExceptHandler(ast.Name("AssertionError", ast.Load()), None, [unless])
        return ast.copy_location(ast.Try([node], [handler], [], []), node)

    def _slots(self, node: ast.AST, is_bare_check: bool) -> list[tuple[Any, Any, str]]:
        """Where a comparison's operands are held, in the order of evaluation, each with its keyword."""
        match node:
            case ast.BinOp(_, ast.Sub()):
                return [(vars(node), "left", ""), (vars(node), "right", "")]
            case ast.Compare(_, [ast.Eq()]):
                return [(vars(node), "left", ""), (node.comparators, 0, "")]
            case ast.Call(function, arguments, keywords) if is_bare_check or self._is_named_so(node):
                if re.search(r"(?i)not_?(all)?(close|equal)|raises", called_name(node)):
                    return []
                slots: list[tuple[Any, Any, str]] = []
                if isinstance(function, ast.Attribute) and len(arguments) == 1:  # As in `a.equal(b)`.
                    slots.append((vars(function), "value", ""))
                slots += [(arguments, i, "") for i, each in enumerate(arguments) if not isinstance(each, ast.Starred)]
                slots += [(vars(each), "value", each.arg) for each in keywords if each.arg]
                return slots if len(slots) > 1 else []
        return []


def _as_assert(node: ast.stmt) -> ast.stmt:
    """`if not allclose(a, b): pytest.fail()` is one."""
    match node:
        case ast.If(ast.UnaryOp(ast.Not(), ast.Call() as check), [*_, last], []) if _AGREES.search(called_name(check)):
            if _FAILS.match(ast.unparse(last)):
                return ast.copy_location(ast.Assert(check), node)
    return node


def _name(node: ast.AST) -> str:
    return called_name(node) if isinstance(node, ast.Call) else "-" if isinstance(node, ast.BinOp) else "equal"


def _as_written(slots: list[tuple[Any, Any, str]]) -> tuple[tuple[ast.expr, ...], tuple[str, ...]]:
    return tuple(copy.deepcopy(holder[key]) for holder, key, _ in slots), tuple(keyword for _, _, keyword in slots)


def _is_header(node: ast.stmt) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or (isinstance(node, ast.ImportFrom) and node.module == "__future__")


def _is_plain(call: ast.Call) -> bool:
    values = [*call.args, *(each.value for each in call.keywords)]
    return not ast.unparse(call.func).startswith((LISTENER, "super")) and all(
        isinstance(each, ast.Constant) for each in values
    )


def compiled(source: bytes, path: str, is_script: bool = False) -> CodeType:
    module = ast.parse(source, path)
    _Rewriter(module).rewrite(is_script)
    return compile(ast.fix_missing_locations(module), path, "exec", dont_inherit=True)


def install() -> None:
    """pytest must leave asserts alone, or its own loader takes the tests."""
    get_code = SourceFileLoader.get_code

    def rewritten(loader: SourceFileLoader, name: str) -> CodeType | None:
        return (
            compiled(loader.get_data(loader.path), loader.path) if is_test_file(loader.path) else get_code(loader, name)
        )

    SourceFileLoader.get_code = rewritten  # type: ignore[method-assign, assignment]
