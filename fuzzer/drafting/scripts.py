"""Imports from a script without running it. Drafted targets call `import_definitions`, so that name is public."""

import ast
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from fuzzer.reports.export import scopes
from fuzzer.reports.export.scopes import DEFINITIONS, affected_names, bound_names, in_one_scope


def import_definitions(path: Path, module_name: str, names: Iterable[str]) -> ModuleType:
    """Runs only the statements that define these globals, and leaves the module where `import` finds it."""
    path = path.resolve()
    body = ast.parse(path.read_bytes(), path).body
    module = sys.modules[module_name] = ModuleType(module_name)
    module.__file__, module.__package__ = str(path), module_name.rpartition(".")[0]
    code = compile(ast.Module(_needed(body, set(names)), []), path, "exec", dont_inherit=True)
    ours, sys.argv = sys.argv, [str(path)]  # A launcher may read the script's options.
    try:
        exec(code, vars(module))
    finally:
        sys.argv = ours
    return module


def is_guarded(path: Path, line: int) -> bool:
    """Whether that line is under `if __name__ == "__main__":`."""
    guards = filter(scopes.is_main_guard, ast.parse(path.read_bytes()).body)
    return any(node.lineno <= line <= (node.end_lineno or 0) for node in guards)


def _needed(body: list[ast.stmt], names: set[str]) -> list[ast.stmt]:
    """Their definitions, what those use, what fills the tables among them, and the set-up before the first `def`."""
    first = next((index for index, node in enumerate(body) if isinstance(node, DEFINITIONS)), 0)
    defined = bound_names(node for node in body if isinstance(node, DEFINITIONS))
    tables = bound_names(node for node in body if isinstance(node, ast.Assign | ast.AnnAssign)) - defined
    stars = [node for node in body if isinstance(node, ast.ImportFrom) and node.names[0].name == "*"]
    kept = {*filter(_is_set_up, body[:first]), *stars}
    while True:
        names |= _uses(kept)
        more = {node for node in body if bound_names([node]) & names}
        more |= {node for node in body if affected_names(in_one_scope([node])) & names & tables}
        if more <= kept:
            return [node for node in body if node in kept]
        kept |= more


def _is_set_up(node: ast.stmt) -> bool:
    """An import, or a change to the import path, the environment or torch's settings."""
    if any(isinstance(each, ast.Import | ast.ImportFrom) for each in in_one_scope([node])):
        return True
    affected = affected_names(in_one_scope([node]))
    return bool(affected & {"os", "sys"}) or (bool(affected) and _uses([node]) <= {"torch", "torch_npu"})


def _uses(nodes: Iterable[ast.AST]) -> set[str]:
    return {name.id for node in nodes for name in scopes.global_names(node) if isinstance(name.ctx, ast.Load)}
