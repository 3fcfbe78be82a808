"""The arithmetic that shapes and bounds are written in."""

import ast
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

from fuzzer.errors import TargetError

_MOST_BATCH_AXES = 4
_MOST_AXES = 64  # NumPy's limit.
_CONSTANTS = {"inf": math.inf, "nan": math.nan}
_FUNCTIONS = {"min()": min, "max()": max}  # By names that no input can have, since a clamp's may be `min` and `max`.
_GLOBALS = {"__builtins__": _CONSTANTS | _FUNCTIONS}
_SYNTAX = (
    *(ast.Expression, ast.BinOp, ast.UnaryOp, ast.Name, ast.Load),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub, ast.UAdd),
)


@dataclass(frozen=True)
class Expression:
    text: str
    names: frozenset[str]
    _code: CodeType
    constant: float | None = None  # Its value, if it is a plain number.

    def __call__(self, values: Mapping[str, object]) -> Any:
        return eval(self._code, _GLOBALS, values)

    def renamed(self, names: Mapping[str, str]) -> "Expression":
        code = self._code.replace(co_names=tuple(names.get(name, name) for name in self._code.co_names))
        return replace(self, names=frozenset(names.get(name, name) for name in self.names), _code=code)


@dataclass(frozen=True)
class Size:
    """One word of a shape. A starred one names a tuple of sizes."""

    expression: Expression
    starred: bool


def parse_expression(written: object) -> Expression:
    if not isinstance(written, str | numbers.Real):
        raise TargetError(f"{written!r} is neither a number nor an expression")
    text = str(written).strip()
    try:
        tree = ast.parse(text, mode="eval")
    except SyntaxError:
        tree = None
    if tree is None or not all(map(_is_arithmetic, ast.walk(tree))):
        raise TargetError(f"cannot read {text!r}: use numbers, names and + - * // %")
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            node.func.id += "()"
    names = frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name)) - {*_CONSTANTS, *_FUNCTIONS}
    constant = None if names or isinstance(written, str) else eval(text, _GLOBALS)
    return Expression(text, names, compile(tree, "<expression>", "eval"), constant)


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    if isinstance(node, ast.Call):
        return f"{ast.unparse(node.func)}()" in _FUNCTIONS and len(node.args) > 1
    return isinstance(node, _SYNTAX)


def parse_shape(written: object) -> tuple[Size, ...]:
    """Reads "B 2*K N+1", and what people type instead: commas, brackets, spaced operators, a tuple."""
    if isinstance(written, int):
        words = [str(written)]
    elif isinstance(written, str):
        words = _words(written)
    elif isinstance(written, Sequence):
        words = [str(size).strip() for size in written]
    else:
        raise TargetError(f'{written!r} is no shape: write one as "M N"')
    sizes = tuple(Size(parse_expression(word.removeprefix("*")), word.startswith("*")) for word in words)
    if sum(_MOST_BATCH_AXES if size.starred else 1 for size in sizes) > _MOST_AXES:
        raise TargetError(f"a shape may have at most {_MOST_AXES} axes")
    for size in sizes:
        if size.starred and not size.expression.text.isidentifier():
            raise TargetError(f"cannot read '*{size.expression.text}': a star goes before a plain name")
    return sizes


def _words(shape: str) -> list[str]:
    text = shape.strip()
    if re.fullmatch(r"\([^()]*\)|\[.*\]", text):
        text = text[1:-1]
    return re.sub(r"\s+(//|[-+*%])\s+", r"\1", text).replace(",", " ").split()
