"""Source files as statements, and where each of their global names comes from."""

import ast
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fuzzer.errors import NpufuzzError
from fuzzer.reports.export.scopes import bound_names, global_names
from fuzzer.targets.locate import import_folders

_PACKAGE = Path(__file__).resolve().parents[2]
STANDALONE = Path(__file__).resolve().with_name("standalone")
# Workers use these too.
_SHARED = [
    _PACKAGE / f"{name}.py"
    for name in (
        *("layout", "steps", "backends/poison", "libraries/kernelbench/running", "libraries/overrides"),
        *("cases/transfers", "cases/sequences", "cases/second_pass", "cases/seeds"),
        *("oracle/distributions", "oracle/frequencies", "oracle/hidden_masks"),
    )
]


class Import(NamedTuple):
    """One name of an import statement."""

    module: str
    member: str | None
    alias: str | None
    level: int

    @property
    def name(self) -> str:
        return self.alias or self.member or self.library

    @property
    def library(self) -> str:
        return self.module.partition(".")[0]

    @property
    def origin(self) -> str:
        return f"{self.module}.{self.member}" if self.member else self.module if self.alias else self.library

    def spelt(self, name: str) -> str:
        """As a statement that binds `name`."""
        if self.member:
            return f"from {self.module} import {self.member}{f' as {name}' * (name != self.member)}"
        if self.alias:
            return f"import {self.module} as {name}"
        return f"import {self.module}" if name == self.library else f"import {self.library} as {name}"


def imports_of(node: ast.AST) -> list[Import]:
    if isinstance(node, ast.Import):
        return [Import(each.name, None, each.asname, 0) for each in node.names]
    if isinstance(node, ast.ImportFrom):
        return [Import(node.module or "", each.name, each.asname, node.level) for each in node.names]
    return []


@dataclass(eq=False)
class Statement:
    module: "Module"
    node: ast.stmt
    lines: dict[int, str]  # By number, with the comments just above it.
    is_edited: bool = False  # Then its text is made from the tree, without its comments.

    @cached_property
    def binds(self) -> set[str]:
        return bound_names([self.node])

    @property
    def text(self) -> str:
        return ast.unparse(self.node) if self.is_edited else "\n".join(self.lines.values())

    def respell(self, spellings: dict[ast.expr, str]) -> None:
        """In its text, which keeps its comments. Columns count bytes, and may be wrong inside an f-string."""
        for node in sorted(spellings, key=lambda node: -node.col_offset):
            line, start, end = self.lines.get(node.lineno, "").encode(), node.col_offset, node.end_col_offset
            if line[start:end] == ast.unparse(node).encode():
                self.lines[node.lineno] = (line[:start] + spellings[node].encode() + line[end:]).decode()
            else:
                self.is_edited = True

    def drop_decorator(self, decorator: ast.expr) -> None:
        assert isinstance(self.node, ast.FunctionDef) and decorator.end_lineno
        self.node.decorator_list.remove(decorator)
        self.is_edited |= not self.lines[decorator.lineno].startswith("@") or "@(" in self.lines[decorator.lineno]
        for number in range(decorator.lineno, decorator.end_lineno + 1):
            del self.lines[number]


@dataclass(eq=False)
class Module:
    path: Path
    statements: list[Statement] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)

    @property
    def is_ours(self) -> bool:
        return self.path.is_relative_to(STANDALONE) or self.path in _SHARED

    def parse(self, source: str) -> list[Statement]:
        """Keeps the imports, and returns the other statements."""
        source = source.removeprefix("\ufeff")
        try:
            body = ast.parse(source).body
        except (SyntaxError, ValueError) as error:
            raise NpufuzzError(f"{self.path.name} is not valid Python: {error}") from None
        lines = ["", *source.replace("\r\n", "\n").replace("\r", "\n").split("\n")]
        statements, previous_end = [], 0
        for node in body:
            start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            end = node.end_lineno or start
            shares_a_line = any(node.lineno == each.end_lineno or each.lineno == end for each in body if each != node)
            while start - 1 > previous_end and lines[start - 1].startswith("#"):
                start -= 1
            previous_end = end
            self.imports += imports_of(node)
            if not imports_of(node):
                statements.append(Statement(self, node, {n: lines[n] for n in range(start, end + 1)}, shares_a_line))
        return statements

    def binding(self, name: str) -> list[Statement]:
        return [statement for statement in self.statements if name in statement.binds]


class Symbol(NamedTuple):
    """A global of a file that is copied from, or, by its dotted origin, something imported from a library."""

    owner: Module | str
    name: str


