"""Makes a reduced kernel easy to read: short lines, and names in order."""

import itertools
from collections import Counter
from dataclasses import replace

from fuzzer.generator import tree
from fuzzer.generator.case import KernelCase
from fuzzer.generator.tree import WRITES, Assign, Body, Expr, Loop, Statement

_LONGEST_EXPRESSION = 6
_STEMS = {"pointer": "p", "block": "block", "data": "x", "output": "out", "indices": "index", "permutations": "index"}


def folded(node: Expr) -> Expr:
    """Without the additions of 0 and the like that edits leave, which Triton folds away before anything sees them."""
    node = node._replace(args=tuple(map(folded, node.args)))
    if node.op not in ("+", "-", "*", "offset") or "int" not in node.args[1].dtype:
        return node
    one, other = node.args
    if one.op == other.op == "const" and one.dtype == other.dtype:
        (left,), (right,) = one.attrs, other.attrs
        return one._replace(attrs=({"+": left + right, "-": left - right, "*": left * right}[node.op],))
    for kept, dropped in [(one, other), *[(other, one)] * (node.op in "+*")]:
        if dropped.op == "const" and dropped.attrs[0] == (node.op == "*") and kept.dtype == node.dtype:
            return kept
    return node


def outlined(case: KernelCase) -> KernelCase:
    """Gives variables to ranges, and to the parts of long expressions."""
    counter, ranges = itertools.count(), dict[Expr, Assign]()

    def split(statement: Statement) -> Body:
        before: dict[Expr, Assign] = {}

        def visit(node: Expr, is_root: bool = False) -> Expr:
            node = node._replace(args=tuple(map(visit, node.args)))
            is_long = sum(1 for _ in node.walk()) > _LONGEST_EXPRESSION or node.op in ("load", "block", "block_load")
            if is_root or node.op == "descriptor" or not (is_long or node.op == "arange"):
                return node
            named = (ranges if node.op == "arange" else before).setdefault(node, Assign(f"t_{next(counter)}", node))
            return tree.variable(named.name, node.type)

        if not (isinstance(statement, Loop) and statement.style == "while"):
            statement = tree.with_roots(statement, lambda root: visit(root, is_root=True))
        return *before.values(), statement

    body = tree.rewritten(case.kernel.body, split)
    return case.with_body((*ranges.values(), *body))


def renamed(case: KernelCase) -> KernelCase:
    stems = {}
    for node in case.kernel.parameters():
        stems[node.name] = _STEMS[node.attrs[1]] if node.op == "buffer" else "N" if node.attrs[3] else "n"
    for statement in tree.statements(case.kernel.body):
        if isinstance(statement, Assign):
            stems.setdefault(statement.name, _stem(statement.value))
        elif isinstance(statement, Loop):
            stems[statement.counter] = "k"
    totals, counts, names = Counter(stems.values()), Counter[str](), {}
    for old, stem in stems.items():
        counts[stem] += 1
        names[old] = f"{stem}{counts[stem]}" if totals[stem] > 1 else stem

    def in_use(node: Expr) -> Expr | None:
        is_named = node.op in ("var", "counter", "buffer", "scalar")
        return node._replace(attrs=(names[node.name], *node.attrs[1:])) if is_named else None

    def in_definition(statement: Statement) -> Body:
        if isinstance(statement, Assign):
            return (replace(statement, name=names[statement.name]),)
        return (replace(statement, counter=names[statement.counter]) if isinstance(statement, Loop) else statement,)

    body = tree.rewritten(tree.substituted(case.kernel.body, in_use), in_definition)
    inputs = {names[each.name]: case.inputs[each.name] for each in case.kernel.parameters()}
    return replace(case.with_body(body), inputs=inputs)


def _stem(value: Expr) -> str:
    if value.op in WRITES:
        return "old"
    is_data = "int" not in value.dtype or any("load" in node.op for node in value.walk())
    return _STEMS.get(value.type.kind) or ("mask" if value.dtype == "bool" else "v" if is_data else "i")
