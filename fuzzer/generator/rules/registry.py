"""Makes an expression by the rule of its op."""

from collections.abc import Callable
from typing import Any

from fuzzer.generator import tree
from fuzzer.generator.tree import Expr, Invalid, Shape, Type

Rule = Callable[..., Type]  # Of the operands' types, and then the attributes.
_RULES: dict[str, Rule] = {}


def make(op: str, *args: Expr, attrs: tuple[Any, ...] = ()) -> Expr:
    """Raises Invalid."""
    need(not any(each.op in tree.WRITES for each in args))
    return Expr(op, _RULES[op]([each.type for each in args], *attrs), args, attrs)


def need(condition: object) -> None:
    if not condition:
        raise Invalid("ill typed")


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def joint(*types: Type) -> Shape:
    shapes = [each.shape for each in types if each.shape]
    need(len(set(map(len, shapes))) <= 1)
    need(all(len(set(sizes) - {1}) <= 1 for sizes in zip(*shapes, strict=True)))
    return tuple(map(max, zip(*shapes, strict=True)))


def need_values(types: list[Type], dtypes: tuple[str, ...]) -> None:
    need(all(each.kind == "value" and each.dtype in dtypes for each in types))
