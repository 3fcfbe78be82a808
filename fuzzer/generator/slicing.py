"""Cuts a kernel down to what some of its outputs depend on."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from fuzzer.generator import tree
from fuzzer.generator.tree import Assign, Body, Branch, Effect, Expr, Kernel, Loop, Return, Statement

Definitions = dict[str, list[Expr]]


def definitions(kernel: Kernel) -> Definitions:
    """All that each variable is ever set to."""
    found = defaultdict(list)
    for statement in tree.statements(kernel.body):
        if isinstance(statement, Assign):
            found[statement.name].append(statement.value)
    return found


def bases(pointer: Expr, defined: Definitions) -> set[str]:
    """The buffers that a pointer may be in."""
    found, followed, pending = set(), set(), [pointer]
    while pending:
        node = pending.pop()
        if node.op == "buffer":
            found.add(node.name)
        elif node.op == "var" and node.name not in followed:
            followed.add(node.name)
            pending += defined[node.name]
        pending += (each for each in node.args if each.type.kind in tree.ADDRESSES)
    return found


def outputs(kernel: Kernel) -> list[str]:
    defined = definitions(kernel)
    written = (sorted(_written(each, defined)) for each in tree.statements(kernel.body))
    return list(dict.fromkeys(name for names in written for name in names))


def _written(statement: Statement, defined: Definitions) -> set[str]:
    if isinstance(statement, Assign | Effect) and statement.value.op in tree.WRITES:
        return bases(statement.value.args[0], defined)
    return set()


def sliced(kernel: Kernel, wanted: Iterable[str] | None = None) -> Kernel:
    """Without the statements that no `wanted` output depends on. By default all are wanted."""
    defined, needed = definitions(kernel), set(outputs(kernel) if wanted is None else wanted)

    def kept(body: Body, is_followed: bool = False) -> Body:
        """Backwards, since what is needed is set before it is used, but for loops."""
        result: list[Statement] = []
        for statement in reversed(body):
            if isinstance(statement, Branch):
                arms = (kept(arm, is_followed or bool(result)) for arm in tree.bodies(statement))
                statement = Branch(statement.condition, *arms)
                matters = bool(statement.then or statement.otherwise)
            elif isinstance(statement, Loop):
                statement = replace(statement, body=kept(statement.body))
                matters = bool(statement.body)
            elif isinstance(statement, Return):
                matters = is_followed or bool(result)
            else:
                is_used = isinstance(statement, Assign) and statement.name in needed
                matters = is_used or not needed.isdisjoint(_written(statement, defined))
                if matters and not is_used:
                    statement = Effect(statement.value)
            if matters:
                result.append(statement)
                nodes = (node for root in tree.roots(statement) for node in root.walk())
                needed.update(node.name for node in nodes if node.op in ("var", "buffer"))
        return tuple(reversed(result))

    while True:
        count, body = len(needed), kept(kernel.body)
        if len(needed) == count:
            return replace(kernel, body=body)
