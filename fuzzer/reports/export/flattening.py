"""Writes statements from several files as one, with a new name for whatever would clash."""

import ast
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise

from fuzzer.errors import NpufuzzError
from fuzzer.reports.export.modules import Import, Module, Project, Statement, Symbol, imports_of
from fuzzer.reports.export.places import Places
from fuzzer.reports.export.scopes import DEFINITIONS, identifiers, in_one_scope
from fuzzer.reports.export.selection import Selection

_ALWAYS_THERE = {*sys.stdlib_module_names, "torch", "triton", "torch_npu"}


class Flattening:
    def __init__(self, project: Project, selection: Selection, by_priority: Sequence[Module]) -> None:
        """Earlier modules keep their names."""
        self._project, self._selection = project, selection
        self.names: dict[Symbol, str] = {}
        uses = selection.uses
        taken = {ast.unparse(use.node) for each in uses.values() for use in each if use.symbol is None}
        for module in by_priority:
            used = [use.symbol for each in module.statements for use in uses.get(each, ()) if use.symbol]
            own = sorted((each for each in selection.symbols if each.owner is module), key=lambda each: each.name)
            libraries = [each for each in (*used, *selection.inherited.values()) if isinstance(each.owner, str)]
            for symbol in (*own, *libraries):
                if symbol not in self.names:
                    self.names[symbol] = self._free_name(symbol, taken)
                    taken.add(self.names[symbol])
        self._imports = [
            (each, module, name)
            for symbol, name in self.names.items()
            for each, module in project.library_imports.get(symbol, {}).items()
        ]
        self._imports += [(each, module, each.name) for module in by_priority for each in self._unnamed(module)]

    @property
    def libraries(self) -> list[str]:
        """All that the code imports, besides torch, Triton and Python's own."""
        nested = [each for one in self._selection.uses for node in ast.walk(one.node) for each in imports_of(node)]
        for each in nested:
            if each.level or each.library == "fuzzer":
                raise NpufuzzError(f"cannot follow the import of '{each.name}': move it to the top level of its file")
        return sorted({each.library for each in (*nested, *(each for each, _, _ in self._imports))} - _ALWAYS_THERE)

    def imports(self, libraries: set[str] | frozenset[str]) -> str:
        lines = {each.spelt(name) for each, _, name in self._imports if each.library in libraries}
        return "\n".join(sorted(lines, key=lambda line: ("__future__" not in line, line.startswith("from"), line)))

    def code(self, module: Module, places: Places) -> str:
        """A library is imported after any change to `sys.path`, so its import stays with its module."""
        statements = [each for each in module.statements if each in self._selection.uses]
        paths = [index for index, each in enumerate(statements) if "sys.path" in each.text and not each.binds]
        texts = [self._text(statement, places) for statement in statements]
        own = [(each, name) for each, owner, name in self._imports if owner is module]
        imports = [each.spelt(name) for each, name in own if each.library not in _ALWAYS_THERE]
        inherited = [(one, other) for one, other in self._selection.inherited.items() if one.owner is module]
        imports += [f"{self.names[one]} = {self.names[other]}" for one, other in inherited]
        place = max(paths, default=-1) + 1
        texts[place:place] = imports
        return _spaced(texts)

    def _unnamed(self, module: Module) -> Iterator[Import]:
        for each in module.imports:
            is_star = each.member == "*" and not self._project.neighbour(module, each.module, each.level)
            if is_star or each.module == "__future__":
                yield each

    def _free_name(self, symbol: Symbol, taken: set[str]) -> str:
        """Where it is spelt otherwise, a local variable of that name would capture it."""

        def is_captured(name: str) -> bool:
            return any(
                name in identifiers(statement.node)
                for statement, uses in self._selection.uses.items()
                if any(use.symbol == symbol and ast.unparse(use.node) != name for use in uses)
            )

        name = symbol.name
        while name in taken or is_captured(name):
            name += "_"
        return name

    def _text(self, statement: Statement, places: Places) -> str:
        module, changes = statement.module, dict[ast.expr, ast.expr]()
        for node, symbol in self._selection.uses[statement]:
            if symbol and ast.unparse(node) != self.names[symbol]:
                changes[node] = ast.Name(self.names[symbol], node.ctx)
            elif ast.unparse(node) == "__file__" and not module.is_ours:
                changes[node] = ast.parse(places.spelt(module.path), mode="eval").body
        statement.respell({node: ast.unparse(new) for node, new in changes.items()})
        _Replacer(changes).visit(statement.node)

        def renamed(name: str) -> str:
            new = self.names.get(Symbol(module, name), name)
            statement.is_edited |= new != name
            return new

        for each in in_one_scope([statement.node]):
            if isinstance(each, (*DEFINITIONS, ast.ExceptHandler)) and each.name:
                each.name = renamed(each.name)
            elif isinstance(each, ast.alias) and renamed(old := each.asname or each.name) != old:
                each.asname = renamed(old)
        for each in ast.walk(statement.node):
            if isinstance(each, ast.Global):
                each.names = list(map(renamed, each.names))
        return statement.text


class _Replacer(ast.NodeTransformer):
    def __init__(self, changes: dict[ast.expr, ast.expr]) -> None:
        self._changes = changes

    def visit(self, node: ast.AST) -> ast.AST:
        return self._changes[node] if node in self._changes else self.generic_visit(node)


def _spaced(texts: Sequence[str]) -> str:
    """Runs of single lines stay together."""
    gaps = ["\n\n\n" if "\n" in one + other else "\n" for one, other in pairwise(texts)]
    return "".join(text + gap for text, gap in zip(texts, [*gaps, ""], strict=False))
