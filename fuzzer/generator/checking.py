"""Checks a whole kernel's types and scopes."""

from dataclasses import replace

from fuzzer.generator import tree
from fuzzer.generator.rules import make, need
from fuzzer.generator.tree import Assign, Body, Branch, Effect, Expr, Kernel, Loop, Return, Statement, Type, const


def checked(kernel: Kernel) -> Kernel:
    """With every type worked out again, as after an edit. Raises Invalid."""
    need(Return(const(True, "bool")) not in kernel.body)
    return replace(kernel, body=_checked_body(kernel.body, {}, may_return=True))


def _checked_body(body: Body, scope: dict[str, Type], may_return: bool) -> Body:
    need(may_return or not any(isinstance(each, Return) for each in body))
    need(Return(const(True, "bool")) not in body[:-1])  # Triton would compile what follows into the same block.
    return tuple(_checked_statement(each, scope, may_return) for each in body)


def _checked_statement(statement: Statement, scope: dict[str, Type], may_return: bool) -> Statement:
    def retyped(node: Expr) -> Expr:
        if node.op in ("var", "counter"):
            need(node.name in scope)
            return node._replace(type=scope[node.name])
        return make(node.op, *map(retyped, node.args), attrs=node.attrs) if node.args else node

    match statement := tree.with_roots(statement, retyped):
        case Assign(name, value):
            need(value.op not in ("store", "block_store", "descriptor"))
            need(scope.setdefault(name, value.type) == value.type)
        case Effect(value):
            need(value.op in tree.WRITES)
        case Return(condition):
            need(condition.type == Type("bool"))
        case Branch(condition, then, otherwise):
            one, other = dict(scope), dict(scope)
            then, otherwise = _checked_body(then, one, may_return), _checked_body(otherwise, other, may_return)
            statement = Branch(condition, then, otherwise)
            need(condition.type == Type("bool") and all(one[name] == other[name] for name in one.keys() & other))
            scope.update(one.items() & other.items())
        case Loop(style, counter, start, end, step, body, guard):
            need({start.type, end.type} <= set(map(Type, tree.INDICES)) and step.type == Type("int32"))
            is_static = all(each.op == "const" and each.is_static for each in (start, end, step))
            need(is_static or style != "tl.static_range")
            need(step != const(0))  # The evaluator would not notice, in a loop that is never reached.
            need(guard is None or (style == "while" and guard.type == Type("bool")))
            inner = {**scope, counter: statement.counter_type}
            statement = replace(statement, body=_checked_body(body, inner, may_return=False))
    return statement