class Use(NamedTuple):
    node: ast.Name | ast.Attribute  # The latter reaches into a neighbour: `helpers.BLOCK`.
    symbol: Symbol | None  # None for a builtin.


class Project:
    """A target's file and its neighbours. A package that the file is no part of is a library, and stays an import."""

    def __init__(self, path: Path, source: str) -> None:
        self._modules: dict[Path, Module] = {}
        self._lent: dict[tuple[Module, str], str] = {}
        self.main = self.add(path, source)
        self.folders = list(dict.fromkeys(import_folders(path.parent)))
        self.library_imports: dict[Symbol, dict[Import, Module]] = {}

    def add(self, path: Path, source: str) -> Module:
        module = self._modules[path] = Module(path)
        module.statements = module.parse(source)
        return module

    def lend(self, module: Module, aliases: dict[str, str]) -> None:
        """Lets `module` use globals of the target's file, each by an alias."""
        self._lent.update({(module, alias): name for name, alias in aliases.items()})

    def read(self, path: Path) -> Module:
        return self._modules.get(path) or self.add(path, read_source(path))

    def uses(self, module: Module, tree: ast.AST) -> Iterator[Use]:
        parents = {each.value: each for each in ast.walk(tree) if isinstance(each, ast.Attribute)}
        for name in dict.fromkeys(global_names(tree)):
            node: ast.Name | ast.Attribute = name
            found = self.resolve(module, name.id)
            while isinstance(found, Module) and node in parents:
                node = parents[node]
                found = self.resolve(found, node.attr) or found
            if isinstance(found, Module):  # It is passed around whole, so it has to stay a module.
                node, found = name, self._from_library(module, name.id)
            yield Use(node, found)

    def resolve(self, module: Module, name: str, seen: tuple[Module, ...] = ()) -> Symbol | Module | None:
        if (module, name) in self._lent:
            return self.resolve(self.main, self._lent[module, name])
        return Symbol(module, name) if module.binding(name) else self.imported(module, name, seen)

    def imported(self, module: Module, name: str, seen: tuple[Module, ...] = ()) -> Symbol | Module | None:
        if module in seen:
            return None
        for each in reversed(module.imports):
            if each.name not in (name, "*"):
                continue
            source = self.neighbour(module, each.module, each.level)
            if each.member is None:
                return source if source and each.origin == each.module else self._from_library(module, name)
            found = source and self.resolve(source, name if each.member == "*" else each.member, (*seen, module))
            if found or each.member != "*":
                submodule = f"{each.module}.{each.member}".lstrip(".")
                return found or self.neighbour(module, submodule, each.level) or self._from_library(module, name)
        return None

    def neighbour(self, importer: Module, dotted: str, level: int) -> Module | None:
        parts = dotted.split(".") if dotted else []
        if level:
            folders = list(importer.path.parents[level - 1 : level])
        elif dotted == "fuzzer":
            return self.read(STANDALONE / "declarations.py")
        elif parts[0] == "fuzzer":
            folders = [_PACKAGE.parent]
        else:
            folders = [folder for folder in self.folders if not self._is_other_package(folder / parts[0])]
        places = [folder.joinpath(*parts) for folder in folders]
        files = (file for place in places for file in (place / "__init__.py", place.parent / f"{place.name}.py"))
        return next((self.read(file) for file in files if file.is_file() and file != importer.path), None)

    def imported_module(self, importer: Module, each: Import) -> Module | None:
        """The neighbour that an import runs, or None for a library."""
        member = each.member and self.neighbour(importer, f"{each.module}.{each.member}".lstrip("."), each.level)
        return member or self.neighbour(importer, each.module, each.level)

    def folder_of(self, library: str) -> Path | None:
        """Where it is, if it is in the project and so may not be installed."""
        return next((at for at in self.folders if (at / library).is_dir() or (at / f"{library}.py").is_file()), None)

    def _is_other_package(self, folder: Path) -> bool:
        return (folder / "__init__.py").is_file() and not self.main.path.is_relative_to(folder)

    def _from_library(self, module: Module, name: str) -> Symbol:
        imports = [each for each in module.imports if each.name == name]
        if not imports or imports[-1].level or imports[-1].library == "fuzzer":
            raise NpufuzzError(f"cannot find the source of '{name}', which {module.path.name} imports")
        symbol = Symbol(imports[-1].origin, name)
        self.library_imports.setdefault(symbol, {}).update(dict.fromkeys(imports, module))
        return symbol


def read_source(path: Path) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (OSError, SyntaxError, UnicodeError) as error:
        raise NpufuzzError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
