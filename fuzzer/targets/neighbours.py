"""The user's own files that a target file imports, found without running it."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from fuzzer.targets.locate import import_folders, package_parent

Stamp = tuple[int, int] | None


def stamp(path: Path) -> Stamp:
    """Changes when the file does. None if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


class Snapshot:
    """A target file and its neighbours, as they are now."""

    def __init__(self, path: Path) -> None:
        self._stamps = {each: stamp(each) for each in with_neighbours(path)}

    @property
    def is_stale(self) -> bool:
        return any(stamp(path) != old for path, old in self._stamps.items())


def with_neighbours(path: Path) -> set[Path]:
    """The file, and all that its import statements reach in the folders that the loader puts on the path."""
    roots = set(import_folders(path.parent))
    marks = (folder / "__init__.py" for folder in path.parents if folder.is_relative_to(package_parent(path.parent)))
    found = {path, *filter(Path.is_file, marks)}
    unread = list(found)
    while unread:
        file = unread.pop()
        for level, parts in _imports(file, stamp(file)):
            for root in file.parents[level - 1 : level] if level else roots:
                new = set(_files_along(root, parts)) - found
                found |= new
                unread += new
    return found


def imports_from(file: Path, package: str) -> bool:
    """Whether it has an import that is relative, or from this top-level package."""
    return any(level or parts[0] == package for level, parts in _imports(file, stamp(file)))


def _files_along(folder: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    for part in parts:
        yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
        folder /= part


@lru_cache(maxsize=4096)
def _imports(file: Path, _: Stamp) -> list[tuple[int, tuple[str, ...]]]:
    """Each as its count of leading dots and the parts of its name. The stamp keeps the cache fresh."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # The worker that imports it says what is wrong.
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names]
    return [(level, tuple(name.split("."))) for level, name in names if level or name.split(".")[0] != "fuzzer"]
