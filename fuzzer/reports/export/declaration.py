"""Finds a target in its file, and leaves out of that file what declares the others."""

import ast
from dataclasses import dataclass
from functools import cache

from fuzzer.errors import NpufuzzError
from fuzzer.reports.export.modules import STANDALONE, Module, Project, Statement, Symbol, Use
from fuzzer.reports.export.scopes import identifiers, is_main_guard
from fuzzer.reports.export.standalone.declarations import KEPT_OPTIONS


@dataclass(frozen=True)
class Declaration:
    # The arguments of a plain `@target`, as literals or as globals of the file. None for a target that code makes, as
    # a factory or a table does: the exported file then runs that code, against a stand-in for `target`.
    keywords: dict[str, str] | None
    names: list[str]  # The file's globals that the test needs.
    statements: list[Statement]


class Declarations:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._target = Symbol(project.read(STANDALONE / "declarations.py"), "target")
        self._symbols = cache(self._symbols_of)

    def find(self, name: str, needs_specs: bool) -> Declaration:
        main = self._project.main
        for statement in main.binding(name)[-1:]:
            decorators = getattr(statement.node, "decorator_list", [])
            call = self._target_call(main, decorators[0]) if decorators else None
            if call and not needs_specs and (plain := self._plain(name, statement, call)):
                return plain
        candidates = [statement for statement in main.statements if self.declares(statement)]
        chosen = [statement for statement in candidates if _names_it(statement.node, name)]
        for statement in chosen:
            self._drop_other_rows(statement, name)
        # With no statement that spells its name, any whose targets' names are computed may be the one.
        chosen = chosen or [each for each in candidates if not isinstance(each.node, ast.FunctionDef)]
        if not chosen:
            raise NpufuzzError(f"{main.path.name} declares no target '{name}'")
        return Declaration(None, [name] if main.binding(name) else [], chosen)

    def undeclare(self, statement: Statement) -> None:
        """Another target's launcher may be a helper of this one."""
        for decorator in list(getattr(statement.node, "decorator_list", ())):
            if self._target_call(statement.module, decorator):
                statement.drop_decorator(decorator)

    def declares(self, statement: Statement) -> bool:
        """Whether running it may call `target`."""
        node = statement.node
        if is_main_guard(node):
            return False
        parts = node.decorator_list if isinstance(node, ast.FunctionDef) else [node]
        return any(self._reaches_target(statement.module, part) for part in parts)

    def _plain(self, name: str, statement: Statement, call: ast.Call) -> Declaration | None:
        if any(isinstance(each, ast.Starred) for each in call.args) or not all(each.arg for each in call.keywords):
            return None
        main = statement.module
        given = dict(zip(["reference"], call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
        keywords, names = {}, [name]
        for keyword in filter(given.__contains__, ("reference", *KEPT_OPTIONS)):
            value = given[keyword]
            keywords[keyword] = text = ast.unparse(value)
            if isinstance(value, ast.Name) and self._project.resolve(main, text):
                names.append(text)
            elif identifiers(value):
                others = [each.node for each in main.statements if each is not statement]
                fresh, taken = keyword, identifiers(value).union(*map(identifiers, others))
                while fresh in taken or self._project.resolve(main, fresh):
                    fresh += "_"
                place = main.statements.index(statement) + 1
                main.statements[place:place] = main.parse(f"{fresh} = {text}")
                keywords[keyword] = fresh
                names.append(fresh)
        return Declaration(keywords, names, [])

    def _target_call(self, module: Module, node: ast.expr) -> ast.Call | None:
        """A decorator as `target(...)`, also when that was given a name first."""
        if isinstance(node, ast.Name) and len(bindings := module.binding(node.id)) == 1:
            node = getattr(bindings[0].node, "value", None) or node
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute)):
            return None
        return node if Use(node.func, self._target) in self._project.uses(module, node.func) else None

    def _drop_other_rows(self, statement: Statement, name: str) -> None:
        """A table may stand under an `if`."""
        if isinstance(node := statement.node, ast.If):
            rows = [row for row in node.body if isinstance(row, ast.Expr) and not _names_it(row, name)]
            others = [row for row in rows if self._reaches_target(statement.module, row)]
            node.body = [row for row in node.body if row not in others] or [ast.Pass()]
            statement.is_edited |= bool(others)

    def _reaches_target(self, module: Module, node: ast.AST) -> bool:
        seen: set[Symbol] = set()
        pending = set(self._symbols(module, node))
        while pending and self._target not in pending:
            seen.add(symbol := pending.pop())
            for each in symbol.owner.binding(symbol.name) if isinstance(symbol.owner, Module) else ():
                pending |= self._symbols(each.module, each.node) - seen
        return bool(pending)

    def _symbols_of(self, module: Module, node: ast.AST) -> set[Symbol]:
        return {use.symbol for use in self._project.uses(module, node) if use.symbol}


def _names_it(statement: ast.stmt, name: str) -> bool:
    """Whether it binds the name, or gives it first to a factory, or loops over it."""
    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef) and node.name == name:
            return True
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store):
            return True
        texts = node.args[:1] if isinstance(node, ast.Call) else ast.walk(node.iter) if type(node) is ast.For else ()
        if any(isinstance(each, ast.Constant) and each.value == name for each in texts):
            return True
    return False
