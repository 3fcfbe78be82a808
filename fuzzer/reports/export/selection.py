"""Picks out of a project the statements that some others need."""

import ast
import re
import sys
from collections.abc import Iterable

from fuzzer.reports.export.declaration import Declarations
from fuzzer.reports.export.modules import Import, Module, Project, Statement, Symbol, Use
from fuzzer.reports.export.scopes import affected_names, in_one_scope, is_main_guard, root_name

# What puts an operator into torch, where a launcher finds it with no name of the file.
_REGISTERS = re.compile(r"\bLibrary\(|\blibrary\.|\b(?:custom_op|register_kernel)\(")


class Selection:
    def __init__(self, project: Project, declarations: Declarations, roots: Iterable[Statement]) -> None:
        self._project, self._declarations = project, declarations
        self.uses: dict[Statement, list[Use]] = {}
        self.symbols: set[Symbol] = set()
        # What a name meant before its file bound it again, as in `kernel = autotuned(kernel)` after an import.
        self.inherited: dict[Symbol, Symbol] = {}
        self.unused_imports = _unused_imports(project.main)  # They are there for what they register or patch.
        found = (project.imported_module(project.main, each) for each in self.unused_imports)
        self.registrars = [module for module in found if module and not module.is_ours]
        for statement in (roots := list(roots)):
            self.uses[statement] = list(project.uses(statement.module, statement.node))
        for statement in roots:
            self._follow(statement)
        while effects := list(filter(self._matters, self._left_out())):
            for statement in effects:
                self._take(statement)

    def modules_under(self, module: Module, seen: set[Module]) -> list[Module]:
        """It and those that it needs, each after what it needs itself, less those already `seen`."""
        if module in seen:
            return []
        seen.add(module)
        needed = [use.symbol for each in module.statements for use in self.uses.get(each, ()) if use.symbol]
        needed += [before for symbol, before in self.inherited.items() if symbol.owner is module]
        owners = [symbol.owner for symbol in needed if isinstance(symbol.owner, Module)]
        return [*(each for owner in owners for each in self.modules_under(owner, seen)), module]

    def _take(self, statement: Statement) -> None:
        if statement not in self.uses:
            self._declarations.undeclare(statement)
            self.uses[statement] = list(self._project.uses(statement.module, statement.node))
            self._follow(statement)

    def _follow(self, statement: Statement) -> None:
        bound = [Symbol(statement.module, name) for name in sorted(statement.binds)]
        for symbol in filter(None, [*bound, *(use.symbol for use in self.uses[statement])]):
            self._need(symbol)

    def _need(self, symbol: Symbol) -> None:
        if symbol in self.symbols:
            return
        self.symbols.add(symbol)
        if isinstance(module := symbol.owner, Module):
            is_imported = any(each.name == symbol.name for each in module.imports)
            if is_imported and isinstance(before := self._project.imported(module, symbol.name), Symbol):
                self.inherited[symbol] = before
                self._need(before)
            for statement in filter(_runs_on_import, module.binding(symbol.name)):
                self._take(statement)

    def _left_out(self) -> list[Statement]:
        modules = dict.fromkeys([self._project.main, *self.registrars, *(statement.module for statement in self.uses)])
        return [each for module in modules if not module.is_ours for each in module.statements if each not in self.uses]

    def _matters(self, statement: Statement) -> bool:
        """Whether it changes a library's settings or something that is needed, as by filling a registry."""
        module, node = statement.module, statement.node
        direct = self._resolved(module, affected_names(in_one_scope([node])))
        decorators = self._resolved(module, filter(None, map(root_name, getattr(node, "decorator_list", ()))))
        indirect = {each for symbol in direct | decorators for each in self._affected_by_calling(symbol)}
        local = {symbol for symbol in direct | indirect if isinstance(symbol.owner, Module)}
        is_relevant = bool(direct - local) or any(not _is_function(symbol) for symbol in local & self.symbols)
        made_by = [
            each for symbol in local if isinstance(symbol.owner, Module) for each in symbol.owner.binding(symbol.name)
        ]
        is_relevant |= any(
            _REGISTERS.search(each.text) for each in made_by if not isinstance(each.node, ast.FunctionDef)
        )
        is_relevant |= any(_REGISTERS.search(ast.unparse(each)) for each in getattr(node, "decorator_list", ()))
        return is_relevant and _runs_on_import(statement) and not self._declarations.declares(statement)

    def _affected_by_calling(self, symbol: Symbol) -> set[Symbol]:
        if not isinstance(module := symbol.owner, Module) or module.is_ours:
            return set()
        nodes = (node for statement in module.binding(symbol.name) for node in ast.walk(statement.node))
        return self._resolved(module, affected_names(nodes))

    def _resolved(self, module: Module, names: Iterable[str]) -> set[Symbol]:
        found = (self._project.resolve(module, name) for name in names)
        return {each for each in found if isinstance(each, Symbol)}


def _unused_imports(module: Module) -> list[Import]:
    names = {node.id for each in module.statements for node in ast.walk(each.node) if isinstance(node, ast.Name)}
    usual = {*sys.stdlib_module_names, "fuzzer", "torch", "triton"}
    return [each for each in module.imports if each.name not in (*names, "*") and each.library not in usual]


def _is_function(symbol: Symbol) -> bool:
    bindings = symbol.owner.binding(symbol.name) if isinstance(symbol.owner, Module) else []
    return all(isinstance(statement.node, ast.FunctionDef) for statement in bindings)


def _runs_on_import(statement: Statement) -> bool:
    node = statement.node
    return not (is_main_guard(node) and not node.orelse)
